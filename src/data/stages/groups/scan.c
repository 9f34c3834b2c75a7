/* Carries a state through the elements. The function takes the state and an element, and gives the
 * next state and a result. Saved state holds no data, so this resumes from its start.
 * Settings: state.N, the first state; reduces, to give only the last; and those of orders.h. */
#include "base/util.h"
#include "data/iterator/random_keys.h"
#include "data/iterator/stage.h"

enum { JOB_NS = 500000 };

typedef struct {
  stk_job job;
  stk_map_fn *function;
  stk_sources *sources;
  stk_block *state;
  stk_block *input; /* or NULL; its elements from `at` on are left to do */
  int64_t at;
  stk_map_place place; /* of that element */
  stk_block *output;   /* being built, or NULL */
  stk_status failure;  /* comes after it */
} scan_job;

typedef struct {
  stk_stage stage;
  scan_job *job;
} scan_stage;

static stk_status plan(stk_dataset *dataset) {
  int64_t count = dataset->inputs[0]->cardinality;
  dataset->cardinality = stk_settings_int(dataset->settings, "reduces", 0) ? 1 : count;
  return STK_OK;
}

static stk_status join(const scan_job *job, stk_block **out) {
  int carried = job->state->width;
  STK_TRY(stk_block_create(carried + job->input->width, 0, out));
  for (int i = 0; i < carried; i++)
    (*out)->columns[i] = stk_column_slice(&job->state->columns[i], 0, 1);
  for (int i = 0; i <= job->input->width; i++)
    (*out)->columns[carried + i] = stk_column_slice(&job->input->columns[i], job->at, 1);
  stk_status status = stk_block_pin_strings(*out, job->state);
  return stk_block_seal(out, 1, status ? status : stk_block_pin_strings(*out, job->input));
}

/* A copy, or else each state's strings would keep all the states before it alive. */
static stk_status copy_state(const stk_block *from, stk_block *to) {
  bool has_strings = false;
  for (int i = 0; i < to->width; i++) {
    STK_TRY(stk_column_append(&to->columns[i], &from->columns[i], 0, 1));
    has_strings |= to->columns[i].dtype == STK_STRING;
  }
  return has_strings ? stk_block_own_strings(to) : STK_OK;
}

static stk_status keep(scan_job *job, stk_block *both) {
  int carried = job->state->width;
  stk_block *state = NULL;
  STK_TRY(stk_block_create(carried, 1, &state));
  STK_TRY(stk_block_seal(&state, 1, copy_state(both, state)));
  stk_release(job->state);
  job->state = state;
  if (both->width == carried) return STK_OK;
  if (!job->output) STK_TRY(stk_block_create(both->width - carried, 16, &job->output));
  stk_status status = STK_OK;
  for (int i = carried; !status && i <= both->width; i++)
    status = stk_column_append(&job->output->columns[i - carried], &both->columns[i], 0, 1);
  if (!status) status = stk_block_pin_strings(job->output, both);
  job->output->count++;
  return status ? stk_block_seal(&job->output, 0, status) : STK_OK;
}

static stk_status step(scan_job *job) {
  stk_block *joined = NULL, *both = NULL;
  STK_TRY(join(job, &joined));
  stk_status status =
      stk_map_fn_run(job->function, joined, 0, 1, job->place, &both, &(stk_culprit){0});
  if (!status) status = keep(job, both);
  stk_release(joined);
  stk_release(both);
  return status;
}

static void run_job(stk_job *base) {
  scan_job *job = (scan_job *)base;
  stk_sources_set_current(job->sources);
  int64_t deadline = stk_now_ns() + JOB_NS;
  do {
    job->failure = stk_annotate(step(job), "element %lld", (long long)job->place.number);
    job->place.number++;
  } while (++job->at < job->input->count && !job->failure && stk_now_ns() < deadline);
  stk_sources_set_current(NULL);
}

static void destroy_job(stk_job *base) {
  scan_job *job = (scan_job *)base;
  stk_release(job->function);
  stk_release(job->sources);
  stk_release(job->state);
  stk_release(job->input);
  stk_release(job->output);
  stk_status_free(job->failure);
  stk_free(job);
}

static stk_status open_stage(stk_stage *stage) {
  stk_map_fn *function = stage->dataset->function;
  stk_settings *settings = stage->dataset->settings;
  int carried = 0;
  while (stk_settings_find_nth(settings, "state", carried)) carried++;
  if (carried > function->result_count)
    return stk_fail(STK_INVALID_ARGUMENT, "scan: the function gives no state");
  scan_job *job = ((scan_stage *)stage)->job = stk_malloc(sizeof *job);
  if (!job) return stk_out_of_memory();
  *job = (scan_job){.job = {.run = run_job,
                            .destroy = destroy_job,
                            .may_block = function->traits & STK_MAP_BLOCKS},
                    .function = stk_retain(function),
                    .sources = stk_retain(stage->scope.sources),
                    .place = stk_stage_map_place(stage)};
  STK_TRY(stk_block_create(carried, 1, &job->state));
  stk_status status = STK_OK;
  for (int i = 0; !status && i < carried; i++)
    status = stk_column_append(&job->state->columns[i], stk_settings_find_nth(settings, "state", i),
                               0, 1);
  return stk_block_seal(&job->state, 1, status ? status : stk_block_own_strings(job->state));
}

static void close_stage(stk_stage *stage) {
  scan_job *job = ((scan_stage *)stage)->job;
  stk_job_abandon(job ? &job->job : NULL);
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  scan_job *job = ((scan_stage *)stage)->job;
  stk_stage *input = stage->input;
  if (stk_job_is_busy(&job->job)) return STK_OK;
  stage->counters->job_ns += job->job.elapsed_ns;
  job->job.elapsed_ns = 0;
  if (job->output) {
    *out = job->output;
    job->output = NULL;
    return stk_block_seal(out, (*out)->count, STK_OK);
  }
  stk_status failure = job->failure;
  job->failure = STK_OK;
  STK_TRY(failure);
  if (!job->input || job->at == job->input->count) {
    stk_release(job->input);
    job->input = NULL;
    stk_stage_state state = stk_stage_poll(input);
    if (state == STK_WAITING) return STK_OK;
    if (state == STK_ENDED && stk_stage_int(stage, "reduces", 0)) *out = stk_retain(job->state);
    if (state != STK_READY) return stk_stage_forward(stage, input, out);
    job->at = 0;
    job->place.number = input->consumed;
    STK_TRY(stk_stage_take(input, stk_stage_available(input), &job->input));
  }
  return stk_job_start(stage->scope.iteration->scheduler, &job->job);
}

const stk_stage_kind stk_scan_stage = {.name = "scan",
                                       .size = sizeof(scan_stage),
                                       .inputs = 1,
                                       .has_function = true,
                                       .plan = plan,
                                       .open = open_stage,
                                       .produce = produce,
                                       .close = close_stage};
