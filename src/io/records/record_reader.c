#include "io/records/record_reader.h"

#include <inttypes.h>

#include "base/util.h"
#include "io/files.h"

enum { BUFFER_BYTES = 256 << 10, LONGEST_RUN = 1024 };
enum { MAX_RECORD_BYTES = 1 << 30, MAX_LINE_BYTES = 64 << 20 };

struct stk_record_reader {
  char *path;
  stk_record_options options;
  stk_source *source;
  stk_status read_failure; /* waits behind the bytes that came before it */
  bool drained, ended;
  stk_chunk *chunk;
  int64_t at, filled; /* the chunk's unread bytes */
  stk_record_place place;
  stk_bytes records[LONGEST_RUN];
};

stk_status stk_record_blame(stk_status status, const char *path, stk_record_place place) {
  if (!status) return STK_OK;
  return stk_annotate(status, "%s: record %" PRId64 " at byte %" PRId64, stk_path_show(path).text,
                      place.number, place.offset);
}

stk_status stk_record_reader_create(const char *path, const stk_record_options *options,
                                    stk_record_reader **out) {
  stk_record_reader *reader = *out = stk_calloc(1, sizeof *reader);
  if (reader) reader->path = stk_strdup(path);
  if (!reader || !reader->path) {
    stk_free(reader);
    *out = NULL;
    return stk_out_of_memory();
  }
  reader->options = *options;
  if (options->buffer_bytes <= 0) reader->options.buffer_bytes = BUFFER_BYTES;
  if (options->max_record_bytes <= 0)
    reader->options.max_record_bytes =
        options->framing == STK_LINES ? MAX_LINE_BYTES : MAX_RECORD_BYTES;
  reader->options.max_record_bytes = stk_min(reader->options.max_record_bytes, INT64_MAX / 2);
  reader->place = options->start;
  reader->place.offset = stk_max(reader->place.offset, options->header_bytes);
  return STK_OK;
}

void stk_record_reader_destroy(stk_record_reader *reader) {
  if (!reader) return;
  if (reader->source) reader->source->close(reader->source);
  stk_status_free(reader->read_failure);
  stk_release(reader->chunk);
  stk_free(reader->path);
  stk_free(reader);
}

stk_record_place stk_record_reader_place(const stk_record_reader *reader) { return reader->place; }

stk_compression stk_record_reader_compression(const stk_record_reader *reader) {
  return reader->options.compression;
}

double stk_record_reader_progress(const stk_record_reader *reader) {
  return reader->source ? reader->source->progress(reader->source) : 0;
}

static const unsigned char *unread(const stk_record_reader *reader) {
  return (const unsigned char *)reader->chunk->data + reader->at;
}

/* Sees to it that `needed` unread bytes are in the chunk, unless the file has fewer. Records that
 * were handed out still use the old chunk, so what is left of it moves to a new one. */
static stk_status buffer(stk_record_reader *reader, int64_t needed) {
  int64_t left = reader->filled - reader->at;
  if (left < needed && !reader->drained) {
    /* Room for the next header too, or a file of large records would take two chunks for each. */
    stk_chunk *chunk =
        stk_chunk_new(stk_max(needed + STK_RECORD_HEADER, reader->options.buffer_bytes));
    if (!chunk) return stk_out_of_memory();
    if (left) memcpy(chunk->data, unread(reader), (size_t)left);
    stk_release(reader->chunk);
    reader->chunk = chunk;
    reader->at = 0;
    while (left < needed && !reader->drained) {
      int64_t got = 0;
      reader->read_failure =
          reader->source->read(reader->source, chunk->data + left, chunk->capacity - left, &got);
      reader->drained = reader->read_failure || got == 0;
      if (!reader->drained) left += got;
    }
    reader->filled = left;
  }
  if (left >= needed) return STK_OK;
  stk_status failure = reader->read_failure;
  reader->read_failure = STK_OK;
  return failure;
}

