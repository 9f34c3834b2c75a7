/* The matrix kernels that read an operand where it lies, in the type REAL or a narrower one, which
 * they widen in registers. Each is written once, for a `type` that is constant where it is used. */
#ifndef STK_KERNELS_ISA_PRODUCTS_OPERANDS_H
#define STK_KERNELS_ISA_PRODUCTS_OPERANDS_H

#include "kernels/isa/products/reals.h"

enum { DEPTH_COLS = 3, DEPTH_ROWS = TOTALS_REGISTERS / DEPTH_COLS, STREAMS = 8 };

/* In place of a type: float32 that counts as rounded to bfloat16. */
#define ROUNDED STK_DTYPE_COUNT

INLINE int64_t size_of(const stk_dtype type) {
  if (type == OWN_TYPE || type == ROUNDED) return sizeof(real);
  return type == STK_I8 || type == STK_U8 ? 1 : 2;
}

/* To the nearest, and to even at a tie. A NaN stays one. */
INLINE words rounded_to_bf16(words x) {
  words is_nan = (words)((signed_words)(x & 0x7fffffff) > 0x7f800000);
  return (((x + 0x7fff + (x >> 16 & 1)) & ~is_nan) | ((x | 0x400000) & is_nan)) & 0xffff0000;
}

INLINE const char *element(const stk_dtype type, const void *base, int64_t at) {
  return (const char *)base + at * size_of(type);
}

INLINE reals widened(const stk_dtype type, const void *from) {
#ifdef WIDENS
  if (type == STK_BF16) return (reals)load_bf16(from);
  if (type == STK_F16) return (reals)load_f16(from);
#if LANE_BYTES == 4
  if (type == STK_I8) return __builtin_convertvector((signed_words)load_i8(from), reals);
#endif
#endif
  return type == ROUNDED ? (reals)rounded_to_bf16(load_words(from)) : load(from);
}

INLINE reals first_widened(const stk_dtype type, const void *from, int64_t count) {
  if (type == OWN_TYPE) return load_first(from, count);
  char copy[VECTOR_BYTES] = {0};
  memcpy(copy, from, (size_t)(count * size_of(type)));
  return widened(type, copy);
}

/* ---- Few rows: the right operand passes once, in the order of its memory ---- */

INLINE void row_group(const stk_dtype type, const stk_block_product *p, int64_t first,
                      const int streams, const int64_t rows) {
  real factors[STK_MOST_STREAMED_ROWS][STREAMS];
  const char *b[STREAMS];
  UNROLL for (int s = 0; s < streams; s++) {
    b[s] = element(type, p->b, p->b_depth[first + s]);
    for (int64_t r = 0; r < rows; r++)
      factors[r][s] = ((const real *)p->a)[p->a_rows[r] + p->a_depth[first + s]];
  }
  /* The CPU's own prefetching starts afresh at each row and page. */
  const int64_t ahead = p->b_step * STREAMS * size_of(type), cols = p->cols;
  const bool accumulate = p->accumulate || first > 0;
  for (int64_t j = 0; j < cols; j += LANES) {
    reals row[STREAMS];
    int64_t at = j * size_of(type);
    if (at % STK_CACHE_LINE == 0)
      UNROLL for (int s = 0; s < streams; s++) fetch_later(b[s], at + ahead);
    if (j + LANES <= cols)
      UNROLL for (int s = 0; s < streams; s++) row[s] = widened(type, b[s] + at);
    else
      UNROLL for (int s = 0; s < streams; s++) row[s] = first_widened(type, b[s] + at, cols - j);
    for (int64_t r = 0; r < rows; r++) {
      reals total = factors[r][0] * row[0];
      UNROLL for (int s = 1; s < streams; s++) total += factors[r][s] * row[s];
      write_total((real *)p->c + p->c_rows[r] + j, total, cols - j, accumulate);
    }
  }
}

INLINE void by_row(const stk_dtype type, const stk_block_product *given) {
  const stk_block_product p = *given; /* a copy that no store can change */
  int64_t k = 0;
  for (; p.rows == 1 && k + STREAMS <= p.depth; k += STREAMS) row_group(type, &p, k, STREAMS, 1);
  for (; k + STREAMS <= p.depth; k += STREAMS) row_group(type, &p, k, STREAMS, p.rows);
  for (; k < p.depth; k++) row_group(type, &p, k, 1, p.rows);
}

/* ---- Few columns: vectors run along the depth ---- */

INLINE real sum_of_lanes(reals x) {
  typedef real part __attribute__((vector_size(16)));
  part parts[VECTOR_BYTES / 16];
  memcpy(parts, &x, sizeof x);
  UNROLL for (int i = 1; i < VECTOR_BYTES / 16; i++) parts[0] += parts[i];
  real sum = 0;
  UNROLL for (int i = 0; i < 4 / WORDS; i += 2) sum += parts[0][i] + parts[0][i + 1];
  return sum;
}

