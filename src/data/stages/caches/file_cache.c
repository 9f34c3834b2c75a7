/* Serves the file PATH-FINGERPRINT.stoker-cache if that is there and fresh. Otherwise passes its
 * input on, and writes the file, unless the pass stops early or has a failure. Settings: _path. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/util.h"
#include "data/columns/random.h"
#include "data/plan/fingerprint.h"
#include "data/stages/caches/cache_lookup.h"
#include "data/stages/caches/frozen.h"
#include "io/files.h"

/* A mark's values. One that was made while writing has no place, and is for item 0. */
enum { MARK_ENTROPY, MARK_WRITING, MARK_NUMBER, MARK_OFFSET, MARK_VALUES };

typedef enum { LOOKING, READING, WRITING, PASSING } phase;

typedef struct {
  stk_job job;
  phase phase;
  stk_mark *resumed;
  stk_cache_query query;
  stk_cache_answer found;
  stk_cache_identity identity; /* of the file that it reads or writes */
  stk_sources *sources;        /* NULL unless the dataset reads files */
  stk_record_reader *reader;
  stk_record_run run; /* its records from run_at on have yet to be served */
  int64_t run_at;
  bool seeked;
  stk_record_writer *writer;
  stk_block *block;       /* read, or to be written; NULL for the end */
  stk_record_place place; /* of a block that was read */
  stk_status failure;
  char paths[]; /* the query's */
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
  return stk_record_reader_create(job->found.path, &options, &job->reader);
}

/* Moves on to READING if a file is fit, and otherwise to WRITING. */
static stk_status look(file_job *job) {
  const stk_cache_query *query = &job->query;
  const stk_mark *from = job->resumed;
  STK_TRY(stk_cache_look_up(query, &job->found));
  job->phase = job->found.path ? READING : WRITING;
  if (!job->found.path)
    return from && query->entropy != query->identity.entropy ? stk_bad_mark() : STK_OK;
  stk_bytes head = {0};
  stk_cache_identity found = {0};
  STK_TRY(open_reader(job, (stk_record_place){0}));
  STK_TRY(next_record(job, &head));
  /* Another process may have written the file anew meanwhile, from the same plan. */
  if (!stk_cache_read_head(head, &found) ||
      (query->needs_entropy && found.entropy != query->entropy))
    return stk_bad_mark();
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
    STK_TRY(stk_record_writer_create(job->query.path, &job->writer));
    STK_TRY(stk_cache_write_head(job->writer, job->identity));
  }
  if (job->sources && job->job.may_block) STK_TRY(stk_sources_stamp(job->sources));
  return job->block ? stk_cache_write_block(job->writer, job->block)
                    : stk_cache_write_end(job->writer, job->identity.writing, job->sources);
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
  stk_release(job->sources);
  stk_release(job->query.outer);
  stk_release(job->query.dataset);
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
  /* Now, since large constants take longer than a drive may. */
  for (stk_host_part part = STK_HOST_SOURCE; part <= STK_HOST_LIVE; part++)
    stk_dataset_fingerprint(dataset, part);
  return stk_dataset_plan_like_input(dataset);
}

enum { SUFFIX_BYTES = 40 };

static const char *write_name(char *to, const stk_bytes *prefix, uint64_t fingerprint) {
  memcpy(to, prefix->data, prefix->size);
  snprintf(to + prefix->size, SUFFIX_BYTES, "-%016" PRIx64 ".stoker-cache", fingerprint);
  return to;
}

static uint64_t fingerprint_of(const file_cache_stage *self, stk_host_part part) {
  return stk_random_bits(stk_dataset_fingerprint(self->stage.dataset, part), self->key.argument);
}

