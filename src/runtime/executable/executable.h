/* A program that is loaded on a device and runs on buffers. Any thread may call. */
#ifndef STK_RUNTIME_EXECUTABLE_EXECUTABLE_H
#define STK_RUNTIME_EXECUTABLE_EXECUTABLE_H

#include "compiler/compile.h"
#include "runtime/device/buffer.h"
#include "runtime/executable/saved.h"
#include "runtime/host/host.h"

typedef struct stk_executable stk_executable;

/* Compiles StableHLO bytecode. What `options` leaves at zero comes from its configuration. */
stk_status stk_executable_compile(stk_device *device, stk_bytes bytecode,
                                  stk_compile_options options, stk_executable **out);

/* The same for a graph that has been read, which it takes over, also on failure. Without bytecode
 * the executable cannot be saved. */
stk_status stk_executable_compile_graph(stk_device *device, stk_graph *graph, stk_bytes bytecode,
                                        stk_compile_options options, stk_executable **out);

void stk_executable_destroy(stk_executable *executable); /* accepts NULL */

const stk_program *stk_executable_program(const stk_executable *executable);

/* A saved executable, with further sections, to release with stk_saved_free. */
stk_status stk_executable_serialize(const stk_executable *executable, const stk_section *extra,
                                    int extra_count, stk_bytes *out);

/* The same for a program that is not compiled. */
stk_status stk_save_program(stk_bytes bytecode, const stk_config *config, const stk_section *extra,
                            int extra_count, stk_bytes *out);

/* Sets the options that a checked file holds. */
stk_status stk_set_saved_options(stk_config *config, stk_bytes file);

/* Checks and compiles a saved executable, with its options over the applied ones. */
stk_status stk_executable_load(stk_device *device, stk_bytes file, stk_executable **out);

typedef struct {
  stk_device_buffer *const *args;
  size_t arg_count;
  stk_ints kept; /* the arguments that survive although the program would take them */
  stk_device_buffer *
      *results;       /* room for each of the program's; the caller owns them after a success */
  stk_host *host;     /* as in stk_run */
  stk_device *device; /* NULL for the one that it was compiled for */
  stk_pool *pool;     /* NULL for the device's own tiles */
} stk_call;

/* Returns when the results are written. Donated arguments are deleted, unless the call fails before
 * the program starts. Each is updated in place if nobody else can see it, and otherwise copied. */
stk_status stk_executable_run(const stk_executable *executable, const stk_call *call);

#endif
