/* Convolution as a sum of products over overlapping windows of the padded input. Both gradients
 * arrive as convolutions too, with their axes in other roles. */
#include <stdlib.h>

#include "compiler/lower/lowering.h"

enum { MOST_SPATIAL_AXES = 4, MOST_PHASES = 256 };

typedef struct {
  int64_t axes[3]; /* its number in the input, the kernel and the result */
  int64_t inputs, taps, outputs;
  int64_t stride, low, input_dilation, kernel_dilation;
  bool reversed;
  /* With a dilated input, only some taps meet real elements, and which ones repeats every `phases`
   * outputs. Each phase is a dense convolution by itself, so no zero is ever multiplied. */
  int64_t phases, tap_step;
} spatial_axis;

/* Output number `first + q * phases` takes tap `first_tap + t * tap_step` from input element
 * `start + q * output_distance + t * tap_distance`. */
typedef struct {
  int64_t outputs, taps, first_tap, start, output_distance, tap_distance;
} phase;

static phase phase_of(const spatial_axis *s, int64_t first) {
  phase p = {.outputs = stk_ceil_div(s->outputs - first, s->phases),
             .output_distance = s->phases * s->stride / s->input_dilation,
             .tap_distance = s->tap_step * s->kernel_dilation / s->input_dilation};
  for (int64_t tap = 0; tap < stk_min(s->taps, s->tap_step); tap++) {
    int64_t position = first * s->stride + tap * s->kernel_dilation - s->low;
    if (position % s->input_dilation != 0) continue;
    p.first_tap = tap;
    p.taps = stk_ceil_div(s->taps - tap, s->tap_step);
    p.start = position / s->input_dilation;
  }
  return p;
}

static int64_t phase_count(const spatial_axis *s) { return stk_min(s->phases, s->outputs); }

static spatial_axis read_axis(const stk_node *node, int64_t i) {
  spatial_axis s = {.axes = {stk_node_ints(node, STK_ATTR_INPUT_SPATIAL_DIMENSIONS).items[i],
                             stk_node_ints(node, STK_ATTR_KERNEL_SPATIAL_DIMENSIONS).items[i],
                             stk_node_ints(node, STK_ATTR_OUTPUT_SPATIAL_DIMENSIONS).items[i]},
                    .stride = stk_node_ints(node, STK_ATTR_WINDOW_STRIDES).items[i],
                    .low = stk_node_ints(node, STK_ATTR_PADDING).items[2 * i],
                    .input_dilation = stk_node_ints(node, STK_ATTR_LHS_DILATION).items[i],
                    .kernel_dilation = stk_node_ints(node, STK_ATTR_RHS_DILATION).items[i],
                    .reversed = stk_node_ints(node, STK_ATTR_WINDOW_REVERSAL).items[i]};
  s.inputs = node->operands[STK_LHS]->shape.dims[s.axes[STK_LHS]];
  s.taps = node->operands[STK_RHS]->shape.dims[s.axes[STK_RHS]];
  s.outputs = node->results[0].shape.dims[s.axes[STK_OUT]];
  s.phases = s.input_dilation / stk_gcd(s.stride, s.input_dilation);
  s.tap_step = s.input_dilation / stk_gcd(s.kernel_dilation, s.input_dilation);
  return s;
}

static void find_padding(const spatial_axis *s, int64_t *low, int64_t *high) {
  for (int64_t first = 0; first < phase_count(s); first++) {
    phase p = phase_of(s, first);
    if (p.taps == 0) continue;
    int64_t last = p.start + (p.outputs - 1) * p.output_distance + (p.taps - 1) * p.tap_distance;
    *low = stk_max(*low, -p.start);
    *high = stk_max(*high, last - (s->inputs - 1));
  }
}

/* Row-major, but with `innermost` last unless it is negative. */
static const int64_t *with_last(stk_lowering *l, int rank, int64_t innermost) {
  if (innermost < 0) return NULL;
  int64_t *order = STK_NEW(l->arena, int64_t, rank);
  for (int a = 0; a < rank - 1; a++) order[a] = a + (a >= innermost);
  order[rank - 1] = innermost;
  return order;
}

static bool place_operand(stk_lowering *l, int side, bool narrow, const int64_t *low,
                          const int64_t *high, int64_t innermost, stk_product_sum *sum,
                          int64_t *strides) {
  stk_term x = stk_operand(l, side);
  x.expr = (narrow ? stk_readable : stk_convert)(l, x.expr, stk_product_dtype(l));
  if (!x.expr) return false;
  x.shape.dtype = stk_expr_dtype(x.expr);
  bool copy = innermost >= 0 &&
              !(stk_expr_as_strided(l->arena, x.expr, x.shape, strides) && strides[innermost] == 1);
  for (int a = 0; a < x.shape.rank; a++) copy |= low[a] || high[a];
  if (copy)
    x = stk_pad_edges(l, x, stk_splat(l, x.shape.dtype, 0, 1), low, high,
                      with_last(l, x.shape.rank, innermost));
  return stk_product_operand(l, x, sum, side, strides);
}

