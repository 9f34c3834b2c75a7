/* LAPACK, which is loaded when a program first needs it. */
#ifndef STK_RUNTIME_REFERENCE_LINALG_LAPACK_H
#define STK_RUNTIME_REFERENCE_LINALG_LAPACK_H

#include "base/dtype.h"
#include "base/status.h"

/* A library to try before the system's. It has no effect once one is loaded. */
stk_status stk_lapack_prefer(const char *path);

/* A library has integers of 32 or 64 bits. On a little-endian machine this serves for either, as
 * long as one that is to be written starts as 0. */
typedef int64_t stk_lapack_int;

/* The type of the library's arrays of integers. */
stk_status stk_lapack_integers(stk_dtype *out);

enum { STK_LAPACK_MOST_ARGS = 16 };

/* Calls a routine such as "dgetrf". Fortran takes each argument by its address; the text ones must
 * be one letter long. */
stk_status stk_lapack_call(const char *routine, const void *const *args, int count);

#endif
