/* The matrix kernels, for the element type REAL. Each holds a tile of the result in registers
 * while it walks the depth. Included once for each type. */
#ifndef STK_KERNELS_ISA_PRODUCT_H
#define STK_KERNELS_ISA_PRODUCT_H

#include "base/memory.h"
#include "base/util.h"
#include "kernels/isa/vector.h"

typedef REAL real;
typedef real reals __attribute__((vector_size(VECTOR_BYTES)));

enum {
  WORDS = sizeof(real) / 4,
  LANES = WORD_LANES / WORDS,
  /* A tile takes three quarters of the registers; the rest hold a row of b and an element of a. */
  TILE_REGISTERS = VECTOR_REGISTERS * 3 / 4,
  PANEL_VECTORS = VECTOR_REGISTERS / 8,
  MOST_ROWS = 10, /* each row takes a general register for its address */
  LANE_ROWS = 9,
  DEPTH_COLS = 3,
  DEPTH_ROWS = TILE_REGISTERS / DEPTH_COLS,
};

INLINE reals load(const real *from) { return (reals)load_words(from); }

INLINE reals load_first(const real *from, int64_t count) {
  return (reals)load_first_words(from, count * WORDS);
}

INLINE void write_total(real *to, reals total, int64_t count, bool accumulate) {
  if (count >= LANES) {
    store_words(to, (words)(accumulate ? total + load(to) : total));
  } else {
    store_first_words(to, (words)(accumulate ? total + load_first(to, count) : total),
                      count * WORDS);
  }
}

/* Rows past the last repeat it, and are not written. */
INLINE void panel_tile(const stk_block_product *p, int64_t first, const int rows,
                       const int vectors) {
  const real *a[MOST_ROWS];
  reals totals[MOST_ROWS][PANEL_VECTORS];
  UNROLL for (int r = 0; r < rows; r++) {
    a[r] = (const real *)p->a + p->a_rows[stk_min(first + r, p->rows - 1)];
    const real *c = (const real *)p->c + p->c_rows[stk_min(first + r, p->rows - 1)];
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      totals[r][v] = (reals){0};
      if (v * VECTOR_BYTES % STK_CACHE_LINE == 0) __builtin_prefetch(c + v * LANES, 1);
    }
  }
  const real *b = p->b;
  const int64_t b_step = p->b_step;
  for (const int64_t *k = p->a_depth, *end = k + p->depth; k != end; k++, b += b_step) {
    reals row[PANEL_VECTORS];
    UNROLL for (int64_t v = 0; v < vectors; v++) row[v] = load(b + v * LANES);
    UNROLL for (int r = 0; r < rows; r++) {
      real x = a[r][*k];
      UNROLL for (int v = 0; v < vectors; v++) totals[r][v] += x * row[v];
    }
  }
  const int64_t written = p->rows - first;
  const int64_t last_count = p->cols - (int64_t)(vectors - 1) * LANES;
  const int64_t *c_rows = p->c_rows + first;
  const bool accumulate = p->accumulate;
  real *c = p->c;
  UNROLL for (int r = 0; r < rows; r++) {
    if (r >= written) break;
    real *to = c + c_rows[r];
    UNROLL for (int64_t v = 0; v < vectors; v++) write_total(
        to + v * LANES, totals[r][v], v == vectors - 1 ? last_count : LANES, accumulate);
  }
}

INLINE void panel_rows(const stk_block_product *p, const int vectors) {
  const int rows = TILE_REGISTERS / vectors < MOST_ROWS ? TILE_REGISTERS / vectors : MOST_ROWS;
  const int some = (2 * rows + 2) / 3;
  const int few = rows / 3;
  for (int64_t first = 0; first < p->rows;) {
    int64_t left = p->rows - first;
    /* Two middling tiles keep the multipliers busier than a full one and a small one. */
    if (left > some && !(left > rows && left <= 2 * (int64_t)some)) {
      panel_tile(p, first, rows, vectors);
      first += rows;
    } else if (left > few) {
      panel_tile(p, first, some, vectors);
      first += some;
    } else {
      panel_tile(p, first, few, vectors);
      first += few;
    }
  }
}

