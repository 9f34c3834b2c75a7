#include "io/records/record_index.h"

#include "base/util.h"
#include "io/files.h"
#include "io/patience.h"

enum { VERSION = 1, WORD = sizeof(int64_t), CHECKSUM = 4 };

typedef struct {
  char magic[8];
  uint64_t version, stamp, count;
} head;

static head head_of(uint64_t stamp, int64_t count) {
  return (head){{'S', 'T', 'K', 'I', 'N', 'D', 'E', 'X'}, VERSION, stamp, (uint64_t)count};
}

static stk_status reserve(stk_record_index *index, int64_t more, int64_t *capacity) {
  if (index->count + more < *capacity) return STK_OK;
  *capacity = 2 * (index->count + more) + 1;
  int64_t *offsets = stk_realloc(index->offsets, (size_t)*capacity * WORD);
  if (!offsets) return stk_out_of_memory();
  index->offsets = offsets;
  return STK_OK;
}

/* Sets run->count to 1 for a record that is damaged and has been passed. */
static stk_status next_run(stk_record_reader *reader, const char *path, stk_record_run *run) {
  stk_status status = stk_record_reader_next(reader, run);
  stk_compression compression = stk_record_reader_compression(reader);
  if (compression == STK_GZIP || compression == STK_ZLIB) {
    stk_status_free(status);
    return stk_path_blame(
        stk_fail(STK_INVALID_ARGUMENT,
                 "a %s file cannot be read out of order: store it uncompressed, or use shuffle",
                 stk_compression_name(compression)),
        path);
  }
  if (!status || stk_record_reader_place(reader).number == run->first.number) return status;
  stk_status_free(status);
  run->count = 1;
  return STK_OK;
}

static stk_status list_offsets(stk_record_reader *reader, const char *path, stk_record_index *out) {
  int64_t capacity = 0, check_ns = 0;
  STK_TRY(reserve(out, 0, &capacity));
  out->offsets[0] = 0;
  for (;;) {
    stk_record_run run;
    if (stk_now_ns() > check_ns) {
      STK_TRY(stk_patience_check());
      check_ns = stk_now_ns() + STK_PATIENCE_NS;
    }
    STK_TRY(next_run(reader, path, &run));
    if (!run.count) return STK_OK;
    STK_TRY(reserve(out, run.count, &capacity));
    for (int64_t i = 0; i < run.count; i++)
      out->offsets[out->count++] = stk_record_run_place(&run, i).offset;
    out->offsets[out->count] = stk_record_reader_place(reader).offset;
  }
}

stk_status stk_record_index_build(const char *path, const stk_record_options *options,
                                  stk_record_index *out) {
  stk_record_reader *reader = NULL;
  STK_TRY(stk_record_reader_create(path, options, &reader));
  stk_status status = list_offsets(reader, path, out);
  stk_record_reader_destroy(reader);
  return status;
}

stk_status stk_record_index_write(const char *path, uint64_t stamp, const stk_record_index *index) {
  head first = head_of(stamp, index->count);
  size_t size = sizeof first + (size_t)(index->count + 1) * WORD;
  char *bytes = stk_malloc(size + CHECKSUM);
  if (!bytes) return stk_out_of_memory();
  memcpy(mempcpy(bytes, &first, sizeof first), index->offsets, size - sizeof first);
  memcpy(bytes + size, &(uint32_t){stk_crc32c(bytes, size)}, CHECKSUM);
  stk_sink *sink = NULL;
  stk_status status = stk_file_create(path, &sink);
  if (!status) status = sink->write(sink, bytes, (int64_t)(size + CHECKSUM));
  if (!status) status = sink->publish(sink, true);
  if (sink) sink->close(sink);
  stk_free(bytes);
  return stk_path_blame(status, path);
}

static stk_status unfit(void) { return stk_fail(STK_DATA_LOSS, "the index is stale or damaged"); }

static stk_status check_start(stk_bytes start) {
  head wanted = head_of(0, 0);
  size_t size = (size_t)stk_min((int64_t)start.size, offsetof(head, stamp));
  return !size || memcmp(start.data, &wanted, size) == 0 ? STK_OK : unfit();
}

static stk_status decode(stk_bytes file, uint64_t stamp, stk_record_index *out) {
  if (file.size < sizeof(head) + WORD + CHECKSUM) return unfit();
  size_t size = file.size - CHECKSUM, body = size - sizeof(head);
  head wanted = head_of(stamp, (int64_t)(body / WORD) - 1);
  if (body % WORD || memcmp(file.data, &wanted, sizeof wanted) != 0 ||
      stk_crc32c(file.data, size) != stk_load_u32(file.data + size))
    return unfit();
  *out = (stk_record_index){(int64_t)wanted.count, stk_malloc(body)};
  if (!out->offsets) return stk_out_of_memory();
  memcpy(out->offsets, file.data + sizeof wanted, body);
  for (int64_t i = 0; i <= out->count; i++)
    if (out->offsets[i] <= (i ? out->offsets[i - 1] : -1)) return unfit();
  return STK_OK;
}

stk_status stk_record_index_read(const char *path, uint64_t stamp, stk_record_index *out) {
  stk_bytes file = {0};
  stk_status status = stk_file_read(path, check_start, &file);
  if (!status) status = decode(file, stamp, out);
  stk_free((void *)file.data);
  return status;
}

static stk_status moved(void) {
  return stk_fail(STK_FAILED_PRECONDITION,
                  "the record is not where the index has it, so the file has changed");
}

static stk_status unframe_line(unsigned char *data, int64_t size, stk_bytes *out) {
  if (data[size - 1] == '\n') size--;
  if (memchr(data, '\n', (size_t)size)) return moved();
  *out = (stk_bytes){data, (size_t)size};
  stk_drop_returns(out, 1);
  return STK_OK;
}

stk_status stk_record_unframe(const stk_record_options *options, unsigned char *data, int64_t size,
                              stk_bytes *out) {
  *out = (stk_bytes){data, (size_t)size};
  if (options->framing == STK_LINES) return unframe_line(data, size, out);
  if (options->framing == STK_FIXED_LENGTH) return STK_OK;
  if (size < STK_RECORD_FRAMING || !stk_record_header_is_sound(data) ||
      stk_load_u64(data) != (uint64_t)(size - STK_RECORD_FRAMING))
    return moved();
  *out = (stk_bytes){data + STK_RECORD_HEADER, (size_t)size - STK_RECORD_FRAMING};
  if (stk_crc_mask(stk_crc32c(out->data, out->size)) == stk_load_u32(out->data + out->size))
    return STK_OK;
  return stk_fail(STK_DATA_LOSS, "the record's data fails its checksum");
}
