#include "data/map_fn.h"

#include "base/util.h"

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
    stk_free(node->operands);
  }
  stk_free(function->nodes);
  stk_free(function->results);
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

stk_status stk_map_fn_add(stk_map_fn *function, const char *op, stk_settings *settings,
                          const int *operands, int operand_count, int result_count) {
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
  STK_TRY(copy_values(function, operands, operand_count, &node->operands));
  function->value_count += result_count;
  function->most_operands = (int)stk_max(function->most_operands, operand_count);
  return found->prepare ? stk_annotate(found->prepare(node), "%s", op) : STK_OK;
}

stk_status stk_map_fn_finish(stk_map_fn *function, const int *results, int result_count) {
  function->result_count = result_count;
  return copy_values(function, results, result_count, &function->results);
}

static stk_status run_nodes(const stk_map_fn *function, stk_block *values, int64_t count,
                            stk_culprit *culprit) {
  const stk_column **operands =
      (const stk_column **)stk_calloc((size_t)function->most_operands, sizeof(stk_column *));
  if (!operands) return stk_out_of_memory();
  stk_status status = STK_OK;
  for (int i = 0; i < function->node_count && !status; i++) {
    const stk_map_node *node = &function->nodes[i];
    for (int j = 0; j < node->operand_count; j++) operands[j] = &values->columns[node->operands[j]];
    *culprit = (stk_culprit){0};
    stk_map_call call = {node,          count,  operands, &values->columns[node->first_result],
                         &values->pins, culprit};
    status = stk_annotate(node->op->run(&call), "%s", node->op->name);
  }
  stk_free((void *)operands);
  return status;
}

static stk_status collect_results(stk_map_fn *function, const stk_block *values, stk_block *input,
                                  int64_t first, int64_t count, stk_block *out) {
  for (int i = 0; i < out->width; i++)
    out->columns[i] = stk_column_slice(&values->columns[function->results[i]], 0, count);
  out->columns[out->width] = stk_column_slice(&input->columns[input->width], first, count);
  for (int64_t i = 0; i < values->pins.count; i++)
    STK_TRY(stk_block_pin_strings(out, values->pins.items[i]));
  STK_TRY(stk_block_pin_strings(out, function));
  return stk_block_pin_strings(out, input);
}

stk_status stk_map_fn_run(stk_map_fn *function, stk_block *input, int64_t first, int64_t count,
                          stk_block **out, stk_culprit *culprit) {
  *out = NULL;
  *culprit = (stk_culprit){0};
  if (input->width != function->param_count)
    return stk_fail(STK_INVALID_ARGUMENT, "the function takes %d tensors, and an element has %d",
                    function->param_count, input->width);
  stk_block *values = NULL;
  STK_TRY(stk_block_create(function->value_count, count, &values));
  for (int i = 0; i < input->width; i++)
    values->columns[i] = stk_column_slice(&input->columns[i], first, count);
  stk_status status = run_nodes(function, values, count, culprit);
  if (!status) status = stk_block_create(function->result_count, 0, out);
  if (!status)
    status =
        stk_block_seal(out, count, collect_results(function, values, input, first, count, *out));
  stk_release(values);
  return status;
}
