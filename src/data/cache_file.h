/* A cache on disk. It is a TFRecord file, and gets its name only when it is whole. In version 1 the
 * records are little-endian 64-bit words, and values:
 *
 *   first:  "STKCACHE", the version, the three words of stk_cache_identity
 *   blocks: elements, components; then for each component: type, rank, and runs of like elements,
 *           each its length, its dimensions and its values. A string is its size and its bytes
 *   last:   0
 *
 * Unlike elements take memory even if they are empty, so a run that is not its component's only one
 * has at most 1,024. */
#ifndef STK_DATA_CACHE_FILE_H
#define STK_DATA_CACHE_FILE_H

#include "data/block.h"
#include "io/record_writer.h"

typedef struct {
  uint64_t fingerprint, entropy;
  uint64_t writing; /* differs each time that a file is written, as its blocks' boundaries may */
} stk_cache_identity;

stk_status stk_cache_write_head(stk_record_writer *writer, stk_cache_identity identity);
stk_status stk_cache_write_block(stk_record_writer *writer, const stk_block *block);
stk_status stk_cache_write_end(stk_record_writer *writer);

/* Whether this is the first record of a file of this version. */
bool stk_cache_read_head(stk_bytes record, stk_cache_identity *out);

/* *out is NULL for the last record. Its strings stay in the record, which `owner` keeps alive. */
stk_status stk_cache_read_block(stk_bytes record, void *owner, stk_block **out);

#endif
