/* Turns a range of a product's extent into boxes, and runs the forms that need no packing. */
#include "runtime/exec/steps/product.h"

/* The positions of one block's depth and rows. */
typedef struct {
  int64_t a_depth[STK_MOST_BLOCK_DEPTH], b_depth[STK_MOST_BLOCK_DEPTH];
  int64_t a_rows[STK_MOST_BLOCK_ROWS], c_rows[STK_MOST_BLOCK_ROWS];
} tables;

static stk_block_product block_on(tables *t) {
  return (stk_block_product){
      .a_rows = t->a_rows, .a_depth = t->a_depth, .b_depth = t->b_depth, .c_rows = t->c_rows};
}

static void run_rows(const stk_product_box *box, stk_block_product *block, tables *t,
                     stk_block_kernel *kernel) {
  stk_range all = box->ranges[STK_ROWS];
  for (int64_t row = all.begin; row < all.end; row += block->rows) {
    stk_range rows = {row, stk_min(row + box->p->block_rows, all.end)};
    block->rows = stk_length(rows);
    stk_list_positions(&box->p->axes[STK_ROWS], STK_LHS, rows, t->a_rows);
    stk_list_positions(&box->p->axes[STK_ROWS], STK_OUT, rows, t->c_rows);
    kernel(block);
  }
}

/* By lane or by row: the columns are adjacent in the right operand too. */
static void multiply_in_place(const stk_product_box *box, char *const *operands) {
  const stk_product_step *p = box->p;
  const stk_axes *axes = &p->axes[STK_DEPTH];
  bool by_lane = p->form == STK_RHS_BY_LANE;
  stk_range cols = box->ranges[STK_COLS], all = box->ranges[STK_DEPTH];
  tables t;
  stk_block_product block = block_on(&t);
  block.b_step = axes->strides[STK_RHS][axes->rank - 1];
  for (int64_t col = cols.begin; col < cols.end; col += block.cols) {
    block.cols = stk_min(p->block_cols, cols.end - col);
    block.a = operands[STK_LHS] + (by_lane ? col * box->sizes[STK_LHS] : 0);
    block.b = operands[STK_RHS] + col * box->sizes[STK_RHS];
    block.c = operands[STK_OUT] + col * box->sizes[STK_OUT];
    for (int64_t k = all.begin; k < all.end; k += block.depth) {
      stk_range depth = {k, stk_min(k + p->block_depth, all.end)};
      block.depth = stk_length(depth);
      block.accumulate = box->adds || k > all.begin;
      stk_list_positions(axes, STK_LHS, depth, t.a_depth);
      stk_list_positions(axes, STK_RHS, depth, t.b_depth);
      run_rows(box, &block, &t, by_lane ? box->kernels->by_lane : p->reading[STK_RHS].by_row);
    }
  }
}

/* The kernel's depth counts whole vectors of the innermost axis. */
static void multiply_by_depth(const stk_product_box *box, char *const *operands) {
  const stk_product_step *p = box->p;
  int64_t lanes = box->kernels->lanes;
  stk_axes vectors = p->axes[STK_DEPTH];
  vectors.size /= lanes;
  vectors.dims[vectors.rank - 1] /= lanes;
  vectors.strides[STK_LHS][vectors.rank - 1] = lanes;
  tables t;
  stk_block_product block = block_on(&t);
  block.cols = p->axes[STK_COLS].size;
  block.a = operands[STK_LHS];
  block.c = operands[STK_OUT];
  block.b_step = p->axes[STK_DEPTH].size;
  for (int64_t k = 0; k < vectors.size; k += block.depth) {
    block.depth = stk_min(STK_MOST_BLOCK_DEPTH, vectors.size - k);
    block.b = operands[STK_RHS] + k * lanes * box->sizes[STK_RHS];
    block.accumulate = box->adds || k > 0;
    stk_list_positions(&vectors, STK_LHS, (stk_range){k, k + block.depth}, t.a_depth);
    run_rows(box, &block, &t, p->reading[STK_LHS].by_depth);
  }
}

