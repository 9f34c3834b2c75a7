/* The records of indexed files in a random order, each read by itself. The order is computed, so
 * any place in it can be reached at once. Jobs read runs of it side by side.
 *
 * Its inputs are constants, and are never opened: each file's name, count of records and size; and
 * the offsets of all their indexes. Settings: framing; first and step, for a shard, with _agreement
 * as in select.c; and those of orders.h. */
#include "base/util.h"
#include "data/columns/random.h"
#include "data/iterator/random_keys.h"
#include "data/plan/deal.h"
#include "data/plan/orders.h"
#include "data/stages/sources/records.h"
#include "io/files.h"
#include "io/records/record_index.h"

enum { MOST_RECORDS = 256 /* for a job */, MOST_JOBS = 32, MOST_OPEN_FILES = 128 };
enum { NAMES, COUNTS, SIZES };

static const void *constant(const stk_dataset *dataset, int input, int index, stk_dtype dtype,
                            int64_t *count) {
  const stk_settings *settings = dataset->inputs[input]->settings;
  return stk_setting_values(stk_settings_find_nth(settings, "tensor", index), dtype, count);
}

static stk_status check_index(const stk_dataset *dataset, int64_t *records) {
  int64_t files = 0, counted = 0, sized = 0, left = 0;
  constant(dataset, 0, NAMES, STK_STRING, &files);
  const int64_t *counts = constant(dataset, 0, COUNTS, STK_I64, &counted);
  const int64_t *sizes = constant(dataset, 0, SIZES, STK_I64, &sized);
  const int64_t *offsets = constant(dataset, 1, 0, STK_I64, &left);
  bool fits = counted == files && sized == files;
  *records = left - files;
  for (int64_t file = 0; fits && file < files; file++) {
    int64_t count = counts[file];
    fits = count >= 0 && count < left && offsets[0] >= 0 && offsets[count] <= sizes[file];
    for (int64_t i = 0; fits && i < count; i++) fits = offsets[i] < offsets[i + 1];
    if (!fits) break;
    offsets += count + 1;
    left -= count + 1;
  }
  return fits && !left ? STK_OK
                       : stk_fail(STK_INVALID_ARGUMENT, "the index does not fit the files");
}

static stk_status plan(stk_dataset *dataset) {
  int64_t records = 0, number = stk_settings_int(dataset->settings, "_agreement", -1);
  STK_TRY(check_index(dataset, &records));
  STK_TRY(stk_dataset_require(dataset, "first", 0, 0));
  STK_TRY(stk_dataset_require(dataset, "step", 1, 1));
  stk_deal deal = stk_deal_of_shuffle(dataset);
  if (deal.hand >= deal.hands || deal.records != records)
    return stk_fail(STK_INVALID_ARGUMENT, "there is no such shard");
  dataset->cardinality = stk_deal_count(&deal, 0);
  return number < 0 ? STK_OK : stk_orders_agree(dataset, (uint64_t)number);
}

/* A Feistel network permutes the numbers of 2 * `half` bits; those past `count` go round again.
 * Saved states depend on this order, so it must never change. */
static int64_t permute(uint64_t key, int64_t count, int64_t place) {
  enum { ROUNDS = 8, LEAST_HALF = 4 }; /* with fewer bits, some orders are far likelier */
  int half = (int)stk_max((65 - __builtin_clzll((uint64_t)count)) / 2, LEAST_HALF);
  uint64_t mask = (UINT64_C(1) << half) - 1, number = (uint64_t)place;
  do {
    for (uint64_t round = 0; round < ROUNDS; round++) {
      uint64_t low = number & mask;
      number = low << half | ((number >> half ^ stk_random_bits(key, low * ROUNDS + round)) & mask);
    }
  } while (number >= (uint64_t)count);
  return (int64_t)number;
}

typedef struct {
  const char *path; /* the iteration's, which outlives every job on a tile */
  uint64_t id;
  int64_t size, first_record;
  const int64_t *offsets;
  _Atomic(stk_scattered_file *) open;
} indexed_file;

/* What the jobs of one pass share. */
typedef struct {
  stk_ref ref;
  stk_dataset *dataset;
  stk_record_options options;
  uint64_t key;
  int64_t records, file_count;
  _Atomic int64_t open_count;
  indexed_file files[];
} shelf;

static void destroy_shelf(stk_ref *ref) {
  shelf *self = (shelf *)ref;
  for (int64_t i = 0; i < self->file_count; i++) {
    stk_scattered_file *open = self->files[i].open;
    if (open) open->close(open);
  }
  stk_release(self->dataset);
  stk_free(self);
}

static indexed_file *file_of(shelf *self, int64_t record) {
  indexed_file *file = self->files;
  for (int64_t count = self->file_count; count > 1; count -= count / 2)
    file += file[count / 2].first_record <= record ? count / 2 : 0;
  return file;
}

