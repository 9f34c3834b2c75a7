/* The libraries that decode a bare DEFLATE stream, behind one interface. */
#ifndef STK_IO_COMPRESSION_INFLATERS_H
#define STK_IO_COMPRESSION_INFLATERS_H

#include "io/compression/compression.h"

/* A step advances `in` and `out`. It may write to the STK_INFLATE_HEADROOM bytes before `in`, to
 * give back what it took beyond the stream's end. */
typedef struct {
  unsigned char *in, *in_end, *out, *out_end;
} stk_inflate_buffers;

enum { STK_INFLATE_HEADROOM = 8 };

typedef enum {
  STK_INFLATE_MORE,
  STK_INFLATE_DONE,
  STK_INFLATE_BAD,
  STK_INFLATE_NO_MEMORY
} stk_inflate_outcome;

typedef struct {
  void *(*create)(void);
  void (*destroy)(void *state);
  void (*restart)(void *state);
  stk_inflate_outcome (*step)(void *state, stk_inflate_buffers *buffers);
  uint32_t (*checksum)(stk_compression format, uint32_t sum, const unsigned char *data,
                       size_t size);
} stk_inflater;

extern const stk_inflater stk_zlib_inflater;
const stk_inflater *stk_fastest_inflater(void);

/* zlib's zalloc and zfree. */
void *stk_zlib_alloc(void *unused, unsigned count, unsigned size);
void stk_zlib_free(void *unused, void *memory);

#endif
