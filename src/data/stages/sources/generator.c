/* The elements of the dataset's attachment, a stk_generator. A job draws them on a thread of its
 * own, and hands each over at once, since the next may be long in coming. It draws none for which
 * there is no demand. */
#include "data/stages/sources/generator.h"

#include <pthread.h>

#include "data/iterator/demand.h"

enum { AHEAD_ELEMENTS = 256 };

typedef struct {
  stk_job job;
  stk_generator *generator;
  stk_block *argument;
  void *pass;
  int64_t quota; /* what is left to draw in this run */
  atomic_bool unwanted;
  pthread_mutex_t lock; /* guards the rest */
  stk_block *drawn[AHEAD_ELEMENTS];
  int64_t count, bytes;
  stk_status failure; /* comes after them */
  bool ended;
} draw_job;

typedef struct {
  stk_stage stage;
  draw_job *drawing;
  stk_gather gather;
} generator_stage;

static bool hand_over(void *context, stk_block *element) {
  draw_job *job = context;
  pthread_mutex_lock(&job->lock);
  bool was_empty = !job->count;
  if (element) {
    job->drawn[job->count++] = element;
    job->bytes += element->bytes;
  }
  job->ended = !element;
  bool more =
      element && --job->quota && job->count < AHEAD_ELEMENTS && job->bytes < STK_BLOCK_BYTES;
  pthread_mutex_unlock(&job->lock);
  if (more && was_empty) stk_scheduler_poke(job->job.scheduler);
  return more && !job->unwanted;
}

static void run_job(stk_job *base) {
  draw_job *job = (draw_job *)base;
  if (job->unwanted) return;
  job->failure = job->generator->draw(job->generator, job->argument, &job->pass, hand_over, job);
  if (job->failure) hand_over(job, NULL);
}

static void destroy_job(stk_job *base) {
  draw_job *job = (draw_job *)base;
  if (job->pass) job->generator->end_pass(job->pass);
  for (int64_t i = 0; i < job->count; i++) stk_release(job->drawn[i]);
  stk_status_free(job->failure);
  stk_release(job->argument);
  stk_release(job->generator);
  pthread_mutex_destroy(&job->lock);
  stk_free(job);
}

static stk_status open_stage(stk_stage *stage) {
  if (!stage->dataset->attachment)
    return stk_fail(STK_FAILED_PRECONDITION,
                    "a generator can run only in the process that defined it");
  draw_job *job = ((generator_stage *)stage)->drawing = stk_calloc(1, sizeof *job);
  if (!job) return stk_out_of_memory();
  job->job = (stk_job){.run = run_job, .destroy = destroy_job, .may_block = true, .recurs = true};
  job->generator = stk_retain(stage->dataset->attachment);
  job->argument = stage->dataset->reads_argument ? stk_retain(stage->scope.argument) : NULL;
  pthread_mutex_init(&job->lock, NULL);
  return STK_OK;
}

static void close_stage(stk_stage *stage) {
  draw_job *job = ((generator_stage *)stage)->drawing;
  if (!job) return;
  job->unwanted = true;
  stk_job_abandon(&job->job);
}

static bool have_one_rank(const stk_block *a, const stk_block *b) {
  for (int i = 0; i < a->width; i++)
    if (a->width != b->width || a->columns[i].rank != b->columns[i].rank) return false;
  return true;
}

/* Moves the elements that can share a block to the gather. The job's lock is held. */
static stk_status collect(draw_job *job, stk_gather *gather) {
  int64_t count = 0;
  for (; count < job->count && have_one_rank(job->drawn[0], job->drawn[count]); count++) {
    STK_TRY(stk_pins_add(&gather->sources, job->drawn[count]));
    stk_gather_pick(gather, job->drawn[count], 0);
  }
  for (int64_t i = 0; i < count; i++) {
    job->bytes -= job->drawn[i]->bytes;
    stk_release(job->drawn[i]);
  }
  job->count -= count;
  memmove((void *)job->drawn, (void *)(job->drawn + count),
          (size_t)job->count * sizeof(stk_block *));
  return STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  generator_stage *self = (generator_stage *)stage;
  draw_job *job = self->drawing;
  bool idle = !stk_job_is_busy(&job->job);
  pthread_mutex_lock(&job->lock);
  stk_status status = collect(job, &self->gather);
  bool restarts = idle && !job->ended && !job->count;
  stage->ended = idle && job->ended && !self->gather.count && !status;
  pthread_mutex_unlock(&job->lock);
  if (idle) {
    stage->counters->job_ns += job->job.elapsed_ns;
    job->job.elapsed_ns = 0;
  }
  if (stage->ended && job->failure && job->pass &&
      stk_status_code(job->failure) == STK_INVALID_ARGUMENT) { /* the pass may have more */
    status = job->failure;
    job->failure = STK_OK;
    stage->ended = job->ended = false;
    return status;
  }
  if (stage->ended) return stk_status_clone(job->failure);
  if (restarts && !status) {
    job->quota = stk_stage_demand(stage) - self->gather.count;
    if (job->quota > 0) status = stk_job_start(stage->scope.iteration->scheduler, &job->job);
  }
  if (!status && self->gather.count == 1) *out = stk_retain(self->gather.sources.items[0]);
  if (!status && !*out) return stk_gather_finish(&self->gather, true, out);
  stk_gather_clear(&self->gather);
  return status;
}

const stk_stage_kind stk_generator_stage = {.name = "generator",
                                            .size = sizeof(generator_stage),
                                            .open = open_stage,
                                            .produce = produce,
                                            .close = close_stage};
