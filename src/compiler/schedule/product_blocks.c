/* Fits a product's blocks to the cache, once its band says how large a chunk is. One operand's
 * block stays there while the other's passes by. */
#include "base/memory.h"
#include "base/util.h"
#include "compiler/passes.h"

/* The size of each role in one chunk. */
static void measure_chunk(const stk_band *band, const stk_step *step, int64_t sizes[4]) {
  const stk_product_step *p = step->product;
  int64_t extent = step->extent / band->strips * stk_min(band->chunk_strips, band->strips);
  for (stk_axis_role role = STK_BATCH; role <= STK_DEPTH; role++) sizes[role] = p->axes[role].size;
  if (p->split == STK_COLS) {
    sizes[STK_ROWS] = stk_ceil_div(sizes[STK_ROWS], p->row_groups);
    extent = stk_min(extent * STK_CELL_COLS, sizes[STK_COLS]);
  }
  sizes[p->split] = extent;
}

static int64_t even_length(int64_t all, int64_t most, int64_t multiple) {
  return stk_round_up(stk_ceil_div(all, stk_ceil_div(all, stk_max(most, multiple))), multiple);
}

static bool lies_in_runs(const stk_axes *axes, int64_t lanes) {
  return axes->rank == 1 ? axes->size >= lanes : axes->dims[axes->rank - 1] % lanes == 0;
}

/* A packed copy lies in every set of the cache, whatever the operand's strides. It pays if it is
 * used for enough columns. */
static bool lhs_needs_packing(const stk_product_step *p, int64_t cols, int64_t lanes) {
  /* The CPU's prefetcher follows no stride of UNFETCHED_BYTES or more. */
  enum { UNFETCHED_BYTES = 2048, FAR_BYTES = 1024, MANY_COLS = 256 };
  const stk_axes *rows = &p->axes[STK_ROWS], *depth = &p->axes[STK_DEPTH];
  int64_t size = (int64_t)stk_dtype_size(p->buffers[STK_LHS]->dtype);
  int64_t row_bytes = rows->strides[STK_LHS][rows->rank - 1] * size;
  int64_t depth_bytes = depth->strides[STK_LHS][depth->rank - 1] * size;
  /* A share of the depth may begin in the middle of a group. */
  if (!p->as_is[STK_LHS] || (p->group > 1 && p->split == STK_DEPTH)) return true;
  bool pays = cols >= MANY_COLS;
  if (row_bytes == size && size == 4 && lies_in_runs(rows, lanes))
    return depth_bytes >= (pays ? FAR_BYTES : UNFETCHED_BYTES);
  return depth_bytes == size && lies_in_runs(depth, lanes * p->group) && !p->keeps_rhs && pays &&
         row_bytes >= FAR_BYTES;
}

static void block_panels(const stk_draft *draft, stk_step *step, const int64_t sizes[4]) {
  enum { LINE_ELEMENTS = 16 };
  stk_product_step *p = step->product;
  int64_t size = (int64_t)stk_dtype_size(p->dtype), rows = sizes[STK_ROWS], cols = sizes[STK_COLS];
  int64_t room = draft->compiler->machine.cache_bytes / size, staying = room * 7 / 16;
  int64_t most_words = room * 3 / 32 / STK_CELL_COLS * (cols <= 2L * STK_CELL_COLS ? 2 : 1);
  most_words = stk_min(most_words, STK_MOST_BLOCK_DEPTH / p->group);
  int64_t words = even_length(stk_depth_words(p, sizes[STK_DEPTH]), most_words / 16 * 16, 16);
  p->block_depth = words * p->group;
  int64_t across = staying / words;
  int64_t block_rows = even_length(
      rows, stk_min(across, STK_MOST_BLOCK_ROWS) / STK_SLICE_ROWS * STK_SLICE_ROWS, STK_SLICE_ROWS);
  int64_t block_cols = even_length(cols, across / STK_CELL_COLS * STK_CELL_COLS, STK_CELL_COLS);
  /* Whichever brings fewer elements in again. */
  p->keeps_rhs =
      (stk_ceil_div(cols, block_cols) - 1) * rows < (stk_ceil_div(rows, block_rows) - 1) * cols;
  p->block_rows = p->keeps_rhs ? stk_min(block_rows, cols > STK_CELL_COLS ? 2 * STK_SLICE_ROWS
                                                                          : 4 * STK_SLICE_ROWS)
                               : stk_min(block_rows, rows);
  p->block_cols = p->keeps_rhs ? block_cols : stk_round_up(p->axes[STK_COLS].size, STK_CELL_COLS);
  int64_t lanes = draft->compiler->kernels->product[p->dtype]->lanes;
  p->packs_lhs = lhs_needs_packing(p, stk_min(cols, p->block_cols), lanes);
  /* The CPU fetches ahead by itself along the other operands, and along one packed beforehand. */
  p->streams_rhs =
      p->form == STK_RHS_PACKED_IN_STEP &&
      stk_buffer_bytes(p->buffers[STK_RHS]) > draft->compiler->machine.cache_bytes * 3 / 4;
  p->packed_lhs_step = (words / LINE_ELEMENTS | 1) * LINE_ELEMENTS;
  p->slots = p->keeps_rhs ? p->block_cols / STK_CELL_COLS + 1 : 2;
  p->slot_elements = words * stk_min(STK_CELL_COLS, stk_round_up(p->axes[STK_COLS].size, lanes));
  step->scratch_bytes =
      size * ((p->packs_lhs ? p->block_rows * p->packed_lhs_step : 0) +
              (p->form == STK_RHS_PACKED_IN_STEP ? p->slots * p->slot_elements : 0));
}

void stk_block_product_step(const stk_draft *draft, const stk_band *band, stk_step *step) {
  enum { LANE_DEPTH = 64, LANE_COLS = 1024, STREAMED_TOTALS = 16384 };
  stk_product_step *p = step->product;
  int64_t sizes[4];
  measure_chunk(band, step, sizes);
  if (stk_runs_by_panels(p)) {
    block_panels(draft, step, sizes);
    return;
  }
  bool by_lane = p->form == STK_RHS_BY_LANE;
  p->block_rows = 4L * STK_SLICE_ROWS;
  p->block_depth =
      by_lane ? even_length(sizes[STK_DEPTH], 2L * LANE_DEPTH, 1) : STK_MOST_BLOCK_DEPTH;
  p->block_cols = by_lane ? 2L * LANE_COLS : STREAMED_TOTALS;
}
