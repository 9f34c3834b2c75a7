/* Inlining, common subexpressions, chains of transposes and dead code, in one walk over a region.
 */
#include "compiler/passes.h"
#include "ir/location.h"

/* Calls that share a region can expand exponentially. */
enum { MOST_NODES = 1 << 21 };

typedef struct {
  const stk_compiler *compiler;
  stk_graph *graph;
  stk_region *out;
  stk_node **seen; /* an open-addressed set of the pure nodes in `out` */
  size_t capacity, count;
  int *budget;
  const char *caller; /* the location of the call being inlined, for nodes without a user's */
} simplifier;

static uint64_t mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
  return hash ^ hash >> 29;
}

static uint64_t hash_node(const stk_node *node) {
  enum { HASHED_BYTES = 32 };
  uint64_t hash = mix(node->op, (uint64_t)stk_shape_bytes(node->results[0].shape));
  for (int i = 0; i < node->operand_count; i++) hash = mix(hash, (uint64_t)node->operands[i]->id);
  for (int i = 0; i < node->attrs.count; i++) {
    const stk_attr *attr = &node->attrs.items[i];
    for (int k = 0; k < attr->ints.count; k++) hash = mix(hash, (uint64_t)attr->ints.items[k]);
    for (size_t k = 0; k < attr->bytes.size && k < HASHED_BYTES; k++)
      hash = mix(hash, attr->bytes.data[k]);
  }
  return hash;
}

static bool same_memory(const void *a, const void *b, size_t size) {
  return size == 0 || a == b || memcmp(a, b, size) == 0;
}

static bool same_attr(const stk_attr *a, const stk_attr *b) {
  return a->key == b->key && a->ints.count == b->ints.count && a->bytes.size == b->bytes.size &&
         same_memory(a->ints.items, b->ints.items, (size_t)a->ints.count * sizeof(int64_t)) &&
         same_memory(a->bytes.data, b->bytes.data, a->bytes.size);
}

bool stk_same_attrs(const stk_node *a, const stk_node *b) {
  bool same = a->attrs.count == b->attrs.count;
  for (int i = 0; same && i < a->attrs.count; i++)
    same = same_attr(&a->attrs.items[i], &b->attrs.items[i]);
  return same;
}

static bool same_region(const stk_region *a, const stk_region *b);

/* Values are compared by number, which also serves for nodes at one place in two regions. */
static bool same_node(const stk_node *a, const stk_node *b) {
  if (a->op != b->op || a->operand_count != b->operand_count ||
      a->result_count != b->result_count || !stk_same_attrs(a, b) ||
      a->regions.count != b->regions.count)
    return false;
  for (int i = 0; i < a->operand_count; i++)
    if (a->operands[i]->id != b->operands[i]->id) return false;
  for (int i = 0; i < a->result_count; i++)
    if (!stk_shape_equal(a->results[i].shape, b->results[i].shape)) return false;
  for (int i = 0; i < a->regions.count; i++)
    if (!same_region(a->regions.items[i], b->regions.items[i])) return false;
  return true;
}

static bool same_region(const stk_region *a, const stk_region *b) {
  if (a->nodes.count != b->nodes.count || a->results.count != b->results.count) return false;
  for (int i = 0; i < a->nodes.count; i++) {
    const stk_node *x = a->nodes.items[i], *y = b->nodes.items[i];
    if (!same_node(x, y) || (x->result_count && x->results[0].id != y->results[0].id)) return false;
  }
  for (int i = 0; i < a->results.count; i++)
    if (a->results.items[i]->id != b->results.items[i]->id) return false;
  return true;
}

static stk_node **slot_for(const simplifier *s, const stk_node *node) {
  size_t at = hash_node(node) & (s->capacity - 1);
  while (s->seen[at] && !same_node(s->seen[at], node)) at = (at + 1) & (s->capacity - 1);
  return &s->seen[at];
}

static void make_room(simplifier *s) {
  if (2 * s->count < s->capacity) return;
  const simplifier before = *s;
  s->capacity = s->capacity ? 4 * s->capacity : 16;
  s->seen = STK_NEW(&s->graph->arena, stk_node *, s->capacity);
  for (size_t i = 0; i < before.capacity; i++)
    if (before.seen[i]) *slot_for(s, before.seen[i]) = before.seen[i];
}

/* Takes over the node's operands, attributes and regions, and returns it or an earlier twin. */
static stk_node *emit(simplifier *s, const stk_node *node) {
  stk_arena *arena = &s->graph->arena;
  stk_node **slot = NULL;
  if (node->result_count && !stk_node_has_effects(node)) {
    make_room(s);
    slot = slot_for(s, node);
    if (*slot) return *slot;
  }
  stk_node *copy = stk_arena_copy(arena, node, 1, sizeof *node);
  copy->results = STK_NEW(arena, stk_value, node->result_count);
  for (int i = 0; i < node->result_count; i++)
    copy->results[i] = (stk_value){node->results[i].shape, copy, i, s->out->value_count++};
  STK_PUSH(arena, s->out->nodes, copy);
  if (slot) {
    *slot = copy;
    s->count++;
  }
  return copy;
}

/* A product lays its result out for the transpose after it, so no second one may undo that. Makes
 * the node do the work of both, and returns whether they cancel. */
