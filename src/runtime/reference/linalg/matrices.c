#include "runtime/reference/linalg/matrices.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "runtime/reference/scalar.h"
#include "runtime/reference/walk.h"

/* One item of an operand or a result. A vector is a single column. */
typedef struct {
  stk_dtype stored, working;
  int64_t rows, columns;
} matrix_type;

static stk_dtype working_dtype(stk_dtype dtype) {
  return stk_dtype_kind_of(dtype) == STK_KIND_FLOAT && dtype != STK_F64 ? STK_F32 : dtype;
}

static matrix_type type_of(const stk_evaluation *eval, stk_shape shape) {
  int batch_rank = stk_operand_shape(eval, 0).rank - 2;
  return (matrix_type){shape.dtype, working_dtype(shape.dtype), shape.dims[batch_rank],
                       shape.rank > batch_rank + 1 ? shape.dims[batch_rank + 1] : 1};
}

static int64_t bytes_of(matrix_type type, stk_dtype dtype) {
  return type.rows * type.columns * (int64_t)stk_dtype_size(dtype);
}

static void *reserve(stk_matrices *job, stk_temporary *memory, int64_t bytes) {
  if (!memory->data || memory->bytes < (size_t)bytes) {
    stk_free(memory->data);
    *memory = (stk_temporary){stk_malloc_aligned((size_t)bytes), (size_t)bytes};
  }
  job->out_of_memory |= !memory->data;
  return memory->data;
}

void *stk_matrices_temporary(stk_matrices *job, int64_t count) {
  return reserve(job, &job->temporaries[job->temporary_count++],
                 stk_max(count, 1) * (int64_t)stk_dtype_size(job->dtype));
}

void *stk_matrices_integers(stk_matrices *job, int64_t count) {
  return reserve(job, &job->temporaries[job->temporary_count++],
                 stk_max(count, 1) * (int64_t)stk_dtype_size(job->integers));
}

void *stk_matrices_in_place(stk_matrices *job, int operand, int result) {
  void *filled = job->in[operand];
  job->in[operand] = job->out[result];
  job->out[result] = filled;
  return filled;
}

static stk_status invoke(stk_matrices *job, const char *routine, const void *const *args, int count,
                         void *work) {
  const void *given[STK_LAPACK_MOST_ARGS];
  int kept = 0;
  for (int i = 0; i < count; i++)
    if (args[i]) given[kept++] = args[i] == &job->work ? work : args[i];
  return job->out_of_memory ? stk_out_of_memory() : stk_lapack_call(routine, given, kept);
}

stk_status stk_matrices_call(stk_matrices *job, const char *names, const void *const *args,
                             int count) {
  static const char letters[STK_DTYPE_COUNT] = {
      [STK_F32] = 's', [STK_F64] = 'd', [STK_C64] = 'c', [STK_C128] = 'z'};
  if (job->is_complex && strchr(names, '/')) names = strchr(names, '/') + 1;
  char routine[16];
  snprintf(routine, sizeof routine, "%c%.*s", letters[job->dtype], (int)strcspn(names, "/"), names);
  bool needs_work = false;
  for (int i = 0; i < count; i++) needs_work |= args[i] == &job->work;
  if (needs_work && !job->workspace.data) {
    stk_scalar answer = {.c = 0};
    job->work_size = -1;
    STK_TRY(invoke(job, routine, args, count, &answer));
    /* In single precision the answer may have been rounded down. */
    double size = stk_scalar_load(stk_real_dtype(job->dtype), &answer, 0).f * (1 + 0x1p-22) + 1;
    if (!(size >= 1 && size < INT_MAX))
      return stk_fail(STK_INVALID_ARGUMENT, "the matrix is too large for LAPACK's %s", routine);
    job->work_size = (stk_lapack_int)size;
    reserve(job, &job->workspace, job->work_size * (int64_t)stk_dtype_size(job->dtype));
  }
  return invoke(job, routine, args, count, job->workspace.data);
}

static void transpose(stk_dtype dtype, int64_t rows, int64_t columns, const void *source,
                      void *target) {
  stk_transpose((stk_shape){dtype, 2, (int64_t[]){rows, columns}}, source, (int64_t[]){1, 0},
                target);
}

