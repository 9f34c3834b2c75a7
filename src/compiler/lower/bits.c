/* Ops that are integer arithmetic on bits: bitcasts, rounding to fewer bits, and Philox. */
#include "compiler/lower/lowering.h"

static stk_dtype unsigned_like(stk_dtype dtype) {
  size_t size = stk_dtype_size(dtype);
  return size == 1 ? STK_U8 : size == 2 ? STK_U16 : size == 4 ? STK_U32 : STK_U64;
}

static stk_expr same_size(stk_lowering *l, stk_expr like, uint64_t bits) {
  return like ? stk_splat(l, stk_expr_dtype(like), bits, stk_loop_elements(like)) : NULL;
}

static stk_expr with(stk_lowering *l, stk_opcode op, stk_expr a, uint64_t bits) {
  return stk_apply(l, op, a, same_size(l, a, bits), NULL);
}

/* Of `e` as a matrix with so many columns. */
static stk_expr column(stk_lowering *l, stk_expr e, int64_t cols, int which) {
  if (!e) return NULL;
  int64_t dims[] = {stk_loop_elements(e) / cols, cols};
  stk_view view = {.starts = {0, which}};
  stk_view_add(&view, dims[0], 0, 1);
  return stk_see(l, (stk_term){e, {stk_expr_dtype(e), 2, dims}}, &view);
}

/* A matrix with these columns. */
static stk_expr interleaved(stk_lowering *l, const stk_expr *columns, int count) {
  stk_expr targets[sizeof(uint64_t)];
  if (!columns[0]) return NULL;
  stk_buffer *buffer =
      stk_new_buffer(l->draft, stk_expr_dtype(columns[0]), stk_loop_elements(columns[0]) * count);
  stk_expr all = stk_expr_buffer(l->arena, buffer);
  for (int i = 0; i < count; i++) targets[i] = column(l, all, count, i);
  return stk_store_all(l, columns, targets, count) ? all : NULL;
}

stk_expr stk_lower_bitcast(stk_lowering *l) {
  stk_term x = stk_operand(l, 0);
  stk_dtype dtype = l->node->results[0].shape.dtype, plain = unsigned_like(dtype);
  int from = stk_dtype_bits(x.shape.dtype), to = stk_dtype_bits(dtype);
  if (from == to) return stk_bitcast(l, x.expr, dtype);
  stk_expr bits = stk_bitcast(l, x.expr, unsigned_like(x.shape.dtype)),
           pieces[sizeof(uint64_t)] = {0};
  if (!bits || to < 8) return NULL;
  for (int i = 0; i < from / to; i++)
    pieces[i] = stk_convert(l, with(l, STK_OP_SHIFT_RIGHT_LOGICAL, bits, (uint64_t)i * to), plain);
  if (from > to) return stk_bitcast(l, interleaved(l, pieces, from / to), dtype);
  if (to > 64) return NULL;
  stk_expr joined = NULL;
  for (int i = 0; i < to / from; i++) {
    stk_expr piece = stk_convert(l, column(l, bits, to / from, i), plain);
    joined = i ? stk_apply(l, STK_OP_OR, joined,
                           with(l, STK_OP_SHIFT_LEFT, piece, (uint64_t)i * from), NULL)
               : piece;
  }
  return stk_bitcast(l, joined, dtype);
}

/* ---- reduce_precision ---- */

static stk_expr if_above(stk_lowering *l, stk_expr x, uint64_t limit, stk_expr then,
                         stk_expr otherwise) {
  return stk_apply(l, STK_OP_SELECT, stk_compare(l, STK_GT, x, same_size(l, x, limit)), then,
                   otherwise);
}

stk_expr stk_lower_reduce_precision(stk_lowering *l) {
  stk_term x = stk_operand(l, 0);
  stk_dtype dtype = x.shape.dtype;
  if (stk_dtype_kind_of(dtype) != STK_KIND_FLOAT || dtype > STK_F64) return NULL;
  int exponent = dtype == STK_F16 ? 5 : dtype == STK_F64 ? 11 : 8;
  int mantissa = dtype == STK_F16 ? 10 : dtype == STK_BF16 ? 7 : dtype == STK_F32 ? 23 : 52;
  int64_t dropped = mantissa - stk_clamp(stk_node_int(l->node, STK_ATTR_MANTISSA_BITS), 0, 64);
  int64_t kept_exponent = stk_clamp(stk_node_int(l->node, STK_ATTR_EXPONENT_BITS), 1, 64);
  uint64_t one = 1, sign = one << (exponent + mantissa), infinity = sign - (one << mantissa);
  stk_expr bits = stk_bitcast(l, x.expr, unsigned_like(x.shape.dtype));
  stk_expr size = with(l, STK_OP_AND, bits, sign - 1), y = size;
  if (dropped > 0) {
    stk_expr odd = with(l, STK_OP_AND, with(l, STK_OP_SHIFT_RIGHT_LOGICAL, y, dropped), 1);
    y = stk_apply(l, STK_OP_ADD, with(l, STK_OP_ADD, y, (one << (dropped - 1)) - 1), odd, NULL);
    y = with(l, STK_OP_AND, y, sign - (one << dropped));
  }
  if (kept_exponent < exponent) {
    uint64_t bias = (one << (exponent - 1)) - 1, reach = (one << (kept_exponent - 1)) - 1;
    y = if_above(l, y, ((bias + reach + 1) << mantissa) - 1, same_size(l, y, infinity), y);
    y = if_above(l, y, ((bias - reach + 1) << mantissa) - 1, y, same_size(l, y, 0));
  }
  y = stk_apply(l, STK_OP_OR, y, with(l, STK_OP_AND, bits, sign), NULL);
  return stk_bitcast(l, if_above(l, size, infinity, bits, y), x.shape.dtype);
}

