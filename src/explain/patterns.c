/* The patterns that cost time on a TPU or an IPU. */
#include <math.h>

#include "explain/model.h"

/* Smaller things are not worth a change. */
enum { LEAST_ELEMENTS = 1024, LEAST_WASTED_BYTES = 65536, HEAVY_PADDING = 2 };

static const stk_flow_op *maker_of(const stk_flow_op *op, int operand) {
  return operand < op->in.count ? stk_flow_in(op, operand)->maker : NULL;
}

static const stk_flow_op *only_user(const stk_flow_op *op) {
  const stk_flow_tensor *out = stk_flow_out(op);
  return out->users.count == 1 && !out->is_result ? out->users.items[0] : NULL;
}

static int64_t elements_in(const stk_flow_op *op) {
  return stk_shape_elements(stk_flow_in(op, 0)->shape);
}

/* The nearest op that `accepts`, through at most `depth` elementwise ops, reshapes and views. */
static const stk_flow_op *find_before(const stk_flow_op *op, int depth,
                                      bool (*accepts)(const stk_flow_op *op)) {
  for (int i = 0; depth > 0 && i < op->in.count; i++) {
    const stk_flow_op *maker = maker_of(op, i);
    if (!maker) continue;
    if (accepts(maker)) return maker;
    bool passes =
        maker->is_view || stk_flow_is_elementwise(maker) || stk_flow_is(maker, STK_OP_RESHAPE);
    const stk_flow_op *found = passes ? find_before(maker, depth - 1, accepts) : NULL;
    if (found) return found;
  }
  return NULL;
}

/* Each of these gives the cycles that the pattern at an op costs, or 0 if it is not there. */

/* Images whose spatial axes are split, moved and merged into others. */
static double space_to_batch(const stk_flow_op *op) {
  if (!stk_flow_is(op, STK_OP_TRANSPOSE) || op->is_view) return 0;
  const stk_flow_op *split = maker_of(op, 0), *merge = only_user(op);
  if (!stk_flow_is(split, STK_OP_RESHAPE) || !stk_flow_is(merge, STK_OP_RESHAPE)) return 0;
  int rank = stk_flow_in(split, 0)->shape.rank;
  if (rank < 3 || stk_flow_out(op)->shape.rank < rank + 2) return 0;
  return split->cycles + op->cycles + merge->cycles;
}

static double transpose(const stk_flow_op *op) {
  return stk_flow_is(op, STK_OP_TRANSPOSE) && space_to_batch(op) == 0 ? op->cycles : 0;
}

static double padded_slice(const stk_flow_op *op) {
  bool is_dynamic = stk_flow_is(op, STK_OP_DYNAMIC_SLICE);
  if (!is_dynamic && !stk_flow_is(op, STK_OP_SLICE)) return 0;
  const stk_flow_tensor *in = stk_flow_in(op, 0);
  stk_ints starts = stk_node_ints(op->node, STK_ATTR_START_INDICES);
  stk_ints strides = stk_node_ints(op->node, STK_ATTR_STRIDES);
  for (int d = 0; d < in->shape.rank; d++) {
    int64_t multiple = stk_axis_multiple(in->tiling, d), size = stk_flow_out(op)->shape.dims[d];
    if (multiple == 1 || size == in->shape.dims[d]) continue;
    if (is_dynamic || size % multiple || starts.items[d] % multiple || strides.items[d] != 1)
      return op->cycles;
  }
  return 0;
}

static double padded_concatenation(const stk_flow_op *op) {
  if (!stk_flow_is(op, STK_OP_CONCATENATE)) return 0;
  int axis = (int)stk_node_int(op->node, STK_ATTR_DIMENSION);
  for (int i = 0; i < op->in.count; i++)
    if (stk_flow_in(op, i)->shape.dims[axis] % stk_axis_multiple(stk_flow_out(op)->tiling, axis))
      return op->cycles;
  return 0;
}

static bool is_input(const stk_flow_tensor *tensor) {
  return tensor->maker ? stk_flow_calls(tensor->maker, "stoker.infeed") : !tensor->is_donated;
}

/* Reshaping a flat input is the remedy for a padded one. */
static double padded_reshape(const stk_flow_op *op) {
  if (!stk_flow_is(op, STK_OP_RESHAPE)) return 0;
  const stk_flow_tensor *in = stk_flow_in(op, 0);
  bool unflattens_input =
      is_input(in) && in->shape.rank <= 2 && stk_flow_out(op)->shape.rank > in->shape.rank;
  if (unflattens_input || space_to_batch(in->maker) > 0 || space_to_batch(only_user(op)) > 0)
    return 0;
  return op->cycles;
}

