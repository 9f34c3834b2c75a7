#include "ir/bytecode/sdy.h"

/* The codes that Shardy's attributes start with. */
enum {
  MANUAL_AXES = 0,
  MESH_AXIS = 1,
  MESH = 2,
  SUB_AXIS = 3,
  AXIS_REFERENCE = 4,
  SPLIT = 5,
  SHARDING = 6,
  SHARDING_LIST = 7,
  FIRST_UNREDUCED = 15,
};

enum { BUILTIN_SYMBOL_REFERENCE = 4 };

static _Noreturn void refuse(stk_mlir *mlir, stk_code code, const char *problem) {
  stk_mlir_fail(mlir, stk_fail(code, "%s", problem));
}

static bool is_of(const stk_mlir *mlir, uint64_t attr, stk_mlir_dialect dialect) {
  return attr < (uint64_t)mlir->attrs.count && mlir->attrs.items[attr].dialect == dialect;
}

/* The cursor is after the code. */
static stk_mlir_cursor open_attr(stk_mlir *mlir, uint64_t attr, uint64_t wanted) {
  if (!is_of(mlir, attr, STK_DIALECT_SDY))
    refuse(mlir, STK_INVALID_ARGUMENT, "malformed bytecode: a sharding is not Shardy's");
  stk_mlir_cursor cursor = stk_mlir_open(mlir, mlir->attrs.items[attr].encoding);
  uint64_t code = stk_mlir_varint(&cursor);
  if (code >= FIRST_UNREDUCED)
    refuse(mlir, STK_UNIMPLEMENTED, "shardings with unreduced axes are not supported");
  if (code != wanted) stk_mlir_malformed(&cursor, "a sharding has a part of the wrong kind");
  return cursor;
}

static stk_mlir_cursor open_next(stk_mlir_cursor *list, uint64_t wanted) {
  return open_attr(list->mlir, stk_mlir_varint(list), wanted);
}

