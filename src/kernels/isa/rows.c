/* Gathers and scatters of rows that are too short to pay for a call each. */
#include "kernels/isa/extremes.h"
#include "kernels/isa/vector.h"

INLINE void move_each(bool gathers, int64_t size, int64_t bytes, int64_t count, const i32 *offsets,
                      char *table, char *rows) {
  for (int64_t i = 0; i < count; i++, rows += bytes) {
    if (!gathers && offsets[i] < 0) continue;
    char *ends[] = {table + offsets[i] * size, rows};
    if (__builtin_constant_p(bytes) || bytes % 4) {
      memcpy(ends[gathers], ends[!gathers], (size_t)bytes);
      continue;
    }
    int64_t at = 0;
    for (; at + VECTOR_BYTES < bytes; at += VECTOR_BYTES)
      store_words(ends[gathers] + at, load_words(ends[!gathers] + at));
    store_first_words(ends[gathers] + at, load_first_words(ends[!gathers] + at, (bytes - at) / 4),
                      (bytes - at) / 4);
  }
}

INLINE void move(bool gathers, int64_t size, int64_t count, int64_t cols, const i32 *offsets,
                 void *table, void *rows) {
  switch (cols * size) {
    case 1: move_each(gathers, 1, 1, count, offsets, table, rows); break;
    case 2: move_each(gathers, size, 2, count, offsets, table, rows); break;
    case 4: move_each(gathers, size, 4, count, offsets, table, rows); break;
    case 8: move_each(gathers, size, 8, count, offsets, table, rows); break;
    case 12: move_each(gathers, size, 12, count, offsets, table, rows); break;
    case 16: move_each(gathers, size, 16, count, offsets, table, rows); break;
    case 32: move_each(gathers, size, 32, count, offsets, table, rows); break;
    default: move_each(gathers, size, cols * size, count, offsets, table, rows);
  }
}

static void gather(int64_t size, int64_t count, int64_t cols, const i32 *offsets, void *table,
                   void *rows) {
  move(true, size, count, cols, offsets, table, rows);
}

static void replace(int64_t size, int64_t count, int64_t cols, const i32 *offsets, void *table,
                    void *rows) {
  move(false, size, count, cols, offsets, table, rows);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `t` is a type */
#define COMBINING(name, t, expression)                                                         \
  INLINE void name##_run(int64_t cols, t *restrict totals, const t *restrict row) {            \
    VECTORISE for (int64_t c = 0; c < cols; c++) {                                             \
      t a = totals[c], b = row[c];                                                             \
      totals[c] = (expression);                                                                \
    }                                                                                          \
  }                                                                                            \
  INLINE void name##_each(int64_t count, int64_t cols, const i32 *offsets, t *table,           \
                          const t *rows) {                                                     \
    for (int64_t i = 0; i < count; i++)                                                        \
      if (offsets[i] >= 0) name##_run(cols, table + offsets[i], rows + i * cols);              \
  }                                                                                            \
  static void name(int64_t size, int64_t count, int64_t cols, const i32 *offsets, void *table, \
                   void *rows) {                                                               \
    (void)size;                                                                                \
    switch (cols) {                                                                            \
      case 1: name##_each(count, 1, offsets, table, rows); break;                              \
      case 2: name##_each(count, 2, offsets, table, rows); break;                              \
      case 3: name##_each(count, 3, offsets, table, rows); break;                              \
      case 4: name##_each(count, 4, offsets, table, rows); break;                              \
      default: name##_each(count, cols, offsets, table, rows);                                 \
    }                                                                                          \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

/* The instructions are the faster way to convert one element, and arithmetic to convert many. */
#if defined(__F16C__)
#define FROM_F16(x) _cvtsh_ss(x)
#define TO_F16(x) (u16) _cvtss_sh(x, 0)
#else
#define FROM_F16 stk_f16_to_f32
#define TO_F16 stk_f32_to_f16
#endif

/* Each update is rounded, as on XLA:CPU. */
#define ON_HALVES(op, expression)                                                   \
  INLINE f32 op##_pair(f32 a, f32 b) { return (expression); }                       \
  BINARY_KERNEL(op##_long_bf16, u16, u16,                                           \
                stk_f32_to_bf16(op##_pair(stk_bf16_to_f32(a), stk_bf16_to_f32(b)))) \
  BINARY_KERNEL(op##_long_f16, u16, u16,                                            \
                stk_f32_to_f16(op##_pair(stk_f16_to_f32(a), stk_f16_to_f32(b))))
ON_HALVES(add, a + b)
ON_HALVES(subtract, a - b)
ON_HALVES(multiply, (a * b))
ON_HALVES(maximum, extreme_f32(a, b, true))
ON_HALVES(minimum, extreme_f32(a, b, false))
#define HALVES(op) [STK_F16] = op##_f16, [STK_BF16] = op##_bf16

COMBINING(add_bf16, u16, stk_f32_to_bf16(stk_bf16_to_f32(a) + stk_bf16_to_f32(b)))
/* NOLINTBEGIN(bugprone-branch-clone): the two ways are one without F16C */
COMBINING(add_f16, u16,
          cols <= 4 ? TO_F16(FROM_F16(a) + FROM_F16(b))
                    : stk_f32_to_f16(stk_f16_to_f32(a) + stk_f16_to_f32(b)))
/* NOLINTEND(bugprone-branch-clone) */
COMBINING(subtract_f32, f32, a - b)
COMBINING(maximum_f64, f64, extreme_f64(a, b, true))
COMBINING(minimum_f64, f64, extreme_f64(a, b, false))
COMBINING(add_f32, f32, a + b)
COMBINING(add_f64, f64, a + b)
COMBINING(add_u32, u32, a + b)
COMBINING(add_u64, u64, a + b)
COMBINING(maximum_f32, f32, extreme_f32(a, b, true))
COMBINING(minimum_f32, f32, extreme_f32(a, b, false))
COMBINING(maximum_i32, i32, a > b ? a : b)
COMBINING(minimum_i32, i32, a < b ? a : b)

const stk_row_kernels PER_ISA(stk_rows) = {
    gather,
    replace,
    {[STK_OP_ADD] = {FLOATS(add), HALVES(add), [STK_I32] = add_u32, [STK_U32] = add_u32,
                     [STK_I64] = add_u64, [STK_U64] = add_u64},
     [STK_OP_SUBTRACT] = {[STK_F32] = subtract_f32},
     [STK_OP_MAXIMUM] = {FLOATS(maximum), [STK_I32] = maximum_i32},
     [STK_OP_MINIMUM] = {FLOATS(minimum), [STK_I32] = minimum_i32}},
    {[STK_OP_ADD] = {HALVES(add_long)},
     [STK_OP_SUBTRACT] = {HALVES(subtract_long)},
     [STK_OP_MULTIPLY] = {HALVES(multiply_long)},
     [STK_OP_MAXIMUM] = {HALVES(maximum_long)},
     [STK_OP_MINIMUM] = {HALVES(minimum_long)}},
};
