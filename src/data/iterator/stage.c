#include "data/iterator/stage.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/util.h"
#include "data/iterator/tracing.h"

stk_stage_counters *stk_iteration_counters(stk_iteration *iteration, const stk_dataset *dataset) {
  stk_stage_counters **link = &iteration->counters;
  while (*link && (*link)->dataset != dataset) link = &(*link)->next;
  if (*link) return *link;
  *link = stk_malloc(sizeof **link);
  if (*link) **link = (stk_stage_counters){.dataset = dataset};
  return *link;
}

static stk_status open_stage(stk_stage *parent, stk_dataset *dataset, stk_scope scope,
                             stk_position position, stk_stage **out) {
  const stk_stage_kind *kind = dataset->kind;
  stk_stage_counters *counters = stk_iteration_counters(scope.iteration, dataset);
  stk_stage *stage = *out = counters ? stk_calloc(1, kind->size) : NULL;
  if (!stage) return stk_out_of_memory();
  *stage = (stk_stage){.dataset = dataset, .scope = scope, .counters = counters, .parent = parent};
  stage->mark = stk_retain(position.mark);
  stage->consumed = position.item;
  stage->discard = position.item - (position.mark ? position.mark->item : 0);
  stk_retain(scope.argument);
  if (parent) {
    stage->next_sibling = parent->first_child;
    parent->first_child = stage;
  }
  stk_status status = STK_OK;
  if (dataset->input_count && !kind->opens_inputs)
    status = stk_stage_open_input(stage, 0, scope, &stage->input);
  if (!status && kind->open) status = kind->open(stage);
  if (status) stk_stage_close(out);
  return status;
}

stk_status stk_stage_open_root(stk_iteration *iteration, stk_dataset *dataset,
                               stk_position position, stk_stage **out) {
  return open_stage(NULL, dataset, (stk_scope){.iteration = iteration}, position, out);
}

stk_status stk_stage_open(stk_stage *stage, int branch, uint64_t round, stk_scope scope,
                          stk_position position, stk_stage **out) {
  stk_dataset *input = stage->dataset->inputs[branch];
  if (scope.shard && scope.shard->inputs[0] == input) {
    input = scope.shard;
    scope.shard = NULL;
  }
  scope.branch = branch;
  scope.round = round;
  return open_stage(stage, input, scope, position, out);
}

static void destroy_stage(stk_stage *stage) {
  if (stage->dataset->kind->close) stage->dataset->kind->close(stage);
  while (stage->first_child) {
    stk_stage *child = stage->first_child;
    stage->first_child = child->next_sibling;
    destroy_stage(child);
  }
  stk_release(stage->block);
  stk_release(stage->mark);
  stk_release(stage->next_mark);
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
  stk_site site, outer_site;
} stopwatch;

static stopwatch start_watch(stk_stage *stage, int64_t now) {
  stk_iteration *iteration = stage->scope.iteration;
  stopwatch watch = {now, iteration->inputs_ns,
                     .site = stk_tracing() ? stk_dataset_site(stage->dataset) : 0};
  if (watch.site) watch.outer_site = stk_scheduler_charge(iteration->scheduler, watch.site);
  iteration->inputs_ns = 0;
  return watch;
}

static void stop_watch(stk_stage *stage, stopwatch watch) {
  stk_iteration *iteration = stage->scope.iteration;
  int64_t elapsed = stk_now_ns() - watch.start_ns;
  stage->counters->drive_ns += elapsed - iteration->inputs_ns;
  if (watch.site) {
    stk_trace_count(watch.site, 0, elapsed - iteration->inputs_ns, 0);
    stk_scheduler_charge(iteration->scheduler, watch.outer_site);
  }
  iteration->inputs_ns = watch.outer_inputs_ns + elapsed;
}

