/* Applies a function, in jobs that run side by side and are collected in order. A job takes as many
 * elements as make it worth handing over. Settings: parallelism, the most jobs at once; and
 * _loose_rows, if under ignore_errors an element may lose a bad row instead of failing. */
#include "base/util.h"
#include "data/salvage.h"
#include "data/stage.h"

enum { JOB_NS = 250000, JOB_BYTES = 4 << 20 };

typedef struct map_job {
  stk_job job;
  stk_map_fn *function;
  stk_block *input;
  int64_t first, count; /* the elements that are left to do */
  stk_map_place place;
  stk_block *output;  /* its outcome: results for some of them, */
  stk_status failure; /* or a failure for the first */
  stk_culprit culprit;
  struct map_job *next;
} map_job;

typedef struct {
  stk_stage stage;
  map_job *first, *last;
  int64_t jobs, most_jobs;
  int64_t element_ns, element_bytes, job_bytes; /* recent costs; 0 until known */
} map_stage;

/* After a failure, tries again with only the elements before the culprit. That is then tried at the
 * head of the rest, since it may only differ in rank from those before it. */
static void run_job(stk_job *base) {
  map_job *job = (map_job *)base;
  for (int64_t count = job->count; count > 0; count = job->culprit.element) {
    stk_culprit culprit;
    stk_status status = stk_map_fn_run(job->function, job->input, job->first, count, job->place,
                                       &job->output, &culprit);
    if (!status) break;
    if (culprit.element)
      stk_status_free(status);
    else
      job->failure = status;
    job->culprit = culprit;
  }
  if (job->failure || job->output->count < job->count) return;
  stk_release(job->input); /* here, so that the driver is spared the work */
  job->input = NULL;
}

static void destroy_job(stk_job *base) {
  map_job *job = (map_job *)base;
  stk_release(job->function);
  stk_release(job->input);
  stk_release(job->output);
  stk_status_free(job->failure);
  stk_free(job);
}

static stk_status plan(stk_dataset *dataset) {
  dataset->cardinality = dataset->inputs[0]->cardinality;
  return stk_dataset_require(dataset, "parallelism", 1, 1);
}

static stk_status open_stage(stk_stage *stage) {
  bool in_turn = stage->dataset->function->traits & STK_MAP_CALLS_HOST;
  ((map_stage *)stage)->most_jobs =
      stk_stage_int(stage, "parallelism", in_turn ? 1 : 2 * (int64_t)stage->scope.pipeline->tiles);
  return STK_OK;
}

static void drop_first(map_stage *self) {
  map_job *job = self->first;
  self->first = job->next;
  self->jobs--;
  stk_job_abandon(&job->job);
}

static void close_stage(stk_stage *stage) {
  while (((map_stage *)stage)->first) drop_first((map_stage *)stage);
}

/* An even share of what is available, so that no job is left with a sliver. */
static int64_t job_size(const map_stage *self, int64_t available) {
  /* The host must not be called again for an element when a later one fails. */
  if (!self->element_ns || self->stage.dataset->function->traits & STK_MAP_CALLS_HOST) return 1;
  int64_t most = stk_min(JOB_NS / self->element_ns, JOB_BYTES / stk_max(self->element_bytes, 1));
  return stk_ceil_div(available, stk_ceil_div(available, stk_max(most, 1)));
}

static bool has_room(const map_stage *self) {
  return self->jobs < self->most_jobs &&
         (self->jobs < 2 || self->jobs * self->job_bytes < self->stage.scope.pipeline->spare_bytes);
}

/* NULL if memory ran out. */
static map_job *new_job(const stk_stage *stage, stk_block *input, int64_t first, int64_t count,
                        int64_t number) {
  stk_map_fn *function = stage->dataset->function;
  map_job *job = stk_malloc(sizeof *job);
  if (!job) return NULL;
  *job = (map_job){.job = {.run = run_job,
                           .destroy = destroy_job,
                           .may_block = function->traits & STK_MAP_BLOCKS},
                   .function = stk_retain(function),
                   .place = {stage->scope.epoch, number, stk_stage_entropy(stage)},
                   .input = stk_retain(input),
                   .first = first,
                   .count = count};
  return job;
}

