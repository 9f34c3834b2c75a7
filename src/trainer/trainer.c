#include "stoker/trainer.h"

#include <math.h>

#include "data/feed_source.h"
#include "data/plan/plan_format.h"
#include "io/files.h"
#include "io/wire.h"
#include "runtime/executable/executable.h"
#include "trainer/saved_step.h"

typedef struct {
  const char *name;
  double total;
} metric;

struct stk_trainer {
  stk_host host; /* first, so that its poll finds the trainer */
  atomic_bool interrupted;
  stk_device device;
  stk_bytes file, layout;
  stk_executable *executable;
  const stk_region *signature;
  stk_dataset *dataset;
  stk_infeed *infeed;
  stk_feed_tensor *next_element;
  int state_count, metric_count;
  stk_device_buffer **args, **results; /* args: the infeed's number, then the state */
  bool state_is_lost;
  stk_progress progress;
  metric *metrics;
  int64_t measured_steps;
};

static stk_status malformed(const char *what) {
  return stk_fail(STK_DATA_LOSS, "its %s is malformed", what);
}

static stk_status check_version(int64_t version) {
  if (version == STK_STEP_VERSION) return STK_OK;
  return stk_fail(STK_UNIMPLEMENTED, "it has version %lld, and this release reads %d",
                  (long long)version, STK_STEP_VERSION);
}

static stk_shape state_shape(const stk_trainer *self, int index) {
  return self->signature->params.items[1 + index]->shape;
}

static int64_t state_bytes(const stk_trainer *self) {
  int64_t bytes = 0;
  for (int i = 0; i < self->state_count; i++) bytes += stk_shape_bytes(state_shape(self, i));
  return bytes;
}

/* ---- Opening ---- */

static stk_status check_signature(const stk_trainer *self) {
  stk_value *const *results = self->signature->results.items;
  bool fits = self->state_count >= 0 && self->metric_count >= 0;
  for (int i = 0; fits && i < self->state_count; i++)
    fits = stk_shape_equal(results[i]->shape, state_shape(self, i));
  for (int i = 0; fits && i < self->metric_count; i++)
    fits = stk_shape_equal(results[self->state_count + i]->shape, (stk_shape){.dtype = STK_F32});
  return fits ? STK_OK : malformed("program");
}

static stk_status load_program(stk_trainer *self) {
  STK_TRY(stk_executable_load(&self->device, self->file, &self->executable));
  self->signature = stk_program_graph(stk_executable_program(self->executable))->main;
  self->state_count = self->signature->params.count - 1;
  self->metric_count = self->signature->results.count - self->state_count - 1;
  STK_TRY(check_signature(self));
  self->args =
      (stk_device_buffer **)stk_calloc((size_t)self->state_count + 1, sizeof(stk_device_buffer *));
  self->results = (stk_device_buffer **)stk_calloc((size_t)self->signature->results.count,
                                                   sizeof(stk_device_buffer *));
  self->metrics = stk_calloc((size_t)self->metric_count, sizeof *self->metrics);
  return self->args && self->results && self->metrics ? STK_OK : stk_out_of_memory();
}

static stk_status name_metrics(stk_trainer *self, stk_wire names) {
  for (int i = 0; i < self->metric_count; i++) {
    const unsigned char *end = memchr(names.at, 0, (size_t)(names.end - names.at));
    if (!end) return malformed("list of metrics");
    self->metrics[i].name = (const char *)names.at;
    names.at = end + 1;
  }
  return STK_OK;
}

static stk_status open_infeed(stk_trainer *self, uint32_t width) {
  if (width > UINT16_MAX) return malformed("header");
  self->next_element = stk_calloc(width, sizeof *self->next_element);
  if (!self->next_element) return stk_out_of_memory();
  STK_TRY(stk_infeed_create((int)width, &self->infeed));
  return stk_buffer_upload(&self->device, (stk_shape){.dtype = STK_I32},
                           &((const stk_queue *)self->infeed)->number, NULL, &self->args[0]);
}

static stk_status load_dataset(stk_trainer *self, const char *pattern) {
  stk_bytes plan = {0};
  STK_TRY(stk_saved_find(self->file, "dataset", &plan));
  stk_path_list files = {0};
  stk_status status = pattern ? stk_file_glob(pattern, &files) : STK_OK;
  if (!status && pattern && !files.paths.count)
    status = stk_fail(STK_NOT_FOUND, "no files match %s", stk_path_show(pattern).text);
  if (!status) status = stk_plan_decode(plan, files.paths.items, files.paths.count, &self->dataset);
  stk_arena_free(&files.arena);
  return status;
}

static stk_status load_step(stk_trainer *self, const char *files) {
  enum { HEAD = 8 };
  stk_bytes step = {0};
  STK_TRY(stk_annotate(stk_saved_find(self->file, "step", &step), "it is not a saved step"));
  if (step.size < HEAD) return malformed("header");
  STK_TRY(check_version(stk_load_u32(step.data)));
  STK_TRY(stk_saved_find(self->file, "layout", &self->layout));
  STK_TRY(load_program(self));
  STK_TRY(name_metrics(self, (stk_wire){step.data + HEAD, step.data + step.size}));
  STK_TRY(open_infeed(self, stk_load_u32(step.data + 4)));
  return load_dataset(self, files);
}

