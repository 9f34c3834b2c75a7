#include "runtime/exec/execute.h"

#include "base/memory.h"
#include "base/util.h"
#include "runtime/calls/queues.h"
#include "runtime/exec/bands.h"
#include "runtime/exec/pipeline.h"
#include "runtime/exec/simulate.h"
#include "runtime/host/float_mode.h"
#include "runtime/host/invocation.h"
#include "runtime/profile/timing.h"
#include "runtime/reference/reference.h"

static stk_status run_bands(const stk_kernels *kernels, const stk_plan *plan, int first, int end,
                            const stk_run *run);

static stk_status run_plan(const stk_kernels *kernels, const stk_plan *plan, const stk_run *run) {
  return run_bands(kernels, plan, 0, plan->bands.count, run);
}

typedef struct {
  stk_services services;
  const stk_kernels *kernels;
  stk_host *host;
} while_services;

static stk_status poll_for_code(const stk_services *services) {
  return stk_host_poll(((const while_services *)services)->host);
}

static void run_step_for_code(const stk_services *services, const stk_band *band,
                              const stk_step *step, const void *const *args, void *const *results,
                              char *workspace) {
  const stk_run run = {.args = args, .results = results, .workspace = workspace};
  const stk_band_job job = {((const while_services *)services)->kernels, &run, band, false};
  const stk_frame frame = stk_frame_of_part(&job, 0);
  stk_run_whole_step(step, &frame);
}

static stk_status run_while(const stk_call_step *call, const stk_frame *frame, stk_run inner) {
  const stk_plan *body = call->plans[1];
  unsigned char continues = 1;
  stk_run condition = inner;
  condition.results = (void *[]){&continues};
  condition.workspace = frame->scratch + call->plan_offsets[0];
  inner.workspace = frame->scratch + call->plan_offsets[1];
  bool counted = call->trips >= 0;
  int64_t left = counted ? call->trips : INT64_MAX;
  if (!counted) STK_TRY(run_plan(frame->kernels, call->plans[0], &condition));
  if (continues) STK_TRY(run_bands(frame->kernels, body, 0, body->hoisted_bands, &inner));
  if (continues && call->code && !inner.simulation) {
    const while_services own = {{poll_for_code, run_step_for_code}, frame->kernels, inner.host};
    return call->code(inner.args, &own.services, frame->scratch);
  }
  for (; continues && left > 0; left--) {
    STK_TRY(run_bands(frame->kernels, body, body->hoisted_bands, body->bands.count, &inner));
    if (!counted) STK_TRY(run_plan(frame->kernels, call->plans[0], &condition));
    if (inner.host && inner.host->poll) STK_TRY(inner.host->poll(inner.host));
  }
  return STK_OK;
}

static stk_status run_case(const stk_step *step, const stk_frame *frame, stk_run inner) {
  int32_t index = *(const int32_t *)*inner.args++;
  int last = step->node->regions.count - 1;
  int branch = index < 0 || index > last ? last : index;
  inner.workspace = frame->scratch + step->call->plan_offsets[branch];
  return run_plan(frame->kernels, step->call->plans[branch], &inner);
}

static stk_status run_task(const void *context, int task, stk_run run) {
  const stk_band_job *job = context;
  const stk_call_step *call = job->band->steps.items[0]->call;
  run.workspace = (char *)run.workspace + call->plan_offsets[task];
  uint64_t mode = stk_flush_subnormals();
  stk_status status = run_plan(job->kernels, call->plans[task], &run);
  stk_set_float_mode(mode);
  return status;
}

static stk_status run_pipeline(const stk_band_job *job, const stk_frame *frame, stk_run inner) {
  const stk_call_step *call = job->band->steps.items[0]->call;
  int64_t table_bytes = (call->operand_count + call->result_count) * (int64_t)sizeof(void *);
  inner.workspace = frame->scratch + stk_round_up(table_bytes, STK_CACHE_LINE);
  return stk_run_pipeline(call->pipeline, run_task, job, &inner);
}

static stk_status run_call(const stk_band_job *job) {
  const stk_step *step = job->band->steps.items[0];
  const stk_call_step *call = step->call;
  const stk_frame frame = stk_frame_of_part(job, 0);
  void **addresses = (void **)frame.scratch;
  stk_run inner = *job->run;
  inner.args = (const void *const *)addresses;
  inner.results = addresses + call->operand_count;
  for (int i = 0; i < call->operand_count; i++)
    addresses[i] = stk_address(&frame, call->operands[i]);
  if (step->kind == STK_STEP_WHILE) return run_while(call, &frame, inner);
  if (call->borrows)
    return stk_lend_infeed_element(
        step->node, inner.args, (const void **)(frame.workspace + call->results[0]->place.offset),
        inner.host);
  for (int i = 0; i < call->result_count; i++)
    addresses[call->operand_count + i] = stk_address(&frame, call->results[i]);
  if (step->kind == STK_STEP_CASE) return run_case(step, &frame, inner);
  if (step->kind == STK_STEP_PIPELINE) return run_pipeline(job, &frame, inner);
  if (step->kind == STK_STEP_INVOKE)
    return stk_invoke(&(stk_invocation){step->node, inner.args, inner.results, inner.host});
  int64_t start_ns = inner.simulation ? stk_now_ns() : 0;
  STK_TRY(stk_evaluate_node(step->node, inner.args, inner.results, inner.host));
  if (inner.simulation) stk_simulate_serial(inner.simulation, start_ns);
  return STK_OK;
}

static stk_status run_bands(const stk_kernels *kernels, const stk_plan *plan, int first, int end,
                            const stk_run *run) {
  int64_t start_ns = stk_tracing() && first < end ? stk_time_pass(&plan->bands.items[first]) : 0;
  for (int b = first; b < end; b++) {
    stk_band_job job = {kernels, run, &plan->bands.items[b], start_ns != 0};
    if (job.band->steps.count == 1 && stk_step_is_call(job.band->steps.items[0])) {
      stk_stopwatch watch = stk_stopwatch_start(job.timed);
      STK_TRY(run_call(&job));
      if (watch.start_ns) stk_step_timed(job.band, 0, &watch);
    } else if (run->simulation) {
      STK_TRY(stk_simulate_band(&job));
    } else {
      stk_run_band(&job);
    }
  }
  if (start_ns) stk_pass_timed(&plan->bands.items[first], end - first, start_ns);
  return STK_OK;
}

stk_status stk_execute(const stk_program *program, const stk_run *run) {
  /* With neither a pool nor a host it is a map function, whose time is its stage's. */
  bool timed = stk_tracing() && (run->pool || run->host);
  stk_stopwatch watch = timed ? stk_time_program(program) : (stk_stopwatch){0};
  uint64_t mode = stk_flush_subnormals();
  stk_status status =
      program->plan ? run_plan(program->kernels, program->plan, run)
                    : stk_evaluate_region(program->graph->main, run->args, run->results, run->host);
  stk_set_float_mode(mode);
  if (timed) stk_program_timed(program, watch);
  return status;
}
