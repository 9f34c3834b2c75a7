/* What the files of this folder share. */
#ifndef STK_RUNTIME_EXECUTABLE_MESH_PARTS_H
#define STK_RUNTIME_EXECUTABLE_MESH_PARTS_H

#include "runtime/distributed/team.h"
#include "runtime/executable/mesh/mesh.h"

struct stk_mesh_program {
  stk_device *devices[STK_MAX_MESH_DEVICES];
  stk_partitioning partitioning; /* in the arena of the whole program's graph */
  stk_executable *whole;
  stk_executable **regions; /* which borrow their nodes from that graph */
  /* The program is nothing but its one region, whose executable then has the program's parameters
   * and results, as shards. Nothing needs to be gathered. */
  bool is_one_region;
};

/* Runs `work` once for each device, side by side. */
stk_status stk_mesh_each(const stk_mesh_program *program, stk_team_work *work, void *context,
                         stk_host *host);

/* Where one device's shard lies in the whole tensor. Do not copy it: `shape` points into it. */
typedef struct {
  stk_shape shape;
  int64_t offset, strides[STK_MAX_RANK]; /* in bytes */
  int64_t dims[STK_MAX_RANK];
} stk_shard_place;

void stk_place_shard(stk_sharding sharding, stk_shape whole, int device, stk_shard_place *out);

#endif
