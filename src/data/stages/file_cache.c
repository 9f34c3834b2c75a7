/* Serves the file PATH-FINGERPRINT.stoker-cache if that is there. Otherwise passes its input on,
 * and writes the file, unless the pass stops early or has a failure. Settings: _path. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/util.h"
#include "data/cache_file.h"
#include "data/fingerprint.h"
#include "data/frozen.h"
#include "data/random.h"
#include "io/files.h"

/* A mark's values. One that was made while writing has no place, and is for item 0. */
enum { MARK_ENTROPY, MARK_WRITING, MARK_NUMBER, MARK_OFFSET, MARK_VALUES };

typedef enum { LOOKING, READING, WRITING, PASSING } phase;

typedef struct {
  stk_job job;
  phase phase;
  stk_mark *resumed;
  stk_cache_identity identity;
  stk_record_reader *reader;
  stk_record_run run; /* its records from run_at on have yet to be served */
  int64_t run_at;
  bool seeked;
  stk_record_writer *writer;
  stk_block *block;       /* read, or to be written; NULL for the end */
  stk_record_place place; /* of a block that was read */
  stk_status failure;
  char path[];
} file_job;

typedef struct {
  stk_stage stage;
  stk_frozen_key key;
  file_job *file;
  bool begun;
  bool pending;               /* the job was started, and its outcome is not yet taken */
  int64_t served;             /* the elements of the last block that was read, */
  stk_record_place served_at; /* and its place */
  stk_cache_identity identity;
} file_cache_stage;

static stk_status next_record(file_job *job, stk_bytes *out) {
  if (job->run_at == job->run.count) {
    job->run_at = 0;
    STK_TRY(stk_record_reader_next(job->reader, &job->run));
    if (!job->run.count) return stk_fail(STK_DATA_LOSS, "the file is cut short");
  }
  job->place = stk_record_run_place(&job->run, job->run_at);
  *out = job->run.records[job->run_at++];
  return STK_OK;
}

static stk_status open_reader(file_job *job, stk_record_place start) {
  stk_record_reader_destroy(job->reader);
  job->run = (stk_record_run){0};
  job->run_at = 0;
  stk_record_options options = {.max_record_bytes = INT64_MAX, .start = start};
  return stk_record_reader_create(job->path, &options, &job->reader);
}

/* Moves on to READING if the file is fit, and otherwise to WRITING. */
static stk_status look(file_job *job) {
  const stk_mark *from = job->resumed;
  uint64_t wanted = (uint64_t)stk_mark_value(from, MARK_ENTROPY);
  stk_bytes head = {0};
  stk_cache_identity found = {0};
  STK_TRY(open_reader(job, (stk_record_place){0}));
  stk_status missing = next_record(job, &head);
  bool fit = !missing && stk_cache_read_head(head, &found) &&
             found.fingerprint == job->identity.fingerprint && (!from || found.entropy == wanted);
  stk_status_free(missing);
  job->phase = fit ? READING : WRITING;
  if (!fit) return from && wanted != job->identity.entropy ? stk_bad_mark() : STK_OK;
  job->identity = found;
  stk_record_place place = {stk_mark_value(from, MARK_NUMBER), stk_mark_value(from, MARK_OFFSET)};
  job->seeked = place.offset > 0 && found.writing == (uint64_t)stk_mark_value(from, MARK_WRITING);
  return job->seeked ? open_reader(job, place) : STK_OK;
}

static stk_status read_block(file_job *job) {
  stk_bytes record = {0};
  STK_TRY(next_record(job, &record));
  return stk_cache_read_block(record, job->run.chunk, &job->block);
}

static stk_status write_block(file_job *job) {
  if (!job->writer) {
    STK_TRY(stk_record_writer_create(job->path, &job->writer));
    STK_TRY(stk_cache_write_head(job->writer, job->identity));
  }
  return job->block ? stk_cache_write_block(job->writer, job->block)
                    : stk_cache_write_end(job->writer);
}

static void run_job(stk_job *base) {
  file_job *job = (file_job *)base;
  job->failure = job->phase == LOOKING   ? look(job)
                 : job->phase == READING ? read_block(job)
                                         : write_block(job);
  if (!job->failure) return;
  stk_record_writer_destroy(job->writer); /* now, since its draft may be what fills the disk */
  job->writer = NULL;
}

static void destroy_job(stk_job *base) {
  file_job *job = (file_job *)base;
  stk_record_reader_destroy(job->reader);
  stk_record_writer_destroy(job->writer);
  stk_release(job->resumed);
  stk_release(job->block);
  stk_status_free(job->failure);
  stk_free(job);
}

static const stk_bytes *path_of(const stk_dataset *dataset) {
  int64_t count = 0;
  const stk_bytes *path =
      stk_setting_values(stk_settings_find(dataset->settings, "_path"), STK_STRING, &count);
  return count == 1 && path->size && !memchr(path->data, 0, path->size) ? path : NULL;
}

static stk_status plan(stk_dataset *dataset) {
  if (!path_of(dataset))
    return stk_fail(STK_INVALID_ARGUMENT, "needs one file name, without a NUL byte");
  stk_dataset_fingerprint(dataset); /* now, since large constants take longer than a drive may */
  return stk_dataset_plan_like_input(dataset);
}

