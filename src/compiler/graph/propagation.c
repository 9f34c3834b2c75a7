/* Each op is a rule that ties axes of its tensors into factors, as an einsum's letters do. A
 * factor's split spreads, forwards and backwards, to every open axis that is tied to it. */
#include "compiler/graph/propagation.h"

#include "base/util.h"

/* Ops that keep their elements apart settle before those that mix or repeat them. */
typedef enum { PASSING, MIXING } rule_order;

/* A constant has no tensor: each of its uses is cut as suits that use. */
typedef struct {
  stk_shape shape;
  stk_sharding sharding;
} tensor;

typedef struct {
  tensor *tensor;
  int axis, factor;
} tie;

typedef struct {
  rule_order order;
  STK_LIST(tie) ties;
} rule;

typedef struct {
  stk_arena arena;
  const stk_graph *graph;
  stk_partitioning *partitioning;
  STK_LIST(rule) rules;
} propagation;

/* A node in one expansion of its region. */
typedef struct {
  propagation *p;
  const stk_node *node;
  tensor **in, **out;
} site;

static tensor *new_tensor(propagation *p, stk_shape shape, const stk_sharding *given) {
  tensor *t = STK_NEW(&p->arena, tensor, 1);
  *t = (tensor){shape, stk_open_sharding(&p->arena, shape.rank)};
  for (int i = 0; given && i < shape.rank; i++) t->sharding.splits[i] = given->splits[i];
  return t;
}

static void start_rule(propagation *p, rule_order order) {
  STK_PUSH(&p->arena, p->rules, (rule){.order = order});
}

/* An empty tensor is never cut, and a mesh in another order says nothing about the others. */
static bool takes_part(const tensor *t) {
  for (int i = 0; i < t->shape.rank; i++)
    if (t->sharding.splits[i].places) return false;
  return stk_shape_elements(t->shape) > 0;
}

static void add_tie(propagation *p, tensor *t, int64_t axis, int64_t factor) {
  if (t && takes_part(t))
    STK_PUSH(&p->arena, p->rules.items[p->rules.count - 1].ties, (tie){t, (int)axis, (int)factor});
}

static void tie_axes(propagation *p, tensor *t) {
  for (int i = 0; t && i < t->shape.rank; i++) add_tie(p, t, i, i);
}

static void equate(propagation *p, tensor *a, tensor *b) {
  start_rule(p, PASSING);
  tie_axes(p, a);
  tie_axes(p, b);
}

static stk_shape operand_shape(const site *s, int i) { return s->node->operands[i]->shape; }

/* With `whole_only`, an axis that the op resizes is left alone. */
static void tie_alike(const site *s, int operands, bool whole_only) {
  stk_shape result = s->node->results[0].shape;
  for (int i = 0; i < operands; i++)
    for (int axis = 0; axis < stk_min(result.rank, operand_shape(s, i).rank); axis++)
      if (!whole_only || operand_shape(s, i).dims[axis] == result.dims[axis])
        add_tie(s->p, s->in[i], axis, axis);
  for (int i = 0; i < s->node->result_count; i++) tie_axes(s->p, s->out[i]);
}

/* Axes that start at the same place in memory share their outer part. */
static void tie_reshape(const site *s) {
  stk_shape from = operand_shape(s, 0), to = s->node->results[0].shape;
  if (!stk_shape_elements(from)) return;
  int64_t before = 1, after = 1;
  for (int i = 0, j = 0; i < from.rank; before *= from.dims[i++]) {
    while (j < to.rank && (after < before || to.dims[j] == 1)) after *= to.dims[j++];
    if (j < to.rank && after == before && from.dims[i] > 1) add_tie(s->p, s->in[0], i, j);
  }
}

static void tie_dot(const site *s) {
  static const stk_attr_key keys[2][2] = {
      {STK_ATTR_LHS_BATCHING_DIMENSIONS, STK_ATTR_LHS_CONTRACTING_DIMENSIONS},
      {STK_ATTR_RHS_BATCHING_DIMENSIONS, STK_ATTR_RHS_CONTRACTING_DIMENSIONS}};
  int next = stk_node_ints(s->node, keys[0][0]).count;
  for (int side = 0; side < 2; side++) {
    stk_ints batch = stk_node_ints(s->node, keys[side][0]);
    stk_ints summed = stk_node_ints(s->node, keys[side][1]);
    for (int i = 0; i < batch.count; i++) add_tie(s->p, s->in[side], batch.items[i], i);
    for (int axis = 0; axis < operand_shape(s, side).rank; axis++)
      if (!stk_ints_contain(batch, axis) && !stk_ints_contain(summed, axis))
        add_tie(s->p, s->in[side], axis, next++);
    for (int i = 0; i < summed.count; i++) add_tie(s->p, s->in[side], summed.items[i], -1 - i);
  }
}

