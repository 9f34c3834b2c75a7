/* Reads a WAV file of 16-bit PCM, and gives float32 samples by channels, and their rate. */
#include "base/bytes.h"
#include "data/ops/support.h"

enum { PCM = 1, EXTENSIBLE = 0xfffe, HEAD = 8 };

static size_t number(const unsigned char *at, int bytes) {
  size_t value = 0;
  while (bytes--) value = value << 8 | at[bytes];
  return value;
}

static stk_status find_chunk(stk_bytes file, const char *name, stk_bytes *out) {
  for (size_t at = 12; at + HEAD <= file.size;) {
    size_t size = number(file.data + at + 4, 4);
    if (size > file.size - at - HEAD) return STK_INVALID("the WAV file is cut short");
    *out = (stk_bytes){file.data + at + HEAD, size};
    if (memcmp(file.data + at, name, 4) == 0) return STK_OK;
    at += HEAD + size + size % 2;
  }
  return STK_INVALID("the WAV file has no \"%s\" chunk", name);
}

/* In runs of a fixed length, which the compiler turns into vectors. */
static void scale_samples(const void *from, int64_t count, float *restrict to) {
  enum { RUN = 64 };
  int16_t run[RUN];
  int64_t at = 0;
  for (; at + RUN <= count; at += RUN) {
    memcpy(run, (const char *)from + 2 * at, sizeof run);
    for (int i = 0; i < RUN; i++) to[at + i] = (float)run[i] * 0x1p-15F;
  }
  for (; at < count; at++) {
    memcpy(run, (const char *)from + 2 * at, sizeof *run);
    to[at] = (float)*run * 0x1p-15F;
  }
}

static stk_status decode_wav(stk_map_run run) {
  STK_TRY(stk_run_expect(run, 0, STK_STRING));
  if (stk_run_shape(run, 0).rank)
    return STK_INVALID("takes one string, not %s", STK_TEXT(stk_run_shape(run, 0)));
  stk_bytes file = *(const stk_bytes *)stk_run_at(run, 0, 0), format = {0}, data = {0};
  if (file.size < 12 || !stk_bytes_start_with(file, "RIFF") ||
      memcmp(file.data + 8, "WAVE", 4) != 0)
    return STK_INVALID("expected a WAV file, found %zu bytes of something else", file.size);
  STK_TRY(find_chunk(file, "fmt ", &format));
  STK_TRY(find_chunk(file, "data", &data));
  if (format.size < 16) return STK_INVALID("the WAV file's format is cut short");
  size_t kind = number(format.data, 2), channels = number(format.data + 2, 2);
  size_t bits = number(format.data + 14, 2);
  if (kind == EXTENSIBLE && format.size >= 26) kind = number(format.data + 24, 2);
  if (kind != PCM || bits != 16 || !channels)
    return STK_INVALID("expected 16-bit PCM, found format %zu with %zu bits and %zu channels", kind,
                       bits, channels);
  int64_t dims[] = {(int64_t)(data.size / 2 / channels), (int64_t)channels};
  void *samples = NULL, *rate = NULL;
  STK_TRY(stk_column_extend(&run.call->results[0], (stk_shape){STK_F32, 2, dims}, 1, &samples));
  STK_TRY(stk_column_extend(&run.call->results[1], (stk_shape){STK_I32, 0, NULL}, 1, &rate));
  scale_samples(data.data, dims[0] * dims[1], samples);
  *(uint32_t *)rate = (uint32_t)number(format.data + 4, 4);
  return STK_OK;
}

STK_DEFINE_RUN_OP(decode_wav, 1, 2, STK_EACH_ELEMENT);
