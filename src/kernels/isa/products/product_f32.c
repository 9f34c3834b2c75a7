#define REAL f32
#define LANE_BYTES 4
#define OWN_TYPE STK_F32
#include "kernels/isa/products/groups.h"

OPERAND_KERNELS(f32, STK_F32)
OPERAND_KERNELS(rounded, ROUNDED)
#ifdef WIDENS
OPERAND_KERNELS(bf16, STK_BF16)
OPERAND_KERNELS(f16, STK_F16)
OPERAND_KERNELS(i8, STK_I8)
#define NARROW_ROWS \
  [STK_BF16] = OPERAND_ROW(bf16), [STK_F16] = OPERAND_ROW(f16), [STK_I8] = OPERAND_ROW(i8)
#else
#define NARROW_ROWS
#endif

const stk_product_kernels PER_ISA(stk_product_f32) = {LANES,
                                                      PANEL_WIDTH,
                                                      by_panel,
                                                      by_lane,
                                                      {[STK_F32] = OPERAND_ROW(f32), NARROW_ROWS},
                                                      OPERAND_ROW(rounded)};

#if defined(__AVX512F__) && defined(STK_ASSEMBLES_DOT_PRODUCTS)
static void by_bf16_panel(const stk_block_product *p) { by_panel_of(STK_BF16, p); }
GROUP_PACKERS(bf16, STK_BF16, STK_BF16)
GROUP_PACKERS(rounded, STK_BF16, ROUNDED)

const stk_grouped_kernels PER_ISA(stk_grouped_bf16) = {
    2,
    true,
    by_bf16_panel,
    {{[STK_BF16] = pack_lhs_bf16, [STK_F32] = pack_lhs_rounded},
     {[STK_BF16] = pack_rhs_bf16, [STK_F32] = pack_rhs_rounded}}};
#endif
