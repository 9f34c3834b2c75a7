/* How the tensors of a program are dealt out to its devices, which are numbered from 0. */
#ifndef STK_IR_PARALLEL_SHARDING_H
#define STK_IR_PARALLEL_SHARDING_H

#include "ir/graph.h"

enum { STK_MAX_MESH_DEVICES = 64, STK_MAX_MESH_AXES = 6 };

/* Device d lies at d / stride % size along it. Axes of size 1 are left out everywhere. */
typedef struct {
  uint8_t stride, size;
} stk_mesh_axis;

/* The mesh axes that cut one axis of a tensor, outermost first. */
typedef struct {
  uint8_t count;
  bool open; /* propagation may add more */
  stk_mesh_axis axes[STK_MAX_MESH_AXES];
  const uint8_t *places; /* each device's number in a mesh of another order, or NULL */
} stk_split;

typedef struct {
  int rank;
  stk_split *splits;
} stk_sharding;

/* An operand or result of a region that runs once on each device. */
typedef struct {
  stk_sharding manual;   /* what an instance sees is cut by these axes alone */
  stk_sharding declared; /* with those that the program leaves to the compiler */
} stk_manual_port;

typedef struct {
  stk_region *body; /* not verified */
  stk_manual_port *operands, *results;
} stk_manual_region;

/* Lives in the arena of a graph that works on whole tensors. There the attribute `sharding` is an
 * index, from 1: on a reshape into `constraints`, and on a stoker.manual call into `regions`. */
typedef struct {
  int devices;
  stk_sharding *params, *results;
  STK_LIST(stk_sharding) constraints;
  STK_LIST(stk_manual_region) regions;
} stk_partitioning;

#define STK_MANUAL_TARGET "stoker.manual"

/* No axis is cut, and all are open. */
stk_sharding stk_open_sharding(stk_arena *arena, int rank);

/* Whether no axis of the sharding overlaps `axis`, so that it can join them. */
bool stk_sharding_admits(stk_sharding sharding, stk_mesh_axis axis);

int stk_split_parts(const stk_split *split);
int stk_split_part_of(const stk_split *split, int device);

/* How many different shards there are. */
int stk_sharding_parts(stk_sharding sharding);

/* The number of a device's shard, in row-major order. */
int stk_shard_of(stk_sharding sharding, int device);

/* The lowest device that holds the same shard. */
int stk_first_holder(stk_sharding sharding, int device);

/* Whether every device holds the same part under both. */
bool stk_shardings_agree(stk_sharding a, stk_sharding b, int devices);

bool stk_sharding_divides(stk_sharding sharding, stk_shape whole);

/* `dims` has room for the shape's rank. */
stk_shape stk_shard_shape(stk_sharding sharding, stk_shape whole, int64_t *dims);

#endif
