#include "io/compression/inflaters.h"

#include <string.h>
#include <zlib.h>

#include "base/memory.h"
#include "base/util.h"

void *stk_zlib_alloc(void *unused, unsigned count, unsigned size) {
  (void)unused;
  return stk_calloc(count, size);
}

void stk_zlib_free(void *unused, void *memory) {
  (void)unused;
  stk_free(memory);
}

static void *create_zlib(void) {
  z_stream *stream = stk_malloc(sizeof *stream);
  if (!stream) return NULL;
  *stream = (z_stream){.zalloc = stk_zlib_alloc, .zfree = stk_zlib_free};
  if (inflateInit2(stream, -MAX_WBITS) == Z_OK) return stream;
  stk_free(stream);
  return NULL;
}

static void destroy_zlib(void *state) {
  inflateEnd(state);
  stk_free(state);
}

static void restart_zlib(void *state) { inflateReset(state); }

static stk_inflate_outcome step_zlib(void *state, stk_inflate_buffers *buffers) {
  z_stream *stream = state;
  stream->next_in = buffers->in;
  stream->avail_in = (uInt)(buffers->in_end - buffers->in);
  stream->next_out = buffers->out;
  stream->avail_out = (uInt)(buffers->out_end - buffers->out);
  int result = inflate(stream, Z_NO_FLUSH);
  buffers->in = stream->next_in;
  buffers->out = stream->next_out;
  if (result == Z_OK || result == Z_BUF_ERROR) return STK_INFLATE_MORE;
  if (result == Z_MEM_ERROR) return STK_INFLATE_NO_MEMORY;
  return result == Z_STREAM_END ? STK_INFLATE_DONE : STK_INFLATE_BAD;
}

static uint32_t checksum_zlib(stk_compression format, uint32_t sum, const unsigned char *data,
                              size_t size) {
  return (uint32_t)(format == STK_GZIP ? crc32_z(sum, data, size) : adler32_z(sum, data, size));
}

const stk_inflater stk_zlib_inflater = {create_zlib, destroy_zlib, restart_zlib, step_zlib,
                                        checksum_zlib};

#ifdef STK_HAVE_ISAL

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

typedef struct {
  struct inflate_state state;
  bool met_damage;
} isal_inflater;

static void restart_isal(void *opaque) {
  isal_inflater *self = opaque;
  isal_inflate_init(&self->state);
  self->met_damage = false;
}

static void *create_isal(void) {
  void *self = stk_calloc(1, sizeof(isal_inflater));
  if (self) restart_isal(self);
  return self;
}

/* ISA-L inflates ahead into a buffer of its own, which holds good data when it meets damage. */
static stk_inflate_outcome drain_isal(struct inflate_state *state, stk_inflate_buffers *buffers) {
  int64_t left = stk_max(0, state->tmp_out_valid - state->tmp_out_processed);
  int64_t size = stk_min(left, buffers->out_end - buffers->out);
  memcpy(buffers->out, state->tmp_out_buffer + state->tmp_out_processed, (size_t)size);
  buffers->out += size;
  state->tmp_out_processed += (int32_t)size;
  return size < left ? STK_INFLATE_MORE : STK_INFLATE_BAD;
}

static stk_inflate_outcome step_isal(void *opaque, stk_inflate_buffers *buffers) {
  isal_inflater *self = opaque;
  struct inflate_state *state = &self->state;
  if (self->met_damage) return drain_isal(state, buffers);
  state->next_in = buffers->in;
  state->avail_in = (uint32_t)(buffers->in_end - buffers->in);
  state->next_out = buffers->out;
  state->avail_out = (uint32_t)(buffers->out_end - buffers->out);
  int result = isal_inflate(state);
  buffers->in = state->next_in;
  buffers->out = state->next_out;
  self->met_damage = result < 0;
  if (self->met_damage) return drain_isal(state, buffers);
  if (state->block_state != ISAL_BLOCK_FINISH) return STK_INFLATE_MORE;
  /* Its bit buffer holds the first bytes of what follows. */
  uint64_t ahead = state->read_in >> (state->read_in_length & 7);
  buffers->in -= state->read_in_length / 8;
  memcpy(buffers->in, &ahead, (size_t)state->read_in_length / 8);
  return STK_INFLATE_DONE;
}

static uint32_t checksum_isal(stk_compression format, uint32_t sum, const unsigned char *data,
                              size_t size) {
  return format == STK_GZIP ? crc32_gzip_refl(sum, data, size) : isal_adler32(sum, data, size);
}

const stk_inflater *stk_fastest_inflater(void) {
  static const stk_inflater isal = {create_isal, stk_free, restart_isal, step_isal, checksum_isal};
  return &isal;
}

#else

const stk_inflater *stk_fastest_inflater(void) { return &stk_zlib_inflater; }

#endif
