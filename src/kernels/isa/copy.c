/* Strided copies: the loads and stores of a fused loop, gathers and transposes. */
#include "kernels/isa/vector.h"

enum { LONG_ROW_BYTES = 1024 }; /* from here on the C library's memcpy is worth its call */

INLINE void copy_word_row(char *to, const char *from, int64_t count) {
  for (; count >= WORD_LANES; count -= WORD_LANES, to += VECTOR_BYTES, from += VECTOR_BYTES)
    store_words(to, load_words(from));
  if (count) store_first_words(to, load_first_words(from, count), count);
}

static void copy_rows(int64_t rows, int64_t bytes, const char *from, int64_t from_step, char *to,
                      int64_t to_step) {
  if (bytes % 4 == 0 && bytes < LONG_ROW_BYTES) {
    for (int64_t r = 0; r < rows; r++)
      copy_word_row(to + r * to_step, from + r * from_step, bytes / 4);
  } else {
    for (int64_t r = 0; r < rows; r++)
      memcpy(to + r * to_step, from + r * from_step, (size_t)bytes);
  }
}

/* Each row repeats one element of at most 8 bytes, and is a whole number of words long. */
INLINE void splat_rows(int64_t size, int64_t rows, int64_t cols, const char *from,
                       int64_t from_step, char *to, int64_t to_step) {
  typedef u64 longs __attribute__((vector_size(VECTOR_BYTES)));
  for (int64_t r = 0; r < rows; r++) {
    u64 element = 0;
    memcpy(&element, from + r * from_step, (size_t)size);
    u32 word = (u32)element * (size == 1 ? 0x01010101 : size == 2 ? 0x00010001 : 1);
    if (size < 8 && cols * size == 8) { /* a masked store costs several plain ones */
      memcpy(to + r * to_step, (u32[]){word, word}, 8);
      continue;
    }
    words v = size == 8 ? (words)((longs){0} + element) : (words){0} + word;
    char *at = to + r * to_step;
    int64_t count = cols * size / 4;
    for (; count >= WORD_LANES; count -= WORD_LANES, at += VECTOR_BYTES) store_words(at, v);
    if (count) store_first_words(at, v, count);
  }
}

/* With a constant stride, the compiler loads whole vectors and shuffles them. */
INLINE void pick_rows(int64_t size, int64_t stride, int64_t rows, int64_t cols,
                      const char *restrict from, int64_t from_step, char *restrict to,
                      int64_t to_step) {
  for (int64_t r = 0; r < rows; r++, from += from_step * size, to += to_step * size)
    for (int64_t c = 0; c < cols; c++)
      memcpy(to + c * size, from + c * stride * size, (size_t)size);
}

INLINE void copy_elements(int64_t size, int64_t rows, int64_t cols, const char *from,
                          stk_strides2 f, char *to, stk_strides2 t) {
  if (size <= 8 && f.col == 0 && t.col == 1 && cols * size % 4 == 0) {
    splat_rows(size, rows, cols, from, f.row * size, to, t.row * size);
    return;
  }
  if (size <= 8 && t.col == 1 && cols >= WORD_LANES) {
    switch (f.col) {
      case -1: pick_rows(size, -1, rows, cols, from, f.row, to, t.row); return;
      case 2: pick_rows(size, 2, rows, cols, from, f.row, to, t.row); return;
      case 4: pick_rows(size, 4, rows, cols, from, f.row, to, t.row); return;
      default: break;
    }
  }
  for (int64_t r = 0; r < rows; r++)
    for (int64_t c = 0; c < cols; c++)
      memcpy(to + (r * t.row + c * t.col) * size, from + (r * f.row + c * f.col) * size,
             (size_t)size);
}

/* to[r * to_step + c] = from[c * from_step + r] */
static void transpose(int64_t rows, int64_t cols, const u32 *from, int64_t from_step, u32 *to,
                      int64_t to_step) {
  int64_t whole_rows = rows - rows % WORD_LANES;
  int64_t whole_cols = cols - cols % WORD_LANES;
  for (int64_t r = 0; r < whole_rows; r += WORD_LANES) {
    for (int64_t c = 0; c < whole_cols; c += WORD_LANES) {
      words square[WORD_LANES];
      UNROLL for (int i = 0; i < WORD_LANES; i++) square[i] =
          load_words(from + (c + i) * from_step + r);
      transpose_words(square);
      UNROLL for (int i = 0; i < WORD_LANES; i++)
          store_words(to + (r + i) * to_step + c, square[i]);
    }
  }
  for (int64_t r = 0; r < rows; r++)
    for (int64_t c = r < whole_rows ? whole_cols : 0; c < cols; c++)
      memcpy(to + r * to_step + c, from + c * from_step + r, sizeof *to);
}

void PER_ISA(stk_copy)(size_t size, int64_t rows, int64_t cols, const void *from,
                       stk_strides2 from_strides, void *to, stk_strides2 to_strides) {
  stk_strides2 f = from_strides;
  stk_strides2 t = to_strides;
  int64_t bytes = (int64_t)size;
  if (cols == 1 || (t.col != 1 && t.row == 1 && rows > 1)) { /* write along the longer run */
    f = (stk_strides2){f.col, f.row};
    t = (stk_strides2){t.col, t.row};
    int64_t length = rows;
    rows = cols;
    cols = length;
  }
  if (f.col == 1 && t.col == 1) {
    copy_rows(rows, cols * bytes, from, f.row * bytes, to, t.row * bytes);
  } else if (size == 4 && f.row == 1 && t.col == 1 && f.col != 0 && rows >= WORD_LANES) {
    transpose(rows, cols, from, f.col, to, t.row);
  } else {
    switch (size) {
      case 1: copy_elements(1, rows, cols, from, f, to, t); break;
      case 2: copy_elements(2, rows, cols, from, f, to, t); break;
      case 4: copy_elements(4, rows, cols, from, f, to, t); break;
      case 8: copy_elements(8, rows, cols, from, f, to, t); break;
      default: copy_elements(16, rows, cols, from, f, to, t); break;
    }
  }
}