static int64_t available(const stk_record_reader *reader) { return reader->filled - reader->at; }

static void pass(stk_record_reader *reader, int64_t records, int64_t bytes) {
  reader->at += bytes;
  reader->place.offset += bytes;
  reader->place.number += records;
}

static stk_status cut_short(const stk_record_reader *reader, int64_t needed, const char *part) {
  return stk_fail(STK_DATA_LOSS, "the file ends after %" PRId64 " of the %s's %" PRId64 " bytes",
                  available(reader), part, needed);
}

#define OVER_THE_LIMIT " bytes, and max_record_bytes is "

static stk_status too_large(const stk_record_reader *reader, const char *bound, uint64_t size) {
  return stk_fail(STK_RESOURCE_EXHAUSTED, "the record has %s%" PRIu64 OVER_THE_LIMIT "%" PRId64,
                  bound, size, reader->options.max_record_bytes);
}

bool stk_is_record_too_large(stk_status status) {
  return strstr(stk_status_message(status), OVER_THE_LIMIT) != NULL;
}

/* TFRecords */

static stk_status refuse_start(stk_record_reader *reader) {
  enum { ENOUGH_TO_GUESS = 64 };
  stk_status_free(buffer(reader, ENOUGH_TO_GUESS)); /* the start is wrong in any case */
  const char *guess = stk_contents_guess((stk_bytes){unread(reader), (size_t)available(reader)});
  if (guess) return stk_fail(STK_DATA_LOSS, "not a TFRecord file: it is %s", guess);
  return stk_fail(STK_DATA_LOSS, "not a TFRecord file, or %s",
                  available(reader) < STK_RECORD_HEADER
                      ? "cut short within its first header"
                      : "damaged at its start: the record's length fails its checksum");
}

/* A length is only a claim. A large one gets its memory once the file has given an eighth of it. */
static stk_status buffer_claimed(stk_record_reader *reader, int64_t needed) {
  enum { TRUSTED_BYTES = 8 << 20 };
  int64_t proof = needed / 8;
  if (needed > TRUSTED_BYTES && proof > reader->place.offset) {
    STK_TRY(buffer_claimed(reader, proof));
    if (available(reader) < proof) return STK_OK;
  }
  return buffer(reader, needed);
}

/* Brings the whole of the next record into the chunk, or finds the end. */
static stk_status buffer_record(stk_record_reader *reader) {
  STK_TRY(buffer(reader, STK_RECORD_HEADER));
  if (!available(reader)) return STK_OK;
  bool is_cut = available(reader) < STK_RECORD_HEADER;
  if (is_cut || !stk_record_header_is_sound(unread(reader))) {
    if (!reader->place.offset) return refuse_start(reader);
    return is_cut ? cut_short(reader, STK_RECORD_HEADER, "header")
                  : stk_fail(STK_DATA_LOSS, "the record's length fails its checksum");
  }
  uint64_t size = stk_load_u64(unread(reader));
  if (size > (uint64_t)reader->options.max_record_bytes) return too_large(reader, "", size);
  int64_t framed = (int64_t)size + STK_RECORD_FRAMING;
  STK_TRY(buffer_claimed(reader, framed));
  return available(reader) < framed ? cut_short(reader, framed, "record") : STK_OK;
}

/* Lists the whole records with sound headers at the front of the chunk. */
static int64_t frame_records(stk_record_reader *reader) {
  const unsigned char *at = unread(reader);
  int64_t left = reader->filled - reader->at;
  int64_t count = 0;
  while (count < LONGEST_RUN && left >= STK_RECORD_FRAMING) {
    uint64_t size = stk_load_u64(at);
    int64_t largest = stk_min(left - STK_RECORD_FRAMING, reader->options.max_record_bytes);
    if (size > (uint64_t)largest || !stk_record_header_is_sound(at)) break;
    reader->records[count++] = (stk_bytes){at + STK_RECORD_HEADER, size};
    at += size + STK_RECORD_FRAMING;
    left -= (int64_t)size + STK_RECORD_FRAMING;
  }
  return count;
}

