#include "ir/parallel/sharding.h"

stk_sharding stk_open_sharding(stk_arena *arena, int rank) {
  stk_sharding sharding = {rank, STK_NEW(arena, stk_split, rank)};
  for (int i = 0; i < rank; i++) sharding.splits[i].open = true;
  return sharding;
}

static bool lies_outside(stk_mesh_axis outer, stk_mesh_axis inner) {
  return outer.stride % (inner.stride * inner.size) == 0;
}

bool stk_sharding_admits(stk_sharding sharding, stk_mesh_axis axis) {
  for (int i = 0; i < sharding.rank; i++)
    for (int j = 0; j < sharding.splits[i].count; j++) {
      stk_mesh_axis used = sharding.splits[i].axes[j];
      if (!lies_outside(used, axis) && !lies_outside(axis, used)) return false;
    }
  return true;
}

static int coordinate(stk_mesh_axis axis, int device) { return device / axis.stride % axis.size; }

int stk_split_parts(const stk_split *split) {
  int parts = 1;
  for (int i = 0; i < split->count; i++) parts *= split->axes[i].size;
  return parts;
}

int stk_split_part_of(const stk_split *split, int device) {
  int part = 0, place = split->places ? split->places[device] : device;
  for (int i = 0; i < split->count; i++)
    part = part * split->axes[i].size + coordinate(split->axes[i], place);
  return part;
}

int stk_sharding_parts(stk_sharding sharding) {
  int parts = 1;
  for (int i = 0; i < sharding.rank; i++) parts *= stk_split_parts(&sharding.splits[i]);
  return parts;
}

int stk_shard_of(stk_sharding sharding, int device) {
  int shard = 0;
  for (const stk_split *split = sharding.splits; split < sharding.splits + sharding.rank; split++)
    shard = shard * stk_split_parts(split) + stk_split_part_of(split, device);
  return shard;
}

int stk_first_holder(stk_sharding sharding, int device) {
  int first = 0, shard = stk_shard_of(sharding, device);
  while (stk_shard_of(sharding, first) != shard) first++;
  return first;
}

bool stk_shardings_agree(stk_sharding a, stk_sharding b, int devices) {
  for (int i = 0; a.rank == b.rank && i < a.rank; i++)
    for (int device = 0; device < devices; device++)
      if (stk_split_part_of(&a.splits[i], device) != stk_split_part_of(&b.splits[i], device))
        return false;
  return a.rank == b.rank;
}

bool stk_sharding_divides(stk_sharding sharding, stk_shape whole) {
  for (int i = 0; i < whole.rank; i++)
    if (whole.dims[i] % stk_split_parts(&sharding.splits[i])) return false;
  return true;
}

stk_shape stk_shard_shape(stk_sharding sharding, stk_shape whole, int64_t *dims) {
  for (int i = 0; i < whole.rank; i++)
    dims[i] = whole.dims[i] / stk_split_parts(&sharding.splits[i]);
  return (stk_shape){whole.dtype, whole.rank, dims};
}
