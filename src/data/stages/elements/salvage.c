#include "data/stages/elements/salvage.h"

static stk_status cut_row(const stk_column *column, int64_t element, stk_culprit culprit,
                          stk_column *out) {
  stk_shape shape = stk_column_shape(column, element);
  int64_t dims[STK_ELEMENT_RANK];
  memcpy(dims, shape.dims, (size_t)shape.rank * sizeof *dims);
  dims[0] -= dims[0] / culprit.rows;
  void *to = NULL;
  STK_TRY(stk_column_extend(out, (stk_shape){shape.dtype, shape.rank, dims}, 1, &to));
  const char *from = stk_column_at(column, element);
  int64_t size = stk_shape_bytes(shape) / culprit.rows;
  int64_t before = culprit.row * size;
  memcpy(to, from, (size_t)before);
  memcpy((char *)to + before, from + before + size, (size_t)(out->stride - before));
  return STK_OK;
}

static stk_status cut_rows(stk_block *block, int64_t element, stk_culprit culprit, stk_block *out) {
  int64_t origins =
      stk_column_bytes(&block->columns[block->width], element, 1) / (int64_t)sizeof(stk_origin);
  for (int i = 0; i < block->width + (origins == culprit.rows); i++)
    STK_TRY(cut_row(&block->columns[i], element, culprit, &out->columns[i]));
  return stk_block_pin_strings(out, block);
}

stk_status stk_block_without_row(stk_block *block, int64_t element, stk_culprit culprit,
                                 stk_block **out) {
  *out = NULL;
  if (culprit.rows < 2 || culprit.row >= culprit.rows) return STK_OK;
  /* One record's list of values is not a batch: that record is bad as a whole. */
  if (stk_column_bytes(&block->columns[block->width], element, 1) == sizeof(stk_origin))
    return STK_OK;
  for (int i = 0; i < block->width; i++) {
    stk_shape shape = stk_column_shape(&block->columns[i], element);
    if (!shape.rank || shape.dims[0] != culprit.rows) return STK_OK;
  }
  STK_TRY(stk_block_create(block->width, 1, out));
  return stk_block_seal(out, 1, cut_rows(block, element, culprit, *out));
}
