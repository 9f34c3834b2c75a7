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

/* Without a branch also on one element, which would be mispredicted. Sizes order as their bits do.
 */
#define CHOOSING(name, u, i, infinity)                                                        \
  INLINE u choose_##name(u a, u b, bool greater) {                                            \
    const u size = (u) ~(u)0 >> 1;                                                            \
    i x = (i)(a ^ ((u) - (a > size) & size)), y = (i)(b ^ ((u) - (b > size) & size));         \
    u keeps =                                                                                 \
        ((a & size) > (infinity)) | (((b & size) <= (infinity)) & (greater ? x > y : x < y)); \
    return b ^ ((a ^ b) & (u) - keeps);                                                       \
  }                                                                                           \
  COMBINING(maximum_##name, u, choose_##name(a, b, true))                                     \
  COMBINING(minimum_##name, u, choose_##name(a, b, false))
CHOOSING(f16, u16, i16, 0x7c00)
CHOOSING(bf16, u16, i16, 0x7f80)
CHOOSING(f32, u32, i32, 0x7f800000)
CHOOSING(f64, u64, i64, 0x7ff0000000000000)

/* NOLINTBEGIN(bugprone-branch-clone, bugprone-macro-parentheses): one way without F16C */
#define ON_FLOATS(op, sign)                                                              \
  COMBINING(op##_bf16, u16, stk_f32_to_bf16(stk_bf16_to_f32(a) sign stk_bf16_to_f32(b))) \
  COMBINING(op##_f16, u16,                                                               \
            cols <= 4 ? TO_F16(FROM_F16(a) sign FROM_F16(b))                             \
                      : stk_f32_to_f16(stk_f16_to_f32(a) sign stk_f16_to_f32(b)))        \
  COMBINING(op##_f32, f32, a sign b)                                                     \
  COMBINING(op##_f64, f64, a sign b)
ON_FLOATS(add, +)
ON_FLOATS(subtract, -)
/* NOLINTEND(bugprone-branch-clone, bugprone-macro-parentheses) */

#define ON_INTEGERS(bits)                                \
  COMBINING(add_u##bits, u##bits, (u##bits)(a + b))      \
  COMBINING(subtract_u##bits, u##bits, (u##bits)(a - b)) \
  COMBINING(maximum_i##bits, i##bits, a > b ? a : b)     \
  COMBINING(minimum_i##bits, i##bits, a < b ? a : b)     \
  COMBINING(maximum_u##bits, u##bits, a > b ? a : b)     \
  COMBINING(minimum_u##bits, u##bits, a < b ? a : b)
ON_INTEGERS(8)
ON_INTEGERS(16)
ON_INTEGERS(32)
ON_INTEGERS(64)

const stk_row_kernels PER_ISA(stk_rows) = {
    gather,
    replace,
    {[STK_OP_ADD] = {FLOATS(add), HALVES(add), ANY_SIGN(add)},
     [STK_OP_SUBTRACT] = {FLOATS(subtract), HALVES(subtract), ANY_SIGN(subtract)},
     [STK_OP_MAXIMUM] = {FLOATS(maximum), HALVES(maximum), SIGNED(maximum), UNSIGNED(maximum)},
     [STK_OP_MINIMUM] = {FLOATS(minimum), HALVES(minimum), SIGNED(minimum), UNSIGNED(minimum)}},
    {[STK_OP_ADD] = {HALVES(add_long)},
     [STK_OP_SUBTRACT] = {HALVES(subtract_long)},
     [STK_OP_MULTIPLY] = {HALVES(multiply_long)},
     [STK_OP_MAXIMUM] = {HALVES(maximum_long)},
     [STK_OP_MINIMUM] = {HALVES(minimum_long)}},
};
