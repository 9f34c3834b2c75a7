/* What can be known about a while loop from its counter, by running the counter's own ops. */
#include "compiler/lower/lowering.h"

enum { DEEPEST = 6 };

typedef struct {
  const stk_lowering *l;
  int state;
  uint64_t bits; /* the counter's value */
} simulation;

static bool constant_state(const stk_lowering *l, int state, uint64_t *bits) {
  const stk_instr *value = stk_expr_value(stk_operand(l, state).expr);
  *bits = value->bits;
  return value->kind == STK_CONSTANT;
}

bool stk_state_is_invariant(const stk_node *loop, int state) {
  const stk_region *body = loop->regions.items[1];
  return body->results.items[state] == body->params.items[state];
}

static stk_map_kernel kernel_of(const stk_kernels *kernels, const stk_node *node, bool *swapped) {
  stk_dtype dtype = node->operands[node->operand_count - 1]->shape.dtype;
  if (node->op == STK_OP_CONVERT) return kernels->convert[dtype][node->results[0].shape.dtype];
  if (node->op != STK_OP_COMPARE) return kernels->map[node->op][dtype];
  int64_t comparison = stk_node_int(node, STK_ATTR_COMPARISON_DIRECTION);
  *swapped = comparison == STK_GT || comparison == STK_GE;
  return kernels->compare[comparison == STK_GT   ? STK_LT
                          : comparison == STK_GE ? STK_LE
                                                 : comparison][dtype];
}

/* An integer scalar of the condition or the body, if it follows from the counter alone. */
static bool evaluate(const simulation *s, const stk_value *value, int depth, uint64_t *bits) {
  const stk_node *node = value->node;
  *bits = 0;
  if (value->shape.rank != 0 || value->shape.dtype > STK_U64 || depth > DEEPEST) return false;
  if (!node) {
    *bits = s->bits;
    return value->index == s->state || (stk_state_is_invariant(s->l->node, value->index) &&
                                        constant_state(s->l, value->index, bits));
  }
  if (node->op == STK_OP_CONSTANT) {
    memcpy(bits, stk_node_bytes(node, STK_ATTR_VALUE).data, stk_dtype_size(value->shape.dtype));
    return true;
  }
  if (!(stk_ops[node->op].traits & STK_ELEMENTWISE)) return false;
  uint64_t operands[3] = {0};
  for (int i = 0; i < node->operand_count; i++)
    if (!evaluate(s, node->operands[i], depth + 1, &operands[i])) return false;
  bool swapped = false;
  stk_map_kernel kernel = kernel_of(s->l->kernels, node, &swapped);
  unsigned char elements[4][8] __attribute__((aligned(8))) = {{0}};
  memcpy(elements, operands, sizeof operands);
  if (kernel) kernel(1, elements[swapped], elements[!swapped], elements[2], elements[3]);
  memcpy(bits, elements[3], sizeof *bits);
  return kernel != NULL;
}

static bool advance(simulation *s) {
  const stk_region *body = s->l->node->regions.items[1];
  uint64_t next = 0;
  bool known = evaluate(s, body->results.items[s->state], 0, &next);
  s->bits = next;
  return known;
}

static bool is_counter(const simulation *s, const stk_value *value) {
  return !value->node && value->index == s->state;
}

/* The trips of `for (i = start; i < limit; i += step)` on small non-negative numbers, or -1. */
static int64_t counted_trips(const simulation *s) {
  const stk_node *test = s->l->node->regions.items[0]->results.items[0]->node;
  const stk_node *next = s->l->node->regions.items[1]->results.items[s->state]->node;
  const simulation without_counter = {s->l, -1, 0};
  uint64_t limit = 0, step = 0;
  if (!test || test->op != STK_OP_COMPARE ||
      stk_node_int(test, STK_ATTR_COMPARISON_DIRECTION) != STK_LT || !next ||
      next->op != STK_OP_ADD || !is_counter(s, test->operands[0]) ||
      !is_counter(s, next->operands[0]) ||
      !evaluate(&without_counter, test->operands[1], 0, &limit) ||
      !evaluate(&without_counter, next->operands[1], 0, &step))
    return -1;
  uint64_t small = UINT64_C(1) << stk_max(0, stk_dtype_bits(next->results[0].shape.dtype) - 2);
  if (step == 0 || step >= small || limit >= small || s->bits >= small) return -1;
  return stk_ceil_div(stk_max(0, (int64_t)limit - (int64_t)s->bits), (int64_t)step);
}

static int64_t simulated_trips(simulation s) {
  const stk_value *condition = s.l->node->regions.items[0]->results.items[0];
  int64_t most = stk_compiler_option(s.l->draft->compiler, STK_OPTION_SIMULATED_TRIPS);
  for (int64_t trips = 0; trips <= most; trips++) {
    uint64_t continues = 0;
    if (!evaluate(&s, condition, 0, &continues)) break;
    if (!continues) return trips;
    if (!advance(&s)) break;
  }
  return -1;
}

stk_loop_counter stk_find_counter(const stk_lowering *l) {
  const stk_region *condition = l->node->regions.items[0];
  for (int i = 0; i < condition->nodes.count; i++)
    if (stk_node_has_effects(condition->nodes.items[i])) return (stk_loop_counter){-1, -1};
  for (int state = 0; state < l->node->operand_count; state++) {
    simulation s = {l, state, 0};
    if (l->node->operands[state]->shape.rank != 0 || stk_state_is_invariant(l->node, state) ||
        !constant_state(l, state, &s.bits))
      continue;
    int64_t trips = counted_trips(&s);
    if (trips < 0) trips = simulated_trips(s);
    if (trips >= 0) return (stk_loop_counter){state, trips};
  }
  return (stk_loop_counter){-1, -1};
}

static int uses_of(const stk_region *region, const stk_value *value) {
  int uses = 0;
  for (int n = 0; n < region->nodes.count; n++)
    for (int i = 0; i < region->nodes.items[n]->operand_count; i++)
      uses += region->nodes.items[n]->operands[i] == value;
  for (int i = 0; i < region->results.count; i++) uses += region->results.items[i] == value;
  return uses;
}

bool stk_loop_overwrites(const stk_lowering *l, const stk_loop_counter *counter, int state) {
  enum { MOST_TRIPS = 4096, LEAST_BYTES = 16384 };
  const stk_region *body = l->node->regions.items[1];
  const stk_value *result = body->results.items[state];
  const stk_node *update = result->node;
  stk_shape shape = result->shape;
  if (counter->trips < 1 || counter->trips > MOST_TRIPS || stk_shape_bytes(shape) < LEAST_BYTES ||
      !update || update->op != STK_OP_DYNAMIC_UPDATE_SLICE ||
      update->operands[0] != body->params.items[state] || shape.dims[0] != counter->trips ||
      update->operands[1]->shape.dims[0] != 1 ||
      stk_shape_elements(update->operands[1]->shape) * counter->trips !=
          stk_shape_elements(shape) ||
      uses_of(body, update->operands[0]) != 1 || uses_of(body, result) != 1)
    return false;
  bool written[MOST_TRIPS] = {false};
  simulation s = {l, counter->state, 0};
  constant_state(l, s.state, &s.bits);
  for (int64_t trip = 0; trip < counter->trips; trip++) {
    uint64_t row = 0;
    if (stk_dtype_size(update->operands[2]->shape.dtype) < 2 ||
        !evaluate(&s, update->operands[2], 0, &row) || row >= (uint64_t)counter->trips ||
        written[row] || !advance(&s))
      return false;
    written[row] = true;
  }
  return true;
}
