/* Repairs checksums, so that damage reaches the code behind them. */
#include <zlib.h>

#include "fuzz.h"
#include "io/records/record_reader.h"

static void store(unsigned char *at, uint32_t value) { memcpy(at, &value, sizeof value); }

void fuzz_repair_tfrecords(fuzz_input file) {
  for (size_t at = 0; file.size - at >= STK_RECORD_HEADER;) {
    unsigned char *header = file.data + at, *payload = header + STK_RECORD_HEADER;
    uint64_t size = stk_load_u64(header);
    store(header + sizeof size, stk_crc_mask(stk_crc32c(header, sizeof size)));
    if (size > file.size || size + STK_RECORD_FRAMING > file.size - at) return;
    store(payload + size, stk_crc_mask(stk_crc32c(payload, size)));
    at += size + STK_RECORD_FRAMING;
  }
}

/* Returns the member's size, or 0 if it has no end. */
static size_t repair_member(fuzz_input rest) {
  enum { MAX_WINDOW_EITHER_FORMAT = 32 + 15 };
  static unsigned char out[1 << 16];
  bool is_gzip = *rest.data == 0x1f;
  z_stream stream = {.next_in = rest.data, .avail_in = (uInt)rest.size};
  FUZZ_CHECK(inflateInit2(&stream, MAX_WINDOW_EITHER_FORMAT) == Z_OK);
  inflateValidate(&stream, false);
  uLong sum = !is_gzip;
  int result = Z_OK;
  while (result == Z_OK) {
    stream.next_out = out;
    stream.avail_out = sizeof out;
    result = inflate(&stream, Z_NO_FLUSH);
    sum = (is_gzip ? crc32 : adler32)(sum, out, sizeof out - stream.avail_out);
  }
  inflateEnd(&stream);
  if (result != Z_STREAM_END) return 0;
  if (is_gzip) store(stream.next_in - 8, (uint32_t)sum);
  store(stream.next_in - 4,
        is_gzip ? (uint32_t)stream.total_out : __builtin_bswap32((uint32_t)sum));
  return stream.total_in;
}

void fuzz_repair_members(fuzz_input file) {
  for (size_t at = 0, size = 1; size && at < file.size; at += size)
    size = repair_member((fuzz_input){file.data + at, file.size - at});
}

void fuzz_repair_png(fuzz_input file) {
  enum { SIGNATURE = 8, FRAMING = 12 };
  if (file.size < SIGNATURE || memcmp(file.data, "\x89PNG", 4) != 0) return;
  for (size_t at = SIGNATURE; file.size - at >= FRAMING;) {
    unsigned char *type = file.data + at + 4;
    size_t size = __builtin_bswap32(stk_load_u32(file.data + at));
    if (size > file.size - at - FRAMING) return;
    if (memcmp(type, "IDAT", 4) == 0) fuzz_repair_members((fuzz_input){type + 4, size});
    store(type + 4 + size, __builtin_bswap32((uint32_t)crc32(0, type, (uInt)size + 4)));
    at += size + FRAMING;
  }
}

void fuzz_repair_last_crc(fuzz_input file) {
  if (file.size >= 4) store(file.data + file.size - 4, stk_crc32c(file.data, file.size - 4));
}
