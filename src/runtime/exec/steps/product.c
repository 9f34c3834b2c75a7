/* Cuts a sum of products into blocks that fit the caches, and hands them to the matrix kernels. */
#include "base/util.h"
#include "runtime/exec/steps/steps.h"

typedef struct {
  int64_t begin, end;
} range;

typedef struct {
  const stk_product_step *p;
  const stk_product_kernels *kernels;
  int64_t size;
  char *operands[3]; /* at the current batch */
  char *packed, *packed_lhs;
  range ranges[4];
  bool adds_to_result;
} job;

/* The positions, in one operand, of `count` consecutive indices of a group of axes. */
static void list_positions(const stk_axes *axes, int operand, int64_t first, int64_t count,
                           int64_t *positions) {
  const int64_t *strides = axes->strides[operand];
  int last = axes->rank - 1;
  int64_t index[STK_LOOP_RANK];
  for (int d = last; d > 0; first /= axes->dims[d--]) index[d] = first % axes->dims[d];
  index[0] = first;
  while (count > 0) {
    int64_t position = stk_strided_position(index, strides, axes->rank);
    int64_t run = stk_min(count, axes->dims[last] - index[last]);
    for (int64_t i = 0, stride = strides[last]; i < run; i++) positions[i] = position + i * stride;
    positions += run;
    count -= run;
    index[last] = 0;
    stk_next_index(index, axes->dims, last);
  }
}

static int64_t panel_step(const job *j, int64_t col, int64_t end) {
  return stk_round_up(stk_min(j->kernels->panel_width, end - col), j->kernels->lanes);
}

static void pack_panel(const job *j, range cols, const int64_t *depth_positions, int64_t depth,
                       char *panel) {
  int64_t col_positions[STK_MOST_PANEL_WIDTH];
  int64_t count = stk_min(j->kernels->panel_width, cols.end - cols.begin);
  list_positions(&j->p->axes[STK_COLS], STK_RHS, cols.begin, count, col_positions);
  j->kernels->pack(depth, count, j->operands[STK_RHS], depth_positions, col_positions, panel);
}

static void multiply_panels(const job *j, stk_block_product *block, range cols,
                            int64_t first_depth) {
  const stk_product_step *p = j->p;
  for (int64_t col = cols.begin; col < cols.end; col += block->cols) {
    block->cols = stk_min(j->kernels->panel_width, cols.end - col);
    block->c = j->operands[STK_OUT] + col * j->size;
    block->b_step = panel_step(j, col, cols.end);
    if (p->form == STK_RHS_PACKED_IN_STEP) {
      block->b = j->packed + (col - cols.begin) * block->depth * j->size;
    } else if (p->form == STK_RHS_PACKED_BEFORE) {
      int64_t position = col * p->axes[STK_DEPTH].size + first_depth * block->b_step;
      block->b = j->operands[STK_RHS] + position * j->size;
    } else {
      block->b_step = p->axes[STK_DEPTH].strides[STK_RHS][0];
      block->b = j->operands[STK_RHS] + (first_depth * block->b_step + col) * j->size;
    }
    j->kernels->by_panel(block);
  }
}

/* Points the block at a copy of its left operand, and rewrites the tables to match. */
static void pack_lhs(const job *j, stk_block_product *block, int64_t *rows, const int64_t *depth,
                     int64_t *packed_depth) {
  j->kernels->pack(block->depth, block->rows, j->operands[STK_LHS], depth, rows, j->packed_lhs);
  int64_t width = stk_round_up(block->rows, j->kernels->lanes);
  for (int64_t r = 0; r < block->rows; r++) rows[r] = r;
  for (int64_t k = 0; k < block->depth; k++) packed_depth[k] = k * width;
  block->a = j->packed_lhs;
  block->a_depth = packed_depth;
}

