/* What the library knows about element types beyond their names and sizes. */
#ifndef STK_BASE_DTYPE_H
#define STK_BASE_DTYPE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "stoker/dtype.h"

typedef enum {
  STK_KIND_BOOL,
  STK_KIND_SIGNED,
  STK_KIND_UNSIGNED,
  STK_KIND_FLOAT,
  STK_KIND_COMPLEX,
  STK_KIND_OPAQUE,
} stk_dtype_kind;

stk_dtype_kind stk_dtype_kind_of(stk_dtype dtype);

/* The width of a value, which for bool and the narrowest types is less than its storage. */
int stk_dtype_bits(stk_dtype dtype);

/* The type of a complex number's parts, and the reverse. Both leave other types as they are. */
static inline stk_dtype stk_real_dtype(stk_dtype dtype) {
  return dtype == STK_C64 ? STK_F32 : dtype == STK_C128 ? STK_F64 : dtype;
}
static inline stk_dtype stk_complex_dtype(stk_dtype dtype) {
  return dtype == STK_F32 ? STK_C64 : dtype == STK_F64 ? STK_C128 : dtype;
}

static inline uint32_t stk_f32_bits(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

static inline float stk_f32_from_bits(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

/* The narrowing conversions round to nearest even. All four are free of branches, so that loops
 * over them vectorise. */

static inline float stk_bf16_to_f32(uint16_t x) { return stk_f32_from_bits((uint32_t)x << 16); }

static inline uint16_t stk_f32_to_bf16(float x) {
  uint32_t bits = stk_f32_bits(x);
  uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
  return (uint16_t)(((bits & 0x7fffffff) > 0x7f800000 ? bits | 0x400000 : rounded) >> 16);
}

static inline float stk_f16_to_f32(uint16_t x) {
  uint32_t magnitude = x & 0x7fffU;
  uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224U << 23 : 112U << 23);
  uint32_t subnormal = stk_f32_bits((float)(int32_t)magnitude * 0x1p-24F);
  return stk_f32_from_bits((x & 0x8000U) << 16 | (magnitude < 0x400 ? subnormal : normal));
}

static inline uint16_t stk_f32_to_f16(float x) {
  uint32_t bits = stk_f32_bits(x);
  uint32_t magnitude = bits & 0x7fffffff;
  /* Adding one half leaves the multiple of 2^-24, rounded, in the low bits. */
  uint32_t subnormal = stk_f32_bits(stk_f32_from_bits(magnitude) + 0.5F) - stk_f32_bits(0.5F);
  uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  uint32_t beyond = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  uint32_t finite = magnitude < 113U << 23 ? subnormal : normal;
  return (uint16_t)((bits >> 16 & 0x8000) | (magnitude >= 143U << 23 ? beyond : finite));
}

#endif
