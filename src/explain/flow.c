/* From nested regions to one list of ops, whose tensors know their users. */
#include <math.h>

#include "explain/model.h"

/* Keeps the products of nested trip counts finite. */
static const double MOST_RUNS = 1e30;

typedef struct {
  stk_flow *flow;
  const stk_plan *plan; /* of the region, which knows its loops' trips; may be NULL */
  double runs;
} scope;

bool stk_flow_calls(const stk_flow_op *op, const char *target) {
  if (!stk_flow_is(op, STK_OP_CUSTOM_CALL)) return false;
  stk_bytes name = stk_node_bytes(op->node, STK_ATTR_CALL_TARGET_NAME);
  return name.size == strlen(target) && memcmp(name.data, target, name.size) == 0;
}

static stk_flow_tensor *new_tensor(stk_flow *flow, stk_shape shape, stk_flow_op *maker) {
  stk_flow_tensor *tensor = STK_NEW(flow->arena, stk_flow_tensor, 1);
  *tensor = (stk_flow_tensor){.shape = shape, .maker = maker, .argument = -1};
  STK_PUSH(flow->arena, flow->tensors, tensor);
  if (maker) STK_PUSH(flow->arena, maker->out, tensor);
  return tensor;
}

static stk_flow_op *new_op(const scope *s, const stk_node *node) {
  stk_flow_op *op = STK_NEW(s->flow->arena, stk_flow_op, 1);
  *op = (stk_flow_op){.node = node, .index = s->flow->ops.count, .runs = s->runs, .padding = 1};
  STK_PUSH(s->flow->arena, s->flow->ops, op);
  return op;
}

static void use(stk_flow *flow, stk_flow_op *op, stk_flow_tensor *tensor) {
  STK_PUSH(flow->arena, op->in, tensor);
  if (!tensor->users.count || tensor->users.items[tensor->users.count - 1] != op)
    STK_PUSH(flow->arena, tensor->users, op);
}

/* Lets a tensor that was computed from op number `since` on lie in another's memory. */
static void overwrite(stk_flow_tensor *tensor, stk_flow_tensor *old, int since) {
  tensor = stk_flow_home(tensor);
  old = stk_flow_home(old);
  if (tensor != old && tensor->maker && tensor->maker->index >= since) tensor->home = old;
}

static const stk_call_step *find_call(const stk_plan *plan, const stk_node *node) {
  for (int b = 0; plan && b < plan->bands.count; b++) {
    const stk_steps *steps = &plan->bands.items[b].steps;
    for (int i = 0; i < steps->count; i++)
      if (steps->items[i]->node == node && stk_step_has_plans(steps->items[i]))
        return steps->items[i]->call;
  }
  return NULL;
}

static stk_flow_tensor **trace(const scope *s, const stk_region *region, stk_flow_tensor **args);

static stk_flow_tensor **trace_while(const scope *s, stk_flow_op *start) {
  const stk_node *node = start->node;
  const stk_region *body = node->regions.items[1];
  stk_flow_tensor **state = STK_NEW(s->flow->arena, stk_flow_tensor *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++)
    state[i] = body->results.items[i] == body->params.items[i]
                   ? stk_flow_in(start, i)
                   : new_tensor(s->flow, node->results[i].shape, start);
  const stk_call_step *call = find_call(s->plan, node);
  bool is_counted = call && call->trips >= 0;
  s->flow->unknown_loops += !is_counted;
  double runs = fmin(MOST_RUNS, s->runs * (is_counted ? (double)call->trips : 1));
  trace(&(scope){s->flow, call ? call->plans[0] : NULL, runs}, node->regions.items[0], state);
  stk_flow_tensor **next =
      trace(&(scope){s->flow, call ? call->plans[1] : NULL, runs}, body, state);
  stk_flow_op *end = new_op(s, node);
  for (int i = 0; i < node->operand_count; i++) {
    use(s->flow, end, state[i]);
    use(s->flow, end, next[i]);
    overwrite(next[i], state[i], start->index + 1);
  }
  return state;
}

