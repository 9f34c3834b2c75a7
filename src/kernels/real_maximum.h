#ifndef STK_KERNELS_REAL_MAXIMUM_H
#define STK_KERNELS_REAL_MAXIMUM_H

#include <math.h>

/* NaN wins, and +0 is above -0. */
static inline double stk_real_maximum(double x, double y) {
  if (x == y) return signbit(x) ? y : x;
  return x > y || isnan(x) ? x : y;
}

#endif
