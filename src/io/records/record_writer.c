#include "io/records/record_writer.h"

#include "base/util.h"
#include "io/crc32c.h"
#include "io/files.h"
#include "io/records/record_reader.h"
#include "io/wire.h"

enum { BUFFER_BYTES = 256 << 10 };

struct stk_record_writer {
  char *path;
  stk_sink *sink;
  stk_chunk *chunk; /* NULL once no record may follow */
  int64_t filled;
  stk_status failure; /* the first, which every later call repeats */
};

stk_status stk_record_writer_create(const char *path, stk_record_writer **out) {
  *out = NULL;
  stk_record_writer *writer = stk_calloc(1, sizeof *writer);
  if (!writer) return stk_out_of_memory();
  writer->path = stk_strdup(path);
  writer->chunk = stk_chunk_new(BUFFER_BYTES);
  stk_status status =
      writer->path && writer->chunk ? stk_file_create(path, &writer->sink) : stk_out_of_memory();
  if (status)
    stk_record_writer_destroy(writer);
  else
    *out = writer;
  return stk_path_blame(status, path);
}

void stk_record_writer_destroy(stk_record_writer *writer) {
  if (!writer) return;
  if (writer->sink) writer->sink->close(writer->sink);
  stk_release(writer->chunk);
  stk_status_free(writer->failure);
  stk_free(writer->path);
  stk_free(writer);
}

static stk_status stop_on_failure(stk_record_writer *writer, stk_status status) {
  if (status && !writer->failure) writer->failure = stk_status_clone(status);
  return stk_path_blame(status, writer->path);
}

stk_status stk_record_writer_compress(stk_record_writer *writer,
                                      const stk_deflate_options *options) {
  return stop_on_failure(writer, stk_compress(options, &writer->sink));
}

static stk_status finished(void) {
  return stk_fail(STK_FAILED_PRECONDITION, "the file is finished");
}

static stk_status drain(stk_record_writer *writer) {
  if (writer->failure) return stk_status_clone(writer->failure);
  if (!writer->chunk) return finished();
  int64_t size = writer->filled;
  writer->filled = 0;
  return writer->sink->write(writer->sink, writer->chunk->data, size);
}

static stk_status make_room(stk_record_writer *writer, int64_t size) {
  if (!writer->failure && writer->chunk && writer->filled + size <= writer->chunk->capacity)
    return STK_OK;
  STK_TRY(drain(writer));
  if (size <= writer->chunk->capacity) return STK_OK;
  stk_chunk *larger = stk_chunk_new(size);
  if (!larger) return stk_out_of_memory();
  stk_release(writer->chunk);
  writer->chunk = larger;
  return STK_OK;
}

static void put_checksum(unsigned char *data, size_t size) {
  uint32_t crc = stk_crc_mask(stk_crc32c(data, size));
  memcpy(data + size, &crc, sizeof crc);
}

stk_status stk_record_writer_begin(stk_record_writer *writer, size_t size, unsigned char **out) {
  stk_status status =
      stop_on_failure(writer, make_room(writer, (int64_t)size + STK_RECORD_FRAMING));
  if (status || !writer->chunk) return status ? status : finished();
  unsigned char *header = (unsigned char *)writer->chunk->data + writer->filled;
  uint64_t length = size;
  memcpy(header, &length, sizeof length);
  put_checksum(header, sizeof length);
  *out = header + STK_RECORD_HEADER;
  return STK_OK;
}

void stk_record_writer_end(stk_record_writer *writer) {
  unsigned char *header = (unsigned char *)writer->chunk->data + writer->filled;
  uint64_t size = stk_load_u64(header);
  put_checksum(header + STK_RECORD_HEADER, size);
  writer->filled += (int64_t)size + STK_RECORD_FRAMING;
}

stk_status stk_record_writer_add(stk_record_writer *writer, stk_bytes record) {
  unsigned char *payload = NULL;
  STK_TRY(stk_record_writer_begin(writer, record.size, &payload));
  if (record.size) memcpy(payload, record.data, record.size);
  stk_record_writer_end(writer);
  return STK_OK;
}

static void end_records(stk_record_writer *writer) {
  stk_release(writer->chunk);
  writer->chunk = NULL;
}

stk_status stk_record_writer_seal(stk_record_writer *writer) {
  stk_status status = drain(writer);
  if (!status) status = writer->sink->seal(writer->sink);
  end_records(writer);
  return stop_on_failure(writer, status);
}

stk_status stk_record_writer_publish(stk_record_writer *writer, bool last) {
  stk_status status = writer->chunk ? drain(writer) : stk_status_clone(writer->failure);
  if (!status) status = writer->sink->publish(writer->sink, last);
  if (last) end_records(writer);
  return stop_on_failure(writer, status);
}

stk_status stk_record_writer_retract(stk_record_writer *writer) {
  end_records(writer);
  return stk_path_blame(writer->sink->retract(writer->sink), writer->path);
}