static int64_t count_sound_payloads(const stk_bytes *records, int64_t count) {
  uint32_t crcs[LONGEST_RUN];
  stk_crc32c_many(records, count, crcs);
  for (int64_t i = 0; i < count; i++)
    if (stk_crc_mask(crcs[i]) != stk_load_u32(records[i].data + records[i].size)) return i;
  return count;
}

/* Each of the three framings lists and passes the next records. With none it is the end, unless the
 * reader has moved on. */
static stk_status next_tfrecords(stk_record_reader *reader, int64_t *count) {
  STK_TRY(buffer_record(reader));
  if (!available(reader)) return STK_OK;
  *count = count_sound_payloads(reader->records, frame_records(reader));
  int64_t passed = stk_max(*count, 1);
  stk_bytes last = reader->records[passed - 1];
  pass(reader, passed, last.data + last.size + sizeof(uint32_t) - unread(reader));
  return *count ? STK_OK : stk_fail(STK_DATA_LOSS, "the record's data fails its checksum");
}

/* Lines */

/* Of the first line, as far as it has come. Without its CRs it would be one long line. */
static stk_status check_line_ends(const stk_record_reader *reader) {
  size_t size = (size_t)available(reader);
  if (reader->place.number || !size || memchr(unread(reader), '\n', size) ||
      !memchr(unread(reader), '\r', size - 1))
    return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "the lines end with CR alone; convert them to LF or CR LF");
}

/* The LF that ends the next line, which the first `known` bytes do not; or NULL. */
static const unsigned char *line_end(const stk_record_reader *reader, int64_t known) {
  const unsigned char *at = unread(reader), *end = at + available(reader);
  if (!reader->options.quoted) return memchr(at + known, '\n', (size_t)(end - at - known));
  for (bool is_quoted = false; at < end; at++) {
    if (*at == '\n' && !is_quoted) return at;
    is_quoted ^= *at == '"';
  }
  return NULL;
}

/* Brings the whole of the next line into the chunk. Doubling keeps a long one from being copied
 * over and over. */
static stk_status buffer_line(stk_record_reader *reader) {
  int64_t limit = reader->options.max_record_bytes;
  STK_TRY(buffer(reader, 1));
  for (int64_t had = 0; available(reader) > had;) {
    if (line_end(reader, had)) break;
    had = available(reader);
    if (had > limit + 1) STK_TRY(check_line_ends(reader));
    if (had > limit + 1) return too_large(reader, "over ", (uint64_t)limit);
    int64_t wanted = had < reader->options.buffer_bytes / 2 ? had + 1 : stk_min(2 * had, limit + 2);
    stk_status status = buffer(reader, wanted);
    if (available(reader) == had) return status;
    if (status && !reader->drained) return status;
    if (status) reader->read_failure = status;
  }
  return STK_OK;
}

static stk_status pass_byte_order_mark(stk_record_reader *reader) {
  /* A failure may have to wait behind a short first line. */
  stk_status status = buffer(reader, 3);
  if (status && !reader->drained) return status;
  if (status) reader->read_failure = status;
  size_t mark = 0;
  STK_TRY(stk_contents_check_text((stk_bytes){unread(reader), (size_t)available(reader)}, &mark));
  bool is_a_line = reader->options.counts_lines_as_0_1 && mark;
  if (is_a_line) STK_TRY(buffer(reader, (int64_t)mark + 1));
  if (is_a_line && available(reader) == (int64_t)mark) /* read as an empty one */
    memset(reader->chunk->data + reader->at, '\r', mark);
  else
    pass(reader, 0, (int64_t)mark);
  return STK_OK;
}