static void multiply_block(const job *j, range cols, range depth) {
  const stk_product_step *p = j->p;
  int64_t a_depth[STK_MOST_BLOCK_DEPTH], b_depth[STK_MOST_BLOCK_DEPTH];
  int64_t a_rows[STK_MOST_BLOCK_ROWS], c_rows[STK_MOST_BLOCK_ROWS];
  stk_block_product block = {
      .depth = depth.end - depth.begin,
      .a = j->operands[STK_LHS],
      .a_rows = a_rows,
      .a_depth = a_depth,
      .b_depth = b_depth,
      .c_rows = c_rows,
      .accumulate = j->adds_to_result || depth.begin > j->ranges[STK_DEPTH].begin};
  list_positions(&p->axes[STK_DEPTH], STK_LHS, depth.begin, block.depth, a_depth);
  if (p->form == STK_RHS_PACKED_IN_STEP || p->form == STK_RHS_BY_LANE)
    list_positions(&p->axes[STK_DEPTH], STK_RHS, depth.begin, block.depth, b_depth);
  for (int64_t col = cols.begin; p->form == STK_RHS_PACKED_IN_STEP && col < cols.end;
       col += j->kernels->panel_width)
    pack_panel(j, (range){col, cols.end}, b_depth, block.depth,
               j->packed + (col - cols.begin) * block.depth * j->size);
  if (p->form == STK_RHS_BY_LANE) {
    block.cols = cols.end - cols.begin;
    block.a = j->operands[STK_LHS] + cols.begin * j->size;
    block.b = j->operands[STK_RHS] + cols.begin * j->size;
    block.c = j->operands[STK_OUT] + cols.begin * j->size;
  }
  range rows = j->ranges[STK_ROWS];
  int64_t most_rows = p->packs_lhs ? STK_PACKED_ROWS : STK_MOST_BLOCK_ROWS;
  int64_t packed_depth[STK_MOST_BLOCK_DEPTH];
  for (int64_t row = rows.begin; row < rows.end; row += block.rows) {
    block.rows = stk_min(most_rows, rows.end - row);
    list_positions(&p->axes[STK_ROWS], STK_LHS, row, block.rows, a_rows);
    list_positions(&p->axes[STK_ROWS], STK_OUT, row, block.rows, c_rows);
    if (p->packs_lhs) pack_lhs(j, &block, a_rows, a_depth, packed_depth);
    if (p->form == STK_RHS_BY_LANE)
      j->kernels->by_lane(&block);
    else
      multiply_panels(j, &block, cols, depth.begin);
  }
}

/* The kernel's depth counts whole vectors of the innermost axis. */
static void multiply_by_depth(const job *j) {
  const stk_product_step *p = j->p;
  int64_t lanes = j->kernels->lanes;
  stk_axes vectors = p->axes[STK_DEPTH];
  vectors.size /= lanes;
  vectors.dims[vectors.rank - 1] /= lanes;
  vectors.strides[STK_LHS][vectors.rank - 1] = lanes;
  int64_t a_depth[STK_MOST_BLOCK_DEPTH], a_rows[STK_MOST_BLOCK_ROWS], c_rows[STK_MOST_BLOCK_ROWS];
  stk_block_product block = {.cols = p->axes[STK_COLS].size,
                             .a = j->operands[STK_LHS],
                             .c = j->operands[STK_OUT],
                             .a_rows = a_rows,
                             .a_depth = a_depth,
                             .c_rows = c_rows,
                             .b_step = p->axes[STK_DEPTH].size};
  range rows = j->ranges[STK_ROWS];
  for (int64_t k = 0; k < vectors.size; k += block.depth) {
    block.depth = stk_min(STK_MOST_BLOCK_DEPTH, vectors.size - k);
    block.b = j->operands[STK_RHS] + k * lanes * j->size;
    block.accumulate = j->adds_to_result || k > 0;
    list_positions(&vectors, STK_LHS, k, block.depth, a_depth);
    for (int64_t row = rows.begin; row < rows.end; row += block.rows) {
      block.rows = stk_min(STK_MOST_BLOCK_ROWS, rows.end - row);
      list_positions(&p->axes[STK_ROWS], STK_LHS, row, block.rows, a_rows);
      list_positions(&p->axes[STK_ROWS], STK_OUT, row, block.rows, c_rows);
      j->kernels->by_depth(&block);
    }
  }
}