static void tie_lists(const site *s, int operand, stk_attr_key axes, stk_attr_key factors) {
  stk_ints from = stk_node_ints(s->node, axes), to = stk_node_ints(s->node, factors);
  for (int i = 0; i < from.count; i++) add_tie(s->p, s->in[operand], from.items[i], to.items[i]);
}

static void tie_gather(const site *s) {
  stk_ints offsets = stk_node_ints(s->node, STK_ATTR_OFFSET_DIMS);
  stk_ints collapsed = stk_node_ints(s->node, STK_ATTR_COLLAPSED_SLICE_DIMS);
  stk_ints batched = stk_node_ints(s->node, STK_ATTR_OPERAND_BATCHING_DIMS);
  stk_ints partners = stk_node_ints(s->node, STK_ATTR_START_INDICES_BATCHING_DIMS);
  stk_shape table = operand_shape(s, 0), result = s->node->results[0].shape;
  for (int axis = 0, row = 0, index = 0; axis < result.rank; axis++) {
    if (stk_ints_contain(offsets, axis)) {
      while (stk_ints_contain(collapsed, row) || stk_ints_contain(batched, row)) row++;
      if (table.dims[row] == result.dims[axis]) add_tie(s->p, s->in[0], row, axis);
      row++;
      continue;
    }
    index += index == stk_node_int(s->node, STK_ATTR_INDEX_VECTOR_DIM);
    for (int i = 0; i < partners.count; i++)
      if (partners.items[i] == index) add_tie(s->p, s->in[0], batched.items[i], axis);
    add_tie(s->p, s->in[1], index++, axis);
  }
}

static void tie_scatter(const site *s) {
  stk_ints windows = stk_node_ints(s->node, STK_ATTR_UPDATE_WINDOW_DIMS);
  stk_ints inserted = stk_node_ints(s->node, STK_ATTR_INSERTED_WINDOW_DIMS);
  stk_ints batched = stk_node_ints(s->node, STK_ATTR_INPUT_BATCHING_DIMS);
  stk_ints partners = stk_node_ints(s->node, STK_ATTR_SCATTER_INDICES_BATCHING_DIMS);
  int count = s->node->result_count;
  stk_shape table = operand_shape(s, 0), updates = operand_shape(s, count + 1);
  for (int i = 0; i < count; i++) tie_axes(s->p, s->in[i]);
  for (int axis = 0, row = 0, index = 0; axis < updates.rank; axis++) {
    int64_t factor = -1 - axis;
    if (stk_ints_contain(windows, axis)) {
      while (stk_ints_contain(inserted, row) || stk_ints_contain(batched, row)) row++;
      if (table.dims[row] == updates.dims[axis]) factor = row;
      row++;
    } else {
      index += index == stk_node_int(s->node, STK_ATTR_INDEX_VECTOR_DIM);
      for (int i = 0; i < partners.count; i++)
        if (partners.items[i] == index) factor = batched.items[i];
      add_tie(s->p, s->in[count], index++, factor);
    }
    add_tie(s->p, s->in[count + 1], axis, factor);
  }
}

/* For ops whose factors are the axes of their results; negative ones are summed over. */
static void tie_operands(const site *s) {
  const stk_node *node = s->node;
  stk_ints axes = {0};
  switch (node->op) {
    case STK_OP_RESHAPE: tie_reshape(s); break;
    case STK_OP_DOT_GENERAL: tie_dot(s); break;
    case STK_OP_GATHER: tie_gather(s); break;
    case STK_OP_SCATTER: tie_scatter(s); break;
    case STK_OP_TRANSPOSE:
      axes = stk_node_ints(node, STK_ATTR_PERMUTATION);
      for (int i = 0; i < axes.count; i++) add_tie(s->p, s->in[0], axes.items[i], i);
      break;
    case STK_OP_BROADCAST_IN_DIM:
      axes = stk_node_ints(node, STK_ATTR_BROADCAST_DIMENSIONS);
      for (int i = 0; i < axes.count; i++) add_tie(s->p, s->in[0], i, axes.items[i]);
      break;
    case STK_OP_REDUCE:
      axes = stk_node_ints(node, STK_ATTR_DIMENSIONS);
      for (int i = 0; i < node->result_count; i++)
        for (int axis = 0, kept = 0; axis < operand_shape(s, i).rank; axis++)
          add_tie(s->p, s->in[i], axis, stk_ints_contain(axes, axis) ? -1 - axis : kept++);
      break;
    default:
      tie_lists(s, 0, STK_ATTR_INPUT_BATCH_DIMENSION, STK_ATTR_OUTPUT_BATCH_DIMENSION);
      tie_lists(s, 0, STK_ATTR_INPUT_SPATIAL_DIMENSIONS, STK_ATTR_OUTPUT_SPATIAL_DIMENSIONS);
      tie_lists(s, 1, STK_ATTR_KERNEL_OUTPUT_FEATURE_DIMENSION, STK_ATTR_OUTPUT_FEATURE_DIMENSION);
  }
  for (int i = 0; i < node->result_count; i++) tie_axes(s->p, s->out[i]);
}