/* `staging` has room for any of the matrices. */
static void load(matrix_type type, const char *tensor, int64_t item, void *staging, void *target) {
  if (!type.rows || !type.columns) return;
  const void *source = tensor + item * bytes_of(type, type.stored);
  bool converts = type.stored != type.working;
  if (converts)
    stk_convert_elements(type.stored, source, type.working, staging, type.rows * type.columns);
  transpose(type.working, type.rows, type.columns, converts ? staging : source, target);
}

static void store(matrix_type type, void *source, bool failed, void *staging, char *tensor,
                  int64_t item) {
  int64_t count = type.rows * type.columns;
  if (!count) return;
  for (int64_t i = 0; failed && type.working != STK_I32 && i < count; i++)
    stk_scalar_store(type.working, source, i, (stk_scalar){.c = stk_complex(NAN, NAN)});
  void *target = tensor + item * bytes_of(type, type.stored);
  bool converts = type.stored != type.working;
  transpose(type.working, type.columns, type.rows, source, converts ? staging : target);
  if (converts) stk_convert_elements(type.working, staging, type.stored, target, count);
}

static stk_status run_item(const stk_evaluation *eval, stk_status (*routine)(stk_matrices *job),
                           stk_matrices *job, int64_t item, void *staging) {
  for (int i = 0; i < eval->node->operand_count; i++)
    load(type_of(eval, stk_operand_shape(eval, i)), eval->operands[i], item, staging, job->in[i]);
  job->info = 0;
  job->temporary_count = 0;
  STK_TRY(routine(job));
  for (int i = 0; i < eval->node->result_count; i++)
    store(type_of(eval, stk_result_shape(eval, i)), job->out[i], job->info != 0, staging,
          eval->results[i], item);
  return stk_evaluation_progress(eval, job->m * job->n * job->k / 16);
}

static stk_status allocate_matrices(const stk_evaluation *eval, stk_matrices *job, void **staging) {
  int operands = eval->node->operand_count;
  int64_t staged = 0;
  for (int i = 0; i < operands + eval->node->result_count; i++) {
    stk_shape shape =
        i < operands ? stk_operand_shape(eval, i) : stk_result_shape(eval, i - operands);
    matrix_type type = type_of(eval, shape);
    if (stk_max(type.rows, 1) * stk_max(type.columns, 1) > INT_MAX)
      return stk_fail(STK_INVALID_ARGUMENT, "%s is too large for LAPACK",
                      stk_shape_format(shape).text);
    void **matrix = i < operands ? &job->in[i] : &job->out[i - operands];
    *matrix = stk_malloc_aligned((size_t)bytes_of(type, type.working));
    if (!*matrix) return stk_out_of_memory();
    if (type.stored != type.working) staged = stk_max(staged, bytes_of(type, type.working));
  }
  *staging = stk_malloc((size_t)staged);
  return *staging ? STK_OK : stk_out_of_memory();
}

stk_status stk_for_each_matrix(const stk_evaluation *eval,
                               stk_status (*routine)(stk_matrices *job)) {
  stk_shape shape = stk_operand_shape(eval, 0);
  matrix_type first = type_of(eval, shape);
  stk_matrices job = {.node = eval->node,
                      .dtype = first.working,
                      .is_complex = stk_dtype_kind_of(shape.dtype) == STK_KIND_COMPLEX,
                      .m = first.rows,
                      .n = first.columns,
                      .k = stk_min(first.rows, first.columns),
                      .lda = stk_max(first.rows, 1)};
  STK_TRY(stk_lapack_integers(&job.integers));
  void *staging = NULL;
  stk_status status = allocate_matrices(eval, &job, &staging);
  for (int64_t item = 0, items = stk_product(shape.dims, shape.rank - 2); item < items && !status;
       item++)
    status = run_item(eval, routine, &job, item, staging);
  for (int i = 0; i < STK_MOST_MATRIX_OPERANDS; i++) stk_free(job.in[i]);
  for (int i = 0; i < STK_MOST_MATRIX_RESULTS; i++) stk_free(job.out[i]);
  for (int i = 0; i < STK_MATRIX_TEMPORARIES; i++) stk_free(job.temporaries[i].data);
  stk_free(job.workspace.data);
  stk_free(staging);
  return status;
}