static void multiply(const stk_product_box *box) {
  if (stk_runs_by_panels(box->p)) {
    stk_multiply_by_panels(box);
    return;
  }
  for (int64_t batch = box->ranges[STK_BATCH].begin; batch < box->ranges[STK_BATCH].end; batch++) {
    char *operands[3];
    stk_find_operands(box, batch, operands);
    (box->p->form == STK_RHS_BY_DEPTH ? multiply_by_depth : multiply_in_place)(box, operands);
  }
}

static void multiply_cells(stk_product_box *box, int64_t begin, int64_t end) {
  const stk_product_step *p = box->p;
  int64_t rows = p->axes[STK_ROWS].size, cols = p->axes[STK_COLS].size;
  int64_t across = stk_ceil_div(cols, STK_CELL_COLS);
  for (int64_t cell = begin, count; cell < end; cell += count) {
    int64_t first = cell % across, group = cell / across % p->row_groups;
    int64_t batch = cell / across / p->row_groups;
    count = stk_min(across - first, end - cell);
    box->ranges[STK_BATCH] = (stk_range){batch, batch + 1};
    box->ranges[STK_ROWS] =
        (stk_range){rows * group / p->row_groups, rows * (group + 1) / p->row_groups};
    box->ranges[STK_COLS] =
        (stk_range){first * STK_CELL_COLS, stk_min((first + count) * STK_CELL_COLS, cols)};
    multiply(box);
  }
}

void stk_run_product(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  const stk_product_step *p = step->product;
  bool sums = p->split == STK_DEPTH;
  stk_product_box box = {
      p, frame, frame->kernels->product[p->dtype],
      .adds = sums ? !frame->first_chunk || (p->adds && !frame->totals) : p->adds};
  for (int i = STK_LHS; i <= STK_OUT; i++) {
    box.sizes[i] = (int64_t)stk_dtype_size(p->buffers[i]->dtype);
    box.origins[i] =
        (i == STK_OUT && sums ? stk_totals_address : stk_address)(frame, p->buffers[i]) +
        p->offsets[i] * box.sizes[i];
  }
  for (stk_axis_role role = STK_BATCH; role <= STK_DEPTH; role++)
    box.ranges[role].end = p->axes[role].size;
  if (p->split == STK_COLS) {
    multiply_cells(&box, begin, end);
  } else {
    box.ranges[p->split] = (stk_range){begin, end};
    multiply(&box);
  }
}

void stk_run_pack(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  enum { ROWS_AT_ONCE = 256 };
  const stk_product_step *p = step->product;
  const stk_product_kernels *kernels = frame->kernels->product[p->dtype];
  const stk_buffer *source = p->buffers[STK_RHS];
  int64_t depth = p->axes[STK_DEPTH].size, size = (int64_t)stk_dtype_size(p->dtype);
  int64_t row_positions[ROWS_AT_ONCE], col_positions[STK_MOST_PANEL_WIDTH];
  stk_packing packing = {.from = stk_address(frame, source) +
                                 p->offsets[STK_RHS] * (int64_t)stk_dtype_size(source->dtype),
                         .row_positions = row_positions,
                         .col_positions = col_positions};
  for (int64_t k = 0; k < depth; k += packing.rows) {
    packing.rows = stk_min(ROWS_AT_ONCE, depth - k);
    stk_list_positions(&p->axes[STK_DEPTH], STK_RHS, (stk_range){k, k + packing.rows},
                       row_positions);
    for (int64_t panel = begin; panel < end; panel++) {
      int64_t col = panel * kernels->panel_width;
      packing.cols = stk_min(kernels->panel_width, p->axes[STK_COLS].size - col);
      packing.step = stk_round_up(packing.cols, kernels->lanes);
      packing.to = stk_address(frame, p->buffers[STK_OUT]) +
                   (col * stk_depth_words(p, depth) + k / p->group * packing.step) * size;
      stk_list_positions(&p->axes[STK_COLS], STK_RHS, (stk_range){col, col + packing.cols},
                         col_positions);
      p->reading[STK_RHS].pack(&packing);
    }
  }
}
