#include "io/memory/chunk.h"

#include <pthread.h>

#include "base/sanitizer.h"
#include "base/util.h"
#include "io/memory/allowance.h"

/* Four sizes to each doubling, from SMALLEST up. Below that malloc recycles well enough. */
enum { SMALLEST_LOG2 = 12, LARGEST_LOG2 = 48, CLASSES = 4 * (LARGEST_LOG2 - SMALLEST_LOG2) + 1 };
enum { SPARE_BYTES = 32 << 20 };

static struct {
  pthread_mutex_t lock;
  stk_chunk *idle[CLASSES];
  int64_t idle_bytes, used_bytes;
  int next_victim;
} recycler = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock(void) { pthread_mutex_lock(&recycler.lock); }
static void unlock(void) { pthread_mutex_unlock(&recycler.lock); }
static void watch_forks(void) { pthread_atfork(lock, unlock, unlock); }

static bool is_recycled(int64_t size) {
  /* Reuse would hide a use after release. */
  return !STK_CHECKS_ADDRESSES && size > 1 << SMALLEST_LOG2;
}

static int class_of(int64_t size, int64_t *capacity) {
  int log2 = 63 - __builtin_clzll((uint64_t)size - 1);
  int64_t quarters = ((size - 1) >> (log2 - 2)) + 1;
  *capacity = quarters << (log2 - 2);
  return 4 * (log2 - SMALLEST_LOG2) + (int)quarters - 4;
}

static stk_chunk *pop_idle(int size_class) {
  stk_chunk *chunk = recycler.idle[size_class];
  if (chunk) {
    recycler.idle[size_class] = chunk->next;
    recycler.idle_bytes -= chunk->capacity;
  }
  return chunk;
}

/* Evicting from each size in turn keeps sizes that are no longer asked for from taking all the
 * room. Returns a list, to be freed without the lock. */
static stk_chunk *evict_down_to(int64_t idle_bytes) {
  stk_chunk *evicted = NULL;
  while (recycler.idle_bytes > idle_bytes) {
    recycler.next_victim = (recycler.next_victim + 1) % CLASSES;
    stk_chunk *victim = pop_idle(recycler.next_victim);
    if (!victim) continue;
    victim->next = evicted;
    evicted = victim;
  }
  return evicted;
}

static void unlock_and_free(stk_chunk *evicted) {
  unlock();
  while (evicted) {
    stk_chunk *next = evicted->next;
    stk_free(evicted);
    evicted = next;
  }
}

/* Idle memory is bounded by what is in use. */
static void recycle(stk_ref *ref) {
  stk_chunk *chunk = (stk_chunk *)ref;
  if (!is_recycled(chunk->capacity)) {
    stk_free(chunk);
    return;
  }
  int64_t capacity = 0;
  int size_class = class_of(chunk->capacity, &capacity);
  lock();
  chunk->next = recycler.idle[size_class];
  recycler.idle[size_class] = chunk;
  recycler.idle_bytes += capacity;
  recycler.used_bytes -= capacity;
  unlock_and_free(evict_down_to(SPARE_BYTES + recycler.used_bytes));
}

static stk_chunk *reuse_or_allocate(int64_t size, int64_t *capacity) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  int size_class = class_of(size, capacity);
  lock();
  stk_chunk *chunk = pop_idle(size_class);
  if (!chunk) {
    /* The process should not grow while much lies idle in other sizes. */
    unlock_and_free(evict_down_to(stk_max(recycler.idle_bytes - *capacity, SPARE_BYTES)));
    chunk = stk_malloc_aligned(sizeof *chunk + (size_t)*capacity);
    lock();
  }
  if (chunk) recycler.used_bytes += *capacity;
  unlock();
  return chunk;
}

stk_chunk *stk_chunk_new(int64_t size) {
  if (size < 0 || size > INT64_C(1) << LARGEST_LOG2 || !stk_allowance_spend(size)) return NULL;
  int64_t capacity = size;
  stk_chunk *chunk = is_recycled(size) ? reuse_or_allocate(size, &capacity)
                                       : stk_malloc_aligned(sizeof *chunk + (size_t)size);
  if (!chunk) return NULL;
  stk_ref_init(&chunk->ref, recycle);
  chunk->ref.footprint = chunk->capacity = capacity;
  chunk->served_again = false;
  return chunk;
}
