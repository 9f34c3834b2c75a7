/* A stable merge sort of each line's offsets, which then move the elements of every operand. */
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

/* `order` and `spare` each have room for the line. */
static stk_status sort_line(const stk_comparator *before, int64_t first, int64_t stride,
                            int64_t length, int64_t *order, int64_t *spare) {
  for (int64_t i = 0; i < length; i++) order[i] = first + i * stride;
  for (int64_t width = 1; width < length; width *= 2) {
    for (int64_t start = 0; start < length; start += 2 * width)
      STK_TRY(merge(before, order, spare, start, stk_min(start + width, length),
                    stk_min(start + 2 * width, length)));
    int64_t *merged = spare;
    spare = order;
    order = merged;
  }
  const stk_step *step = before->step;
  for (int k = 0; k < step->node->result_count; k++) {
    int64_t size = (int64_t)stk_dtype_size(stk_result_shape(step, k).dtype);
    for (int64_t i = 0; i < length; i++)
      memcpy((char *)step->results[k] + (first + i * stride) * size,
             (const char *)step->operands[k] + order[i] * size, (size_t)size);
  }
  return STK_OK;
}

stk_status stk_eval_sort(const stk_step *step) {
  stk_shape shape = stk_result_shape(step, 0);
  stk_strides strides = stk_strides_of(shape);
  int64_t axis = stk_node_int(step->node, STK_ATTR_DIMENSION);
  if (axis < 0) axis += shape.rank;
  stk_comparator before;
  STK_TRY(stk_comparator_init(&before, step, 0));
  stk_walk lines;
  stk_walk_init(&lines);
  for (int i = 0; i < shape.rank; i++)
    if (i != axis) stk_walk_add(&lines, shape.dims[i], strides.of[i], 0, 0);
  int64_t length = shape.dims[axis];
  int64_t *order = stk_calloc(2 * (size_t)length, sizeof *order);
  if (!order) return stk_out_of_memory();
  stk_status status = STK_OK;
  for (bool more = stk_walk_start(&lines, 0, 0, 0); more && !status; more = stk_walk_next(&lines))
    status = sort_line(&before, lines.at[0], strides.of[axis], length, order, order + length);
  stk_free(order);
  return status;
}
