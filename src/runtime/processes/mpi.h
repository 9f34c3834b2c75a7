/* The little of MPI that we need, from Open MPI or from MPICH and its kin, loaded at first use. One
 * thread at a time may call. */
#ifndef STK_RUNTIME_PROCESSES_MPI_H
#define STK_RUNTIME_PROCESSES_MPI_H

#include <stdbool.h>
#include <stdint.h>

#include "runtime/processes/launch.h"

/* Loads the launcher's library, or the one at `path` unless that is empty, and joins the job. */
stk_status stk_mpi_start(stk_launch launch, const char *path);

/* Whether it has started, and nobody has finalised it. */
bool stk_mpi_is_running(void);

/* Waits for all processes. Leaves MPI running if someone else started it. */
void stk_mpi_stop(void);

/* Room for a handle of either library. */
typedef uintptr_t stk_mpi_request;

stk_status stk_mpi_send(const void *data, int bytes, int process, stk_mpi_request *out);
stk_status stk_mpi_receive(void *data, int bytes, int process, stk_mpi_request *out);
stk_status stk_mpi_test(stk_mpi_request *request, bool *done);

#endif
