/* Strided copies: the loads and stores of a fused loop, gathers and transposes. */
#include "base/util.h"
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

/* to[r * width + c] = from[c * from_step + r], which the compiler also does by shuffles. */
INLINE void weave(int64_t size, int64_t width, int64_t rows, const char *restrict from,
                  int64_t from_step, char *restrict to) {
  for (int64_t r = 0; r < rows; r++)
    UNROLL for (int64_t c = 0; c < width; c++)
        memcpy(to + (r * width + c) * size, from + (c * from_step + r) * size, (size_t)size);
}

/* As `transpose`, for any size: squares of 16 bytes a side are zipped in registers. */
#define TRANSPOSING(t, side, low, high)                                                      \
  static void transpose_##t(int64_t rows, int64_t cols, const char *from, int64_t from_step, \
                            char *to, int64_t to_step) {                                     \
    typedef t line __attribute__((vector_size(16)));                                         \
    const int64_t size = sizeof(t);                                                          \
    for (int64_t next_r = 0; next_r < rows; next_r += (side)) {                              \
      for (int64_t next_c = 0; next_c < cols; next_c += (side)) {                            \
        int64_t r = stk_min(next_r, rows - (side)), c = stk_min(next_c, cols - (side));      \
        line square[side], zipped[side];                                                     \
        UNROLL for (int i = 0; i < (side); i++)                                              \
            memcpy(&square[i], from + ((c + i) * from_step + r) * size, sizeof(line));       \
        UNROLL for (int round = 1; round < (side); round *= 2) {                             \
          UNROLL for (int64_t i = 0; i < (side) / 2; i++) {                                  \
            zipped[2 * i] = ZIP(square[i], square[i + (side) / 2], low);                     \
            zipped[2 * i + 1] = ZIP(square[i], square[i + (side) / 2], high);                \
          }                                                                                  \
          UNROLL for (int i = 0; i < (side); i++) square[i] = zipped[i];                     \
        }                                                                                    \
        UNROLL for (int i = 0; i < (side); i++)                                              \
            memcpy(to + ((r + i) * to_step + c) * size, &square[i], sizeof(line));           \
      }                                                                                      \
    }                                                                                        \
  }
#define LIST(...) __VA_ARGS__
#if defined(__clang__)
#define ZIP(a, b, lanes) __builtin_shufflevector(a, b, LIST lanes)
#else
#define ZIP(a, b, lanes) __builtin_shuffle(a, b, (line){LIST lanes})
#endif
TRANSPOSING(u8, 16, (0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
            (8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31))
TRANSPOSING(u16, 8, (0, 8, 1, 9, 2, 10, 3, 11), (4, 12, 5, 13, 6, 14, 7, 15))
TRANSPOSING(u32, 4, (0, 4, 1, 5), (2, 6, 3, 7))
TRANSPOSING(u64, 2, (0, 2), (1, 3))

INLINE void copy_elements(int64_t size, int64_t rows, int64_t cols, const char *from,
                          stk_strides2 f, char *to, stk_strides2 t) {
  if (size <= 8 && f.col == 0 && t.col == 1 && cols * size % 4 == 0) {
    splat_rows(size, rows, cols, from, f.row * size, to, t.row * size);
    return;
  }
  bool transposes = size <= 8 && f.row == 1 && t.col == 1 && f.col != 0;
  if (transposes && t.row == cols && rows >= WORD_LANES) {
    switch (cols) {
      case 2: weave(size, 2, rows, from, f.col, to); return;
      case 3: weave(size, 3, rows, from, f.col, to); return;
      case 4: weave(size, 4, rows, from, f.col, to); return;
      default: break;
    }
  }
  if (transposes && stk_min(rows, cols) * size >= 16 && f.col > 4) {
    (size == 1   ? transpose_u8
     : size == 2 ? transpose_u16
     : size == 4 ? transpose_u32
                 : transpose_u64)(rows, cols, from, f.col, to, t.row);
    return;
  }
  if (size <= 8 && t.col == 1 && cols >= WORD_LANES) {
    switch (f.col) {
      case -1: pick_rows(size, -1, rows, cols, from, f.row, to, t.row); return;
      case 2: pick_rows(size, 2, rows, cols, from, f.row, to, t.row); return;
      case 3: pick_rows(size, 3, rows, cols, from, f.row, to, t.row); return;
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
  } else if (size == 4 && f.row == 1 && t.col == 1 && f.col != 0 &&
             stk_min(rows, cols) >= WORD_LANES) {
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
