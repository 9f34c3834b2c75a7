#include "data/plan/map_fn.h"

#include "base/util.h"
#include "data/plan/sources.h"

#define AS_ADDRESS(name) &stk_##name##_op,
static const stk_map_op *const ops[] = {STK_MAP_OPS(AS_ADDRESS)};

static const stk_map_op *find_op(const char *name) {
  for (size_t i = 0; i < STK_COUNT_OF(ops); i++)
    if (strcmp(ops[i]->name, name) == 0) return ops[i];
  return NULL;
}

static void destroy_function(stk_ref *ref) {
  stk_map_fn *function = (stk_map_fn *)ref;
  for (int i = 0; i < function->node_count; i++) {
    stk_map_node *node = &function->nodes[i];
    if (node->state) node->op->free_state(node->state);
    stk_release(node->settings);
    stk_release(node->attached.bodies[0]);
    stk_release(node->attached.bodies[1]);
    stk_release(node->attached.callback);
    stk_free(node->operands);
  }
  stk_free(function->nodes);
  stk_free(function->results);
  stk_free(function->last_users);
  stk_free(function);
}

stk_status stk_map_fn_create(int param_count, stk_map_fn **out) {
  stk_map_fn *function = *out = stk_calloc(1, sizeof *function);
  if (!function) return stk_out_of_memory();
  stk_ref_init(&function->ref, destroy_function);
  function->param_count = function->value_count = (int)stk_max(param_count, 0);
  return STK_OK;
}

static stk_status copy_values(const stk_map_fn *function, const int *values, int count, int **out) {
  *out = stk_calloc((size_t)count, sizeof **out);
  if (!*out) return stk_out_of_memory();
  for (int i = 0; i < count; i++) {
    if (values[i] < 0 || values[i] >= function->value_count)
      return stk_fail(STK_INVALID_ARGUMENT, "value %d is not defined", values[i]);
    (*out)[i] = values[i];
  }
  return STK_OK;
}

static bool count_fits(int count, int wanted) {
  return wanted == STK_ANY_COUNT ? count > 0 : count == wanted;
}

static unsigned traits_of(const stk_map_node *node) {
  unsigned traits = node->op->traits & ~(unsigned)STK_MAP_REPEATS;
  if (node->op == &stk_read_file_op) traits |= STK_MAP_READS_FILES;
  for (int i = 0; i < 2; i++)
    if (node->attached.bodies[i]) traits |= node->attached.bodies[i]->traits;
  return traits;
}

stk_status stk_map_fn_add(stk_map_fn *function, const char *op, stk_settings *settings,
                          stk_map_attachments attached, const int *operands, int operand_count,
                          int result_count) {
  const stk_map_op *found = find_op(op);
  if (!found) return stk_fail(STK_INVALID_ARGUMENT, "there is no op \"%s\"", op);
  if (!count_fits(operand_count, found->operands) || !count_fits(result_count, found->results))
    return stk_fail(STK_INVALID_ARGUMENT, "%s cannot have %d operands and %d results", op,
                    operand_count, result_count);
  stk_map_node *nodes =
      stk_realloc(function->nodes, (size_t)(function->node_count + 1) * sizeof *nodes);
  if (!nodes) return stk_out_of_memory();
  function->nodes = nodes;
  stk_map_node *node = &nodes[function->node_count++];
  *node = (stk_map_node){.op = found,
                         .settings = stk_retain(settings),
                         .operand_count = operand_count,
                         .result_count = result_count,
                         .first_result = function->value_count};
  node->attached =
      (stk_map_attachments){{stk_retain(attached.bodies[0]), stk_retain(attached.bodies[1])},
                            stk_retain(attached.callback)};
  function->traits |= traits_of(node);
  STK_TRY(copy_values(function, operands, operand_count, &node->operands));
  function->value_count += result_count;
  function->most_operands = (int)stk_max(function->most_operands, operand_count);
  return found->prepare ? stk_annotate(found->prepare(node), "%s", op) : STK_OK;
}

stk_status stk_map_fn_finish(stk_map_fn *function, const int *results, int result_count) {
  function->result_count = result_count;
  STK_TRY(copy_values(function, results, result_count, &function->results));
  int *last = function->last_users = stk_calloc((size_t)function->value_count, sizeof *last);
  if (!last) return stk_out_of_memory();
  for (int i = 0; i < function->node_count; i++)
    for (int j = 0; j < function->nodes[i].operand_count; j++)
      last[function->nodes[i].operands[j]] = i;
  for (int i = 0; i < result_count; i++) last[results[i]] = function->node_count;
  return STK_OK;
}

/* The memory of one application. */
typedef struct {
  stk_column *values;
  stk_column *copies; /* for each operand of the current node, if it needs one */
  const stk_column **operands;
} frame;

