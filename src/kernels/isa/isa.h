/* What the compiler's flags say about the instruction set that this build of the kernels is for. */
#ifndef STK_KERNELS_ISA_ISA_H
#define STK_KERNELS_ISA_ISA_H

#include "kernels/kernels.h"

#if defined(__AVX512F__)
#define THIS_ISA STK_ISA_AVX512
#define VECTOR_BYTES 64
#define VECTOR_REGISTERS 32
#elif defined(__AVX2__)
#define THIS_ISA STK_ISA_AVX2
#define VECTOR_BYTES 32
#define VECTOR_REGISTERS 16
#elif defined(__aarch64__)
#define THIS_ISA STK_ISA_NEON
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 32
#else
#define THIS_ISA STK_ISA_PORTABLE
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 16
#endif

#define JOIN_NOW(a, b) a##_##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define PER_ISA(name) JOIN(name, STK_ISA_NAME)

#define INLINE static inline __attribute__((always_inline))
#define VECTORISE _Pragma("omp simd")
#define UNROLL _Pragma("GCC unroll 16")

/* Element types under names that macros can paste. */
typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef float f32;
typedef double f64;
typedef struct {
  f32 re, im;
} c64;
typedef struct {
  f64 re, im;
} c128;

/* Defines a stk_map_kernel whose result is an expression of the elements a, or a and b. */
#define UNARY_KERNEL(name, from, to, expression)                                          \
  static void name(int64_t n, const void *as, const void *bs, const void *cs, void *ys) { \
    (void)bs, (void)cs;                                                                   \
    VECTORISE for (int64_t i = 0; i < n; i++) {                                           \
      from a = ((const from *)as)[i];                                                     \
      ((to *)ys)[i] = (to)(expression);                                                   \
    }                                                                                     \
  }

#define BINARY_KERNEL(name, from, to, expression)                                         \
  static void name(int64_t n, const void *as, const void *bs, const void *cs, void *ys) { \
    (void)cs;                                                                             \
    VECTORISE for (int64_t i = 0; i < n; i++) {                                           \
      from a = ((const from *)as)[i];                                                     \
      from b = ((const from *)bs)[i];                                                     \
      ((to *)ys)[i] = (to)(expression);                                                   \
    }                                                                                     \
  }

/* Likewise with a complex result, from expressions of the parts of a, and of b if there is one. */
#define COMPLEX_KERNEL(name, from, to, second, real_part, imaginary_part)                 \
  static void name(int64_t n, const void *as, const void *bs, const void *cs, void *ys) { \
    (void)bs, (void)cs;                                                                   \
    VECTORISE for (int64_t i = 0; i < n; i++) {                                           \
      const from *a = (const from *)as + i, *b = (const from *)(second) + i;              \
      (void)b;                                                                            \
      __typeof__(((to *)ys)->re) re = (real_part), im = (imaginary_part);                 \
      ((to *)ys)[i].re = re;                                                              \
      ((to *)ys)[i].im = im;                                                              \
    }                                                                                     \
  }

/* Entries of a table indexed by type. ANY_SIGN serves signed types with the unsigned kernels. */
#define FLOATS(op) [STK_F32] = op##_f32, [STK_F64] = op##_f64
#define COMPLEXES(op) [STK_C64] = op##_c64, [STK_C128] = op##_c128
#define SIGNED(op) \
  [STK_I8] = op##_i8, [STK_I16] = op##_i16, [STK_I32] = op##_i32, [STK_I64] = op##_i64
#define UNSIGNED(op) \
  [STK_U8] = op##_u8, [STK_U16] = op##_u16, [STK_U32] = op##_u32, [STK_U64] = op##_u64
#define ANY_SIGN(op) \
  UNSIGNED(op), [STK_I8] = op##_u8, [STK_I16] = op##_u16, [STK_I32] = op##_u32, [STK_I64] = op##_u64

extern const stk_map_kernel PER_ISA(stk_map)[STK_OP_COUNT][STK_DTYPE_COUNT];
extern const stk_map_kernel PER_ISA(stk_compare)[STK_LT + 1][STK_DTYPE_COUNT];
extern const stk_map_kernel PER_ISA(stk_convert)[STK_DTYPE_COUNT][STK_DTYPE_COUNT];
extern const stk_fold_kernels PER_ISA(stk_fold)[STK_OP_COUNT][STK_DTYPE_COUNT];
extern const stk_product_kernels PER_ISA(stk_product_f32), PER_ISA(stk_product_f64),
    PER_ISA(stk_product_i32);
extern const stk_grouped_kernels PER_ISA(stk_grouped_bf16), PER_ISA(stk_grouped_i16),
    PER_ISA(stk_grouped_i8);
extern const stk_winograd_kernels PER_ISA(stk_winograd);
extern const stk_row_kernels PER_ISA(stk_rows);
extern const stk_fft_kernels PER_ISA(stk_fft_f32), PER_ISA(stk_fft_f64);
extern const stk_matrix_kernels PER_ISA(stk_matrices_f32), PER_ISA(stk_matrices_f64);
void PER_ISA(stk_copy)(size_t size, int64_t rows, int64_t cols, const void *from,
                       stk_strides2 from_strides, void *to, stk_strides2 to_strides);

#endif
