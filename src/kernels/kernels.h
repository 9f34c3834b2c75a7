/* Vector kernels. Each runs on the calling thread, needs no alignment beyond its element's and
 * touches no byte outside its operands. Counts and strides are in elements. A NULL entry in a table
 * means that there is no kernel for that op and type. */
#ifndef STK_KERNELS_KERNELS_H
#define STK_KERNELS_KERNELS_H

#include "base/dtype.h"
#include "ir/ops.h"

/* y[i] = op(a[i], b[i], c[i]), as far as the op has operands. `y` may be one of them. */
typedef void (*stk_map_kernel)(int64_t n, const void *a, const void *b, const void *c, void *y);

typedef struct {
  /* totals[r * stride] = op(totals[r * stride], x[r][0], ..., x[r][cols - 1]) */
  void (*each_row)(int64_t rows, int64_t cols, const void *x, void *totals, int64_t stride);
  /* totals[c] = op(totals[c], x[0][c], ..., x[rows - 1][c]) */
  void (*each_column)(int64_t rows, int64_t cols, const void *x, void *totals);
} stk_fold_kernels;

typedef struct {
  int64_t row, col;
} stk_strides2;

/* Copies a matrix of elements of 1, 2, 4, 8 or 16 bytes. Source strides may be zero. */
typedef void (*stk_copy_kernel)(size_t size, int64_t rows, int64_t cols, const void *from,
                                stk_strides2 from_strides, void *to, stk_strides2 to_strides);

/* One block of a sum of products. Tables of offsets stand in for strides, so that transposes and
 * convolution windows are read where they lie. For r < rows and j < cols:
 *
 *   by_panel:  c[c_rows[r] + j] = sum over k of a[a_rows[r] + a_depth[k]]     * b[k * b_step + j]
 *   by_lane:   c[c_rows[r] + j] = sum over k of a[a_rows[r] + a_depth[k] + j] * b[b_depth[k] + j]
 *   by_row:    c[c_rows[r] + j] = sum over k of a[a_rows[r] + a_depth[k]]     * b[b_depth[k] + j]
 *   by_depth:  c[c_rows[r] + j] = sum over k, and i < lanes,
 *                                 of a[a_rows[r] + a_depth[k] + i] * b[j * b_step + k * lanes + i]
 *
 * by_panel takes at most panel_width columns, and reads b up to the next multiple of `lanes`.
 * by_row takes at most STK_MOST_STREAMED_ROWS rows, and expects b's rows mostly b_step apart. */
typedef struct {
  int64_t rows, cols, depth;
  const void *a, *b;
  void *c;
  const int64_t *a_rows, *a_depth, *b_depth, *c_rows;
  int64_t b_step;
  bool accumulate;           /* add to c instead of replacing it */
  const char *const *wishes; /* cache lines that by_panel fetches meanwhile, evenly spread */
  int64_t wish_count;
} stk_block_product;

typedef void stk_block_kernel(const stk_block_product *product);

enum { STK_MOST_PANEL_WIDTH = 64, STK_MOST_STREAMED_ROWS = 8 };

/* to[r * step + j] = from[row_positions[r] + col_positions[j]], and zeros up to a whole vector. */
typedef struct {
  int64_t rows, cols;
  const void *from;
  const int64_t *row_positions, *col_positions;
  void *to;
  int64_t step;
} stk_packing;

typedef void stk_pack_kernel(const stk_packing *packing);

/* These read one operand in a type that may be narrower than the sums: b of by_row, a of by_depth.
 */
typedef struct {
  stk_pack_kernel *pack;
  stk_block_kernel *by_row, *by_depth;
} stk_reading_kernels;

typedef struct {
  int lanes, panel_width;
  stk_block_kernel *by_panel, *by_lane;
  stk_reading_kernels reading[STK_DTYPE_COUNT];
  stk_reading_kernels rounding; /* reads float32 as if it had been converted to bfloat16 */
} stk_product_kernels;

/* For instructions that multiply and add a group of narrow numbers in each lane of 32 bits. Such a
 * word holds consecutive elements of the depth, and zeros past its end. by_panel's depth and b_step
 * count words, and its tables for `a` count elements.
 *
 * The packers go by operand, left or right, and by its type in memory. The left one's depth is
 * their columns, and the right one's their rows. Their `step` counts words. */
typedef struct {
  int group;
  bool reads_lhs_as_is; /* if its groups lie side by side */
  stk_block_kernel *by_panel;
  stk_pack_kernel *pack[2][STK_DTYPE_COUNT];
} stk_grouped_kernels;

