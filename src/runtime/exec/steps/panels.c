/* Runs a product in blocks that fit the level 2 cache.
 *
 *   for each block: a batch, then a range of columns, of depth and of rows
 *     for each pass: STK_CELL_COLS of its columns
 *       for each slice: STK_SLICE_ROWS of its rows
 *         multiply, while fetching a share of the next pass's right operand
 *         pack that share
 *
 * So the multipliers do not wait for the weights, and no share waits in the cache long enough for
 * a stride that falls in few of its sets to evict it. */
#include "base/memory.h"
#include "runtime/exec/steps/product.h"

enum { MOST_WISHES = 2048 };

typedef struct {
  int64_t batch;
  stk_range cols, depth, rows;
  bool new_rhs;       /* the block before had another, or did not keep it */
  int64_t first_slot; /* of its packed passes, in a ring of them */
  char *operands[3];
  int64_t a_rows[STK_MOST_BLOCK_ROWS], c_rows[STK_MOST_BLOCK_ROWS];
  int64_t a_depth[STK_MOST_BLOCK_DEPTH], b_depth[STK_MOST_BLOCK_DEPTH];
  int64_t words; /* of its depth */
} block;

/* A slice of a pass. Without a block it is past the end. */
typedef struct {
  const block *in;
  stk_range cols, rows; /* the rows count from the block's first */
} place;

typedef struct {
  const stk_product_box *box;
  const stk_product_step *p;
  int64_t size, block_depth, block_rows, slice_rows, all_words, group_bits;
  char *packed_lhs, *slots;
  int64_t packed_rows[STK_MOST_BLOCK_ROWS], packed_depth[STK_MOST_BLOCK_DEPTH];
  const char *wishes[MOST_WISHES];
  int64_t wish_count;
} job;

static stk_range piece(int64_t begin, int64_t length, int64_t end) {
  return (stk_range){begin, stk_min(begin + length, end)};
}

/* Returns whether it wrapped round. */
static bool step_on(stk_range *range, int64_t length, stk_range all) {
  bool wraps = range->end == all.end;
  *range = piece(wraps ? all.begin : range->end, length, all.end);
  return wraps;
}

static void fill_tables(const job *j, block *b) {
  const stk_axes *axes = j->p->axes;
  stk_find_operands(j->box, b->batch, b->operands);
  stk_list_positions(&axes[STK_ROWS], STK_LHS, b->rows, b->a_rows);
  stk_list_positions(&axes[STK_ROWS], STK_OUT, b->rows, b->c_rows);
  stk_list_positions(&axes[STK_DEPTH], STK_LHS, b->depth, b->a_depth);
  b->words = stk_depth_words(j->p, stk_length(b->depth));
  for (int64_t k = 0, group = j->p->group; group > 1 && !j->p->packs_lhs && k < b->words; k++)
    b->a_depth[k] = b->a_depth[k * group];
  if (b->new_rhs && j->p->form == STK_RHS_PACKED_IN_STEP)
    stk_list_positions(&axes[STK_DEPTH], STK_RHS, b->depth, b->b_depth);
}

static bool find_next(const job *j, const block *now, block *next) {
  const stk_range *all = j->box->ranges;
  next->batch = now->batch;
  next->cols = now->cols;
  next->depth = now->depth;
  next->rows = now->rows;
  bool rows_wrap = step_on(&next->rows, j->block_rows, all[STK_ROWS]);
  if (rows_wrap && step_on(&next->depth, j->block_depth, all[STK_DEPTH]) &&
      step_on(&next->cols, j->p->block_cols, all[STK_COLS]) && ++next->batch == all[STK_BATCH].end)
    return false;
  next->new_rhs = rows_wrap || !j->p->keeps_rhs;
  next->first_slot =
      now->first_slot + (next->new_rhs ? stk_ceil_div(stk_length(now->cols), STK_CELL_COLS) : 0);
  fill_tables(j, next);
  return true;
}

static place first_place(const job *j, const block *b, int64_t col) {
  return (place){b, piece(col, STK_CELL_COLS, b->cols.end),
                 piece(0, j->slice_rows, stk_length(b->rows))};
}

static place next_pass(const job *j, place at, const block *next) {
  if (at.cols.end < at.in->cols.end) return first_place(j, at.in, at.cols.end);
  return next ? first_place(j, next, next->cols.begin) : (place){0};
}

/* ---- The right operand ---- */

