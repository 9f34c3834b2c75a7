/* Gather and scatter. Both pair windows of an operand, placed by a tensor of indices, with a
 * tensor that holds those windows side by side: the gather's result, or the scatter's updates. */
#include "base/util.h"
#include "runtime/reference/body.h"
#include "runtime/reference/walk.h"

/* The two ops' names for the same attributes. */
typedef struct {
  stk_attr_key window_axes, collapsed_axes, operand_batch_axes, index_batch_axes, indexed_axes;
} attribute_names;

typedef struct {
  stk_shape operand;
  stk_strides operand_strides;
  int64_t window_sizes[STK_MAX_RANK]; /* along each axis of the operand */
  stk_ints indexed_axes;
  stk_dtype index_dtype;
  const void *indices;
  int64_t index_stride; /* within one vector of indices */
  stk_walk batch;       /* through the windows' tensor, the operand and the indices */
  stk_walk window;      /* through the windows' tensor and the operand */
} window_pairing;

/* The operand's stride along the axis that is batched with this axis of the indices, or 0. */
static int64_t batch_stride(const window_pairing *pairing, const stk_node *node,
                            const attribute_names *names, int index_axis) {
  stk_ints operand_axes = stk_node_ints(node, names->operand_batch_axes);
  stk_ints index_axes = stk_node_ints(node, names->index_batch_axes);
  for (int i = 0; i < index_axes.count; i++)
    if (index_axes.items[i] == index_axis)
      return pairing->operand_strides.of[operand_axes.items[i]];
  return 0;
}

static void pair_windows(const stk_evaluation *eval, const attribute_names *names,
                         int indices_operand, stk_shape windows, window_pairing *pairing) {
  const stk_node *node = eval->node;
  stk_shape indices = stk_operand_shape(eval, indices_operand);
  stk_strides index_strides = stk_strides_of(indices), strides = stk_strides_of(windows);
  int64_t vector_axis = stk_node_int(node, STK_ATTR_INDEX_VECTOR_DIM);
  pairing->operand = stk_operand_shape(eval, 0);
  pairing->operand_strides = stk_strides_of(pairing->operand);
  pairing->indexed_axes = stk_node_ints(node, names->indexed_axes);
  pairing->index_dtype = indices.dtype;
  pairing->indices = eval->operands[indices_operand];
  pairing->index_stride = vector_axis < indices.rank ? index_strides.of[vector_axis] : 0;
  for (int i = 0; i < pairing->operand.rank; i++) pairing->window_sizes[i] = 1;
  stk_walk_init(&pairing->batch);
  stk_walk_init(&pairing->window);
  for (int i = 0, operand_axis = 0, index_axis = 0; i < windows.rank; i++) {
    if (stk_ints_contain(stk_node_ints(node, names->window_axes), i)) {
      while (stk_ints_contain(stk_node_ints(node, names->collapsed_axes), operand_axis) ||
             stk_ints_contain(stk_node_ints(node, names->operand_batch_axes), operand_axis))
        operand_axis++;
      pairing->window_sizes[operand_axis] = windows.dims[i];
      stk_walk_add(&pairing->window, windows.dims[i], strides.of[i],
                   pairing->operand_strides.of[operand_axis++], 0);
    } else {
      if (index_axis == vector_axis) index_axis++;
      stk_walk_add(&pairing->batch, windows.dims[i], strides.of[i],
                   batch_stride(pairing, node, names, index_axis), index_strides.of[index_axis]);
      index_axis++;
    }
  }
}

/* Finds the current window in the operand, moved to lie within it. False if it had to move. */
static bool locate_window(const window_pairing *pairing, int64_t *offset) {
  bool inside = true;
  *offset = pairing->batch.at[1];
  for (int i = 0; i < pairing->indexed_axes.count; i++) {
    int64_t axis = pairing->indexed_axes.items[i];
    int64_t wanted = stk_load_index(pairing->index_dtype, pairing->indices,
                                    pairing->batch.at[2] + i * pairing->index_stride);
    int64_t start = stk_clamp(wanted, 0, pairing->operand.dims[axis] - pairing->window_sizes[axis]);
    inside = inside && start == wanted;
    *offset += start * pairing->operand_strides.of[axis];
  }
  return inside;
}

stk_status stk_eval_gather(const stk_evaluation *eval) {
  static const attribute_names names = {
      STK_ATTR_OFFSET_DIMS, STK_ATTR_COLLAPSED_SLICE_DIMS, STK_ATTR_OPERAND_BATCHING_DIMS,
      STK_ATTR_START_INDICES_BATCHING_DIMS, STK_ATTR_START_INDEX_MAP};
  stk_shape result = stk_result_shape(eval, 0);
  if (!stk_shape_elements(stk_operand_shape(eval, 0))) {
    memset(eval->results[0], 0, (size_t)stk_shape_bytes(result));
    return STK_OK;
  }
  window_pairing pairing;
  pair_windows(eval, &names, 1, result, &pairing);
  stk_walk *batch = &pairing.batch;
  stk_walk_axis inner = stk_walk_take_inner(&pairing.window);
  for (bool more = stk_walk_start(batch, 0, 0, 0); more; more = stk_walk_next(batch)) {
    int64_t offset = 0;
    locate_window(&pairing, &offset);
    stk_walk_copy(&pairing.window, inner, stk_dtype_size(result.dtype), eval->results[0],
                  batch->at[0], eval->operands[0], offset);
  }
  return STK_OK;
}

/* As in XLA, a window that reaches outside the operand is dropped whole. */
stk_status stk_eval_scatter(const stk_evaluation *eval) {
  static const attribute_names names = {
      STK_ATTR_UPDATE_WINDOW_DIMS, STK_ATTR_INSERTED_WINDOW_DIMS, STK_ATTR_INPUT_BATCHING_DIMS,
      STK_ATTR_SCATTER_INDICES_BATCHING_DIMS, STK_ATTR_SCATTER_DIMS_TO_OPERAND_DIMS};
  int inputs = eval->node->result_count;
  const void *const *updates = eval->operands + inputs + 1;
  STK_TRY(stk_eval_copy(eval));
  stk_fold fold;
  STK_TRY(stk_fold_init(&fold, eval, 0));
  window_pairing pairing;
  pair_windows(eval, &names, inputs, stk_operand_shape(eval, inputs + 1), &pairing);
  stk_walk *batch = &pairing.batch, *window = &pairing.window;
  if (window->empty) return STK_OK;
  for (bool more = stk_walk_start(batch, 0, 0, 0); more; more = stk_walk_next(batch)) {
    int64_t offset = 0;
    if (!locate_window(&pairing, &offset)) continue;
    stk_walk_start(window, batch->at[0], offset, 0);
    do STK_TRY(stk_fold_into_results(&fold, window->at[1], updates, window->at[0]));
    while (stk_walk_next(window));
  }
  return STK_OK;
}
