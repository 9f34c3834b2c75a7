/* GZIP and ZLIB, as streams that wrap another. */
#ifndef STK_IO_COMPRESSION_COMPRESSION_H
#define STK_IO_COMPRESSION_COMPRESSION_H

#include "io/stream.h"
#include "stoker/dtype.h"

typedef enum { STK_DETECT, STK_UNCOMPRESSED, STK_GZIP, STK_ZLIB } stk_compression;

/* "GZIP", "ZLIB" or "none". */
const char *stk_compression_name(stk_compression compression);

/* What data that starts with these bytes would be, were it compressed; or STK_UNCOMPRESSED. */
stk_compression stk_compression_of(stk_bytes start);

/* Wraps *source, of which `start` (a few bytes) has been read already. Reads all members, verifies
 * their checksums and reports a cut, in constant memory. After a failure *source is as it was. */
stk_status stk_decompress(stk_compression format, stk_bytes start, stk_source **source);

/* The same, but never with ISA-L. */
stk_status stk_decompress_portably(stk_compression format, stk_bytes start, stk_source **source);

/* zlib's parameters. */
typedef struct {
  stk_compression format;
  int level, window_bits, memory_level, strategy;
} stk_deflate_options;

/* Wraps *sink. Until the last publication, readers find the file cut short. After a failure *sink
 * is as it was. */
stk_status stk_compress(const stk_deflate_options *options, stk_sink **sink);

#endif
