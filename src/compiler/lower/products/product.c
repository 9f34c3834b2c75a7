/* Chooses how a sum of products runs: which operand is broadcast, how the other is packed, and
 * along which axes the work is split. */
#include <stdlib.h>

#include "compiler/lower/lowering.h"

enum { FEW_ROWS = 32 };

stk_dtype stk_product_dtype(const stk_lowering *l) {
  stk_dtype dtype = stk_widened(l->node->results[0].shape.dtype);
  if (dtype == STK_BOOL || !l->kernels->fold[STK_OP_ADD][dtype].each_row) return STK_DTYPE_COUNT;
  for (int side = STK_LHS; side <= STK_RHS; side++) {
    stk_dtype operand = l->node->operands[side]->shape.dtype;
    if (stk_dtype_kind_of(operand) == STK_KIND_FLOAT && stk_dtype_kind_of(dtype) != STK_KIND_FLOAT)
      return STK_DTYPE_COUNT;
    if (operand == STK_F64) dtype = STK_F64;
  }
  return dtype;
}

bool stk_product_operand(stk_lowering *l, stk_term term, stk_product_sum *sum, int operand,
                         int64_t *strides) {
  stk_expr e = stk_computed(l, term.expr);
  if (!e) return false;
  if (stk_expr_as_strided(l->arena, e, term.shape, strides)) {
    sum->buffers[operand] = stk_expr_value(e)->access.buffer;
    sum->offsets[operand] = stk_expr_value(e)->access.offset;
  } else {
    sum->buffers[operand] = stk_dense(l, term.expr);
    stk_dense_strides(term.shape.dims, term.shape.rank, strides);
  }
  return true;
}

/* For integers, and for shapes that would leave most of a register tile empty. */
static bool emit_as_loop(stk_lowering *l, const stk_product_sum *sum) {
  stk_expr terms[3];
  int64_t dims[STK_COUNT_OF(sum->axes)], strides[STK_COUNT_OF(sum->axes)];
  int64_t elements = 1;
  bool summed = false;
  for (int a = 0; a < sum->rank; a++) {
    dims[a] = sum->axes[a].size;
    summed |= sum->axes[a].role == STK_DEPTH && dims[a] > 1;
    if (__builtin_mul_overflow(elements, dims[a], &elements) || elements >> 48) return false;
  }
  for (int operand = STK_LHS; operand <= STK_OUT; operand++) {
    for (int a = 0; a < sum->rank; a++) strides[a] = sum->axes[a].strides[operand];
    terms[operand] = stk_expr_strided(l->arena, sum->buffers[operand], sum->offsets[operand],
                                      sum->rank, dims, strides);
  }
  stk_expr products = stk_apply(l, STK_OP_MULTIPLY, terms[STK_LHS], terms[STK_RHS], NULL);
  return summed ? stk_fold_into(l, STK_OP_ADD, products, terms[STK_OUT])
                : stk_store(l, products, terms[STK_OUT]);
}

static void swap_operands(stk_product_sum *sum) {
  const stk_product_sum before = *sum;
  for (int side = STK_LHS; side <= STK_RHS; side++) {
    sum->buffers[side] = before.buffers[!side];
    sum->offsets[side] = before.offsets[!side];
    for (int a = 0; a < sum->rank; a++) sum->axes[a].strides[side] = before.axes[a].strides[!side];
  }
  for (int a = 0; a < sum->rank; a++) {
    stk_axis_role role = before.axes[a].role;
    sum->axes[a].role = role == STK_ROWS ? STK_COLS : role == STK_COLS ? STK_ROWS : role;
  }
}

static stk_product_axis *axis_at(stk_product_sum *sum, int64_t out_stride) {
  for (int a = 0; a < sum->rank; a++)
    if (sum->axes[a].size > 1 && sum->axes[a].strides[STK_OUT] == out_stride) return &sum->axes[a];
  return NULL;
}

/* Leaves as columns only axes that are adjacent in the result. Returns whether there are any. */
static bool choose_columns(stk_product_sum *sum, bool *by_lane) {
  stk_product_axis *innermost = axis_at(sum, 1);
  if (!innermost) return false;
  if (innermost->role == STK_ROWS) swap_operands(sum);
  *by_lane = innermost->role == STK_BATCH;
  if (*by_lane && (innermost->strides[STK_LHS] != 1 || innermost->strides[STK_RHS] != 1))
    return false;
  int64_t run = 1;
  for (const stk_product_axis *next = innermost; next && next->role == STK_COLS;
       next = axis_at(sum, run))
    run *= next->size;
  for (int a = 0; a < sum->rank; a++)
    if (sum->axes[a].role == STK_COLS && sum->axes[a].strides[STK_OUT] >= run)
      sum->axes[a].role = STK_BATCH;
  innermost->role = STK_COLS;
  return true;
}

