/* Ops that run other code, or decide whether to go on. */
#include "data/columns/random.h"
#include "data/ops/support.h"

/* The columns for one application of a body. */
typedef struct {
  stk_map_fn *body;
  stk_column *params, *results;
} application;

static stk_status begin(stk_map_fn *body, application *out) {
  size_t params = (size_t)body->param_count, columns = params + (size_t)body->result_count;
  stk_column *memory = stk_calloc(1, columns * sizeof *memory + params * sizeof(stk_column *));
  if (!memory) return stk_out_of_memory();
  *out = (application){body, memory, memory + params};
  return STK_OK;
}

static stk_status apply(application self, stk_map_call call) {
  const stk_column **operands = (const stk_column **)(self.results + self.body->result_count);
  for (int i = 0; i < self.body->param_count; i++) operands[i] = &self.params[i];
  call.operands = operands;
  call.results = self.results;
  return stk_map_fn_apply(self.body, &call);
}

static void end(application self) {
  for (int i = 0; i < self.body->param_count + self.body->result_count; i++)
    stk_column_free(&self.params[i]);
  stk_free(self.params);
}

static stk_status expect_body(const stk_map_node *node, int index, int params) {
  const stk_map_fn *body = node->attached.bodies[index];
  if (body && body->param_count == params && body->result_count == node->result_count)
    return STK_OK;
  return STK_INVALID("needs a function of %d tensors that gives %d", params, node->result_count);
}

static stk_status prepare_cond(stk_map_node *node) {
  STK_TRY(expect_body(node, 0, node->operand_count - 1));
  return expect_body(node, 1, node->operand_count - 1);
}

static stk_status take_branch(stk_map_run run, bool holds) {
  const stk_map_call *call = run.call;
  application branch;
  STK_TRY(begin(call->node->attached.bodies[!holds], &branch));
  for (int i = 1; i < call->node->operand_count; i++)
    branch.params[i - 1] = stk_column_slice(call->operands[i], run.first, run.count);
  stk_map_call inner = *call;
  inner.count = run.count;
  inner.place.number += run.first;
  stk_status status = apply(branch, inner);
  call->culprit->element += run.first;
  for (int i = 0; !status && i < call->node->result_count; i++) {
    *call->culprit = (stk_culprit){.element = run.first};
    if (run.count == call->count)
      call->results[i] = stk_column_slice(&branch.results[i], 0, run.count);
    else
      status = stk_column_append(&call->results[i], &branch.results[i], 0, run.count);
  }
  end(branch);
  return status;
}

static stk_status run_cond(const stk_map_call *call) {
  for (stk_map_run run = {call, 0, 0}; run.first < call->count; run.first += run.count) {
    *call->culprit = (stk_culprit){.element = run.first};
    stk_shape shape = stk_run_shape(run, 0);
    if (shape.dtype != STK_BOOL || stk_shape_elements(shape) != 1)
      return STK_INVALID("a condition is one bool, not %s", STK_TEXT(shape));
    char holds = *(const char *)stk_run_at(run, 0, 0);
    run.count = 1;
    while (!call->operands[0]->extents && run.first + run.count < call->count &&
           *(const char *)stk_run_at(run, 0, run.count) == holds)
      run.count++;
    STK_TRY(take_branch(run, holds));
  }
  return STK_OK;
}

/* Runs the first body on the elements for which operand 0 holds, and the second on the others.
 * Both take the remaining operands. */
const stk_map_op stk_cond_op = {"cond", STK_ANY_COUNT, STK_ANY_COUNT,  prepare_cond,
                                NULL,   run_cond,      STK_MAP_REPEATS};

static stk_status prepare_map_rows(stk_map_node *node) {
  return expect_body(node, 0, node->operand_count);
}

