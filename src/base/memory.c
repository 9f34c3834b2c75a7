#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

void *stk_malloc(size_t size) { return malloc(size ? size : 1); }

void *stk_calloc(size_t count, size_t size) { return calloc(count ? count : 1, size ? size : 1); }

void *stk_realloc(void *memory, size_t size) { return realloc(memory, size ? size : 1); }

char *stk_strdup(const char *text) { return strdup(text); }

void stk_free(void *memory) { free(memory); }

void *stk_malloc_aligned(size_t size) {
  bool huge = size >= 2 * (size_t)HUGE_PAGE;
  void *memory = NULL;
  if (posix_memalign(&memory, huge ? HUGE_PAGE : STK_CACHE_LINE, size ? size : 1)) return NULL;
  if (huge) madvise(memory, size, MADV_HUGEPAGE); /* only advice: failure changes nothing */
  return memory;
}
