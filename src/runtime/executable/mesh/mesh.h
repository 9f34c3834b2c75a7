/* A program that is loaded on several devices, and takes and gives a shard on each. Its manual
 * regions run side by side, once on each device. The rest runs once, on whole tensors, on the tiles
 * of all the devices together. Any thread may call. */
#ifndef STK_RUNTIME_EXECUTABLE_MESH_MESH_H
#define STK_RUNTIME_EXECUTABLE_MESH_MESH_H

#include "ir/parallel/sharding.h"
#include "runtime/executable/executable.h"

typedef struct stk_mesh_program stk_mesh_program;

typedef struct {
  stk_device *const *devices; /* all different */
  int device_count;
  /* A byte for each parameter or result, or one for all: whether we may choose its sharding. */
  stk_bytes free_params, free_results;
  const stk_config *config;
} stk_mesh_options;

stk_status stk_mesh_compile(stk_bytes bytecode, const stk_mesh_options *options,
                            stk_mesh_program **out);
void stk_mesh_destroy(stk_mesh_program *program); /* accepts NULL */

/* The program on whole tensors, which only stk_mesh_run can run. */
const stk_executable *stk_mesh_whole(const stk_mesh_program *program);
const stk_partitioning *stk_mesh_partitioning(const stk_mesh_program *program);

/* The program of a manual region, for an index into the partitioning's. */
const stk_program *stk_mesh_region(const stk_mesh_program *program, int index);

/* As stk_call, with the buffers listed by device and then by position. */
typedef struct {
  stk_device_buffer *const *const *args;
  size_t arg_count;
  stk_ints kept;
  stk_device_buffer **const *results;
  stk_host *host; /* not NULL */
} stk_mesh_call;

stk_status stk_mesh_run(const stk_mesh_program *program, const stk_mesh_call *call);

#endif
