/* Whole functions: a while loop with the loops and branches inside it, or a single step. */
#include "base/util.h"
#include "codegen/x86/scalar/trace.h"

enum { CONDITION, BODY, MOST_OPS = 30000 };

/* What the trace keeps of a while or a case from one attempt to the next. */
typedef struct call_site {
  const stk_step *step;
  tensor **operands, **results;
  trace_scope *scopes;
  int64_t *increments; /* by operand: what each trip adds to it, or 0 */
  STK_LIST(struct call_site *) inner;
} call_site;

static call_site *new_site(tracer *t, const stk_step *step, int64_t scratch) {
  stk_arena *arena = t->code.arena;
  const stk_call_step *call = step->call;
  call_site *site = STK_NEW(arena, call_site, 1);
  *site = (call_site){step, STK_NEW(arena, tensor *, call->operand_count),
                      STK_NEW(arena, tensor *, call->result_count + 1),
                      STK_NEW(arena, trace_scope, step->node->regions.count),
                      .increments = STK_NEW(arena, int64_t, call->operand_count)};
  for (int r = 0; r < step->node->regions.count; r++)
    site->scopes[r] = (trace_scope){site->operands + (step->kind == STK_STEP_CASE), site->results,
                                    STK_NEW(arena, tensor *, call->plans[r]->buffers.count),
                                    .workspace = scratch + call->plan_offsets[r]};
  /* A loop's body leaves its results in its arguments, so the only result is the condition's. */
  if (step->kind == STK_STEP_WHILE)
    site->results[0] = trace_new_tensor(t, STK_BOOL, 1, t->stack, CONDITION_OFFSET);
  return site;
}

static call_site *inner_site(tracer *t, call_site *outer, const trace_scope *scope,
                             const stk_band *band) {
  const stk_step *step = band->steps.items[0];
  for (int i = 0; i < outer->inner.count; i++)
    if (outer->inner.items[i]->step == step) return outer->inner.items[i];
  call_site *site = new_site(t, step, scope->workspace + band->offset + band->scratch_offset);
  for (int i = 0; i < step->call->operand_count; i++)
    site->operands[i] = trace_tensor(t, scope, band, step->call->operands[i]);
  for (int i = 0; step->kind == STK_STEP_CASE && i < step->call->result_count; i++)
    site->results[i] = trace_tensor(t, scope, band, step->call->results[i]);
  STK_PUSH(t->code.arena, outer->inner, site);
  return site;
}

static void trace_while(tracer *t, call_site *site, bool hoists);
static void trace_case(tracer *t, call_site *site);

static void trace_bands(tracer *t, call_site *site, int which, int first, int end) {
  const trace_scope *scope = &site->scopes[which];
  for (int b = first; b < end; b++) {
    const stk_band *band = &site->step->call->plans[which]->bands.items[b];
    for (int s = 0; s < band->steps.count && !t->code.failed; s++) {
      const stk_step *step = band->steps.items[s];
      if (step->kind == STK_STEP_WHILE)
        trace_while(t, inner_site(t, site, scope, band), true);
      else if (step->kind == STK_STEP_CASE)
        trace_case(t, inner_site(t, site, scope, band));
      else
        trace_step(t, scope, band, step);
      t->code.failed |= t->code.ops.count > MOST_OPS;
    }
  }
}

static void trace_plan(tracer *t, call_site *site, int which) {
  const stk_plan *plan = site->step->call->plans[which];
  trace_bands(t, site, which, plan->hoisted_bands, plan->bands.count);
}

/* ---- The values that cross jumps ---- */

static const tensor *carried(const call_site *site, int i) {
  const tensor *x = site->step->kind == STK_STEP_CASE ? site->results[i] : site->operands[i];
  return site->step->call->results[i] && x->values ? x : NULL;
}

static void move_carried(tracer *t, const call_site *site, int label) {
  for (int i = 0, param = 0; i < site->step->call->result_count; i++)
    for (int64_t e = 0; carried(site, i) && e < carried(site, i)->elements; e++)
      scalar_move(&t->code, label, param++, trace_get(t, carried(site, i), e));
}

static void place_label(tracer *t, const call_site *site, int label) {
  scalar_place_label(&t->code, label);
  for (int i = 0; i < site->step->call->result_count; i++)
    for (int64_t e = 0; carried(site, i) && e < carried(site, i)->elements; e++)
      carried(site, i)->values[e] = scalar_param(&t->code, carried(site, i)->dtype);
}

