/* Eigenvalues and singular values. LAPACK may loop for ever or stop the process on a matrix that is
 * not finite, so such a matrix gets NaNs without a call. */
#include <math.h>

#include "runtime/reference/linalg/matrices.h"
#include "runtime/reference/scalar.h"

/* Beyond this, the sizes of workspaces overflow LAPACK's 32-bit integers. */
enum { MOST_VECTORS = 16384 };

typedef enum { WHOLE, LOWER, UPPER } matrix_part;

static bool refuses_infinite(stk_matrices *job, matrix_part part) {
  int64_t parts = job->is_complex ? 2 : 1;
  for (int64_t column = 0; column < job->n; column++) {
    int64_t first = column * job->m + (part == LOWER ? column : 0);
    int64_t end = column * job->m + (part == UPPER ? column + 1 : job->m);
    for (int64_t at = first * parts; at < end * parts; at++)
      job->info |= !isfinite(stk_scalar_load(stk_real_dtype(job->dtype), job->in[0], at).f);
  }
  return job->info;
}

static stk_status too_many_vectors(void) {
  return stk_fail(STK_INVALID_ARGUMENT, "LAPACK cannot find more than %d vectors", MOST_VECTORS);
}

/* The options are XLA's: "lower,sort,iterations,tolerance". The values always come sorted. */
static stk_status eigh(stk_matrices *job) {
  bool lower = *stk_node_bytes(job->node, STK_ATTR_BACKEND_CONFIG).data != '0';
  if (job->n > MOST_VECTORS) return too_many_vectors();
  if (refuses_infinite(job, lower ? LOWER : UPPER)) return STK_OK;
  stk_lapack_int n = job->n, real_size = 1 + 5 * n + 2 * n * n, integer_size = 3 + 5 * n;
  void *a = stk_matrices_in_place(job, 0, 0);
  void *real_work = job->is_complex ? stk_matrices_temporary(job, real_size / 2 + 1) : NULL;
  void *integer_work = stk_matrices_integers(job, integer_size);
  return STK_LAPACK(job, "syevd/heevd", "V", lower ? "L" : "U", &n, a, &job->lda, job->out[1],
                    &job->work, &job->work_size, real_work, real_work ? &real_size : NULL,
                    integer_work, &integer_size, &job->info);
}

static void set_identity(const stk_matrices *job, void *matrix, int64_t size) {
  for (int64_t at = 0; at < size * size; at++)
    stk_scalar_store(job->dtype, matrix, at, (stk_scalar){.c = at % (size + 1) == 0});
}

static stk_status svd(stk_matrices *job) {
  bool vectors = job->node->result_count > 1;
  bool full = vectors && stk_target_has_option(job->node, "full");
  int64_t k = job->k, longer = stk_max(job->m, job->n);
  if (full && !k) set_identity(job, job->out[job->m ? 1 : 2], longer);
  if (vectors && k > MOST_VECTORS) return too_many_vectors();
  if (!k || refuses_infinite(job, WHOLE)) return STK_OK;
  const char *mode = full ? "A" : vectors ? "S" : "N";
  void *u = job->out[vectors ? 1 : 0], *vt = job->out[vectors ? 2 : 0];
  stk_lapack_int vt_rows = full ? job->n : job->k;
  int64_t real_size = vectors ? k * stk_max(5 * k + 7, 2 * longer + 2 * k + 1) : 7 * k;
  void *real_work = job->is_complex ? stk_matrices_temporary(job, real_size / 2 + 1) : NULL;
  if (stk_target_has_option(job->node, "qr"))
    return STK_LAPACK(job, "gesvd", mode, mode, &job->m, &job->n, job->in[0], &job->lda,
                      job->out[0], u, &job->lda, vt, &vt_rows, &job->work, &job->work_size,
                      real_work, &job->info);
  void *integer_work = stk_matrices_integers(job, 8 * k);
  return STK_LAPACK(job, "gesdd", mode, &job->m, &job->n, job->in[0], &job->lda, job->out[0], u,
                    &job->lda, vt, &vt_rows, &job->work, &job->work_size, real_work, integer_work,
                    &job->info);
}

