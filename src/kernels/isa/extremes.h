/* The greater or lesser of two floats, without branches, so that loops over it vectorise. */
#ifndef STK_KERNELS_ISA_EXTREMES_H
#define STK_KERNELS_ISA_EXTREMES_H

#include <math.h>

#include "kernels/isa/isa.h"

/* A NaN wins, and +0 is greater than -0. */
#define DEFINE_EXTREMES(type, bits_type)                     \
  INLINE type extreme_##type(type a, type b, bool greater) { \
    union {                                                  \
      type value;                                            \
      bits_type bits;                                        \
    } x = {a}, y = {b}, tie;                                 \
    tie.bits = greater ? x.bits & y.bits : x.bits | y.bits;  \
    type chosen = (greater ? a > b : a < b) ? a : b;         \
    chosen = a == b ? tie.value : chosen;                    \
    return isnan(a) ? a : chosen;                            \
  }
DEFINE_EXTREMES(f32, u32)
DEFINE_EXTREMES(f64, u64)

#endif
