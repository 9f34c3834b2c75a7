/* StableHLO's collectives, as the custom calls of ir/parallel/collectives.h. Replica and partition
 * numbers both name members of the team that runs the program. */
#include "base/options.h"
#include "base/util.h"
#include "ir/bytecode/sdy.h"

typedef struct {
  stk_op_site *site;
  stk_ints groups;
  int size; /* 0 for the whole team */
  const char *reducer;
} collective;

static stk_node *add_unary(stk_op_site *site, stk_opcode op, stk_value *x, stk_shape shape) {
  return stk_site_add_node(site, op, (stk_values){&x, 1, 1}, &shape, 1);
}

static stk_node *add_call(const collective *c, const char *target, stk_values operands,
                          const stk_shape *shapes, int count) {
  stk_graph *graph = c->site->reader->graph;
  stk_node *node = stk_site_add_node(c->site, STK_OP_CUSTOM_CALL, operands, shapes, count);
  const char *options =
      c->size ? stk_arena_format(&graph->arena, "%s,size=%d", c->reducer, c->size) : c->reducer;
  stk_node_set_bytes(graph, node, STK_ATTR_CALL_TARGET_NAME, target, strlen(target));
  stk_node_set_bytes(graph, node, STK_ATTR_BACKEND_CONFIG, options, strlen(options));
  stk_node_set_ints(graph, node, STK_ATTR_REPLICA_GROUPS, c->groups.items, c->groups.count);
  stk_node_set_int(graph, node, STK_ATTR_HAS_SIDE_EFFECT, 1);
  return node;
}

static stk_value *call_on(const collective *c, const char *target, stk_value *x, stk_shape shape) {
  return add_call(c, target, (stk_values){&x, 1, 1}, &shape, 1)->results;
}

static collective open_collective(stk_op_site *site) {
  stk_site_expect(site, site->operands.count, site->operands.count);
  stk_mlir *mlir = &site->reader->mlir;
  uint64_t attr = stk_site_attr(site, "replica_groups");
  collective c = {site, .reducer = ""};
  stk_bytes mesh;
  stk_ints axes;
  if (stk_decode_axis_groups(mlir, attr, &mesh, &axes)) {
    c.groups = stk_sdy_groups(site->reader, mesh, axes, &c.size);
    return c;
  }
  c.groups = stk_decode_ints(mlir, attr);
  if (!c.groups.count) return c;
  stk_shape shape;
  stk_decode_tensor(mlir, attr, &shape);
  if (shape.rank != 2 || shape.dims[1] > STK_MAX_UNITS)
    stk_site_refuse(site, STK_INVALID_ARGUMENT, "its groups are not a table of up to 64 columns");
  c.size = (int)shape.dims[1];
  return c;
}

/* Also converts the operands to the type that the reducer works in. */
static void read_reducer(collective *c) {
  stk_op_site *site = c->site;
  stk_values captures = {0};
  const stk_region *body = site->op->region_count == 1 ? *stk_site_regions(site, &captures) : NULL;
  const stk_node *op = body && body->nodes.count == 1 ? body->nodes.items[0] : NULL;
  if (!op || captures.count || op->operand_count != 2 || op->operands[0] == op->operands[1] ||
      body->results.count != 1 || body->results.items[0]->node != op)
    stk_site_refuse(site, STK_UNIMPLEMENTED, "its reducer must be one op on its two parameters");
  c->reducer = stk_ops[op->op].name;
  for (int i = 0; i < site->operands.count; i++) {
    stk_value **x = &site->operands.items[i];
    stk_shape wanted = {site->result_shapes.items[i].dtype, (*x)->shape.rank, (*x)->shape.dims};
    if ((*x)->shape.dtype != wanted.dtype)
      *x = add_unary(site, STK_OP_CONVERT, *x, wanted)->results;
  }
}

/* A group of one exchanges nothing. */
static bool hands_on(const collective *c) {
  for (int i = 0; c->size == 1 && i < c->site->operands.count; i++)
    stk_site_append(c->site, &c->site->results, c->site->operands.items[i]);
  return c->size == 1;
}

static int read_axis(stk_op_site *site, const char *name, stk_shape shape) {
  int64_t axis = stk_decode_int(&site->reader->mlir, stk_site_attr(site, name));
  if (axis < 0 || axis >= shape.rank || shape.rank >= STK_MAX_RANK)
    stk_site_refuse(site, STK_INVALID_ARGUMENT, "it names an axis that is missing");
  return (int)axis;
}

/* With no groups given, the shapes tell how large the team is. */
static void infer_size(collective *c, stk_shape whole, stk_shape part, int axis) {
  if (!c->size && part.rank == whole.rank && part.dims[axis])
    c->size = (int)stk_min(whole.dims[axis] / part.dims[axis], STK_MAX_UNITS + 1);
  if (!c->size) stk_site_refuse(c->site, STK_INVALID_ARGUMENT, "the size of its groups is unknown");
}

static stk_shape with_axis(stk_op_site *site, stk_shape shape, int axis, int64_t size) {
  int64_t *dims = STK_NEW(&site->reader->mlir.arena, int64_t, shape.rank + 1);
  for (int i = 0; i < shape.rank; i++) dims[i + (i >= axis)] = shape.dims[i];
  dims[axis] = size;
  return (stk_shape){shape.dtype, shape.rank + 1, dims};
}

