/* A cache on disk. It is a TFRecord file, and gets its name only when it is whole. The
 * records are little-endian 64-bit words, and values:
 *
 *   first:  "STKCACHE", the version, the words of stk_cache_identity; version 1 has three
 *   blocks: elements, components; then for each component: type, rank, and runs of like elements,
 *           each its length, its dimensions and its values. A string is its size and its bytes
 *   end:    0
 *   then, since version 2, if files were read: the list of sources.h; and its size and `writing`
 *
 * Unlike elements take memory even if they are empty, so a run that is not its component's only one
 * has at most 1,024. */
#ifndef STK_DATA_STAGES_CACHES_CACHE_FILE_H
#define STK_DATA_STAGES_CACHES_CACHE_FILE_H

#include "data/columns/block.h"
#include "data/plan/sources.h"
#include "io/records/record_writer.h"

enum { STK_CACHE_VERSION = 2 };

typedef struct {
  uint64_t fingerprint, entropy;
  uint64_t writing; /* differs each time that a file is written, as its blocks' boundaries may */
  uint64_t live;    /* the fingerprint with STK_HOST_LIVE */
} stk_cache_identity;

stk_status stk_cache_write_head(stk_record_writer *writer, stk_cache_identity identity);
stk_status stk_cache_write_block(stk_record_writer *writer, const stk_block *block);

/* `sources` may be NULL. */
stk_status stk_cache_write_end(stk_record_writer *writer, uint64_t writing, stk_sources *sources);

/* The file's version, or 0 if this is not the first record of one that this release reads. */
int stk_cache_read_head(stk_bytes record, stk_cache_identity *out);

/* The list lives as long as *reader, which the caller destroys, also after a failure. */
stk_status stk_cache_read_sources(const char *path, uint64_t writing, stk_record_reader **reader,
                                  stk_bytes *list);

/* *out is NULL for the end. Its strings stay in the record, which `owner` keeps alive. */
stk_status stk_cache_read_block(stk_bytes record, void *owner, stk_block **out);

#endif
