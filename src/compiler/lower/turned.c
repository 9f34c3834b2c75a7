/* A loop under vmap has states of [many problems][a few numbers]. They are kept *turned*, with the
 * first axis innermost, so that each vector lane holds one problem. What the body computes from
 * them follows their layout, and the rules that choose a layout themselves ask here. */
#include "compiler/lower/lowering.h"

enum { FEWEST_PROBLEMS = 32, MOST_NUMBERS = 64, SHORT_AXIS = 8 };

static bool is_small_batch(stk_shape shape) {
  int last = shape.rank - 1;
  while (last > 0 && shape.dims[last] == 1) last--;
  return last > 0 && shape.dims[0] >= FEWEST_PROBLEMS && shape.dims[last] < SHORT_AXIS &&
         stk_shape_elements(shape) > 0 && stk_shape_elements(shape) <= shape.dims[0] * MOST_NUMBERS;
}

static bool is_read_whole(const stk_region *region, const stk_value *value, int depth);

static bool state_is_read_whole(const stk_node *loop, int state, int depth) {
  const stk_region *body = loop->regions.items[1];
  return is_read_whole(body, body->params.items[state], depth);
}

/* Whether the node works on all of the first axis, unlike a scan on its stack of rows. */
static bool reads_whole(const stk_region *region, const stk_node *node, int operand, int depth) {
  int64_t length = node->operands[operand]->shape.dims[0];
  switch (node->op) {
    case STK_OP_WHILE:
      return depth > 0 && state_is_read_whole(node, operand, depth - 1) &&
             is_read_whole(region, &node->results[operand], depth - 1);
    case STK_OP_DYNAMIC_UPDATE_SLICE: return node->operands[1]->shape.dims[0] == length;
    case STK_OP_SCATTER:
    case STK_OP_GATHER: {
      stk_shape boxes = node->op == STK_OP_GATHER ? node->results[0].shape
                                                  : node->operands[node->operand_count - 1]->shape;
      return boxes.rank > 0 && boxes.dims[0] == length;
    }
    case STK_OP_SLICE:
    case STK_OP_DYNAMIC_SLICE: return node->results[0].shape.dims[0] == length;
    case STK_OP_RESHAPE:
      return node->results[0].shape.rank > 0 && node->results[0].shape.dims[0] == length;
    case STK_OP_BROADCAST_IN_DIM:
    case STK_OP_CONCATENATE:
    case STK_OP_DOT_GENERAL:
    case STK_OP_PAD:
    case STK_OP_REDUCE:
    case STK_OP_REVERSE:
    case STK_OP_TRANSPOSE: return true;
    default: return stk_ops[node->op].traits & STK_ELEMENTWISE;
  }
}

static bool is_read_whole(const stk_region *region, const stk_value *value, int depth) {
  for (int n = 0; n < region->nodes.count; n++) {
    const stk_node *node = region->nodes.items[n];
    for (int i = 0; i < node->operand_count; i++)
      if (node->operands[i] == value && !reads_whole(region, node, i, depth)) return false;
  }
  return true;
}

const bool *stk_states_to_turn(const stk_lowering *l) {
  enum { DEEPEST = 3 };
  bool *turned = STK_NEW(l->arena, bool, l->node->operand_count);
  int64_t problems = 0;
  bool any_changes = false;
  for (int i = 0; i < l->node->operand_count; i++) {
    stk_shape shape = l->node->operands[i]->shape;
    turned[i] = is_small_batch(shape) && (!problems || shape.dims[0] == problems) &&
                state_is_read_whole(l->node, i, DEEPEST);
    if (turned[i]) problems = shape.dims[0];
    any_changes |= turned[i] && !stk_state_is_invariant(l->node, i);
  }
  return any_changes ? turned : NULL;
}

static stk_expr swapped(stk_lowering *l, stk_expr e, int64_t rows) {
  stk_shape shape = {stk_expr_dtype(e), 2, (int64_t[]){rows, stk_loop_elements(e) / rows}};
  return stk_transposed(l, (stk_term){e, shape}, (int64_t[]){1, 0}).expr;
}

stk_expr stk_turn(stk_lowering *l, stk_expr e, int64_t problems) {
  return e ? swapped(l, e, problems) : NULL;
}

stk_expr stk_turn_back(stk_lowering *l, stk_expr e, int64_t problems) {
  return e ? swapped(l, e, stk_loop_elements(e) / problems) : NULL;
}

bool stk_should_turn(const stk_lowering *l, stk_shape shape) {
  return l->problems && is_small_batch(shape) && shape.dims[0] == l->problems;
}

const int64_t *stk_turned_order(const stk_lowering *l, stk_shape shape) {
  if (!stk_should_turn(l, shape)) return NULL;
  int64_t *order = STK_NEW(l->arena, int64_t, shape.rank);
  for (int a = 0; a + 1 < shape.rank; a++) order[a] = a + 1;
  return order;
}