static stk_value *move_axis(stk_op_site *site, stk_value *x, int from, int to) {
  if (from == to) return x;
  int64_t order[STK_MAX_RANK], dims[STK_MAX_RANK];
  for (int i = 0, rest = 0; i < x->shape.rank; i++) {
    if (i != to && rest == from) rest++;
    order[i] = i == to ? from : rest++;
    dims[i] = x->shape.dims[order[i]];
  }
  stk_node *node =
      add_unary(site, STK_OP_TRANSPOSE, x, (stk_shape){x->shape.dtype, x->shape.rank, dims});
  stk_node_set_ints(site->reader->graph, node, STK_ATTR_PERMUTATION, order, x->shape.rank);
  return node->results;
}

/* Cuts an axis into a row for each member. */
static stk_value *to_rows(const collective *c, stk_value *x, int axis) {
  stk_shape cut = with_axis(c->site, x->shape, axis, c->size);
  ((int64_t *)cut.dims)[axis + 1] /= c->size;
  return move_axis(c->site, add_unary(c->site, STK_OP_RESHAPE, x, cut)->results, axis, 0);
}

static stk_value *join_rows(stk_op_site *site, stk_value *rows, int axis, stk_shape joined) {
  return add_unary(site, STK_OP_RESHAPE, move_axis(site, rows, 0, axis), joined)->results;
}

stk_value *stk_site_all_gather(stk_op_site *site, stk_value *x, stk_ints groups, int size, int axis,
                               stk_shape joined) {
  if (x->shape.rank >= STK_MAX_RANK) stk_site_refuse(site, STK_UNIMPLEMENTED, "too many axes");
  collective c = {site, groups, size, ""};
  return join_rows(site, call_on(&c, "stoker.all_gather", x, with_axis(site, x->shape, 0, size)),
                   axis, joined);
}

static void give_all_reduced(const collective *c) {
  stk_op_site *site = c->site;
  if (hands_on(c)) return;
  stk_node *node = add_call(c, "stoker.all_reduce", site->operands, site->result_shapes.items,
                            site->operands.count);
  for (int i = 0; i < node->result_count; i++)
    stk_site_append(site, &site->results, &node->results[i]);
}

void stk_expand_all_reduce(stk_op_site *site) {
  collective c = open_collective(site);
  read_reducer(&c);
  give_all_reduced(&c);
}

/* A member that is in no group is an error here, where the specification gives it zeros. */
void stk_expand_collective_broadcast(stk_op_site *site) {
  collective c = open_collective(site);
  c.reducer = "first";
  give_all_reduced(&c);
}

void stk_expand_all_gather(stk_op_site *site) {
  collective c = open_collective(site);
  if (hands_on(&c)) return;
  for (int i = 0; i < site->operands.count; i++) {
    stk_value *x = site->operands.items[i];
    int axis = read_axis(site, "all_gather_dim", x->shape);
    infer_size(&c, site->result_shapes.items[i], x->shape, axis);
    stk_site_append(
        site, &site->results,
        stk_site_all_gather(site, x, c.groups, c.size, axis, site->result_shapes.items[i]));
  }
}

void stk_expand_reduce_scatter(stk_op_site *site) {
  stk_site_expect(site, 1, 1);
  collective c = open_collective(site);
  read_reducer(&c);
  if (hands_on(&c)) return;
  stk_value *x = site->operands.items[0];
  stk_shape part = site->result_shapes.items[0];
  int axis = read_axis(site, "scatter_dimension", x->shape);
  infer_size(&c, x->shape, part, axis);
  stk_site_append(site, &site->results,
                  call_on(&c, "stoker.reduce_scatter", to_rows(&c, x, axis), part));
}

void stk_expand_all_to_all(stk_op_site *site) {
  collective c = open_collective(site);
  int64_t count = stk_decode_int(&site->reader->mlir, stk_site_attr(site, "split_count"));
  if (count < 1 || count > STK_MAX_UNITS || (c.size && c.size != count))
    stk_site_refuse(site, STK_INVALID_ARGUMENT, "split_count is not the size of its groups");
  c.size = (int)count;
  if (hands_on(&c)) return;
  for (int i = 0; i < site->operands.count; i++) {
    stk_value *x = site->operands.items[i];
    stk_value *rows = to_rows(&c, x, read_axis(site, "split_dimension", x->shape));
    int axis = read_axis(site, "concat_dimension", x->shape);
    rows = call_on(&c, "stoker.all_to_all", rows, rows->shape);
    stk_site_append(site, &site->results,
                    join_rows(site, rows, axis, site->result_shapes.items[i]));
  }
}

void stk_expand_collective_permute(stk_op_site *site) {
  stk_site_expect(site, 1, 1);
  stk_ints pairs = stk_decode_ints(&site->reader->mlir, stk_site_attr(site, "source_target_pairs"));
  stk_value *x = site->operands.items[0];
  stk_site_append(
      site, &site->results,
      call_on(&(collective){site, pairs, .reducer = ""}, "stoker.collective_permute", x, x->shape));
}

void stk_expand_process_id(stk_op_site *site) {
  stk_site_expect(site, 0, 1);
  stk_node *node = add_call(&(collective){site, .reducer = ""}, "stoker.member", site->operands,
                            site->result_shapes.items, 1);
  stk_site_append(site, &site->results, node->results);
}