static stk_status open_stage(stk_stage *stage) {
  enum { SUFFIX_BYTES = 40 };
  file_cache_stage *self = (file_cache_stage *)stage;
  const stk_bytes *prefix = path_of(stage->dataset);
  file_job *job = self->file = stk_calloc(1, sizeof *job + prefix->size + SUFFIX_BYTES);
  if (!job) return stk_out_of_memory();
  self->key = stk_frozen_key_of(stage);
  job->identity = (stk_cache_identity){
      stk_random_bits(stk_dataset_fingerprint(stage->dataset), self->key.argument),
      self->key.entropy, stk_random_bits((uint64_t)stk_now_ns(), (uint64_t)getpid())};
  memcpy(job->path, prefix->data, prefix->size);
  snprintf(job->path + prefix->size, SUFFIX_BYTES, "-%016" PRIx64 ".stoker-cache",
           job->identity.fingerprint);
  job->job =
      (stk_job){.run = run_job, .destroy = destroy_job, .may_block = stk_file_may_block(job->path)};
  job->resumed = stk_retain(stage->mark);
  return STK_OK;
}

static void close_stage(stk_stage *stage) {
  file_job *job = ((file_cache_stage *)stage)->file;
  if (job) stk_job_abandon(&job->job);
}

static stk_mark *make_mark(const file_cache_stage *self, int64_t item) {
  stk_mark *made = stk_mark_new(item, MARK_VALUES, 0);
  if (!made) return NULL;
  made->values[MARK_ENTROPY] = (int64_t)self->identity.entropy;
  made->values[MARK_WRITING] = (int64_t)self->identity.writing;
  made->values[MARK_NUMBER] = self->served_at.number;
  made->values[MARK_OFFSET] = self->served_at.offset;
  return made;
}

static stk_mark *mark(stk_stage *stage) {
  file_cache_stage *self = (file_cache_stage *)stage;
  return self->served ? make_mark(self, stk_stage_produced(stage) - self->served) : NULL;
}

static stk_status start(file_cache_stage *self) {
  STK_TRY(stk_job_start(self->stage.scope.pipeline->scheduler, &self->file->job));
  self->pending = true;
  return STK_OK;
}

static stk_status begin(file_cache_stage *self) {
  stk_stage *stage = &self->stage;
  file_job *job = self->file;
  self->identity = job->identity;
  self->begun = true;
  if (job->failure) return stk_status_clone(job->failure);
  if (!job->seeked) stage->discard = stage->consumed;
  /* Even a place in the first block must say which order it is in. */
  if (!stage->mark) stage->mark = make_mark(self, 0);
  if (!stage->mark) return stk_out_of_memory();
  return job->phase == WRITING ? stk_frozen_open(stage, self->key, (stk_position){0}) : STK_OK;
}

static stk_status take_read(file_cache_stage *self, stk_block **out) {
  file_job *job = self->file;
  self->stage.ended = !job->block;
  if (job->failure) {
    bool is_damaged = stk_status_code(job->failure) == STK_DATA_LOSS;
    return stk_annotate(stk_status_clone(job->failure), "cannot read the cache %s%s",
                        stk_path_show(job->path).text,
                        is_damaged ? "; delete it to have it rebuilt" : "");
  }
  if (!job->block) return STK_OK;
  *out = job->block;
  job->block = NULL;
  self->served = (*out)->count;
  self->served_at = job->place;
  stk_status_free(start(self)); /* the next call tries again, and reports it */
  return STK_OK;
}

/* A block goes on only after it is written, since the consumer may change it. */
static void take_written(file_cache_stage *self, stk_block **out) {
  file_job *job = self->file;
  if (job->failure) {
    stk_log("going on without a cache: %s", stk_status_message(job->failure));
    job->phase = PASSING;
  }
  *out = job->block;
  job->block = NULL;
  self->stage.ended = !*out;
}

static stk_status write_next(file_cache_stage *self, stk_block **out) {
  stk_stage *input = self->stage.input;
  stk_stage_state state = stk_stage_poll(input);
  if (state == STK_WAITING) return STK_OK;
  if (state == STK_FAILED) self->file->phase = PASSING;
  if (self->file->phase == PASSING) return stk_stage_forward(&self->stage, input, out);
  stk_status status = state == STK_READY
                          ? stk_stage_take(input, stk_stage_available(input), &self->file->block)
                          : STK_OK;
  if (!status) status = start(self);
  if (status) self->file->phase = PASSING;
  return status;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  file_cache_stage *self = (file_cache_stage *)stage;
  file_job *job = self->file;
  if (stk_job_is_busy(&job->job)) return STK_OK;
  if (self->pending) {
    self->pending = false;
    stage->counters->job_ns += job->job.elapsed_ns;
    if (stage->input) {
      take_written(self, out);
      return STK_OK;
    }
    if (self->begun) return take_read(self, out);
    stk_status status = begin(self);
    stage->ended = status != STK_OK;
    if (status) return status;
  }
  return stage->input ? write_next(self, out) : start(self);
}

const stk_stage_kind stk_file_cache_stage = {.name = "file_cache",
                                             .size = sizeof(file_cache_stage),
                                             .inputs = 1,
                                             .opens_inputs = true,
                                             .plan = plan,
                                             .open = open_stage,
                                             .produce = produce,
                                             .mark = mark,
                                             .close = close_stage};
