#include "base/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

static _Atomic int64_t countdown = -1;

bool stk_fail_allocation_after(int64_t count) { return atomic_exchange(&countdown, count) >= 0; }

static bool must_fail(void) {
  return atomic_load_explicit(&countdown, memory_order_relaxed) >= 0 &&
         atomic_fetch_sub(&countdown, 1) == 0;
}

void *stk_malloc(size_t size) { return must_fail() ? NULL : malloc(size ? size : 1); }

void *stk_calloc(size_t count, size_t size) {
  return must_fail() ? NULL : calloc(count ? count : 1, size ? size : 1);
}

void *stk_realloc(void *memory, size_t size) {
  return must_fail() ? NULL : realloc(memory, size ? size : 1);
}

char *stk_strdup(const char *text) { return must_fail() ? NULL : strdup(text); }

void stk_free(void *memory) { free(memory); }

void *stk_malloc_aligned(size_t size) {
  bool huge = size >= 2 * (size_t)HUGE_PAGE;
  void *memory = NULL;
  if (must_fail() || posix_memalign(&memory, huge ? HUGE_PAGE : STK_CACHE_LINE, size ? size : 1))
    return NULL;
  if (huge) madvise(memory, size, MADV_HUGEPAGE); /* only advice: failure changes nothing */
  return memory;
}
