#include "data/plan/sources.h"

#include <pthread.h>

#include "base/util.h"
#include "data/columns/file_names.h"
#include "data/plan/stamps.h"
#include "io/wire.h"

enum { BATCH = 256 };

typedef struct {
  const char *path;
  stk_stamp stamp;
} source;

struct stk_sources {
  stk_ref ref;
  stk_sources *outer;
  atomic_bool is_partial;
  int64_t stamped;
  pthread_mutex_t lock; /* guards the rest */
  stk_file_names names;
  source *items;
  int64_t count, capacity;
};

static void destroy(stk_ref *ref) {
  stk_sources *sources = (stk_sources *)ref;
  stk_release(sources->outer);
  stk_file_names_free(&sources->names);
  stk_free(sources->items);
  pthread_mutex_destroy(&sources->lock);
  stk_free(sources);
}

stk_sources *stk_sources_new(stk_sources *outer) {
  stk_sources *sources = stk_calloc(1, sizeof *sources);
  if (!sources) return NULL;
  stk_ref_init(&sources->ref, destroy);
  sources->outer = stk_retain(outer);
  pthread_mutex_init(&sources->lock, NULL);
  return sources;
}

static stk_status add(stk_sources *sources, stk_bytes name) {
  if (!name.size || memchr(name.data, 0, name.size)) return STK_OK; /* no file has such a name */
  if (sources->count == sources->capacity) {
    int64_t capacity = 2 * sources->capacity + BATCH;
    source *items = stk_realloc(sources->items, (size_t)capacity * sizeof *items);
    if (!items) return stk_out_of_memory();
    sources->items = items;
    sources->capacity = capacity;
  }
  const char *path = NULL;
  STK_TRY(stk_file_names_add(&sources->names, name, &(uint64_t){0}, &path));
  if ((int64_t)sources->names.count > sources->count)
    sources->items[sources->count++] = (source){.path = path};
  return STK_OK;
}

static void note(stk_sources *sources, stk_bytes name) {
  for (; sources; sources = sources->outer) {
    pthread_mutex_lock(&sources->lock);
    stk_status status = add(sources, name);
    pthread_mutex_unlock(&sources->lock);
    if (status) sources->is_partial = true;
    stk_status_free(status);
  }
}

void stk_sources_note(stk_sources *sources, const stk_column *names) {
  for (int64_t i = 0; sources && names->dtype == STK_STRING && i < names->count; i++) {
    const stk_bytes *strings = stk_column_at(names, i);
    for (int64_t j = 0; j < stk_shape_elements(stk_column_shape(names, i)); j++)
      note(sources, strings[j]);
  }
}

void stk_sources_give_up(stk_sources *sources) {
  for (; sources; sources = sources->outer) sources->is_partial = true;
}

static _Thread_local stk_sources *current;
void stk_sources_set_current(stk_sources *sources) { current = sources; }
stk_sources *stk_sources_current(void) { return current; }

bool stk_sources_await_stamps(stk_sources *sources) {
  pthread_mutex_lock(&sources->lock);
  bool await = sources->stamped < sources->count;
  pthread_mutex_unlock(&sources->lock);
  return await;
}

stk_status stk_sources_stamp(stk_sources *sources) {
  for (int64_t count = BATCH; count == BATCH; sources->stamped += count) {
    const char *paths[BATCH];
    stk_stamp stamps[BATCH];
    pthread_mutex_lock(&sources->lock);
    count = stk_min(sources->count - sources->stamped, BATCH);
    for (int64_t i = 0; i < count; i++) paths[i] = sources->items[sources->stamped + i].path;
    pthread_mutex_unlock(&sources->lock);
    STK_TRY(stk_stamp_files(paths, sources->stamped, count, stamps));
    pthread_mutex_lock(&sources->lock);
    for (int64_t i = 0; i < count; i++) sources->items[sources->stamped + i].stamp = stamps[i];
    pthread_mutex_unlock(&sources->lock);
  }
  return STK_OK;
}

static char *put(char *to, const void *data, size_t size) {
  return (char *)memcpy(to, data, size) + size;
}

stk_status stk_sources_encode(stk_sources *sources, stk_chunk **out, int64_t *size) {
  uint64_t is_whole = !sources->is_partial;
  pthread_mutex_lock(&sources->lock);
  *size = sizeof is_whole;
  for (int64_t i = 0; i < sources->stamped; i++)
    *size += (int64_t)(sizeof(stk_stamp) + strlen(sources->items[i].path) + 1);
  *out = stk_chunk_new(*size);
  char *to = *out ? put((*out)->data, &is_whole, sizeof is_whole) : NULL;
  for (int64_t i = 0; to && i < sources->stamped; i++) {
    const source *item = &sources->items[i];
    to = put(put(to, &item->stamp, sizeof item->stamp), item->path, strlen(item->path) + 1);
  }
  pthread_mutex_unlock(&sources->lock);
  return *out ? STK_OK : stk_out_of_memory();
}

static bool get_source(stk_wire *from, const char **path, stk_stamp *stamp) {
  stk_bytes bytes;
  if (!stk_wire_take(from, sizeof *stamp, &bytes)) return false;
  memcpy(stamp, bytes.data, sizeof *stamp);
  const unsigned char *end = memchr(from->at, 0, (size_t)(from->end - from->at));
  *path = (const char *)from->at;
  if (end) from->at = end + 1;
  return end != NULL;
}

stk_status stk_sources_check(stk_bytes encoded, stk_sources *outer, bool *is_fresh) {
  *is_fresh = false;
  if (encoded.size < sizeof(uint64_t) || stk_load_u64(encoded.data) != 1) return STK_OK;
  stk_wire from = {encoded.data + sizeof(uint64_t), encoded.data + encoded.size};
  for (int64_t first = 0; from.at < from.end; first += BATCH) {
    const char *paths[BATCH];
    stk_stamp then[BATCH], now[BATCH];
    int count = 0;
    for (; count < BATCH && from.at < from.end; count++)
      if (!get_source(&from, &paths[count], &then[count])) return STK_OK;
    STK_TRY(stk_stamp_files(paths, first, count, now));
    for (int i = 0; i < count; i++) {
      if (now[i].presence == STK_PRESENT && memcmp(&now[i], &then[i], sizeof *now) != 0)
        return STK_OK;
      note(outer, (stk_bytes){(const unsigned char *)paths[i], strlen(paths[i])});
    }
  }
  *is_fresh = true;
  return STK_OK;
}
