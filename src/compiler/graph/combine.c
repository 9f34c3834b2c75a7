/* Two matrix products or gathers with an operand in common become one on the other operands laid
 * end to end, and two slices of its result. */
#include "compiler/passes.h"

typedef struct {
  int operand;     /* the one that differs */
  int axis;        /* of that operand, along which the two are joined */
  int result_axis; /* where that axis appears */
} joint;

static bool find_joint(const stk_node *node, int operand, joint *j) {
  *j = (joint){operand, 0, 0};
  int rank = node->operands[operand]->shape.rank;
  if (node->op == STK_OP_GATHER)
    return operand == 1 && stk_node_int(node, STK_ATTR_INDEX_VECTOR_DIM) != 0 &&
           stk_node_ints(node, STK_ATTR_OPERAND_BATCHING_DIMS).count == 0 &&
           !stk_ints_contain(stk_node_ints(node, STK_ATTR_OFFSET_DIMS), 0);
  stk_ints summed = stk_node_ints(
      node, operand ? STK_ATTR_RHS_CONTRACTING_DIMENSIONS : STK_ATTR_LHS_CONTRACTING_DIMENSIONS);
  while (stk_ints_contain(summed, j->axis)) j->axis++;
  if (operand) j->result_axis = node->operands[0]->shape.rank - summed.count;
  return j->axis < rank && stk_node_ints(node, STK_ATTR_LHS_BATCHING_DIMENSIONS).count == 0;
}

static bool differ_only_along(stk_shape a, stk_shape b, int axis) {
  bool same = a.dtype == b.dtype && a.rank == b.rank;
  for (int d = 0; same && d < a.rank; d++) same = d == axis || a.dims[d] == b.dims[d];
  return same;
}

static bool can_join(const stk_node *a, const stk_node *b, joint *j) {
  if (a->op != b->op || !stk_same_attrs(a, b) ||
      a->results[0].shape.dtype != b->results[0].shape.dtype)
    return false;
  int operand = a->operands[0] == b->operands[0];
  return a->operands[!operand] == b->operands[!operand] && find_joint(a, operand, j) &&
         differ_only_along(a->operands[operand]->shape, b->operands[operand]->shape, j->axis);
}

static stk_shape joined_shape(stk_arena *arena, stk_shape a, stk_shape b, int axis) {
  int64_t *dims = stk_arena_copy(arena, a.dims, (size_t)a.rank, sizeof *dims);
  dims[axis] += b.dims[axis];
  return (stk_shape){a.dtype, a.rank, dims};
}

/* The node keeps its result, and so its users. */
static void turn_into_slice(stk_graph *graph, stk_node *node, stk_value *whole, int axis,
                            int64_t start) {
  stk_shape shape = node->results[0].shape;
  int64_t starts[STK_MAX_RANK], limits[STK_MAX_RANK], strides[STK_MAX_RANK];
  for (int d = 0; d < shape.rank; d++) {
    starts[d] = d == axis ? start : 0;
    limits[d] = starts[d] + shape.dims[d];
    strides[d] = 1;
  }
  node->operands[0] = whole;
  *node = (stk_node){STK_OP_SLICE, 1, 1, node->operands, node->results, .location = node->location};
  stk_node_set_ints(graph, node, STK_ATTR_START_INDICES, starts, shape.rank);
  stk_node_set_ints(graph, node, STK_ATTR_LIMIT_INDICES, limits, shape.rank);
  stk_node_set_ints(graph, node, STK_ATTR_STRIDES, strides, shape.rank);
}

/* Appends the combined node to the region, and then the two as its slices. */
static void append_joined(stk_graph *graph, stk_region *region, stk_node *a, stk_node *b, joint j) {
  stk_value *parts[] = {a->operands[j.operand], b->operands[j.operand]};
  stk_shape shape = joined_shape(&graph->arena, parts[0]->shape, parts[1]->shape, j.axis);
  stk_node *concatenation =
      stk_region_add_node(graph, region, STK_OP_CONCATENATE, parts, 2, &shape, 1);
  stk_node_set_int(graph, concatenation, STK_ATTR_DIMENSION, j.axis);
  shape = joined_shape(&graph->arena, a->results[0].shape, b->results[0].shape, j.result_axis);
  stk_node *both = stk_region_add_node(graph, region, a->op, a->operands, 2, &shape, 1);
  both->operands[j.operand] = concatenation->results;
  both->attrs = a->attrs;
  both->location = a->location;
  turn_into_slice(graph, b, both->results, j.result_axis, a->results[0].shape.dims[j.result_axis]);
  turn_into_slice(graph, a, both->results, j.result_axis, 0);
  STK_PUSH(&graph->arena, region->nodes, a);
  STK_PUSH(&graph->arena, region->nodes, b);
}

static bool mark_if_dependent(const stk_node *node, int *marks, int mark) {
  bool depends = false;
  for (int i = 0; i < node->operand_count; i++) depends |= marks[node->operands[i]->id] == mark;
  for (int i = 0; depends && i < node->result_count; i++) marks[node->results[i].id] = mark;
  return depends;
}

/* What lies between the two goes before the combined node, unless it needs the first. */
static void join(stk_graph *graph, stk_region *region, int first, int second, joint j, int *marks,
                 int mark) {
  int count = region->nodes.count;
  stk_node **nodes =
      stk_arena_copy(&graph->arena, (void *)region->nodes.items, (size_t)count, sizeof(stk_node *));
  region->nodes.count = first;
  for (int i = first + 1; i < second; i++)
    if (!mark_if_dependent(nodes[i], marks, mark)) STK_PUSH(&graph->arena, region->nodes, nodes[i]);
  append_joined(graph, region, nodes[first], nodes[second], j);
  for (int i = first + 1; i < count; i++)
    if (i > second || (i < second && mark_if_dependent(nodes[i], marks, mark)))
      STK_PUSH(&graph->arena, region->nodes, nodes[i]);
}

void stk_combine_siblings(stk_graph *graph, stk_region *region, stk_opcode op) {
  enum { REACH = 512 };
  int *marks = STK_NEW(&graph->arena, int, region->value_count + 2 * region->nodes.count);
  for (int first = 0, mark = 1; first < region->nodes.count; first++, mark++) {
    const stk_node *a = region->nodes.items[first];
    if (a->op != op) continue;
    marks[a->results[0].id] = mark;
    for (int second = first + 1; second < region->nodes.count && second < first + REACH; second++) {
      const stk_node *b = region->nodes.items[second];
      joint j;
      if (stk_node_has_effects(b)) break;
      if (mark_if_dependent(b, marks, mark) || !can_join(a, b, &j)) continue;
      join(graph, region, first, second, j, marks, mark);
      first--; /* another node stands here now */
      break;
    }
  }
}
