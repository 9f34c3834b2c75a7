/* Files of records, and the compression around them. */
#include <stdlib.h>
#include <zlib.h>

#include "base/memory.h"
#include "fuzz.h"
#include "io/files.h"
#include "io/records/record_index.h"
#include "io/records/record_reader.h"

typedef struct {
  int64_t bytes, records, failures;
  uint32_t digest;
  stk_record_place last;
} outcome;

static void digest(outcome *into, stk_bytes bytes) {
  into->digest = into->digest * 31 + stk_crc32c(bytes.data, bytes.size);
  into->bytes += (int64_t)bytes.size;
}

enum { ENOUGH = 4096 };

static outcome read_records(stk_record_options options, int64_t most) {
  outcome found = {0};
  stk_record_reader *reader = NULL;
  FUZZ_CHECK_OK(stk_record_reader_create("file", &options, &reader));
  for (bool more = true; more && found.records < most;) {
    stk_record_run run;
    bool failed = !fuzz_accepts(stk_record_reader_next(reader, &run));
    found.failures += failed;
    for (int64_t i = 0; !failed && i < run.count && found.records < most; i++) {
      digest(&found, run.records[i]);
      found.last = stk_record_run_place(&run, i);
      found.records++;
    }
    more = failed || run.count;
  }
  stk_record_reader_destroy(reader);
  return found;
}

/* Two bytes of choices, then the file. What it holds must not depend on how it is read. */
void fuzz_records(fuzz_input input) {
  unsigned how = fuzz_choice(&input), sizes = fuzz_choice(&input);
  stk_record_options options = {.framing = (stk_framing)((how & 3) % 3),
                                .compression = (stk_compression)(how >> 2 & 3),
                                .max_record_bytes = how & 16 ? 1 + sizes : 0,
                                .record_bytes = 1 + (sizes & 15)};
  if (options.framing == STK_FIXED_LENGTH) {
    options.header_bytes = sizes >> 4 & 3;
    options.footer_bytes = sizes >> 6;
  }
  if (!(how & 32)) {
    if (stk_compression_of(fuzz_bytes(input)) != STK_UNCOMPRESSED)
      fuzz_repair_members(input);
    else if (options.framing == STK_TFRECORDS)
      fuzz_repair_tfrecords(input);
  }
  uLongf size = compressBound(input.size);
  unsigned char *packed = how & 64 ? malloc(size) : NULL;
  if (packed) FUZZ_CHECK(compress2(packed, &size, input.data, input.size, 1) == Z_OK);
  fuzz_put_file("file", packed ? (stk_bytes){packed, size} : fuzz_bytes(input));

  outcome whole = read_records(options, ENOUGH);
  const stk_record_options as_whole = options;
  options.buffer_bytes = 1 + sizes % 61;
  fuzz_limit_reads(1 + sizes % 7);
  outcome dribbled = read_records(options, ENOUGH);
  /* How soon an inflater notices damage depends on its pieces, so one read may have stopped short
   * of it. */
  if (whole.failures && !dribbled.failures) dribbled = read_records(options, INT64_MAX);
  if (dribbled.failures && !whole.failures) {
    fuzz_limit_reads(0);
    whole = read_records(as_whole, INT64_MAX);
  }
  FUZZ_CHECK(!whole.failures == !dribbled.failures);
  if (!whole.failures) {
    FUZZ_CHECK(whole.records == dribbled.records && whole.digest == dribbled.digest);
    options.start = whole.last;
    FUZZ_CHECK(!whole.records || read_records(options, ENOUGH).records);
  }
  free(packed);
}

typedef stk_status decompressor(stk_compression format, stk_bytes start, stk_source **source);

static outcome inflate_with(decompressor *wrap, stk_compression format, int64_t step) {
  static unsigned char part[1 << 16];
  outcome found = {0};
  stk_source *source = NULL;
  FUZZ_CHECK_OK(stk_file_open("file", 0, &source));
  FUZZ_CHECK_OK(wrap(format, (stk_bytes){0}, &source));
  for (int64_t got = 1; got && !found.failures; found.bytes += got) {
    int64_t size = found.bytes < 1024 ? step : (int64_t)sizeof part;
    found.failures = !fuzz_accepts(source->read(source, part, size, &got));
    found.digest = (uint32_t)crc32(found.digest, part, (uInt)got);
  }
  source->close(source);
  return found;
}

/* A byte of choices, then the members. What zlib inflates, the fastest inflater must too. */
void fuzz_compressed(fuzz_input input) {
  unsigned how = fuzz_choice(&input);
  stk_compression format = how & 1 ? STK_ZLIB : STK_GZIP;
  if (!(how & 2)) fuzz_repair_members(input);
  fuzz_put_file("file", fuzz_bytes(input));
  outcome portable = inflate_with(stk_decompress_portably, format, 1024);
  fuzz_limit_reads(how >> 2 & 7);
  outcome fast = inflate_with(stk_decompress, format, 1 << (how >> 5));
  if (!portable.failures)
    FUZZ_CHECK(!fast.failures && fast.bytes == portable.bytes && fast.digest == portable.digest);
}

/* A kept index with the stamp 7, and the same bytes as a file to be indexed. */
void fuzz_record_index(fuzz_input input) {
  stk_record_options options = {.framing = (stk_framing)(fuzz_choice(&input) % 3),
                                .record_bytes = 5};
  stk_record_index kept = {0}, built = {0};
  fuzz_repair_last_crc(input);
  fuzz_put_file("file", fuzz_bytes(input));
  if (fuzz_opens(stk_record_index_read("file", 7, &kept)))
    for (int64_t i = 0; i < kept.count; i++) FUZZ_CHECK(kept.offsets[i] <= kept.offsets[i + 1]);
  if (fuzz_accepts(stk_record_index_build("file", &options, &built))) {
    FUZZ_CHECK(built.offsets[built.count] <= (int64_t)input.size);
    for (int64_t i = 0; i < built.count; i++)
      fuzz_accepts(stk_record_unframe(&options, input.data + built.offsets[i],
                                      built.offsets[i + 1] - built.offsets[i], &(stk_bytes){0}));
  }
  stk_free(kept.offsets);
  stk_free(built.offsets);
}
