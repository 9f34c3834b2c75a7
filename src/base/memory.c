#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/limits/memory_limit.h"

enum { PAGE = 4096, HUGE_PAGE = 2 << 20 };

void *stk_malloc(size_t size) { return stk_memory_admits(size) ? malloc(size ? size : 1) : NULL; }

void *stk_calloc(size_t count, size_t size) {
  return stk_memory_admits(count * size) ? calloc(count ? count : 1, size ? size : 1) : NULL;
}

void *stk_realloc(void *memory, size_t size) {
  return stk_memory_admits(size) ? realloc(memory, size ? size : 1) : NULL;
}

char *stk_strdup(const char *text) { return strdup(text); }

void stk_free(void *memory) { free(memory); }

void *stk_malloc_aligned(size_t size) {
  bool huge = size >= 2 * (size_t)HUGE_PAGE;
  void *memory = NULL;
  if (!stk_memory_admits(size) ||
      posix_memalign(&memory, huge ? HUGE_PAGE : STK_CACHE_LINE, size ? size : 1))
    return NULL;
  if (huge) madvise(memory, size, MADV_HUGEPAGE); /* only advice: failure changes nothing */
  /* A cgroup counts a page once it is written, and the next request must see these as taken. */
  if (size > PAGE && stk_memory_is_confined())
    for (size_t at = 0; at < size; at += PAGE) ((volatile char *)memory)[at] = 0;
  return memory;
}
