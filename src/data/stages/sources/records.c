/* The records of the files that the input names, one file after another. While one run of
 * records is consumed, a job reads the next. Settings: buffer_size, max_record_bytes,
 * compression, framing, for lines quoted, and for fixed lengths record_bytes, header_bytes and
 * footer_bytes. */
#include "data/stages/sources/records.h"

#include "data/iterator/stage.h"
#include "io/files.h"
#include "io/patience.h"

/* Remote files that start before their turn, so that none begins with a round trip. */
enum { EARLY_FILES = 4 };

typedef struct {
  stk_job job;
  stk_record_reader *reader;
  uint64_t file;
  stk_block *block; /* its outcome: this, a failure, or with neither the end of the file */
  stk_status failure;
  bool is_remote;
  atomic_bool unwanted;
} read_job;

typedef struct {
  stk_stage stage;
  read_job *reading;
  bool started;
  bool resuming;                /* the mark's record has yet to be found again */
  stk_position name;            /* where the input had the file's */
  read_job *early[EARLY_FILES]; /* started, for the input's next elements */
  int early_count;
} records_stage;

static stk_status fill_block(stk_block *block, const stk_record_run *run, uint64_t file) {
  void *values = NULL;
  STK_TRY(
      stk_column_extend(&block->columns[0], (stk_shape){STK_STRING, 0, NULL}, run->count, &values));
  memcpy(values, run->records, (size_t)run->count * sizeof *run->records);
  STK_TRY(stk_column_extend(&block->columns[1], stk_origins_shape(&(int64_t){sizeof(stk_origin)}),
                            run->count, &values));
  for (int64_t i = 0; i < run->count; i++)
    ((stk_origin *)values)[i] = (stk_origin){file, stk_record_run_place(run, i), 0};
  return stk_pins_add(&block->pins, run->chunk);
}

static stk_status read_block(read_job *job) {
  stk_record_run run;
  STK_TRY(stk_record_reader_next(job->reader, &run));
  if (!run.count) return STK_OK;
  STK_TRY(stk_block_create(1, 0, &job->block));
  return stk_block_seal(&job->block, run.count, fill_block(job->block, &run, job->file));
}

static bool is_unwanted(void *job) { return ((read_job *)job)->unwanted; }

static void run_job(stk_job *base) {
  read_job *job = (read_job *)base;
  stk_patience_set(is_unwanted, job);
  job->failure = read_block(job);
  stk_patience_set(NULL, NULL);
}

static void destroy_job(stk_job *base) {
  read_job *job = (read_job *)base;
  stk_record_reader_destroy(job->reader);
  stk_release(job->block);
  stk_status_free(job->failure);
  stk_free(job);
}

stk_record_options stk_record_options_of(const stk_settings *settings) {
  return (stk_record_options){
      .buffer_bytes = stk_settings_int(settings, "buffer_size", 0),
      .max_record_bytes = stk_settings_int(settings, "max_record_bytes", 0),
      .compression = (stk_compression)stk_settings_int(settings, "compression", STK_DETECT),
      .framing = (stk_framing)stk_settings_int(settings, "framing", STK_TFRECORDS),
      .quoted = stk_settings_int(settings, "quoted", 0),
      .record_bytes = stk_settings_int(settings, "record_bytes", 1),
      .header_bytes = stk_settings_int(settings, "header_bytes", 0),
      .footer_bytes = stk_settings_int(settings, "footer_bytes", 0)};
}

static stk_status plan(stk_dataset *dataset) {
  stk_record_options options = stk_record_options_of(dataset->settings);
  if (options.compression > STK_ZLIB || options.framing > STK_FIXED_LENGTH)
    return stk_fail(STK_INVALID_ARGUMENT, "there is no such compression or framing");
  if (options.record_bytes > INT64_MAX / 4 || options.footer_bytes > INT64_MAX / 4)
    return stk_fail(STK_INVALID_ARGUMENT, "record_bytes or footer_bytes is too large");
  STK_TRY(stk_dataset_require(dataset, "record_bytes", 1, 1));
  STK_TRY(stk_dataset_require(dataset, "header_bytes", 0, 0));
  STK_TRY(stk_dataset_require(dataset, "footer_bytes", 0, 0));
  STK_TRY(stk_dataset_require(dataset, "buffer_size", 0, 0));
  return stk_dataset_require(dataset, "max_record_bytes", 1, 1);
}

static void abandon(read_job *job) {
  if (!job) return;
  job->unwanted = true;
  stk_job_abandon(&job->job);
}

static void close_file(stk_stage *stage) {
  records_stage *self = (records_stage *)stage;
  abandon(self->reading);
  self->reading = NULL;
  stk_release(self->name.mark);
  self->name.mark = NULL;
}

static void close_stage(stk_stage *stage) {
  records_stage *self = (records_stage *)stage;
  close_file(stage);
  while (self->early_count) abandon(self->early[--self->early_count]);
}

