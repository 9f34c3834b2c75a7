/* Reads the records of a file, many at a time and without copying them.
 *
 * A TFRecord is: length (8 bytes), checksum of the length (4), payload, checksum of the payload
 * (4). A line ends with LF or with the file, and loses every CR, as in TensorFlow. A byte-order
 * mark comes before the first. */
#ifndef STK_IO_RECORDS_RECORD_READER_H
#define STK_IO_RECORDS_RECORD_READER_H

#include "base/status.h"
#include "io/crc32c.h"
#include "io/memory/chunk.h"
#include "io/records/contents.h"
#include "io/wire.h"

enum { STK_RECORD_HEADER = 12, STK_RECORD_FRAMING = 16 };

static inline bool stk_record_header_is_sound(const unsigned char *header) {
  return stk_crc_mask(stk_crc32c(header, 8)) == stk_load_u32(header + 8);
}

/* Records count from 0. The offset is that of the record's first byte, after decompression. */
typedef struct {
  int64_t number, offset;
} stk_record_place;

/* Zeroes are the defaults. */
typedef struct {
  int64_t buffer_bytes;     /* how much to read at a time; 256 KiB */
  int64_t max_record_bytes; /* 1 GiB; for lines 64 MiB */
  stk_record_place start;
  stk_compression compression;
  stk_framing framing;
  int64_t record_bytes, header_bytes, footer_bytes; /* of a file of fixed-length records */
  bool quoted; /* a line goes on past an LF between double quotes, as a row of CSV does */
  /* A state of that release counts whatever follows a file's last LF as a line. */
  bool counts_lines_as_0_1;
} stk_record_options;

/* Consecutive records, all verified. Borrowed until the reader's next call; to keep the payloads
 * longer, retain the chunk. */
typedef struct {
  int64_t count;
  const stk_bytes *records;
  stk_chunk *chunk;
  stk_record_place first;
} stk_record_run;

static inline stk_record_place stk_record_run_place(const stk_record_run *run, int64_t index) {
  return (stk_record_place){run->first.number + index,
                            run->first.offset + (run->records[index].data - run->records[0].data)};
}

/* Belongs to one thread at a time. */
typedef struct stk_record_reader stk_record_reader;

/* Touches no file: the first read opens it. */
stk_status stk_record_reader_create(const char *path, const stk_record_options *options,
                                    stk_record_reader **out);
void stk_record_reader_destroy(stk_record_reader *reader);

/* An empty run is the end. A failure comes after all the good records before it, and names the
 * file, the record and the offset. Reading may go on: with the next record if only a payload was
 * damaged, otherwise with the end. */
stk_status stk_record_reader_next(stk_record_reader *reader, stk_record_run *out);

/* Of the next record. */
stk_record_place stk_record_reader_place(const stk_record_reader *reader);

/* What the first read has found. */
stk_compression stk_record_reader_compression(const stk_record_reader *reader);

/* As a stk_source's. */
double stk_record_reader_progress(const stk_record_reader *reader);

/* Takes each CR out of some lines, in place, so that each still starts at its offset. */
void stk_drop_returns(stk_bytes *lines, int64_t count);

/* Puts the file and the place before a failure's message. */
stk_status stk_record_blame(stk_status status, const char *path, stk_record_place place);

/* Tells a record over max_record_bytes from a lack of memory, which has the same code. */
bool stk_is_record_too_large(stk_status status);

#endif