/* Squares of pixels, each a run of channels, and their terms in Winograd's F(2x2, 3x3). */
typedef struct {
  int64_t count, channels;
  float **pixels; /* row by row: 4x4 for each patch of an input, and 2x2 of an output */
  float *terms;   /* term i of patch t starts at terms[i * plane + t * step] */
  int64_t step, plane;
} stk_patches;

/* The first two write one row of the 4x4 terms, each up to a whole vector. */
typedef struct {
  void (*from_inputs)(stk_patches patches, int row);
  void (*from_gradients)(stk_patches patches, int row);
  void (*to_outputs)(stk_patches patches, int64_t first_channel);
  bool (*are_finite)(const float *x, int64_t count);
} stk_winograd_kernels;

/* Moves `count` rows of `cols` elements of `size` bytes between `table`, where row i starts at
 * offsets[i], and `rows`, where they lie one after another. A scatter skips a negative offset. */
typedef void (*stk_row_kernel)(int64_t size, int64_t count, int64_t cols, const int32_t *offsets,
                               void *table, void *rows);

typedef struct {
  stk_row_kernel gather, replace, combine[STK_OP_COUNT][STK_DTYPE_COUNT];
  /* For longer rows of 16-bit floats, which have no arithmetic among the map kernels. */
  stk_map_kernel combine_halves[STK_OP_COUNT][STK_DTYPE_COUNT];
} stk_row_kernels;

enum { STK_SMALL_MATRIX_SIDE = 16 };

/* A job on each of a batch of n by n matrices. The buffers are its op's operands, then its results.
 * Read through `a`, the triangle that counts is the lower, and a solve's is on the left of b. */
typedef struct {
  enum { STK_CHOLESKY, STK_LU, STK_TRIANGULAR_SOLVE } job;
  int64_t n, cols; /* of b */
  int64_t a_start, b_start;
  stk_strides2 a, b;
  bool unit_diagonal;
} stk_small_matrices;

typedef struct {
  int lanes;
  void (*run)(const stk_small_matrices *matrices, int64_t begin, int64_t end, void *const *buffers);
} stk_matrix_kernels;

enum { STK_LARGEST_RADIX = 31 };

/* The factor of a length that a transform's next pass takes out, or 0 if all are too large. */
static inline int stk_fft_radix(int64_t length) {
  if (length % 4 == 0) return length % 8 == 0 && length != 16 ? 8 : 4;
  for (int radix = 2; radix <= STK_LARGEST_RADIX; radix++)
    if (length % radix == 0) return radix;
  return 0;
}

/* The Fourier transform of lines of `length` elements. Its tables hold complex numbers. */
typedef struct {
  int64_t length;
  int64_t points; /* of the complex transform: half the length if there are `half_roots` */
  int64_t padded; /* of the passes: more than `points` if there is a `chirp` */
  bool real, inverse;
  stk_strides2 from, to; /* between lines, and between a line's elements; one of the two is 1 */
  const void *roots, *half_roots, *chirp, *filter;
  /* If not NULL, their product turns each result: [element][part][lane] and [group][element]. */
  const void *lane_twiddles, *group_twiddles;
} stk_fft;

typedef struct {
  int lanes;
  /* At most `lanes` lines, with scratch memory for 4 * (padded + 1) vectors. */
  void (*run)(const stk_fft *fft, int64_t first_line, int64_t lines, const void *from, void *to,
              void *scratch);
} stk_fft_kernels;

typedef enum { STK_ISA_PORTABLE, STK_ISA_NEON, STK_ISA_AVX2, STK_ISA_AVX512 } stk_isa;

typedef struct {
  stk_isa isa;
  const char *name;
  const stk_map_kernel (*map)[STK_DTYPE_COUNT];     /* [op][type of the last operand] */
  const stk_map_kernel (*compare)[STK_DTYPE_COUNT]; /* [stk_comparison][type] */
  const stk_map_kernel (*convert)[STK_DTYPE_COUNT]; /* [from][to] */
  const stk_fold_kernels (*fold)[STK_DTYPE_COUNT];  /* [op][type] */
  stk_copy_kernel copy;
  const stk_product_kernels *product[STK_DTYPE_COUNT]; /* by the type of the sums */
  const stk_grouped_kernels *grouped[STK_DTYPE_COUNT]; /* by the type of a group's elements */
  const stk_winograd_kernels *winograd;
  const stk_row_kernels *rows;
  const stk_fft_kernels *fft[STK_DTYPE_COUNT]; /* by the type of a real part */
  const stk_matrix_kernels *matrices[STK_DTYPE_COUNT];
} stk_kernels;

/* The tables that this CPU can run, fastest first; NULL past the last. Index 0 always exists. */
const stk_kernels *stk_supported_kernels(int index);

#endif
