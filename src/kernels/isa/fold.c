/* Reductions of a block along its rows or its columns. */
#include "kernels/isa/extremes.h"

/* A row is folded into a vector of running totals, which is then halved until one is left. */
#define FOLD_KERNELS(name, t, expression)                                                     \
  INLINE t name##_pair(t a, t b) { return (t)(expression); }                                  \
  INLINE t name##_row(int64_t cols, const t *x, t total) {                                    \
    enum { LANES = VECTOR_BYTES / sizeof(t) };                                                \
    int64_t c = 0;                                                                            \
    if (cols >= LANES) {                                                                      \
      t lanes[LANES];                                                                         \
      memcpy(lanes, x, sizeof lanes);                                                         \
      for (c = LANES; c + LANES <= cols; c += LANES) {                                        \
        VECTORISE for (int i = 0; i < LANES; i++) lanes[i] = name##_pair(lanes[i], x[c + i]); \
      }                                                                                       \
      UNROLL for (int half = LANES / 2; half > 0; half /= 2) {                                \
        VECTORISE for (int i = 0; i < half; i++) lanes[i] =                                   \
            name##_pair(lanes[i], lanes[i + half]);                                           \
      }                                                                                       \
      total = name##_pair(total, lanes[0]);                                                   \
    }                                                                                         \
    for (; c < cols; c++) total = name##_pair(total, x[c]);                                   \
    return total;                                                                             \
  }                                                                                           \
  static void name##_rows(int64_t rows, int64_t cols, const void *x, void *totals,            \
                          int64_t stride) {                                                   \
    for (int64_t r = 0; r < rows; r++)                                                        \
      ((t *)totals)[r * stride] =                                                             \
          name##_row(cols, (const t *)x + r * cols, ((t *)totals)[r * stride]);               \
  }                                                                                           \
  static void name##_columns(int64_t rows, int64_t cols, const void *x, void *totals) {       \
    const t *row = x;                                                                         \
    for (; rows >= 4; rows -= 4, row += 4 * cols) {                                           \
      VECTORISE for (int64_t c = 0; c < cols; c++) {                                          \
        t four = name##_pair(name##_pair(row[c], row[cols + c]),                              \
                             name##_pair(row[2 * cols + c], row[3 * cols + c]));              \
        ((t *)totals)[c] = name##_pair(((t *)totals)[c], four);                               \
      }                                                                                       \
    }                                                                                         \
    for (; rows > 0; rows--, row += cols) {                                                   \
      VECTORISE for (int64_t c = 0; c < cols; c++)((t *)totals)[c] =                          \
          name##_pair(((t *)totals)[c], row[c]);                                              \
    }                                                                                         \
  }

#define ARITHMETIC(t)             \
  FOLD_KERNELS(add_##t, t, a + b) \
  FOLD_KERNELS(multiply_##t, t, (a * b))

#define FLOAT_EXTREMES(t)                               \
  FOLD_KERNELS(maximum_##t, t, extreme_##t(a, b, true)) \
  FOLD_KERNELS(minimum_##t, t, extreme_##t(a, b, false))

#define INTEGER_EXTREMES(t)                   \
  FOLD_KERNELS(maximum_##t, t, a > b ? a : b) \
  FOLD_KERNELS(minimum_##t, t, a < b ? a : b)

#define BITWISE(t)                  \
  FOLD_KERNELS(and_##t, t, (a & b)) \
  FOLD_KERNELS(or_##t, t, a | b)    \
  FOLD_KERNELS(xor_##t, t, a ^ b)

BITWISE(u32)
BITWISE(u64)
ARITHMETIC(f32)
ARITHMETIC(f64)
ARITHMETIC(u32)
ARITHMETIC(u64)
FLOAT_EXTREMES(f32)
FLOAT_EXTREMES(f64)
INTEGER_EXTREMES(u8)
INTEGER_EXTREMES(u32)
INTEGER_EXTREMES(u64)
INTEGER_EXTREMES(i32)
INTEGER_EXTREMES(i64)

#define PAIR(name) {name##_rows, name##_columns}
#define INTEGER_ROW(op)                                                               \
  [STK_I32] = PAIR(op##_u32), [STK_U32] = PAIR(op##_u32), [STK_I64] = PAIR(op##_u64), \
  [STK_U64] = PAIR(op##_u64)
#define ARITHMETIC_ROW(op) [STK_F32] = PAIR(op##_f32), [STK_F64] = PAIR(op##_f64), INTEGER_ROW(op)
#define EXTREME_ROW(op)                                                               \
  [STK_F32] = PAIR(op##_f32), [STK_F64] = PAIR(op##_f64), [STK_I32] = PAIR(op##_i32), \
  [STK_U32] = PAIR(op##_u32), [STK_I64] = PAIR(op##_i64), [STK_U64] = PAIR(op##_u64), \
  [STK_U8] = PAIR(op##_u8), [STK_BOOL] = PAIR(op##_u8)

/* Other narrow types are widened first. On bool, the maximum is `or` and the minimum `and`. */
const stk_fold_kernels PER_ISA(stk_fold)[STK_OP_COUNT][STK_DTYPE_COUNT] = {
    [STK_OP_ADD] = {ARITHMETIC_ROW(add)},      [STK_OP_MULTIPLY] = {ARITHMETIC_ROW(multiply)},
    [STK_OP_AND] = {INTEGER_ROW(and)},         [STK_OP_OR] = {INTEGER_ROW(or)},
    [STK_OP_XOR] = {INTEGER_ROW(xor)},         [STK_OP_MAXIMUM] = {EXTREME_ROW(maximum)},
    [STK_OP_MINIMUM] = {EXTREME_ROW(minimum)},
};