static void jump(tracer *t, const call_site *site, int label) {
  move_carried(t, site, label);
  scalar_jump(&t->code, label);
}

/* ---- Loops ---- */

static scalar leave_unless_condition(tracer *t, call_site *site, int way_out) {
  trace_plan(t, site, CONDITION);
  scalar condition = trace_get(t, site->results[0], 0);
  move_carried(t, site, way_out);
  scalar_branch_unless(&t->code, condition, way_out);
  return condition;
}

/* The counter that an operand may be, which a loop of known trips keeps within bounds; or 0. */
static scalar counter(const call_site *site, int i) {
  const tensor *x = carried(site, i);
  const stk_call_step *call = site->step->call;
  return x && x->elements == 1 && x->dtype <= STK_U64 && call->starts[i] && call->trips > 0
             ? x->values[0]
             : 0;
}

static void bound_counter(tracer *t, const call_site *site, int i) {
  const stk_call_step *call = site->step->call;
  const stk_instr *start = stk_expr_value(call->starts[i]);
  scalar first = scalar_constant(&t->code, start->dtype, start->bits);
  int64_t from = scalar_at(&t->code, first)->range.lowest, to = 0;
  scalar_range *range = &scalar_at(&t->code, counter(site, i))->range;
  if (!__builtin_mul_overflow(site->increments[i], call->trips, &to) &&
      !__builtin_add_overflow(from, to, &to) && to >= range->lowest && to <= range->highest)
    *range = (scalar_range){stk_min(from, to), stk_max(from, to)};
}

static int64_t increment(const scalar_code *c, scalar before, scalar after, stk_dtype dtype) {
  const scalar_op *op = scalar_at(c, after);
  if (op->kind == SCALAR_EXTEND && op->dtype == dtype) op = scalar_at(c, op->args[0]);
  bool adds = op->kind == SCALAR_INTEGER && op->opcode == X86_ADD && op->size == 8 &&
              op->args[0] == before && scalar_is_constant(c, op->args[1]);
  return adds ? (int64_t)scalar_at(c, op->args[1])->bits : 0;
}

static void trace_while(tracer *t, call_site *site, bool hoists) {
  scalar_code *c = &t->code;
  const stk_call_step *call = site->step->call;
  int top = scalar_new_label(c), way_out = scalar_new_label(c);
  scalar first = c->ops.count;
  if (hoists && call->plans[BODY]->hoisted_bands) {
    if (call->trips <= 0) leave_unless_condition(t, site, way_out);
    trace_bands(t, site, BODY, 0, call->plans[BODY]->hoisted_bands);
  }
  jump(t, site, top);
  place_label(t, site, top);
  scalar *counters = STK_NEW(c->arena, scalar, call->operand_count);
  for (int i = 0; i < call->operand_count; i++) {
    counters[i] = counter(site, i);
    if (counters[i] && site->increments[i]) bound_counter(t, site, i);
  }
  scalar_assume(c, leave_unless_condition(t, site, way_out), c->labels.items[top]);
  trace_plan(t, site, BODY);
  for (int i = 0; i < call->operand_count; i++) {
    if (!counters[i] || !counter(site, i) || site->increments[i]) continue;
    site->increments[i] = increment(c, counters[i], counter(site, i), site->operands[i]->dtype);
    t->outdated |= site->increments[i] != 0;
  }
  scalar_add(c, (scalar_op){SCALAR_POLL, .args = {t->services}});
  jump(t, site, top);
  scalar_hide(c, first);
  place_label(t, site, way_out);
}

/* A result may be an operand too, so each branch must start from the same values. */
static scalar *remember_values(tracer *t, const tensor *x) {
  return x ? stk_arena_copy(t->code.arena, x->values, (size_t)x->elements, sizeof(scalar)) : NULL;
}

/* An index out of range takes the last branch. */
static void trace_case(tracer *t, call_site *site) {
  scalar_code *c = &t->code;
  scalar index = trace_get(t, site->operands[0], 0);
  int joined = scalar_new_label(c), last = site->step->node->regions.count - 1;
  int results = site->step->call->result_count;
  scalar **before = STK_NEW(c->arena, scalar *, results);
  for (int i = 0; i < results; i++) before[i] = remember_values(t, carried(site, i));
  for (int r = 0; r <= last; r++) {
    for (int i = 0; i < results; i++)
      if (carried(site, i))
        memcpy(carried(site, i)->values, before[i],
               (size_t)carried(site, i)->elements * sizeof(scalar));
    int next = scalar_new_label(c);
    scalar first = c->ops.count;
    if (r < last)
      scalar_branch_unless(c, scalar_compare(c, X86_EQUAL, index, scalar_number(c, r)), next);
    trace_plan(t, site, r);
    jump(t, site, joined);
    scalar_hide(c, first);
    if (r < last) scalar_place_label(c, next);
  }
  place_label(t, site, joined);
}

