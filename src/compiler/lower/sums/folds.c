/* Reductions of expressions. A float's error grows with the number of additions made to one total,
 * so a long sum is taken in pieces, whose totals are then summed in the same way. */
#include "compiler/lower/lowering.h"

/* Additions to one total. Each piece has a cost, which matters only on the full data. */
typedef struct {
  int64_t fewest, most;
} chain_limits;
static const chain_limits on_data = {96, 384}, on_totals = {16, 64};

/* A sum, on the axes of its loop. */
typedef struct {
  stk_term term;
  int order[STK_LOOP_RANK];
  bool reduced[STK_LOOP_RANK];
} long_sum;

/* The piece that leaves their number the most factors of two, as neighbouring steps are cut by
 * those; 0 if none divides the size. */
static int64_t choose_piece(int64_t size, int64_t fewest, int64_t most) {
  int64_t best = 0;
  for (int64_t piece = fewest; piece <= most; piece++)
    if (size % piece == 0 && (!best || (piece & -piece) < (best & -best))) best = piece;
  return best;
}

static stk_expr fold(stk_lowering *l, stk_opcode op, stk_term term, const bool *reduced,
                     chain_limits limits);

static stk_expr fold_range(stk_lowering *l, const long_sum *sum, int axis, int64_t start,
                           int64_t size, chain_limits limits) {
  stk_term part = sum->term;
  int64_t *dims = stk_reshaped(l, &part.shape);
  dims[axis] = size;
  stk_view view = {0};
  view.starts[axis] = start;
  for (int d = 0; d < part.shape.rank; d++) stk_view_add(&view, dims[d], d, 1);
  part.expr = stk_see(l, sum->term, &view);
  return fold(l, STK_OP_ADD, part, sum->reduced, limits);
}

/* Cuts the axis at place `at` in memory. The reduced axes inside it go with each piece. */
static stk_expr fold_pieces(stk_lowering *l, const long_sum *sum, int at, int64_t piece) {
  stk_shape shape = sum->term.shape;
  int axis = sum->order[at];
  int64_t *dims = STK_NEW(l->arena, int64_t, shape.rank + 1);
  bool first[STK_LOOP_RANK + 1] = {0}, second[STK_LOOP_RANK + 1] = {0};
  for (int place = 0; place < shape.rank; place++) {
    int from = sum->order[place], to = from + (from > axis);
    dims[to] = shape.dims[from];
    (place > at ? first : second)[to] = sum->reduced[from];
  }
  dims[axis] /= piece;
  dims[axis + 1] = piece;
  first[axis + 1] = true;
  stk_term term = {sum->term.expr, {shape.dtype, shape.rank + 1, dims}};
  term.expr = fold(l, STK_OP_ADD, term, first, (chain_limits){0, INT64_MAX / 64});
  dims = stk_reshaped(l, &term.shape);
  for (int d = 0; d <= shape.rank; d++) dims[d] = first[d] ? 1 : dims[d];
  return fold(l, STK_OP_ADD, term, second, on_totals);
}

/* NULL if the fold is short enough as it is. `kept` has a 0 for each reduced axis of the loop. */
static stk_expr fold_if_long(stk_lowering *l, stk_opcode op, stk_expr value, const stk_loop *loop,
                             const int64_t *kept, chain_limits limits) {
  stk_dtype dtype = stk_expr_dtype(value);
  if (op != STK_OP_ADD || (dtype != STK_F32 && dtype != STK_F64) || loop->rank == STK_LOOP_RANK)
    return NULL;
  long_sum sum = {.term = {value, {dtype, loop->rank, loop->dims}}};
  stk_memory_order(loop, sum.order);
  for (int d = 0; d < loop->rank; d++) sum.reduced[d] = !kept[d];
  int64_t inside = 1, lanes = 1; /* each lane of a vector has a total of its own */
  for (int at = loop->rank - 1; at >= 0; at--) {
    int axis = sum.order[at];
    int64_t size = loop->dims[axis];
    if (kept[axis]) continue;
    if (at == loop->rank - 1) lanes = stk_min(size, l->kernels->product[dtype]->lanes);
    int64_t most = limits.most * lanes / inside;
    inside *= size;
    if (size <= most) continue;
    int64_t fewest = stk_max(1, most * limits.fewest / limits.most);
    /* A band is cut only between pieces of its first axis, and needs some chunks for each tile. */
    int64_t share = stk_max(size / l->draft->compiler->machine.tiles / 32, on_totals.fewest);
    int64_t piece = choose_piece(size, at ? fewest : stk_min(fewest, share), most);
    if (piece) return fold_pieces(l, &sum, at, piece);
    int64_t whole = size - size % fewest;
    stk_expr totals = fold_range(l, &sum, axis, 0, whole, limits);
    return stk_apply(l, op, totals, fold_range(l, &sum, axis, whole, size - whole, limits), NULL);
  }
  return NULL;
}

