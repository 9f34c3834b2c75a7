/* The factorisations that take a fixed number of steps, and the solves. */
#include <float.h>

#include "runtime/reference/linalg/matrices.h"
#include "runtime/reference/scalar.h"

static stk_lapack_int size_from_end(stk_shape shape, int axis) {
  return shape.dims[shape.rank - axis];
}

static stk_status cholesky(stk_matrices *job) {
  bool lower = stk_node_int(job->node, STK_ATTR_LOWER);
  char *a = stk_matrices_in_place(job, 0, 0);
  STK_TRY(STK_LAPACK(job, "potrf", lower ? "L" : "U", &job->n, a, &job->lda, &job->info));
  size_t size = stk_dtype_size(job->dtype), n = (size_t)job->n;
  for (size_t column = 0; column < n; column++)
    memset(a + (column * n + (lower ? 0 : column + 1)) * size, 0,
           (lower ? column : n - column - 1) * size);
  return STK_OK;
}

static stk_status triangular_solve(stk_matrices *job) {
  static const char *const transposes[] = {
      [STK_NO_TRANSPOSE] = "N", [STK_TRANSPOSE] = "T", [STK_ADJOINT] = "C"};
  static const float single_one[2] = {1, 0};
  static const double double_one[2] = {1, 0};
  const stk_node *node = job->node;
  const void *one = stk_real_dtype(job->dtype) == STK_F32 ? (const void *)single_one : double_one;
  stk_lapack_int rows = size_from_end(node->results[0].shape, 2);
  stk_lapack_int columns = size_from_end(node->results[0].shape, 1);
  void *b = stk_matrices_in_place(job, 1, 0);
  return STK_LAPACK(job, "trsm", stk_node_int(node, STK_ATTR_LEFT_SIDE) ? "L" : "R",
                    stk_node_int(node, STK_ATTR_LOWER) ? "L" : "U",
                    transposes[stk_node_int(node, STK_ATTR_TRANSPOSE_A)],
                    stk_node_int(node, STK_ATTR_UNIT_DIAGONAL) ? "U" : "N", &rows, &columns, one,
                    job->in[0], &job->lda, b, &rows);
}

static stk_status qr(stk_matrices *job) {
  void *a = stk_matrices_in_place(job, 0, 0);
  return STK_LAPACK(job, "geqrf", &job->m, &job->n, a, &job->lda, job->out[1], &job->work,
                    &job->work_size, &job->info);
}

static stk_status pivoted_qr(stk_matrices *job) {
  void *a = stk_matrices_in_place(job, 0, 0), *pivots = stk_matrices_integers(job, job->n);
  void *real_work = job->is_complex ? stk_matrices_temporary(job, job->n) : NULL;
  if (pivots) stk_convert_elements(STK_I32, job->in[1], job->integers, pivots, job->n);
  STK_TRY(STK_LAPACK(job, "geqp3", &job->m, &job->n, a, &job->lda, pivots, job->out[2], &job->work,
                     &job->work_size, real_work, &job->info));
  stk_convert_elements(job->integers, pivots, STK_I32, job->out[1], job->n);
  return STK_OK;
}

static stk_status reflectors(stk_matrices *job) {
  stk_lapack_int count = size_from_end(job->node->operands[1]->shape, 1);
  void *a = stk_matrices_in_place(job, 0, 0);
  return STK_LAPACK(job, "orgqr/ungqr", &job->m, &job->n, &count, a, &job->lda, job->in[1],
                    &job->work, &job->work_size, &job->info);
}

/* A singular matrix has its factors too. The pivots count from 0. */
static stk_status lu(stk_matrices *job) {
  int32_t *pivots = job->out[1], *permutation = job->out[2];
  void *a = stk_matrices_in_place(job, 0, 0), *found = stk_matrices_integers(job, job->k);
  STK_TRY(STK_LAPACK(job, "getrf", &job->m, &job->n, a, &job->lda, found, &job->info));
  stk_convert_elements(job->integers, found, STK_I32, pivots, job->k);
  job->info = (int32_t)job->info < 0;
  for (int i = 0; i < job->m; i++) permutation[i] = i;
  for (int i = 0; i < job->k; i++) {
    pivots[i] = (int32_t)stk_clamp(pivots[i] - 1, 0, job->m - 1);
    int32_t moved = permutation[i];
    permutation[i] = permutation[pivots[i]];
    permutation[pivots[i]] = moved;
  }
  return STK_OK;
}

