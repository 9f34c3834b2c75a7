/* The best that one tile does: its matrix kernel on operands in the cache, and a long copy. */
#include <string.h>

#include "base/memory.h"
#include "kernels/kernels.h"
#include "runtime/profile/profile.h"

enum { ROWS = 48, DEPTH = 64, MOST_COLS = 128, COPY_BYTES = 32 << 20 };

static int64_t flops_per_second(float *zeros) {
  const stk_product_kernels *kernels = stk_supported_kernels(0)->product[STK_F32];
  int64_t cols = stk_min(kernels->panel_width, MOST_COLS);
  int64_t a_rows[ROWS], c_rows[ROWS], a_depth[DEPTH];
  for (int r = 0; r < ROWS; r++) {
    a_rows[r] = r * DEPTH;
    c_rows[r] = r * cols;
  }
  for (int k = 0; k < DEPTH; k++) a_depth[k] = k;
  float *b = zeros + ROWS * DEPTH, *c = b + DEPTH * MOST_COLS;
  stk_block_product product = {ROWS,   cols,    DEPTH, zeros,  b,    c,
                               a_rows, a_depth, NULL,  c_rows, cols, .accumulate = false};
  enum { TRIES = 40, CALLS = 16 };
  int64_t best = INT64_MAX;
  for (int i = 0; i < TRIES; i++) {
    int64_t start = stk_now_ns();
    for (int call = 0; call < CALLS; call++) kernels->by_panel(&product);
    best = stk_min(best, stk_now_ns() - start + 1);
  }
  return 2 * cols * ROWS * DEPTH * CALLS * 1000000000 / best;
}

static int64_t bytes_per_second(char *memory) {
  enum { TRIES = 3 };
  int64_t best = INT64_MAX;
  for (int i = 0; i < TRIES; i++) {
    int64_t start = stk_now_ns();
    memcpy(memory + COPY_BYTES, memory, COPY_BYTES);
    best = stk_min(best, stk_now_ns() - start + 1);
  }
  return INT64_C(2) * COPY_BYTES * 1000000000 / best;
}

void stk_measure_roofline(stk_profile *profile) {
  char *memory = stk_malloc_aligned(2 * (size_t)COPY_BYTES);
  if (!memory) return;
  memset(memory, 0, COPY_BYTES);
  profile->flops_per_s = flops_per_second((float *)memory);
  profile->bytes_per_s = bytes_per_second(memory);
  stk_free(memory);
}
