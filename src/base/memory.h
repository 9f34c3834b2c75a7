/* The heap. The library allocates only through these, so that a test can fail any allocation.
 * Each returns NULL only on failure, also for a size of zero; stk_free releases them all. */
#ifndef STK_BASE_MEMORY_H
#define STK_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { STK_CACHE_LINE = 64 };

void *stk_malloc(size_t size);
void *stk_calloc(size_t count, size_t size);
void *stk_realloc(void *memory, size_t size);
char *stk_strdup(const char *text);
void stk_free(void *memory);

/* For tensors: aligned to a cache line, and on huge pages when large. */
void *stk_malloc_aligned(size_t size);

#endif
