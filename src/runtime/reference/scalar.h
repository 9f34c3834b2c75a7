/* One element, widened so that each op is written once for integers, reals and complex numbers. */
#ifndef STK_RUNTIME_REFERENCE_SCALAR_H
#define STK_RUNTIME_REFERENCE_SCALAR_H

#include <complex.h>
#include <math.h>

#include "base/dtype.h"
#include "ir/ops.h"
#include "kernels/real_maximum.h"

/* The type's kind picks the member. A signed integer is sign-extended; bool is unsigned. */
typedef union {
  double complex c;
  double f;
  int64_t i;
  uint64_t u;
} stk_scalar;

/* A dtype with its facts looked up once. */
typedef struct {
  stk_dtype dtype;
  stk_dtype_kind kind;
  int bits;
  int size;
} stk_scalar_type;

stk_scalar_type stk_scalar_type_of(stk_dtype dtype);

stk_scalar stk_scalar_load(stk_dtype dtype, const void *array, int64_t index);

/* Rounds floats to nearest and wraps integers. */
void stk_scalar_store(stk_dtype dtype, void *array, int64_t index, stk_scalar x);

/* An integer element as an index, saturated to a size that sums of indices cannot overflow. */
int64_t stk_load_index(stk_dtype dtype, const void *array, int64_t index);

/* The `convert` op on a run of elements. */
void stk_convert_elements(stk_dtype from, const void *source, stk_dtype to, void *target,
                          int64_t count);

/* An arithmetic, bitwise or transcendental op on operands of `type`. A unary op ignores `y`.
 * Floats are not rounded to the type. */
stk_scalar stk_scalar_apply(stk_opcode op, const stk_scalar_type *type, stk_scalar x, stk_scalar y);

bool stk_scalar_compare(stk_comparison direction, bool total_order, stk_dtype_kind kind,
                        stk_scalar x, stk_scalar y);

static inline uint64_t stk_low_bits(uint64_t x, int bits) { return x & UINT64_MAX >> (64 - bits); }

static inline int64_t stk_sign_extend(uint64_t x, int bits) {
  return (int64_t)(x << (64 - bits)) >> (64 - bits);
}

/* Unlike real + imag * I, this keeps infinities and signed zeros. */
static inline double complex stk_complex(double real, double imag) {
  union {
    double parts[2];
    double complex whole;
  } pun = {{real, imag}};
  return pun.whole;
}

#endif
