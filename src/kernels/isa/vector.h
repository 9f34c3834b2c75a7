/* A thin layer over one vector register, whatever its elements are. */
#ifndef STK_KERNELS_ISA_VECTOR_H
#define STK_KERNELS_ISA_VECTOR_H

#include "kernels/isa/isa.h"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

typedef u32 words __attribute__((vector_size(VECTOR_BYTES)));
typedef i32 signed_words __attribute__((vector_size(VECTOR_BYTES)));
enum { WORD_LANES = VECTOR_BYTES / 4 };

#if VECTOR_BYTES == 64
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif VECTOR_BYTES == 32
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#else
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7
#endif

#if defined(__clang__)
#define SHUFFLE(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define SHUFFLE(a, b, lanes) __builtin_shuffle(a, b, (words){lanes})
#endif

INLINE words load_words(const void *from) {
  words v;
  memcpy(&v, from, sizeof v);
  return v;
}

INLINE void store_words(void *to, words v) { memcpy(to, &v, sizeof v); }

/* The first `count` words only, 0 <= count <= WORD_LANES. A load zeroes the rest. */
INLINE words load_first_words(const void *from, int64_t count) {
#if defined(__AVX512F__)
  return (words)_mm512_maskz_loadu_epi32((__mmask16)((1U << count) - 1), from);
#elif defined(__AVX2__)
  return (words)_mm256_maskload_epi32(from, (__m256i)((words){LANE_NUMBERS} < (u32)count));
#else
  if (count == WORD_LANES) return load_words(from);
  words v = {0};
  memcpy(&v, from, (size_t)count * 4);
  return v;
#endif
}

INLINE void store_first_words(void *to, words v, int64_t count) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi32(to, (__mmask16)((1U << count) - 1), (__m512i)v);
#else
  if (count == WORD_LANES)
    store_words(to, v);
  else
    memcpy(to, &v, (size_t)count * 4);
#endif
}

/* WORD_LANES narrow numbers, as the bits of float32 or int32. */
#if defined(__AVX512F__)
INLINE words load_bf16(const void *from) {
  return (words)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16;
}
INLINE words load_f16(const void *from) { return (words)_mm512_cvtph_ps(_mm256_loadu_si256(from)); }
INLINE words load_i8(const void *from) {
  return (words)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}
INLINE words load_u8(const void *from) {
  return (words)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}
#define WIDENS 1
#elif defined(__AVX2__)
INLINE words load_bf16(const void *from) {
  return (words)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)) << 16;
}
INLINE words load_f16(const void *from) { return (words)_mm256_cvtph_ps(_mm_loadu_si128(from)); }
INLINE words load_i8(const void *from) { return (words)_mm256_cvtepi8_epi32(_mm_loadu_si64(from)); }
INLINE words load_u8(const void *from) { return (words)_mm256_cvtepu8_epi32(_mm_loadu_si64(from)); }
#define WIDENS 1
#endif

/* Transposes a square of words. Zipping the two halves, log2(lanes) times, is a transpose. */
INLINE void transpose_words(words square[WORD_LANES]) {
  UNROLL for (int round = 1; round < WORD_LANES; round *= 2) {
    words zipped[WORD_LANES];
    UNROLL for (int64_t i = 0; i < WORD_LANES / 2; i++) {
      zipped[2 * i] = SHUFFLE(square[i], square[i + WORD_LANES / 2], ZIP_LOW);
      zipped[2 * i + 1] = SHUFFLE(square[i], square[i + WORD_LANES / 2], ZIP_HIGH);
    }
    UNROLL for (int i = 0; i < WORD_LANES; i++) square[i] = zipped[i];
  }
}

#endif
