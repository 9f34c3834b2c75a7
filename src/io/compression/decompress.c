/* The headers and trailers of GZIP (RFC 1952) and ZLIB (RFC 1950) members, around an inflater. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/util.h"
#include "io/compression/inflaters.h"
#include "io/wire.h"

enum { INPUT_BYTES = 64 << 10, LARGEST_STEP = 1 << 30 };
enum { HAS_HEADER_CRC = 2, HAS_EXTRA = 4, HAS_NAME = 8, HAS_COMMENT = 16, RESERVED_FLAGS = 0xe0 };

typedef struct {
  stk_source base;
  stk_source *stored;
  stk_compression format;
  const stk_inflater *inflater;
  void *state;
  stk_inflate_buffers buffers;
  int64_t stored_bytes;  /* read so far */
  int64_t given, wanted; /* its position, and where a seek has put it */
  bool in_member, ended;
  uint32_t sum, size; /* of the member's data */
  stk_status failure; /* waits behind the bytes that came before it */
  unsigned char input[STK_INFLATE_HEADROOM + INPUT_BYTES];
} decompressor;

const char *stk_compression_name(stk_compression compression) {
  return compression == STK_GZIP ? "GZIP" : compression == STK_ZLIB ? "ZLIB" : "none";
}

stk_compression stk_compression_of(stk_bytes start) {
  const unsigned char *at = start.data;
  if (start.size < 2) return STK_UNCOMPRESSED;
  if (at[0] == 0x1f && at[1] == 0x8b && (start.size < 3 || at[2] == 8)) return STK_GZIP;
  bool is_zlib = (at[0] & 0x8f) == 8 && !(at[1] & 0x20) && (at[0] << 8 | at[1]) % 31 == 0;
  return is_zlib ? STK_ZLIB : STK_UNCOMPRESSED;
}

static bool has_input(const decompressor *self) { return self->buffers.in != self->buffers.in_end; }

static stk_status complain(const decompressor *self, const char *problem) {
  return stk_fail(STK_DATA_LOSS, "the %s data %s, at byte %" PRId64 " of the compressed file",
                  stk_compression_name(self->format), problem,
                  self->stored_bytes - (self->buffers.in_end - self->buffers.in));
}

/* Leaves no input only at the end of the file. */
static stk_status refill(decompressor *self) {
  if (has_input(self)) return STK_OK;
  int64_t got = 0;
  unsigned char *start = self->input + STK_INFLATE_HEADROOM;
  STK_TRY(self->stored->read(self->stored, start, INPUT_BYTES, &got));
  self->buffers.in = start;
  self->buffers.in_end = start + got;
  self->stored_bytes += got;
  return STK_OK;
}

/* `into` may be NULL. */
static stk_status take(decompressor *self, unsigned char *into, int size) {
  for (int i = 0; i < size; i++, self->buffers.in++) {
    STK_TRY(refill(self));
    if (!has_input(self)) return complain(self, "is cut short");
    if (into) into[i] = *self->buffers.in;
  }
  return STK_OK;
}

static stk_status skip_text(decompressor *self) {
  for (unsigned char letter = 1; letter;) STK_TRY(take(self, &letter, 1));
  return STK_OK;
}

static stk_status finish_gzip_header(decompressor *self) {
  unsigned char field[8] = {0};
  STK_TRY(take(self, field, 8));
  int flags = field[1];
  if (field[0] != 8 || flags & RESERVED_FLAGS) return complain(self, "has a damaged header");
  if (flags & HAS_EXTRA) {
    STK_TRY(take(self, field, 2));
    STK_TRY(take(self, NULL, field[0] | field[1] << 8));
  }
  if (flags & HAS_NAME) STK_TRY(skip_text(self));
  if (flags & HAS_COMMENT) STK_TRY(skip_text(self));
  return take(self, NULL, flags & HAS_HEADER_CRC ? 2 : 0);
}

static stk_status start_member(decompressor *self) {
  STK_TRY(refill(self));
  self->ended = !has_input(self);
  if (self->ended) return STK_OK;
  unsigned char magic[2] = {0};
  STK_TRY(take(self, magic, 2));
  if (stk_compression_of((stk_bytes){magic, 2}) != self->format)
    return complain(self, "is followed by something else");
  if (self->format == STK_GZIP) STK_TRY(finish_gzip_header(self));
  self->inflater->restart(self->state);
  self->in_member = true;
  self->sum = self->format == STK_ZLIB;
  self->size = 0;
  return STK_OK;
}

