#include "data/stage.h"

#include <inttypes.h>

#include "base/util.h"

static stk_stage_counters *counters_for(stk_pipeline *pipeline, const stk_dataset *dataset) {
  stk_stage_counters **link = &pipeline->counters;
  while (*link && (*link)->dataset != dataset) link = &(*link)->next;
  if (!*link) *link = stk_calloc(1, sizeof **link);
  if (*link) (*link)->dataset = dataset;
  return *link;
}

stk_status stk_stage_open(stk_stage *parent, stk_dataset *dataset, stk_scope scope,
                          stk_stage **out) {
  const stk_stage_kind *kind = dataset->kind;
  stk_stage_counters *counters = counters_for(scope.pipeline, dataset);
  stk_stage *stage = *out = counters ? stk_calloc(1, kind->size) : NULL;
  if (!stage) return stk_out_of_memory();
  *stage = (stk_stage){.dataset = dataset, .scope = scope, .counters = counters, .parent = parent};
  stk_retain(scope.argument);
  if (parent) {
    stage->next_sibling = parent->first_child;
    parent->first_child = stage;
  }
  stk_status status = STK_OK;
  if (dataset->input_count && !kind->opens_inputs)
    status = stk_stage_open(stage, dataset->inputs[0], scope, &stage->input);
  if (!status && kind->open) status = kind->open(stage);
  if (status) stk_stage_close(out);
  return status;
}

static void destroy_stage(stk_stage *stage) {
  if (stage->dataset->kind->close) stage->dataset->kind->close(stage);
  while (stage->first_child) {
    stk_stage *child = stage->first_child;
    stage->first_child = child->next_sibling;
    destroy_stage(child);
  }
  stk_release(stage->block);
  stk_release(stage->scope.argument);
  stk_status_free(stage->failure);
  stk_free(stage);
}

void stk_stage_close(stk_stage **stage) {
  stk_stage *closing = *stage;
  *stage = NULL;
  if (!closing) return;
  if (closing->parent) {
    stk_stage **link = &closing->parent->first_child;
    while (*link != closing) link = &(*link)->next_sibling;
    *link = closing->next_sibling;
  }
  destroy_stage(closing);
}

/* Times a call into a stage. What its inputs take meanwhile is theirs. */
typedef struct {
  int64_t start_ns, outer_inputs_ns;
} stopwatch;

static stopwatch start_watch(stk_pipeline *pipeline, int64_t now) {
  stopwatch watch = {now, pipeline->inputs_ns};
  pipeline->inputs_ns = 0;
  return watch;
}

static void stop_watch(stk_stage *stage, stopwatch watch) {
  stk_pipeline *pipeline = stage->scope.pipeline;
  int64_t elapsed = stk_now_ns() - watch.start_ns;
  stage->counters->drive_ns += elapsed - pipeline->inputs_ns;
  pipeline->inputs_ns = watch.outer_inputs_ns + elapsed;
}

void stk_stage_work_ahead(stk_stage *stage) {
  if (stage->ended) return;
  if (stage->dataset->kind->work_ahead) {
    stopwatch watch = start_watch(stage->scope.pipeline, stk_now_ns());
    stage->dataset->kind->work_ahead(stage);
    stop_watch(stage, watch);
  }
  for (stk_stage *child = stage->first_child; child; child = child->next_sibling)
    stk_stage_work_ahead(child);
}

static void count_outcome(stk_stage *stage, int64_t now) {
  stk_stage_counters *counters = stage->counters;
  if (stage->waiting_since_ns) counters->waiting_ns += now - stage->waiting_since_ns;
  stage->waiting_since_ns = stk_stage_state_of(stage) == STK_WAITING ? now : 0;
  counters->failures += stage->failure != STK_OK;
  if (!stage->block) return;
  counters->elements += stage->block->count;
  counters->bytes += stage->block->bytes;
}

void stk_stage_refill(stk_stage *stage) {
  if (stk_stage_state_of(stage) != STK_WAITING) return;
  stk_pipeline *pipeline = stage->scope.pipeline;
  int64_t now = stk_now_ns();
  if (now > pipeline->deadline_ns) {
    pipeline->overran = true;
    return;
  }
  stopwatch watch = start_watch(pipeline, now);
  stage->failure = stage->dataset->kind->produce(stage, &stage->block);
  stop_watch(stage, watch);
  count_outcome(stage, now);
}

stk_status stk_stage_take(stk_stage *stage, int64_t count, stk_block **out) {
  stk_status status = stk_block_slice(stage->block, stage->at, count, out);
  stk_stage_advance(stage, count);
  return status;
}

stk_status stk_stage_take_failure(stk_stage *stage) {
  stk_status failure = stage->failure;
  stage->failure = STK_OK;
  stage->consumed++;
  return failure;
}

stk_status stk_stage_forward(stk_stage *stage, stk_stage *input, stk_block **out) {
  switch (stk_stage_poll(input)) {
    case STK_READY: return stk_stage_take(input, stk_stage_available(input), out);
    case STK_FAILED: return stk_stage_take_failure(input);
    case STK_ENDED: stage->ended = true; break;
    case STK_WAITING: break;
  }
  return STK_OK;
}

stk_status stk_dataset_require(const stk_dataset *dataset, const char *name, int64_t fallback,
                               int64_t least) {
  int64_t value = stk_settings_int(dataset->settings, name, fallback);
  if (value >= least) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "%s must be at least %" PRId64 ", not %" PRId64, name,
                  least, value);
}
