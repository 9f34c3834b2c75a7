/* Applies a function, in jobs that run side by side and are collected in order. A job takes as many
 * elements as make it worth handing over. Settings: parallelism, the most jobs at once; _ahead,
 * the elements that the user has asked it to read ahead, or -1 for any; _loose_rows, if under
 * ignore_errors an element may lose a bad row instead of failing; and those of orders.h. */
#include "base/util.h"
#include "data/iterator/random_keys.h"
#include "data/stages/elements/salvage.h"
#include "io/memory/allowance.h"

enum { JOB_NS = 250000, JOB_BYTES = 4 << 20 };

/* Jobs are sized by the elements before them, and theirs may be far larger. So a job that takes
 * more than this starts again with fewer, */
enum { JOB_ALLOWANCE = 8 * JOB_BYTES, SHRINKING = 8 };

/* and one that finds too many results waiting is put off until its turn. */
typedef struct {
  stk_ref ref;
  _Atomic int64_t bytes;
} backlog;

typedef struct map_job {
  stk_job job;
  stk_map_fn *function;
  stk_block *input;
  int64_t first, count; /* the elements that are left to do */
  int64_t most;         /* to try in one run */
  stk_map_place place;
  stk_sources *sources;
  backlog *backlog;
  int64_t most_backlog;
  stk_block *output;  /* its outcome: results for some of them, */
  stk_status failure; /* or a failure for the first */
  stk_culprit culprit;
  struct map_job *next;
} map_job;

typedef struct {
  stk_stage stage;
  map_job *first, *last;
  int64_t jobs, most_jobs;
  stk_map_place place;
  backlog *backlog;
  int64_t element_ns, element_bytes, job_bytes; /* recent costs; 0 until known */
} map_stage;

/* After a failure, tries again with only the elements before the culprit. That is then tried at the
 * head of the rest, since it may only differ in rank from those before it. */
static void apply(map_job *job) {
  for (int64_t count = stk_min(job->count, job->most); count > 0;) {
    stk_culprit culprit;
    if (count > 1) stk_allowance_begin(JOB_ALLOWANCE);
    stk_status status = stk_map_fn_run(job->function, job->input, job->first, count, job->place,
                                       &job->output, &culprit);
    bool overdrew = stk_allowance_end();
    if (!status) {
      job->most = stk_max(job->most, 2 * count);
      return;
    }
    if (overdrew || culprit.element)
      stk_status_free(status);
    else
      job->failure = status;
    if (overdrew) job->most = stk_ceil_div(count, SHRINKING);
    job->culprit = culprit;
    count = overdrew ? job->most : culprit.element;
  }
}

static void run_job(stk_job *base) {
  map_job *job = (map_job *)base;
  if (job->backlog->bytes > job->most_backlog) return;
  stk_sources_set_current(job->sources);
  apply(job);
  stk_sources_set_current(NULL);
  if (!job->output) return;
  job->backlog->bytes += job->output->bytes;
  if (job->output->count < job->count) return;
  stk_release(job->input); /* here, so that the driver is spared the work */
  job->input = NULL;
}

static void destroy_job(stk_job *base) {
  map_job *job = (map_job *)base;
  stk_release(job->function);
  stk_release(job->sources);
  stk_release(job->backlog);
  stk_release(job->input);
  stk_release(job->output);
  stk_status_free(job->failure);
  stk_free(job);
}

static stk_status plan(stk_dataset *dataset) {
  dataset->cardinality = dataset->inputs[0]->cardinality;
  return stk_dataset_require(dataset, "parallelism", 1, 1);
}

static void destroy_backlog(stk_ref *ref) { stk_free(ref); }

static stk_status open_stage(stk_stage *stage) {
  map_stage *self = (map_stage *)stage;
  bool in_turn = stage->dataset->function->traits & STK_MAP_CALLS_HOST;
  self->most_jobs =
      stk_stage_int(stage, "parallelism", in_turn ? 1 : 2 * (int64_t)stage->scope.iteration->tiles);
  self->place = stk_stage_map_place(stage);
  self->backlog = stk_calloc(1, sizeof *self->backlog);
  if (!self->backlog) return stk_out_of_memory();
  stk_ref_init(&self->backlog->ref, destroy_backlog);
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
  stk_release(((map_stage *)stage)->backlog);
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
         (self->jobs < 2 ||
          self->jobs * self->job_bytes < self->stage.scope.iteration->spare_bytes);
}

/* NULL if memory ran out. */
static map_job *new_job(const stk_stage *stage, stk_block *input, int64_t first, int64_t count,
                        int64_t number) {
  const map_stage *self = (const map_stage *)stage;
  stk_map_fn *function = stage->dataset->function;
  map_job *job = stk_malloc(sizeof *job);
  if (!job) return NULL;
  *job = (map_job){.job = {.run = run_job,
                           .destroy = destroy_job,
                           .may_block = function->traits & STK_MAP_BLOCKS},
                   .function = stk_retain(function),
                   .place = {self->place.epoch, number, self->place.entropy},
                   .sources = stk_retain(stage->scope.sources),
                   .backlog = stk_retain(self->backlog),
                   .most_backlog = self->jobs < 2 ? INT64_MAX : stage->scope.iteration->spare_bytes,
                   .input = stk_retain(input),
                   .first = first,
                   .count = count,
                   .most = count};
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
    STK_TRY(stk_job_start(self->stage.scope.iteration->scheduler, &job->job));
  }
  return STK_OK;
}

/* If a job cannot start now, `produce` tries again and reports it. */
static void work_ahead(stk_stage *stage) { stk_status_free(start_jobs((map_stage *)stage)); }

static stk_block *take_output(map_stage *self, map_job *job) {
  stk_block *output = job->output;
  job->output = NULL;
  self->backlog->bytes -= output->bytes;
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
      stk_file_names_blame(&self->stage.scope.iteration->files, origin, job->failure);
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
  if (!job->output && !job->failure) {
    job->most_backlog = INT64_MAX;
    return stk_job_start(stage->scope.iteration->scheduler, &job->job);
  }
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
  return stk_job_start(stage->scope.iteration->scheduler, &retry->job);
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
