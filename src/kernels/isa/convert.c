/* Conversions. Integers wrap; floats become integers by truncation, saturating, with NaN as 0.
 * The 16-bit floats convert only to and from float32. */
#include "kernels/isa/isa.h"

#define TO_BOOL_AND_FLOATS(t)              \
  UNARY_KERNEL(t##_to_bool, t, u8, a != 0) \
  UNARY_KERNEL(t##_to_f32, t, f32, a)      \
  UNARY_KERNEL(t##_to_f64, t, f64, a)

#define FROM_INTEGER(t)               \
  TO_BOOL_AND_FLOATS(t)               \
  UNARY_KERNEL(t##_to_u8, t, u8, a)   \
  UNARY_KERNEL(t##_to_u16, t, u16, a) \
  UNARY_KERNEL(t##_to_u32, t, u32, a) \
  UNARY_KERNEL(t##_to_u64, t, u64, a)

/* `beyond` is one more than the highest value: a power of two, so exact in any float. */
#define SATURATING(t, to, lowest, highest, beyond)                \
  INLINE to saturate_##t##_##to(t a) {                            \
    to inside = (to)(a > (t)(lowest) && a < (t)(beyond) ? a : 0); \
    inside = a <= (t)(lowest) ? (lowest) : inside;                \
    return a >= (t)(beyond) ? (highest) : inside;                 \
  }                                                               \
  UNARY_KERNEL(t##_to_##to, t, to, saturate_##t##_##to(a))

#define FROM_FLOAT(t)                              \
  TO_BOOL_AND_FLOATS(t)                            \
  SATURATING(t, i8, INT8_MIN, INT8_MAX, 0x1p7)     \
  SATURATING(t, i16, INT16_MIN, INT16_MAX, 0x1p15) \
  SATURATING(t, i32, INT32_MIN, INT32_MAX, 0x1p31) \
  SATURATING(t, i64, INT64_MIN, INT64_MAX, 0x1p63) \
  SATURATING(t, u8, 0, UINT8_MAX, 0x1p8)           \
  SATURATING(t, u16, 0, UINT16_MAX, 0x1p16)        \
  SATURATING(t, u32, 0, UINT32_MAX, 0x1p32)        \
  SATURATING(t, u64, 0, UINT64_MAX, 0x1p64)

FROM_INTEGER(i8)
FROM_INTEGER(i16)
FROM_INTEGER(i32)
FROM_INTEGER(i64)
FROM_INTEGER(u8)
FROM_INTEGER(u16)
FROM_INTEGER(u32)
FROM_INTEGER(u64)
FROM_FLOAT(f32)
FROM_FLOAT(f64)
UNARY_KERNEL(f16_to_f32, u16, f32, stk_f16_to_f32(a))
UNARY_KERNEL(bf16_to_f32, u16, f32, stk_bf16_to_f32(a))
UNARY_KERNEL(f32_to_f16, f32, u16, stk_f32_to_f16(a))
UNARY_KERNEL(f32_to_bf16, f32, u16, stk_f32_to_bf16(a))

#define INTEGER_ROW(t) [STK_BOOL] = t##_to_bool, FLOATS(t##_to), ANY_SIGN(t##_to)
#define FLOAT_ROW(t) [STK_BOOL] = t##_to_bool, FLOATS(t##_to), SIGNED(t##_to), UNSIGNED(t##_to)

const stk_map_kernel PER_ISA(stk_convert)[STK_DTYPE_COUNT][STK_DTYPE_COUNT] = {
    [STK_BOOL] = {INTEGER_ROW(u8)},
    [STK_I8] = {INTEGER_ROW(i8)},
    [STK_I16] = {INTEGER_ROW(i16)},
    [STK_I32] = {INTEGER_ROW(i32)},
    [STK_I64] = {INTEGER_ROW(i64)},
    [STK_U8] = {INTEGER_ROW(u8)},
    [STK_U16] = {INTEGER_ROW(u16)},
    [STK_U32] = {INTEGER_ROW(u32)},
    [STK_U64] = {INTEGER_ROW(u64)},
    [STK_F16] = {[STK_F32] = f16_to_f32},
    [STK_BF16] = {[STK_F32] = bf16_to_f32},
    [STK_F32] = {FLOAT_ROW(f32), [STK_F16] = f32_to_f16, [STK_BF16] = f32_to_bf16},
    [STK_F64] = {FLOAT_ROW(f64)},
};
