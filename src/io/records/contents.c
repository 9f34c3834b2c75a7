#include "io/records/contents.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "base/util.h"
#include "io/files.h"
#include "io/records/record_reader.h"

/* A file whose first bytes have been looked at, and are served again. */
typedef struct {
  stk_source base;
  stk_source *rest;
  unsigned char start[STK_RECORD_HEADER];
  int64_t at, size;
} peeked_source;

static stk_status read_peeked(stk_source *source, void *into, int64_t size, int64_t *got) {
  peeked_source *self = (peeked_source *)source;
  if (self->at == self->size) return self->rest->read(self->rest, into, size, got);
  *got = stk_min(size, self->size - self->at);
  memcpy(into, self->start + self->at, (size_t)*got);
  self->at += *got;
  return STK_OK;
}

static double progress_of(stk_source *source) {
  stk_source *rest = ((peeked_source *)source)->rest;
  return rest->progress(rest);
}

static void close_peeked(stk_source *source) {
  peeked_source *self = (peeked_source *)source;
  if (self->rest) self->rest->close(self->rest);
  stk_free(self);
}

static stk_status peek(peeked_source *self) {
  for (int64_t got = 1; got && self->size < STK_RECORD_HEADER; self->size += got)
    STK_TRY(self->rest->read(self->rest, self->start + self->size, STK_RECORD_HEADER - self->size,
                             &got));
  return STK_OK;
}