/* For the file that the input names `ahead` elements from now. */
static stk_status make_job(stk_stage *stage, int64_t ahead, stk_record_place start,
                           read_job **out) {
  const stk_block *names = stage->input->block;
  if (names->width != 1 || names->columns[0].dtype != STK_STRING || names->columns[0].rank)
    return stk_fail(STK_INVALID_ARGUMENT, "a file's name must be one string");
  stk_bytes name = *(const stk_bytes *)stk_column_at(&names->columns[0], stage->input->at + ahead);
  uint64_t file = 0;
  const char *path = NULL;
  STK_TRY(stk_file_names_add(&stage->scope.iteration->files, name, &file, &path));
  read_job *job = stk_malloc(sizeof *job);
  if (!job) return stk_out_of_memory();
  *job = (read_job){
      .job = {.run = run_job, .destroy = destroy_job, .may_block = stk_file_may_block(path)},
      .file = file,
      .is_remote = stk_file_is_remote(path)};
  stage->scope.iteration->reads_remotely |= job->is_remote;
  stk_record_options options = stk_record_options_of(stage->dataset->settings);
  options.start = start;
  options.counts_lines_as_0_1 = stage->scope.iteration->began_in_0_1;
  stk_status status = stk_record_reader_create(path, &options, &job->reader);
  if (status)
    destroy_job(&job->job);
  else
    *out = job;
  return status;
}

static stk_status open_file(records_stage *self) {
  stk_stage *stage = &self->stage;
  self->started = self->early_count > 0;
  if (self->started) {
    self->reading = self->early[0];
    memmove((void *)self->early, (void *)(self->early + 1),
            (size_t)--self->early_count * sizeof(read_job *));
  } else {
    stk_record_place start = {0};
    if (self->resuming)
      start = (stk_record_place){stk_mark_value(stage->mark, 0), stk_mark_value(stage->mark, 1)};
    STK_TRY(make_job(stage, 0, start, &self->reading));
  }
  self->name = stk_stage_position(stage->input);
  return STK_OK;
}

/* Consumes nothing. Whatever fails here fails again in its turn, and is reported then. */
static void work_ahead(stk_stage *stage) {
  records_stage *self = (records_stage *)stage;
  if (!self->reading || !self->reading->is_remote) return;
  while (self->early_count < EARLY_FILES && stk_stage_poll(stage->input) == STK_READY &&
         self->early_count < stk_stage_available(stage->input)) {
    read_job *job = NULL;
    stk_status status = make_job(stage, self->early_count, (stk_record_place){0}, &job);
    bool is_wanted = job && job->is_remote;
    if (is_wanted) status = stk_job_start(stage->scope.iteration->scheduler, &job->job);
    if (status || !is_wanted) {
      stk_status_free(status);
      abandon(job);
      return;
    }
    self->early[self->early_count++] = job;
  }
}

static stk_status start_reading(records_stage *self) {
  stk_status status = stk_job_start(self->stage.scope.iteration->scheduler, &self->reading->job);
  self->started = !status;
  return status;
}

/* At the last record that was read, not after it: reading that again shows that the file is there.
 */
static stk_mark *mark(stk_stage *stage) {
  stk_record_place last = stk_block_origin(stage->block, stage->block->count - 1, 0, 0)->place;
  stk_mark *made = stk_mark_new(stk_stage_produced(stage) - 1, 2, 1);
  if (!made) return NULL;
  made->values[0] = last.number;
  made->values[1] = last.offset;
  made->inputs[0] = stk_position_retain(((records_stage *)stage)->name);
  return made;
}

static stk_status open_stage(stk_stage *stage) {
  ((records_stage *)stage)->resuming = stage->mark != NULL;
  return stk_mark_value(stage->mark, 1) < 0 ? stk_bad_mark() : STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  records_stage *self = (records_stage *)stage;
  read_job *job = self->reading;
  if (job && !self->started) return start_reading(self);
  if (job && stk_job_is_busy(&job->job)) return STK_OK;
  if (job) stage->counters->job_ns += job->job.elapsed_ns;
  if (job && self->resuming && !job->block) {
    stage->ended = true;
    return job->failure ? stk_cannot_resume(stk_status_clone(job->failure)) : stk_bad_mark();
  }
  if (job) self->resuming = false;
  if (job && (job->block || job->failure)) {
    stk_status failure = job->failure;
    *out = job->block;
    job->block = NULL;
    job->failure = STK_OK;
    stk_status_free(start_reading(self)); /* the next call tries again, and reports it */
    return failure;
  }
  close_file(stage);
  stk_stage_state names = stk_stage_poll(stage->input);
  if (names == STK_WAITING) return STK_OK;
  if (names != STK_READY) return stk_stage_forward(stage, stage->input, out);
  stk_status status = open_file(self);
  stk_stage_advance(stage->input, 1);
  if (status) return status;
  if (!self->started) return start_reading(self);
  return produce(stage, out); /* an early job may have ended already, and would wake no one */
}

const stk_stage_kind stk_records_stage = {.name = "records",
                                          .size = sizeof(records_stage),
                                          .inputs = 1,
                                          .plan = plan,
                                          .open = open_stage,
                                          .produce = produce,
                                          .mark = mark,
                                          .work_ahead = work_ahead,
                                          .close = close_stage};