/* For a real matrix, two conjugate vectors come as a column of real parts and one of imaginary. */
static void unpack_vectors(const stk_matrices *job, const void *imaginary_values,
                           const void *packed, void *vectors) {
  int64_t n = job->n;
  stk_dtype dtype = stk_complex_dtype(job->dtype);
  for (int64_t column = 0; column < n; column++) {
    bool paired = column + 1 < n && stk_scalar_load(job->dtype, imaginary_values, column).f != 0;
    for (int64_t at = column * n; at < (column + 1) * n; at++) {
      double real = stk_scalar_load(job->dtype, packed, at).f;
      double imag = paired ? stk_scalar_load(job->dtype, packed, at + n).f : 0;
      stk_scalar_store(dtype, vectors, at, (stk_scalar){.c = stk_complex(real, imag)});
      if (paired)
        stk_scalar_store(dtype, vectors, at + n, (stk_scalar){.c = stk_complex(real, -imag)});
    }
    column += paired;
  }
}

static stk_status eig(stk_matrices *job) {
  if (refuses_infinite(job, WHOLE)) return STK_OK;
  bool wanted[2] = {stk_target_has_option(job->node, "left"),
                    stk_target_has_option(job->node, "right")};
  const char *left = wanted[0] ? "V" : "N", *right = wanted[1] ? "V" : "N";
  void *vectors[2] = {job->out[wanted[0]], job->out[wanted[0] + wanted[1]]};
  int64_t n = job->n;
  void *real = stk_matrices_temporary(job, n), *imag = stk_matrices_temporary(job, n);
  if (job->is_complex)
    return STK_LAPACK(job, "geev", left, right, &job->n, job->in[0], &job->lda, job->out[0],
                      vectors[0], &job->lda, vectors[1], &job->lda, &job->work, &job->work_size,
                      real, &job->info);
  void *packed[2];
  for (int side = 0; side < 2; side++)
    packed[side] = stk_matrices_temporary(job, wanted[side] * n * n);
  STK_TRY(STK_LAPACK(job, "geev", left, right, &job->n, job->in[0], &job->lda, real, imag,
                     packed[0], &job->lda, packed[1], &job->lda, &job->work, &job->work_size,
                     &job->info));
  for (int64_t i = 0; i < n; i++) {
    stk_scalar value = {.c = stk_complex(stk_scalar_load(job->dtype, real, i).f,
                                         stk_scalar_load(job->dtype, imag, i).f)};
    stk_scalar_store(stk_complex_dtype(job->dtype), job->out[0], i, value);
  }
  for (int side = 0; side < 2; side++)
    if (wanted[side]) unpack_vectors(job, imag, packed[side], vectors[side]);
  return STK_OK;
}

static stk_status schur(stk_matrices *job) {
  if (refuses_infinite(job, WHOLE)) return STK_OK;
  bool vectors = job->node->result_count > 1;
  stk_lapack_int unused = 0; /* stands for the arguments that only sorting needs */
  void *a = stk_matrices_in_place(job, 0, 0);
  void *values = stk_matrices_temporary(job, job->n), *spare = stk_matrices_temporary(job, job->n);
  return STK_LAPACK(job, "gees", vectors ? "V" : "N", "N", &unused, &job->n, a, &job->lda, &unused,
                    values, job->is_complex ? NULL : spare, job->out[vectors], &job->lda,
                    &job->work, &job->work_size, job->is_complex ? spare : NULL, &unused,
                    &job->info);
}

stk_status stk_eval_eigh(const stk_evaluation *eval) { return stk_for_each_matrix(eval, eigh); }
stk_status stk_eval_svd(const stk_evaluation *eval) { return stk_for_each_matrix(eval, svd); }
stk_status stk_eval_eig(const stk_evaluation *eval) { return stk_for_each_matrix(eval, eig); }
stk_status stk_eval_schur(const stk_evaluation *eval) { return stk_for_each_matrix(eval, schur); }