static bool absorb_transpose(stk_graph *graph, stk_node *node) {
  const stk_node *inner = node->op == STK_OP_TRANSPOSE ? node->operands[0]->node : NULL;
  if (!inner || inner->op != STK_OP_TRANSPOSE) return false;
  stk_ints first = stk_node_ints(inner, STK_ATTR_PERMUTATION);
  stk_ints second = stk_node_ints(node, STK_ATTR_PERMUTATION);
  int64_t both[STK_MAX_RANK];
  bool cancel = true;
  for (int d = 0; d < second.count; d++) {
    both[d] = first.items[second.items[d]];
    cancel &= both[d] == d;
  }
  node->operands[0] = inner->operands[0];
  memset(&node->attrs, 0, sizeof node->attrs); /* the list is still the source's */
  stk_node_set_ints(graph, node, STK_ATTR_PERMUTATION, both, second.count);
  return cancel;
}

void stk_drop_unused_nodes(stk_arena *arena, stk_region *region) {
  bool *used = STK_NEW(arena, bool, region->value_count);
  for (int i = 0; i < region->results.count; i++) used[region->results.items[i]->id] = true;
  int first_kept = region->nodes.count;
  for (int i = region->nodes.count - 1; i >= 0; i--) {
    stk_node *node = region->nodes.items[i];
    bool needed = false;
    for (int k = 0; k < node->result_count; k++) needed |= used[node->results[k].id];
    if (!needed && !stk_node_has_effects(node)) continue;
    for (int k = 0; k < node->operand_count; k++) used[node->operands[k]->id] = true;
    region->nodes.items[--first_kept] = node;
  }
  if (first_kept) region->nodes.items += first_kept;
  region->nodes.count -= first_kept;
  region->nodes.capacity -= first_kept;
}

static stk_status simplify(const stk_compiler *compiler, const stk_region *region, int *budget,
                           stk_region **out);

/* Appends a region's nodes, applied to `args`, and stores what it returns in `results`. */
static stk_status expand(simplifier *s, const stk_region *region, stk_value *const *args,
                         stk_value **results) {
  stk_arena *arena = &s->graph->arena;
  stk_value **values = STK_NEW(arena, stk_value *, region->value_count);
  for (int i = 0; i < region->params.count; i++) values[region->params.items[i]->id] = args[i];
  for (int n = 0; n < region->nodes.count; n++) {
    if (--*s->budget < 0)
      return stk_fail(STK_RESOURCE_EXHAUSTED, "the program has over %d ops", MOST_NODES);
    const stk_node *source = region->nodes.items[n];
    stk_node node = *source;
    if (s->caller && !stk_is_users_location(node.location)) node.location = s->caller;
    node.operands = STK_NEW(arena, stk_value *, node.operand_count);
    for (int i = 0; i < node.operand_count; i++) node.operands[i] = values[source->operands[i]->id];
    if (node.op == STK_OP_CALL) {
      stk_value **returned = STK_NEW(arena, stk_value *, node.result_count);
      const char *outer = s->caller;
      s->caller = node.location;
      STK_TRY(expand(s, node.regions.items[0], node.operands, returned));
      s->caller = outer;
      for (int i = 0; i < node.result_count; i++) values[source->results[i].id] = returned[i];
      continue;
    }
    if (absorb_transpose(s->graph, &node)) {
      values[source->results[0].id] = node.operands[0];
      continue;
    }
    if (node.regions.count)
      node.regions.items = STK_NEW(arena, stk_region *, node.regions.capacity);
    for (int i = 0; i < node.regions.count; i++)
      STK_TRY(simplify(s->compiler, source->regions.items[i], s->budget, &node.regions.items[i]));
    stk_node *emitted = emit(s, &node);
    for (int i = 0; i < node.result_count; i++)
      values[source->results[i].id] = &emitted->results[i];
  }
  for (int i = 0; i < region->results.count; i++) results[i] = values[region->results.items[i]->id];
  return STK_OK;
}

static stk_status simplify(const stk_compiler *compiler, const stk_region *region, int *budget,
                           stk_region **out) {
  stk_graph *graph = compiler->graph;
  simplifier s = {
      .compiler = compiler, .graph = graph, .out = stk_region_new(graph), .budget = budget};
  for (int i = 0; i < region->params.count; i++)
    stk_region_add_param(graph, s.out, region->params.items[i]->shape);
  stk_value **results = STK_NEW(&graph->arena, stk_value *, region->results.count);
  STK_TRY(expand(&s, region, s.out->params.items, results));
  for (int i = 0; i < region->results.count; i++) stk_region_add_result(graph, s.out, results[i]);
  stk_drop_unused_nodes(&graph->arena, s.out);
  if (stk_compiler_option(compiler, STK_OPTION_COMBINE_MATMULS))
    stk_combine_siblings(graph, s.out, STK_OP_DOT_GENERAL);
  if (stk_compiler_option(compiler, STK_OPTION_COMBINE_LOOKUPS))
    stk_combine_siblings(graph, s.out, STK_OP_GATHER);
  stk_fill_buckets(graph, s.out, "stoker.all_reduce",
                   stk_compiler_option(compiler, STK_OPTION_SUM_BUCKET));
  stk_fill_buckets(graph, s.out, "stoker.reduce_scatter",
                   stk_compiler_option(compiler, STK_OPTION_SCATTER_BUCKET));
  stk_start_sums_early(graph, s.out, stk_compiler_option(compiler, STK_OPTION_SUM_BUCKET));
  *out = s.out;
  return STK_OK;
}

stk_status stk_simplify(const stk_compiler *compiler, const stk_region *region, stk_region **out) {
  int budget = MOST_NODES;
  return simplify(compiler, region, &budget, out);
}