void stk_drop_returns(stk_bytes *lines, int64_t count) {
  for (stk_bytes *line = lines; line < lines + count; line++) {
    unsigned char *to = memchr(line->data, '\r', line->size);
    if (!to) continue;
    for (const unsigned char *at = to; at < line->data + line->size; at++)
      if (*at != '\r') *to++ = *at;
    line->size = (size_t)(to - line->data);
  }
}

static stk_status frame_lines(stk_record_reader *reader, int64_t *count) {
  while (*count < LONGEST_RUN && available(reader)) {
    const unsigned char *line = unread(reader);
    const unsigned char *end = line_end(reader, 0);
    if (!end && *count) break;
    int64_t whole = end ? end - line + 1 : available(reader);
    int64_t size = whole - (end != NULL);
    if (size && line[size - 1] == '\r') size--;
    if (size > reader->options.max_record_bytes)
      return *count ? STK_OK : too_large(reader, "", (uint64_t)size);
    reader->records[(*count)++] = (stk_bytes){line, (size_t)size};
    pass(reader, 1, whole);
  }
  return STK_OK;
}

static stk_status next_lines(stk_record_reader *reader, int64_t *count) {
  if (!reader->place.offset) STK_TRY(pass_byte_order_mark(reader));
  STK_TRY(buffer_line(reader));
  bool keeps_rest = reader->options.counts_lines_as_0_1;
  if (!keeps_rest) STK_TRY(check_line_ends(reader));
  const unsigned char *start = unread(reader);
  STK_TRY(frame_lines(reader, count));
  if (!*count || !memchr(start, '\r', (size_t)(unread(reader) - start))) return STK_OK;
  bool is_unended = unread(reader)[-1] != '\n'; /* the file's last line, which comes alone */
  stk_drop_returns(reader->records, *count);
  if (is_unended && !keeps_rest && !reader->records[0].size) reader->place.number -= (*count)--;
  return STK_OK;
}

/* Fixed lengths */

/* Bytes are a record only if there is room for the footer after them. */
static stk_status next_fixed(stk_record_reader *reader, int64_t *count) {
  int64_t size = reader->options.record_bytes, footer = reader->options.footer_bytes;
  STK_TRY(buffer(reader, size + footer));
  if (available(reader) < footer) return cut_short(reader, footer, "footer");
  int64_t body = available(reader) - footer;
  if (body && body < size)
    return stk_fail(STK_DATA_LOSS, "the last record has %" PRId64 " of its %" PRId64 " bytes", body,
                    size);
  *count = stk_min(body / size, LONGEST_RUN);
  for (int64_t i = 0; i < *count; i++)
    reader->records[i] = (stk_bytes){unread(reader) + i * size, (size_t)size};
  pass(reader, *count, *count * size);
  return STK_OK;
}

stk_status stk_record_reader_next(stk_record_reader *reader, stk_record_run *out) {
  static stk_status (*const framings[])(stk_record_reader *, int64_t *) = {
      [STK_TFRECORDS] = next_tfrecords, [STK_LINES] = next_lines, [STK_FIXED_LENGTH] = next_fixed};
  *out = (stk_record_run){.first = reader->place, .records = reader->records};
  if (reader->ended) return STK_OK;
  stk_record_options *options = &reader->options;
  if (!reader->source) {
    stk_status status = stk_contents_open(reader->path, options->framing, reader->place.offset,
                                          &options->compression, &reader->source);
    reader->ended = status != STK_OK;
    if (status) return stk_path_blame(status, reader->path);
  }
  stk_status status = framings[options->framing](reader, &out->count);
  out->chunk = reader->chunk;
  if (options->framing == STK_LINES && out->count) /* after a byte-order mark */
    out->first.offset = reader->place.offset - (unread(reader) - out->records[0].data);
  reader->ended = reader->place.number == out->first.number;
  return stk_record_blame(status, reader->path, out->first);
}
