/* Cuts a large sum between processes into parts, and starts each as soon as its tensors are there,
 * so that gradients travel during the backward pass. No start moves across another effect. */
#include <stdlib.h>

#include "base/util.h"
#include "compiler/passes.h"
#include "ir/parallel/collectives.h"
#include "ir/targets.h"

typedef struct {
  int ready; /* after this many nodes of the stretch */
  int operand;
} tensor;

typedef struct {
  stk_graph *graph;
  stk_region *region;
  stk_value **renamed; /* by id */
  int *ready;          /* by id, as a tensor's */
  bool *needed;        /* by id: a start has used it */
  stk_node **stretch;  /* the nodes since the last effect; NULL once placed */
  int stretch_count, placed;
} sending;

/* Such a node can move up to its operands, as the scaling of a gradient must. */
static bool is_light(const stk_node *node) {
  return stk_ops[node->op].traits & STK_ELEMENTWISE || node->op == STK_OP_CONSTANT ||
         node->op == STK_OP_BROADCAST_IN_DIM || node->op == STK_OP_RESHAPE ||
         node->op == STK_OP_TRANSPOSE;
}

static void add_to_stretch(sending *s, stk_node *node) {
  s->stretch[s->stretch_count++] = node;
  int ready = is_light(node) ? 0 : s->stretch_count;
  for (int i = 0; i < node->operand_count; i++)
    ready = (int)stk_max(ready, s->ready[node->operands[i]->id]);
  for (int i = 0; i < node->result_count; i++) s->ready[node->results[i].id] = ready;
}

static void place(sending *s, int position) {
  if (s->stretch[position]) STK_PUSH(&s->graph->arena, s->region->nodes, s->stretch[position]);
  s->stretch[position] = NULL;
}

static void place_up_to(sending *s, int end) {
  for (; s->placed < end; s->placed++) place(s, s->placed);
}

static bool is_needed(const sending *s, const stk_node *node) {
  return node && node->result_count == 1 && s->needed[node->results[0].id];
}

/* Places the light nodes that the values still lack. */
static void place_makers(sending *s, stk_value *const *values, int count) {
  for (int i = 0; i < count; i++) s->needed[values[i]->id] = true;
  for (int n = s->stretch_count - 1; n >= s->placed; n--)
    for (int i = 0; is_needed(s, s->stretch[n]) && i < s->stretch[n]->operand_count; i++)
      s->needed[s->stretch[n]->operands[i]->id] = true;
  for (int n = s->placed; n < s->stretch_count; n++)
    if (is_needed(s, s->stretch[n])) place(s, n);
}

static stk_node *add_call(sending *s, const stk_node *sum, const tensor *part, int count,
                          bool starts) {
  stk_arena *arena = &s->graph->arena;
  stk_value **operands = STK_NEW(arena, stk_value *, count);
  stk_shape *shapes = STK_NEW(arena, stk_shape, count);
  for (int i = 0; i < count; i++) {
    operands[i] = sum->operands[part[i].operand];
    shapes[i] = operands[i]->shape;
  }
  place_makers(s, operands, count);
  stk_node *call = stk_region_add_node(s->graph, s->region, sum->op, operands, count, shapes,
                                       starts ? 0 : count);
  const char *target = starts ? "stoker.all_reduce_start" : "stoker.all_reduce";
  const char *options = stk_arena_format(
      arena, "%s,started", (const char *)stk_node_bytes(sum, STK_ATTR_BACKEND_CONFIG).data);
  stk_node_set_bytes(s->graph, call, STK_ATTR_CALL_TARGET_NAME, target, strlen(target));
  stk_node_set_bytes(s->graph, call, STK_ATTR_BACKEND_CONFIG, options, strlen(options));
  stk_node_set_int(s->graph, call, STK_ATTR_HAS_SIDE_EFFECT, 1);
  call->location = sum->location;
  return call;
}

static int compare_tensors(const void *first, const void *second) {
  const tensor *a = first, *b = second;
  return a->ready != b->ready ? a->ready - b->ready : a->operand - b->operand;
}

