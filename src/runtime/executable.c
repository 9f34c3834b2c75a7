#include "runtime/executable.h"

#include "base/memory.h"
#include "ir/read.h"
#include "runtime/execute.h"
#include "runtime/transfer.h"

struct stk_executable {
  stk_device *device;
  stk_program *program;
};

stk_status stk_executable_compile(stk_device *device, stk_bytes bytecode,
                                  stk_compile_options options, stk_executable **out) {
  *out = NULL;
  stk_graph *graph = NULL;
  stk_program *program = NULL;
  if (!options.tiles) options.tiles = stk_pool_tiles(stk_device_pool(device));
  if (!options.config) options.config = stk_applied_config();
  STK_TRY(stk_read_stablehlo(bytecode, &graph));
  STK_TRY(stk_compile(graph, &options, &program));
  *out = stk_malloc(sizeof **out);
  if (!*out) {
    stk_program_destroy(program);
    return stk_out_of_memory();
  }
  **out = (stk_executable){device, program};
  return STK_OK;
}

void stk_executable_destroy(stk_executable *executable) {
  if (!executable) return;
  stk_program_destroy(executable->program);
  stk_free(executable);
}

const stk_program *stk_executable_program(const stk_executable *executable) {
  return executable->program;
}

/* One call's hold on memory. Both arrays list the arguments, the results and the workspace. */
typedef struct {
  const stk_call *call;
  const stk_graph *graph;
  stk_device *device;
  int arg_count, result_count;
  stk_storage **held;
  void **addresses;
} frame;

static int donor_of(const frame *f, int result) {
  return f->graph->result_donors ? f->graph->result_donors[result] : -1;
}

/* The argument that the caller gives up for this result, or NULL. */
static stk_buffer *gift_for(const frame *f, int result) {
  int donor = donor_of(f, result);
  return donor < 0 || stk_ints_contain(f->call->kept, donor) ? NULL : f->call->args[donor];
}

static stk_status check_given_once(const frame *f, int result) {
  for (int earlier = 0; earlier < result; earlier++)
    if (gift_for(f, earlier) == gift_for(f, result))
      return stk_fail(STK_INVALID_ARGUMENT, "arguments %d and %d donate the same buffer twice",
                      donor_of(f, earlier), donor_of(f, result));
  return STK_OK;
}

static stk_status acquire_args(frame *f) {
  for (int i = 0; i < f->arg_count; i++) {
    stk_shape wanted = f->graph->main->params.items[i]->shape;
    stk_shape given = stk_buffer_shape(f->call->args[i]);
    /* Frameworks pass any empty tensor for a token. */
    if (wanted.dtype != STK_TOKEN && !stk_shape_equal(wanted, given))
      return stk_fail(STK_INVALID_ARGUMENT, "argument %d is %s, but the program takes %s", i,
                      stk_shape_format(given).text, stk_shape_format(wanted).text);
    stk_status status = stk_buffer_acquire(f->call->args[i], &f->held[i]);
    if (status) return stk_annotate(status, "argument %d", i);
    f->addresses[i] = stk_storage_data(f->held[i]);
  }
  return STK_OK;
}

static stk_status allocate(frame *f, int slot, int64_t bytes) {
  STK_TRY(stk_storage_create((size_t)bytes, &f->held[slot]));
  f->addresses[slot] = stk_storage_data(f->held[slot]);
  return STK_OK;
}

/* A result that takes over its donor's memory has that address, and holds no storage itself. */
static stk_status place_result(frame *f, int result) {
  stk_shape shape = f->graph->main->results.items[result]->shape;
  int slot = f->arg_count + result;
  int donor = donor_of(f, result);
  stk_buffer **out = &f->call->results[result];
  stk_buffer *gift = gift_for(f, result);
  if (gift && stk_buffer_surrender(gift)) {
    f->addresses[slot] = f->addresses[donor];
    return stk_buffer_create(f->device, shape, f->held[donor], out);
  }
  if (gift) STK_TRY(check_given_once(f, result));
  STK_TRY(allocate(f, slot, stk_shape_bytes(shape)));
  if (donor >= 0) {
    stk_transfer(stk_device_pool(f->device), shape, f->addresses[slot], NULL, f->addresses[donor],
                 NULL);
    f->addresses[donor] = f->addresses[slot];
  }
  return stk_buffer_create(f->device, shape, f->held[slot], out);
}

static stk_status prepare(frame *f, int64_t workspace_bytes) {
  STK_TRY(acquire_args(f));
  STK_TRY(allocate(f, f->arg_count + f->result_count, workspace_bytes));
  for (int i = 0; i < f->result_count; i++) STK_TRY(place_result(f, i));
  return STK_OK;
}

/* If the program will run, the donors that were copied go too; if not, the others come back. */
static void settle_donors(const frame *f, bool will_run) {
  for (int i = 0; i < f->result_count; i++) {
    stk_buffer *gift = gift_for(f, i);
    if (!gift) continue;
    bool in_place = f->addresses[f->arg_count + i] && !f->held[f->arg_count + i];
    if (will_run && !in_place) stk_buffer_delete(gift);
    if (!will_run && in_place) stk_buffer_fill(gift, f->held[donor_of(f, i)]);
  }
}

static stk_status run_frame(frame *f, const stk_program *program) {
  for (int i = 0; i < f->result_count; i++) f->call->results[i] = NULL;
  stk_status status = prepare(f, stk_program_workspace_bytes(program));
  settle_donors(f, !status);
  int workspace = f->arg_count + f->result_count;
  if (!status)
    status = stk_execute(program, &(stk_run){.args = (const void *const *)f->addresses,
                                             .results = f->addresses + f->arg_count,
                                             .workspace = f->addresses[workspace],
                                             .pool = stk_device_pool(f->device),
                                             .host = f->call->host});
  for (int i = 0; i <= workspace; i++) stk_storage_release(f->held[i]);
  for (int i = 0; status && i < f->result_count; i++) {
    stk_buffer_destroy(f->call->results[i]);
    f->call->results[i] = NULL;
  }
  return status;
}

stk_status stk_executable_run(const stk_executable *executable, const stk_call *call) {
  const stk_graph *graph = stk_program_graph(executable->program);
  frame f = {.call = call,
             .graph = graph,
             .device = executable->device,
             .arg_count = graph->main->params.count,
             .result_count = graph->main->results.count};
  if (call->arg_count != (size_t)f.arg_count)
    return stk_fail(STK_INVALID_ARGUMENT, "%s takes %d arguments, not %zu", graph->name,
                    f.arg_count, call->arg_count);
  size_t slots = (size_t)f.arg_count + (size_t)f.result_count + 1;
  f.held = stk_calloc(slots, sizeof(stk_storage *));
  f.addresses = stk_calloc(slots, sizeof(void *));
  stk_status status =
      f.held && f.addresses ? run_frame(&f, executable->program) : stk_out_of_memory();
  stk_free(f.held);
  stk_free(f.addresses);
  return status ? stk_annotate(status, "running %s", graph->name) : STK_OK;
}
