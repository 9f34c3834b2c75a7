/* Which axes of each tensor a TPU pads to multiples of 128 and of 8. */
#include <inttypes.h>
#include <math.h>

#include "base/util.h"
#include "explain/model.h"

enum { LANES = 128, SUBLANES = 8, LARGE_BATCH = 64 };

int64_t stk_axis_multiple(stk_tiling tiling, int axis) {
  return axis == tiling.lane ? LANES : axis == tiling.sublane ? SUBLANES : 1;
}

static int64_t padded_size(stk_shape shape, stk_tiling tiling, int axis) {
  return stk_round_up(shape.dims[axis], stk_axis_multiple(tiling, axis));
}

double stk_padded_bytes(stk_shape shape, stk_tiling tiling) {
  double bytes = (double)stk_dtype_size(shape.dtype);
  for (int d = 0; d < shape.rank; d++) bytes *= (double)padded_size(shape, tiling, d);
  return bytes;
}

const char *stk_format_padded(stk_arena *arena, stk_shape shape, stk_tiling tiling) {
  int64_t dims[STK_MAX_RANK];
  for (int d = 0; d < shape.rank; d++) dims[d] = padded_size(shape, tiling, d);
  return stk_arena_format(arena, "%s",
                          stk_shape_format((stk_shape){shape.dtype, shape.rank, dims}).text);
}

static stk_tiling plain_tiling(stk_shape shape) {
  return (stk_tiling){shape.rank - 1, (int)stk_max(-1, shape.rank - 2)};
}

static stk_tiling least_waste(stk_shape shape, int first, int second) {
  stk_tiling one = {second, first}, other = {first, second};
  return stk_padded_bytes(shape, other) < stk_padded_bytes(shape, one) ? other : one;
}

static int axis_of(const stk_flow_op *op, stk_attr_key key) {
  return (int)stk_node_int(op->node, key);
}

static int64_t batch_of(const stk_flow_op *op) {
  return stk_flow_in(op, 0)->shape.dims[axis_of(op, STK_ATTR_INPUT_BATCH_DIMENSION)];
}

/* A tie goes to the earliest, since forward convolutions come first. */
static int64_t most_common_batch(const stk_flow *flow) {
  STK_LIST(int64_t) batches = {0};
  for (int i = 0; i < flow->ops.count; i++)
    if (stk_flow_is(flow->ops.items[i], STK_OP_CONVOLUTION))
      STK_PUSH(flow->arena, batches, batch_of(flow->ops.items[i]));
  int64_t best = 0;
  for (int i = 0, most = 0; i < batches.count - most; i++) {
    int count = 0;
    for (int k = i; k < batches.count; k++) count += batches.items[k] == batches.items[i];
    if (count <= most) continue;
    most = count;
    best = batches.items[i];
  }
  return best;
}

static double spatial_size(stk_shape shape, stk_ints axes) {
  double size = 1;
  for (int i = 0; i < axes.count; i++) size *= (double)shape.dims[axes.items[i]];
  return size;
}

/* It sums over the model's batch, which stands where its input features would. */
static bool is_kernel_gradient(const stk_flow_op *op, int64_t batch) {
  const stk_node *node = op->node;
  if (stk_node_int(node, STK_ATTR_BATCH_GROUP_COUNT) > 1) return true;
  if (stk_flow_in(op, 0)->shape.dims[axis_of(op, STK_ATTR_INPUT_FEATURE_DIMENSION)] != batch)
    return false;
  return batch_of(op) != batch ||
         spatial_size(stk_flow_in(op, 1)->shape,
                      stk_node_ints(node, STK_ATTR_KERNEL_SPATIAL_DIMENSIONS)) >
             spatial_size(stk_flow_out(op)->shape,
                          stk_node_ints(node, STK_ATTR_OUTPUT_SPATIAL_DIMENSIONS));
}

static bool is_activation_gradient(const stk_flow_op *op) {
  return stk_flow_is(stk_flow_in(op, 1)->maker, STK_OP_REVERSE) ||
         stk_ints_contain(stk_node_ints(op->node, STK_ATTR_WINDOW_REVERSAL), 1);
}

static void settle(stk_flow_tensor *tensor, stk_tiling tiling) {
  if (tensor->follows_convolution) return;
  tensor->tiling = tiling;
  tensor->follows_convolution = true;
}

typedef struct {
  const char *kind;
  stk_tiling tilings[3]; /* by STK_LHS, STK_RHS and STK_OUT */
} product_form;

static product_form convolution_form(const stk_flow_op *op, int64_t batch) {
  int in_batch = axis_of(op, STK_ATTR_INPUT_BATCH_DIMENSION);
  int in_feature = axis_of(op, STK_ATTR_INPUT_FEATURE_DIMENSION);
  int out_batch = axis_of(op, STK_ATTR_OUTPUT_BATCH_DIMENSION);
  int out_feature = axis_of(op, STK_ATTR_OUTPUT_FEATURE_DIMENSION);
  bool of_kernel = is_kernel_gradient(op, batch);
  bool batch_in_lanes = (batch >= LARGE_BATCH) != of_kernel;
  return (product_form){
      of_kernel                    ? "kernel gradient"
      : is_activation_gradient(op) ? "activation gradient"
                                   : "convolution",
      {batch_in_lanes ? (stk_tiling){in_batch, in_feature} : (stk_tiling){in_feature, in_batch},
       least_waste(stk_flow_in(op, 1)->shape, axis_of(op, STK_ATTR_KERNEL_INPUT_FEATURE_DIMENSION),
                   axis_of(op, STK_ATTR_KERNEL_OUTPUT_FEATURE_DIMENSION)),
       of_kernel        ? least_waste(stk_flow_out(op)->shape, out_batch, out_feature)
       : batch_in_lanes ? (stk_tiling){out_batch, out_feature}
                        : (stk_tiling){out_feature, out_batch}}};
}