bool stk_place_conv_operand(stk_lowering *l, int side, int64_t innermost, stk_product_sum *sum,
                            int64_t *strides) {
  const int64_t none[STK_MAX_RANK] = {0};
  return place_operand(l, side, false, none, none, innermost, sum, strides);
}

/* The input's axis of channels, if narrow operands pay; else -1. They pay only with grouped
 * kernels, and where the windows lie in runs that pack as whole vectors. */
static int64_t axis_for_narrow_operands(const stk_lowering *l, int64_t groups) {
  enum { RUN = 16 };
  stk_term x = stk_operand(l, STK_LHS);
  stk_dtype dtype = stk_product_dtype(l), stored = x.shape.dtype;
  bool integers = dtype == STK_I32 || dtype == STK_U32;
  if (groups > 1 || !l->kernels->grouped[integers ? STK_I16 : stored] || dtype == STK_F64)
    return -1;
  int64_t strides[STK_MAX_RANK], axis = x.shape.rank - 1;
  if (stk_expr_as_strided(l->arena, x.expr, x.shape, strides))
    while (axis > 0 && (strides[axis] != 1 || x.shape.dims[axis] == 1)) axis--;
  if (stk_ints_contain(stk_node_ints(l->node, STK_ATTR_INPUT_SPATIAL_DIMENSIONS), axis))
    axis = stk_node_int(l->node, STK_ATTR_INPUT_FEATURE_DIMENSION);
  return x.shape.dims[axis] % RUN == 0 ? axis : -1;
}

static bool fill_with_zeros(stk_lowering *l, const stk_product_sum *sum) {
  int64_t dims[STK_COUNT_OF(sum->axes)], strides[STK_COUNT_OF(sum->axes)];
  for (int a = 0; a < sum->rank; a++) {
    dims[a] = sum->axes[a].role == STK_DEPTH ? 1 : sum->axes[a].size;
    strides[a] = sum->axes[a].strides[STK_OUT];
  }
  stk_buffer *out = sum->buffers[STK_OUT];
  return stk_store(
      l, stk_splat(l, out->dtype, 0, stk_product(dims, sum->rank)),
      stk_expr_strided(l->arena, out, sum->offsets[STK_OUT], sum->rank, dims, strides));
}

/* Emits a product for each choice of a phase along each of the remaining axes. */
static bool emit_phases(stk_lowering *l, const stk_product_sum *outer, const spatial_axis *s,
                        int remaining, int64_t strides[3][STK_MAX_RANK], const int64_t *low) {
  if (remaining == 0) {
    for (int a = 0; a < outer->rank; a++)
      if (outer->axes[a].size == 0) return fill_with_zeros(l, outer);
    return stk_emit_product(l, outer);
  }
  int64_t input = strides[STK_LHS][s->axes[STK_LHS]];
  int64_t kernel = strides[STK_RHS][s->axes[STK_RHS]];
  int64_t output = strides[STK_OUT][s->axes[STK_OUT]];
  for (int64_t first = 0; first < phase_count(s); first++) {
    phase p = phase_of(s, first);
    stk_product_sum sum = *outer;
    sum.offsets[STK_LHS] += (p.start + low[s->axes[STK_LHS]]) * input;
    sum.offsets[STK_RHS] += (s->reversed ? s->taps - 1 - p.first_tap : p.first_tap) * kernel;
    sum.offsets[STK_OUT] += first * output;
    sum.axes[sum.rank++] =
        (stk_product_axis){STK_ROWS, p.outputs, {p.output_distance * input, 0, s->phases * output}};
    sum.axes[sum.rank++] = (stk_product_axis){
        STK_DEPTH,
        p.taps,
        {p.tap_distance * input, s->tap_step * (s->reversed ? -kernel : kernel), 0}};
    if (!emit_phases(l, &sum, s + 1, remaining - 1, strides, low)) return false;
  }
  return true;
}

/* The axes that are not spatial. Groups are a batch axis of the product. */
static void add_feature_axes(const stk_node *node, int64_t strides[3][STK_MAX_RANK],
                             int64_t grouped_axis, int64_t groups, stk_product_sum *sum) {
  const int64_t *input = strides[STK_LHS], *kernel = strides[STK_RHS], *output = strides[STK_OUT];
  int64_t batch = stk_node_int(node, STK_ATTR_INPUT_BATCH_DIMENSION);
  int64_t feature = stk_node_int(node, STK_ATTR_INPUT_FEATURE_DIMENSION);
  int64_t kernel_in = stk_node_int(node, STK_ATTR_KERNEL_INPUT_FEATURE_DIMENSION);
  int64_t kernel_out = stk_node_int(node, STK_ATTR_KERNEL_OUTPUT_FEATURE_DIMENSION);
  int64_t out_batch = stk_node_int(node, STK_ATTR_OUTPUT_BATCH_DIMENSION);
  int64_t out_feature = stk_node_int(node, STK_ATTR_OUTPUT_FEATURE_DIMENSION);
  const int64_t *kernel_dims = node->operands[STK_RHS]->shape.dims;
  int64_t group_inputs = node->operands[STK_LHS]->shape.dims[grouped_axis] / groups;
  int64_t cols = kernel_dims[kernel_out] / groups;
  const stk_product_axis axes[] = {
      {STK_BATCH,
       groups,
       {group_inputs * input[grouped_axis], cols * kernel[kernel_out], cols * output[out_feature]}},
      {STK_ROWS, node->results[0].shape.dims[out_batch], {input[batch], 0, output[out_batch]}},
      {STK_COLS, cols, {0, kernel[kernel_out], output[out_feature]}},
      {STK_DEPTH, kernel_dims[kernel_in], {input[feature], kernel[kernel_in], 0}},
  };
  memcpy(sum->axes, axes, sizeof axes);
  sum->rank = STK_COUNT_OF(axes);
}