static stk_status load_state(stk_trainer *self, stk_bytes file) {
  stk_bytes state = {0};
  STK_TRY(stk_saved_find(file, "state", &state));
  if ((int64_t)state.size != state_bytes(self)) return malformed("state");
  for (int i = 0; i < self->state_count; i++) {
    stk_shape shape = state_shape(self, i);
    STK_TRY(stk_buffer_upload(&self->device, shape, state.data, NULL, &self->args[1 + i]));
    state.data += stk_shape_bytes(shape);
  }
  return STK_OK;
}

static stk_status start_dataset(stk_trainer *self, stk_bytes position) {
  stk_feed_request request = {self->dataset, self->device, STK_DEFAULT_FEED_DEPTH, 0, position};
  stk_feed_source *source = NULL;
  STK_TRY(stk_dataset_source_create(&request, stk_infeed_width(self->infeed), &source));
  return stk_infeed_restart(self->infeed, source, NULL);
}

static bool is_count(int64_t number) { return number >= 0 && number <= INT64_MAX / 2; }

static stk_status resume(stk_trainer *self, stk_bytes checkpoint) {
  stk_bytes progress = {0}, layout = {0}, position = {0};
  STK_TRY(stk_annotate(stk_saved_find(checkpoint, "progress", &progress), "not a checkpoint"));
  if (progress.size >= sizeof(int64_t))
    STK_TRY(check_version((int64_t)stk_load_u64(progress.data)));
  if (progress.size != sizeof self->progress) return malformed("progress");
  memcpy(&self->progress, progress.data, progress.size);
  if (!is_count(self->progress.steps) || !is_count(self->progress.epochs) ||
      !is_count(self->progress.steps_in_epoch))
    return malformed("progress");
  STK_TRY(stk_saved_find(checkpoint, "layout", &layout));
  if (layout.size != self->layout.size || memcmp(layout.data, self->layout.data, layout.size) != 0)
    return stk_fail(STK_FAILED_PRECONDITION, "its state has other shapes than the step's");
  STK_TRY(load_state(self, checkpoint));
  STK_TRY(stk_saved_find(checkpoint, "position", &position));
  return start_dataset(self, position);
}

static stk_status start(stk_trainer *self, const char *step, const char *checkpoint) {
  stk_bytes saved = {0};
  stk_status status = checkpoint ? stk_saved_read(checkpoint, &saved) : STK_OK;
  if (checkpoint && !status) {
    status = stk_path_blame(resume(self, saved), checkpoint);
    stk_saved_free(saved);
    return status;
  }
  if (status && stk_status_code(status) != STK_NOT_FOUND) return status;
  stk_status_free(status);
  self->progress.version = STK_STEP_VERSION;
  STK_TRY(stk_path_blame(load_state(self, self->file), step));
  return start_dataset(self, (stk_bytes){0});
}

static stk_status poll(stk_host *host) {
  stk_trainer *self = (stk_trainer *)host;
  if (!self->interrupted || !atomic_exchange(&self->interrupted, false)) return STK_OK;
  return stk_fail(STK_CANCELLED, "training was interrupted");
}

/* Under these options a step would learn nothing, and its checkpoint would replace a real one. */
static stk_status refuse_dry_runs(void) {
  STK_TRY(stk_device_count(&(int){0}));
  const stk_config *config = stk_applied_config();
  if (stk_option_int(config, STK_OPTION_CONNECTION_TYPE) == STK_PRE_COMPILE)
    return stk_fail(STK_FAILED_PRECONDITION, "a saved step cannot train while pre-compiling");
  if (!stk_option_on(config, STK_OPTION_NULL_FEED) &&
      !stk_option_on(config, STK_OPTION_SYNTHETIC_DATA) &&
      !stk_option_on(config, STK_OPTION_SYNTHETIC_CATEGORIES))
    return STK_OK;
  return stk_fail(STK_FAILED_PRECONDITION,
                  "a saved step trains on its dataset: unset the flags for synthetic data");
}

stk_status stk_trainer_open(const char *step, const char *files, const char *checkpoint,
                            stk_trainer **out) {
  *out = NULL;
  STK_TRY(refuse_dry_runs());
  stk_trainer *self = stk_calloc(1, sizeof *self);
  if (!self) return stk_out_of_memory();
  self->host.poll = poll;
  stk_status status = stk_saved_read(step, &self->file);
  if (!status) status = stk_path_blame(load_step(self, files), step);
  if (!status) status = start(self, step, checkpoint);
  if (status)
    stk_trainer_close(self);
  else
    *out = self;
  return status;
}

void stk_trainer_close(stk_trainer *trainer) {
  if (!trainer) return;
  for (int i = 0; trainer->args && i <= trainer->state_count; i++)
    stk_buffer_destroy(trainer->args[i]);
  stk_queue_close((stk_queue *)trainer->infeed);
  stk_release(trainer->dataset);
  stk_executable_destroy(trainer->executable);
  stk_saved_free(trainer->file);
  stk_free(trainer->next_element);
  stk_free((void *)trainer->args);
  stk_free((void *)trainer->results);
  stk_free(trainer->metrics);
  stk_free(trainer);
}

