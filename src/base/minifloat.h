/* The floats of eight bits and fewer, each stored in the low bits of a byte. */
#ifndef STK_BASE_MINIFLOAT_H
#define STK_BASE_MINIFLOAT_H

#include "base/dtype.h"

static inline bool stk_is_minifloat(stk_dtype dtype) {
  return dtype >= STK_F8E5M2 && dtype <= STK_F8E5M3FNU;
}

double stk_minifloat_value(stk_dtype dtype, uint8_t bits);

/* Rounds to nearest even. A number out of range becomes infinity if the type has one, else NaN if
 * it has that, else the largest number. */
uint8_t stk_minifloat_bits(stk_dtype dtype, double x);

#endif