static stk_status view_rows(stk_map_run run, int64_t rows, stk_column *params) {
  int64_t split = stk_run_int(run, "split", 1);
  for (int i = 0; i < run.call->node->operand_count; i++) {
    stk_shape shape = stk_run_shape(run, i);
    if (i < split) {
      if (!shape.rank || shape.dims[0] != rows)
        return STK_INVALID("%s does not have %" PRId64 " rows", STK_TEXT(shape), rows);
      shape = (stk_shape){shape.dtype, shape.rank - 1, shape.dims + 1};
    }
    STK_TRY(stk_column_view(run.call->operands[i], run.first, shape, rows, &params[i]));
    if (i >= split) stk_column_repeat(&params[i], rows);
  }
  return STK_OK;
}

static stk_status stack_rows(const stk_column *rows, stk_column *result) {
  stk_shape row = stk_column_shape(rows, 0);
  int64_t alike = stk_column_run(rows, 0), bytes = stk_shape_bytes(row);
  if (alike < rows->count)
    return STK_INVALID("row 0 gives %s, and row %" PRId64 " %s", STK_TEXT(row), alike,
                       STK_TEXT(stk_column_shape(rows, alike)));
  stk_sizes dims = {1, {rows->count}};
  stk_sizes_add(&dims, row.dims, row.rank);
  void *to = NULL;
  STK_TRY(stk_column_extend(result, stk_sizes_shape(row.dtype, &dims), 1, &to));
  for (int64_t i = 0; bytes && i < rows->count; i++)
    memcpy((char *)to + i * bytes, stk_column_at(rows, i), (size_t)bytes);
  return STK_OK;
}

static stk_status add_no_rows(stk_map_run run) {
  const stk_map_node *node = run.call->node;
  for (int i = 0; i < node->result_count; i++) {
    const stk_column *empty = stk_settings_find_nth(node->settings, "empty", i);
    if (!empty) return STK_INVALID("there are no rows, so the shape of the result is not known");
    STK_TRY(stk_column_append(&run.call->results[i], empty, 0, 1));
  }
  return STK_OK;
}

static stk_status map_rows(stk_map_run run) {
  const stk_map_call *call = run.call;
  stk_shape first = stk_run_shape(run, 0);
  if (!first.rank) return STK_INVALID("%s has no rows", STK_TEXT(first));
  if (!first.dims[0]) return add_no_rows(run);
  stk_culprit culprit = {0};
  uint64_t epoch = stk_random_bits(call->place.epoch, (uint64_t)(call->place.number + run.first));
  stk_map_call inner = {.count = first.dims[0],
                        .pins = call->pins,
                        .culprit = &culprit,
                        .place = {epoch, 0, call->place.entropy}};
  application body;
  STK_TRY(begin(call->node->attached.bodies[0], &body));
  stk_status status = view_rows(run, inner.count, body.params);
  if (!status) status = apply(body, inner);
  if (status) *call->culprit = (stk_culprit){run.first, culprit.element, inner.count};
  for (int i = 0; !status && i < call->node->result_count; i++)
    status = stack_rows(&body.results[i], &call->results[i]);
  end(body);
  return status;
}

static stk_status run_map_rows(const stk_map_call *call) {
  return stk_map_each_run(call, STK_EACH_ELEMENT, map_rows);
}

/* Runs the body on each row of the first `split` operands, and on all of the others.
 * Settings: split, and empty.i, result i for no rows. */
const stk_map_op stk_map_rows_op = {"map_rows", STK_ANY_COUNT, STK_ANY_COUNT,  prepare_map_rows,
                                    NULL,       run_map_rows,  STK_MAP_REPEATS};

static stk_status prepare_while_loop(stk_map_node *node) {
  const stk_map_fn *test = node->attached.bodies[0];
  if (!test || test->param_count != node->operand_count || test->result_count != 1 ||
      node->result_count > node->operand_count)
    return STK_INVALID("needs a condition on %d tensors", node->operand_count);
  return expect_body(node, 1, node->operand_count);
}

/* Nothing can interrupt a job, so a loop that never ends must be stopped here. */
enum { MOST_TURNS = 1 << 22 };

