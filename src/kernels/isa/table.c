#include "kernels/isa/isa.h"

#define QUOTE_NOW(name) #name
#define QUOTE(name) QUOTE_NOW(name)

/* An instruction set's extensions add only grouped products. */
#define TABLE(table_name, ...)                                                       \
  const stk_kernels JOIN(stk_kernels, table_name) = {                                \
      .isa = THIS_ISA,                                                               \
      .name = QUOTE(table_name),                                                     \
      .map = PER_ISA(stk_map),                                                       \
      .compare = PER_ISA(stk_compare),                                               \
      .convert = PER_ISA(stk_convert),                                               \
      .fold = PER_ISA(stk_fold),                                                     \
      .copy = PER_ISA(stk_copy),                                                     \
      .product = {[STK_F32] = &PER_ISA(stk_product_f32),                             \
                  [STK_F64] = &PER_ISA(stk_product_f64),                             \
                  [STK_I32] = &PER_ISA(stk_product_i32),                             \
                  [STK_U32] = &PER_ISA(stk_product_i32)},                            \
      .grouped = {__VA_ARGS__},                                                      \
      .winograd = &PER_ISA(stk_winograd),                                            \
      .rows = &PER_ISA(stk_rows),                                                    \
      .fft = {[STK_F32] = &PER_ISA(stk_fft_f32), [STK_F64] = &PER_ISA(stk_fft_f64)}, \
      .matrices = {[STK_F32] = &PER_ISA(stk_matrices_f32),                           \
                   [STK_F64] = &PER_ISA(stk_matrices_f64)},                          \
  }

/* NOLINTBEGIN(bugprone-macro-parentheses): they are designated initialisers */
#define PAIRS [STK_I16] = &PER_ISA(stk_grouped_i16)
#define QUADS [STK_I8] = &PER_ISA(stk_grouped_i8)
/* NOLINTEND(bugprone-macro-parentheses) */

#ifndef __AVX2__
TABLE(STK_ISA_NAME, NULL);
#else
TABLE(STK_ISA_NAME, PAIRS);
#ifdef STK_ASSEMBLES_DOT_PRODUCTS
TABLE(JOIN(STK_ISA_NAME, vnni), PAIRS, QUADS);
#ifdef __AVX512F__
TABLE(avx512_bf16, PAIRS, QUADS, [STK_BF16] = &PER_ISA(stk_grouped_bf16));
#endif
#endif
#endif