/* Gives the number of parts, and where each ends among the sorted tensors. */
static int cut(const stk_node *sum, const tensor *tensors, int64_t least_bytes, int *ends) {
  int64_t total = 0, bytes = 0;
  for (int i = 0; i < sum->operand_count; i++) total += stk_shape_bytes(sum->operands[i]->shape);
  least_bytes = stk_max(least_bytes, total / STK_MOST_STARTED_SUMS + 1);
  int count = 0;
  for (int i = 0; i + 1 < sum->operand_count; i++) {
    bytes += stk_shape_bytes(sum->operands[tensors[i].operand]->shape);
    if (bytes < least_bytes || tensors[i].ready == tensors[i + 1].ready) continue;
    ends[count++] = i + 1;
    bytes = 0;
  }
  ends[count] = sum->operand_count;
  return count + 1;
}

static bool start_early(sending *s, const stk_node *sum, int64_t least_bytes) {
  if (!stk_is_target(sum, "stoker.all_reduce") || stk_target_number(sum, "processes") < 2 ||
      stk_target_has_option(sum, "started") || !sum->operand_count)
    return false;
  tensor *tensors = STK_NEW(&s->graph->arena, tensor, sum->operand_count);
  for (int i = 0; i < sum->operand_count; i++)
    tensors[i] = (tensor){s->ready[sum->operands[i]->id], i};
  qsort(tensors, (size_t)sum->operand_count, sizeof *tensors, compare_tensors);
  int ends[STK_MOST_STARTED_SUMS], parts = cut(sum, tensors, least_bytes, ends);
  if (parts == 1) return false;
  for (int p = 0, first = 0; p < parts; first = ends[p++]) {
    place_up_to(s, tensors[ends[p] - 1].ready);
    add_call(s, sum, tensors + first, ends[p] - first, true);
  }
  place_up_to(s, s->stretch_count);
  for (int p = 0, first = 0; p < parts; first = ends[p++]) {
    stk_node *finish = add_call(s, sum, tensors + first, ends[p] - first, false);
    for (int i = first; i < ends[p]; i++)
      s->renamed[sum->results[tensors[i].operand].id] = &finish->results[i - first];
  }
  return true;
}

static void rename_all(const sending *s, stk_value **values, int count) {
  for (int i = 0; i < count; i++)
    if (s->renamed[values[i]->id]) values[i] = s->renamed[values[i]->id];
}

static void end_stretch(sending *s, stk_node *const *nodes) {
  place_up_to(s, s->stretch_count);
  for (int n = 0; n < s->stretch_count; n++)
    for (int i = 0; i < nodes[n]->result_count; i++) s->ready[nodes[n]->results[i].id] = 0;
  s->stretch_count = s->placed = 0;
}

void stk_start_sums_early(stk_graph *graph, stk_region *region, int64_t least_bytes) {
  enum { WORTH_A_MESSAGE = 1 << 20 };
  bool spans = false;
  for (int n = 0; n < region->nodes.count; n++)
    spans |= stk_is_target(region->nodes.items[n], "stoker.all_reduce") &&
             stk_target_number(region->nodes.items[n], "processes") > 1;
  if (!spans) return;
  stk_arena *arena = &graph->arena;
  stk_region before = *region;
  int most_values = 2 * region->value_count; /* each result of a sum may be made again */
  sending s = {graph,
               region,
               STK_NEW(arena, stk_value *, most_values),
               STK_NEW(arena, int, most_values),
               STK_NEW(arena, bool, most_values),
               .stretch = STK_NEW(arena, stk_node *, before.nodes.count)};
  memset(&region->nodes, 0, sizeof region->nodes);
  for (int n = 0; n < before.nodes.count; n++) {
    stk_node *node = before.nodes.items[n];
    rename_all(&s, node->operands, node->operand_count);
    if (!stk_node_has_effects(node)) {
      add_to_stretch(&s, node);
      continue;
    }
    bool is_cut = start_early(&s, node, stk_max(least_bytes, WORTH_A_MESSAGE));
    end_stretch(&s, before.nodes.items + n - s.stretch_count);
    if (!is_cut) STK_PUSH(arena, region->nodes, node);
  }
  place_up_to(&s, s.stretch_count);
  rename_all(&s, region->results.items, region->results.count);
}