/* Of the panel that starts at `col`. Gives the distance between its rows, in elements. */
static char *find_panel(const job *j, place pass, int64_t col, int64_t *step) {
  const stk_product_step *p = j->p;
  const block *b = pass.in;
  const stk_product_kernels *kernels = j->box->kernels;
  *step = stk_round_up(stk_min(kernels->panel_width, pass.cols.end - col), kernels->lanes);
  if (p->form == STK_RHS_PACKED_BEFORE)
    return b->operands[STK_RHS] +
           (col * j->all_words + (b->depth.begin >> j->group_bits) * *step) * j->size;
  if (p->form == STK_RHS_IN_PLACE) {
    *step = p->axes[STK_DEPTH].strides[STK_RHS][0];
    return b->operands[STK_RHS] + (b->depth.begin * *step + col) * j->size;
  }
  int64_t slot = (b->first_slot + (pass.cols.begin - b->cols.begin) / STK_CELL_COLS) % p->slots;
  return j->slots + (slot * p->slot_elements + (col - pass.cols.begin) * b->words) * j->size;
}

/* `share` is of the block's depth, and `positions` are of the pass's columns. */
static void pack_rhs(const job *j, place pass, stk_range share, const int64_t *positions) {
  const stk_product_kernels *kernels = j->box->kernels;
  stk_packing packing = {.rows = stk_length(share),
                         .from = pass.in->operands[STK_RHS],
                         .row_positions = pass.in->b_depth + share.begin};
  for (int64_t col = pass.cols.begin; packing.rows > 0 && col < pass.cols.end;
       col += packing.cols) {
    packing.cols = stk_min(kernels->panel_width, pass.cols.end - col);
    packing.col_positions = positions + (col - pass.cols.begin);
    char *panel = find_panel(j, pass, col, &packing.step);
    packing.to = panel + (share.begin >> j->group_bits) * packing.step * j->size;
    j->p->reading[STK_RHS].pack(&packing);
  }
}

/* ---- Fetching ---- */

static bool are_adjacent(const stk_product_step *p, stk_axis_role role) {
  return p->axes[role].strides[STK_RHS][p->axes[role].rank - 1] == 1;
}

/* Lists the cache lines of base[outer[i] + inner[k]], where `inner` is mostly adjacent. */
static void wish_grid(job *j, const char *base, const int64_t *outer, int64_t outer_count,
                      const int64_t *inner, int64_t inner_count) {
  int64_t size = j->box->sizes[STK_RHS], offsets[STK_MOST_BLOCK_DEPTH / 8 + 1], across = 0;
  if (outer_count < 1 || inner_count < 1) return;
  for (int64_t k = 0; k < inner_count; k += STK_CACHE_LINE / size)
    offsets[across++] = inner[k] * size;
  if ((uintptr_t)(base + (outer[outer_count - 1] + inner[0]) * size) % STK_CACHE_LINE)
    offsets[across++] = inner[inner_count - 1] * size;
  outer_count = stk_min(outer_count, MOST_WISHES / across);
  const char **lines = j->wishes;
  for (int64_t i = 0; i < outer_count; i++)
    for (int64_t k = 0, row = outer[i] * size; k < across; k++)
      *lines++ = base + (row + offsets[k]);
  j->wish_count = outer_count * across;
}

static void wish_rhs(job *j, place pass, stk_range share, const int64_t *cols) {
  const char *base = pass.in->operands[STK_RHS];
  const int64_t *depth = pass.in->b_depth + share.begin;
  if (are_adjacent(j->p, STK_COLS))
    wish_grid(j, base, depth, stk_length(share), cols, stk_length(pass.cols));
  else if (are_adjacent(j->p, STK_DEPTH))
    wish_grid(j, base, cols, stk_length(pass.cols), depth, stk_length(share));
}

/* ---- Multiplying ---- */

static void pack_lhs(const job *j, place at) {
  const block *b = at.in;
  int64_t step = j->p->packed_lhs_step;
  j->p->reading[STK_LHS].pack(&(stk_packing){
      stk_length(at.rows), stk_length(b->depth), b->operands[STK_LHS], b->a_rows + at.rows.begin,
      b->a_depth, j->packed_lhs + at.rows.begin * step * j->size, step});
}

