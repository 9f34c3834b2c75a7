#include "runtime/reference/body.h"

/* The node, if the region only returns an op on its first two parameters in order. */
static const stk_node *sole_binary_node(const stk_region *region) {
  if (region->nodes.count != 1 || region->results.count != 1) return NULL;
  const stk_node *node = region->nodes.items[0];
  bool matches = region->results.items[0]->node == node && node->operand_count == 2 &&
                 node->operands[0] == region->params.items[0] &&
                 node->operands[1] == region->params.items[1];
  return matches ? node : NULL;
}

static bool is_commutative(stk_opcode op) {
  return op == STK_OP_ADD || op == STK_OP_MULTIPLY || op == STK_OP_MAXIMUM ||
         op == STK_OP_MINIMUM || op == STK_OP_AND || op == STK_OP_OR || op == STK_OP_XOR;
}

static size_t param_size(const stk_region *region, int index) {
  return stk_dtype_size(region->params.items[index]->shape.dtype);
}

static const void *element(const void *tensor, int64_t at, size_t size) {
  return (const char *)tensor + (size_t)at * size;
}

stk_status stk_fold_init(stk_fold *fold, const stk_step *step, int region) {
  *fold = (stk_fold){.step = step, .region = step->node->regions.items[region]};
  const stk_node *node = sole_binary_node(fold->region);
  if (!node || !is_commutative(node->op)) return stk_step_frame(step, region, &fold->frame);
  fold->op = node->op;
  fold->type = stk_scalar_type_of(node->results[0].shape.dtype);
  return STK_OK;
}

void stk_fold_start(stk_fold *fold, const void *const *tensors, int64_t at) {
  if (!fold->frame) {
    fold->total = stk_scalar_load(fold->type.dtype, tensors[0], at);
    return;
  }
  for (int k = 0; k < fold->region->results.count; k++) {
    size_t size = param_size(fold->region, k);
    memcpy(stk_frame_scalars(fold->frame)[k], element(tensors[k], at, size), size);
  }
}

static stk_status run_combiner(stk_fold *fold, const void *const *tensors, int64_t at) {
  const void **args = stk_frame_args(fold->frame);
  void *const *totals = stk_frame_scalars(fold->frame);
  int count = fold->region->results.count;
  for (int k = 0; k < count; k++) {
    args[k] = totals[k];
    args[count + k] = element(tensors[k], at, param_size(fold->region, k));
  }
  return stk_frame_run(fold->frame, args, totals);
}

stk_status stk_fold_add(stk_fold *fold, const void *const *tensors, int64_t at, int64_t stride,
                        int64_t count) {
  for (int64_t i = 0; i < count; i++, at += stride) {
    if (fold->frame)
      STK_TRY(run_combiner(fold, tensors, at));
    else
      fold->total = stk_scalar_apply(fold->op, &fold->type, fold->total,
                                     stk_scalar_load(fold->type.dtype, tensors[0], at));
  }
  return stk_step_progress(fold->step, count);
}

void stk_fold_write(const stk_fold *fold, void *const *tensors, int64_t at) {
  if (!fold->frame) {
    stk_scalar_store(fold->type.dtype, tensors[0], at, fold->total);
    return;
  }
  for (int k = 0; k < fold->region->results.count; k++) {
    size_t size = param_size(fold->region, k);
    memcpy((char *)tensors[k] + (size_t)at * size, stk_frame_scalars(fold->frame)[k], size);
  }
}

stk_status stk_fold_into_results(stk_fold *fold, int64_t at, const void *const *updates,
                                 int64_t update_at) {
  stk_fold_start(fold, (const void *const *)fold->step->results, at);
  STK_TRY(stk_fold_add(fold, updates, update_at, 0, 1));
  stk_fold_write(fold, fold->step->results, at);
  return STK_OK;
}

stk_status stk_comparator_init(stk_comparator *comparator, const stk_step *step, int region) {
  *comparator = (stk_comparator){.step = step, .region = step->node->regions.items[region]};
  const stk_node *node = sole_binary_node(comparator->region);
  if (!node || node->op != STK_OP_COMPARE) return stk_step_frame(step, region, &comparator->frame);
  comparator->direction = stk_node_int(node, STK_ATTR_COMPARISON_DIRECTION);
  comparator->total_order = stk_node_int(node, STK_ATTR_COMPARE_TYPE) == STK_COMPARE_TOTAL_ORDER;
  comparator->type = stk_scalar_type_of(node->operands[0]->shape.dtype);
  return STK_OK;
}

stk_status stk_comparator_test(const stk_comparator *comparator, int64_t left, int64_t right,
                               bool *holds) {
  const void *const *tensors = comparator->step->operands;
  if (!comparator->frame) {
    const stk_scalar_type *type = &comparator->type;
    *holds = stk_scalar_compare(comparator->direction, comparator->total_order, type->kind,
                                stk_scalar_load(type->dtype, tensors[0], left),
                                stk_scalar_load(type->dtype, tensors[0], right));
    return stk_step_progress(comparator->step, 1);
  }
  const void **args = stk_frame_args(comparator->frame);
  for (int i = 0; i < comparator->region->params.count; i++)
    args[i] = element(tensors[i / 2], i % 2 ? right : left, param_size(comparator->region, i));
  uint8_t answer = 0;
  STK_TRY(stk_frame_run(comparator->frame, args, (void *[]){&answer}));
  *holds = answer != 0;
  return STK_OK;
}