static int64_t sort_key(const stk_product_axis *axis) {
  return axis->role == STK_DEPTH ? llabs(axis->strides[STK_LHS]) : axis->strides[STK_OUT];
}

/* Collects the axes of one role, outermost first, joining those that walk as one. */
static bool gather_axes(const stk_product_sum *sum, stk_axis_role role, stk_axes *axes) {
  const stk_product_axis *sorted[STK_COUNT_OF(sum->axes)];
  int count = 0;
  for (const stk_product_axis *axis = sum->axes; axis < sum->axes + sum->rank; axis++) {
    if (axis->role != role || axis->size == 1) continue;
    int at = count++;
    for (; at > 0 && sort_key(sorted[at - 1]) < sort_key(axis); at--) sorted[at] = sorted[at - 1];
    sorted[at] = axis;
  }
  *axes = (stk_axes){.size = 1, .dims = {1}};
  for (int i = 0; i < count; i++) {
    bool joins = axes->rank > 0;
    for (int operand = STK_LHS; joins && operand <= STK_OUT; operand++)
      joins =
          axes->strides[operand][axes->rank - 1] == sorted[i]->strides[operand] * sorted[i]->size;
    if (!joins && axes->rank == STK_LOOP_RANK) return false;
    if (!joins) axes->dims[axes->rank++] = 1;
    axes->dims[axes->rank - 1] *= sorted[i]->size;
    axes->size *= sorted[i]->size;
    for (int operand = STK_LHS; operand <= STK_OUT; operand++)
      axes->strides[operand][axes->rank - 1] = sorted[i]->strides[operand];
  }
  if (axes->rank == 0) axes->rank = 1;
  return true;
}

bool stk_is_invariant(const stk_lowering *l, const stk_buffer *buffer) {
  return l->draft->signature.repeats && buffer->read_only && buffer->place.home != STK_IN_LOAN;
}

static bool rhs_is_invariant(const stk_lowering *l, const stk_product_step *p) {
  return stk_is_invariant(l, p->buffers[STK_RHS]) && p->axes[STK_BATCH].size == 1;
}

/* A split is good if it cuts large operands into shares, for then their neighbours can join the
 * band; and if it gives every tile the same amount of work. */
static double split_merit(const stk_lowering *l, const stk_product_step *p, stk_axis_role role) {
  enum { FEWEST_ROWS = 6, FEWEST_DEPTH = 16 };
  int tiles = l->draft->compiler->options.tiles;
  int64_t out_bytes = stk_buffer_bytes(p->buffers[STK_OUT]);
  double all_bytes = 0, merit = role == STK_BATCH ? 2 : role == STK_ROWS ? 1 : 0;
  for (int operand = STK_LHS; operand <= STK_OUT; operand++) {
    double bytes = (double)stk_buffer_bytes(p->buffers[operand]);
    all_bytes += bytes;
    if (role != STK_COLS && stk_product_is_sliced(p, operand, role))
      merit += p->buffers[operand]->place.home == STK_IN_WORKSPACE ? bytes : bytes / 8;
  }
  int64_t size = p->axes[role].size;
  int64_t pieces = role == STK_BATCH  ? size
                   : role == STK_ROWS ? stk_ceil_div(size, FEWEST_ROWS)
                   : role == STK_DEPTH
                       ? stk_ceil_div(size, FEWEST_DEPTH)
                       : stk_ceil_div(size, l->kernels->product[p->dtype]->panel_width);
  /* With few rows, reading the right operand is much of the work, and every tile would repeat it.
   */
  if (role == STK_ROWS && size <= (int64_t)FEW_ROWS * tiles && !rhs_is_invariant(l, p))
    merit -= (double)stk_buffer_bytes(p->buffers[STK_RHS]) * (tiles - 1);
  if (role == STK_DEPTH) {
    /* Tiles keep totals of their own for the whole result, so this product must write all of it. */
    int64_t written = p->axes[STK_BATCH].size * p->axes[STK_ROWS].size * p->axes[STK_COLS].size;
    if (written != p->buffers[STK_OUT]->elements) return -1e300;
    merit -= (double)out_bytes * tiles / 2;
  }
  double idle = 1 - (double)pieces / (double)stk_round_up(pieces, tiles);
  return size == 1 ? -1e299 : merit - (idle > 0.2 ? 4 * idle * all_bytes : 0);
}

