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

stk_status stk_fold_init(stk_fold *fold, const stk_evaluation *eval, int region) {
  *fold = (stk_fold){.eval = eval, .region = eval->node->regions.items[region]};
  const stk_node *node = sole_binary_node(fold->region);
  if (!node || !is_commutative(node->op)) return stk_evaluation_scope(eval, region, &fold->scope);
  fold->op = node->op;
  fold->type = stk_scalar_type_of(node->results[0].shape.dtype);
  return STK_OK;
}

void stk_fold_start(stk_fold *fold, const void *const *tensors, int64_t at) {
  if (!fold->scope) {
    fold->total = stk_scalar_load(fold->type.dtype, tensors[0], at);
    return;
  }
  for (int k = 0; k < fold->region->results.count; k++) {
    size_t size = param_size(fold->region, k);
    memcpy(stk_scope_scalars(fold->scope)[k], element(tensors[k], at, size), size);
  }
}

static stk_status run_combiner(stk_fold *fold, const void *const *tensors, int64_t at) {
  const void **args = stk_scope_args(fold->scope);
  void *const *totals = stk_scope_scalars(fold->scope);
  int count = fold->region->results.count;
  for (int k = 0; k < count; k++) {
    args[k] = totals[k];
    args[count + k] = element(tensors[k], at, param_size(fold->region, k));
  }
  return stk_scope_run(fold->scope, args, totals);
}

stk_status stk_fold_add(stk_fold *fold, const void *const *tensors, int64_t at, int64_t stride,
                        int64_t count) {
  for (int64_t i = 0; i < count; i++, at += stride) {
    if (fold->scope)
      STK_TRY(run_combiner(fold, tensors, at));
    else
      fold->total = stk_scalar_apply(fold->op, &fold->type, fold->total,
                                     stk_scalar_load(fold->type.dtype, tensors[0], at));
  }
  return stk_evaluation_progress(fold->eval, count);
}

void stk_fold_write(const stk_fold *fold, void *const *tensors, int64_t at) {
  if (!fold->scope) {
    stk_scalar_store(fold->type.dtype, tensors[0], at, fold->total);
    return;
  }
  for (int k = 0; k < fold->region->results.count; k++) {
    size_t size = param_size(fold->region, k);
    memcpy((char *)tensors[k] + (size_t)at * size, stk_scope_scalars(fold->scope)[k], size);
  }
}

stk_status stk_fold_into_results(stk_fold *fold, int64_t at, const void *const *updates,
                                 int64_t update_at) {
  stk_fold_start(fold, (const void *const *)fold->eval->results, at);
  STK_TRY(stk_fold_add(fold, updates, update_at, 0, 1));
  stk_fold_write(fold, fold->eval->results, at);
  return STK_OK;
}

stk_status stk_comparator_init(stk_comparator *comparator, const stk_evaluation *eval, int region) {
  *comparator = (stk_comparator){.eval = eval, .region = eval->node->regions.items[region]};
  const stk_node *node = sole_binary_node(comparator->region);
  if (!node || node->op != STK_OP_COMPARE)
    return stk_evaluation_scope(eval, region, &comparator->scope);
  comparator->direction = stk_node_int(node, STK_ATTR_COMPARISON_DIRECTION);
  comparator->total_order = stk_node_int(node, STK_ATTR_COMPARE_TYPE) == STK_COMPARE_TOTAL_ORDER;
  comparator->type = stk_scalar_type_of(node->operands[0]->shape.dtype);
  return STK_OK;
}

stk_status stk_comparator_test(const stk_comparator *comparator, int64_t left, int64_t right,
                               bool *holds) {
  const void *const *tensors = comparator->eval->operands;
  if (!comparator->scope) {
    const stk_scalar_type *type = &comparator->type;
    *holds = stk_scalar_compare(comparator->direction, comparator->total_order, type->kind,
                                stk_scalar_load(type->dtype, tensors[0], left),
                                stk_scalar_load(type->dtype, tensors[0], right));
    return stk_evaluation_progress(comparator->eval, 1);
  }
  const void **args = stk_scope_args(comparator->scope);
  for (int i = 0; i < comparator->region->params.count; i++)
    args[i] = element(tensors[i / 2], i % 2 ? right : left, param_size(comparator->region, i));
  uint8_t answer = 0;
  STK_TRY(stk_scope_run(comparator->scope, args, (void *[]){&answer}));
  *holds = answer != 0;
  return STK_OK;
}
