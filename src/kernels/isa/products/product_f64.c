#define REAL f64
#define LANE_BYTES 8
#define OWN_TYPE STK_F64
#include "kernels/isa/products/operands.h"
#include "kernels/isa/products/product.h"

OPERAND_KERNELS(f64, STK_F64)

const stk_product_kernels PER_ISA(stk_product_f64) = {LANES, PANEL_WIDTH, by_panel, by_lane,
                                                      .reading = {[STK_F64] = OPERAND_ROW(f64)}};