/* The op that a plain reduction combines with, or STK_OP_COUNT. */
static stk_opcode combiner(const stk_flow_op *op) {
  if (!stk_flow_is(op, STK_OP_REDUCE) || op->out.count != 1) return STK_OP_COUNT;
  const stk_region *region = op->node->regions.items[0];
  return region->nodes.count == 1 ? region->nodes.items[0]->op : STK_OP_COUNT;
}

static bool is_one_number(const stk_flow_tensor *tensor) {
  while (stk_flow_is(tensor->maker, STK_OP_BROADCAST_IN_DIM))
    tensor = stk_flow_in(tensor->maker, 0);
  return stk_shape_elements(tensor->shape) == 1 ||
         (stk_flow_is(tensor->maker, STK_OP_CONSTANT) && tensor->maker->is_view);
}

static double work_after_reduction(const stk_flow_op *op) {
  const stk_flow_op *user = combiner(op) == STK_OP_ADD ? only_user(op) : NULL;
  if (!user || user->in.count != 2) return 0;
  bool is_left = maker_of(user, 0) == op;
  bool scales = stk_flow_is(user, STK_OP_MULTIPLY) || (is_left && stk_flow_is(user, STK_OP_DIVIDE));
  return scales && is_one_number(stk_flow_in(user, is_left)) ? user->cycles : 0;
}

static double chained_reductions(const stk_flow_op *op) {
  if (combiner(op) == STK_OP_COUNT) return 0;
  const stk_flow_op *next = only_user(op);
  while (next && (next->is_view || stk_flow_is(next, STK_OP_RESHAPE) ||
                  (stk_flow_is(next, STK_OP_DIVIDE) && is_one_number(stk_flow_in(next, 1)))))
    next = only_user(next);
  if (!next || combiner(next) != combiner(op)) return 0;
  /* Differentiation leaves sums over axes of length 1, which cost nothing. */
  return elements_in(next) > stk_shape_elements(stk_flow_out(next)->shape) ? next->cycles : 0;
}

/* A sum over the batch and everything else but one axis. */
static bool is_batch_statistic(const stk_flow_op *op) {
  return combiner(op) == STK_OP_ADD && stk_flow_out(op)->shape.rank == 1 &&
         stk_ints_contain(stk_node_ints(op->node, STK_ATTR_DIMENSIONS), 0);
}

/* The root of a variance that had to wait for the mean. The reader expands StableHLO's own batch
 * norm into ops that all have its location. */
static double unfused_batch_norm(const stk_flow_op *op) {
  if (!stk_flow_is(op, STK_OP_RSQRT) && !stk_flow_is(op, STK_OP_SQRT)) return 0;
  const stk_flow_op *variance = find_before(op, 7, is_batch_statistic);
  if (!variance || elements_in(variance) < LEAST_ELEMENTS ||
      !find_before(variance, 7, is_batch_statistic))
    return 0;
  bool is_one_op = op->node->location && op->node->location == variance->node->location;
  return is_one_op ? 0 : variance->fusion_cycles;
}

static double max_pool_gradient(const stk_flow_op *op) {
  return stk_flow_is(op, STK_OP_SELECT_AND_SCATTER) ? op->cycles : 0;
}

/* log(-log(u)), as in Gumbel noise. */
static bool is_double_log(const stk_flow_op *op) {
  if (!stk_flow_is(op, STK_OP_LOG) || !stk_flow_is(maker_of(op, 0), STK_OP_NEGATE)) return false;
  const stk_flow_op *inner = maker_of(maker_of(op, 0), 0);
  return stk_flow_is(inner, STK_OP_LOG) || stk_flow_is(inner, STK_OP_LOG_PLUS_ONE);
}

static double categorical_sampling(const stk_flow_op *op) {
  bool is_argmax = stk_flow_is(op, STK_OP_REDUCE) && op->out.count == 2;
  const stk_flow_op *noise = is_argmax ? find_before(op, 5, is_double_log) : NULL;
  if (!noise) return 0;
  return op->fusion_cycles + (noise->fusion == op ? 0 : noise->fusion->fusion_cycles);
}

static double padded_product(const stk_flow_op *op) {
  return op->padding >= HEAVY_PADDING ? op->cycles * (1 - 1 / op->padding) : 0;
}