/* Features last, whatever the program says: the ops that follow inherit the layout. But the
 * gradient of weights with few outputs has a batch, their inputs, that fills the vectors better. */
static const int64_t *result_order(stk_lowering *l, int64_t groups, const int64_t *input_strides) {
  const stk_node *node = l->node;
  stk_shape shape = node->results[0].shape;
  stk_dtype dtype = stk_product_dtype(l);
  int64_t feature = stk_node_int(node, STK_ATTR_OUTPUT_FEATURE_DIMENSION);
  int64_t batch = stk_node_int(node, STK_ATTR_OUTPUT_BATCH_DIMENSION);
  if (groups > 1 || !stk_columns_are_few(l, dtype, shape.dims[feature]) ||
      stk_columns_are_few(l, dtype, shape.dims[batch]) ||
      input_strides[stk_node_int(node, STK_ATTR_INPUT_BATCH_DIMENSION)] != 1)
    return with_last(l, shape.rank, feature);
  int64_t *order = STK_NEW(l->arena, int64_t, shape.rank);
  order[0] = feature;
  for (int a = 1; a < shape.rank - 1; a++)
    order[a] = stk_node_ints(node, STK_ATTR_OUTPUT_SPATIAL_DIMENSIONS).items[a - 1];
  order[shape.rank - 1] = batch;
  return order;
}

stk_expr stk_lower_convolution(stk_lowering *l) {
  stk_expr faster = stk_lower_winograd(l);
  if (faster) return faster;
  const stk_node *node = l->node;
  stk_shape shape = node->results[0].shape;
  stk_dtype dtype = stk_product_dtype(l);
  int spatial_rank = shape.rank - 2;
  if (dtype == STK_DTYPE_COUNT || spatial_rank > MOST_SPATIAL_AXES) return NULL;
  spatial_axis spatial[MOST_SPATIAL_AXES] = {0};
  int64_t low[STK_MAX_RANK] = {0}, high[STK_MAX_RANK] = {0};
  int64_t phases = 1;
  for (int i = 0; i < spatial_rank; i++) {
    spatial_axis *s = &spatial[i];
    *s = read_axis(node, i);
    if (s->input_dilation > MOST_PHASES || (phases *= phase_count(s)) > MOST_PHASES ||
        stk_max(stk_max(s->stride, s->kernel_dilation), llabs(s->low)) > UINT16_MAX)
      return NULL;
    find_padding(s, &low[s->axes[STK_LHS]], &high[s->axes[STK_LHS]]);
  }

  int64_t batch_groups = stk_node_int(node, STK_ATTR_BATCH_GROUP_COUNT);
  int64_t groups = batch_groups * stk_node_int(node, STK_ATTR_FEATURE_GROUP_COUNT);
  int64_t grouped_axis = stk_node_int(
      node, batch_groups > 1 ? STK_ATTR_INPUT_BATCH_DIMENSION : STK_ATTR_INPUT_FEATURE_DIMENSION);
  int64_t kernel_out = stk_node_int(node, STK_ATTR_KERNEL_OUTPUT_FEATURE_DIMENSION);
  bool depthwise = groups > 1 && node->operands[STK_LHS]->shape.dims[grouped_axis] == groups &&
                   node->operands[STK_RHS]->shape.dims[kernel_out] == groups;
  stk_product_sum sum = {0};
  int64_t strides[3][STK_MAX_RANK];
  const int64_t none[STK_MAX_RANK] = {0};
  int64_t channels = axis_for_narrow_operands(l, groups);
  if (!place_operand(l, STK_LHS, channels >= 0, low, high, depthwise ? grouped_axis : channels,
                     &sum, strides[STK_LHS]) ||
      !place_operand(l, STK_RHS, channels >= 0, none, none, depthwise ? kernel_out : -1, &sum,
                     strides[STK_RHS]))
    return NULL;
  stk_strides_in_order(shape, result_order(l, groups, strides[STK_LHS]), strides[STK_OUT]);
  stk_buffer *out = stk_new_buffer(l->draft, dtype, stk_shape_elements(shape));
  out->written_once = true;
  sum.buffers[STK_OUT] = out;
  add_feature_axes(node, strides, grouped_axis, groups, &sum);
  if (!emit_phases(l, &sum, spatial, spatial_rank, strides, low)) return NULL;
  return stk_convert(
      l, stk_expr_strided(l->arena, out, 0, shape.rank, shape.dims, strides[STK_OUT]), shape.dtype);
}
