#define REAL f32
#define OWN_TYPE STK_F32
#include "kernels/isa/products/operands.h"
#include "kernels/isa/products/product.h"

OPERAND_KERNELS(f32, STK_F32)
#ifdef WIDENS
OPERAND_KERNELS(bf16, STK_BF16)
OPERAND_KERNELS(f16, STK_F16)
OPERAND_KERNELS(i8, STK_I8)
#define NARROW_ROWS \
  [STK_BF16] = OPERAND_ROW(bf16), [STK_F16] = OPERAND_ROW(f16), [STK_I8] = OPERAND_ROW(i8)
#else
#define NARROW_ROWS
#endif

const stk_product_kernels PER_ISA(stk_product_f32) = {
    LANES, PANEL_WIDTH, by_panel, by_lane, {[STK_F32] = OPERAND_ROW(f32), NARROW_ROWS}};
