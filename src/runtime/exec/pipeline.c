#include "runtime/exec/pipeline.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/trace.h"
#include "runtime/distributed/team.h"
#include "runtime/host/invocation.h"
#include "runtime/reference/reference.h"

typedef struct {
  const stk_pipeline *pipeline;
  stk_task_runner *runner;
  const void *context;
  const void *const *operands;
  void *const *results;
  char *memory;
} pipeline_run;

/* How many micro-batches the task has finished. */
static atomic_int *progress_of(const pipeline_run *r, int task) {
  return (atomic_int *)(r->memory + r->pipeline->tasks[task].offset);
}

static void *address_of(const pipeline_run *r, stk_port port, const stk_value *value, int m) {
  if (port.kind == STK_PORT_PASSED) {
    const stk_ring *ring = &r->pipeline->rings.items[port.index];
    return r->memory + ring->offset + m % ring->depth * ring->slot_bytes;
  }
  char *start =
      port.kind < STK_PORT_PASSED ? (char *)r->operands[port.index] : r->results[port.index];
  bool is_row = port.kind == STK_PORT_OPERAND_ROW || port.kind == STK_PORT_RESULT_ROW;
  return is_row && start ? start + m * stk_shape_bytes(value->shape) : start;
}

/* Each unit fills its own, which leaves them in its cache. */
static void start_kept_results(const pipeline_run *r, const stk_pipeline_task *task) {
  for (int i = 0; i < task->region->results.count; i++) {
    size_t bytes = (size_t)stk_shape_bytes(task->region->results.items[i]->shape);
    if (task->donors[i] < 0 || !bytes) continue;
    int result = task->results[i].index, start = r->pipeline->starts[result];
    if (start < 0)
      memset(r->results[result], 0, bytes);
    else
      memcpy(r->results[result], r->operands[start], bytes);
  }
}

/* What a task sees. It is in no team, since the other units run other programs. */
typedef struct {
  stk_host base;
  stk_host *unit;
} task_host;

static stk_status poll_unit(stk_host *host) { return stk_host_poll(((task_host *)host)->unit); }

static stk_status execute_task(const pipeline_run *r, int t, int m, task_host *host) {
  const stk_pipeline_task *task = &r->pipeline->tasks[t];
  const stk_region *region = task->region;
  void **params = (void **)(r->memory + task->offset + STK_CACHE_LINE);
  void **results = params + region->params.count;
  for (int i = 0; i < region->params.count; i++)
    params[i] = address_of(r, task->params[i], region->params.items[i], m);
  for (int i = 0; i < region->results.count; i++)
    results[i] = address_of(r, task->results[i], region->results.items[i], m);
  return r->runner(r->context, t,
                   (stk_run){.args = (const void *const *)params,
                             .results = results,
                             .workspace = r->memory,
                             .pool = stk_team_share(host->unit)->pool,
                             .host = &host->base});
}

typedef struct {
  const pipeline_run *run;
  const stk_pipeline_task *task;
  int micro_batch;
} turn;

static bool has_come(void *context) {
  const turn *next = context;
  for (int i = 0; i < next->task->waits.count; i++) {
    stk_precedence wait = next->task->waits.items[i];
    if (*progress_of(next->run, wait.task) <= next->micro_batch - wait.lag) return false;
  }
  return true;
}

static stk_status run_task(const pipeline_run *r, int t, int m, task_host *host) {
  const stk_pipeline_task *task = &r->pipeline->tasks[t];
  STK_TRY(stk_host_poll(host->unit));
  if (m == 0) start_kept_results(r, task);
  STK_TRY(stk_team_wait(host->unit, has_come, &(turn){r, task, m}));
  int64_t began = stk_trace_begin();
  stk_status status = execute_task(r, t, m, host);
  if (began) {
    char name[32];
    snprintf(name, sizeof name, "stage %d%s", task->stage, task->backward ? " backward" : "");
    stk_trace_end(began, name, 0);
  }
  if (status)
    return stk_annotate(status, "%sstage %d, micro-batch %d",
                        task->backward ? "the backward pass of " : "", task->stage, m);
  *progress_of(r, t) = m + 1;
  stk_team_wake(host->unit);
  return STK_OK;
}

static stk_status follow_schedule(const pipeline_run *r, task_host *host) {
  int unit = host->unit->member;
  const stk_pipeline *p = r->pipeline;
  int64_t span = (int64_t)p->micro_batches * p->period;
  for (int64_t tick = 0; tick < span + p->tasks[p->task_count - 1].tick; tick++)
    for (int t = 0; t < p->task_count; t++) {
      int64_t since = tick - p->tasks[t].tick;
      if (p->tasks[t].unit == unit && since >= 0 && since < span && since % p->period == 0)
        STK_TRY(run_task(r, t, (int)(since / p->period), host));
    }
  return STK_OK;
}

static stk_status run_unit(void *context, stk_host *unit) {
  task_host host = {{.poll = poll_unit, .device = stk_team_share(unit)->device.id}, unit};
  stk_status status = follow_schedule(context, &host);
  stk_host_finish(&host.base);
  return status;
}

/* Where there are units to spare, each of the pipeline's stands for several. */
static stk_status find_shares(const stk_host *host, int count, stk_share *out) {
  stk_share whole;
  if (stk_team_share(host))
    whole = *stk_team_share(host);
  else
    STK_TRY(stk_device_share(&(stk_device){host ? host->device : 0}, 0, 0, &whole));
  int each = whole.unit_count / count;
  if (!each)
    return stk_fail(STK_INVALID_ARGUMENT, "the pipeline needs %d units, but has %d of device %d",
                    count, whole.unit_count, whole.device.id);
  for (int i = 0; i < count; i++)
    STK_TRY(stk_device_share(&whole.device, whole.first_unit + i * each, each, &out[i]));
  return STK_OK;
}

stk_status stk_run_pipeline(const stk_pipeline *pipeline, stk_task_runner *runner,
                            const void *context, const stk_run *run) {
  pipeline_run r = {pipeline, runner, context, run->args, run->results, run->workspace};
  stk_share shares[STK_MAX_UNITS];
  if (!pipeline->task_count) return STK_OK;
  STK_TRY(find_shares(run->host, pipeline->units, shares));
  for (int t = 0; t < pipeline->task_count; t++) atomic_init(progress_of(&r, t), 0);
  return stk_team_run(&(stk_team_job){pipeline->units, shares, "unit", run_unit, &r}, run->host);
}

static stk_status evaluate_task(const void *context, int task, stk_run run) {
  const stk_node *node = context;
  return stk_evaluate_region(node->regions.items[task], run.args, run.results, run.host);
}

typedef struct {
  const stk_node *node;
  stk_arena arena;
  stk_pipeline *pipeline;
} evaluation;

static stk_status prepare(void *context) {
  evaluation *e = context;
  return stk_read_pipeline(&e->arena, e->node, &e->pipeline);
}

stk_status stk_serve_pipeline(const stk_invocation *in) {
  evaluation e = {.node = in->node};
  stk_run run = {.args = in->operands, .results = in->results, .host = in->host};
  stk_status status = stk_arena_try(&e.arena, prepare, &e);
  if (!status) {
    run.workspace = stk_malloc_aligned((size_t)e.pipeline->bytes);
    status = run.workspace ? stk_run_pipeline(e.pipeline, evaluate_task, e.node, &run)
                           : stk_out_of_memory();
  }
  stk_free(run.workspace);
  stk_arena_free(&e.arena);
  return status;
}