static void pad_product(stk_flow *flow, stk_flow_op *op) {
  static const char *const roles[2][3] = {{"left", "right", "result"},
                                          {"activations", "kernel", "result"}};
  stk_flow_tensor *tensors[3] = {stk_flow_in(op, 0), stk_flow_in(op, 1), stk_flow_out(op)};
  bool convolves = stk_flow_is(op, STK_OP_CONVOLUTION);
  product_form form =
      convolves ? convolution_form(op, flow->batch) : (product_form){.kind = "matmul"};
  for (int i = STK_LHS; i <= STK_OUT; i++) {
    stk_shape shape = tensors[i]->shape;
    stk_tiling tiling = convolves ? form.tilings[i] : plain_tiling(shape);
    if (convolves) settle(tensors[i], tiling);
    STK_PUSH(flow->arena, flow->paddings,
             (stk_padding){op, form.kind, roles[convolves][i], shape, tiling});
    /* Each axis of a product lies in two of its three tensors. */
    if (stk_shape_bytes(shape))
      op->padding *= sqrt(stk_padded_bytes(shape, tiling) / (double)stk_shape_bytes(shape));
  }
}

static bool keeps_axes(const stk_flow_op *op) {
  return stk_flow_is_elementwise(op) || stk_flow_is_pool(op) || stk_flow_is(op, STK_OP_SLICE) ||
         stk_flow_is(op, STK_OP_PAD) || stk_flow_is(op, STK_OP_CONCATENATE) ||
         stk_flow_is(op, STK_OP_REVERSE);
}

static void share_tiling(const stk_flow_op *op) {
  if (!keeps_axes(op)) return;
  stk_flow_tensor *out = stk_flow_out(op);
  for (int i = 0; i < op->in.count; i++)
    if (stk_flow_in(op, i)->follows_convolution) settle(out, stk_flow_in(op, i)->tiling);
  for (int i = 0; out->follows_convolution && i < op->in.count; i++)
    if (stk_flow_in(op, i)->shape.rank == out->shape.rank) settle(stk_flow_in(op, i), out->tiling);
}

static void spread_tilings(const stk_flow *flow) {
  for (int i = 0; i < flow->ops.count; i++) share_tiling(flow->ops.items[i]);
  for (int i = flow->ops.count - 1; i >= 0; i--) share_tiling(flow->ops.items[i]);
}

/* A pool's batch and feature are the first and the last of the axes that it does not pool. */
static void pad_pool(stk_flow *flow, const stk_flow_op *op) {
  stk_flow_tensor *in = stk_flow_in(op, 0), *out = stk_flow_out(op);
  stk_ints window = stk_node_ints(op->node, STK_ATTR_WINDOW_DIMENSIONS);
  int batch = -1, feature = -1;
  for (int d = 0; d < window.count; d++) {
    if (window.items[d] != 1) continue;
    if (batch < 0) batch = d;
    feature = d;
  }
  if (batch != feature) settle(in, least_waste(in->shape, batch, feature));
  share_tiling(op);
  const char *kind = stk_flow_is(op, STK_OP_REDUCE_WINDOW) ? "pool" : "max-pool gradient";
  STK_PUSH(flow->arena, flow->paddings,
           (stk_padding){op, kind, "activations", in->shape, in->tiling});
  STK_PUSH(flow->arena, flow->paddings, (stk_padding){op, kind, "result", out->shape, out->tiling});
}

static void choose_for_tpu(stk_flow *flow) {
  flow->batch = most_common_batch(flow);
  for (int i = 0; i < flow->ops.count; i++)
    if (stk_flow_is_product(flow->ops.items[i])) pad_product(flow, flow->ops.items[i]);
  spread_tilings(flow);
  for (int i = 0; i < flow->ops.count; i++)
    if (stk_flow_is_pool(flow->ops.items[i])) pad_pool(flow, flow->ops.items[i]);
  spread_tilings(flow);
}

void stk_choose_tilings(stk_flow *flow) {
  for (int i = 0; i < flow->tensors.count; i++) {
    stk_flow_tensor *tensor = flow->tensors.items[i];
    tensor->tiling = flow->chip.is_tpu ? plain_tiling(tensor->shape) : (stk_tiling){-1, -1};
  }
  if (flow->chip.is_tpu) choose_for_tpu(flow);
  for (int i = 0; i < flow->tensors.count; i++) {
    stk_flow_tensor *tensor = flow->tensors.items[i];
    tensor->bytes = stk_padded_bytes(tensor->shape, tensor->tiling);
  }
}