static stk_axis_role choose_split(const stk_lowering *l, const stk_product_step *p) {
  stk_axis_role best = STK_BATCH;
  for (stk_axis_role role = STK_ROWS; role <= STK_DEPTH; role++)
    if (split_merit(l, p, role) > split_merit(l, p, best)) best = role;
  return best;
}

static bool rhs_is_usable_in_place(const stk_product_step *p, const stk_product_kernels *kernels) {
  const stk_axes *cols = &p->axes[STK_COLS];
  return cols->rank == 1 && cols->strides[STK_RHS][0] == 1 && cols->size % kernels->lanes == 0 &&
         p->axes[STK_DEPTH].rank == 1;
}

static stk_rhs_form choose_form(const stk_lowering *l, const stk_product_step *p) {
  enum { NEAR_BYTES = 512, ONE_CHUNK = 128 };
  const stk_product_kernels *kernels = l->kernels->product[p->dtype];
  /* A tile with one chunk of rows packs for itself: that takes no longer, and needs no barrier.
   * Under recomputation it always does, so that no packed copy of the weights waits in memory. */
  int64_t tile_rows = p->axes[STK_ROWS].size / l->draft->compiler->options.tiles;
  bool shared = p->split == STK_ROWS && p->axes[STK_BATCH].size == 1 &&
                (tile_rows <= FEW_ROWS || tile_rows > ONE_CHUNK) &&
                !stk_compiler_option(l->draft->compiler, STK_OPTION_RECOMPUTE);
  bool invariant = rhs_is_invariant(l, p);
  int64_t step_bytes =
      llabs(p->axes[STK_DEPTH].strides[STK_RHS][0]) * (int64_t)stk_dtype_size(p->dtype);
  bool few_rows = p->axes[STK_ROWS].size <= FEW_ROWS;
  if (rhs_is_usable_in_place(p, kernels) && (step_bytes <= NEAR_BYTES || (few_rows && !invariant)))
    return STK_RHS_IN_PLACE;
  return shared || invariant ? STK_RHS_PACKED_BEFORE : STK_RHS_PACKED_IN_STEP;
}

/* Steps of depth that lie whole pages apart all fall in one set of the level 1 cache. */
static bool lhs_needs_packing(const stk_product_step *p) {
  enum { PAGE = 4096 };
  const stk_axes *rows = &p->axes[STK_ROWS], *depth = &p->axes[STK_DEPTH];
  int64_t step_bytes = depth->strides[STK_LHS][depth->rank - 1] * (int64_t)stk_dtype_size(p->dtype);
  return rows->strides[STK_LHS][rows->rank - 1] == 1 && rows->dims[rows->rank - 1] % 16 == 0 &&
         step_bytes && step_bytes % PAGE == 0;
}

static void choose_blocks(const stk_product_kernels *kernels, stk_product_step *p) {
  enum { RHS_BLOCK_BYTES = 256 << 10, BLOCK_DEPTH = 256, LANE_DEPTH = 64 };
  enum { WIDE_VECTOR = 16 }; /* CPUs with such vectors have larger and faster level 2 caches */
  int64_t depth = p->axes[STK_DEPTH].size;
  int64_t scale = kernels->lanes >= WIDE_VECTOR ? 2 : 1;
  int64_t most = p->form == STK_RHS_BY_LANE ? LANE_DEPTH : scale * BLOCK_DEPTH;
  /* Blocks of equal depth, whole vectors long so that a transposing pack has no tail. */
  int64_t blocks = stk_max(1, (depth + most / 2) / most);
  p->block_depth = stk_min(depth, stk_round_up(stk_ceil_div(depth, blocks), kernels->lanes));
  int64_t panel_bytes = p->block_depth * kernels->panel_width * (int64_t)stk_dtype_size(p->dtype);
  p->block_cols = stk_min(stk_max(1, scale * RHS_BLOCK_BYTES / panel_bytes) * kernels->panel_width,
                          stk_round_up(p->axes[STK_COLS].size, kernels->panel_width));
}

static void pack_before(stk_lowering *l, stk_product_step *p) {
  int64_t cols = stk_round_up(p->axes[STK_COLS].size, l->kernels->product[p->dtype]->lanes);
  stk_product_step *pack = stk_arena_copy(l->arena, p, 1, sizeof *p);
  pack->buffers[STK_OUT] = stk_new_buffer(l->draft, p->dtype, cols * p->axes[STK_DEPTH].size);
  stk_emit(l, (stk_step){.kind = STK_STEP_PACK, .product = pack});
  p->buffers[STK_RHS] = pack->buffers[STK_OUT];
  p->offsets[STK_RHS] = 0;
}

