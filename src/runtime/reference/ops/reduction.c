/* Reductions over axes and over windows. As in XLA, padding takes no part in a window. */
#include "runtime/reference/body.h"
#include "runtime/reference/ops/window.h"
#include "runtime/reference/walk.h"

static const void *const *initial_values(const stk_evaluation *eval) {
  return eval->operands + eval->node->result_count;
}

/* One element of the results, from the inputs' elements that `box` and `inner` reach. */
static stk_status reduce_box(stk_fold *fold, stk_walk *box, stk_walk_axis inner, int64_t input_at,
                             int64_t result_at) {
  const stk_evaluation *eval = fold->eval;
  stk_fold_start(fold, initial_values(eval), 0);
  for (bool more = stk_walk_start(box, input_at, 0, 0); more; more = stk_walk_next(box))
    STK_TRY(stk_fold_add(fold, eval->operands, box->at[0], inner.strides[0], inner.size));
  stk_fold_write(fold, eval->results, result_at);
  return STK_OK;
}

stk_status stk_eval_reduce(const stk_evaluation *eval) {
  stk_shape input = stk_operand_shape(eval, 0);
  stk_strides strides = stk_strides_of(input);
  stk_ints axes = stk_node_ints(eval->node, STK_ATTR_DIMENSIONS);
  stk_fold fold;
  STK_TRY(stk_fold_init(&fold, eval, 0));
  stk_walk kept, reduced;
  stk_walk_init(&kept);
  stk_walk_init(&reduced);
  for (int i = 0; i < input.rank; i++)
    stk_walk_add(stk_ints_contain(axes, i) ? &reduced : &kept, input.dims[i], strides.of[i], 0, 0);
  stk_walk_axis inner = stk_walk_take_inner(&reduced);
  int64_t result_at = 0;
  for (bool more = stk_walk_start(&kept, 0, 0, 0); more; more = stk_walk_next(&kept))
    STK_TRY(reduce_box(&fold, &reduced, inner, kept.at[0], result_at++));
  return STK_OK;
}

/* A window over every axis of the first operand. */
typedef struct {
  int rank;
  stk_strides strides;
  stk_window_axis axes[STK_MAX_RANK];
} pooling_window;

static void read_window(const stk_evaluation *eval, pooling_window *window) {
  const stk_node *node = eval->node;
  stk_shape input = stk_operand_shape(eval, 0);
  bool dilates = node->op == STK_OP_REDUCE_WINDOW;
  window->rank = input.rank;
  window->strides = stk_strides_of(input);
  for (int64_t i = 0; i < input.rank; i++)
    window->axes[i] = (stk_window_axis){
        .input_size = input.dims[i],
        .window_size = stk_node_ints(node, STK_ATTR_WINDOW_DIMENSIONS).items[i],
        .stride = stk_node_ints(node, STK_ATTR_WINDOW_STRIDES).items[i],
        .low_padding = stk_node_ints(node, STK_ATTR_PADDING).items[2 * i],
        .input_dilation = dilates ? stk_node_ints(node, STK_ATTR_BASE_DILATIONS).items[i] : 1,
        .window_dilation = dilates ? stk_node_ints(node, STK_ATTR_WINDOW_DILATIONS).items[i] : 1,
    };
}

/* Makes `box` cover the window at `position`, and returns the offset of its first element. */
static int64_t place_window(const pooling_window *window, const int64_t *position, stk_walk *box) {
  int64_t offset = 0;
  stk_walk_init(box);
  for (int i = 0; i < window->rank; i++) {
    stk_taps taps = stk_window_taps(&window->axes[i], position[i]);
    offset += taps.first_input * window->strides.of[i];
    stk_walk_add(box, taps.count, taps.input_step * window->strides.of[i], 0, 0);
  }
  return offset;
}

/* The axis along which each window holds all the elements up to its own, or all from its own on.
 * Cumulative sums arrive so. -1 if there is none. */