static bool looks_like_text(stk_bytes start, int highest) {
  for (size_t i = 0; i < start.size && i < 64; i++) {
    unsigned char byte = start.data[i];
    if (byte > highest || (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r'))
      return false;
  }
  return true;
}

static stk_status detect(stk_bytes start, stk_framing framing, stk_compression *compression) {
  stk_compression stated = *compression;
  *compression = stk_compression_of(start);
  if (framing == STK_TFRECORDS) {
    if (start.size == STK_RECORD_HEADER && stk_record_header_is_sound(start.data))
      *compression = STK_UNCOMPRESSED;
    /* One text in 500 starts like ZLIB. */
    if (stated != STK_ZLIB && looks_like_text(start, '~')) *compression = STK_UNCOMPRESSED;
  } else if (stated == STK_GZIP || stated == STK_ZLIB) {
    if (*compression == STK_UNCOMPRESSED && start.size)
      return stk_fail(STK_DATA_LOSS, "not a %s file", stk_compression_name(stated));
  } else if (stated == STK_UNCOMPRESSED || *compression == STK_ZLIB) {
    bool cannot_be_text =
        start.size > 1 && start.data[0] == 'x' && (start.data[1] == 0x9c || start.data[1] == 0x01);
    if (stated == STK_UNCOMPRESSED || framing != STK_LINES || !cannot_be_text)
      *compression = STK_UNCOMPRESSED;
  }
  return STK_OK;
}

/* Sets *is_sound if the whole file inflates and passes its checksums. */
static stk_status try_as_gzip(const char *path, bool *is_sound) {
  stk_source *source = NULL;
  STK_TRY(stk_file_open(path, 0, &source));
  stk_status status = stk_decompress(STK_GZIP, (stk_bytes){0}, &source);
  if (!status) status = stk_source_move(source, 0, INT64_MAX);
  if (!status) status = source->read(source, &(char){0}, 1, &(int64_t){0});
  source->close(source);
  *is_sound = !status;
  if (stk_status_code(status) != STK_DATA_LOSS) return status;
  stk_status_free(status);
  return STK_OK;
}

/* Raw records may start with any bytes at all, so three of them prove nothing. */
static stk_status confirm_gzip(const char *path, stk_compression *compression) {
  const char *dot = strrchr(path, '.');
  bool is_gzip = dot && strcmp(dot, ".gz") == 0;
  if (!is_gzip && !stk_file_is_remote(path) && stk_file_may_block(path))
    return stk_fail(STK_INVALID_ARGUMENT,
                    "it starts like GZIP, and a pipe cannot be tried: set compression_type to "
                    "\"GZIP\" or \"\"");
  if (!is_gzip) STK_TRY(try_as_gzip(path, &is_gzip));
  if (!is_gzip) *compression = STK_UNCOMPRESSED;
  return STK_OK;
}

static stk_status discard(stk_source *source, int64_t size, int64_t offset) {
  enum { STEP = 256 << 10 };
  if (!size) return STK_OK;
  stk_chunk *scratch = stk_chunk_new(stk_min(size, STEP));
  stk_status status = scratch ? STK_OK : stk_out_of_memory();
  for (int64_t got = 0; !status && size; size -= got) {
    status = source->read(source, scratch->data, stk_min(size, STEP), &got);
    if (!status && !got)
      status = stk_fail(STK_DATA_LOSS, "the file ends before byte %" PRId64, offset);
  }
  stk_release(scratch);
  return status;
}

static stk_status prepare(peeked_source *self, const char *path, stk_framing framing,
                          int64_t offset, stk_compression *compression) {
  STK_TRY(stk_file_open(path, 0, &self->rest));
  STK_TRY(peek(self));
  stk_bytes start = {self->start, (size_t)self->size};
  if (self->rest->is_expanded && *compression == STK_GZIP) *compression = STK_DETECT;
  bool is_guess = framing == STK_FIXED_LENGTH && *compression == STK_DETECT;
  STK_TRY(detect(start, framing, compression));
  if (is_guess && *compression == STK_GZIP) STK_TRY(confirm_gzip(path, compression));
  if (*compression != STK_UNCOMPRESSED) {
    STK_TRY(stk_decompress(*compression, start, &self->rest));
    self->at = self->size;
  } else if (offset > self->size && self->rest->seek && self->rest->seek(self->rest, offset - 1)) {
    self->at = self->size;
    return discard(&self->base, 1, offset); /* proves that the file is long enough */
  }
  return discard(&self->base, offset, offset);
}

stk_status stk_contents_open(const char *path, stk_framing framing, int64_t offset,
                             stk_compression *compression, stk_source **out) {
  *out = NULL;
  peeked_source *self = stk_calloc(1, sizeof *self);
  if (!self) return stk_out_of_memory();
  self->base = (stk_source){.read = read_peeked, .close = close_peeked, .progress = progress_of};
  stk_status status = prepare(self, path, framing, offset, compression);
  if (status)
    close_peeked(&self->base);
  else
    *out = &self->base;
  return status;
}

static bool starts_as_utf16(stk_bytes start) {
  return stk_bytes_start_with(start, "\xff\xfe") || stk_bytes_start_with(start, "\xfe\xff");
}

stk_status stk_contents_check_text(stk_bytes start, size_t *mark) {
  *mark = stk_bytes_start_with(start, "\xef\xbb\xbf") ? 3 : 0;
  if (!starts_as_utf16(start)) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "the text is UTF-16; convert it to UTF-8");
}

const char *stk_contents_guess(stk_bytes start) {
  static const struct {
    const char *magic, *kind;
  } known[] = {
      {"version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the data"},
      {"\x1f\x8b\x08", "compressed twice"},
      {"\x28\xb5\x2f\xfd", "compressed with Zstandard"},
      {"\xfd\x37zXZ", "compressed with xz"},
      {"BZh", "compressed with bzip2"},
      {"PK\x03\x04", "a ZIP archive"},
      {"PAR1", "a Parquet file"},
      {"\x93NUMPY", "a NumPy array"},
      {"\x89PNG", "a PNG image"},
      {"\xff\xd8\xff", "a JPEG image"},
  };
  for (size_t i = 0; i < STK_COUNT_OF(known); i++) {
    size_t size = strlen(known[i].magic);
    if (start.size >= size && memcmp(start.data, known[i].magic, size) == 0) return known[i].kind;
  }
  if (starts_as_utf16(start)) return "UTF-16 text";
  /* A record's length has zeroes in it. */
  return start.size >= 8 && looks_like_text(start, 0xff) ? "text" : NULL;
}
