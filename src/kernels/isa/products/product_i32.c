/* Sums wrap round, so signed and unsigned ones are the same. */
#define REAL u32
#define LANE_BYTES 4
#define OWN_TYPE STK_I32
#include "kernels/isa/products/groups.h"

OPERAND_KERNELS(i32, STK_I32)
#ifdef WIDENS
OPERAND_KERNELS(i8, STK_I8)
#define NARROW_ROWS [STK_I8] = OPERAND_ROW(i8)
#else
#define NARROW_ROWS
#endif

const stk_product_kernels PER_ISA(stk_product_i32) = {
    LANES, PANEL_WIDTH, by_panel, by_lane,
    .reading = {[STK_I32] = OPERAND_ROW(i32), [STK_U32] = OPERAND_ROW(i32), NARROW_ROWS}};

#ifdef __AVX2__
static void by_i16_panel(const stk_block_product *p) { by_panel_of(STK_I16, p); }
GROUP_PACKERS(i16, STK_I16, STK_I16)
GROUP_PACKERS(i8, STK_I16, STK_I8)
GROUP_PACKERS(u8, STK_I16, STK_U8)
#define PAIR_PACKERS(side)        \
  {[STK_I16] = pack_##side##_i16, \
   [STK_I8] = pack_##side##_i8,   \
   [STK_U8] = pack_##side##_u8,   \
   [STK_BOOL] = pack_##side##_u8}

const stk_grouped_kernels PER_ISA(stk_grouped_i16) = {
    2, true, by_i16_panel, {PAIR_PACKERS(lhs), PAIR_PACKERS(rhs)}};

#ifdef STK_ASSEMBLES_DOT_PRODUCTS
static void by_i8_panel(const stk_block_product *p) { by_panel_of(STK_I8, p); }
GROUP_PACKERS(quads, STK_I8, STK_I8)

const stk_grouped_kernels PER_ISA(stk_grouped_i8) = {
    4, false, by_i8_panel, {{[STK_I8] = pack_lhs_quads}, {[STK_I8] = pack_rhs_quads}}};
#endif
#endif
