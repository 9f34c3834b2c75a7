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

/* A table has too many numbers for each problem to be worked on whole, or rows too long. It is
 * turned only if all that touches it is a slice or an update of all the problems at once. */
typedef struct {
  bool is_table;
  int depth;
} search;

static search deeper(search s) { return (search){s.is_table, s.depth - 1}; }

static bool is_read_whole(const stk_region *region, const stk_value *value, search s);

static bool state_is_read_whole(const stk_node *loop, int state, search s) {
  const stk_region *body = loop->regions.items[1];
  return is_read_whole(body, body->params.items[state], s);
}

static bool branches_read_whole(const stk_region *region, const stk_node *node, int param,
                                search s) {
  for (int r = 0; r < node->regions.count; r++)
    if (!is_read_whole(node->regions.items[r], node->regions.items[r]->params.items[param], s))
      return false;
  for (int i = 0; i < node->result_count; i++)
    if (stk_shape_equal(node->results[i].shape, node->operands[param + 1]->shape) &&
        stk_source_in_branches(node, i) == param && !is_read_whole(region, &node->results[i], s))
      return false;
  return true;
}

static bool moves_all_problems(const stk_region *region, const stk_node *node, int operand,
                               search s) {
  bool updates = node->op == STK_OP_SCATTER || node->op == STK_OP_DYNAMIC_UPDATE_SLICE;
  stk_shape box =
      !updates ? node->results[0].shape
               : node->operands[node->op == STK_OP_SCATTER ? node->operand_count - 1 : 1]->shape;
  int64_t problems = node->operands[operand]->shape.dims[0];
  if (box.rank == 0 || box.dims[0] != problems) return false;
  if (!s.is_table) return true;
  if (operand > 0 || (stk_shape_elements(box) > problems && !is_small_batch(box))) return false;
  if (node->op == STK_OP_SCATTER || node->op == STK_OP_GATHER) {
    stk_shape indices = node->operands[1]->shape;
    if (indices.rank > 1 ||
        (indices.rank == 1 && stk_node_int(node, STK_ATTR_INDEX_VECTOR_DIM) != 0))
      return false;
  }
  return !updates || is_read_whole(region, &node->results[0], deeper(s));
}

/* Whether the node works on all of the first axis, unlike a scan on its stack of rows. */
static bool reads_whole(const stk_region *region, const stk_node *node, int operand, search s) {
  int64_t length = node->operands[operand]->shape.dims[0];
  switch (node->op) {
    case STK_OP_WHILE:
      return state_is_read_whole(node, operand, deeper(s)) &&
             is_read_whole(region, &node->results[operand], deeper(s));
    case STK_OP_CASE: return branches_read_whole(region, node, operand - 1, deeper(s));
    case STK_OP_DYNAMIC_UPDATE_SLICE:
    case STK_OP_DYNAMIC_SLICE:
    case STK_OP_SCATTER:
    case STK_OP_GATHER: return moves_all_problems(region, node, operand, s);
    case STK_OP_SLICE:
    case STK_OP_RESHAPE:
      return !s.is_table && node->results[0].shape.rank > 0 &&
             node->results[0].shape.dims[0] == length;
    case STK_OP_BROADCAST_IN_DIM:
    case STK_OP_CONCATENATE:
    case STK_OP_DOT_GENERAL:
    case STK_OP_PAD:
    case STK_OP_REDUCE:
    case STK_OP_REVERSE:
    case STK_OP_TRANSPOSE: return !s.is_table;
    default: return !s.is_table && stk_ops[node->op].traits & STK_ELEMENTWISE;
  }
}

static bool is_read_whole(const stk_region *region, const stk_value *value, search s) {
  if (s.depth < 0) return false;
  for (int n = 0; n < region->nodes.count; n++) {
    const stk_node *node = region->nodes.items[n];
    for (int i = 0; i < node->operand_count; i++)
      if (node->operands[i] == value && !reads_whole(region, node, i, s)) return false;
  }
  return true;
}

const bool *stk_states_to_turn(const stk_lowering *l, int64_t *problems) {
  enum { DEEPEST = 5 };
  bool *turned = STK_NEW(l->arena, bool, l->node->operand_count);
  int64_t length = 0;
  bool any_changes = false;
  for (int i = 0; i < l->node->operand_count; i++) {
    stk_shape shape = l->node->operands[i]->shape;
    turned[i] = is_small_batch(shape) && (!length || shape.dims[0] == length) &&
                state_is_read_whole(l->node, i, (search){false, DEEPEST});
    if (turned[i]) length = shape.dims[0];
    any_changes |= turned[i] && !stk_state_is_invariant(l->node, i);
  }
  if (!any_changes) return NULL;
  for (int i = 0; i < l->node->operand_count; i++) {
    stk_shape shape = l->node->operands[i]->shape;
    if (!turned[i] && stk_shape_elements(shape) > length && shape.dims[0] == length)
      turned[i] = state_is_read_whole(l->node, i, (search){true, DEEPEST});
  }
  *problems = length;
  return turned;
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

bool stk_is_turned(const stk_lowering *l, stk_term term) {
  stk_expr e = term.expr;
  if (!l->problems || term.shape.rank < 2 || term.shape.dims[0] != l->problems) return false;
  if (stk_should_turn(l, term.shape)) return !stk_expr_as_buffer(e);
  const stk_instr *value = stk_expr_value(e);
  return value->kind == STK_LOAD && e->rank == 2 && e->dims[0] == l->problems &&
         value->access.strides[0] == 1 && value->access.strides[1] == l->problems;
}