static const struct {
  double (*cost)(const stk_flow_op *op);
  bool on_ipu;
  stk_pattern pattern;
} rules[] = {
    {transpose,
     true,
     {"transpose", "This transpose copies its tensor, since no product absorbs it.",
      "Put it next to a matmul, make it swap only a convolution's batch and feature, or keep the "
      "data in the order that is needed."}},
    {space_to_batch,
     true,
     {"space_to_batch",
      "Moving blocks of space to the batch or the depth, or back, shuffles every element.",
      "Use a strided or dilated convolution, or rearrange the data in the input pipeline."}},
    {padded_slice,
     false,
     {"padded_slice", "This slice cuts a padded axis off its boundaries, so elements change lanes.",
      "Slice another axis, cut at multiples of 128 or 8, or keep the parts as separate arrays."}},
    {padded_concatenation,
     false,
     {"padded_concatenation", "These pieces join along a padded axis, so elements change lanes.",
      "Join along another axis, or make each piece a multiple of 128 or 8."}},
    {padded_reshape,
     false,
     {"padded_reshape", "This reshape changes a padded axis, so it copies the tensor.",
      "Reshape only the other axes, or make the padded ones multiples of 128 and 8."}},
    {work_after_reduction,
     false,
     {"work_after_reduction",
      "A reduction absorbs the work on its inputs, but not this scaling of its result.",
      "Scale first: write sum(x * y) for sum(x) * y."}},
    {chained_reductions,
     true,
     {"chained_reductions",
      "A second reduction of the same kind follows this one, and they cannot fuse.",
      "Reduce over all the axes at once."}},
    {unfused_batch_norm,
     false,
     {"unfused_batch_norm",
      "This batch norm's variance waits for its mean, and reads the activations again.",
      "Use a fused batch norm, or take mean(x) and mean(x * x), which run together."}},
    {max_pool_gradient,
     false,
     {"max_pool_gradient", "The gradient of a max pool searches every window again.",
      "If the model allows, use average pooling or a strided convolution."}},
    {categorical_sampling,
     true,
     {"categorical_sampling",
      "Categorical sampling draws a number and takes two logarithms for every class.",
      "Draw one uniform number for each sample and search the cumulative probabilities, or for two "
      "classes use Bernoulli."}},
    {padded_product,
     false,
     {"padded_product", "At least half of this product's arithmetic is on padding.",
      "Choose a batch and feature counts that are multiples of 128 and 8."}},
};

static const stk_pattern padded_input = {
    "padded_input", "This input is at least half padding, which is transferred and stored too.",
    "Send it flat, and reshape it on the device."};

static const stk_pattern idle_during_transfer = {
    "transfer_without_io_tiles", "The tiles stand idle while data crosses from or to the host.",
    "Give io_tiles.num_io_tiles the count that the sweep of I/O tiles finds fastest, send narrower "
    "types, and donate the state."};

static void check_input(const stk_flow *flow, const stk_flow_tensor *tensor, stk_advice *advice) {
  double needed = (double)stk_shape_bytes(tensor->shape), wasted = tensor->bytes - needed;
  if (!is_input(tensor) || tensor->bytes < HEAVY_PADDING * needed || wasted < LEAST_WASTED_BYTES)
    return;
  const stk_flow_op *place = tensor->users.count ? tensor->users.items[0] : tensor->maker;
  stk_advise(advice, &padded_input, place ? place->node : NULL,
             stk_describe_tensor(flow->arena, tensor),
             stk_host_cycles(&flow->chip, wasted) * (tensor->maker ? tensor->maker->runs : 1));
}

void stk_find_patterns(const stk_flow *flow, const stk_estimate *estimate, stk_advice *advice) {
  for (int i = 0; i < flow->ops.count; i++) {
    const stk_flow_op *op = flow->ops.items[i];
    if (!op->in.count || !op->out.count) continue;
    bool is_small = elements_in(op) < LEAST_ELEMENTS &&
                    stk_shape_elements(stk_flow_out(op)->shape) < LEAST_ELEMENTS;
    for (size_t r = 0; r < sizeof rules / sizeof *rules; r++) {
      if (!flow->chip.is_tpu && !rules[r].on_ipu) continue;
      double cycles = is_small && rules[r].cost != unfused_batch_norm ? 0 : rules[r].cost(op);
      if (cycles > 0)
        stk_advise(advice, &rules[r].pattern, op->node,
                   stk_shape_format(stk_flow_in(op, 0)->shape).text, cycles);
    }
  }
  for (int i = 0; i < flow->tensors.count; i++) check_input(flow, flow->tensors.items[i], advice);
  double busy = estimate->compute + estimate->exchange;
  if (!flow->chip.is_tpu && estimate->io_tile_bytes == 0 &&
      estimate->stream_bytes >= LEAST_WASTED_BYTES && estimate->host > busy / 4)
    stk_advise(advice, &idle_during_transfer, NULL,
               stk_arena_format(flow->arena, "%s bytes at a time",
                                stk_format_count(flow->arena, estimate->stream_bytes)),
               estimate->host);
}