static void add_rule(const site *s) {
  stk_opcode op = s->node->op;
  bool passes = stk_ops[op].traits & STK_ELEMENTWISE || op == STK_OP_RESHAPE ||
                op == STK_OP_TRANSPOSE || op == STK_OP_DYNAMIC_SLICE;
  start_rule(s->p, passes ? PASSING : MIXING);
  switch (op) {
    case STK_OP_RESHAPE:
    case STK_OP_DOT_GENERAL:
    case STK_OP_GATHER:
    case STK_OP_SCATTER:
    case STK_OP_TRANSPOSE:
    case STK_OP_BROADCAST_IN_DIM:
    case STK_OP_REDUCE:
    case STK_OP_CONVOLUTION: tie_operands(s); break;
    case STK_OP_DYNAMIC_SLICE:
    case STK_OP_DYNAMIC_UPDATE_SLICE:
    case STK_OP_TOP_K: tie_alike(s, s->node->operand_count, true); break;
    case STK_OP_CUSTOM_CALL:
    case STK_OP_RNG_BIT_GENERATOR: break;
    default:
      if (s->node->result_count) tie_alike(s, s->node->operand_count, false);
  }
}

static tensor **walk(propagation *p, const stk_region *region, tensor *const *args);

static void equate_results(const site *s, tensor *const *from) {
  for (int i = 0; i < s->node->result_count; i++) equate(s->p, from[i], s->out[i]);
}

static void visit_annotated(const site *s, int64_t index) {
  propagation *p = s->p;
  if (s->node->op == STK_OP_RESHAPE) {
    s->out[0] = new_tensor(p, operand_shape(s, 0), &p->partitioning->constraints.items[index]);
    equate_results(s, s->in);
    return;
  }
  const stk_manual_region *region = &p->partitioning->regions.items[index];
  for (int i = 0; i < s->node->operand_count; i++)
    equate(p, s->in[i], new_tensor(p, operand_shape(s, i), &region->operands[i].declared));
  for (int i = 0; i < s->node->result_count; i++)
    s->out[i] = new_tensor(p, s->node->results[i].shape, &region->results[i].declared);
}

static bool is_constant(const site *s) {
  stk_opcode op = s->node->op;
  if (op == STK_OP_BROADCAST_IN_DIM && !operand_shape(s, 0).rank) return true;
  for (int i = 0; i < s->node->operand_count; i++)
    if (s->in[i]) return false;
  return stk_ops[op].traits & STK_ELEMENTWISE || op == STK_OP_CONSTANT || op == STK_OP_IOTA ||
         op == STK_OP_BROADCAST_IN_DIM || op == STK_OP_SLICE || op == STK_OP_RESHAPE;
}

static void visit(const site *s) {
  const stk_node *node = s->node;
  int64_t annotation = stk_node_int(node, STK_ATTR_SHARDING);
  if (annotation) {
    visit_annotated(s, annotation - 1);
    return;
  }
  if (is_constant(s)) return;
  for (int i = 0; i < node->result_count; i++)
    s->out[i] = new_tensor(s->p, node->results[i].shape, NULL);
  if (node->op == STK_OP_WHILE || node->op == STK_OP_OPTIMIZATION_BARRIER) equate_results(s, s->in);
  if (node->op == STK_OP_WHILE)
    equate_results(s, walk(s->p, node->regions.items[1], s->out));
  else if (node->op == STK_OP_CALL || node->op == STK_OP_CASE)
    for (int i = 0; i < node->regions.count; i++)
      equate_results(s, walk(s->p, node->regions.items[i], s->in + (node->op == STK_OP_CASE)));
  else if (node->op != STK_OP_OPTIMIZATION_BARRIER)
    add_rule(s);
}

static tensor **look_up(propagation *p, tensor *const *by_id, stk_value *const *values, int count) {
  tensor **found = STK_NEW(&p->arena, tensor *, count);
  for (int i = 0; i < count; i++) found[i] = by_id[values[i]->id];
  return found;
}