static void multiply(const job *j) {
  range cols = j->ranges[STK_COLS], depth = j->ranges[STK_DEPTH];
  for (int64_t col = cols.begin; col < cols.end; col += j->p->block_cols) {
    /* A chunk of the depth is cut evenly, so that no block of it is too short to pay. */
    int64_t blocks = stk_ceil_div(depth.end - depth.begin, j->p->block_depth);
    int64_t length =
        stk_min(j->p->block_depth,
                stk_round_up(stk_ceil_div(depth.end - depth.begin, blocks), j->kernels->lanes));
    for (int64_t k = depth.begin; k < depth.end; k += length)
      multiply_block(j, (range){col, stk_min(col + j->p->block_cols, cols.end)},
                     (range){k, stk_min(k + length, depth.end)});
  }
}

static job start_job(const stk_step *step, const stk_frame *frame) {
  const stk_product_step *p = step->product;
  job j = {.p = p,
           .kernels = frame->kernels->product[p->dtype],
           .size = (int64_t)stk_dtype_size(p->dtype),
           .packed_lhs = frame->scratch};
  j.packed = frame->scratch + (p->packs_lhs ? STK_PACKED_ROWS * p->block_depth * j.size : 0);
  for (stk_axis_role role = STK_BATCH; role <= STK_DEPTH; role++)
    j.ranges[role].end = p->axes[role].size;
  return j;
}

static range columns_of_panels(const job *j, int64_t begin, int64_t end) {
  int64_t width = j->kernels->panel_width;
  return (range){begin * width, stk_min(end * width, j->p->axes[STK_COLS].size)};
}

void stk_run_product(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  const stk_product_step *p = step->product;
  job j = start_job(step, frame);
  j.ranges[p->split] =
      p->split == STK_COLS ? columns_of_panels(&j, begin, end) : (range){begin, end};
  j.adds_to_result =
      p->split == STK_DEPTH ? !frame->first_chunk || (p->adds && frame->first_part) : p->adds;
  for (int64_t batch = j.ranges[STK_BATCH].begin; batch < j.ranges[STK_BATCH].end; batch++) {
    for (int operand = STK_LHS; operand <= STK_OUT; operand++) {
      int64_t position = 0;
      list_positions(&p->axes[STK_BATCH], operand, batch, 1, &position);
      bool totals = operand == STK_OUT && p->split == STK_DEPTH;
      j.operands[operand] =
          (totals ? stk_totals_address : stk_address)(frame, p->buffers[operand]) +
          (p->offsets[operand] + position) * j.size;
    }
    (p->form == STK_RHS_BY_DEPTH ? multiply_by_depth : multiply)(&j);
  }
}

void stk_run_pack(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  const stk_product_step *p = step->product;
  job j = start_job(step, frame);
  j.operands[STK_RHS] = stk_address(frame, p->buffers[STK_RHS]) + p->offsets[STK_RHS] * j.size;
  char *panels = stk_address(frame, p->buffers[STK_OUT]);
  range cols = columns_of_panels(&j, begin, end);
  int64_t depth = p->axes[STK_DEPTH].size;
  int64_t positions[STK_MOST_BLOCK_DEPTH];
  for (int64_t k = 0; k < depth; k += p->block_depth) {
    int64_t count = stk_min(p->block_depth, depth - k);
    list_positions(&p->axes[STK_DEPTH], STK_RHS, k, count, positions);
    for (int64_t col = cols.begin; col < cols.end; col += j.kernels->panel_width)
      pack_panel(&j, (range){col, cols.end}, positions, count,
                 panels + (col * depth + k * panel_step(&j, col, cols.end)) * j.size);
  }
}
