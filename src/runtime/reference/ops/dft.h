/* The discrete Fourier transform of one length, in double precision and in n log n time. */
#ifndef STK_RUNTIME_REFERENCE_OPS_DFT_H
#define STK_RUNTIME_REFERENCE_OPS_DFT_H

#include "base/arena.h"
#include "base/dtype.h"

/* A complex number as a vector: the real part, then the imaginary. */
typedef double stk_pair __attribute__((vector_size(16), aligned(8), may_alias));

static inline stk_pair stk_pair_conjugate(stk_pair z) { return z * (stk_pair){1, -1}; }
static inline stk_pair stk_pair_times_i(stk_pair z) { return (stk_pair){-z[1], z[0]}; }
static inline stk_pair stk_pair_product(stk_pair x, stk_pair y) {
  return x[0] * y + x[1] * stk_pair_times_i(y);
}

typedef struct stk_dft stk_dft;

/* These two allocate under stk_arena_try. */
stk_dft *stk_dft_new(stk_arena *arena, int64_t length);

/* exp(-2 pi i k / n) for each k below n. */
stk_pair *stk_roots_of_unity(stk_arena *arena, int64_t n);

/* In place. The inverse is not divided by the length. */
void stk_dft_run(const stk_dft *dft, stk_pair *line, bool inverse);

#endif