static stk_status start_jobs(map_stage *self) {
  stk_stage *input = self->stage.input;
  while (has_room(self) && stk_stage_poll(input) == STK_READY) {
    map_job *job = new_job(&self->stage, input->block, input->at,
                           job_size(self, stk_stage_available(input)), input->consumed);
    if (!job) return stk_out_of_memory();
    stk_stage_advance(input, job->count);
    *(self->first ? &self->last->next : &self->first) = job;
    self->last = job;
    self->jobs++;
    STK_TRY(stk_job_start(self->stage.scope.pipeline->scheduler, &job->job));
  }
  return STK_OK;
}

/* If a job cannot start now, `produce` tries again and reports it. */
static void work_ahead(stk_stage *stage) { stk_status_free(start_jobs((map_stage *)stage)); }

static stk_block *take_output(map_stage *self, map_job *job) {
  stk_block *output = job->output;
  job->output = NULL;
  job->first += output->count;
  job->place.number += output->count;
  job->count -= output->count;
  int64_t element_ns = job->job.elapsed_ns / output->count + 1;
  /* A slow job may only have lost its core for a while, so the estimate rises by steps. */
  self->element_ns = self->element_ns ? stk_min(element_ns, 2 * self->element_ns) : element_ns;
  self->element_bytes = output->bytes / output->count;
  self->job_bytes = output->bytes;
  return output;
}

static stk_status take_failure(map_stage *self, map_job *job) {
  const stk_origin *origin =
      stk_block_origin(job->input, job->first, job->culprit.row, job->culprit.rows);
  stk_status failure =
      stk_file_names_blame(&self->stage.scope.pipeline->files, origin, job->failure);
  job->failure = STK_OK;
  job->first++;
  job->place.number++;
  job->count--;
  return failure;
}

/* A job for the element that failed, less its bad row; or NULL. */
static map_job *new_retry(const stk_stage *stage, const map_job *job) {
  if (!stage->scope.ignorer || !stk_stage_int(stage, "_loose_rows", 0)) return NULL;
  stk_block *rest = NULL;
  stk_status_free(stk_block_without_row(job->input, job->first, job->culprit, &rest));
  map_job *retry = rest ? new_job(stage, rest, 0, 1, job->place.number) : NULL;
  stk_release(rest);
  return retry;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  map_stage *self = (map_stage *)stage;
  if (!self->first) STK_TRY(start_jobs(self));
  map_job *job = self->first;
  if (!job) {
    stage->ended = stage->input->ended && !stage->input->failure;
    return stage->input->failure ? stk_stage_take_failure(stage->input) : STK_OK;
  }
  if (stk_job_is_busy(&job->job)) return STK_OK;
  if (!job->output && !job->failure)
    return stk_job_start(stage->scope.pipeline->scheduler, &job->job);
  stk_status failure = STK_OK;
  map_job *retry = job->output ? NULL : new_retry(stage, job);
  if (job->output)
    *out = take_output(self, job);
  else
    failure = take_failure(self, job);
  stage->counters->job_ns += job->job.elapsed_ns;
  job->job.elapsed_ns = 0;
  if (!job->count) drop_first(self);
  if (!retry) return failure;
  stk_stage_ignore(stage, failure);
  retry->next = self->first;
  self->first = retry;
  if (!self->jobs++) self->last = retry;
  return stk_job_start(stage->scope.pipeline->scheduler, &retry->job);
}

const stk_stage_kind stk_map_stage = {.name = "map",
                                      .size = sizeof(map_stage),
                                      .inputs = 1,
                                      .has_function = true,
                                      .plan = plan,
                                      .open = open_stage,
                                      .produce = produce,
                                      .work_ahead = work_ahead,
                                      .mark = stk_stage_mark_one_to_one,
                                      .close = close_stage};
