/* Factorisations and triangular solves of matrices that are too small to pay for a call of LAPACK.
 */
#include "compiler/lower/lowering.h"

/* A step with a job that the caller fills in; NULL if the matrices are not small. */
static stk_matrices_step *new_step(stk_lowering *l, int64_t cols) {
  enum { FEWEST_LANES = 4, LITTLE_WORK = 1024 };
  stk_shape shape = l->node->operands[0]->shape;
  int64_t n = shape.dims[shape.rank - 1], batch = stk_product(shape.dims, shape.rank - 2);
  if (stk_dtype_kind_of(shape.dtype) != STK_KIND_FLOAT ||
      !l->kernels->matrices[stk_widened(shape.dtype)] || n != shape.dims[shape.rank - 2] ||
      n > STK_SMALL_MATRIX_SIDE || (batch < FEWEST_LANES && n + cols > LITTLE_WORK / (n * n)))
    return NULL;
  stk_matrices_step *s = STK_NEW(l->arena, stk_matrices_step, 1);
  *s = (stk_matrices_step){.batch = batch, .matrices = {.n = n, .cols = cols, .a = {n, 1}}};
  return s;
}

static stk_expr emit(stk_lowering *l, stk_matrices_step *s) {
  const stk_node *node = l->node;
  for (int i = 0; i < node->operand_count; i++) {
    stk_term x = stk_operand(l, i);
    s->buffers[s->count++] = stk_dense(l, stk_convert(l, x.expr, stk_widened(x.shape.dtype)));
  }
  s->input_count = s->count;
  stk_expr last = NULL;
  for (int i = 0; i < node->result_count; i++) {
    stk_shape shape = node->results[i].shape;
    stk_buffer *result = s->buffers[s->count++] =
        stk_new_buffer(l->draft, stk_widened(shape.dtype), stk_shape_elements(shape));
    last = l->values[node->results[i].id].expr =
        stk_convert(l, stk_expr_buffer(l->arena, result), shape.dtype);
  }
  stk_emit(l, (stk_step){.kind = STK_STEP_MATRICES, .matrices = s});
  return last;
}

stk_expr stk_lower_cholesky(stk_lowering *l) {
  stk_matrices_step *s = new_step(l, 0);
  if (!s) return NULL;
  s->matrices.job = STK_CHOLESKY;
  if (!stk_node_int(l->node, STK_ATTR_LOWER)) s->matrices.a = (stk_strides2){1, s->matrices.n};
  return emit(l, s);
}

stk_expr stk_lower_custom_call(stk_lowering *l) {
  const char *target = (const char *)stk_node_bytes(l->node, STK_ATTR_CALL_TARGET_NAME).data;
  stk_matrices_step *s = strcmp(target, "LuDecomposition") == 0 ? new_step(l, 0) : NULL;
  if (!s) return NULL;
  s->matrices.job = STK_LU;
  return emit(l, s);
}

/* A solve from the right is the transpose of one from the left, and an upper triangle is a lower
 * one read backwards. */
stk_expr stk_lower_triangular_solve(stk_lowering *l) {
  const stk_node *node = l->node;
  stk_shape b = node->results[0].shape;
  bool left = stk_node_int(node, STK_ATTR_LEFT_SIDE);
  stk_matrices_step *s = new_step(l, b.dims[b.rank - (left ? 1 : 2)]);
  if (!s) return NULL;
  stk_small_matrices *m = &s->matrices;
  m->job = STK_TRIANGULAR_SOLVE;
  m->unit_diagonal = stk_node_int(node, STK_ATTR_UNIT_DIAGONAL);
  m->b = left ? (stk_strides2){m->cols, 1} : (stk_strides2){1, m->n};
  bool transposed = (stk_node_int(node, STK_ATTR_TRANSPOSE_A) != STK_NO_TRANSPOSE) == left;
  if (transposed) m->a = (stk_strides2){1, m->n};
  if ((stk_node_int(node, STK_ATTR_LOWER) != 0) == transposed) {
    m->a_start = m->n * m->n - 1;
    m->b_start = (m->n - 1) * m->b.row;
    m->a = (stk_strides2){-m->a.row, -m->a.col};
    m->b.row = -m->b.row;
  }
  return emit(l, s);
}
