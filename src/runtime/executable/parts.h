/* What the files that compile, store and run executables share. */
#ifndef STK_RUNTIME_EXECUTABLE_PARTS_H
#define STK_RUNTIME_EXECUTABLE_PARTS_H

#include "runtime/exec/replicas.h"
#include "runtime/executable/executable.h"

struct stk_executable {
  stk_device *device;
  stk_program *program;
  stk_config *config; /* that it was compiled with */
  stk_bytes bytecode;
  double modelled_cycles; /* of a run on the model device; otherwise negative */
  stk_replication replication;
};

/* Writes what the options ask for: the cache's entry, the saved executable and the dumps. */
stk_status stk_executable_store(const stk_executable *executable);

#endif