/* The first files to be used stay open; the rest are opened for each record. */
static stk_status read_from(shelf *self, indexed_file *file, int64_t offset, stk_bytes into,
                            bool waits, bool *is_read) {
  stk_scattered_file *open = file->open, *none = NULL;
  bool stays = open != NULL;
  if (!open) STK_TRY(stk_file_open_scattered(file->path, file->size, &open));
  if (!stays && self->open_count < MOST_OPEN_FILES) {
    stays = atomic_compare_exchange_strong(&file->open, &none, open);
    self->open_count += stays;
  }
  stk_status status =
      open->read(open, offset, (void *)into.data, (int64_t)into.size, waits, is_read);
  if (!stays) open->close(open);
  return status;
}

typedef struct {
  int64_t place; /* in the order */
  indexed_file *file;
  stk_origin origin;
  stk_bytes bytes;
  bool is_read;
  stk_status failure;
} wanted_record;

typedef struct {
  stk_job job;
  shelf *shelf;
  stk_chunk *chunk;
  int64_t count, served;
  wanted_record records[];
} read_job;

static int64_t locate_records(read_job *job) {
  shelf *from = job->shelf;
  int64_t bytes = 0;
  for (wanted_record *at = job->records; at < job->records + job->count; at++) {
    int64_t record = permute(from->key, from->records, at->place);
    at->file = file_of(from, record);
    at->origin.file = at->file->id;
    at->origin.place.number = record - at->file->first_record;
    __builtin_prefetch(at->file->offsets + at->origin.place.number);
  }
  for (wanted_record *at = job->records; at < job->records + job->count; at++) {
    const int64_t *offsets = at->file->offsets + at->origin.place.number;
    at->origin.place.offset = offsets[0];
    at->bytes.size = (size_t)(offsets[1] - offsets[0]);
    bytes += stk_min(offsets[1] - offsets[0], INT64_MAX / 2 / MOST_RECORDS);
  }
  return bytes;
}

static stk_status read_record(shelf *from, wanted_record *at, bool waits) {
  STK_TRY(read_from(from, at->file, at->origin.place.offset, at->bytes, waits, &at->is_read));
  if (!at->is_read) return STK_OK;
  return stk_record_unframe(&from->options, (unsigned char *)at->bytes.data,
                            (int64_t)at->bytes.size, &at->bytes);
}

/* The first round takes what is in memory and asks the disk for all the rest at once. */
static void run_job(stk_job *base) {
  read_job *job = (read_job *)base;
  job->chunk = stk_chunk_new(locate_records(job));
  int64_t used = 0;
  for (wanted_record *at = job->records; at < job->records + job->count; at++) {
    if (!job->chunk) {
      at->failure = stk_out_of_memory();
      continue;
    }
    at->bytes.data = (unsigned char *)job->chunk->data + used;
    used += (int64_t)at->bytes.size;
    at->failure = read_record(job->shelf, at, false);
  }
  for (wanted_record *at = job->records; at < job->records + job->count; at++)
    if (!at->is_read && !at->failure) at->failure = read_record(job->shelf, at, true);
}

static void destroy_job(stk_job *base) {
  read_job *job = (read_job *)base;
  for (int64_t i = job->served; i < job->count; i++) stk_status_free(job->records[i].failure);
  stk_release(job->chunk);
  stk_release(job->shelf);
  stk_free(job);
}

typedef struct {
  stk_stage stage;
  shelf *shelf;
  stk_deal deal; /* its pieces are the iterator's */
  int64_t pass, count, next;
  int64_t job_records;
  int job_count, most_jobs;
  read_job *jobs[MOST_JOBS];
} global_shuffle_stage;

static stk_status fill_shelf(stk_stage *stage, shelf *made, int64_t *bytes) {
  int64_t unused = 0;
  const stk_bytes *names = constant(stage->dataset, 0, NAMES, STK_STRING, &unused);
  const int64_t *counts = constant(stage->dataset, 0, COUNTS, STK_I64, &unused);
  const int64_t *sizes = constant(stage->dataset, 0, SIZES, STK_I64, &unused);
  const int64_t *offsets = constant(stage->dataset, 1, 0, STK_I64, &unused);
  for (int64_t i = 0; i < made->file_count; made->records += counts[i++]) {
    indexed_file *file = &made->files[i];
    STK_TRY(stk_file_names_add(&stage->scope.iteration->files, names[i], &file->id, &file->path));
    file->size = sizes[i];
    file->first_record = made->records;
    file->offsets = offsets + made->records + i;
    *bytes += stk_min(sizes[i], INT64_MAX / made->file_count);
  }
  if (made->file_count)
    stk_sources_note(stage->scope.sources,
                     stk_settings_find_nth(stage->dataset->inputs[0]->settings, "tensor", NAMES));
  return STK_OK;
}

