#include "kernels/scan.h"

#include "base/util.h"
#include "kernels/real_maximum.h"

enum { COLUMNS = 256 }; /* scanned side by side, so that memory is read in order */

#define SUM(x, y) ((x) + (y))
#define PRODUCT(x, y) ((x) * (y))
#define GREATER(x, y) ((x) < (y) ? (y) : (x))
#define LESSER(x, y) ((x) < (y) ? (x) : (y))
#define REAL_LESSER(x, y) (-stk_real_maximum(-(x), -(y)))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define SCAN(name, type, wide, combine)                                                          \
  static void name(stk_scan_shape shape, const void *input, const void *initial, void *output) { \
    const type *x = input;                                                                       \
    type *y = output;                                                                            \
    int64_t step = shape.forward ? shape.stride : -shape.stride;                                 \
    for (int64_t column = 0; column < shape.lines; column += COLUMNS) {                          \
      int64_t at = (shape.forward ? 0 : shape.length - 1) * shape.stride + column;               \
      int64_t width = stk_min(COLUMNS, shape.lines - column);                                    \
      wide total = *(const type *)initial, totals[COLUMNS];                                      \
      for (int64_t j = 0; j < width; j++) totals[j] = total;                                     \
      for (int64_t i = 0; width == 1 && i < shape.length; i++, at += step)                       \
        y[at] = (type)(total = combine(total, (wide)x[at]));                                     \
      for (int64_t i = 0; width > 1 && i < shape.length; i++, at += step)                        \
        _Pragma("omp simd") for (int64_t j = 0; j < width; j++) y[at + j] =                      \
            (type)(totals[j] = combine(totals[j], (wide)x[at + j]));                             \
    }                                                                                            \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

#define SCANS(suffix, type, wide, ordered, greater, lesser) \
  SCAN(add_##suffix, type, wide, SUM)                       \
  SCAN(multiply_##suffix, type, wide, PRODUCT)              \
  SCAN(maximum_##suffix, type, ordered, greater)            \
  SCAN(minimum_##suffix, type, ordered, lesser)

SCANS(f32, float, double, double, stk_real_maximum, REAL_LESSER)
SCANS(f64, double, double, double, stk_real_maximum, REAL_LESSER)
SCANS(i32, int32_t, uint32_t, int32_t, GREATER, LESSER)
SCANS(i64, int64_t, uint64_t, int64_t, GREATER, LESSER)
SCANS(u32, uint32_t, uint32_t, uint32_t, GREATER, LESSER)
SCANS(u64, uint64_t, uint64_t, uint64_t, GREATER, LESSER)

#define BY_TYPE(op)                                                  \
  {[STK_F32] = op##_f32, [STK_F64] = op##_f64, [STK_I32] = op##_i32, \
   [STK_I64] = op##_i64, [STK_U32] = op##_u32, [STK_U64] = op##_u64}

stk_scan_fn *stk_scan_for(stk_opcode op, stk_dtype dtype) {
  static stk_scan_fn *const scans[][STK_DTYPE_COUNT] = {BY_TYPE(add), BY_TYPE(multiply),
                                                        BY_TYPE(maximum), BY_TYPE(minimum)};
  switch (op) {
    case STK_OP_ADD: return scans[0][dtype];
    case STK_OP_MULTIPLY: return scans[1][dtype];
    case STK_OP_MAXIMUM: return scans[2][dtype];
    case STK_OP_MINIMUM: return scans[3][dtype];
    default: return NULL;
  }
}
