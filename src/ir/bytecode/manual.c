/* sdy.manual_computation: a region that every device runs on its own shards. The outermost becomes
 * a call of stoker.manual. One inside it already runs on every device, so it is spelt out. */
#include "ir/bytecode/sdy.h"

enum { IN_SHARDINGS, MANUAL_AXES, OUT_SHARDINGS };

static stk_manual_port *read_ports(stk_op_site *site, int position, stk_value *const *values,
                                   int count) {
  stk_reader *reader = site->reader;
  uint64_t list = stk_sdy_attr(&reader->mlir, site->op, position);
  uint64_t axes = stk_sdy_attr(&reader->mlir, site->op, MANUAL_AXES);
  stk_manual_port *ports = STK_NEW(&reader->graph->arena, stk_manual_port, count);
  for (int i = 0; i < count; i++) {
    uint64_t attr = stk_sdy_listed(&reader->mlir, list, i, count);
    int rank = values[i]->shape.rank;
    ports[i] = (stk_manual_port){stk_sdy_sharding(reader, attr, rank, axes),
                                 stk_sdy_sharding(reader, attr, rank, STK_MLIR_ABSENT)};
    for (int axis = 0; axis < rank; axis++)
      if (ports[i].manual.splits[axis].places)
        stk_site_refuse(site, STK_UNIMPLEMENTED,
                        "its mesh must have the program's order of devices");
  }
  return ports;
}

static int64_t *new_dims(const stk_op_site *site, int rank) {
  return STK_NEW(&site->reader->mlir.arena, int64_t, rank);
}

static stk_manual_region read_region(stk_op_site *site) {
  stk_reader *reader = site->reader;
  int count = site->operands.count;
  stk_manual_region region = {.operands =
                                  read_ports(site, IN_SHARDINGS, site->operands.items, count)};
  stk_shape *shards = STK_NEW(&reader->mlir.arena, stk_shape, count);
  for (int i = 0; i < count; i++) {
    stk_shape whole = site->operands.items[i]->shape;
    if (!stk_sharding_divides(region.operands[i].manual, whole))
      stk_site_refuse(site, STK_INVALID_ARGUMENT, "its mesh does not divide an operand");
    shards[i] = stk_shard_shape(region.operands[i].manual, whole, new_dims(site, whole.rank));
  }
  bool was_inside = reader->in_manual_region;
  reader->in_manual_region = true;
  region.body = stk_site_closed_region(site, shards);
  reader->in_manual_region = was_inside;
  region.results =
      read_ports(site, OUT_SHARDINGS, region.body->results.items, region.body->results.count);
  return region;
}

static stk_shape whole_of(stk_op_site *site, stk_sharding sharding, stk_shape shard) {
  int64_t *dims = new_dims(site, shard.rank);
  for (int i = 0; i < shard.rank; i++)
    if (__builtin_mul_overflow(shard.dims[i], stk_split_parts(&sharding.splits[i]), &dims[i]))
      dims[i] = -1;
  stk_shape whole = {shard.dtype, shard.rank, dims};
  if (!stk_shape_is_valid(whole))
    stk_site_refuse(site, STK_INVALID_ARGUMENT, "a result is too large");
  return whole;
}

static stk_node *add_target(stk_op_site *site, const char *target, stk_values operands,
                            const stk_shape *shapes, int count) {
  stk_node *node = stk_site_add_node(site, STK_OP_CUSTOM_CALL, operands, shapes, count);
  stk_node_set_bytes(site->reader->graph, node, STK_ATTR_CALL_TARGET_NAME, target, strlen(target));
  stk_node_set_int(site->reader->graph, node, STK_ATTR_HAS_SIDE_EFFECT, 1);
  return node;
}

static void add_outermost(stk_op_site *site, stk_manual_region region) {
  stk_reader *reader = site->reader;
  int count = region.body->results.count;
  stk_shape *wholes = STK_NEW(&reader->mlir.arena, stk_shape, count);
  for (int i = 0; i < count; i++)
    wholes[i] = whole_of(site, region.results[i].manual, region.body->results.items[i]->shape);
  STK_PUSH(&reader->graph->arena, reader->partitioning->regions, region);
  stk_node *node = add_target(site, STK_MANUAL_TARGET, site->operands, wholes, count);
  stk_node_set_int(reader->graph, node, STK_ATTR_SHARDING, reader->partitioning->regions.count);
  for (int i = 0; i < count; i++) stk_site_append(site, &site->results, &node->results[i]);
}

