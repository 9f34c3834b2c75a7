#include "ir/lost_updates.h"

#include "ir/parallel/collectives.h"

/* What is known of a value. */
typedef uint8_t traits;
enum {
  OWN = 1,     /* it depends on this replica's elements */
  GATHERS = 2, /* or on state that was updated from those */
  PROBED = 4,  /* it is an update of the one value that is being followed */
};

typedef struct {
  stk_arena arena;
  int64_t budget; /* of nodes to visit, since nested loops repeat the work; then nothing is found */
  bool probing, met_infeed;
  const stk_region *main;
} search;

static traits *flow(search *s, const stk_region *region, const traits *params);

static bool updates_in_place(const stk_node *node) {
  return stk_ops[node->op].traits & STK_ELEMENTWISE || node->op == STK_OP_SCATTER ||
         node->op == STK_OP_DYNAMIC_UPDATE_SLICE || node->op == STK_OP_RESHAPE;
}

static bool is_update_of(search *s, const stk_region *region, int result, int param) {
  traits *params = STK_NEW(&s->arena, traits, region->params.count);
  params[param] = PROBED;
  s->probing = true;
  bool found = flow(s, region, params)[result] & PROBED;
  s->probing = false;
  return found;
}

static bool add_traits(traits *to, const traits *from, int count) {
  bool grew = false;
  for (int i = 0; i < count; i++) {
    grew |= (from[i] & ~to[i]) != 0;
    to[i] |= from[i];
  }
  return grew;
}

static traits *flow_through_loop(search *s, const stk_node *node, traits *state) {
  const stk_region *body = node->regions.items[1];
  bool outer_met_infeed = s->met_infeed;
  s->met_infeed = false;
  while (add_traits(state, flow(s, body, state), node->result_count)) continue;
  bool reads_infeed = s->met_infeed && !s->probing;
  for (int i = 0; reads_infeed && i < node->result_count; i++)
    if (state[i] == OWN && body->results.items[i] != body->params.items[i] &&
        is_update_of(s, body, i, i))
      state[i] |= GATHERS;
  s->met_infeed |= outer_met_infeed;
  return state;
}

static traits *flow_through(search *s, const stk_node *node, traits *operands) {
  if (node->op == STK_OP_CALL) return flow(s, node->regions.items[0], operands);
  if (node->op == STK_OP_WHILE) return flow_through_loop(s, node, operands);
  if (node->op == STK_OP_OPTIMIZATION_BARRIER) return operands;
  traits *results = STK_NEW(&s->arena, traits, node->result_count);
  if (node->op == STK_OP_CASE) {
    for (int r = 0; r < node->regions.count; r++)
      add_traits(results, flow(s, node->regions.items[r], operands + 1), node->result_count);
    return results;
  }
  traits all = 0;
  for (int i = 0; i < node->operand_count; i++) all |= operands[i];
  if (!updates_in_place(node)) all &= ~PROBED;
  if (stk_is_target(node, "stoker.all_reduce") || stk_is_target(node, "stoker.all_gather")) all = 0;
  if (stk_is_target(node, "stoker.infeed")) {
    s->met_infeed = true;
    all = OWN;
  }
  memset(results, all, (size_t)node->result_count);
  return results;
}

static traits *flow(search *s, const stk_region *region, const traits *params) {
  traits *results = STK_NEW(&s->arena, traits, region->results.count);
  s->budget -= region->value_count + 1;
  if (s->budget < 0) return results;
  traits *values = STK_NEW(&s->arena, traits, region->value_count);
  for (int i = 0; i < region->params.count; i++) values[region->params.items[i]->id] = params[i];
  for (int n = 0; n < region->nodes.count; n++) {
    const stk_node *node = region->nodes.items[n];
    traits *operands = STK_NEW(&s->arena, traits, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) operands[i] = values[node->operands[i]->id];
    const traits *made = flow_through(s, node, operands);
    for (int i = 0; i < node->result_count; i++) values[node->results[i].id] = made[i];
  }
  for (int i = 0; i < region->results.count; i++) results[i] = values[region->results.items[i]->id];
  return results;
}

static bool updates_a_parameter(search *s, int result) {
  stk_shape shape = s->main->results.items[result]->shape;
  for (int p = 0; shape.rank && p < s->main->params.count; p++)
    if (stk_shape_equal(shape, s->main->params.items[p]->shape) &&
        is_update_of(s, s->main, result, p))
      return true;
  return false;
}

static stk_status find_loss(void *context) {
  search *s = context;
  const traits *results = flow(s, s->main, STK_NEW(&s->arena, traits, s->main->params.count));
  for (int i = 0; i < s->main->results.count; i++)
    if (results[i] & GATHERS || (results[i] & OWN && updates_a_parameter(s, i)))
      return stk_fail(
          STK_INVALID_ARGUMENT,
          "each replica updates result %d, %s, from its own elements, and a run returns "
          "only the first replica's: wrap the optimiser in replicas.averaging, and pass "
          "totals and statistics through cross_replica_sum or cross_replica_mean",
          i, stk_shape_format(s->main->results.items[i]->shape).text);
  return STK_OK;
}

stk_status stk_check_no_update_is_lost(const stk_region *main) {
  enum { MOST_VISITS = 1 << 22 };
  search s = {.budget = MOST_VISITS, .main = main};
  stk_status status = stk_arena_try(&s.arena, find_loss, &s);
  stk_arena_free(&s.arena);
  return status;
}
