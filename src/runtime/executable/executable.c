/* Running an executable on buffers. */
#include <inttypes.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/util.h"
#include "runtime/device/transfer.h"
#include "runtime/exec/execute.h"
#include "runtime/executable/parts.h"

/* One call's hold on memory. Both arrays list the arguments, the results and the workspace. */
typedef struct {
  const stk_call *call;
  const stk_graph *graph;
  stk_device *device;
  stk_pool *pool; /* NULL when pre-compiling */
  int arg_count, result_count;
  stk_storage **held;
  void **addresses;
} frame;

static int donor_of(const frame *f, int result) {
  return f->graph->result_donors ? f->graph->result_donors[result] : -1;
}

/* The argument that the caller gives up for this result, or NULL. */
static stk_device_buffer *gift_for(const frame *f, int result) {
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
  stk_device_buffer **out = &f->call->results[result];
  stk_device_buffer *gift = gift_for(f, result);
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
    stk_device_buffer *gift = gift_for(f, i);
    if (!gift) continue;
    bool in_place = f->addresses[f->arg_count + i] && !f->held[f->arg_count + i];
    if (will_run && !in_place) stk_buffer_delete(gift);
    if (!will_run && in_place) stk_buffer_fill(gift, f->held[donor_of(f, i)]);
  }
}

static uint64_t read_cycle_counter(void) {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  uint64_t ticks = 0;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
  return (uint64_t)stk_now_ns();
#endif
}

static stk_status execute(const frame *f, const stk_executable *executable) {
  void *const *results = f->addresses + f->arg_count;
  if (!f->pool) {
    for (int i = 0; i < f->result_count; i++)
      memset(results[i], 0, (size_t)stk_shape_bytes(f->graph->main->results.items[i]->shape));
    return STK_OK;
  }
  bool counts = stk_option_int(executable->config, STK_OPTION_CYCLE_COUNT) >= 0;
  uint64_t start = counts ? read_cycle_counter() : 0;
  stk_run run = {.args = (const void *const *)f->addresses,
                 .results = results,
                 .workspace = results[f->result_count],
                 .pool = f->pool,
                 .host = f->call->host};
  if (run.host) run.host->device = f->device->id;
  bool together = stk_option_on(executable->config, STK_OPTION_SYNC_START);
  STK_TRY(executable->replication.replicas
              ? stk_execute_replicas(executable->program, executable->replication, f->device,
                                     together, &run)
              : stk_execute(executable->program, &run));
  if (counts && executable->modelled_cycles >= 0)
    stk_log("%s: estimated cycle count %.0f", f->graph->name, executable->modelled_cycles);
  else if (counts)
    stk_log("%s: cycle count %" PRIu64, f->graph->name, read_cycle_counter() - start);
  return STK_OK;
}

static stk_status run_frame(frame *f, const stk_executable *executable) {
  for (int i = 0; i < f->result_count; i++) f->call->results[i] = NULL;
  stk_status status = prepare(f, f->pool ? stk_program_workspace_bytes(executable->program) : 0);
  settle_donors(f, !status);
  int workspace = f->arg_count + f->result_count;
  if (!status) status = execute(f, executable);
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
             .device = call->device ? call->device : executable->device,
             .arg_count = graph->main->params.count,
             .result_count = graph->main->results.count};
  if (call->arg_count != (size_t)f.arg_count)
    return stk_fail(STK_INVALID_ARGUMENT, "%s takes %d arguments, not %zu", graph->name,
                    f.arg_count, call->arg_count);
  stk_attachment attachment;
  STK_TRY(stk_device_enter(f.device, call->host, &attachment));
  f.pool = attachment.pool && call->pool ? call->pool : attachment.pool;
  size_t slots = (size_t)f.arg_count + (size_t)f.result_count + 1;
  f.held = stk_calloc(slots, sizeof(stk_storage *));
  f.addresses = stk_calloc(slots, sizeof(void *));
  stk_status status = f.held && f.addresses ? run_frame(&f, executable) : stk_out_of_memory();
  stk_device_leave(&attachment);
  stk_free(f.held);
  stk_free(f.addresses);
  return status ? stk_annotate(status, "running %s", graph->name) : STK_OK;
}