static int cumulative_axis(const pooling_window *window, stk_shape result) {
  int found = -1;
  for (int i = 0; i < window->rank; i++) {
    const stk_window_axis *axis = &window->axes[i];
    if (axis->stride != 1 || axis->input_dilation != 1 || axis->window_dilation != 1 ||
        result.dims[i] != axis->input_size)
      return -1;
    if (axis->window_size == 1 && axis->low_padding == 0) continue;
    if (found >= 0 || axis->window_size != axis->input_size) return -1;
    if (axis->low_padding != 0 && axis->low_padding != axis->input_size - 1) return -1;
    found = i;
  }
  return found;
}

static stk_status accumulate(stk_fold *fold, const pooling_window *window, int axis) {
  const stk_evaluation *eval = fold->eval;
  int64_t length = window->axes[axis].input_size, stride = window->strides.of[axis];
  bool forward = window->axes[axis].low_padding > 0;
  stk_walk lines;
  stk_walk_init(&lines);
  for (int i = 0; i < window->rank; i++)
    if (i != axis) stk_walk_add(&lines, window->axes[i].input_size, window->strides.of[i], 0, 0);
  for (bool more = stk_walk_start(&lines, 0, 0, 0); more; more = stk_walk_next(&lines)) {
    stk_fold_start(fold, initial_values(eval), 0);
    for (int64_t i = 0; i < length; i++) {
      int64_t at = lines.at[0] + (forward ? i : length - 1 - i) * stride;
      STK_TRY(stk_fold_add(fold, eval->operands, at, 0, 1));
      stk_fold_write(fold, eval->results, at);
    }
  }
  return STK_OK;
}

stk_status stk_eval_reduce_window(const stk_evaluation *eval) {
  stk_shape result = stk_result_shape(eval, 0);
  pooling_window window;
  read_window(eval, &window);
  stk_fold fold;
  STK_TRY(stk_fold_init(&fold, eval, 0));
  int axis = cumulative_axis(&window, result);
  if (axis >= 0) return accumulate(&fold, &window, axis);
  int64_t position[STK_MAX_RANK] = {0};
  for (int64_t at = 0, count = stk_shape_elements(result); at < count; at++) {
    stk_walk box;
    int64_t first = place_window(&window, position, &box);
    stk_walk_axis inner = stk_walk_take_inner(&box);
    STK_TRY(reduce_box(&fold, &box, inner, first, at));
    stk_next_index(position, result.dims, result.rank);
  }
  return STK_OK;
}

/* The offset of the element that the window selects, or -1 if it holds only padding. */
static stk_status select_in_window(const stk_comparator *keeps, const pooling_window *window,
                                   const int64_t *position, int64_t *selected) {
  stk_walk box;
  int64_t first = place_window(window, position, &box);
  *selected = -1;
  for (bool more = stk_walk_start(&box, first, 0, 0); more; more = stk_walk_next(&box)) {
    bool kept = false;
    if (*selected >= 0) STK_TRY(stk_comparator_test(keeps, *selected, box.at[0], &kept));
    if (!kept) *selected = box.at[0];
  }
  return STK_OK;
}

stk_status stk_eval_select_and_scatter(const stk_evaluation *eval) {
  stk_shape source = stk_operand_shape(eval, 1);
  pooling_window window;
  read_window(eval, &window);
  stk_comparator keeps;
  stk_fold fold;
  STK_TRY(stk_comparator_init(&keeps, eval, 0));
  STK_TRY(stk_fold_init(&fold, eval, 1));
  stk_fill(stk_result_shape(eval, 0), eval->results[0], eval->operands[2]);
  int64_t position[STK_MAX_RANK] = {0};
  for (int64_t at = 0, count = stk_shape_elements(source); at < count; at++) {
    int64_t selected = -1;
    STK_TRY(select_in_window(&keeps, &window, position, &selected));
    if (selected >= 0) STK_TRY(stk_fold_into_results(&fold, selected, eval->operands + 1, at));
    stk_next_index(position, source.dims, source.rank);
  }
  return STK_OK;
}
