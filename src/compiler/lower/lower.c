/* Walks a region, and decides which values are computed once and which again by each user. */
#include "compiler/lower/lowering.h"
#include "ir/parallel/pipeline.h"

static stk_rule *const rules[STK_OP_COUNT] = {
    [STK_OP_ADD] = stk_lower_sum,
    [STK_OP_BITCAST_CONVERT] = stk_lower_bitcast,
    [STK_OP_BROADCAST_IN_DIM] = stk_lower_broadcast,
    [STK_OP_CHOLESKY] = stk_lower_cholesky,
    [STK_OP_CONCATENATE] = stk_lower_concatenate,
    [STK_OP_CONSTANT] = stk_lower_constant,
    [STK_OP_CONVOLUTION] = stk_lower_convolution,
    [STK_OP_CUSTOM_CALL] = stk_lower_custom_call,
    [STK_OP_DOT_GENERAL] = stk_lower_dot,
    [STK_OP_DYNAMIC_SLICE] = stk_lower_dynamic_slice,
    [STK_OP_DYNAMIC_UPDATE_SLICE] = stk_lower_dynamic_update,
    [STK_OP_FFT] = stk_lower_fft,
    [STK_OP_GATHER] = stk_lower_gather,
    [STK_OP_IOTA] = stk_lower_iota,
    [STK_OP_PAD] = stk_lower_pad,
    [STK_OP_REDUCE] = stk_lower_reduce,
    [STK_OP_REDUCE_WINDOW] = stk_lower_reduce_window,
    [STK_OP_RESHAPE] = stk_lower_reshape,
    [STK_OP_REVERSE] = stk_lower_reverse,
    [STK_OP_RNG_BIT_GENERATOR] = stk_lower_random_bits,
    [STK_OP_SCATTER] = stk_lower_scatter,
    [STK_OP_SELECT_AND_SCATTER] = stk_lower_select_and_scatter,
    [STK_OP_SLICE] = stk_lower_slice,
    [STK_OP_SORT] = stk_lower_sort,
    [STK_OP_SUBTRACT] = stk_lower_sum,
    [STK_OP_TOP_K] = stk_lower_top_k,
    [STK_OP_TRANSPOSE] = stk_lower_transpose,
    [STK_OP_TRIANGULAR_SOLVE] = stk_lower_triangular_solve,
};

static void count_users(stk_lowering *l, const stk_region *region) {
  for (int n = 0; n < region->nodes.count; n++) {
    const stk_node *node = region->nodes.items[n];
    for (int i = 0; i < node->operand_count; i++) {
      stk_lowered *value = &l->values[node->operands[i]->id];
      value->user_count += value->last_user != node;
      value->last_user = node;
    }
  }
  for (int i = 0; i < region->results.count; i++) {
    stk_lowered *value = &l->values[region->results.items[i]->id];
    value->user_count++;
    value->last_user = NULL;
  }
}

/* A few cheap ops on one tensor cost less than writing their result out and reading it back. */
static bool is_worth_repeating(stk_expr e) {
  enum { MOST_CYCLES = 8 };
  int cycles = 0;
  int large_inputs = 0;
  for (int i = 0; i < e->instrs.count; i++) {
    const stk_instr *instr = &e->instrs.items[i];
    if (instr->kind == STK_APPLY) cycles += stk_instr_cost(instr);
    if (instr->kind == STK_LOAD)
      large_inputs += 2 * stk_access_elements(e, &instr->access) > stk_loop_elements(e);
  }
  return cycles <= MOST_CYCLES && large_inputs <= 1;
}

static void set_value(stk_lowering *l, const stk_value *value, stk_expr e) {
  enum { MOST_INSTRS = 32 }; /* keeps compile time linear; the pieces are merged again later */
  stk_lowered *lowered = &l->values[value->id];
  bool compute_now =
      e->instrs.count > MOST_INSTRS || (lowered->user_count > 1 && !is_worth_repeating(e));
  lowered->expr = compute_now ? stk_computed(l, e) : e;
}

static bool touches_empty_tensor(const stk_node *node) {
  bool skips_empty = node->op == STK_OP_CONCATENATE || node->op == STK_OP_PAD;
  for (int i = 0; !skips_empty && i < node->operand_count; i++)
    if (stk_shape_bytes(node->operands[i]->shape) == 0) return true;
  for (int i = 0; i < node->result_count; i++)
    if (stk_shape_bytes(node->results[i].shape) == 0) return true;
  return false;
}

static bool makes_nothing(const stk_node *node) {
  return node->result_count == 1 && stk_shape_elements(node->results[0].shape) == 0 &&
         node->op != STK_OP_CUSTOM_CALL && !stk_node_has_effects(node);
}

