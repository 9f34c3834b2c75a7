/* Packs operands into words that each hold a group of the depth: elements of `type`, made from
 * those of the type `stored`. Both are constant where they are used. */
#ifndef STK_KERNELS_ISA_PRODUCTS_GROUPS_H
#define STK_KERNELS_ISA_PRODUCTS_GROUPS_H

#include "kernels/isa/products/operands.h"
#include "kernels/isa/products/product.h"

#ifdef __AVX2__

#ifdef __AVX512F__
#define WIDENED(from, sign) (words) _mm512_cvtep##sign##8_epi16(_mm256_loadu_si256(from))
#else
#define WIDENED(from, sign) (words) _mm256_cvtep##sign##8_epi16(_mm_loadu_si128(from))
#endif

/* A vector of words from elements that lie along the depth. */
INLINE words groups_along(const stk_dtype type, const stk_dtype stored, const void *from) {
  if (type == STK_I16 && stored == STK_I8) return WIDENED(from, i);
  if (type == STK_I16 && stored == STK_U8) return WIDENED(from, u);
  words x = load_words(from);
#if defined(__AVX512F__) && defined(STK_ASSEMBLES_DOT_PRODUCTS)
  if (stored == ROUNDED)
    __asm__("vcvtne2ps2bf16 %0, %1, %0"
            : "+v"(x)
            : "v"(load_words((const f32 *)from + WORD_LANES)));
#endif
  return x;
}

/* One element of the depth for each word, in its low bits. */
INLINE words one_of_each_group(const stk_dtype type, const stk_dtype stored, const void *from) {
#if defined(__AVX512F__) && defined(STK_ASSEMBLES_DOT_PRODUCTS)
  if (stored == ROUNDED) {
    __m256i halves;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(load_words(from)));
    return (words)_mm512_cvtepu16_epi32(halves);
  }
#endif
  if (size_of(stored) == 2) return load_bf16(from) >> 16;
  return type == STK_I16 && stored == STK_I8 ? load_i8(from) & 0xffff : load_u8(from);
}

/* `from`, or a copy of its first `count` elements with zeros up to `wanted`. */
INLINE const void *whole(const stk_dtype stored, const char *from, int64_t count,
                         const int64_t wanted, char *copy) {
  if (count == wanted) return from;
  memset(copy, 0, (size_t)(wanted * size_of(stored)));
  return memcpy(copy, from, (size_t)(count * size_of(stored)));
}

/* Up to a vector of the rows or columns, which are its `side`, by a vector of words. */
typedef struct {
  const void *from;
  const int64_t *side, *depth;
  int64_t side_count, depth_count;
} patch;

/* The words of one row or column. */
INLINE words read_line(const stk_dtype type, const stk_dtype stored, patch p, int64_t i,
                       bool adjacent) {
  const int64_t wanted = WORD_LANES * group_of(type), size = size_of(stored);
  const char *line = element(stored, p.from, p.side[i]);
  char copy[2 * VECTOR_BYTES];
  if (adjacent)
    return groups_along(
        type, stored,
        whole(stored, element(stored, line, p.depth[0]), p.depth_count, wanted, copy));
  memset(copy, 0, sizeof copy);
  for (int64_t k = 0; k < p.depth_count; k++)
    memcpy(copy + k * size, element(stored, line, p.depth[k]), (size_t)size);
  return groups_along(type, stored, copy);
}

/* One word of each row or column, where those are adjacent. */
INLINE words read_word(const stk_dtype type, const stk_dtype stored, patch p, int64_t word) {
  const int group = group_of(type);
  char copy[VECTOR_BYTES];
  words all = {0};
  UNROLL for (int i = 0; i < group; i++) {
    if (word * group + i >= p.depth_count) break;
    const char *from = element(stored, p.from, p.side[0] + p.depth[word * group + i]);
    all |= one_of_each_group(type, stored, whole(stored, from, p.side_count, WORD_LANES, copy))
           << i * 32 / group;
  }
  return all;
}

/* By word if the side is adjacent; otherwise by line. */
INLINE void read_patch(const stk_dtype type, const stk_dtype stored, patch p, bool by_word,
                       bool adjacent, u32 bias, u32 *to, int64_t step) {
  const int64_t count = by_word ? stk_ceil_div(p.depth_count, group_of(type)) : p.side_count;
  _Pragma("GCC unroll 1") for (int64_t i = 0; i < count; i++) store_words(
      to + i * step,
      bias ^ (by_word ? read_word(type, stored, p, i) : read_line(type, stored, p, i, adjacent)));
}

static __attribute__((noinline, unused)) void store_transposed(const words *given, int64_t count,
                                                               u32 *to, int64_t step) {
  words square[WORD_LANES];
  UNROLL for (int i = 0; i < WORD_LANES; i++) square[i] = given[i];
  transpose_words(square);
  UNROLL for (int64_t i = 0; i < WORD_LANES; i++) {
    if (i < count) store_words(to + i * step, square[i]);
  }
}

INLINE void pack_groups(const stk_dtype type, const stk_dtype stored, bool is_lhs,
                        const stk_packing all) {
  const int64_t group = group_of(type), length = WORD_LANES * group;
  const int64_t *side = is_lhs ? all.row_positions : all.col_positions;
  const int64_t *depth = is_lhs ? all.col_positions : all.row_positions;
  const int64_t side_count = is_lhs ? all.rows : all.cols;
  const int64_t depth_count = is_lhs ? all.cols : all.rows;
  const bool by_word = side_count > 1 && has_runs(side, side_count), turns = by_word == is_lhs;
  const u32 bias = is_lhs && type == STK_I8 ? BYTE_BIAS : 0;
  words square[WORD_LANES];
  for (int64_t k = 0; k < depth_count; k += length) {
    patch p = {all.from, .depth = depth + k, .depth_count = stk_min(length, depth_count - k)};
    const bool adjacent = !by_word && is_run(p.depth, p.depth_count);
    for (int64_t i = 0; i < side_count; i += WORD_LANES) {
      p.side = side + i;
      p.side_count = stk_min(WORD_LANES, side_count - i);
      u32 *to = (u32 *)all.to + (is_lhs ? i * all.step + k / group : k / group * all.step + i);
      u32 *first = turns ? (u32 *)square : to;
      const int64_t step = turns ? WORD_LANES : all.step;
      if (p.side_count == WORD_LANES && p.depth_count == length && (by_word || adjacent)) {
        read_patch(type, stored, (patch){p.from, p.side, p.depth, WORD_LANES, length}, by_word,
                   true, bias, first, step);
      } else {
        memset(square, 0, sizeof square);
        read_patch(type, stored, p, by_word, adjacent, bias, first, step);
      }
      if (turns)
        store_transposed(square, is_lhs ? p.side_count : stk_ceil_div(p.depth_count, group), to,
                         all.step);
    }
  }
}

#define GROUP_PACKERS(name, type, stored)                                                       \
  static __attribute__((noinline)) void pack_either_##name(bool is_lhs, const stk_packing *p) { \
    pack_groups(type, stored, is_lhs, *p);                                                      \
  }                                                                                             \
  static void pack_lhs_##name(const stk_packing *p) { pack_either_##name(true, p); }            \
  static void pack_rhs_##name(const stk_packing *p) { pack_either_##name(false, p); }

#endif
#endif