static void by_panel(const stk_block_product *p) {
  switch (stk_ceil_div(p->cols, LANES)) {
    case 1: panel_rows(p, 1); break;
#if VECTOR_REGISTERS == 32
    case 2: panel_rows(p, 2); break;
    case 3: panel_rows(p, 3); break;
#endif
    default: panel_rows(p, PANEL_VECTORS); break;
  }
}

INLINE void lane_tile(const stk_block_product *p, int64_t first, const int rows, int64_t col,
                      const int64_t count) {
  const real *a[LANE_ROWS];
  reals totals[LANE_ROWS];
  UNROLL for (int r = 0; r < rows; r++) {
    a[r] = (const real *)p->a + p->a_rows[stk_min(first + r, p->rows - 1)] + col;
    totals[r] = (reals){0};
  }
  const real *b = (const real *)p->b + col;
  for (int64_t k = 0; k < p->depth; k++) {
    reals weight = count == LANES ? load(b + p->b_depth[k]) : load_first(b + p->b_depth[k], count);
    int64_t offset = p->a_depth[k];
    UNROLL for (int r = 0; r < rows; r++) totals[r] +=
        weight * (count == LANES ? load(a[r] + offset) : load_first(a[r] + offset, count));
  }
  const int64_t written = p->rows - first;
  const int64_t *c_rows = p->c_rows + first;
  const bool accumulate = p->accumulate;
  real *c = (real *)p->c + col;
  UNROLL for (int r = 0; r < rows; r++) {
    if (r < written) write_total(c + c_rows[r], totals[r], count, accumulate);
  }
}

INLINE void lane_row(const stk_block_product *p, int64_t first, const int rows) {
  int64_t col = 0;
  for (; col + LANES <= p->cols; col += LANES) lane_tile(p, first, rows, col, LANES);
  if (col < p->cols) lane_tile(p, first, rows, col, p->cols - col);
}

static void by_lane(const stk_block_product *p) {
  int64_t first = 0;
  for (; p->rows - first > LANE_ROWS / 2; first += LANE_ROWS) lane_row(p, first, LANE_ROWS);
  if (first < p->rows) lane_row(p, first, LANE_ROWS / 2);
}

INLINE real sum_of_lanes(reals x) {
  typedef real part __attribute__((vector_size(16)));
  part parts[VECTOR_BYTES / 16];
  memcpy(parts, &x, sizeof x);
  UNROLL for (int i = 1; i < VECTOR_BYTES / 16; i++) parts[0] += parts[i];
  real sum = 0;
  UNROLL for (int i = 0; i < 4 / WORDS; i += 2) sum += parts[0][i] + parts[0][i + 1];
  return sum;
}

INLINE void depth_tile(const stk_block_product *p, int64_t first, int64_t col, const int cols) {
  const real *a[DEPTH_ROWS];
  reals totals[DEPTH_ROWS][DEPTH_COLS];
  UNROLL for (int r = 0; r < DEPTH_ROWS; r++) {
    a[r] = (const real *)p->a + p->a_rows[stk_min(first + r, p->rows - 1)];
    UNROLL for (int j = 0; j < cols; j++) totals[r][j] = (reals){0};
  }
  const real *b = (const real *)p->b + col * p->b_step;
  for (int64_t k = 0; k < p->depth; k++, b += LANES) {
    reals column[DEPTH_COLS];
    UNROLL for (int j = 0; j < cols; j++) column[j] = load(b + j * p->b_step);
    UNROLL for (int r = 0; r < DEPTH_ROWS; r++) {
      reals x = load(a[r] + p->a_depth[k]);
      UNROLL for (int j = 0; j < cols; j++) totals[r][j] += x * column[j];
    }
  }
  UNROLL for (int r = 0; r < DEPTH_ROWS; r++) {
    if (first + r >= p->rows) break;
    real *to = (real *)p->c + p->c_rows[first + r] + col;
    UNROLL for (int j = 0; j < cols; j++) to[j] =
        sum_of_lanes(totals[r][j]) + (p->accumulate ? to[j] : 0);
  }
}

