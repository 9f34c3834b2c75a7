#define ZLIB_CONST
#include <zlib.h>

#include "base/memory.h"
#include "base/util.h"
#include "io/compression/inflaters.h"

enum { OUTPUT_BYTES = 128 << 10, LARGEST_STEP = 1 << 30, GZIP_WRAPPER = 16 };

typedef struct {
  stk_sink base;
  stk_sink *stored;
  z_stream stream;
  unsigned char *output; /* NULL once it is sealed: thousands of shards may wait so */
} compressor;

static stk_status deflate_all(compressor *self, int flush) {
  do {
    self->stream.next_out = self->output;
    self->stream.avail_out = OUTPUT_BYTES;
    if (deflate(&self->stream, flush) == Z_STREAM_ERROR)
      return stk_fail(STK_INTERNAL, "zlib refuses to go on");
    STK_TRY(self->stored->write(self->stored, self->output, OUTPUT_BYTES - self->stream.avail_out));
  } while (!self->stream.avail_out);
  return STK_OK;
}

static stk_status write_data(stk_sink *sink, const void *data, int64_t size) {
  compressor *self = (compressor *)sink;
  self->stream.next_in = data;
  for (; size > 0; size -= LARGEST_STEP) {
    self->stream.avail_in = (uInt)stk_min(size, LARGEST_STEP);
    STK_TRY(deflate_all(self, Z_NO_FLUSH));
  }
  return STK_OK;
}

static stk_status publish(stk_sink *sink, bool last) {
  compressor *self = (compressor *)sink;
  if (self->output) STK_TRY(deflate_all(self, last ? Z_FINISH : Z_SYNC_FLUSH));
  return self->stored->publish(self->stored, last);
}

static void stop_deflating(compressor *self) {
  if (self->output) deflateEnd(&self->stream);
  stk_free(self->output);
  self->output = NULL;
}

static stk_status seal(stk_sink *sink) {
  compressor *self = (compressor *)sink;
  STK_TRY(deflate_all(self, Z_FINISH));
  stop_deflating(self);
  return self->stored->seal(self->stored);
}

static stk_status retract(stk_sink *sink) {
  stk_sink *stored = ((compressor *)sink)->stored;
  return stored->retract(stored);
}

static void close_sink(stk_sink *sink) {
  compressor *self = (compressor *)sink;
  stop_deflating(self);
  self->stored->close(self->stored);
  stk_free(self);
}

stk_status stk_compress(const stk_deflate_options *options, stk_sink **sink) {
  if (options->window_bits < 9 || options->window_bits > MAX_WBITS)
    return stk_fail(STK_INVALID_ARGUMENT, "window_bits must be 9 to 15, not %d",
                    options->window_bits);
  compressor *self = stk_calloc(1, sizeof *self);
  if (!self) return stk_out_of_memory();
  self->base = (stk_sink){write_data, publish, close_sink, seal, retract};
  self->stored = *sink;
  self->stream.zalloc = stk_zlib_alloc;
  self->stream.zfree = stk_zlib_free;
  int window = options->window_bits + (options->format == STK_GZIP ? GZIP_WRAPPER : 0);
  self->output = stk_malloc(OUTPUT_BYTES);
  int result = !self->output ? Z_MEM_ERROR
                             : deflateInit2(&self->stream, options->level, Z_DEFLATED, window,
                                            options->memory_level, options->strategy);
  if (result == Z_OK) {
    *sink = &self->base;
    return STK_OK;
  }
  stk_free(self->output);
  stk_free(self);
  if (result == Z_MEM_ERROR) return stk_out_of_memory();
  return stk_fail(STK_INVALID_ARGUMENT,
                  "compression_level (%d) must be -1 to 9, mem_level (%d) 1 to 9 and "
                  "compression_strategy (%d) 0 to 4",
                  options->level, options->memory_level, options->strategy);
}
