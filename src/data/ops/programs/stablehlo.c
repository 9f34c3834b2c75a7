/* Runs StableHLO, such as a function in JAX gives, on each element. */
#include "data/ops/programs/cache.h"
#include "data/ops/support.h"
#include "io/crc32c.h"
#include "ir/read.h"

static stk_status prepare(stk_map_node *node) {
  node->state = stk_calloc(1, sizeof(stk_map_programs));
  return node->state ? STK_OK : stk_out_of_memory();
}

static void free_cache(void *state) {
  stk_map_programs_clear(state);
  stk_free(state);
}

static bool is_from(const stk_map_program *entry, const void *context) {
  const stk_bytes *bytecode = context;
  return entry->source_size == bytecode->size &&
         !memcmp(entry->source, bytecode->data, bytecode->size);
}

static bool is_pure(const stk_graph *graph) {
  for (int i = 0; i < graph->main->nodes.count; i++)
    if (stk_node_has_effects(graph->main->nodes.items[i])) return false;
  return !graph->result_donors;
}

static stk_status find_program(stk_map_run run, stk_map_program **out) {
  const stk_map_node *node = run.call->node;
  stk_shape shape = stk_run_shape(run, node->operand_count - 1);
  if (shape.dtype != STK_STRING || shape.rank) return STK_INVALID("a program is one string");
  const stk_bytes *bytecode = stk_run_at(run, node->operand_count - 1, 0);
  uint64_t hash = stk_crc32c(bytecode->data, bytecode->size);
  *out = stk_map_programs_find(node->state, hash, is_from, bytecode);
  if (*out) return STK_OK;
  stk_graph *graph = NULL;
  STK_TRY(stk_read_stablehlo(*bytecode, &graph));
  if (is_pure(graph)) return stk_map_programs_add(node->state, hash, graph, *bytecode, out);
  stk_graph_destroy(graph);
  return STK_INVALID("a map's program cannot have effects or donate its arguments");
}

static stk_status run_program(stk_map_run run, const stk_map_program *entry, char **addresses,
                              int64_t *steps) {
  const stk_region *main = stk_map_program_signature(entry);
  int params = run.call->node->operand_count - 1, results = run.call->node->result_count;
  if (main->params.count != params || main->results.count != results)
    return STK_INVALID("needs a program of %d tensors that gives %d", params, results);
  for (int i = 0; i < params; i++) {
    stk_shape found = stk_run_shape(run, i), wanted = main->params.items[i]->shape;
    if (!stk_shape_equal(found, wanted))
      return STK_INVALID("expected %s, found %s", STK_TEXT(wanted), STK_TEXT(found));
    addresses[i] = (char *)stk_run_at(run, i, 0);
    steps[i] = stk_column_step(run.call->operands[i], run.first);
  }
  for (int i = 0; i < results; i++) {
    stk_shape shape = main->results.items[i]->shape;
    steps[params + i] = stk_shape_bytes(shape);
    STK_TRY(stk_column_extend(&run.call->results[i], shape, run.count,
                              (void **)&addresses[params + i]));
  }
  return stk_map_program_run(entry, addresses, steps, 1, run.count);
}

static stk_status run_alike(stk_map_run run) {
  size_t count = (size_t)run.call->node->operand_count + (size_t)run.call->node->result_count;
  stk_map_program *entry = NULL;
  STK_TRY(find_program(run, &entry));
  int64_t *steps = stk_malloc(count * (sizeof *steps + sizeof(char *)));
  stk_status status =
      steps ? run_program(run, entry, (char **)(steps + count), steps) : stk_out_of_memory();
  stk_free(steps);
  stk_release(entry);
  return status;
}

static stk_status run(const stk_map_call *call) {
  return stk_map_each_run(call, call->node->operand_count - 1, run_alike);
}

/* Operands: the arguments, and then the bytecode. */
const stk_map_op stk_stablehlo_op = {"stablehlo", STK_ANY_COUNT, STK_ANY_COUNT,  prepare,
                                     free_cache,  run,           STK_MAP_REPEATS};

static stk_status ask_for_program(stk_map_run run) {
  stk_map_callback *callback = run.call->node->attached.callback;
  if (!callback) return STK_INVALID("needs a callback");
  STK_TRY(callback->run(callback, run.call, run.first));
  stk_shape shape = stk_column_shape(run.call->results, run.first);
  if (shape.dtype != STK_STRING || shape.rank) return STK_INVALID("a program is one string");
  if (run.count == 1) return STK_OK;
  stk_bytes bytecode = *(const stk_bytes *)stk_column_at(run.call->results, run.first);
  void *to = NULL;
  STK_TRY(
      stk_column_extend(run.call->results, (stk_shape){STK_STRING, 0, NULL}, run.count - 1, &to));
  stk_fill_copies(to, &bytecode, sizeof bytecode, run.count - 1);
  return STK_OK;
}

/* Has the host write the bytecode for some sizes, once for each run of elements that share them. */
STK_DEFINE_OP(ask_for_program, 1, 1, 0, STK_MAP_BLOCKS | STK_MAP_NEEDS_HOST);
