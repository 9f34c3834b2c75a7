/* StableHLO bytecode, on through the verifier and the compiler. Each input starts with a byte of
 * choices. Reading is held to little memory; what a program's tensors need is its own affair. */
#include "explain/explain.h"
#include "fuzz.h"
#include "ir/print.h"
#include "ir/read.h"
#include "runtime/executable/mesh/mesh.h"

enum { SMALL = 1 << 12, MOST_TENSORS = 16 };

static bool is_small(const stk_region *region) {
  for (int i = 0; i < region->params.count; i++)
    if (stk_shape_bytes(region->params.items[i]->shape) > SMALL) return false;
  for (int i = 0; i < region->nodes.count; i++) {
    const stk_node *node = region->nodes.items[i];
    for (int r = 0; r < node->result_count; r++)
      if (stk_shape_bytes(node->results[r].shape) > SMALL) return false;
    for (int r = 0; r < node->regions.count; r++)
      if (!is_small(node->regions.items[r])) return false;
  }
  return true;
}

static stk_status stop_loops(stk_host *host) {
  return host->next_check_ns++ < 2 ? STK_OK : stk_fail(STK_CANCELLED, "it has run for long enough");
}

static void run_if_small(const stk_executable *executable, stk_device *device) {
  static const unsigned char zeros[SMALL];
  const stk_region *entry = stk_program_graph(stk_executable_program(executable))->main;
  if (!is_small(entry) || entry->params.count > MOST_TENSORS || entry->results.count > MOST_TENSORS)
    return;
  stk_device_buffer *args[MOST_TENSORS] = {0}, *results[MOST_TENSORS] = {0};
  bool ready = true;
  for (int i = 0; ready && i < entry->params.count; i++)
    ready = fuzz_accepts(
        stk_buffer_upload(device, entry->params.items[i]->shape, zeros, NULL, &args[i]));
  stk_host host = {.poll = stop_loops};
  stk_call call = {
      .args = args, .arg_count = (size_t)entry->params.count, .results = results, .host = &host};
  if (ready) stk_status_free(stk_executable_run(executable, &call));
  stk_host_finish(&host);
  for (int i = 0; i < MOST_TENSORS; i++) {
    stk_buffer_destroy(args[i]);
    stk_buffer_destroy(results[i]);
  }
}

void fuzz_compile(fuzz_input input) {
  unsigned how = fuzz_choice(&input);
  stk_graph *graph = NULL;
  if (!fuzz_opens(stk_read_stablehlo(fuzz_bytes(input), &graph))) return;
  if (how & 4) stk_graph_print(graph, stdout);
  fuzz_allow_greed();
  stk_device device = stk_default_device();
  stk_executable *executable = NULL;
  stk_compile_options options = {.reference = how & 1, .tiles = how & 2 ? 3 : 1};
  if (fuzz_opens(
          stk_executable_compile_graph(&device, graph, (stk_bytes){0}, options, &executable)))
    run_if_small(executable, &device);
  stk_executable_destroy(executable);
}

void fuzz_explain(fuzz_input input) {
  static const char *const targets[] = {"cpu", "ipu1", "ipu2", "tpu"};
  stk_explain_request request = {.target = targets[fuzz_choice(&input) % STK_COUNT_OF(targets)],
                                 .config = stk_applied_config(),
                                 .text = stdout,
                                 .json = stdout};
  fuzz_allow_greed();
  fuzz_opens(stk_explain(fuzz_bytes(input), &request));
}

void fuzz_mesh(fuzz_input input) {
  unsigned char is_free = fuzz_choice(&input) & 1;
  stk_device device = stk_default_device();
  stk_mesh_options options = {.devices = (stk_device *[]){&device, &device, &device, &device},
                              .device_count = 4,
                              .free_params = {&is_free, 1},
                              .free_results = {&is_free, 1},
                              .config = stk_applied_config()};
  stk_mesh_program *program = NULL;
  fuzz_allow_greed();
  fuzz_opens(stk_mesh_compile(fuzz_bytes(input), &options, &program));
  stk_mesh_destroy(program);
}