/* An op that is given the same for every element runs once, and its results are repeated. */
static stk_status run_node(stk_map_call call, frame at) {
  const stk_map_node *node = call.node;
  int64_t count = call.count;
  bool once = !traits_of(node);
  for (int i = 0; i < node->operand_count; i++) {
    at.operands[i] = &at.values[node->operands[i]];
    once &= stk_column_is_repeated(at.operands[i]);
  }
  if (once) call.count = 1;
  for (int i = 0; i < node->operand_count && !(node->op->traits & STK_MAP_REPEATS); i++) {
    if (!stk_column_is_repeated(at.operands[i])) continue;
    STK_TRY(stk_column_append(&at.copies[i], at.operands[i], 0, call.count));
    at.operands[i] = &at.copies[i];
  }
  for (int i = 0; i < node->result_count; i++) call.results[i].expected = call.count;
  if (node->op == &stk_read_file_op) stk_sources_note(stk_sources_current(), at.operands[0]);
  STK_TRY(node->op->run(&call));
  for (int i = 0; once && i < node->result_count; i++) stk_column_repeat(&call.results[i], count);
  return STK_OK;
}

static stk_status run_nodes(const stk_map_fn *function, stk_map_call call, frame at) {
  call.operands = at.operands;
  for (int i = 0; i < function->node_count; i++) {
    const stk_map_node *node = call.node = &function->nodes[i];
    call.results = &at.values[node->first_result];
    *call.culprit = (stk_culprit){0};
    stk_status status = run_node(call, at);
    if (status) return stk_annotate(status, "%s", node->op->name);
    for (int j = 0; j < node->operand_count; j++) {
      if (at.copies[j].chunk) stk_column_free(&at.copies[j]);
      if (function->last_users[node->operands[j]] == i)
        stk_column_free(&at.values[node->operands[j]]);
    }
  }
  return STK_OK;
}

stk_status stk_map_fn_apply(const stk_map_fn *function, const stk_map_call *call) {
  size_t most = (size_t)function->most_operands;
  size_t columns = (size_t)function->value_count + most;
  stk_column *values = stk_calloc(1, columns * sizeof *values + most * sizeof(stk_column *));
  if (!values) return stk_out_of_memory();
  for (int i = 0; i < function->param_count; i++)
    values[i] = stk_column_slice(call->operands[i], 0, call->count);
  frame at = {values, values + function->value_count, (const stk_column **)(values + columns)};
  stk_status status = run_nodes(function, *call, at);
  for (int i = 0; !status && i < function->result_count; i++)
    call->results[i] = stk_column_slice(&values[function->results[i]], 0, call->count);
  for (size_t i = 0; i < columns; i++)
    if (values[i].chunk) stk_column_free(&values[i]);
  stk_free(values);
  return status;
}

/* A block has no repeated columns. */
static stk_status spell_out(stk_column *column) {
  if (!stk_column_is_repeated(column)) return STK_OK;
  stk_column repeated = *column;
  *column = (stk_column){0};
  stk_status status = stk_column_append(column, &repeated, 0, repeated.count);
  stk_column_free(&repeated);
  return status;
}

static stk_status fill_block(stk_map_fn *function, stk_block *input, int64_t first,
                             stk_map_call call, stk_block *out) {
  size_t width = (size_t)input->width;
  stk_column *params = stk_malloc(width * (sizeof *params + sizeof(stk_column *)));
  if (!params) return stk_out_of_memory();
  const stk_column **operands = (const stk_column **)(params + width);
  for (size_t i = 0; i < width; i++) {
    params[i] = stk_column_slice(&input->columns[i], first, call.count);
    operands[i] = &params[i];
  }
  call.operands = operands;
  call.results = out->columns;
  stk_status status = stk_map_fn_apply(function, &call);
  for (size_t i = 0; i < width; i++) stk_column_free(&params[i]);
  stk_free(params);
  STK_TRY(status);
  for (int i = 0; i < out->width; i++) STK_TRY(spell_out(&out->columns[i]));
  out->columns[out->width] = stk_column_slice(&input->columns[input->width], first, call.count);
  for (int64_t i = 0; i < call.pins->count; i++)
    STK_TRY(stk_block_pin_strings(out, call.pins->items[i]));
  STK_TRY(stk_block_pin_strings(out, function));
  return stk_block_pin_strings(out, input);
}

stk_status stk_map_fn_run(stk_map_fn *function, stk_block *input, int64_t first, int64_t count,
                          stk_map_place place, stk_block **out, stk_culprit *culprit) {
  *out = NULL;
  *culprit = (stk_culprit){0};
  if (input->width != function->param_count)
    return stk_fail(STK_INVALID_ARGUMENT, "the function takes %d tensors, and an element has %d",
                    function->param_count, input->width);
  STK_TRY(stk_block_create(function->result_count, 0, out));
  stk_pins pins = {0};
  stk_map_call call = {.count = count, .pins = &pins, .culprit = culprit, .place = place};
  stk_status status = stk_block_seal(out, count, fill_block(function, input, first, call, *out));
  stk_pins_free(&pins);
  return status;
}