/* ---- Training ---- */

static stk_status take_results(stk_trainer *self) {
  for (int i = 0; i < self->state_count; i++) {
    stk_buffer_destroy(self->args[1 + i]);
    self->args[1 + i] = self->results[i];
  }
  stk_device_buffer **reported = self->results + self->state_count;
  stk_status status = STK_OK;
  for (int i = 0; !status && i < self->metric_count; i++) {
    float value = 0;
    status = stk_buffer_download(reported[i], &value, NULL);
    self->metrics[i].total += value;
  }
  for (int i = 0; i <= self->metric_count; i++) stk_buffer_destroy(reported[i]);
  self->measured_steps++;
  self->progress.steps++;
  self->progress.steps_in_epoch++;
  return status;
}

/* The step cannot be interrupted: it updates the state in place, so stopping early would lose
 * it. */
static stk_status run_step(stk_trainer *self) {
  stk_host host = {0};
  stk_call call = {.args = self->args,
                   .arg_count = (size_t)self->state_count + 1,
                   .results = self->results,
                   .host = &host};
  stk_status status = stk_executable_run(self->executable, &call);
  stk_host_finish(&host);
  self->state_is_lost = status != STK_OK;
  return status ? status : take_results(self);
}

static stk_status end_epoch(stk_trainer *self) {
  if (!self->progress.steps_in_epoch)
    return stk_fail(STK_OUT_OF_RANGE, "the dataset has no element, not even one full batch");
  STK_TRY(start_dataset(self, (stk_bytes){0}));
  self->progress.epochs++;
  self->progress.steps_in_epoch = 0;
  return STK_OK;
}

static stk_status check_state(const stk_trainer *self) {
  if (!self->state_is_lost) return STK_OK;
  return stk_fail(STK_FAILED_PRECONDITION, "a step has failed; open the last checkpoint again");
}

stk_status stk_trainer_advance(stk_trainer *trainer, int64_t steps) {
  STK_TRY(refuse_dry_runs());
  STK_TRY(check_state(trainer));
  for (int64_t done = 0; steps < 0 || done < steps; done++) {
    stk_ref *element = NULL;
    STK_TRY(poll(&trainer->host));
    STK_TRY(stk_infeed_peek(trainer->infeed, &trainer->host, trainer->next_element, &element));
    if (!element) return end_epoch(trainer);
    stk_release(element);
    STK_TRY(run_step(trainer));
  }
  return STK_OK;
}

void stk_trainer_interrupt(stk_trainer *trainer) { trainer->interrupted = true; }

int64_t stk_trainer_steps(const stk_trainer *trainer) { return trainer->progress.steps; }
int64_t stk_trainer_epochs(const stk_trainer *trainer) { return trainer->progress.epochs; }
int stk_trainer_metric_count(const stk_trainer *trainer) { return trainer->metric_count; }

const char *stk_trainer_metric_name(const stk_trainer *trainer, int index) {
  return index >= 0 && index < trainer->metric_count ? trainer->metrics[index].name : NULL;
}

double stk_trainer_metric(const stk_trainer *trainer, int index) {
  if (index < 0 || index >= trainer->metric_count || !trainer->measured_steps) return NAN;
  return trainer->metrics[index].total / (double)trainer->measured_steps;
}

void stk_trainer_reset_metrics(stk_trainer *trainer) {
  for (int i = 0; i < trainer->metric_count; i++) trainer->metrics[i].total = 0;
  trainer->measured_steps = 0;
}

/* ---- Checkpoints ---- */

static stk_status write_checkpoint(const stk_trainer *self, const char *path, unsigned char *state,
                                   stk_bytes position) {
  size_t size = 0;
  for (int i = 0; i < self->state_count; i++) {
    STK_TRY(stk_buffer_download(self->args[1 + i], state + size, NULL));
    size += (size_t)stk_shape_bytes(state_shape(self, i));
  }
  const stk_section sections[] = {
      {"progress", {(const unsigned char *)&self->progress, sizeof self->progress}},
      {"position", position},
      {"layout", self->layout},
      {"state", {state, size}},
  };
  stk_bytes file = {0};
  STK_TRY(stk_saved_encode(sections, sizeof sections / sizeof *sections, &file));
  stk_status status = stk_saved_write(path, file);
  stk_saved_free(file);
  return status;
}

stk_status stk_trainer_save(stk_trainer *trainer, const char *checkpoint) {
  STK_TRY(check_state(trainer));
  stk_chunk *position = NULL;
  int64_t size = 0;
  STK_TRY(stk_infeed_save(trainer->infeed, NULL, &position, &size));
  unsigned char *state = stk_malloc((size_t)state_bytes(trainer));
  stk_status status =
      state ? write_checkpoint(trainer, checkpoint, state,
                               (stk_bytes){(const unsigned char *)position->data, (size_t)size})
            : stk_out_of_memory();
  stk_free(state);
  stk_release(position);
  return status;
}
