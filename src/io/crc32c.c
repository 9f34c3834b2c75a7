#include "io/crc32c.h"

#include <pthread.h>

#include "io/wire.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#define HARDWARE __attribute__((target("sse4.2")))
#define STEP_1 _mm_crc32_u8
#define STEP_4 _mm_crc32_u32
#define STEP_8 _mm_crc32_u64
typedef uint64_t crc_state; /* as the instruction leaves it, which spares a move a step */
static bool has_hardware(void) { return __builtin_cpu_supports("sse4.2"); }
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#ifdef __clang__
#define HARDWARE __attribute__((target("crc")))
#define STEP_1 __builtin_arm_crc32cb
#define STEP_4 __builtin_arm_crc32cw
#define STEP_8 __builtin_arm_crc32cd
#else
#define HARDWARE __attribute__((target("+crc")))
#define STEP_1 __builtin_aarch64_crc32cb
#define STEP_4 __builtin_aarch64_crc32cw
#define STEP_8 __builtin_aarch64_crc32cx
#endif
typedef uint32_t crc_state;
static bool has_hardware(void) { return getauxval(AT_HWCAP) & HWCAP_CRC32; }
#endif

/* tables[n][b] is the CRC of byte b followed by n zeros. */
static uint32_t tables[8][256];

static void fill_tables(void) {
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t crc = byte;
    for (int n = 0; n < 8; n++) {
      for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
      tables[n][byte] = crc;
    }
  }
}

uint32_t stk_crc32c_portable(const void *data, size_t size) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_tables);
  const unsigned char *at = data;
  uint32_t crc = ~0U;
  for (; size >= 8; size -= 8, at += 8) {
    uint64_t word = stk_load_u64(at) ^ crc;
    crc = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) crc ^= tables[7 - i][word >> 8 * i & 0xff];
  }
  for (; size; size--) crc = crc >> 8 ^ tables[0][(crc ^ *at++) & 0xff];
  return ~crc;
}

#ifdef HARDWARE
enum { STREAMS = 6 };

HARDWARE static inline uint32_t finish(crc_state state, stk_bytes message, size_t at) {
  for (; at + 8 <= message.size; at += 8) state = STEP_8(state, stk_load_u64(message.data + at));
  uint32_t crc = (uint32_t)state;
  if (at + 4 <= message.size) {
    crc = STEP_4(crc, stk_load_u32(message.data + at));
    at += 4;
  }
  for (; at < message.size; at++) crc = STEP_1(crc, message.data[at]);
  return ~crc;
}

HARDWARE static void in_lockstep(const stk_bytes *messages, uint32_t *out) {
  crc_state states[STREAMS];
  size_t shortest = SIZE_MAX;
#pragma GCC unroll STREAMS
  for (int i = 0; i < STREAMS; i++) {
    states[i] = ~0U;
    if (messages[i].size < shortest) shortest = messages[i].size;
  }
  size_t at = 0;
  for (; at + 8 <= shortest; at += 8) {
#pragma GCC unroll STREAMS
    for (int i = 0; i < STREAMS; i++)
      states[i] = STEP_8(states[i], stk_load_u64(messages[i].data + at));
  }
#pragma GCC unroll STREAMS
  for (int i = 0; i < STREAMS; i++) out[i] = finish(states[i], messages[i], at);
}
#endif

uint32_t stk_crc32c(const void *data, size_t size) {
#ifdef HARDWARE
  if (has_hardware()) return finish(~0U, (stk_bytes){data, size}, 0);
#endif
  return stk_crc32c_portable(data, size);
}

void stk_crc32c_many(const stk_bytes *messages, int64_t count, uint32_t *out) {
  int64_t i = 0;
#ifdef HARDWARE
  if (has_hardware())
    for (; i + STREAMS <= count; i += STREAMS) in_lockstep(messages + i, out + i);
#endif
  for (; i < count; i++) out[i] = stk_crc32c(messages[i].data, messages[i].size);
}