void stk_stage_work_ahead(stk_stage *stage) {
  if (stage->ended) return;
  if (stage->dataset->kind->work_ahead) {
    stopwatch watch = start_watch(stage, stk_now_ns());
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
  if (stk_tracing())
    stk_trace_count(stage->dataset->site, stage->block->count, 0, stage->block->bytes);
}

/* A lack of memory, descriptors or threads, which says nothing about the data. */
static bool is_shortage(stk_status failure) {
  return stk_status_code(failure) == STK_RESOURCE_EXHAUSTED && !stk_is_record_too_large(failure);
}

bool stk_stage_failure_is_new(const stk_stage *stage) {
  stk_code code = stage->failure ? stk_status_code(stage->failure) : STK_CODE_OK;
  if (code == STK_NOT_FOUND || code == STK_PERMISSION_DENIED)
    return !stage->scope.ignorer || stk_is_bad_mark(stage->failure);
  return code == STK_UNAVAILABLE || code == STK_DEADLINE_EXCEEDED || code == STK_UNAUTHENTICATED ||
         is_shortage(stage->failure) || stk_is_bad_mark(stage->failure);
}

stk_status stk_cannot_resume(stk_status cause) {
  return is_shortage(cause) || stk_is_bad_mark(cause) ? cause : stk_bad_mark_because(cause);
}

/* Returns whether it dropped all that was produced. A new failure ends the stream, whose count of
 * items would be wrong from there on. */
static bool discard_outcome(stk_stage *stage) {
  if (stk_stage_failure_is_new(stage)) {
    stage->failure = stk_cannot_resume(stage->failure);
    stage->discard = 0;
    stage->ended = true;
  } else if (stage->failure) {
    stk_status_free(stage->failure);
    stage->failure = STK_OK;
    stage->discard--;
    return true;
  }
  if (!stage->block) return false;
  stk_block *block = stage->block;
  int64_t count = stk_min(stage->discard, block->count);
  stage->discard -= count;
  stage->block = NULL;
  if (count < block->count)
    stage->failure = stk_block_slice(block, count, block->count - count, &stage->block);
  stk_release(block);
  return !stage->block && !stage->failure;
}

static void adopt_mark(stk_stage *stage) {
  if (!stage->next_mark || stage->next_mark_due > stage->consumed) return;
  stk_release(stage->mark);
  stage->mark = stage->next_mark;
  stage->next_mark = NULL;
}

static void make_mark(stk_stage *stage) {
  if (!stage->block || stage->next_mark || !stage->dataset->kind->mark) return;
  stage->next_mark = stage->dataset->kind->mark(stage);
  if (stage->next_mark)
    stage->next_mark_due = stk_max(stage->next_mark->item, stk_stage_produced(stage));
}

static void note_file_names(const stk_stage *stage) {
  if (stage->block && stage->block->width && stage->parent->dataset->kind == &stk_records_stage)
    stk_sources_note(stage->scope.sources, &stage->block->columns[0]);
}

void stk_stage_refill(stk_stage *stage) {
  stk_iteration *iteration = stage->scope.iteration;
  for (bool again = true; again && stk_stage_state_of(stage) == STK_WAITING;) {
    int64_t now = stk_now_ns();
    if (now > iteration->deadline_ns) {
      iteration->overran = true;
      return;
    }
    adopt_mark(stage);
    stopwatch watch = start_watch(stage, now);
    stage->failure = stage->dataset->kind->produce(stage, &stage->block);
    again = stage->discard && discard_outcome(stage);
    if (stage->discard && stage->ended) {
      stage->discard = 0;
      stage->failure = stk_bad_mark();
    }
    if (stage->scope.sources) note_file_names(stage);
    make_mark(stage);
    stop_watch(stage, watch);
    count_outcome(stage, now);
  }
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

int64_t stk_stage_int(const stk_stage *stage, const char *name, int64_t fallback) {
  const stk_block *argument = stage->scope.argument;
  if (argument && stage->dataset->reads_argument) {
    char traced[64];
    snprintf(traced, sizeof traced, "%s.argument", name);
    int64_t index = stk_settings_int(stage->dataset->settings, traced, -1);
    const stk_column *column =
        index >= 0 && index < argument->width ? &argument->columns[index] : NULL;
    if (column && column->dtype == STK_I64 && !column->rank)
      return *(const int64_t *)stk_column_at(column, 0);
  }
  return stk_settings_int(stage->dataset->settings, name, fallback);
}

stk_status stk_stage_argument(const stk_stage *stage, stk_block **out) {
  stk_block *argument = stage->scope.argument;
  if (!argument)
    return stk_fail(STK_FAILED_PRECONDITION,
                    "this dataset was made from the argument of an interleave function, and can "
                    "be read only by that interleave");
  int64_t count = 0;
  const int64_t *columns =
      stk_setting_values(stk_settings_find(stage->dataset->settings, "columns"), STK_I64, &count);
  return stk_block_project(argument, columns, columns ? count : argument->width, out);
}

void stk_stage_ignore(stk_stage *stage, stk_status failure) {
  stk_stage_counters *ignorer = stage->scope.ignorer;
  ignorer->ignored++;
  if (stk_settings_int(ignorer->dataset->settings, "_log_warning", 0))
    stk_log("ignore_errors skipped: %s", stk_status_message(failure));
  stk_status_free(failure);
}

stk_stage_state stk_stage_poll_sound(stk_stage *stage, stk_stage *input) {
  while (stk_stage_poll(input) == STK_FAILED && stage->scope.ignorer &&
         !is_shortage(input->failure) && !stk_is_bad_mark(input->failure))
    stk_stage_ignore(stage, stk_stage_take_failure(input));
  return stk_stage_state_of(input);
}

stk_mark *stk_stage_mark_values(stk_stage *stage, const int64_t *values, int count) {
  stk_mark *mark = stk_mark_new(stk_stage_produced(stage), count, stage->input != NULL);
  if (!mark) return NULL;
  for (int i = 0; i < count; i++) mark->values[i] = values[i];
  if (stage->input) mark->inputs[0] = stk_stage_position(stage->input);
  return mark;
}

stk_mark *stk_stage_mark_input(stk_stage *stage) { return stk_stage_mark_values(stage, NULL, 0); }

stk_mark *stk_stage_mark_one_to_one(stk_stage *stage) {
  stk_mark *mark = stk_stage_mark_input(stage);
  if (mark) mark->item = stage->input->consumed;
  return mark;
}

stk_status stk_stage_open_input(stk_stage *stage, int index, stk_scope scope, stk_stage **out) {
  return stk_stage_open(stage, index, 0, scope, stk_mark_input(stage->mark, index), out);
}

stk_status stk_stage_open_inputs(stk_stage *stage, stk_scope scope, stk_stage ***out) {
  *out = (stk_stage **)stk_calloc((size_t)stage->dataset->input_count, sizeof(stk_stage *));
  if (!*out) return stk_out_of_memory();
  for (int i = 0; i < stage->dataset->input_count; i++)
    STK_TRY(stk_stage_open_input(stage, i, scope, &(*out)[i]));
  return STK_OK;
}

stk_mark *stk_stage_mark_inputs(stk_stage *stage, stk_stage *const *inputs) {
  stk_mark *mark = stk_mark_new(stk_stage_produced(stage), 0, stage->dataset->input_count);
  for (int64_t i = 0; mark && i < mark->input_count; i++)
    mark->inputs[i] = stk_stage_position(inputs[i]);
  return mark;
}

stk_status stk_stage_open_anywhere(stk_stage *stage) {
  stage->discard = 0;
  return STK_OK;
}

stk_status stk_dataset_plan_like_input(stk_dataset *dataset) {
  dataset->cardinality = dataset->inputs[0]->cardinality;
  return STK_OK;
}

stk_status stk_dataset_require(const stk_dataset *dataset, const char *name, int64_t fallback,
                               int64_t least) {
  int64_t value = stk_settings_int(dataset->settings, name, fallback);
  if (value >= least) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "%s must be at least %" PRId64 ", not %" PRId64, name,
                  least, value);
}