static bool lower_by_rule(stk_lowering *l) {
  const stk_node *node = l->node;
  if (makes_nothing(node)) {
    l->values[node->results[0].id].expr =
        stk_expr_buffer(l->arena, stk_new_buffer(l->draft, node->results[0].shape.dtype, 0));
    return true;
  }
  if (node->result_count == 0 || touches_empty_tensor(node)) return false;
  stk_rule *rule = rules[node->op];
  if (!rule && stk_ops[node->op].traits & STK_ELEMENTWISE) rule = stk_lower_elementwise;
  if (node->result_count > 1 && node->op == STK_OP_SCATTER) rule = NULL;
  stk_expr e = rule ? rule(l) : NULL;
  if (e) set_value(l, &node->results[node->result_count - 1], e);
  return e != NULL;
}

static void lower_node(stk_lowering *l) {
  const stk_node *node = l->node;
  if (node->op == STK_OP_WHILE) {
    stk_lower_while(l);
  } else if (node->op == STK_OP_CASE) {
    stk_lower_case(l);
  } else if (stk_is_pipeline(node)) {
    stk_lower_pipeline(l);
  } else if (node->op == STK_OP_OPTIMIZATION_BARRIER) {
    for (int i = 0; i < node->result_count; i++)
      l->values[node->results[i].id].expr = stk_computed(l, stk_operand(l, i).expr);
  } else if (!lower_by_rule(l)) {
    stk_lower_to_call(l);
  }
}

static stk_expr on_params(const stk_lowering *l, stk_expr known) {
  if (stk_expr_value(known)->kind == STK_CONSTANT) return known;
  stk_loop *e = stk_loop_join(l->arena, &known, 1, &(int){0});
  for (int i = 0; i < e->instrs.count; i++) {
    stk_access *access = &e->instrs.items[i].access;
    if (access->buffer) access->buffer = l->draft->params[access->buffer->place.offset];
  }
  return e;
}

static void lower_params(stk_lowering *l) {
  stk_draft *draft = l->draft;
  const stk_signature *signature = &draft->signature;
  const stk_region *region = signature->region;
  draft->params = STK_NEW(l->arena, stk_buffer *, region->params.count);
  for (int i = 0; i < region->params.count; i++) {
    const stk_value *param = region->params.items[i];
    stk_buffer *buffer =
        stk_new_buffer(draft, param->shape.dtype, stk_shape_elements(param->shape));
    buffer->place = (stk_place){.home = STK_IN_ARGUMENT, .offset = i};
    buffer->read_only = true;
    draft->params[i] = buffer;
    l->values[param->id].expr = stk_expr_buffer(l->arena, buffer);
    if (!signature->turned || !signature->turned[i]) continue;
    l->values[param->id].expr = stk_turn_back(l, l->values[param->id].expr, l->problems);
  }
  for (int i = 0; signature->known && i < region->params.count; i++)
    if (signature->known[i])
      l->values[region->params.items[i]->id].expr = on_params(l, signature->known[i]);
  for (int i = 0; signature->donors && i < region->results.count; i++) {
    int donor = signature->donors[i];
    if (donor >= 0 && region->results.items[i] != region->params.items[donor])
      draft->params[donor]->read_only = false;
  }
}

/* Each result gets a buffer of its own, or is its donor unchanged. */
static void lower_results(stk_lowering *l) {
  stk_draft *draft = l->draft;
  const stk_region *region = draft->signature.region;
  draft->results = STK_NEW(l->arena, stk_buffer *, region->results.count);
  for (int i = 0; i < region->results.count; i++) {
    const stk_value *value = region->results.items[i];
    int donor = draft->signature.donors ? draft->signature.donors[i] : -1;
    stk_expr e = l->values[value->id].expr;
    l->node = value->node;
    if (draft->signature.turned_results && draft->signature.turned_results[i])
      e = stk_turn(l, e, l->problems);
    stk_buffer *buffer = stk_expr_as_buffer(e);
    if (donor >= 0 && (value == region->params.items[donor] || buffer == draft->params[donor]))
      buffer = draft->params[donor];
    else if (!buffer || buffer->is_result || buffer->place.home != STK_IN_WORKSPACE)
      buffer = stk_copy(l, e);
    buffer->is_result = true;
    draft->results[i] = buffer;
  }
}

void stk_lower(stk_draft *draft) {
  const stk_region *region = draft->signature.region;
  stk_lowering l = {.draft = draft,
                    .arena = draft->arena,
                    .kernels = draft->compiler->kernels,
                    .values = STK_NEW(draft->arena, stk_lowered, region->value_count),
                    .effects = stk_new_buffer(draft, STK_TOKEN, 1),
                    .problems = draft->signature.problems};
  l.effects->is_result = true;
  count_users(&l, region);
  lower_params(&l);
  for (int n = 0; n < region->nodes.count; n++) {
    l.node = region->nodes.items[n];
    lower_node(&l);
  }
  lower_results(&l);
}