static void by_depth(const stk_block_product *p) {
  for (int64_t first = 0; first < p->rows; first += DEPTH_ROWS) {
    int64_t col = 0;
    for (; col + DEPTH_COLS <= p->cols; col += DEPTH_COLS) depth_tile(p, first, col, DEPTH_COLS);
    if (p->cols - col == 2) depth_tile(p, first, col, 2);
    if (p->cols - col == 1) depth_tile(p, first, col, 1);
  }
}

static bool is_run(const int64_t *offsets, int64_t count) {
  int64_t gaps = 0;
  for (int64_t i = 0; i < count; i++) gaps |= offsets[i] - offsets[0] - i;
  return gaps == 0;
}

/* Whether each vector of columns lies side by side in b. */
static bool has_runs(const int64_t *b_cols, int64_t cols) {
  bool all = true;
  for (int64_t j = 0; j < cols; j += LANES) all &= is_run(b_cols + j, stk_min(LANES, cols - j));
  return all;
}

static void pack_rows(int64_t depth, int64_t cols, const real *b, const int64_t *b_depth,
                      const int64_t *b_cols, real *panel) {
  enum { AHEAD = 16 }; /* rows lie too far apart for the CPU to fetch the next by itself */
  for (int64_t k = 0; k < depth; k++) {
    const real *row = b + b_depth[k];
    const real *ahead = b + b_depth[stk_min(k + AHEAD, depth - 1)];
    int64_t j = 0;
    for (; j + LANES <= cols; j += LANES, panel += LANES) {
      __builtin_prefetch(ahead + b_cols[j], 0, 2);
      store_words(panel, load_words(row + b_cols[j]));
    }
    if (j == cols) continue;
    store_words(panel, (words)load_first(row + b_cols[j], cols - j));
    panel += LANES;
  }
}

/* Packs LANES steps of depth that lie side by side in b. */
static void pack_transposed(int64_t cols, const real *b, const int64_t *b_cols, real *panel,
                            int64_t width) {
  for (int64_t j = 0; j < cols; j += WORD_LANES) {
    words square[WORD_LANES];
    UNROLL for (int i = 0; i < WORD_LANES; i++) square[i] =
        j + i < cols ? load_words(b + b_cols[j + i]) : (words){0};
    transpose_words(square);
    UNROLL for (int i = 0; i < WORD_LANES; i++) store_words(panel + i * width + j, square[i]);
  }
}

static void pack(int64_t depth, int64_t cols, const void *source, const int64_t *b_depth,
                 const int64_t *b_cols, void *target) {
  const real *b = source;
  real *panel = target;
  if (has_runs(b_cols, cols)) {
    pack_rows(depth, cols, b, b_depth, b_cols, panel);
    return;
  }
  int64_t width = stk_round_up(cols, LANES);
  for (int64_t k = 0; k < depth;) {
    if (WORDS == 1 && k + LANES <= depth && is_run(b_depth + k, LANES)) {
      pack_transposed(cols, b + b_depth[k], b_cols, panel + k * width, width);
      k += LANES;
      continue;
    }
    for (int64_t j = 0; j < width; j++)
      panel[k * width + j] = j < cols ? b[b_depth[k] + b_cols[j]] : 0;
    k++;
  }
}

const stk_product_kernels PER_ISA(JOIN(stk_product, REAL)) = {
    .lanes = LANES,
    .panel_width = PANEL_VECTORS * LANES,
    .by_panel = by_panel,
    .by_lane = by_lane,
    .by_depth = by_depth,
    .pack = pack,
};

#endif