static stk_status hessenberg(stk_matrices *job) {
  stk_lapack_int first = 1;
  void *a = stk_matrices_in_place(job, 0, 0);
  return STK_LAPACK(job, "gehrd", &job->n, &first, &job->n, a, &job->lda, job->out[1], &job->work,
                    &job->work_size, &job->info);
}

static stk_status tridiagonal(stk_matrices *job) {
  void *a = stk_matrices_in_place(job, 0, 0);
  return STK_LAPACK(job, "sytrd/hetrd", stk_target_has_option(job->node, "lower") ? "L" : "U",
                    &job->n, a, &job->lda, job->out[1], job->out[2], job->out[3], &job->work,
                    &job->work_size, &job->info);
}

static double complex element_of(const stk_matrices *job, const void *vector, int64_t at) {
  stk_scalar x = stk_scalar_load(job->dtype, vector, at);
  return job->is_complex ? x.c : x.f;
}

/* Raises each pivot that is below the rounding error of U, given as its three diagonals. */
static void perturb_pivots(const stk_matrices *job, void *const upper[3]) {
  double largest = 0;
  for (int diagonal = 0; diagonal < 3; diagonal++)
    for (int i = 0; i < job->m - diagonal; i++)
      largest = fmax(largest, cabs(element_of(job, upper[diagonal], i)));
  double epsilon = stk_real_dtype(job->dtype) == STK_F32 ? FLT_EPSILON : DBL_EPSILON;
  double least = epsilon * (largest > 0 ? largest : 1);
  for (int i = 0; i < job->m; i++) {
    double complex pivot = element_of(job, upper[0], i);
    if (cabs(pivot) < least)
      stk_scalar_store(job->dtype, upper[0], i, (stk_scalar){.c = copysign(least, creal(pivot))});
  }
}

static stk_status tridiagonal_solve(stk_matrices *job) {
  void *lower =
      (char *)job->in[1] + stk_dtype_size(job->dtype); /* the first is outside the matrix */
  void *upper[3] = {job->in[2], job->in[3], stk_matrices_temporary(job, job->m)};
  void *pivots = stk_matrices_integers(job, job->m);
  STK_TRY(
      STK_LAPACK(job, "gttrf", &job->m, lower, upper[0], upper[1], upper[2], pivots, &job->info));
  if (stk_target_has_option(job->node, "perturb"))
    perturb_pivots(job, upper);
  else if (job->info)
    return STK_OK;
  void *b = stk_matrices_in_place(job, 0, 0);
  return STK_LAPACK(job, "gttrs", "N", &job->m, &job->n, lower, upper[0], upper[1], upper[2],
                    pivots, b, &job->lda, &job->info);
}

stk_status stk_eval_cholesky(const stk_evaluation *eval) {
  return stk_for_each_matrix(eval, cholesky);
}
stk_status stk_eval_triangular_solve(const stk_evaluation *eval) {
  return stk_for_each_matrix(eval, triangular_solve);
}
stk_status stk_eval_qr(const stk_evaluation *eval) { return stk_for_each_matrix(eval, qr); }
stk_status stk_eval_pivoted_qr(const stk_evaluation *eval) {
  return stk_for_each_matrix(eval, pivoted_qr);
}
stk_status stk_eval_reflectors(const stk_evaluation *eval) {
  return stk_for_each_matrix(eval, reflectors);
}
stk_status stk_eval_lu(const stk_evaluation *eval) { return stk_for_each_matrix(eval, lu); }
stk_status stk_eval_hessenberg(const stk_evaluation *eval) {
  return stk_for_each_matrix(eval, hessenberg);
}
stk_status stk_eval_tridiagonal(const stk_evaluation *eval) {
  return stk_for_each_matrix(eval, tridiagonal);
}
stk_status stk_eval_tridiagonal_solve(const stk_evaluation *eval) {
  return stk_for_each_matrix(eval, tridiagonal_solve);
}
