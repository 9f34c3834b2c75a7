#include "ir/cost.h"

#include <math.h>

static double elements(const stk_value *value) { return (double)stk_shape_elements(value->shape); }

static double size_along(const stk_value *value, stk_ints axes) {
  double size = 1;
  for (int i = 0; i < axes.count; i++) size *= (double)value->shape.dims[axes.items[i]];
  return size;
}

static double window_size(const stk_node *node) {
  stk_ints window = stk_node_ints(node, STK_ATTR_WINDOW_DIMENSIONS);
  double size = 1;
  for (int i = 0; i < window.count; i++) size *= (double)window.items[i];
  return size;
}

static double node_flops(const stk_node *node) {
  double sum = 0, dearest = 0;
  for (int i = 0; i < node->regions.count; i++) {
    double flops = stk_count_flops(node->regions.items[i]);
    sum += flops;
    dearest = fmax(dearest, flops);
  }
  stk_value *const *in = node->operands;
  switch (node->op) {
    case STK_OP_DOT_GENERAL:
      return 2 * elements(node->results) *
             size_along(in[0], stk_node_ints(node, STK_ATTR_LHS_CONTRACTING_DIMENSIONS));
    case STK_OP_CONVOLUTION:
      return 2 * elements(node->results) *
             size_along(in[1], stk_node_ints(node, STK_ATTR_KERNEL_SPATIAL_DIMENSIONS)) *
             size_along(in[1], stk_node_ints(node, STK_ATTR_KERNEL_INPUT_FEATURE_DIMENSION));
    case STK_OP_MAP:
    case STK_OP_REDUCE: return sum * elements(in[0]);
    case STK_OP_REDUCE_WINDOW: return sum * elements(node->results) * window_size(node);
    case STK_OP_SELECT_AND_SCATTER: return dearest * elements(in[1]) * window_size(node);
    case STK_OP_SCATTER: return sum * elements(in[node->operand_count - 1]);
    case STK_OP_CASE: return dearest;
    default: return stk_ops[node->op].traits & STK_ELEMENTWISE ? elements(node->results) : sum;
  }
}

double stk_count_flops(const stk_region *region) {
  double flops = 0;
  for (int i = 0; i < region->nodes.count; i++) flops += node_flops(region->nodes.items[i]);
  return flops;
}