/* The loop's values are the body's parameters. */
static stk_status turn_until_done(application body, stk_map_call inner) {
  stk_map_fn *test = inner.node->attached.bodies[0];
  const stk_column **operands = (const stk_column **)(body.results + body.body->result_count);
  for (int i = 0; i < test->param_count; i++) operands[i] = &body.params[i];
  inner.operands = operands;
  for (;; inner.place.number++) {
    stk_column verdict = {0};
    inner.results = &verdict;
    STK_TRY(stk_map_fn_apply(test, &inner));
    stk_shape shape = stk_column_shape(&verdict, 0);
    int holds = shape.dtype == STK_BOOL && stk_shape_elements(shape) == 1
                    ? *(const unsigned char *)stk_column_at(&verdict, 0)
                    : -1;
    stk_column_free(&verdict);
    if (holds < 0) return STK_INVALID("a condition is one bool");
    if (!holds) return STK_OK;
    if (inner.place.number == MOST_TURNS)
      return STK_INVALID("the loop has not ended after %d turns", MOST_TURNS);
    STK_TRY(apply(body, inner));
    for (int i = 0; i < body.body->result_count; i++) {
      stk_column_free(&body.params[i]);
      body.params[i] = body.results[i];
      body.results[i] = (stk_column){0};
    }
  }
}

static stk_status loop(stk_map_run run) {
  const stk_map_call *call = run.call;
  uint64_t epoch = stk_random_bits(call->place.epoch, (uint64_t)(call->place.number + run.first));
  stk_map_call inner = {.node = call->node,
                        .count = 1,
                        .pins = call->pins,
                        .culprit = &(stk_culprit){0},
                        .place = {epoch, 0, call->place.entropy}};
  application body;
  STK_TRY(begin(call->node->attached.bodies[1], &body));
  for (int i = 0; i < call->node->operand_count; i++)
    body.params[i] = stk_column_slice(call->operands[i], run.first, 1);
  stk_status status = turn_until_done(body, inner);
  for (int i = 0; !status && i < call->node->result_count; i++)
    status = stk_column_append(&call->results[i], &body.params[i], 0, 1);
  end(body);
  return status;
}

static stk_status run_while_loop(const stk_map_call *call) {
  return stk_map_each_run(call, STK_EACH_ELEMENT, loop);
}

/* While the first body holds, the results of the second replace the first operands. Both take all
 * the operands. */
const stk_map_op stk_while_loop_op = {"while_loop",       STK_ANY_COUNT, STK_ANY_COUNT,
                                      prepare_while_loop, NULL,          run_while_loop,
                                      STK_MAP_REPEATS};

static stk_status call_host(stk_map_run run) {
  stk_map_callback *callback = run.call->node->attached.callback;
  return callback ? callback->run(callback, run.call, run.first) : STK_INVALID("needs a callback");
}

STK_DEFINE_OP(call_host, STK_ANY_COUNT, STK_ANY_COUNT, STK_EACH_ELEMENT,
              STK_MAP_BLOCKS | STK_MAP_CALLS_HOST);

static stk_status run_require(const stk_map_call *call) {
  for (stk_map_run run = {call, 0, 1}; run.first < call->count; run.first++) {
    STK_TRY(stk_run_expect(run, 1, STK_BOOL));
    if (!memchr(stk_run_at(run, 1, 0), 0, (size_t)stk_shape_elements(stk_run_shape(run, 1))))
      continue;
    stk_bytes message = stk_text_setting(call->node->settings, "_message");
    call->culprit->element = run.first;
    return STK_INVALID("%.*s", (int)message.size, message.data);
  }
  *call->results = stk_column_slice(call->operands[0], 0, call->count);
  return STK_OK;
}

/* Passes operand 0 on if all of operand 1 is true. Settings: _message. */
const stk_map_op stk_require_op = {"require", 2, 1, NULL, NULL, run_require, STK_MAP_REPEATS};