static bool same_text(stk_bytes a, stk_bytes b) {
  return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

uint64_t stk_sdy_attr(stk_mlir *mlir, const stk_mlir_op *op, int position) {
  if (!op->properties.size) return STK_MLIR_ABSENT;
  stk_mlir_cursor cursor = stk_mlir_open(mlir, op->properties);
  for (; position > 0; position--) stk_mlir_varint(&cursor);
  return stk_mlir_varint(&cursor);
}

/* The attributes of a mesh's op are the mesh and its name. */
static uint64_t mesh_named(stk_mlir *mlir, stk_bytes name) {
  const stk_mlir_region *module = mlir->top.ops->regions;
  for (const stk_mlir_op *op = module->ops; op < module->ops + module->op_count; op++)
    if (stk_bytes_are(op->name->name, "mesh") &&
        same_text(name, stk_decode_string(mlir, stk_sdy_attr(mlir, op, 1))))
      return stk_sdy_attr(mlir, op, 0);
  refuse(mlir, STK_INVALID_ARGUMENT, "malformed bytecode: a mesh is missing");
}

/* A mesh is given in place, or by name. */
static uint64_t find_mesh(stk_mlir *mlir, uint64_t attr) {
  if (!is_of(mlir, attr, STK_DIALECT_BUILTIN)) return attr;
  stk_mlir_cursor symbol = stk_mlir_open(mlir, mlir->attrs.items[attr].encoding);
  if (stk_mlir_varint(&symbol) != BUILTIN_SYMBOL_REFERENCE)
    stk_mlir_malformed(&symbol, "expected a mesh");
  return mesh_named(mlir, stk_decode_string(mlir, stk_mlir_varint(&symbol)));
}

static const uint8_t *read_places(stk_reader *reader, stk_mlir_cursor *mesh) {
  int count = stk_mlir_count(mesh);
  if (!count) return NULL;
  if (count != reader->partitioning->devices) stk_mlir_malformed(mesh, "a mesh lacks a device");
  uint8_t *places = STK_NEW(&reader->graph->arena, uint8_t, count);
  uint64_t seen = 0;
  for (int i = 0; i < count; i++) {
    int64_t device = stk_mlir_signed_varint(mesh);
    if (device < 0 || device >= count || seen >> device & 1)
      stk_mlir_malformed(mesh, "a mesh lacks a device");
    seen |= UINT64_C(1) << device;
    places[device] = (uint8_t)i;
  }
  return places;
}

/* mesh := count axis* count device*; axis := name size */
static stk_mesh_axis find_axis(stk_reader *reader, uint64_t attr, stk_bytes name,
                               const uint8_t **places) {
  stk_mlir_cursor mesh = open_attr(&reader->mlir, attr, MESH);
  stk_mesh_axis found = {0};
  int64_t stride = reader->partitioning->devices;
  for (int left = stk_mlir_count(&mesh); stride && left > 0; left--) {
    stk_mlir_cursor axis = open_next(&mesh, MESH_AXIS);
    bool wanted = same_text(stk_mlir_string(&axis), name);
    int64_t size = stk_mlir_signed_varint(&axis);
    stride = size < 1 || stride % size ? 0 : stride / size;
    if (wanted) found = (stk_mesh_axis){(uint8_t)stride, (uint8_t)size};
  }
  if (stride != 1)
    refuse(mesh.mlir, STK_INVALID_ARGUMENT, "a mesh does not have as many devices as the program");
  if (!found.size) stk_mlir_malformed(&mesh, "a mesh lacks an axis");
  *places = read_places(reader, &mesh);
  return found;
}

stk_ints stk_sdy_groups(stk_reader *reader, stk_bytes mesh_name, stk_ints axis_names, int *size) {
  stk_mlir *mlir = &reader->mlir;
  *size = 1;
  if (!reader->partitioning) return (stk_ints){0};
  uint64_t mesh = mesh_named(mlir, mesh_name);
  stk_split along = {0};
  for (int i = 0; i < axis_names.count; i++) {
    stk_bytes name = stk_decode_string(mlir, (uint64_t)axis_names.items[i]);
    stk_mesh_axis axis = find_axis(reader, mesh, name, &along.places);
    if (axis.size == 1) continue;
    if (along.places || !stk_sharding_admits((stk_sharding){1, &along}, axis))
      refuse(mlir, STK_UNIMPLEMENTED, "groups must name different axes of a mesh that is in order");
    along.axes[along.count++] = axis;
  }
  int devices = reader->partitioning->devices, filled[STK_MAX_MESH_DEVICES] = {0};
  int64_t *members = STK_NEW(&mlir->arena, int64_t, devices);
  *size = stk_split_parts(&along);
  for (int device = 0; device < devices; device++) {
    int part = stk_split_part_of(&along, device);
    members[filled[part]++ * *size + part] = device;
  }
  return (stk_ints){members, devices};
}

static bool is_listed(stk_mlir *mlir, uint64_t manual_axes, stk_bytes name) {
  stk_mlir_cursor list = open_attr(mlir, manual_axes, MANUAL_AXES);
  for (int left = stk_mlir_count(&list); left > 0; left--)
    if (same_text(name, stk_decode_string(mlir, stk_mlir_varint(&list)))) return true;
  return false;
}

/* sub-axis := size-of-the-part-outside size */
static stk_mesh_axis narrow(stk_mlir *mlir, stk_mesh_axis axis, uint64_t attr) {
  stk_mlir_cursor part = open_attr(mlir, attr, SUB_AXIS);
  int64_t outside = stk_mlir_signed_varint(&part), size = stk_mlir_signed_varint(&part);
  if (outside < 1 || size < 1 || axis.size % outside || axis.size / outside % size)
    stk_mlir_malformed(&part, "a part of a mesh axis does not divide it");
  return (stk_mesh_axis){(uint8_t)(axis.stride * (axis.size / outside / size)), (uint8_t)size};
}

/* sharding := mesh count split* ...; split := count (name [sub-axis])* closed ... */
stk_sharding stk_sdy_sharding(stk_reader *reader, uint64_t attr, int rank, uint64_t only) {
  stk_mlir *mlir = &reader->mlir;
  stk_sharding sharding = {rank, STK_NEW(&reader->graph->arena, stk_split, rank)};
  stk_mlir_cursor cursor = open_attr(mlir, attr, SHARDING);
  uint64_t mesh = find_mesh(mlir, stk_mlir_varint(&cursor));
  int count = stk_mlir_count(&cursor);
  if (count && count != rank) stk_mlir_malformed(&cursor, "a sharding has the wrong rank");
  for (stk_split *split = sharding.splits; split < sharding.splits + count; split++) {
    stk_mlir_cursor axes = open_next(&cursor, SPLIT);
    for (int left = stk_mlir_count(&axes); left > 0; left--) {
      stk_mlir_cursor reference = open_next(&axes, AXIS_REFERENCE);
      stk_bytes name = stk_mlir_string(&reference);
      stk_mesh_axis axis = find_axis(reader, mesh, name, &split->places);
      uint64_t flagged = stk_mlir_varint(&reference);
      if (flagged & 1) axis = narrow(mlir, axis, flagged >> 1);
      if (axis.size == 1 || (only != STK_MLIR_ABSENT && !is_listed(mlir, only, name))) continue;
      if (!stk_sharding_admits(sharding, axis))
        stk_mlir_malformed(&reference, "a sharding uses a mesh axis twice");
      split->axes[split->count++] = axis;
    }
    split->open = !*stk_mlir_bytes(&axes, 1).data;
  }
  return sharding;
}

uint64_t stk_sdy_listed(stk_mlir *mlir, uint64_t list, int index, int count) {
  stk_mlir_cursor cursor = open_attr(mlir, list, SHARDING_LIST);
  if (stk_mlir_count(&cursor) != count) stk_mlir_malformed(&cursor, "a wrong number of shardings");
  for (; index > 0; index--) stk_mlir_varint(&cursor);
  return stk_mlir_varint(&cursor);
}

static stk_sharding *read_declared(stk_reader *reader, uint64_t attr, stk_value *const *values,
                                   int count) {
  stk_mlir *mlir = &reader->mlir;
  stk_ints dictionaries = stk_decode_array(mlir, attr);
  if (dictionaries.count && dictionaries.count != count)
    refuse(mlir, STK_UNIMPLEMENTED, "a program on several devices cannot take or give tuples");
  stk_sharding *shardings = STK_NEW(&reader->graph->arena, stk_sharding, count);
  for (int i = 0; i < count; i++) {
    uint64_t entries = dictionaries.count ? (uint64_t)dictionaries.items[i] : STK_MLIR_ABSENT;
    if (stk_decode_entry(mlir, entries, "mhlo.sharding") != STK_MLIR_ABSENT)
      refuse(mlir, STK_UNIMPLEMENTED,
             "a program on several devices needs jax_use_shardy_partitioner to stay on");
    uint64_t declared = stk_decode_entry(mlir, entries, "sdy.sharding");
    stk_shape shape = values[i]->shape;
    shardings[i] = declared == STK_MLIR_ABSENT
                       ? stk_open_sharding(&reader->graph->arena, shape.rank)
                       : stk_sdy_sharding(reader, declared, shape.rank, STK_MLIR_ABSENT);
    if (!stk_sharding_divides(shardings[i], shape))
      refuse(mlir, STK_UNIMPLEMENTED, "the shards of an argument or result must be of one size");
  }
  return shardings;
}

void stk_sdy_read_signature(stk_reader *reader, const stk_mlir_op *entry) {
  const stk_region *main = reader->graph->main;
  reader->partitioning->params =
      read_declared(reader, stk_vhlo_attr(&reader->mlir, entry, "arg_attrs"), main->params.items,
                    main->params.count);
  reader->partitioning->results =
      read_declared(reader, stk_vhlo_attr(&reader->mlir, entry, "res_attrs"), main->results.items,
                    main->results.count);
}

/* Only propagation needs it, and that neither cuts scalars nor looks into manual regions. */
void stk_sdy_constraint(stk_op_site *site) {
  stk_reader *reader = site->reader;
  stk_site_expect(site, 1, 0);
  stk_value *x = site->operands.items[0];
  stk_sharding sharding = stk_sdy_sharding(reader, stk_sdy_attr(&reader->mlir, site->op, 0),
                                           x->shape.rank, STK_MLIR_ABSENT);
  if (x->shape.rank && !reader->in_manual_region) {
    STK_PUSH(&reader->graph->arena, reader->partitioning->constraints, sharding);
    stk_node *node = stk_site_add_node(site, STK_OP_RESHAPE, site->operands, &x->shape, 1);
    stk_node_set_int(reader->graph, node, STK_ATTR_SHARDING,
                     reader->partitioning->constraints.count);
    x = node->results;
  }
  stk_site_append(site, &site->results, x);
}