static stk_cache_query query_of(const file_cache_stage *self, char *paths) {
  const stk_stage *stage = &self->stage;
  const stk_bytes *prefix = path_of(stage->dataset);
  const stk_mark *from = stage->mark;
  stk_cache_query query = {
      .dataset = stk_retain(stage->dataset),
      .identity = {fingerprint_of(self, STK_HOST_VALUES), self->key.entropy,
                   stk_random_bits((uint64_t)stk_now_ns(), (uint64_t)getpid()),
                   fingerprint_of(self, STK_HOST_LIVE)},
      .fingerprint_of_0_1 = fingerprint_of(self, STK_HOST_SOURCE),
      .needs_entropy = from || stage->dataset->turns.are_agreed,
      .entropy = from ? (uint64_t)stk_mark_value(from, MARK_ENTROPY) : self->key.entropy,
      .trusted_writing =
          from ? (uint64_t)stk_mark_value(from, MARK_WRITING) : stage->counters->checked_writing,
      .prefers_0_1 = stage->scope.iteration->began_in_0_1,
      .outer = stk_retain(stage->scope.sources)};
  query.path = write_name(paths, prefix, query.identity.fingerprint);
  query.path_of_0_1 =
      write_name(paths + prefix->size + SUFFIX_BYTES, prefix, query.fingerprint_of_0_1);
  return query;
}

static stk_status open_stage(stk_stage *stage) {
  file_cache_stage *self = (file_cache_stage *)stage;
  size_t room = 2 * (path_of(stage->dataset)->size + SUFFIX_BYTES);
  file_job *job = self->file = stk_calloc(1, sizeof *job + room);
  if (!job) return stk_out_of_memory();
  self->key = stk_frozen_key_of(stage);
  job->query = query_of(self, job->paths);
  job->identity = job->query.identity;
  job->job = (stk_job){.run = run_job, .destroy = destroy_job};
  job->resumed = stk_retain(stage->mark);
  if (stage->dataset->reads_files) job->sources = stk_sources_new(stage->scope.sources);
  return job->sources || !stage->dataset->reads_files ? STK_OK : stk_out_of_memory();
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
  file_job *job = self->file;
  bool stamps = job->sources && (job->phase == LOOKING ||
                                 (job->phase == WRITING && stk_sources_await_stamps(job->sources)));
  job->job.may_block = stamps || stk_file_may_block(job->query.path);
  STK_TRY(stk_job_start(self->stage.scope.iteration->scheduler, &job->job));
  self->pending = true;
  return STK_OK;
}

static stk_status begin(file_cache_stage *self) {
  stk_stage *stage = &self->stage;
  file_job *job = self->file;
  self->identity = job->identity;
  self->begun = true;
  if (job->failure) return stk_status_clone(job->failure);
  stage->discard = stage->consumed - (job->seeked ? stage->mark->item : 0);
  if (job->phase == READING) stage->counters->checked_writing = job->identity.writing;
  /* Even a place in the first block must say which order it is in. */
  if (!stage->mark) stage->mark = make_mark(self, 0);
  if (!stage->mark) return stk_out_of_memory();
  return job->phase == WRITING ? stk_frozen_open(stage, self->key, job->sources, (stk_position){0})
                               : STK_OK;
}

static stk_status take_read(file_cache_stage *self, stk_block **out) {
  file_job *job = self->file;
  self->stage.ended = !job->block;
  if (job->failure) {
    bool is_damaged = stk_status_code(job->failure) == STK_DATA_LOSS;
    return stk_annotate(stk_status_clone(job->failure), "cannot read the cache %s%s",
                        stk_path_show(job->found.path).text,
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

/* Falls back on a cache that may be stale, when the source fails before its first element. */
static stk_status fall_back(file_cache_stage *self) {
  stk_stage *stage = &self->stage;
  stk_stage_close(&stage->input);
  stk_release(stage->mark);
  stage->mark = stk_retain(self->file->resumed);
  self->begun = false;
  self->file->phase = LOOKING;
  self->file->query.prefers_0_1 = true;
  return start(self);
}

static stk_status write_next(file_cache_stage *self, stk_block **out) {
  stk_stage *input = self->stage.input;
  stk_stage_state state = stk_stage_poll(input);
  if (state == STK_WAITING) return STK_OK;
  if (state == STK_FAILED && !input->consumed && self->file->found.has_fallback &&
      stk_status_code(input->failure) != STK_RESOURCE_EXHAUSTED)
    return fall_back(self);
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
                                             .freezes = true,
                                             .opens_inputs = true,
                                             .plan = plan,
                                             .open = open_stage,
                                             .produce = produce,
                                             .mark = mark,
                                             .close = close_stage};
