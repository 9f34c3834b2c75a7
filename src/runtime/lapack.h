/* LAPACK, which is loaded when a program first needs it. */
#ifndef STK_RUNTIME_LAPACK_H
#define STK_RUNTIME_LAPACK_H

#include "base/status.h"

/* A library with 32-bit integers to try before the system's. It has no effect once one is loaded.
 */
stk_status stk_lapack_prefer(const char *path);

enum { STK_LAPACK_MOST_ARGS = 16 };

/* Calls a routine such as "dgetrf". Fortran takes each argument by its address; the text ones must
 * be one letter long. */
stk_status stk_lapack_call(const char *routine, const void *const *args, int count);

#endif
