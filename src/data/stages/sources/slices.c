/* The rows of constant tensors, without a copy. Settings: tensor.0, tensor.1 and so on. */
#include "base/util.h"
#include "data/iterator/stage.h"

static const stk_column *tensor(const stk_dataset *dataset, int index) {
  return stk_settings_find_nth(dataset->settings, "tensor", index);
}

static int width_of(const stk_dataset *dataset) {
  int width = 0;
  while (tensor(dataset, width)) width++;
  return width;
}

static stk_status plan(stk_dataset *dataset) {
  int width = width_of(dataset);
  if (!width) return stk_fail(STK_INVALID_ARGUMENT, "needs a tensor");
  for (int i = 0; i < width; i++)
    if (!tensor(dataset, i)->rank || tensor(dataset, i)->dims[0] != tensor(dataset, 0)->dims[0])
      return stk_fail(STK_INVALID_ARGUMENT, "the tensors need a first axis, of one length");
  dataset->cardinality = tensor(dataset, 0)->dims[0];
  return STK_OK;
}

static stk_status view_rows(const stk_dataset *dataset, int64_t first, int64_t count,
                            stk_block *block) {
  for (int i = 0; i < block->width; i++) {
    const stk_column *whole = tensor(dataset, i);
    stk_column *rows = &block->columns[i];
    stk_shape row = {whole->dtype, whole->rank - 1, whole->dims + 1};
    STK_TRY(stk_column_view(whole, 0, row, count, rows));
    rows->data += first * rows->stride;
  }
  return stk_block_pin_strings(block, dataset->settings);
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  const stk_dataset *dataset = stage->dataset;
  int64_t count = stk_min(dataset->cardinality - stage->consumed, STK_BLOCK_ELEMENTS);
  stage->ended = count <= 0;
  if (stage->ended) return STK_OK;
  STK_TRY(stk_block_create(width_of(dataset), 0, out));
  STK_TRY(stk_block_seal(out, count, view_rows(dataset, stage->consumed, count, *out)));
  (*out)->ref.footprint = 0; /* the dataset keeps the rows alive in any case */
  return STK_OK;
}

const stk_stage_kind stk_slices_stage = {.name = "slices",
                                         .size = sizeof(stk_stage),
                                         .plan = plan,
                                         .open = stk_stage_open_anywhere,
                                         .produce = produce};