/* Gives the tensors of the region's results. A function is walked again for each call. */
static tensor **walk(propagation *p, const stk_region *region, tensor *const *args) {
  tensor **by_id = STK_NEW(&p->arena, tensor *, region->value_count);
  for (int i = 0; i < region->params.count; i++) by_id[region->params.items[i]->id] = args[i];
  for (int n = 0; n < region->nodes.count; n++) {
    const stk_node *node = region->nodes.items[n];
    site s = {p, node, look_up(p, by_id, node->operands, node->operand_count),
              STK_NEW(&p->arena, tensor *, node->result_count)};
    visit(&s);
    for (int i = 0; i < node->result_count; i++) by_id[node->results[i].id] = s.out[i];
  }
  return look_up(p, by_id, region->results.items, region->results.count);
}

static stk_split *split_of(const tie *t) { return &t->tensor->sharding.splits[t->axis]; }

static int common_axes(const stk_split *a, const stk_split *b) {
  int count = 0;
  while (count < a->count && count < b->count && a->axes[count].size == b->axes[count].size &&
         a->axes[count].stride == b->axes[count].stride)
    count++;
  return count;
}

/* As much of the source's split as no other axis of the factor contradicts. */
static stk_split agreed_split(const rule *r, const tie *source) {
  stk_split split = *split_of(source);
  for (const tie *t = r->ties.items; t != STK_END(r->ties); t++) {
    int common = common_axes(&split, split_of(t));
    if (t->factor == source->factor && common < split_of(t)->count) split.count = (uint8_t)common;
  }
  return split;
}

static bool extend(const tie *t, const stk_split *wanted) {
  stk_split *split = split_of(t);
  int before = split->count;
  if (!split->open || common_axes(split, wanted) < before) return false;
  while (split->count < wanted->count) {
    stk_mesh_axis axis = wanted->axes[split->count];
    if (t->tensor->shape.dims[t->axis] % ((int64_t)stk_split_parts(split) * axis.size) ||
        !stk_sharding_admits(t->tensor->sharding, axis))
      break;
    split->axes[split->count++] = axis;
  }
  return split->count > before;
}

static bool spread(const rule *r, const tie *source) {
  stk_split split = agreed_split(r, source);
  bool changed = false;
  for (const tie *t = r->ties.items; t != STK_END(r->ties); t++)
    if (t->factor == source->factor) changed |= extend(t, &split);
  return changed;
}

/* Where two factors want the same mesh axis, the larger tensor's wins, and then the earlier's. */
static bool apply(const rule *r) {
  bool changed = false;
  for (int64_t size = INT64_MAX, next = -1; size >= 0; size = next, next = -1)
    for (int i = 0; i < r->ties.count; i++) {
      const tie *t = &r->ties.items[i];
      if (!split_of(t)->count) continue;
      int64_t elements = stk_shape_elements(t->tensor->shape);
      if (elements == size) changed |= spread(r, t);
      if (elements < size) next = stk_max(next, elements);
    }
  return changed;
}

static void settle(const propagation *p, rule_order last) {
  for (bool changed = true; changed;) {
    changed = false;
    for (int i = 0; i < 2 * p->rules.count; i++) {
      const rule *r = &p->rules.items[i < p->rules.count ? i : 2 * p->rules.count - 1 - i];
      if (r->order <= last) changed |= apply(r);
    }
  }
}

/* These tensors write to the partitioning's own splits. */
static tensor **ports(propagation *p, stk_value *const *values, const stk_sharding *shardings,
                      int count) {
  tensor **tensors = STK_NEW(&p->arena, tensor *, count);
  for (int i = 0; i < count; i++) {
    tensors[i] = STK_NEW(&p->arena, tensor, 1);
    *tensors[i] = (tensor){values[i]->shape, shardings[i]};
  }
  return tensors;
}

static stk_status propagate(void *context) {
  propagation *p = context;
  const stk_region *main = p->graph->main;
  tensor **given =
      walk(p, main, ports(p, main->params.items, p->partitioning->params, main->params.count));
  tensor **results = ports(p, main->results.items, p->partitioning->results, main->results.count);
  for (int i = 0; i < main->results.count; i++) {
    equate(p, given[i], results[i]);
    apply(&p->rules.items[p->rules.count - 1]);
  }
  settle(p, PASSING);
  settle(p, MIXING);
  return STK_OK;
}

stk_status stk_propagate_shardings(const stk_graph *graph, stk_partitioning *partitioning) {
  propagation p = {.graph = graph, .partitioning = partitioning};
  stk_status status = stk_arena_try(&p.arena, propagate, &p);
  stk_arena_free(&p.arena);
  return status;
}
