/* Steps that hand whole buffers to other code: loops, pipelines, the host and the evaluator. */
#include "base/memory.h"
#include "compiler/lower/lowering.h"
#include "ir/custom_call.h"
#include "ir/parallel/pipeline.h"
#include "ir/targets.h"

stk_call_step *stk_new_call(stk_lowering *l) {
  const stk_node *node = l->node;
  stk_call_step *call = STK_NEW(l->arena, stk_call_step, 1);
  *call = (stk_call_step){
      .operands = STK_NEW(l->arena, stk_buffer *, node->operand_count),
      .results = STK_NEW(l->arena, stk_buffer *, node->result_count),
      .operand_count = node->operand_count,
      .result_count = node->result_count,
      .plans = STK_NEW(l->arena, stk_plan *, node->regions.count),
      .plan_offsets = STK_NEW(l->arena, int64_t, node->regions.count),
      .effects = stk_node_has_effects(node) ? l->effects : NULL,
  };
  return call;
}

static void pass_operands_and_results(stk_lowering *l, stk_call_step *call) {
  stk_custom_call custom;
  bool is_custom = stk_custom_call_read(l->node, &custom);
  for (int i = 0; i < call->operand_count; i++) {
    stk_expr operand = stk_operand(l, i).expr;
    /* A custom op updates a copy, which is elided if nothing reads the original afterwards. */
    if (is_custom && custom.aliases[i] >= 0)
      call->operands[i] = call->results[custom.aliases[i]] = stk_copy(l, operand);
    else
      call->operands[i] = stk_dense(l, operand);
  }
  for (int i = 0; i < call->result_count; i++) {
    const stk_value *result = &l->node->results[i];
    if (!call->results[i])
      call->results[i] =
          stk_new_buffer(l->draft, result->shape.dtype, stk_shape_elements(result->shape));
    l->values[result->id].expr = stk_expr_buffer(l->arena, call->results[i]);
  }
}

int64_t stk_address_table_bytes(const stk_call_step *call) {
  return stk_round_up((call->operand_count + call->result_count) * (int64_t)sizeof(void *),
                      STK_CACHE_LINE);
}

static bool is_infeed(const stk_node *node) {
  return node->op == STK_OP_CUSTOM_CALL && node->result_count > 0 &&
         strcmp((const char *)stk_node_bytes(node, STK_ATTR_CALL_TARGET_NAME).data,
                "stoker.infeed") == 0;
}

/* An element is read where the input engine made it. */
static void borrow_results(stk_plan *plan, stk_call_step *call) {
  call->borrows = true;
  for (int i = 0; i < call->result_count; i++) {
    call->results[i]->place = stk_new_loan_place(plan);
    call->results[i]->read_only = true;
  }
}

void stk_lower_to_call(stk_lowering *l) {
  stk_call_step *call = stk_new_call(l);
  pass_operands_and_results(l, call);
  if (is_infeed(l->node)) borrow_results(l->draft->plan, call);
  stk_emit(l, (stk_step){.kind = stk_is_served(l->node) ? STK_STEP_INVOKE : STK_STEP_EVALUATE,
                         .call = call,
                         .scratch_bytes = stk_address_table_bytes(call)});
}

/* Each task is cut for its unit's share of the tiles, and a unit's tasks share one workspace. */
void stk_lower_pipeline(stk_lowering *l) {
  stk_call_step *call = stk_new_call(l);
  pass_operands_and_results(l, call);
  stk_pipeline *pipeline = NULL;
  stk_status_free(stk_read_pipeline(l->arena, l->node, &pipeline)); /* it has been verified */
  call->pipeline = pipeline;
  stk_compiler *compiler = stk_arena_copy(l->arena, l->draft->compiler, 1, sizeof *compiler);
  compiler->machine.tiles = (int)stk_max(1, compiler->machine.tiles / pipeline->units);
  int64_t bytes = stk_address_table_bytes(call) + pipeline->bytes;
  for (int unit = 0; unit < pipeline->units; unit++) {
    int64_t largest = 0;
    for (int t = 0; t < pipeline->task_count; t++) {
      const stk_pipeline_task *task = &pipeline->tasks[t];
      if (task->unit != unit) continue;
      call->plans[t] =
          stk_make_plan(compiler, (stk_signature){.region = task->region, .donors = task->donors});
      call->plan_offsets[t] = bytes - stk_address_table_bytes(call);
      largest = stk_max(largest, call->plans[t]->workspace_bytes);
    }
    bytes += stk_round_up(largest, STK_CACHE_LINE);
  }
  stk_emit(l, (stk_step){.kind = STK_STEP_PIPELINE, .call = call, .scratch_bytes = bytes});
}

