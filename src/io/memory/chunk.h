/* Shared memory for records and batches. Released chunks are kept for reuse, so a pipeline in its
 * steady state neither calls the system's allocator for them nor takes page faults. */
#ifndef STK_IO_MEMORY_CHUNK_H
#define STK_IO_MEMORY_CHUNK_H

#include <stdbool.h>

#include "base/memory.h"
#include "io/memory/ref.h"

typedef struct stk_chunk {
  stk_ref ref;
  int64_t capacity;
  bool served_again;      /* holds constants or a cache, so a consumer must not write to it */
  struct stk_chunk *next; /* the recycler's */
  _Alignas(STK_CACHE_LINE) char data[];
} stk_chunk;

/* At least `size` bytes of junk, or NULL. Safe from any thread; give it back with stk_release. */
stk_chunk *stk_chunk_new(int64_t size);

#endif