static stk_value *add_slice(stk_op_site *site, stk_values operands, stk_shape shape) {
  stk_node *node = stk_site_add_node(site, STK_OP_DYNAMIC_SLICE, operands, &shape, 1);
  stk_node_set_ints(site->reader->graph, node, STK_ATTR_SLICE_SIZES, shape.dims, shape.rank);
  return node->results;
}

/* Where the running device's part of an axis starts, looked up in a table. */
static stk_value *add_start(stk_op_site *site, const stk_split *split, int64_t size) {
  int64_t starts[STK_MAX_MESH_DEVICES], devices = site->reader->partitioning->devices, one = 1;
  for (int i = 0; i < devices; i++) starts[i] = size * stk_split_part_of(split, i);
  stk_node *table = stk_site_add_node(site, STK_OP_CONSTANT, (stk_values){0},
                                      &(stk_shape){STK_I64, 1, &devices}, 1);
  stk_node_set_bytes(site->reader->graph, table, STK_ATTR_VALUE, starts,
                     (size_t)devices * sizeof *starts);
  stk_node *device =
      add_target(site, "stoker.member", (stk_values){0}, &(stk_shape){STK_U32, 0, &one}, 1);
  stk_value *row =
      add_slice(site, (stk_values){(stk_value *[]){table->results, device->results}, 2, 2},
                (stk_shape){STK_I64, 1, &one});
  return stk_site_add_node(site, STK_OP_RESHAPE, (stk_values){&row, 1, 1},
                           &(stk_shape){STK_I64, 0, &one}, 1)
      ->results;
}

static stk_value *take_shard(stk_op_site *site, stk_value *x, stk_sharding sharding,
                             stk_shape shard) {
  if (stk_sharding_parts(sharding) == 1) return x;
  stk_values operands = {0};
  stk_site_append(site, &operands, x);
  for (int i = 0; i < shard.rank; i++)
    stk_site_append(site, &operands, add_start(site, &sharding.splits[i], shard.dims[i]));
  return add_slice(site, operands, shard);
}

/* Gathers among the devices that differ only in their part of this axis. */
static stk_value *join_axis(stk_op_site *site, stk_value *x, int axis, stk_split *split) {
  int parts = stk_split_parts(split), devices = site->reader->partitioning->devices;
  if (parts == 1) return x;
  int64_t groups[STK_MAX_MESH_DEVICES];
  int rows[STK_MAX_MESH_DEVICES] = {0};
  for (int device = 0, row_count = 0; device < devices; device++) {
    int leader = device - stk_first_holder((stk_sharding){1, split}, device);
    if (leader == device) rows[device] = row_count++;
    groups[rows[leader] * parts + stk_split_part_of(split, device)] = device;
  }
  stk_sharding along = stk_open_sharding(&site->reader->mlir.arena, x->shape.rank);
  along.splits[axis] = *split;
  return stk_site_all_gather(site, x, (stk_ints){groups, devices}, parts, axis,
                             whole_of(site, along, x->shape));
}

static void add_nested(stk_op_site *site, stk_manual_region region) {
  stk_values shards = {0};
  for (int i = 0; i < site->operands.count; i++)
    stk_site_append(site, &shards,
                    take_shard(site, site->operands.items[i], region.operands[i].manual,
                               region.body->params.items[i]->shape));
  int count = region.body->results.count;
  stk_shape *shapes = STK_NEW(&site->reader->mlir.arena, stk_shape, count);
  for (int i = 0; i < count; i++) shapes[i] = region.body->results.items[i]->shape;
  stk_node *call = stk_site_add_node(site, STK_OP_CALL, shards, shapes, count);
  stk_site_attach(site, call, &region.body, 1);
  for (int i = 0; i < count; i++) {
    stk_value *x = &call->results[i];
    for (int axis = 0; axis < shapes[i].rank; axis++)
      x = join_axis(site, x, axis, &region.results[i].manual.splits[axis]);
    stk_site_append(site, &site->results, x);
  }
}

void stk_sdy_manual_computation(stk_op_site *site) {
  stk_manual_region region = read_region(site);
  if (site->reader->in_manual_region)
    add_nested(site, region);
  else
    add_outermost(site, region);
}
