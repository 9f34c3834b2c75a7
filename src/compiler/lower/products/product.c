/* A sum of products as a step: which operand is broadcast, and which kind of kernel can do it. The
 * scheduler later chooses its split, its packing and its blocks. */
#include <stdlib.h>

#include "compiler/lower/lowering.h"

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

/* For 64-bit integers, and for shapes that would leave most of the kernel's registers empty. */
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
  for (int side = STK_LHS; side <= STK_RHS; side++)
    terms[side] = stk_as_summed(l, sum, side, terms[side]);
  stk_expr products = stk_apply(l, STK_OP_MULTIPLY, terms[STK_LHS], terms[STK_RHS], NULL);
  return summed ? stk_fold_into(l, STK_OP_ADD, products, terms[STK_OUT])
                : stk_store(l, products, terms[STK_OUT]);
}

static void swap_operands(stk_product_sum *sum) {
  const stk_product_sum before = *sum;
  for (int side = STK_LHS; side <= STK_RHS; side++) {
    sum->buffers[side] = before.buffers[!side];
    sum->offsets[side] = before.offsets[!side];
    sum->rounds[side] = before.rounds[!side];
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
  p->buffers[STK_RHS] = stk_dense(
      l, stk_as_summed(l, sum, STK_RHS,
                       stk_expr_strided(l->arena, sum->buffers[STK_RHS], sum->offsets[STK_RHS],
                                        depth->rank + 1, dims, strides)));
  if (!p->buffers[STK_RHS]) return false;
  p->offsets[STK_RHS] = 0;
  cols->strides[STK_RHS][0] = depth->size;
  stk_dense_strides(depth->dims, depth->rank, p->axes[STK_DEPTH].strides[STK_RHS]);
  p->split = STK_ROWS;
  p->form = STK_RHS_BY_DEPTH;
  stk_choose_product_kernels(l, sum, p);
  stk_emit(l, (stk_step){.kind = STK_STEP_PRODUCT, .product = p});
  return true;
}

/* With few rows the work is to read the right operand, which is fastest in the order of memory. */
static bool suits_by_row(const stk_lowering *l, const stk_product_step *p) {
  enum { FEWEST_VECTORS = 4 };
  const stk_axes *cols = &p->axes[STK_COLS];
  int64_t rows = p->axes[STK_ROWS].size;
  bool large = stk_buffer_bytes(p->buffers[STK_RHS]) > l->draft->compiler->machine.cache_bytes / 2;
  return cols->rank == 1 && cols->strides[STK_RHS][0] == 1 &&
         cols->size >= (int64_t)FEWEST_VECTORS * l->kernels->product[p->dtype]->lanes &&
         (rows == 1 || (rows <= STK_MOST_STREAMED_ROWS && large));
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
  bool by_row = !by_lane && suits_by_row(l, p);
  bool one_row = p->axes[STK_ROWS].size == 1 && !by_lane && (small || !by_row);
  int64_t outputs =
      (by_lane ? p->axes[STK_BATCH].size : 1) * p->axes[STK_ROWS].size * p->axes[STK_COLS].size;
  bool tiny = outputs <= TINY_PRODUCT / p->axes[STK_DEPTH].size;
  if (one_row || tiny || p->axes[STK_DEPTH].size == 1) return emit_as_loop(l, given);

  p->form = by_lane ? STK_RHS_BY_LANE : by_row ? STK_RHS_BY_ROW : STK_RHS_PACKED_IN_STEP;
  stk_choose_product_kernels(l, &sum, p);
  stk_emit(l, (stk_step){.kind = STK_STEP_PRODUCT, .product = p});
  return true;
}
