/* Merges collectives, so that the replicas meet less often. One waits, together with everything
 * that needs its results, until its bucket is full or something else cannot go on without it. */
#include "compiler/passes.h"
#include "ir/parallel/collectives.h"

typedef STK_LIST(stk_node *) nodes;

typedef struct {
  stk_graph *graph;
  stk_region *region;
  stk_value **renamed; /* by id */
  bool *late;          /* by id: the value waits for the bucket */
  nodes bucket, dependants;
  int64_t bytes;
} bucketing;

static stk_value *current_name(const bucketing *b, stk_value *value) {
  return b->renamed[value->id] ? b->renamed[value->id] : value;
}

static void mark_results(bucketing *b, const stk_node *node, bool late) {
  for (int i = 0; i < node->result_count; i++) b->late[node->results[i].id] = late;
}

static void emit(bucketing *b, stk_node *node) {
  for (int i = 0; i < node->operand_count; i++)
    node->operands[i] = current_name(b, node->operands[i]);
  mark_results(b, node, false);
  STK_PUSH(&b->graph->arena, b->region->nodes, node);
}

static void emit_merged(bucketing *b) {
  stk_arena *arena = &b->graph->arena;
  STK_LIST(stk_value *) operands = {0};
  STK_LIST(stk_shape) shapes = {0};
  for (int n = 0; n < b->bucket.count; n++) {
    const stk_node *node = b->bucket.items[n];
    for (int i = 0; i < node->operand_count; i++) {
      STK_PUSH(arena, operands, current_name(b, node->operands[i]));
      STK_PUSH(arena, shapes, node->results[i].shape);
    }
  }
  const stk_node *first = b->bucket.items[0];
  stk_node *merged = stk_region_add_node(b->graph, b->region, first->op, operands.items,
                                         operands.count, shapes.items, shapes.count);
  merged->attrs = first->attrs;
  merged->location = first->location;
  for (int n = 0, at = 0; n < b->bucket.count; n++) {
    const stk_node *node = b->bucket.items[n];
    mark_results(b, node, false);
    for (int i = 0; i < node->result_count; i++)
      b->renamed[node->results[i].id] = &merged->results[at++];
  }
}

static void flush(bucketing *b) {
  if (b->bucket.count) emit_merged(b);
  for (int n = 0; n < b->dependants.count; n++) emit(b, b->dependants.items[n]);
  b->bucket.count = b->dependants.count = 0;
  b->bytes = 0;
}

static void place(bucketing *b, stk_node *node, const char *target, int64_t limit) {
  bool late = false, joins = stk_is_target(node, target);
  int64_t bytes = 0;
  for (int i = 0; i < node->operand_count; i++) {
    late |= b->late[node->operands[i]->id];
    bytes += stk_shape_bytes(node->operands[i]->shape);
  }
  bool fits = joins && !late && b->bytes + bytes <= limit &&
              (!b->bucket.count || stk_same_attrs(node, b->bucket.items[0]));
  bool has_effects = stk_node_has_effects(node);
  if (has_effects && !fits) flush(b);
  if (!joins && (has_effects || !late)) {
    emit(b, node);
    return;
  }
  nodes *list = joins ? &b->bucket : &b->dependants;
  STK_PUSH(&b->graph->arena, *list, node);
  mark_results(b, node, true);
  if (joins) b->bytes += bytes;
}

void stk_fill_buckets(stk_graph *graph, stk_region *region, const char *target, int64_t limit) {
  if (!limit) return;
  bucketing b = {graph, region, STK_NEW(&graph->arena, stk_value *, region->value_count),
                 .late = STK_NEW(&graph->arena, bool, region->value_count)};
  stk_region before = *region;
  memset(&region->nodes, 0, sizeof region->nodes);
  for (int n = 0; n < before.nodes.count; n++) place(&b, before.nodes.items[n], target, limit);
  flush(&b);
  for (int i = 0; i < region->results.count; i++)
    region->results.items[i] = current_name(&b, region->results.items[i]);
}
