/* Reference-counted memory for tensors and workspaces. Any thread may call.
 *
 * Released blocks wait in a cache for the next request of their size, so a repeated step makes no
 * system call and takes no page fault. Blocks in use and in the cache together stay within 1.5
 * times the most that was ever in use, plus 64 MiB; a block that idles for long is freed. */
#ifndef STK_RUNTIME_DEVICE_STORAGE_H
#define STK_RUNTIME_DEVICE_STORAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

typedef struct stk_storage stk_storage;

/* Aligned to a cache line; the contents are junk. */
stk_status stk_storage_create(size_t size, stk_storage **out);

/* Wraps memory that is someone else's and is never written. After a success, the last release
 * calls give_back(owner). */
stk_status stk_storage_borrow(const void *data, void (*give_back)(void *owner), void *owner,
                              stk_storage **out);

void *stk_storage_data(const stk_storage *storage);
stk_storage *stk_storage_retain(stk_storage *storage);
void stk_storage_release(stk_storage *storage); /* accepts NULL */

/* Whether the memory is ours and has just this many references. */
bool stk_storage_is_writable(const stk_storage *storage, int references);

typedef struct {
  int64_t in_use, peak_in_use, cached, limit; /* bytes */
  int64_t heap_allocations;                   /* requests that the cache could not serve */
} stk_storage_stats;

stk_storage_stats stk_storage_read_stats(void);

/* Frees every cached block. */
void stk_storage_trim(void);

#endif