static void multiply_slice(const job *j, place at) {
  const block *b = at.in;
  bool packed = j->p->packs_lhs;
  stk_block_product product = {
      .rows = stk_length(at.rows),
      .depth = b->words,
      .a = packed ? j->packed_lhs : b->operands[STK_LHS],
      .a_rows = (packed ? j->packed_rows : b->a_rows) + at.rows.begin,
      .a_depth = packed ? j->packed_depth : b->a_depth,
      .c_rows = b->c_rows + at.rows.begin,
      .accumulate = j->box->adds || b->depth.begin > j->box->ranges[STK_DEPTH].begin};
  product.wishes = j->wishes;
  product.wish_count = j->wish_count;
  int64_t width = j->box->kernels->panel_width;
  if (stk_length(at.cols) > width) product.wish_count /= stk_ceil_div(stk_length(at.cols), width);
  for (int64_t col = at.cols.begin; col < at.cols.end; col += width) {
    product.cols = stk_min(width, at.cols.end - col);
    product.b = find_panel(j, at, col, &product.b_step);
    product.c = b->operands[STK_OUT] + col * j->size;
    j->p->by_panel(&product);
    if (product.wish_count) product.wishes += product.wish_count;
  }
}

static void run_pass(job *j, place at, place after) {
  const stk_product_step *p = j->p;
  bool stages = after.in && after.in->new_rhs && p->form == STK_RHS_PACKED_IN_STEP;
  int64_t cols[STK_CELL_COLS], rows = stk_length(at.in->rows);
  if (stages) stk_list_positions(&p->axes[STK_COLS], STK_RHS, after.cols, cols);
  int64_t depth = stages ? stk_length(after.in->depth) : 0;
  int64_t length = rows <= j->slice_rows
                       ? depth
                       : stk_round_up(stk_ceil_div(depth * j->slice_rows, rows), 16 * p->group);
  for (stk_range share = {0, 0}; at.rows.begin < rows;) {
    share = piece(share.end, length, depth);
    if (p->packs_lhs && at.cols.begin == at.in->cols.begin) pack_lhs(j, at);
    j->wish_count = 0;
    if (stages && p->streams_rhs) wish_rhs(j, after, share, cols);
    multiply_slice(j, at);
    if (stages) pack_rhs(j, after, share, cols);
    at.rows = piece(at.rows.end, j->slice_rows, rows);
  }
}

/* Equal pieces, so that none is too short to pay. */
static int64_t even_length(stk_range all, int64_t most, int64_t multiple) {
  int64_t length = stk_length(all);
  if (length <= most) return length;
  return stk_min(most, stk_round_up(stk_ceil_div(length, stk_ceil_div(length, most)), multiple));
}

static void start_job(job *j, const stk_product_box *box) {
  const stk_product_step *p = j->p = box->p;
  const stk_range *all = box->ranges;
  j->box = box;
  j->size = box->sizes[STK_OUT];
  j->block_depth = even_length(all[STK_DEPTH], p->block_depth, 16 * p->group);
  j->all_words = stk_depth_words(p, p->axes[STK_DEPTH].size);
  j->group_bits = __builtin_ctzll((uint64_t)p->group);
  j->block_rows = even_length(all[STK_ROWS], p->block_rows, STK_SLICE_ROWS);
  j->slice_rows = p->streams_rhs || p->packs_lhs ? STK_SLICE_ROWS : j->block_rows;
  j->packed_lhs = box->frame->scratch;
  j->slots = j->packed_lhs + (p->packs_lhs ? p->block_rows * p->packed_lhs_step * j->size : 0);
  for (int64_t r = 0; p->packs_lhs && r < j->block_rows; r++)
    j->packed_rows[r] = r * p->packed_lhs_step * p->group;
  for (int64_t k = 0; p->packs_lhs && k < j->block_depth; k++) j->packed_depth[k] = k * p->group;
}

void stk_multiply_by_panels(const stk_product_box *box) {
  const stk_range *all = box->ranges;
  job j;
  block blocks[2], *now = blocks;
  start_job(&j, box);
  now->batch = all[STK_BATCH].begin;
  now->cols = piece(all[STK_COLS].begin, j.p->block_cols, all[STK_COLS].end);
  now->depth = piece(all[STK_DEPTH].begin, j.block_depth, all[STK_DEPTH].end);
  now->rows = piece(all[STK_ROWS].begin, j.block_rows, all[STK_ROWS].end);
  now->new_rhs = true;
  now->first_slot = 0;
  fill_tables(&j, now);
  place at = first_place(&j, now, now->cols.begin);
  if (j.p->form == STK_RHS_PACKED_IN_STEP) {
    int64_t cols[STK_CELL_COLS];
    stk_list_positions(&j.p->axes[STK_COLS], STK_RHS, at.cols, cols);
    pack_rhs(&j, at, (stk_range){0, stk_length(now->depth)}, cols);
  }
  while (now) {
    block *next = blocks + (now == blocks);
    if (!find_next(&j, now, next)) next = NULL;
    while (at.in == now) {
      place after = next_pass(&j, at, next);
      run_pass(&j, at, after);
      at = after;
    }
    now = next;
  }
}
