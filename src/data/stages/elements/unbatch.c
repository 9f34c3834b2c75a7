/* Gives the rows of each element, without a copy. Settings: _rows, if all have that many, and
 * _sparse.i, the type and the depth of the boxes if tensor i is sparse. */
#include "base/util.h"
#include "data/iterator/stage.h"
#include "data/ops/lists.h"

static stk_status plan(stk_dataset *dataset) {
  int64_t rows = stk_settings_int(dataset->settings, "_rows", -1);
  int64_t batches = dataset->inputs[0]->cardinality;
  if (batches == 0 || (batches == STK_INFINITE_CARDINALITY && rows > 0))
    dataset->cardinality = batches;
  else if (batches > 0 && rows >= 0 && __builtin_mul_overflow(batches, rows, &dataset->cardinality))
    dataset->cardinality = STK_UNKNOWN_CARDINALITY;
  return STK_OK;
}

/* The number of rows of the next element, or -1 if its components do not agree. */
static int64_t count_rows(const stk_stage *input) {
  int64_t rows = -1;
  for (int i = 0; i < input->block->width; i++) {
    stk_shape shape = stk_column_shape(&input->block->columns[i], input->at);
    if (!shape.rank || (i && shape.dims[0] != rows)) return -1;
    rows = shape.dims[0];
  }
  return rows;
}

/* Elements of unlike shapes go one at a time. */
static int64_t count_alike(const stk_stage *input, int64_t rows) {
  for (int i = 0; i <= input->block->width; i++)
    if (input->block->columns[i].extents) return 1;
  return stk_clamp(STK_BLOCK_ELEMENTS / stk_max(rows, 1), 1, stk_stage_available(input));
}

static stk_status split_origins(const stk_stage *input, int64_t batches, int64_t rows,
                                stk_column *out) {
  const stk_column *origins = &input->block->columns[input->block->width];
  const int64_t one = sizeof(stk_origin);
  int64_t bytes = stk_column_bytes(origins, input->at, 1);
  if (bytes == rows * one)
    return stk_column_view(origins, input->at, stk_origins_shape(&one), batches * rows, out);
  if (bytes != one) return STK_OK;
  void *copies = NULL;
  STK_TRY(stk_column_extend(out, stk_origins_shape(&one), batches * rows, &copies));
  for (int64_t i = 0; i < batches * rows; i++)
    memcpy((stk_origin *)copies + i, stk_column_at(origins, input->at + i / rows),
           sizeof(stk_origin));
  return STK_OK;
}

/* The rows of a sparse tensor keep its width. */
static stk_status own_shape(stk_column *rows, int64_t batches, const int64_t *sparse,
                            stk_pins *pins) {
  stk_column view = *rows;
  *rows = (stk_column){0};
  stk_status status = stk_column_append(rows, &view, 0, view.count);
  stk_column_free(&view);
  int64_t each = rows->count / batches;
  for (int64_t i = 0; !status && i < batches; i++)
    status = stk_boxes_keep_shape(
        stk_column_at(rows, i * each), each * stk_shape_elements(stk_column_shape(rows, 0)),
        (stk_dtype)stk_clamp(sparse[0], 0, STK_STRING), sparse[1] == 2, pins);
  return status;
}

static stk_status view_rows(const stk_stage *stage, int64_t batches, int64_t rows, stk_block *out) {
  const stk_stage *input = stage->input;
  for (int i = 0; i < out->width; i++) {
    const stk_column *column = &input->block->columns[i];
    stk_shape batch = stk_column_shape(column, input->at);
    stk_shape row = {batch.dtype, batch.rank - 1, batch.dims + 1};
    STK_TRY(stk_column_view(column, input->at, row, batches * rows, &out->columns[i]));
    if (column->dtype != STK_STRING) continue;
    int64_t count = 0;
    const int64_t *sparse = stk_setting_values(
        stk_settings_find_nth(stage->dataset->settings, "_sparse", i), STK_I64, &count);
    if (count == 2) STK_TRY(own_shape(&out->columns[i], batches, sparse, &out->pins));
  }
  STK_TRY(split_origins(input, batches, rows, &out->columns[out->width]));
  return stk_block_pin_strings(out, input->block);
}

static stk_status refuse(stk_stage *stage) {
  stk_stage *input = stage->input;
  stk_status status = stk_file_names_blame(
      &stage->scope.iteration->files, stk_block_origin(input->block, input->at, 0, 0),
      stk_fail(STK_INVALID_ARGUMENT,
               "unbatch: an element's tensors need a first axis, of one length"));
  stk_stage_advance(input, 1);
  return status;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  stk_stage *input = stage->input;
  stk_stage_state state = STK_READY;
  while ((state = stk_stage_poll(input)) == STK_READY) {
    int64_t rows = count_rows(input);
    if (rows < 0) return refuse(stage);
    int64_t batches = count_alike(input, rows);
    stk_status status = rows ? stk_block_create(input->block->width, 0, out) : STK_OK;
    if (*out) status = stk_block_seal(out, batches * rows, view_rows(stage, batches, rows, *out));
    stk_stage_advance(input, batches);
    if (rows) return status;
  }
  return state == STK_WAITING ? STK_OK : stk_stage_forward(stage, input, out);
}

const stk_stage_kind stk_unbatch_stage = {.name = "unbatch",
                                          .size = sizeof(stk_stage),
                                          .inputs = 1,
                                          .plan = plan,
                                          .produce = produce,
                                          .mark = stk_stage_mark_input};
