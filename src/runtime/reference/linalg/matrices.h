/* Runs a LAPACK routine over a batch. It sees one item at a time, with matrices in column-major
 * order and narrow floats widened to float32. */
#ifndef STK_RUNTIME_REFERENCE_LINALG_MATRICES_H
#define STK_RUNTIME_REFERENCE_LINALG_MATRICES_H

#include "base/util.h"
#include "runtime/reference/evaluation.h"
#include "runtime/reference/linalg/lapack.h"

enum { STK_MOST_MATRIX_OPERANDS = 4, STK_MOST_MATRIX_RESULTS = 4, STK_MATRIX_TEMPORARIES = 5 };

typedef struct {
  void *data;
  size_t bytes;
} stk_temporary;

typedef struct {
  const stk_node *node;
  stk_dtype dtype, integers; /* of LAPACK's arrays */
  bool is_complex;
  stk_lapack_int m, n, k; /* the first operand's rows and columns, and the lesser */
  stk_lapack_int lda;     /* its column stride, which LAPACK wants positive */
  void *in[STK_MOST_MATRIX_OPERANDS];
  void *out[STK_MOST_MATRIX_RESULTS];
  stk_lapack_int info; /* if it is left other than 0, the item's floats become NaN */
  /* A routine names these among its arguments: see stk_matrices_call. */
  char work;
  stk_lapack_int work_size;
  stk_temporary workspace, temporaries[STK_MATRIX_TEMPORARIES];
  int temporary_count;
  bool out_of_memory;
} stk_matrices;

stk_status stk_for_each_matrix(const stk_evaluation *eval,
                               stk_status (*routine)(stk_matrices *job));

/* Moves an operand to a result of its size, for a routine that works in place, and returns that. */
void *stk_matrices_in_place(stk_matrices *job, int operand, int result);

/* Room for `count` elements of the job's type, until the next item. If memory runs out, the next
 * call fails. */
void *stk_matrices_temporary(stk_matrices *job, int64_t count);

/* The same for integers. */
void *stk_matrices_integers(stk_matrices *job, int64_t count);

/* Calls the routine for the job's type. `names` lacks the type's letter, and is "real/complex" if
 * the two differ. A NULL argument is left out. If &job->work is an argument, the routine is asked
 * how much workspace it wants, and then given it there. */
stk_status stk_matrices_call(stk_matrices *job, const char *names, const void *const *args,
                             int count);

#define STK_LAPACK(job, names, ...)                            \
  stk_matrices_call(job, names, (const void *[]){__VA_ARGS__}, \
                    (int)STK_COUNT_OF(((const void *[]){__VA_ARGS__})))

#endif