static stk_status open_stage(stk_stage *stage) {
  global_shuffle_stage *self = (global_shuffle_stage *)stage;
  const stk_iteration *iteration = stage->scope.iteration;
  int64_t files = 0, bytes = 0;
  constant(stage->dataset, 0, NAMES, STK_STRING, &files);
  shelf *made = self->shelf = stk_calloc(1, sizeof *made + (size_t)files * sizeof(indexed_file));
  if (!made) return stk_out_of_memory();
  stk_ref_init(&made->ref, destroy_shelf);
  made->dataset = stk_retain(stage->dataset);
  made->options = stk_record_options_of(stage->dataset->settings);
  made->key = stk_stage_random_key(stage);
  made->file_count = files;
  STK_TRY(fill_shelf(stage, made, &bytes));
  self->deal = iteration->deal.source ? iteration->deal : stk_deal_of_shuffle(stage->dataset);
  for (const stk_stage *at = stage; at && self->deal.source; at = at->parent)
    self->pass += (int64_t)at->scope.round;
  self->count = stk_deal_count(&self->deal, self->pass);
  self->next = stage->consumed;
  int64_t mean = bytes / stk_max(made->records, 1) + 1;
  self->job_records = stk_clamp(STK_BLOCK_BYTES / mean, 1, MOST_RECORDS);
  int64_t affordable = iteration->spare_bytes / stk_max(mean, STK_BLOCK_BYTES);
  self->most_jobs =
      (int)stk_clamp(stk_min(2 * (int64_t)iteration->tiles, affordable), 2, MOST_JOBS);
  return stage->consumed > self->count ? stk_bad_mark() : stk_stage_open_anywhere(stage);
}

static void close_stage(stk_stage *stage) {
  global_shuffle_stage *self = (global_shuffle_stage *)stage;
  for (int i = 0; i < self->job_count; i++) stk_job_abandon(&self->jobs[i]->job);
  stk_release(self->shelf);
}

static stk_status start_job(global_shuffle_stage *self) {
  stk_piece piece = stk_deal_piece(&self->deal, self->pass, self->next);
  int64_t count = stk_min(piece.count, self->job_records);
  read_job *job = stk_calloc(1, sizeof *job + (size_t)count * sizeof(wanted_record));
  if (!job) return stk_out_of_memory();
  job->job = (stk_job){.run = run_job, .destroy = destroy_job};
  job->shelf = stk_retain(self->shelf);
  job->count = count;
  for (int64_t i = 0; i < count; i++) {
    job->records[i].place = piece.first + i * piece.step;
    job->records[i].origin.ticket = stk_deal_ticket(&self->deal, self->pass, self->next++);
  }
  self->jobs[self->job_count++] = job;
  return stk_job_start(self->stage.scope.iteration->scheduler, &job->job);
}

static stk_status start_jobs(global_shuffle_stage *self) {
  while (self->job_count < self->most_jobs && self->next < self->count) STK_TRY(start_job(self));
  return STK_OK;
}

/* If a job cannot start now, `produce` tries again and reports it. */
static void work_ahead(stk_stage *stage) {
  stk_status_free(start_jobs((global_shuffle_stage *)stage));
}

static stk_status fill_block(stk_block *block, const read_job *job, const wanted_record *records,
                             int64_t count) {
  void *strings = NULL, *origins = NULL;
  STK_TRY(stk_column_extend(&block->columns[0], (stk_shape){STK_STRING, 0, NULL}, count, &strings));
  STK_TRY(stk_column_extend(&block->columns[1], stk_origins_shape(&(int64_t){sizeof(stk_origin)}),
                            count, &origins));
  for (int64_t i = 0; i < count; i++) {
    ((stk_bytes *)strings)[i] = records[i].bytes;
    ((stk_origin *)origins)[i] = records[i].origin;
  }
  return stk_pins_add(&block->pins, job->chunk);
}

/* The job's next failure, or the sound records before that. */
static stk_status serve(read_job *job, stk_block **out) {
  const wanted_record *first = &job->records[job->served++];
  if (first->failure)
    return stk_record_blame(first->failure, first->file->path, first->origin.place);
  while (job->served < job->count && !job->records[job->served].failure) job->served++;
  int64_t count = job->records + job->served - first;
  STK_TRY(stk_block_create(1, 0, out));
  return stk_block_seal(out, count, fill_block(*out, job, first, count));
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  global_shuffle_stage *self = (global_shuffle_stage *)stage;
  if (!self->job_count) STK_TRY(start_jobs(self));
  stage->ended = !self->job_count;
  if (stage->ended || stk_job_is_busy(&self->jobs[0]->job)) return STK_OK;
  read_job *job = self->jobs[0];
  stk_status status = serve(job, out);
  if (job->served < job->count) return status;
  stage->counters->job_ns += job->job.elapsed_ns;
  stk_job_abandon(&job->job);
  memmove((void *)self->jobs, (void *)(self->jobs + 1),
          (size_t)--self->job_count * sizeof(read_job *));
  return status;
}

const stk_stage_kind stk_global_shuffle_stage = {.name = "global_shuffle",
                                                 .size = sizeof(global_shuffle_stage),
                                                 .inputs = 2,
                                                 .reshuffles = true,
                                                 .opens_inputs = true,
                                                 .plan = plan,
                                                 .open = open_stage,
                                                 .produce = produce,
                                                 .work_ahead = work_ahead,
                                                 .close = close_stage};
