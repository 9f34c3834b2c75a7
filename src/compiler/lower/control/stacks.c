/* The gradient of a scan has one loop stack up values for another to read, and many of them follow
 * from the others at little cost, as 1 - y does from y. Such a stack is never made: it leaves the
 * first loop as an expression, and the second works it out from the slices of the others. */
#include "compiler/lower/lowering.h"

enum { MOST_DEPTH = 3 };

typedef struct {
  stk_lowering *l;
  const stk_region *body;
  stk_buffer *const *stacks;
  stk_expr *derived;
  int *stack_of; /* by the id of a value in the body: one more than the first state to stack it */
} deriver;

static const stk_node *update_of(const deriver *d, int state) {
  return d->body->results.items[state]->node;
}

static const stk_value *without_reshapes(const stk_value *value) {
  for (const stk_node *node = value->node; node; node = value->node) {
    if (node->op != STK_OP_RESHAPE && node->op != STK_OP_BROADCAST_IN_DIM) break;
    if (stk_shape_elements(node->operands[0]->shape) != stk_shape_elements(value->shape)) break;
    stk_ints axes = stk_node_ints(node, STK_ATTR_BROADCAST_DIMENSIONS);
    for (int a = 1; a < axes.count; a++)
      if (axes.items[a] < axes.items[a - 1]) return value;
    value = node->operands[0];
  }
  return value;
}

static stk_expr as_splat(const deriver *d, const stk_node *node, int64_t elements) {
  if (node->op == STK_OP_BROADCAST_IN_DIM) node = node->operands[0]->node;
  if (!node || node->op != STK_OP_CONSTANT) return NULL;
  stk_dtype dtype = node->results[0].shape.dtype;
  stk_bytes value = stk_node_bytes(node, STK_ATTR_VALUE);
  uint64_t bits = 0;
  if (value.size != stk_dtype_size(dtype) || value.size > sizeof bits) return NULL;
  memcpy(&bits, value.data, value.size);
  return stk_splat(d->l, dtype, bits, elements);
}

static bool is_cheap(stk_opcode op) {
  return op == STK_OP_ADD || op == STK_OP_SUBTRACT || op == STK_OP_MULTIPLY || op == STK_OP_NEGATE;
}

/* What stacking `value` beside `state` would give, from the other stacks; NULL if they cannot. */
static stk_expr derive(const deriver *d, int state, const stk_value *value, int depth) {
  int other = d->stack_of[value->id] - 1;
  if (other >= 0 && other != state && !d->derived[other] &&
      update_of(d, other)->operands[2] == update_of(d, state)->operands[2])
    return stk_expr_buffer(d->l->arena, d->stacks[other]);
  const stk_node *node = value->node;
  if (!node) return NULL;
  if (!is_cheap(node->op)) return as_splat(d, node, d->stacks[state]->elements);
  stk_expr operands[2] = {NULL, NULL};
  for (int i = 0; depth < MOST_DEPTH && i < node->operand_count; i++)
    operands[i] = derive(d, state, without_reshapes(node->operands[i]), depth + 1);
  return stk_apply(d->l, node->op, operands[0], operands[1], NULL);
}

static bool goes_only_to_a_loop(const stk_lowering *l, int state) {
  const stk_lowered *result = &l->values[l->node->results[state].id];
  return result->user_count == 1 && result->last_user && result->last_user->op == STK_OP_WHILE;
}

static const stk_value *row_of(const deriver *d, int state) {
  return without_reshapes(update_of(d, state)->operands[1]);
}

/* The body, with each derived state returned unchanged. */
static const stk_region *without_derived(const deriver *d) {
  stk_arena *arena = d->l->arena;
  stk_region *rest = stk_arena_copy(arena, d->body, 1, sizeof *rest);
  rest->nodes.items = stk_arena_copy(arena, (void *)rest->nodes.items, (size_t)rest->nodes.count,
                                     sizeof(stk_node *));
  rest->results.items = stk_arena_copy(arena, (void *)rest->results.items,
                                       (size_t)rest->results.count, sizeof(stk_value *));
  rest->nodes.capacity = rest->nodes.count;
  rest->results.capacity = rest->results.count;
  for (int state = 0; state < rest->results.count; state++)
    if (d->derived[state]) rest->results.items[state] = rest->params.items[state];
  stk_drop_unused_nodes(arena, rest);
  return rest;
}

const stk_region *stk_derive_stacks(stk_lowering *l, stk_buffer *const *stacks, stk_expr *derived) {
  const stk_region *body = l->node->regions.items[1];
  deriver d = {l, body, stacks, derived, STK_NEW(l->arena, int, body->value_count)};
  for (int state = body->results.count - 1; state >= 0; state--)
    if (stacks[state]) d.stack_of[row_of(&d, state)->id] = state + 1;
  bool *is_source = STK_NEW(l->arena, bool, l->draft->plan->buffers.count);
  bool any = false;
  for (int state = 0; state < body->results.count; state++) {
    if (!stacks[state] || is_source[stacks[state]->id] || !goes_only_to_a_loop(l, state)) continue;
    stk_expr e = derived[state] = derive(&d, state, row_of(&d, state), 0);
    for (int i = 0; e && i < e->instrs.count; i++)
      if (e->instrs.items[i].kind == STK_LOAD)
        is_source[e->instrs.items[i].access.buffer->id] = true;
    any |= e != NULL;
  }
  return any ? without_derived(&d) : body;
}

static bool is_only_sliced(const stk_node *loop, int state) {
  for (int r = 0; r < loop->regions.count; r++) {
    const stk_region *region = loop->regions.items[r];
    for (int n = 0; n < region->nodes.count; n++) {
      const stk_node *node = region->nodes.items[n];
      for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i] == region->params.items[state] &&
            (r == 0 || node->op != STK_OP_DYNAMIC_SLICE))
          return false;
    }
    for (int i = 0; i < region->results.count; i++)
      if (region->results.items[i] == region->params.items[state] && (r == 0 || i != state))
        return false;
  }
  return true;
}

static int invariant_state_in(const stk_lowering *l, const stk_buffer *buffer) {
  for (int state = 0; state < l->node->operand_count; state++)
    if (stk_state_is_invariant(l->node, state) &&
        stk_expr_as_buffer(stk_operand(l, state).expr) == buffer)
      return state;
  return -1;
}

stk_expr stk_from_other_states(stk_lowering *l, int state) {
  enum { MOST_INSTRS = 8 };
  stk_expr e = stk_operand(l, state).expr;
  if (stk_expr_value(e)->kind != STK_APPLY || e->instrs.count > MOST_INSTRS ||
      !stk_expr_is_flat(e) || !is_only_sliced(l->node, state))
    return NULL;
  stk_loop *inside = stk_loop_join(l->arena, &e, 1, &(int){0});
  for (int i = 0; i < inside->instrs.count; i++) {
    stk_instr *instr = &inside->instrs.items[i];
    if (instr->kind == STK_APPLY && !is_cheap(instr->op)) return NULL;
    if (instr->kind != STK_LOAD) continue;
    int source = invariant_state_in(l, instr->access.buffer);
    if (source < 0) return NULL;
    instr->access.buffer = STK_NEW(l->arena, stk_buffer, 1);
    instr->access.buffer->place = (stk_place){.home = STK_IN_ARGUMENT, .offset = source};
  }
  return inside;
}