static bool gather_all_axes(const stk_product_sum *sum, stk_product_step *p) {
  memcpy(p->buffers, sum->buffers, sizeof p->buffers);
  memcpy(p->offsets, sum->offsets, sizeof p->offsets);
  for (stk_axis_role role = STK_BATCH; role <= STK_DEPTH; role++)
    if (!gather_axes(sum, role, &p->axes[role])) return false;
  return true;
}

bool stk_columns_are_few(const stk_lowering *l, stk_dtype dtype, int64_t cols) {
  return l->kernels->product[dtype] && 2 * cols < l->kernels->product[dtype]->lanes;
}

/* Columns that would leave most of a vector empty, as in a model's last layer. */
static bool emit_by_depth(stk_lowering *l, const stk_product_sum *sum, stk_product_step *p) {
  enum { FEWEST_VECTORS = 4, FEWEST_ROWS = 16, FEWEST_ELEMENTS = 16384 };
  const stk_axes *rows = &p->axes[STK_ROWS], *depth = &p->axes[STK_DEPTH];
  stk_axes *cols = &p->axes[STK_COLS];
  if (!gather_all_axes(sum, p) || !stk_columns_are_few(l, p->dtype, cols->size)) return false;
  int64_t lanes = l->kernels->product[p->dtype]->lanes;
  if (p->axes[STK_BATCH].size > 1 || cols->rank > 1 || cols->strides[STK_OUT][0] > 1 ||
      depth->strides[STK_LHS][depth->rank - 1] != 1 || depth->dims[depth->rank - 1] % lanes ||
      depth->size < FEWEST_VECTORS * lanes || rows->size < FEWEST_ROWS ||
      rows->size < FEWEST_ELEMENTS / depth->size)
    return false;
  int64_t dims[STK_LOOP_RANK + 1] = {cols->size};
  int64_t strides[STK_LOOP_RANK + 1] = {cols->strides[STK_RHS][0]};
  memcpy(dims + 1, depth->dims, sizeof depth->dims);
  memcpy(strides + 1, depth->strides[STK_RHS], sizeof depth->dims);
  p->buffers[STK_RHS] =
      stk_dense(l, stk_expr_strided(l->arena, sum->buffers[STK_RHS], sum->offsets[STK_RHS],
                                    depth->rank + 1, dims, strides));
  if (!p->buffers[STK_RHS]) return false;
  p->offsets[STK_RHS] = 0;
  cols->strides[STK_RHS][0] = depth->size;
  stk_dense_strides(depth->dims, depth->rank, p->axes[STK_DEPTH].strides[STK_RHS]);
  p->split = STK_ROWS;
  p->form = STK_RHS_BY_DEPTH;
  stk_emit(l, (stk_step){.kind = STK_STEP_PRODUCT, .product = p});
  return true;
}

bool stk_emit_product(stk_lowering *l, const stk_product_sum *given) {
  enum { TINY_PRODUCT = 128, SMALL_MATRIX = 4096 };
  stk_product_sum sum = *given;
  stk_product_step *p = STK_NEW(l->arena, stk_product_step, 1);
  p->dtype = sum.buffers[STK_OUT]->dtype;
  const stk_product_kernels *kernels = l->kernels->product[p->dtype];
  for (int turn = 0; turn < 2; turn++, swap_operands(&sum))
    if (emit_by_depth(l, &sum, p)) return true;
  bool by_lane = false;
  if (!kernels || !choose_columns(&sum, &by_lane)) return emit_as_loop(l, given);
  if (!gather_all_axes(&sum, p)) return false;
  bool small = p->axes[STK_COLS].size <= SMALL_MATRIX / p->axes[STK_DEPTH].size &&
               p->axes[STK_BATCH].size == 1;
  bool one_row =
      p->axes[STK_ROWS].size == 1 && !by_lane && (small || !rhs_is_usable_in_place(p, kernels));
  int64_t outputs = p->axes[STK_BATCH].size * p->axes[STK_ROWS].size * p->axes[STK_COLS].size;
  bool tiny = outputs <= TINY_PRODUCT / p->axes[STK_DEPTH].size;
  if (one_row || tiny || p->axes[STK_DEPTH].size == 1) return emit_as_loop(l, given);

  p->split = choose_split(l, p);
  p->form = by_lane ? STK_RHS_BY_LANE : choose_form(l, p);
  p->packs_lhs = !by_lane && lhs_needs_packing(p);
  choose_blocks(kernels, p);
  if (p->form == STK_RHS_PACKED_BEFORE) pack_before(l, p);
  stk_emit(l, (stk_step){.kind = STK_STEP_PRODUCT, .product = p});
  return true;
}