static bool can_fold(const stk_lowering *l, stk_opcode op, stk_expr value) {
  return value && op != STK_OP_COUNT && l->kernels->fold[op][stk_expr_dtype(value)].each_row;
}

static stk_expr fold(stk_lowering *l, stk_opcode op, stk_term term, const bool *reduced,
                     chain_limits limits) {
  if (!can_fold(l, op, term.expr)) return NULL;
  /* The position in the result, at each index of the term, tells the two kinds of axes apart. */
  int64_t *dims = stk_reshaped(l, &(stk_shape){.rank = term.shape.rank, .dims = term.shape.dims});
  stk_view view = {0};
  for (int a = 0; a < term.shape.rank; a++) {
    stk_view_add(&view, dims[a], a, !reduced[a]);
    if (reduced[a]) dims[a] = 1;
  }
  stk_shape shape = {STK_I64, term.shape.rank, dims};
  stk_instr index = {.kind = STK_INDEX, .dtype = STK_I64};
  stk_expr positions = stk_expr_flat(l->arena, index, stk_shape_elements(shape));
  int numbers[2];
  stk_loop *loop =
      stk_join_target(l, term.expr, stk_expr_view(l->arena, positions, shape, &view), numbers);
  if (!loop) return NULL;
  if (stk_shape_elements(shape) == stk_loop_elements(loop)) return term.expr;
  const int64_t *kept = loop->instrs.items[numbers[1]].access.strides;
  stk_expr totals = fold_if_long(l, op, term.expr, loop, kept, limits);
  return totals ? totals : stk_write_anywhere(l, op, loop, numbers[0], kept);
}

stk_expr stk_fold(stk_lowering *l, stk_opcode op, stk_term term, const bool *reduced) {
  if (op != STK_OP_ADD || !term.expr || !stk_is_complex(stk_expr_dtype(term.expr)))
    return fold(l, op, term, reduced, on_data);
  stk_parts x = stk_parts_of(l, stk_computed(l, term.expr));
  x.re = fold(l, op, (stk_term){x.re, term.shape}, reduced, on_data);
  x.im = fold(l, op, (stk_term){x.im, term.shape}, reduced, on_data);
  return stk_apply(l, STK_OP_COMPLEX, x.re, x.im, NULL);
}

bool stk_fold_into(stk_lowering *l, stk_opcode op, stk_expr value, stk_expr target) {
  if (!can_fold(l, op, value)) return false;
  int numbers[2];
  const stk_loop *loop = stk_loop_join(l->arena, (stk_expr[]){value, target}, 2, numbers);
  const stk_access *to = loop ? &loop->instrs.items[numbers[1]].access : NULL;
  stk_expr totals = to ? fold_if_long(l, op, value, loop, to->strides, on_data) : NULL;
  if (!totals) return stk_write_into(l, op, value, target);
  int64_t dims[STK_LOOP_RANK];
  for (int d = 0; d < loop->rank; d++) dims[d] = to->strides[d] ? loop->dims[d] : 1;
  return stk_store(
      l, totals, stk_expr_strided(l->arena, to->buffer, to->offset, loop->rank, dims, to->strides));
}
