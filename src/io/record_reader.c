#include "io/record_reader.h"

#include <inttypes.h>

#include "base/util.h"
#include "io/crc32c.h"
#include "io/files.h"
#include "io/wire.h"

enum { BUFFER_BYTES = 256 << 10, MAX_RECORD_BYTES = 1 << 30, LONGEST_RUN = 1024 };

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
  return stk_annotate(status, "%s: record %" PRId64 " at byte %" PRId64, path, place.number,
                      place.offset);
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
  if (options->max_record_bytes <= 0) reader->options.max_record_bytes = MAX_RECORD_BYTES;
  reader->options.max_record_bytes = stk_min(reader->options.max_record_bytes, INT64_MAX / 2);
  reader->place = options->start;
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

static bool header_is_sound(const unsigned char *header) {
  return stk_crc_mask(stk_crc32c(header, 8)) == stk_load_u32(header + 8);
}

static stk_status cut_short(const stk_record_reader *reader, int64_t needed, const char *part) {
  return stk_fail(STK_DATA_LOSS, "the file ends after %" PRId64 " of the %s's %" PRId64 " bytes%s",
                  reader->filled - reader->at, part, needed,
                  reader->place.offset == 0 && needed == STK_RECORD_HEADER
                      ? ": it is cut short, or not a TFRecord file"
                      : "");
}

/* Brings the whole of the next record into the chunk, or finds the end. */
static stk_status buffer_record(stk_record_reader *reader) {
  STK_TRY(buffer(reader, STK_RECORD_HEADER));
  reader->ended = reader->filled == reader->at;
  if (reader->ended) return STK_OK;
  if (reader->filled - reader->at < STK_RECORD_HEADER)
    return cut_short(reader, STK_RECORD_HEADER, "header");
  if (!header_is_sound(unread(reader)))
    return stk_fail(STK_DATA_LOSS, "%sthe record's length fails its checksum",
                    reader->place.offset ? "" : "not a TFRecord file, or damaged at its start: ");
  uint64_t size = stk_load_u64(unread(reader));
  if (size > (uint64_t)reader->options.max_record_bytes)
    return stk_fail(STK_RESOURCE_EXHAUSTED,
                    "the record has %" PRIu64 " bytes, and max_record_bytes is %" PRId64, size,
                    reader->options.max_record_bytes);
  int64_t framed = (int64_t)size + STK_RECORD_FRAMING;
  STK_TRY(buffer(reader, framed));
  return reader->filled - reader->at < framed ? cut_short(reader, framed, "record") : STK_OK;
}

/* Lists the whole records with sound headers at the front of the chunk. */
static int64_t frame_records(stk_record_reader *reader) {
  const unsigned char *at = unread(reader);
  int64_t left = reader->filled - reader->at;
  int64_t count = 0;
  while (count < LONGEST_RUN && left >= STK_RECORD_FRAMING) {
    uint64_t size = stk_load_u64(at);
    int64_t largest = stk_min(left - STK_RECORD_FRAMING, reader->options.max_record_bytes);
    if (size > (uint64_t)largest || !header_is_sound(at)) break;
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

static void pass_records(stk_record_reader *reader, int64_t count) {
  stk_bytes last = reader->records[count - 1];
  int64_t bytes = last.data + last.size + sizeof(uint32_t) - unread(reader);
  reader->at += bytes;
  reader->place.offset += bytes;
  reader->place.number += count;
}

stk_status stk_record_reader_next(stk_record_reader *reader, stk_record_run *out) {
  *out = (stk_record_run){.first = reader->place, .records = reader->records};
  if (reader->ended) return STK_OK;
  if (!reader->source) {
    stk_status status = stk_file_open(reader->path, reader->place.offset, &reader->source);
    reader->ended = status != STK_OK;
    if (status) return stk_annotate(status, "%s", reader->path);
  }
  stk_status status = buffer_record(reader);
  if (status) reader->ended = true;
  if (reader->ended) return stk_record_blame(status, reader->path, reader->place);
  out->chunk = reader->chunk;
  out->count = count_sound_payloads(reader->records, frame_records(reader));
  pass_records(reader, stk_max(out->count, 1));
  if (out->count) return STK_OK;
  return stk_record_blame(stk_fail(STK_DATA_LOSS, "the record's data fails its checksum"),
                          reader->path, out->first);
}