/* ---- Functions ---- */

static tracer *new_tracer(const x86_assembler *a, const stk_codegen *codegen, scalar given[3]) {
  static const int registers[] = {RDI, RSI, RDX};
  tracer *t = STK_NEW(a->arena, tracer, 1);
  t->code.arena = a->arena;
  t->code.vector_bytes = codegen->kernels->isa == STK_ISA_AVX512 ? 64 : 32;
  t->code.stack_bytes = TABLES_OFFSET;
  for (int i = 0; i < 3; i++)
    given[i] = scalar_add(&t->code, (scalar_op){SCALAR_GIVEN, .immediate = registers[i]});
  t->workspace = given[2];
  t->stack = scalar_add(&t->code, (scalar_op){.kind = SCALAR_STACK});
  return t;
}

static tensor *tensor_through(tracer *t, const stk_buffer *buffer, scalar table, int64_t offset) {
  return trace_new_tensor(t, buffer->dtype, buffer->elements,
                          scalar_load(&t->code, STK_I64, table, offset), 0);
}

bool x86_tiny_step(x86_assembler *a, const stk_codegen *codegen, const stk_band *band,
                   const stk_step *step) {
  scalar given[3];
  tracer *t = new_tracer(a, codegen, given);
  trace_scope scope = {.own = STK_NEW(a->arena, tensor *, step->uses.count), .only_step = step};
  for (int u = 0; u < step->uses.count; u++) {
    const stk_buffer *buffer = step->uses.items[u].buffer;
    stk_place place = buffer->place;
    if (place.home == STK_IN_ARGUMENT || place.home == STK_IN_RESULT)
      scope.own[u] =
          tensor_through(t, buffer, given[place.home == STK_IN_RESULT], place.offset * 8);
    else
      scope.own[u] = trace_planned_tensor(t, 0, band, buffer);
  }
  trace_step(t, &scope, band, step);
  return scalar_encode(a, &t->code);
}

/* The runtime has run the hoisted bands, whose results therefore come from memory. */
static void take_outside_tensors(tracer *t, call_site *site, scalar state) {
  const stk_call_step *call = site->step->call;
  for (int i = 0; i < call->operand_count; i++) {
    const stk_buffer *buffer = call->operands[i];
    site->operands[i] = buffer->place.home == STK_IN_PROGRAM
                            ? trace_planned_tensor(t, 0, NULL, buffer)
                            : tensor_through(t, buffer, state, (int64_t)i * 8);
    site->operands[i]->unchanging = !call->results[i];
  }
  const stk_plan *body = call->plans[BODY];
  for (const stk_band *band = body->bands.items; band < body->bands.items + body->hoisted_bands;
       band++)
    for (int s = 0; s < band->steps.count; s++)
      for (int u = 0; u < band->steps.items[s]->uses.count; u++)
        trace_tensor(t, &site->scopes[BODY], band, band->steps.items[s]->uses.items[u].buffer)
            ->unchanging = true;
}

bool x86_whole_while(x86_assembler *a, const stk_codegen *codegen, const stk_step *step,
                     const x86_blocks *blocks) {
  scalar given[3];
  tracer *t = new_tracer(a, codegen, given);
  t->services = given[1];
  t->blocks = blocks;
  t->holds_values = true;
  call_site *site = new_site(t, step, 0);
  take_outside_tensors(t, site, given[0]);
  int outside_tensors = t->tensors.count;
  scalar start = t->code.ops.count;
  do {
    t->outdated = false;
    scalar_truncate(&t->code, start);
    t->code.labels.count = 0;
    for (int i = 0; i < t->tensors.count; i++) {
      const tensor *x = t->tensors.items[i];
      if (x->values) memset(x->values, 0, (size_t)x->elements * sizeof *x->values);
      if (i < outside_tensors) trace_load_values(t, x);
    }
    trace_while(t, site, false);
  } while (t->outdated && !t->code.failed);
  for (int i = 0; i < step->call->operand_count; i++) trace_store_values(t, site->operands[i]);
  return !t->code.failed && scalar_encode(a, &t->code);
}
