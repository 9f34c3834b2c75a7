/* The matrix kernels, for the element type REAL. Each holds a block of the result in registers
 * while it walks the depth. Included once for each type. */
#ifndef STK_KERNELS_ISA_PRODUCTS_PRODUCT_H
#define STK_KERNELS_ISA_PRODUCTS_PRODUCT_H

#include "kernels/isa/products/reals.h"

enum {
  PANEL_VECTORS = VECTOR_REGISTERS / 8,
  PANEL_WIDTH = PANEL_VECTORS * LANES,
  MOST_ROWS = 10, /* each row takes a general register for its address */
  LANE_ROWS = 9,
  LONGEST_GAP = 24, /* the end of a longer loop is not predicted */
};

/* The lines still to be fetched, and the steps of depth between two pairs of them. */
typedef struct {
  const char *const *next, *const *end;
  int64_t gap;
} fetching;

/* VNNI takes the left operand unsigned, so it is packed with 128 added to each byte. */
#define BYTE_BIAS 0x80808080U

/* The operands' `type` is OWN_TYPE, or else a lane holds a group of them. */
INLINE int group_of(const stk_dtype type) { return type == OWN_TYPE ? 1 : type == STK_I8 ? 4 : 2; }

INLINE reals broadcast(const stk_dtype type, const char *from) {
  if (type == OWN_TYPE) return *(const real *)from - (reals){0};
  u32 group = 0;
  memcpy(&group, from, sizeof group);
  return (reals)((words){0} + group);
}

INLINE reals multiply_add(const stk_dtype type, reals total, reals a, reals b) {
  if (type == OWN_TYPE) return total + a * b;
#if defined(__AVX512F__)
  if (type == STK_I16) return total + (reals)_mm512_madd_epi16((__m512i)a, (__m512i)b);
  if (type == STK_I8) __asm__("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
  if (type == STK_BF16) __asm__("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
#elif defined(__AVX2__)
  if (type == STK_I16) return total + (reals)_mm256_madd_epi16((__m256i)a, (__m256i)b);
  if (type == STK_I8) __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(a), "x"(b));
#endif
  return total;
}

/* Rows past the last repeat it, and are not written. */
INLINE void panel_block(const stk_dtype type, const stk_block_product *p, fetching *f,
                        const reals *starts, int64_t first, const int rows, const int vectors) {
  const int64_t size = LANE_BYTES / group_of(type);
  const char *a[MOST_ROWS];
  reals totals[MOST_ROWS][PANEL_VECTORS];
  UNROLL for (int r = 0; r < rows; r++) {
    a[r] = (const char *)p->a + p->a_rows[stk_min(first + r, p->rows - 1)] * size;
    const real *c = (const real *)p->c + p->c_rows[stk_min(first + r, p->rows - 1)];
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      totals[r][v] = type == STK_I8 ? starts[v] : (reals){0};
      if (v * VECTOR_BYTES % STK_CACHE_LINE == 0) __builtin_prefetch(c + v * LANES, 1);
    }
  }
  const real *b = p->b;
  const int64_t b_step = p->b_step;
  for (const int64_t *k = p->a_depth, *end = k + p->depth; k != end;) {
    const int64_t *stop = end;
    if (f->next != f->end) {
      fetch_later(*f->next++, 0);
      if (f->next != f->end) fetch_later(*f->next++, 0);
      stop = k + stk_min(f->gap, end - k);
    }
    do {
      reals row[PANEL_VECTORS];
      UNROLL for (int64_t v = 0; v < vectors; v++) row[v] = load(b + v * LANES);
      UNROLL for (int r = 0; r < rows; r++) {
        reals x = broadcast(type, a[r] + *k * size);
        UNROLL for (int v = 0; v < vectors; v++) totals[r][v] =
            multiply_add(type, totals[r][v], x, row[v]);
      }
      b += b_step;
    } while (++k != stop);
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

/* What takes the bias out of each column's totals again. */
INLINE void find_starts(const stk_block_product *p, const int vectors, reals *starts) {
  UNROLL for (int v = 0; v < vectors; v++) starts[v] = (reals){0};
  for (int64_t k = 0; k < p->depth; k++)
    UNROLL for (int64_t v = 0; v < vectors; v++) starts[v] =
        multiply_add(STK_I8, starts[v], (reals)((words){0} + BYTE_BIAS),
                     load((const real *)p->b + k * p->b_step + v * LANES));
  UNROLL for (int v = 0; v < vectors; v++) starts[v] = -starts[v];
}

INLINE void panel_rows(const stk_dtype type, const stk_block_product *p, const int vectors) {
  const int rows = TOTALS_REGISTERS / vectors < MOST_ROWS ? TOTALS_REGISTERS / vectors : MOST_ROWS;
  const int some = (2 * rows + 2) / 3;
  const int few = rows / 3;
  reals starts[PANEL_VECTORS];
  if (type == STK_I8) find_starts(p, vectors, starts);
  fetching f = {0};
  if (p->wish_count)
    f = (fetching){
        p->wishes, p->wishes + p->wish_count,
        stk_clamp(2 * stk_ceil_div(p->rows, rows) * p->depth / p->wish_count, 1, LONGEST_GAP)};
  for (int64_t first = 0; first < p->rows;) {
    int64_t left = p->rows - first;
    /* Two middling blocks keep the multipliers busier than a full one and a small one. */
    if (left > some && !(left > rows && left <= 2 * (int64_t)some)) {
      panel_block(type, p, &f, starts, first, rows, vectors);
      first += rows;
    } else if (left > few) {
      panel_block(type, p, &f, starts, first, some, vectors);
      first += some;
    } else {
      panel_block(type, p, &f, starts, first, few, vectors);
      first += few;
    }
  }
}

INLINE void by_panel_of(const stk_dtype type, const stk_block_product *p) {
  switch (stk_ceil_div(p->cols, LANES)) {
    case 1: panel_rows(type, p, 1); break;
#if VECTOR_REGISTERS == 32
    case 2: panel_rows(type, p, 2); break;
    case 3: panel_rows(type, p, 3); break;
#endif
    default: panel_rows(type, p, PANEL_VECTORS); break;
  }
}

static void by_panel(const stk_block_product *p) { by_panel_of(OWN_TYPE, p); }

INLINE void lane_block(const stk_block_product *p, int64_t first, const int rows, int64_t col,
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
  for (; col + LANES <= p->cols; col += LANES) lane_block(p, first, rows, col, LANES);
  if (col < p->cols) lane_block(p, first, rows, col, p->cols - col);
}

static void by_lane(const stk_block_product *p) {
  int64_t first = 0;
  for (; p->rows - first > LANE_ROWS / 2; first += LANE_ROWS) lane_row(p, first, LANE_ROWS);
  if (first < p->rows) lane_row(p, first, LANE_ROWS / 2);
}

#endif
