#include "ir/graph.h"

#include "base/memory.h"

stk_status stk_graph_create(stk_graph **out) {
  stk_graph *graph = stk_calloc(1, sizeof *graph);
  *out = NULL;
  if (!graph) return stk_out_of_memory();
  graph->name = "main";
  graph->main = stk_arena_alloc(&graph->arena, 1, sizeof *graph->main);
  if (!graph->main) {
    stk_graph_destroy(graph);
    return stk_out_of_memory();
  }
  *out = graph;
  return STK_OK;
}

void stk_graph_destroy(stk_graph *graph) {
  if (!graph) return;
  stk_arena_free(&graph->arena);
  stk_free(graph);
}

stk_region *stk_region_new(stk_graph *graph) { return STK_NEW(&graph->arena, stk_region, 1); }

static stk_value new_value(stk_graph *graph, stk_region *region, stk_shape shape, stk_node *node,
                           int index) {
  shape.dims = stk_arena_copy(&graph->arena, shape.dims, (size_t)shape.rank, sizeof *shape.dims);
  return (stk_value){shape, node, index, region->value_count++};
}

stk_value *stk_region_add_param(stk_graph *graph, stk_region *region, stk_shape shape) {
  stk_value *param = STK_NEW(&graph->arena, stk_value, 1);
  *param = new_value(graph, region, shape, NULL, region->params.count);
  STK_PUSH(&graph->arena, region->params, param);
  return param;
}

void stk_region_add_result(stk_graph *graph, stk_region *region, stk_value *value) {
  STK_PUSH(&graph->arena, region->results, value);
}

stk_node *stk_region_add_node(stk_graph *graph, stk_region *region, stk_opcode op,
                              stk_value *const *operands, int operand_count,
                              const stk_shape *result_shapes, int result_count) {
  stk_node *node = STK_NEW(&graph->arena, stk_node, 1);
  node->op = op;
  node->operand_count = operand_count;
  node->operands =
      stk_arena_copy(&graph->arena, operands, (size_t)operand_count, sizeof(stk_value *));
  node->result_count = result_count;
  node->results = STK_NEW(&graph->arena, stk_value, result_count);
  for (int i = 0; i < result_count; i++)
    node->results[i] = new_value(graph, region, result_shapes[i], node, i);
  STK_PUSH(&graph->arena, region->nodes, node);
  return node;
}

static stk_attr *find_attr(const stk_node *node, stk_attr_key key) {
  for (int i = 0; i < node->attrs.count; i++)
    if (node->attrs.items[i].key == key) return &node->attrs.items[i];
  return NULL;
}

static void set_attr(stk_graph *graph, stk_node *node, stk_attr attr) {
  stk_attr *present = find_attr(node, attr.key);
  if (present)
    *present = attr;
  else
    STK_PUSH(&graph->arena, node->attrs, attr);
}

void stk_node_set_ints(stk_graph *graph, stk_node *node, stk_attr_key key, const int64_t *items,
                       int count) {
  stk_ints copy = {stk_arena_copy(&graph->arena, items, (size_t)count, sizeof *items), count};
  set_attr(graph, node, (stk_attr){.key = key, .ints = copy});
}

void stk_node_set_int(stk_graph *graph, stk_node *node, stk_attr_key key, int64_t value) {
  stk_node_set_ints(graph, node, key, &value, 1);
}

void stk_node_set_bytes(stk_graph *graph, stk_node *node, stk_attr_key key, const void *data,
                        size_t size) {
  unsigned char *copy = stk_arena_new(&graph->arena, size + 1, 1);
  if (size) memcpy(copy, data, size);
  set_attr(graph, node, (stk_attr){.key = key, .bytes = {copy, size}});
}

stk_ints stk_node_ints(const stk_node *node, stk_attr_key key) {
  const stk_attr *attr = find_attr(node, key);
  return attr ? attr->ints : (stk_ints){0};
}

int64_t stk_node_int(const stk_node *node, stk_attr_key key) {
  stk_ints list = stk_node_ints(node, key);
  return list.count ? list.items[0] : 0;
}

stk_bytes stk_node_bytes(const stk_node *node, stk_attr_key key) {
  const stk_attr *attr = find_attr(node, key);
  return attr && attr->bytes.data ? attr->bytes : (stk_bytes){(const unsigned char *)"", 0};
}

bool stk_node_has_effects(const stk_node *node) {
  if (stk_ops[node->op].traits & STK_EFFECTFUL) return true;
  if (stk_node_int(node, STK_ATTR_HAS_SIDE_EFFECT)) return true;
  for (int r = 0; r < node->regions.count; r++) {
    const stk_region *region = node->regions.items[r];
    for (int i = 0; i < region->nodes.count; i++)
      if (stk_node_has_effects(region->nodes.items[i])) return true;
  }
  return false;
}

stk_status stk_node_blame(const stk_node *node, stk_status status) {
  const char *name = stk_ops[node->op].name;
  return node->location ? stk_annotate(status, "%s at %s", name, node->location)
                        : stk_annotate(status, "%s", name);
}

bool stk_node_has_work(const stk_node *node) {
  for (int i = 0; i < node->result_count; i++)
    if (stk_shape_bytes(node->results[i].shape)) return true;
  return stk_node_has_effects(node);
}