/* Gives each state a buffer, or tells the loop's plans its value. Returns the body to plan. */
static const stk_region *pass_states(stk_lowering *l, const stk_loop_counter *counter,
                                     stk_call_step *call, stk_expr *known, const bool *turned) {
  stk_buffer **stacks = STK_NEW(l->arena, stk_buffer *, call->operand_count);
  stk_expr *derived = STK_NEW(l->arena, stk_expr, call->operand_count);
  for (int i = 0; i < call->operand_count; i++) {
    stk_shape shape = l->node->operands[i]->shape;
    if (!(turned && turned[i]) && stk_loop_overwrites(l, counter, i))
      stacks[i] = stk_new_buffer(l->draft, shape.dtype, stk_shape_elements(shape));
  }
  const stk_region *body = stk_derive_stacks(l, stacks, derived);
  for (int i = 0; i < call->operand_count; i++) {
    stk_expr state = stk_operand(l, i).expr;
    int64_t problems = turned && turned[i] ? l->node->operands[i]->shape.dims[0] : 0;
    if (problems) state = stk_turn(l, state, problems);
    if (derived[i]) {
      call->operands[i] = stk_new_buffer(l->draft, STK_TOKEN, 1);
      state = derived[i];
    } else if (stk_state_is_invariant(l->node, i)) {
      known[i] = stk_constant_or_null(state) ? state : turned ? NULL : stk_from_other_states(l, i);
      call->operands[i] = known[i] ? stk_new_buffer(l->draft, STK_TOKEN, 1) : stk_dense(l, state);
    } else {
      call->operands[i] = call->results[i] = stacks[i] ? stacks[i] : stk_copy(l, state);
      state = stk_expr_buffer(l->arena, call->results[i]);
    }
    l->values[l->node->results[i].id].expr = problems ? stk_turn_back(l, state, problems) : state;
  }
  return body;
}

void stk_lower_while(stk_lowering *l) {
  const stk_region *condition = l->node->regions.items[0];
  stk_call_step *call = stk_new_call(l);
  stk_loop_counter counter = stk_find_counter(l);
  call->trips = counter.trips;
  stk_expr *known = STK_NEW(l->arena, stk_expr, call->operand_count);
  int64_t problems = 0;
  const bool *turned = stk_states_to_turn(l, &problems);
  const stk_region *body = pass_states(l, &counter, call, known, turned);
  int *donors = STK_NEW(l->arena, int, call->operand_count);
  call->starts = STK_NEW(l->arena, stk_expr, call->operand_count);
  for (int i = 0; i < call->operand_count; i++) {
    donors[i] = i;
    call->starts[i] = stk_constant_or_null(stk_operand(l, i).expr);
  }
  const stk_compiler *compiler = l->draft->compiler;
  call->plans[0] = stk_make_plan(
      compiler,
      (stk_signature){.region = condition, .known = known, .problems = problems, .turned = turned});
  call->plans[1] = stk_make_plan(
      compiler, (stk_signature){body, donors, known, .repeats = true, .problems = problems,
                                .turned = turned, .turned_results = turned});
  call->plan_offsets[0] = stk_address_table_bytes(call);
  call->plan_offsets[1] = call->plan_offsets[0] + call->plans[0]->workspace_bytes;
  stk_emit(l, (stk_step){.kind = STK_STEP_WHILE,
                         .call = call,
                         .scratch_bytes = call->plan_offsets[1] + call->plans[1]->workspace_bytes});
}