INLINE void depth_block(const stk_dtype type, const stk_block_product *p, int64_t first,
                        int64_t col, const int cols) {
  const char *a[DEPTH_ROWS];
  reals totals[DEPTH_ROWS][DEPTH_COLS];
  UNROLL for (int r = 0; r < DEPTH_ROWS; r++) {
    a[r] = element(type, p->a, p->a_rows[stk_min(first + r, p->rows - 1)]);
    UNROLL for (int j = 0; j < cols; j++) totals[r][j] = (reals){0};
  }
  const real *b = (const real *)p->b + col * p->b_step;
  const int64_t ahead = (a[1] - a[0]) * DEPTH_ROWS;
  for (int64_t k = 0; k < p->depth; k++, b += LANES) {
    reals column[DEPTH_COLS];
    int64_t at = p->a_depth[k] * size_of(type);
    UNROLL for (int j = 0; j < cols; j++) column[j] = load(b + j * p->b_step);
    if (cols == 1 && k * LANES * size_of(type) % STK_CACHE_LINE == 0)
      UNROLL for (int r = 0; r < DEPTH_ROWS; r++) fetch_later(a[r], at + ahead);
    UNROLL for (int r = 0; r < DEPTH_ROWS; r++) {
      reals x = widened(type, a[r] + at);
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

INLINE void by_depth(const stk_dtype type, const stk_block_product *p) {
  for (int64_t first = 0; first < p->rows; first += DEPTH_ROWS) {
    int64_t col = 0;
    for (; col + DEPTH_COLS <= p->cols; col += DEPTH_COLS)
      depth_block(type, p, first, col, DEPTH_COLS);
    if (p->cols - col == 2) depth_block(type, p, first, col, 2);
    if (p->cols - col == 1) depth_block(type, p, first, col, 1);
  }
}

/* ---- Packing ---- */

static bool is_run(const int64_t *offsets, int64_t count) {
  int64_t gaps = 0;
  for (int64_t i = 0; i < count; i++) gaps |= offsets[i] - offsets[0] - i;
  return gaps == 0;
}

/* Whether each vector of columns lies side by side. */
static bool has_runs(const int64_t *positions, int64_t cols) {
  for (int64_t j = 0; j < cols; j += LANES)
    if (!is_run(positions + j, stk_min(LANES, cols - j))) return false;
  return true;
}

INLINE void pack_rows(const stk_dtype type, const stk_packing p) {
  enum { AHEAD = 8 }; /* rows lie too far apart for the CPU to fetch the next by itself */
  for (int64_t k = 0; k < p.rows; k++) {
    const char *row = element(type, p.from, p.row_positions[k]);
    const char *ahead = element(type, p.from, p.row_positions[stk_min(k + AHEAD, p.rows - 1)]);
    real *to = (real *)p.to + k * p.step;
    int64_t j = 0;
    for (; j + LANES <= p.cols; j += LANES) {
      fetch_later(ahead, p.col_positions[j] * size_of(type));
      store_words(to + j, (words)widened(type, element(type, row, p.col_positions[j])));
    }
    if (j < p.cols)
      store_words(to + j,
                  (words)first_widened(type, element(type, row, p.col_positions[j]), p.cols - j));
  }
}

/* Packs `count` rows, at most LANES, that lie side by side. */
INLINE void pack_transposed(const stk_dtype type, const stk_packing *p, int64_t first,
                            const int64_t count) {
  const char *from = element(type, p->from, p->row_positions[first]);
  real *to = (real *)p->to + first * p->step;
  for (int64_t j = 0; j < p->cols; j += WORD_LANES) {
    words square[WORD_LANES];
    UNROLL for (int i = 0; i < WORD_LANES; i++) {
      square[i] = (words){0};
      if (j + i >= p->cols) continue;
      const char *column = element(type, from, p->col_positions[j + i]);
      square[i] =
          (words)(count == LANES ? widened(type, column) : first_widened(type, column, count));
    }
    transpose_words(square);
    UNROLL for (int i = 0; i < WORD_LANES; i++) {
      if (i < count) store_words(to + i * p->step + j, square[i]);
    }
  }
}

INLINE void pack(const stk_dtype type, const stk_packing *given) {
  enum { FEWEST_TRANSPOSED = 4 };
  const stk_packing p = *given;
  if (has_runs(p.col_positions, p.cols)) {
    pack_rows(type, p);
    return;
  }
  for (int64_t k = 0, count; k < p.rows; k += count) {
    count = stk_min(LANES, p.rows - k);
    if (count >= FEWEST_TRANSPOSED && WORDS == 1 && is_run(p.row_positions + k, count)) {
      if (count == LANES)
        pack_transposed(type, &p, k, LANES);
      else
        pack_transposed(type, &p, k, count);
      continue;
    }
    count = 1;
    real *to = (real *)p.to + k * p.step;
    store_words(to + (p.cols - 1) / LANES * LANES, (words){0});
    for (int64_t j = 0; j < p.cols; j++) {
      const char *one = element(type, p.from, p.row_positions[k] + p.col_positions[j]);
      to[j] = type == OWN_TYPE ? *(const real *)one : first_widened(type, one, 1)[0];
    }
  }
}

#define OPERAND_KERNELS(name, type)                                          \
  static void pack_##name(const stk_packing *p) { pack(type, p); }           \
  static void by_row_##name(const stk_block_product *p) { by_row(type, p); } \
  static void by_depth_##name(const stk_block_product *p) { by_depth(type, p); }
#define OPERAND_ROW(name) {pack_##name, by_row_##name, by_depth_##name}

#endif
