#include "data/ops/programs/cache.h"

#include <pthread.h>

#include "data/ops/support.h"
#include "runtime/exec/execute.h"

/* One lock for all caches, so that a fork can hold it. Nothing slow is done under it. */
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static void lock(void) { pthread_mutex_lock(&cache_lock); }
static void unlock(void) { pthread_mutex_unlock(&cache_lock); }
static void guard_forks(void) { pthread_atfork(lock, unlock, unlock); }

static void lock_caches(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, guard_forks);
  lock();
}

static void destroy(stk_ref *ref) {
  stk_program_destroy(((stk_map_program *)ref)->program);
  stk_free(ref);
}

stk_map_program *stk_map_programs_find(stk_map_programs *cache, uint64_t hash,
                                       bool (*suits)(const stk_map_program *, const void *),
                                       const void *context) {
  stk_map_program *found = NULL;
  lock_caches();
  for (int i = 0; i < STK_MAP_PROGRAM_SLOTS && cache->slots[i] && !found; i++)
    if (cache->hashes[i] == hash && suits(cache->slots[i], context))
      found = stk_retain(cache->slots[i]);
  unlock();
  return found;
}

stk_status stk_map_programs_add(stk_map_programs *cache, uint64_t hash, stk_graph *graph,
                                stk_bytes source, stk_map_program **out) {
  stk_program *program = NULL;
  STK_TRY(stk_compile(graph, &(stk_compile_options){.tiles = 1}, &program));
  stk_map_program *entry = *out = stk_malloc(sizeof *entry + source.size);
  if (!entry) {
    stk_program_destroy(program);
    return stk_out_of_memory();
  }
  stk_ref_init(&entry->ref, destroy);
  entry->program = program;
  entry->source_size = source.size;
  if (source.size) memcpy(entry->source, source.data, source.size);
  lock_caches();
  int slot = (int)(cache->added++ % STK_MAP_PROGRAM_SLOTS);
  stk_map_program *oldest = cache->slots[slot];
  cache->slots[slot] = stk_retain(entry);
  cache->hashes[slot] = hash;
  unlock();
  stk_release(oldest);
  return STK_OK;
}

void stk_map_programs_clear(stk_map_programs *cache) {
  for (int i = 0; i < STK_MAP_PROGRAM_SLOTS; i++) stk_release(cache->slots[i]);
}

stk_status stk_map_program_run(const stk_map_program *entry, char **addresses, const int64_t *steps,
                               int64_t count, int64_t times) {
  const stk_region *main = stk_map_program_signature(entry);
  stk_chunk *workspace = stk_chunk_new(stk_program_workspace_bytes(entry->program));
  if (!workspace) return stk_out_of_memory();
  stk_run run = {.args = (const void *const *)addresses,
                 .results = (void *const *)addresses + main->params.count,
                 .workspace = workspace->data};
  stk_status status = STK_OK;
  for (int64_t time = 0; time < times && !status; time++) {
    status = stk_execute(entry->program, &run);
    for (int i = 0; i < main->params.count + main->results.count; i++)
      addresses[i] += count * steps[i];
  }
  stk_release(workspace);
  return status;
}
