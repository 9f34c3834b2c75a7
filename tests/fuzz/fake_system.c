/* Rationed memory, no threads for the input engine, and no sleep. */
#include <stdatomic.h>

#include "base/memory.h"
#include "fake.h"
#include "io/patience.h"
#include "platform/pool.h"

enum { LARGEST = 16 << 20, GREEDY_LARGEST = 1 << 20, GREEDY_TOTAL = 64 << 20 };

static atomic_bool is_greedy;
static atomic_size_t granted;

void fuzz_allow_greed(void) { is_greedy = true; }

void fuzz_reset_memory(void) {
  is_greedy = false;
  granted = 0;
}

static bool grants(size_t size) {
  if (is_greedy) return size <= GREEDY_LARGEST && atomic_fetch_add(&granted, size) < GREEDY_TOTAL;
  if (size > LARGEST) fuzz_fail("a small input asks for %zu bytes", size);
  return true;
}

FAKE(malloc);
REAL(malloc);
void *fake_malloc(size_t size) { return grants(size) ? real_malloc(size) : NULL; }

FAKE(malloc_aligned);
REAL(malloc_aligned);
void *fake_malloc_aligned(size_t size) { return grants(size) ? real_malloc_aligned(size) : NULL; }

FAKE(realloc);
REAL(realloc);
void *fake_realloc(void *old, size_t size) { return grants(size) ? real_realloc(old, size) : NULL; }

FAKE(calloc);
REAL(calloc);
void *fake_calloc(size_t count, size_t size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
  return grants(bytes) ? real_calloc(count, size) : NULL;
}

/* An iterator's consumer then does all its work, so that an input takes the same path each time. */
FAKE(pool_submit);
stk_status fake_pool_submit(stk_pool *pool, stk_task *task) {
  (void)pool, (void)task;
  return stk_out_of_memory();
}

FAKE(patience_sleep);
stk_status fake_patience_sleep(int64_t until_ns) {
  (void)until_ns;
  return STK_OK;
}
