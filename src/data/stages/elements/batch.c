/* Stacks elements. A column of like elements is already laid out as their batches, so only a batch
 * that spans blocks is copied; and a block carries as many batches as its input had rows for.
 * Settings: batch_size, drop_remainder, and for padded batches those of padding.h. */
#include <inttypes.h>

#include "base/util.h"
#include "data/columns/padding.h"
#include "data/iterator/stage.h"

typedef struct {
  stk_stage stage;
  int64_t size;
  bool pads;
  stk_block *rows; /* being built: the start of the next batch, or NULL */
} batch_stage;

static stk_status plan(stk_dataset *dataset) {
  if (stk_settings_find(dataset->settings, "batch_size.argument")) return STK_OK;
  STK_TRY(stk_dataset_require(dataset, "batch_size", 0, 1));
  int64_t size = stk_settings_int(dataset->settings, "batch_size", 1);
  int64_t rows = dataset->inputs[0]->cardinality;
  bool keeps_rest = !stk_settings_int(dataset->settings, "drop_remainder", 0);
  dataset->cardinality = rows < 0 ? rows : rows / size + (keeps_rest && rows % size);
  return STK_OK;
}

static stk_status open_stage(stk_stage *stage) {
  batch_stage *self = (batch_stage *)stage;
  self->size = stk_stage_int(stage, "batch_size", 1);
  self->pads = stk_settings_find(stage->dataset->settings, "padding.0") != NULL;
  return self->size > 0 ? STK_OK
                        : stk_fail(STK_INVALID_ARGUMENT, "batch: batch_size must be at least 1");
}

static void drop_rows(stk_stage *stage) {
  batch_stage *self = (batch_stage *)stage;
  stk_release(self->rows);
  self->rows = NULL;
}

static stk_status unlike_shapes(const stk_stage *stage, const stk_block *rows, int index) {
  const stk_column *column = &rows->columns[index];
  int64_t odd = stk_column_run(column, 0);
  stk_status status = stk_fail(
      STK_INVALID_ARGUMENT,
      "batch: cannot stack tensors of different shapes: component %d is %s in row 0 and %s in "
      "row %" PRId64,
      index, stk_shape_format(stk_column_shape(column, 0)).text,
      stk_shape_format(stk_column_shape(column, odd)).text, odd);
  return stk_file_names_blame(&stage->scope.iteration->files, stk_block_origin(rows, odd, 0, 0),
                              status);
}

static stk_status view_batches(const stk_stage *stage, stk_block *rows, int64_t count,
                               stk_block *out) {
  int64_t dims[STK_ELEMENT_RANK + 1] = {rows->count / count};
  for (int i = 0; i < rows->width; i++) {
    const stk_column *column = &rows->columns[i];
    if (stk_column_run(column, 0) < rows->count) return unlike_shapes(stage, rows, i);
    memcpy(dims + 1, stk_column_shape(column, 0).dims, (size_t)column->rank * sizeof *dims);
    stk_shape shape = {column->dtype, column->rank + 1, dims};
    STK_TRY(stk_column_view(column, 0, shape, count, &out->columns[i]));
  }
  const stk_column *origins = &rows->columns[rows->width];
  int64_t bytes = stk_column_bytes(origins, 0, dims[0]);
  STK_TRY(stk_column_view(origins, 0, stk_origins_shape(&bytes), count, &out->columns[out->width]));
  return stk_block_pin_strings(out, rows);
}

static stk_status pad(const stk_stage *stage, stk_block **rows) {
  stk_block *ragged = *rows;
  int64_t culprit = 0;
  stk_status status = stk_block_pad(ragged, stage->dataset->settings, rows, &culprit);
  status =
      stk_file_names_blame(&stage->scope.iteration->files, stk_block_origin(ragged, culprit, 0, 0),
                           stk_annotate(status, "padded_batch"));
  stk_release(ragged);
  return status;
}

/* Makes `count` batches of all the rows, and releases those. */
static stk_status emit(const stk_stage *stage, stk_block *rows, int64_t count, stk_block **out) {
  if (((const batch_stage *)stage)->pads) STK_TRY(pad(stage, &rows));
  stk_status status = stk_block_create(rows->width, 0, out);
  if (!status) status = stk_block_seal(out, count, view_batches(stage, rows, count, *out));
  stk_release(rows);
  return status;
}

static stk_status emit_rows(batch_stage *self, int64_t count, stk_block **out) {
  stk_block *rows = self->rows;
  self->rows = NULL;
  STK_TRY(stk_block_seal(&rows, rows->count, STK_OK));
  return emit(&self->stage, rows, count, out);
}

/* Whether all rows have one shape. If not, batches go one at a time, since any may fail. */
static bool are_alike(const stk_block *rows, const stk_block *more) {
  if (rows->width != more->width) return false;
  for (int i = 0; i <= more->width; i++) {
    const stk_column *a = &rows->columns[i];
    const stk_column *b = &more->columns[i];
    if (a->extents || b->extents ||
        !stk_shape_equal(stk_column_shape(a, 0), stk_column_shape(b, 0)))
      return false;
  }
  return true;
}

static stk_status add_rows(batch_stage *self, stk_stage *input, int64_t count) {
  stk_block *from = input->block;
  stk_status status = STK_OK;
  if (!self->rows) {
    /* Room for the usual case, in which the next block is like this one. */
    int64_t usual = stk_min(from->count, stk_block_quota(from));
    int64_t expected = self->size > usual ? self->size : usual + self->size;
    status = stk_block_create(from->width, expected, &self->rows);
  }
  if (!status) status = stk_block_append(self->rows, from, input->at, count);
  stk_stage_advance(input, count);
  if (status) drop_rows(&self->stage);
  return status;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  batch_stage *self = (batch_stage *)stage;
  stk_stage *input = stage->input;
  stk_stage_state state = STK_READY;
  while ((state = stk_stage_poll_sound(stage, input)) == STK_READY) {
    int64_t held = self->rows ? self->rows->count : 0;
    int64_t count = (held + stk_stage_available(input)) / self->size;
    if (!count) {
      STK_TRY(add_rows(self, input, stk_stage_available(input)));
      continue;
    }
    count = stk_clamp(stk_block_quota(input->block) / self->size + 1, 1, count);
    if (self->pads || !are_alike(held ? self->rows : input->block, input->block)) count = 1;
    if (held) {
      STK_TRY(add_rows(self, input, count * self->size - held));
      return emit_rows(self, count, out);
    }
    stk_block *rows = NULL;
    STK_TRY(stk_stage_take(input, count * self->size, &rows));
    return emit(stage, rows, count, out);
  }
  if (state == STK_WAITING) return STK_OK;
  if (state == STK_ENDED && self->rows && !stk_stage_int(stage, "drop_remainder", 0))
    return emit_rows(self, 1, out);
  drop_rows(stage);
  return stk_stage_forward(stage, input, out);
}

const stk_stage_kind stk_batch_stage = {.name = "batch",
                                        .size = sizeof(batch_stage),
                                        .inputs = 1,
                                        .plan = plan,
                                        .open = open_stage,
                                        .produce = produce,
                                        .mark = stk_stage_mark_input,
                                        .close = drop_rows};
