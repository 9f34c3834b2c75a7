#include "runtime/device/storage.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/limits/memory_limit.h"
#include "base/memory.h"
#include "base/util.h"

enum {
  CLASSES_PER_DOUBLING = 8,
  CLASS_COUNT = 64 * CLASSES_PER_DOUBLING,
  SLACK_BYTES = 64 << 20,
  MAX_IDLE_RELEASES = 1 << 18, /* far more than any one step makes */
};

/* A cached block is on two lists, both with the latest release first. */
enum { OF_ITS_CLASS, OF_ALL, LIST_COUNT };

typedef struct {
  stk_storage *newest, *oldest;
} block_list;

struct stk_storage {
  void *data;
  atomic_int references;
  int size_class;
  int64_t capacity, released_at;
  struct {
    stk_storage *newer, *older;
  } links[LIST_COUNT];
  void (*give_back)(void *owner); /* NULL unless borrowed */
  void *owner;
};

static struct {
  pthread_mutex_t lock;
  block_list classes[CLASS_COUNT], all;
  int64_t releases;
  stk_storage_stats stats;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_cache(void) { pthread_mutex_lock(&cache.lock); }
static void unlock_cache(void) { pthread_mutex_unlock(&cache.lock); }

static void initialise(void) {
  cache.stats.limit = stk_memory_limit();
  pthread_atfork(lock_cache, unlock_cache, unlock_cache);
}

static int64_t memory_limit(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialise);
  return cache.stats.limit;
}

static int size_class_of(size_t size, int64_t *capacity) {
  uint64_t last = (uint64_t)stk_round_up(stk_max((int64_t)size, 1), STK_CACHE_LINE) - 1;
  int shift = 63 - __builtin_clzll(last / CLASSES_PER_DOUBLING);
  *capacity = (int64_t)(((last >> shift) + 1) << shift);
  return shift * CLASSES_PER_DOUBLING + (int)(last >> shift) - CLASSES_PER_DOUBLING;
}

static block_list *list_of(const stk_storage *block, int which) {
  return which == OF_ALL ? &cache.all : &cache.classes[block->size_class];
}

static void add_to_cache(stk_storage *block) {
  for (int which = 0; which < LIST_COUNT; which++) {
    block_list *list = list_of(block, which);
    block->links[which].newer = NULL;
    block->links[which].older = list->newest;
    *(list->newest ? &list->newest->links[which].newer : &list->oldest) = block;
    list->newest = block;
  }
  cache.stats.cached += block->capacity;
}

static void take_from_cache(stk_storage *block) {
  for (int which = 0; which < LIST_COUNT; which++) {
    block_list *list = list_of(block, which);
    stk_storage *newer = block->links[which].newer;
    stk_storage *older = block->links[which].older;
    *(newer ? &newer->links[which].older : &list->newest) = older;
    *(older ? &older->links[which].newer : &list->oldest) = newer;
  }
  cache.stats.cached -= block->capacity;
}

static void evict_oldest(void) {
  stk_storage *block = cache.all.oldest;
  take_from_cache(block);
  stk_free(block->data);
  stk_free(block);
}

static void shrink_cache_to(int64_t bytes) {
  while (cache.all.oldest && cache.stats.cached > bytes) evict_oldest();
}

static stk_storage *allocate_block(int size_class, int64_t capacity) {
  int64_t in_use = cache.stats.in_use + capacity;
  int64_t peak = stk_max(cache.stats.peak_in_use, in_use);
  shrink_cache_to(stk_min(peak + peak / 2 + SLACK_BYTES, cache.stats.limit / 2) - in_use);
  void *data = stk_malloc_aligned((size_t)capacity);
  if (!data && cache.all.oldest) {
    shrink_cache_to(0);
    data = stk_malloc_aligned((size_t)capacity);
  }
  stk_storage *block = data ? stk_malloc(sizeof *block) : NULL;
  if (!block) {
    stk_free(data);
    return NULL;
  }
  *block = (stk_storage){.data = data, .size_class = size_class, .capacity = capacity};
  cache.stats.heap_allocations++;
  return block;
}

static stk_status refuse(size_t size) {
  return stk_fail(
      STK_RESOURCE_EXHAUSTED, "out of memory allocating %zu bytes: %s is %" PRId64 " bytes", size,
      stk_memory_is_confined() ? "the cgroup's limit" : "the machine's memory", memory_limit());
}

stk_status stk_storage_create(size_t size, stk_storage **out) {
  *out = NULL;
  if (size > (size_t)memory_limit()) return refuse(size);
  int64_t capacity = 0;
  int size_class = size_class_of(size, &capacity);
  lock_cache();
  stk_storage *block = cache.classes[size_class].newest;
  if (block)
    take_from_cache(block);
  else
    block = allocate_block(size_class, capacity);
  if (block) cache.stats.in_use += capacity;
  cache.stats.peak_in_use = stk_max(cache.stats.peak_in_use, cache.stats.in_use);
  unlock_cache();
  if (!block) return refuse(size);
  atomic_init(&block->references, 1);
  *out = block;
  return STK_OK;
}

stk_status stk_storage_borrow(const void *data, void (*give_back)(void *owner), void *owner,
                              stk_storage **out) {
  *out = stk_malloc(sizeof **out);
  if (!*out) return stk_out_of_memory();
  **out =
      (stk_storage){.data = (void *)data, .references = 1, .give_back = give_back, .owner = owner};
  return STK_OK;
}

void *stk_storage_data(const stk_storage *storage) { return storage->data; }

stk_storage *stk_storage_retain(stk_storage *storage) {
  atomic_fetch_add(&storage->references, 1);
  return storage;
}

void stk_storage_release(stk_storage *storage) {
  if (!storage || atomic_fetch_sub(&storage->references, 1) > 1) return;
  if (storage->give_back) {
    storage->give_back(storage->owner);
    stk_free(storage);
    return;
  }
  lock_cache();
  cache.stats.in_use -= storage->capacity;
  storage->released_at = ++cache.releases;
  add_to_cache(storage);
  if (cache.releases - cache.all.oldest->released_at > MAX_IDLE_RELEASES) evict_oldest();
  unlock_cache();
}

bool stk_storage_is_writable(const stk_storage *storage, int references) {
  return !storage->give_back && atomic_load(&storage->references) == references;
}

stk_storage_stats stk_storage_read_stats(void) {
  memory_limit();
  lock_cache();
  stk_storage_stats stats = cache.stats;
  unlock_cache();
  return stats;
}

void stk_storage_trim(void) {
  lock_cache();
  shrink_cache_to(0);
  unlock_cache();
}
