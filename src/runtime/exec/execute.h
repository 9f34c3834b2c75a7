/* Runs compiled programs. */
#ifndef STK_RUNTIME_EXEC_EXECUTE_H
#define STK_RUNTIME_EXEC_EXECUTE_H

#include "compiler/compile.h"
#include "platform/pool.h"
#include "runtime/host/host.h"

/* Tensors are dense, row-major and aligned to their element; a cache line is faster. Arguments
 * may overlap each other. Results overlap nothing, except that a result with a donor must be given
 * the same address as that argument, which then overlaps no other argument. */
typedef struct {
  const void *const *args;
  void *const *results;
  void *workspace; /* stk_program_workspace_bytes, on a cache line; contents do not matter */
  stk_pool *pool;  /* NULL to stay on the calling thread */
  stk_host *host;  /* NULL if the program has no effects and need not be interruptible */
  struct stk_simulating *simulation; /* NULL outside runtime/exec/simulate.h */
} stk_run;

/* Returns when the results are written. After a failure they, and donated arguments, hold junk. */
stk_status stk_execute(const stk_program *program, const stk_run *run);

#endif