static stk_status end_member(decompressor *self) {
  unsigned char trailer[8] = {0};
  STK_TRY(take(self, trailer, self->format == STK_GZIP ? 8 : 4));
  self->in_member = false;
  bool sound = self->format == STK_GZIP
                   ? stk_load_u32(trailer) == self->sum && stk_load_u32(trailer + 4) == self->size
                   : __builtin_bswap32(stk_load_u32(trailer)) == self->sum;
  return sound ? STK_OK : complain(self, "fails its checksum");
}

/* The inflater may hold output back, so it has its turn before more input is asked for. */
static stk_status inflate_some(decompressor *self) {
  unsigned char *start = self->buffers.out;
  stk_inflate_outcome outcome = self->inflater->step(self->state, &self->buffers);
  size_t size = (size_t)(self->buffers.out - start);
  self->sum = self->inflater->checksum(self->format, self->sum, start, size);
  self->size += (uint32_t)size;
  if (outcome == STK_INFLATE_DONE) return end_member(self);
  if (outcome == STK_INFLATE_BAD) return complain(self, "is damaged");
  if (outcome == STK_INFLATE_NO_MEMORY) return stk_out_of_memory();
  if (size || has_input(self)) return STK_OK;
  STK_TRY(refill(self));
  return has_input(self) ? STK_OK : complain(self, "is cut short");
}

static stk_status inflate_into(decompressor *self, void *into, int64_t size, int64_t *got) {
  self->buffers.out = into;
  self->buffers.out_end = self->buffers.out + stk_min(size, LARGEST_STEP);
  while (!self->failure && !self->ended && self->buffers.out != self->buffers.out_end)
    self->failure = self->in_member ? inflate_some(self) : start_member(self);
  *got = self->buffers.out - (unsigned char *)into;
  self->given += *got;
  return *got || !self->failure ? STK_OK : stk_status_clone(self->failure);
}

static stk_status read_data(stk_source *source, void *into, int64_t size, int64_t *got) {
  decompressor *self = (decompressor *)source;
  for (*got = 1; *got && self->given < self->wanted;) {
    char unwanted[16 << 10];
    STK_TRY(
        inflate_into(self, unwanted, stk_min(self->wanted - self->given, sizeof unwanted), got));
  }
  return inflate_into(self, into, size, got);
}

/* Going back starts again from the first byte. */
static bool seek_data(stk_source *source, int64_t offset) {
  decompressor *self = (decompressor *)source;
  if (offset < self->given) {
    if (!self->stored->seek || !self->stored->seek(self->stored, 0)) return false;
    stk_status_free(self->failure);
    self->failure = STK_OK;
    self->buffers.in = self->buffers.in_end;
    self->stored_bytes = self->given = 0;
    self->in_member = self->ended = false;
  }
  self->wanted = offset;
  return true;
}

static double progress_of(stk_source *source) {
  stk_source *stored = ((decompressor *)source)->stored;
  return stored->progress(stored);
}

static void close_source(stk_source *source) {
  decompressor *self = (decompressor *)source;
  self->stored->close(self->stored);
  self->inflater->destroy(self->state);
  stk_status_free(self->failure);
  stk_free(self);
}

static stk_status wrap(const stk_inflater *inflater, stk_compression format, stk_bytes start,
                       stk_source **source) {
  decompressor *self = stk_calloc(1, sizeof *self);
  if (self) self->state = inflater->create();
  if (!self || !self->state) {
    stk_free(self);
    return stk_out_of_memory();
  }
  self->base = (stk_source){
      .read = read_data, .close = close_source, .seek = seek_data, .progress = progress_of};
  self->stored = *source;
  self->format = format;
  self->inflater = inflater;
  self->buffers.in = self->input + STK_INFLATE_HEADROOM;
  self->buffers.in_end = self->buffers.in + start.size;
  if (start.size) memcpy(self->buffers.in, start.data, start.size);
  self->stored_bytes = (int64_t)start.size;
  *source = &self->base;
  return STK_OK;
}

stk_status stk_decompress(stk_compression format, stk_bytes start, stk_source **source) {
  return wrap(stk_fastest_inflater(), format, start, source);
}

stk_status stk_decompress_portably(stk_compression format, stk_bytes start, stk_source **source) {
  return wrap(&stk_zlib_inflater, format, start, source);
}
