/* Stable merge sorts of each line's offsets, which then move the elements of every operand. */
#include "base/memory.h"
#include "base/util.h"
#include "runtime/reference/body.h"
#include "runtime/reference/walk.h"

static stk_status merge(const stk_comparator *before, const int64_t *from, int64_t *to,
                        int64_t start, int64_t middle, int64_t end) {
  for (int64_t at = start, left = start, right = middle; at < end; at++) {
    bool take_right = left == middle;
    if (left < middle && right < end)
      STK_TRY(stk_comparator_test(before, from[right], from[left], &take_right));
    to[at] = take_right ? from[right++] : from[left++];
  }
  return STK_OK;
}

/* Puts the offsets of a line in order. `offsets` has room for two lines. */
static stk_status sort_line(const stk_comparator *before, int64_t first, int64_t stride,
                            int64_t count, int64_t *offsets) {
  for (int64_t i = 0; i < count; i++) offsets[i] = first + i * stride;
  for (int64_t width = 1; width < count; width *= 2) {
    for (int64_t start = 0; start < count; start += 2 * width)
      STK_TRY(merge(before, offsets, offsets + count, start, stk_min(start + width, count),
                    stk_min(start + 2 * width, count)));
    memcpy(offsets, offsets + count, (size_t)count * sizeof *offsets);
  }
  return STK_OK;
}

/* Copies elements of operand `k` to a line of result `k`. */
static void move_elements(const stk_evaluation *eval, int k, const int64_t *offsets, int64_t count,
                          int64_t first, int64_t stride) {
  int64_t size = (int64_t)stk_dtype_size(stk_result_shape(eval, k).dtype);
  for (int64_t i = 0; i < count; i++)
    memcpy((char *)eval->results[k] + (first + i * stride) * size,
           (const char *)eval->operands[k] + offsets[i] * size, (size_t)size);
}

static stk_status sort_lines(const stk_evaluation *eval, int axis, int64_t *offsets) {
  stk_shape shape = stk_result_shape(eval, 0);
  stk_strides strides = stk_strides_of(shape);
  stk_comparator before;
  STK_TRY(stk_comparator_init(&before, eval, 0));
  stk_walk lines;
  stk_walk_init(&lines);
  for (int i = 0; i < shape.rank; i++)
    if (i != axis) stk_walk_add(&lines, shape.dims[i], strides.of[i], 0, 0);
  for (bool more = stk_walk_start(&lines, 0, 0, 0); more; more = stk_walk_next(&lines)) {
    STK_TRY(sort_line(&before, lines.at[0], strides.of[axis], shape.dims[axis], offsets));
    for (int k = 0; k < eval->node->result_count; k++)
      move_elements(eval, k, offsets, shape.dims[axis], lines.at[0], strides.of[axis]);
  }
  return STK_OK;
}

stk_status stk_eval_sort(const stk_evaluation *eval) {
  int axis = (int)stk_node_int(eval->node, STK_ATTR_DIMENSION);
  int64_t *offsets = stk_calloc(2 * (size_t)stk_result_shape(eval, 0).dims[axis], sizeof *offsets);
  stk_status status = offsets ? sort_lines(eval, axis, offsets) : stk_out_of_memory();
  stk_free(offsets);
  return status;
}

stk_status stk_eval_top_k(const stk_evaluation *eval) {
  stk_shape input = stk_operand_shape(eval, 0);
  int64_t length = input.dims[input.rank - 1], k = stk_result_shape(eval, 0).dims[input.rank - 1];
  const stk_comparator greater = {.eval = eval,
                                  .direction = STK_GT,
                                  .total_order = true,
                                  .type = stk_scalar_type_of(input.dtype)};
  int64_t *offsets = stk_calloc(2 * (size_t)length, sizeof *offsets);
  stk_status status = offsets ? STK_OK : stk_out_of_memory();
  int32_t *indices = eval->results[1];
  for (int64_t line = 0; offsets && line < stk_product(input.dims, input.rank - 1); line++) {
    if ((status = sort_line(&greater, line * length, 1, length, offsets))) break;
    move_elements(eval, 0, offsets, k, line * k, 1);
    for (int64_t i = 0; i < k; i++) *indices++ = (int32_t)(offsets[i] - line * length);
  }
  stk_free(offsets);
  return status;
}
