/* Comparisons. There are none for > and >=: swap the operands. */
#include "kernels/isa/isa.h"

#define EQUALITY_KERNELS(t)               \
  BINARY_KERNEL(equal_##t, t, u8, a == b) \
  BINARY_KERNEL(unequal_##t, t, u8, a != b)

#define ORDER_KERNELS(t)                \
  BINARY_KERNEL(less_##t, t, u8, a < b) \
  BINARY_KERNEL(at_most_##t, t, u8, a <= b)

#define BOTH_KERNELS(t) EQUALITY_KERNELS(t) ORDER_KERNELS(t)

BOTH_KERNELS(f32)
BOTH_KERNELS(f64)
BOTH_KERNELS(u8)
BOTH_KERNELS(u16)
BOTH_KERNELS(u32)
BOTH_KERNELS(u64)
ORDER_KERNELS(i8)
ORDER_KERNELS(i16)
ORDER_KERNELS(i32)
ORDER_KERNELS(i64)

const stk_map_kernel PER_ISA(stk_compare)[STK_LT + 1][STK_DTYPE_COUNT] = {
    [STK_EQ] = {FLOATS(equal), ANY_SIGN(equal), [STK_BOOL] = equal_u8},
    [STK_NE] = {FLOATS(unequal), ANY_SIGN(unequal), [STK_BOOL] = unequal_u8},
    [STK_LT] = {FLOATS(less), SIGNED(less), UNSIGNED(less), [STK_BOOL] = less_u8},
    [STK_LE] = {FLOATS(at_most), SIGNED(at_most), UNSIGNED(at_most), [STK_BOOL] = at_most_u8},
};