/* ---- rng_bit_generator, as runtime/reference/ops/random.c explains it ---- */

static stk_expr high_half(stk_lowering *l, stk_expr e) {
  return with(l, STK_OP_SHIFT_RIGHT_LOGICAL, e, 32);
}

/* Each word is the low half of a uint64. Only those that are multiplied need a clean high half. */
static void philox(stk_lowering *l, stk_expr key, stk_expr *words) {
  static const uint64_t factors[] = {0xCD9E8D57, 0xD2511F53}, steps[] = {0x9E3779B9, 0xBB67AE85};
  stk_expr keys[] = {key, high_half(l, key)};
  for (uint64_t round = 0; round < 10; round++) {
    const stk_expr factored[] = {words[2], words[0]};
    for (int64_t i = 0; i < 2; i++) {
      stk_expr product =
          with(l, STK_OP_MULTIPLY, with(l, STK_OP_AND, factored[i], UINT32_MAX), factors[i]);
      stk_expr mixed = stk_apply(l, STK_OP_XOR, high_half(l, product), words[2 * i + 1], NULL);
      words[2 * i] =
          stk_apply(l, STK_OP_XOR, mixed, with(l, STK_OP_ADD, keys[i], round * steps[i]), NULL);
      words[2 * i + 1] = product;
    }
  }
}

/* Adds to a counter of 128 bits. */
static void count_on(stk_lowering *l, stk_expr *counter, stk_expr steps) {
  counter[0] = stk_apply(l, STK_OP_ADD, counter[0], steps, NULL);
  stk_expr carry = stk_convert(l, stk_compare(l, STK_LT, counter[0], steps), STK_U64);
  counter[1] = stk_apply(l, STK_OP_ADD, counter[1], carry, NULL);
}

stk_expr stk_lower_random_bits(stk_lowering *l) {
  enum { THREEFRY = 1, FEWEST_ELEMENTS = 256 };
  stk_term given = stk_operand(l, 0);
  stk_shape shape = l->node->results[1].shape;
  int64_t length = stk_shape_elements(given.shape), elements = stk_shape_elements(shape);
  if (stk_node_int(l->node, STK_ATTR_RNG_ALGORITHM) == THREEFRY || given.shape.dtype != STK_U64 ||
      length < 2 || length > 3 || shape.dtype != unsigned_like(shape.dtype) ||
      elements < FEWEST_ELEMENTS)
    return NULL;
  int each = shape.dtype == STK_U64 ? 2 : 4;
  int64_t counters = stk_ceil_div(elements, each);
  stk_expr state[3], spread[3];
  given.expr = stk_computed(l, given.expr);
  for (int i = 0; i < 3; i++) {
    state[i] = column(l, given.expr, length, i % (int)length);
    spread[i] = stk_filled(l, state[i], counters);
  }
  count_on(l, spread + 1, stk_iota(l, (stk_shape){STK_U64, 1, &counters}, 0));
  stk_expr words[] = {spread[1], high_half(l, spread[1]), spread[2], high_half(l, spread[2])};
  philox(l, spread[0], words);
  for (int64_t i = 0; i < each; i++)
    words[i] = each == 4 ? stk_convert(l, words[i], shape.dtype)
                         : stk_apply(l, STK_OP_OR, with(l, STK_OP_AND, words[2 * i], UINT32_MAX),
                                     with(l, STK_OP_SHIFT_LEFT, words[2 * i + 1], 32), NULL);
  stk_view first = {0};
  stk_view_add(&first, elements, 0, 1);
  stk_term all = {interleaved(l, words, each), {shape.dtype, 1, &(int64_t){counters * each}}};
  count_on(l, state + 1, stk_splat(l, STK_U64, (uint64_t)counters, 1));
  l->values[l->node->results[0].id].expr = interleaved(l, state, (int)length);
  return stk_see(l, all, &first);
}
