#include "kernels/isa/isa.h"

#define QUOTE_NOW(name) #name
#define QUOTE(name) QUOTE_NOW(name)

const stk_kernels PER_ISA(stk_kernels) = {
    .isa = THIS_ISA,
    .name = QUOTE(STK_ISA_NAME),
    .map = PER_ISA(stk_map),
    .compare = PER_ISA(stk_compare),
    .convert = PER_ISA(stk_convert),
    .fold = PER_ISA(stk_fold),
    .copy = PER_ISA(stk_copy),
    .product = {[STK_F32] = &PER_ISA(stk_product_f32), [STK_F64] = &PER_ISA(stk_product_f64)},
    .winograd = &PER_ISA(stk_winograd),
    .rows = &PER_ISA(stk_rows),
    .fft = {[STK_F32] = &PER_ISA(stk_fft_f32), [STK_F64] = &PER_ISA(stk_fft_f64)},
    .matrices = {[STK_F32] = &PER_ISA(stk_matrices_f32), [STK_F64] = &PER_ISA(stk_matrices_f64)},
};
