/* A cap on the chunks that one thread takes, for work that can be done again in smaller pieces. */
#ifndef STK_IO_MEMORY_ALLOWANCE_H
#define STK_IO_MEMORY_ALLOWANCE_H

#include <stdbool.h>
#include <stdint.h>

/* Until stk_allowance_end, stk_chunk_new fails on this thread once it has given this many bytes. */
void stk_allowance_begin(int64_t bytes);

/* Returns whether a chunk was refused. */
bool stk_allowance_end(void);

/* For stk_chunk_new. */
bool stk_allowance_spend(int64_t bytes);

#endif