static stk_flow_tensor **trace_case(const scope *s, stk_flow_op *start) {
  const stk_node *node = start->node;
  const stk_call_step *call = find_call(s->plan, node);
  int count = node->regions.count;
  stk_flow_tensor **args = STK_NEW(s->flow->arena, stk_flow_tensor *, start->in.count);
  for (int i = 1; i < start->in.count; i++) args[i - 1] = stk_flow_in(start, i);
  stk_flow_tensor ***results = STK_NEW(s->flow->arena, stk_flow_tensor **, count);
  for (int r = 0; r < count; r++)
    results[r] = trace(&(scope){s->flow, call ? call->plans[r] : NULL, s->runs / count},
                       node->regions.items[r], args);
  stk_flow_op *end = new_op(s, node);
  for (int i = 0; i < node->result_count; i++) {
    stk_flow_tensor *result = new_tensor(s->flow, node->results[i].shape, end);
    for (int r = 0; r < count; r++) {
      use(s->flow, end, results[r][i]);
      overwrite(results[r][i], result, start->index);
    }
  }
  return end->out.items;
}

static stk_flow_tensor **trace_node(const scope *s, stk_flow_op *op) {
  if (stk_flow_is(op, STK_OP_WHILE)) return trace_while(s, op);
  if (stk_flow_is(op, STK_OP_CASE)) return trace_case(s, op);
  if (stk_flow_is(op, STK_OP_OPTIMIZATION_BARRIER)) return op->in.items;
  for (int i = 0; i < op->node->result_count; i++)
    new_tensor(s->flow, op->node->results[i].shape, op);
  return op->out.items;
}

static stk_flow_tensor **trace(const scope *s, const stk_region *region, stk_flow_tensor **args) {
  stk_flow_tensor **values = STK_NEW(s->flow->arena, stk_flow_tensor *, region->value_count);
  for (int i = 0; i < region->params.count; i++) values[region->params.items[i]->id] = args[i];
  for (int n = 0; n < region->nodes.count; n++) {
    const stk_node *node = region->nodes.items[n];
    stk_flow_op *op = new_op(s, node);
    for (int i = 0; i < node->operand_count; i++) use(s->flow, op, values[node->operands[i]->id]);
    stk_flow_tensor **made = trace_node(s, op);
    for (int i = 0; i < node->result_count; i++) values[node->results[i].id] = made[i];
  }
  stk_flow_tensor **results = STK_NEW(s->flow->arena, stk_flow_tensor *, region->results.count);
  for (int i = 0; i < region->results.count; i++) results[i] = values[region->results.items[i]->id];
  return results;
}

static void update_in_place(const stk_flow_op *op, stk_flow_tensor *old, stk_flow_tensor *updated) {
  const stk_flow_tensor *home = stk_flow_home(old);
  bool is_last_use = old->users.items[old->users.count - 1] == op && !old->is_result;
  if (is_last_use && (home->maker || home->is_donated)) overwrite(updated, old, op->index);
}

/* Loops, scatters and updates of slices take over the operands that die in them. */
static void reuse_operands(const stk_flow_op *op) {
  if (stk_flow_is(op, STK_OP_SCATTER) || stk_flow_is(op, STK_OP_DYNAMIC_UPDATE_SLICE))
    update_in_place(op, stk_flow_in(op, 0), stk_flow_out(op));
  if (!stk_flow_is(op, STK_OP_WHILE)) return;
  const stk_region *body = op->node->regions.items[1];
  for (int i = 0, state = 0; state < op->out.count; i++) {
    if (body->results.items[i] == body->params.items[i]) continue;
    stk_flow_tensor *updated = op->out.items[state++];
    if (!stk_flow_in(op, i)->maker) update_in_place(op, stk_flow_in(op, i), updated);
  }
}

stk_status stk_trace_flow(const stk_program *program, stk_flow *flow) {
  stk_graph *graph = program->graph;
  stk_region *region = program->simplified;
  if (!region)
    STK_TRY(
        stk_simplify(&(stk_compiler){.graph = graph, .arena = flow->arena}, graph->main, &region));
  stk_flow_tensor **args = STK_NEW(flow->arena, stk_flow_tensor *, region->params.count);
  for (int i = 0; i < region->params.count; i++) {
    args[i] = new_tensor(flow, region->params.items[i]->shape, NULL);
    args[i]->argument = i;
  }
  stk_flow_tensor **results = trace(&(scope){flow, program->plan, 1}, region, args);
  for (int i = 0; i < region->results.count; i++) {
    int donor = graph->result_donors ? graph->result_donors[i] : -1;
    results[i]->is_result = true;
    if (donor < 0) continue;
    args[donor]->is_donated = true;
    overwrite(results[i], args[donor], 0);
  }
  for (int i = 0; i < flow->ops.count; i++) reuse_operands(flow->ops.items[i]);
  return STK_OK;
}
