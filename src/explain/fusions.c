/* Which ops a modelled chip runs as one, and so which tensors it stores and for how long. */
#include "base/util.h"
#include "explain/model.h"

static bool swaps_only(stk_ints order, const stk_node *node, stk_attr_key one, stk_attr_key other) {
  int64_t a = stk_node_int(node, one), b = stk_node_int(node, other);
  for (int d = 0; d < order.count; d++)
    if (order.items[d] != (d == a ? b : d == b ? a : d)) return false;
  return true;
}

static bool absorbs_transpose(const stk_flow_op *user, const stk_flow_tensor *tensor,
                              stk_ints order) {
  if (!stk_flow_is(user, STK_OP_CONVOLUTION)) return stk_flow_is(user, STK_OP_DOT_GENERAL);
  return stk_flow_in(user, 0) == tensor
             ? swaps_only(order, user->node, STK_ATTR_INPUT_BATCH_DIMENSION,
                          STK_ATTR_INPUT_FEATURE_DIMENSION)
             : swaps_only(order, user->node, STK_ATTR_KERNEL_INPUT_FEATURE_DIMENSION,
                          STK_ATTR_KERNEL_OUTPUT_FEATURE_DIMENSION);
}

static bool moves_only_unit_axes(stk_shape shape, stk_ints order) {
  int64_t previous = -1;
  for (int d = 0; d < order.count; d++) {
    if (shape.dims[order.items[d]] == 1) continue;
    if (order.items[d] < previous) return false;
    previous = order.items[d];
  }
  return true;
}

static bool is_free_transpose(const stk_flow_op *op) {
  stk_ints order = stk_node_ints(op->node, STK_ATTR_PERMUTATION);
  const stk_flow_tensor *in = stk_flow_in(op, 0), *out = stk_flow_out(op);
  if (moves_only_unit_axes(in->shape, order) || stk_flow_is(in->maker, STK_OP_DOT_GENERAL))
    return true;
  if (stk_flow_is(in->maker, STK_OP_CONVOLUTION) &&
      swaps_only(order, in->maker->node, STK_ATTR_OUTPUT_BATCH_DIMENSION,
                 STK_ATTR_OUTPUT_FEATURE_DIMENSION))
    return true;
  for (int i = 0; i < out->users.count; i++)
    if (!absorbs_transpose(out->users.items[i], out, order)) return false;
  return !out->is_result;
}

static int64_t size_along(const stk_flow_tensor *tensor, int axis) {
  return axis < 0 ? 1 : tensor->shape.dims[axis];
}

/* Every element stays in its lane, and the padding stays where it is. */
static bool is_free_reshape(const stk_flow_op *op) {
  const stk_flow_tensor *in = stk_flow_in(op, 0), *out = stk_flow_out(op);
  if (in->bytes != out->bytes) return false;
  return in->bytes == (double)stk_shape_bytes(in->shape) ||
         size_along(in, in->tiling.lane) == size_along(out, out->tiling.lane);
}

static bool is_view(const stk_flow_op *op) {
  switch (op->node->op) {
    case STK_OP_BROADCAST_IN_DIM:
    case STK_OP_IOTA: return true;
    case STK_OP_CONSTANT:
      return stk_node_bytes(op->node, STK_ATTR_VALUE).size <=
             stk_dtype_size(stk_flow_out(op)->shape.dtype);
    case STK_OP_RESHAPE: return is_free_reshape(op);
    case STK_OP_TRANSPOSE: return is_free_transpose(op);
    default: return false;
  }
}

static bool is_anchor(const stk_flow_op *op) {
  return stk_flow_is_product(op) || stk_flow_is_pool(op) || stk_flow_is(op, STK_OP_REDUCE);
}

static bool absorbs(const stk_chip *chip, const stk_flow_op *user, const stk_flow_op *op) {
  if (user->is_view) return user->fusion != user && !stk_flow_is(user, STK_OP_BROADCAST_IN_DIM);
  if (stk_flow_is_product(op)) return stk_flow_is_elementwise(user);
  return stk_flow_is_elementwise(user) || (chip->is_tpu && is_anchor(user));
}

/* The fusion of all the op's users, if it can join that. A reduction never can. */
static stk_flow_op *fusion_to_join(const stk_chip *chip, const stk_flow_op *op) {
  bool is_product = chip->is_tpu && stk_flow_is_product(op);
  if (!is_product && !op->is_view && !stk_flow_is_elementwise(op)) return NULL;
  const stk_flow_tensor *out = stk_flow_out(op);
  if (out->is_result || !out->users.count) return NULL;
  stk_flow_op *fusion = out->users.items[0]->fusion;
  for (int i = 0; i < out->users.count; i++)
    if (out->users.items[i]->fusion != fusion || !absorbs(chip, out->users.items[i], op))
      return NULL;
  return fusion->runs != op->runs || (is_product && fusion->anchor) ? NULL : fusion;
}

static bool is_stored(const stk_flow_tensor *tensor) {
  const stk_flow_op *maker = tensor->maker;
  if (!maker || tensor->is_result || tensor->home) return true;
  return !maker->is_view && maker->fusion == maker;
}

/* Each tensor's own life. Users come later in the list, so theirs are known. */
static void find_life(const stk_flow *flow, stk_flow_tensor *tensor) {
  const stk_flow_op *maker = tensor->maker;
  bool is_loaded = !maker || stk_flow_is(maker, STK_OP_CONSTANT);
  tensor->first = is_loaded ? 0 : maker->index;
  tensor->last = tensor->is_result || tensor->is_donated ? flow->ops.count : tensor->first;
  tensor->first_use = tensor->last_use =
      is_loaded || stk_flow_is_control(maker) ? -1 : maker->index;
  for (int i = 0; i < tensor->users.count; i++) {
    const stk_flow_op *user = tensor->users.items[i];
    bool looks_through = user->out.count && !stk_flow_out(user)->stored;
    int end = looks_through ? stk_flow_out(user)->last : user->index;
    tensor->last = (int)stk_max(tensor->last, end);
    if (stk_flow_is_control(user)) continue;
    if (tensor->first_use < 0) tensor->first_use = user->index;
    tensor->last_use = (int)stk_max(tensor->last_use, end);
  }
}

static void share_life(const stk_flow_tensor *tensor, stk_flow_tensor *home) {
  home->first = (int)stk_min(home->first, tensor->first);
  home->last = (int)stk_max(home->last, tensor->last);
  home->last_use = (int)stk_max(home->last_use, tensor->last_use);
  if (home->first_use < 0 || (tensor->first_use >= 0 && tensor->first_use < home->first_use))
    home->first_use = tensor->first_use;
  home->stored = true;
}

void stk_fuse_flow(stk_flow *flow) {
  for (int i = flow->ops.count - 1; i >= 0; i--) {
    stk_flow_op *op = flow->ops.items[i];
    op->is_view = is_view(op);
    stk_flow_op *joined = fusion_to_join(&flow->chip, op);
    op->fusion = joined ? joined : op;
    if (is_anchor(op)) op->fusion->anchor = op;
  }
  for (int i = flow->tensors.count - 1; i >= 0; i--) {
    flow->tensors.items[i]->stored = is_stored(flow->tensors.items[i]);
    find_life(flow, flow->tensors.items[i]);
  }
  for (int i = 0; i < flow->tensors.count; i++)
    if (flow->tensors.items[i]->home)
      share_life(flow->tensors.items[i], stk_flow_home(flow->tensors.items[i]));
}
