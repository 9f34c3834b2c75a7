/* Dots and convolutions. Both operands are first widened, with the axes that are summed over
 * last, so that every result is a sum of inner products of contiguous runs. */
#include "base/memory.h"
#include "runtime/reference/evaluation.h"
#include "runtime/reference/ops/window.h"
#include "runtime/reference/scalar.h"
#include "runtime/reference/walk.h"

typedef struct {
  int64_t items[STK_MAX_RANK];
  int count;
} axis_order;

typedef struct {
  stk_dtype wide; /* int64, float64 or complex128 */
  void *lhs, *rhs;
} wide_operands;

static void append(axis_order *order, stk_ints axes) {
  for (int i = 0; i < axes.count; i++) order->items[order->count++] = axes.items[i];
}

static stk_dtype widest_dtype(const stk_evaluation *eval) {
  stk_dtype wide = STK_I64;
  for (int i = 0; i < 3; i++) {
    stk_shape shape = i < 2 ? stk_operand_shape(eval, i) : stk_result_shape(eval, 0);
    if (stk_dtype_kind_of(shape.dtype) == STK_KIND_COMPLEX) return STK_C128;
    if (stk_dtype_kind_of(shape.dtype) == STK_KIND_FLOAT) wide = STK_F64;
  }
  return wide;
}

/* NULL if memory ran out. */
static void *widen(const stk_evaluation *eval, int operand, const axis_order *order,
                   stk_dtype wide) {
  stk_shape shape = stk_operand_shape(eval, operand);
  int64_t count = stk_shape_elements(shape);
  void *moved = stk_malloc((size_t)stk_shape_bytes(shape));
  void *widened = moved ? stk_malloc((size_t)count * stk_dtype_size(wide)) : NULL;
  if (widened) {
    stk_transpose(shape, eval->operands[operand], order->items, moved);
    stk_convert_elements(shape.dtype, moved, wide, widened, count);
  }
  stk_free(moved);
  return widened;
}

static stk_status contract(const stk_evaluation *eval, const axis_order *lhs, const axis_order *rhs,
                           stk_status (*compute)(const stk_evaluation *, const wide_operands *)) {
  if (!stk_shape_elements(stk_operand_shape(eval, 0)) ||
      !stk_shape_elements(stk_operand_shape(eval, 1))) {
    memset(eval->results[0], 0, (size_t)stk_shape_bytes(stk_result_shape(eval, 0)));
    return STK_OK;
  }
  wide_operands operands = {.wide = widest_dtype(eval)};
  operands.lhs = widen(eval, 0, lhs, operands.wide);
  operands.rhs = widen(eval, 1, rhs, operands.wide);
  stk_status status = operands.lhs && operands.rhs ? compute(eval, &operands) : stk_out_of_memory();
  stk_free(operands.lhs);
  stk_free(operands.rhs);
  return status;
}

static void add_products(const wide_operands *operands, int64_t lhs_at, int64_t rhs_at,
                         int64_t count, stk_scalar *total) {
  stk_scalar sum = *total;
  if (operands->wide == STK_F64) {
    const double *x = operands->lhs, *y = operands->rhs;
    for (int64_t i = 0; i < count; i++) sum.f += x[lhs_at + i] * y[rhs_at + i];
  } else if (operands->wide == STK_I64) {
    const uint64_t *x = operands->lhs, *y = operands->rhs;
    for (int64_t i = 0; i < count; i++) sum.u += x[lhs_at + i] * y[rhs_at + i];
  } else {
    const double complex *x = operands->lhs, *y = operands->rhs;
    for (int64_t i = 0; i < count; i++) sum.c += x[lhs_at + i] * y[rhs_at + i];
  }
  *total = sum;
}

static void write_total(const stk_evaluation *eval, stk_dtype wide, int64_t at, stk_scalar total) {
  stk_dtype dtype = stk_result_shape(eval, 0).dtype;
  stk_scalar stored;
  stk_scalar_store(wide, &stored, 0, total);
  stk_convert_elements(wide, &stored, dtype,
                       (char *)eval->results[0] + (size_t)at * stk_dtype_size(dtype), 1);
}

static int64_t product_over(stk_shape shape, stk_ints axes) {
  int64_t product = 1;
  for (int i = 0; i < axes.count; i++) product *= shape.dims[axes.items[i]];
  return product;
}

/* [batch, rows, depth] by [batch, columns, depth]. */
static stk_status multiply_matrices(const stk_evaluation *eval, const wide_operands *operands) {
  stk_shape lhs = stk_operand_shape(eval, 0), result = stk_result_shape(eval, 0);
  stk_ints summed = stk_node_ints(eval->node, STK_ATTR_LHS_CONTRACTING_DIMENSIONS);
  int batch_rank = stk_node_ints(eval->node, STK_ATTR_LHS_BATCHING_DIMENSIONS).count;
  int first_column_axis = lhs.rank - summed.count;
  int64_t rows = stk_product(result.dims + batch_rank, first_column_axis - batch_rank);
  int64_t columns = stk_product(result.dims + first_column_axis, result.rank - first_column_axis);
  int64_t depth = product_over(lhs, summed);
  for (int64_t row = 0, end = stk_product(result.dims, first_column_axis); row < end; row++) {
    for (int64_t column = 0; column < columns; column++) {
      stk_scalar total = {0};
      add_products(operands, row * depth, (row / rows * columns + column) * depth, depth, &total);
      write_total(eval, operands->wide, row * columns + column, total);
    }
    STK_TRY(stk_evaluation_progress(eval, columns * depth));
  }
  return STK_OK;
}

static axis_order dot_order(const stk_evaluation *eval, int operand, stk_attr_key batching,
                            stk_attr_key contracting) {
  stk_ints batch = stk_node_ints(eval->node, batching);
  stk_ints summed = stk_node_ints(eval->node, contracting);
  axis_order order = {0};
  append(&order, batch);
  for (int i = 0; i < stk_operand_shape(eval, operand).rank; i++)
    if (!stk_ints_contain(batch, i) && !stk_ints_contain(summed, i)) order.items[order.count++] = i;
  append(&order, summed);
  return order;
}

stk_status stk_eval_dot_general(const stk_evaluation *eval) {
  axis_order lhs =
      dot_order(eval, 0, STK_ATTR_LHS_BATCHING_DIMENSIONS, STK_ATTR_LHS_CONTRACTING_DIMENSIONS);
  axis_order rhs =
      dot_order(eval, 1, STK_ATTR_RHS_BATCHING_DIMENSIONS, STK_ATTR_RHS_CONTRACTING_DIMENSIONS);
  return contract(eval, &lhs, &rhs, multiply_matrices);
}

/* A tensor of a convolution with its axes in the order [outer, spatial..., inner]. */
typedef struct {
  axis_order order;
  int64_t dims[STK_MAX_RANK];
  stk_strides strides;
} convolution_tensor;

static convolution_tensor arrange(const stk_node *node, stk_shape shape, stk_attr_key outer,
                                  stk_attr_key spatial, stk_attr_key inner) {
  convolution_tensor tensor = {0};
  tensor.order.items[tensor.order.count++] = stk_node_int(node, outer);
  append(&tensor.order, stk_node_ints(node, spatial));
  tensor.order.items[tensor.order.count++] = stk_node_int(node, inner);
  for (int i = 0; i < shape.rank; i++) tensor.dims[i] = shape.dims[tensor.order.items[i]];
  stk_dense_strides(tensor.dims, shape.rank, tensor.strides.of);
  return tensor;
}

static convolution_tensor arrange_input(const stk_evaluation *eval) {
  return arrange(eval->node, stk_operand_shape(eval, 0), STK_ATTR_INPUT_BATCH_DIMENSION,
                 STK_ATTR_INPUT_SPATIAL_DIMENSIONS, STK_ATTR_INPUT_FEATURE_DIMENSION);
}

static convolution_tensor arrange_kernel(const stk_evaluation *eval) {
  return arrange(eval->node, stk_operand_shape(eval, 1), STK_ATTR_KERNEL_OUTPUT_FEATURE_DIMENSION,
                 STK_ATTR_KERNEL_SPATIAL_DIMENSIONS, STK_ATTR_KERNEL_INPUT_FEATURE_DIMENSION);
}

/* The output keeps its own layout. */
static convolution_tensor arrange_output(const stk_evaluation *eval) {
  stk_shape shape = stk_result_shape(eval, 0);
  convolution_tensor output =
      arrange(eval->node, shape, STK_ATTR_OUTPUT_BATCH_DIMENSION,
              STK_ATTR_OUTPUT_SPATIAL_DIMENSIONS, STK_ATTR_OUTPUT_FEATURE_DIMENSION);
  stk_strides strides = stk_strides_of(shape);
  for (int i = 0; i < shape.rank; i++) output.strides.of[i] = strides.of[output.order.items[i]];
  return output;
}

typedef struct {
  const stk_evaluation *eval;
  const wide_operands *operands;
  convolution_tensor input, kernel, output;
  int spatial_rank;
  stk_walk taps;                          /* of the current window, through input and kernel */
  int64_t input_at, kernel_at, output_at; /* where the current window starts */
} convolution;

static void place_window(convolution *conv, const int64_t *position) {
  const stk_node *node = conv->eval->node;
  stk_ints reversal = stk_node_ints(node, STK_ATTR_WINDOW_REVERSAL);
  conv->input_at = conv->kernel_at = conv->output_at = 0;
  stk_walk_init(&conv->taps);
  for (int64_t i = 0; i < conv->spatial_rank; i++) {
    stk_window_axis axis = {
        .input_size = conv->input.dims[i + 1],
        .window_size = conv->kernel.dims[i + 1],
        .stride = stk_node_ints(node, STK_ATTR_WINDOW_STRIDES).items[i],
        .low_padding = stk_node_ints(node, STK_ATTR_PADDING).items[2 * i],
        .input_dilation = stk_node_ints(node, STK_ATTR_LHS_DILATION).items[i],
        .window_dilation = stk_node_ints(node, STK_ATTR_RHS_DILATION).items[i],
    };
    stk_taps taps = stk_window_taps(&axis, position[i]);
    if (i < reversal.count && reversal.items[i]) {
      taps.first_tap = axis.window_size - 1 - taps.first_tap;
      taps.tap_step = -taps.tap_step;
    }
    conv->input_at += taps.first_input * conv->input.strides.of[i + 1];
    conv->kernel_at += taps.first_tap * conv->kernel.strides.of[i + 1];
    conv->output_at += position[i] * conv->output.strides.of[i + 1];
    stk_walk_add(&conv->taps, taps.count, taps.input_step * conv->input.strides.of[i + 1],
                 taps.tap_step * conv->kernel.strides.of[i + 1], 0);
  }
}

/* Every output feature of one image at the current window. A feature's group picks its share of
 * the input's features, or of the input's batch. */
static stk_status convolve_window(convolution *conv, int64_t image) {
  const stk_node *node = conv->eval->node;
  int last = conv->spatial_rank + 1;
  int64_t features = conv->output.dims[last], depth = conv->kernel.dims[last];
  int64_t per_feature_group = features / stk_node_int(node, STK_ATTR_FEATURE_GROUP_COUNT);
  int64_t per_batch_group = features / stk_node_int(node, STK_ATTR_BATCH_GROUP_COUNT);
  stk_walk *taps = &conv->taps;
  for (int64_t feature = 0; feature < features; feature++) {
    int64_t input_image = feature / per_batch_group * conv->output.dims[0] + image;
    int64_t input_at = conv->input_at + input_image * conv->input.strides.of[0] +
                       feature / per_feature_group * depth;
    int64_t kernel_at = conv->kernel_at + feature * conv->kernel.strides.of[0];
    stk_scalar total = {0};
    for (bool more = stk_walk_start(taps, input_at, kernel_at, 0); more; more = stk_walk_next(taps))
      add_products(conv->operands, taps->at[0], taps->at[1], depth, &total);
    int64_t output_at = conv->output_at + image * conv->output.strides.of[0] +
                        feature * conv->output.strides.of[last];
    write_total(conv->eval, conv->operands->wide, output_at, total);
  }
  return stk_evaluation_progress(conv->eval, features * conv->kernel.strides.of[0]);
}

static stk_status convolve(const stk_evaluation *eval, const wide_operands *operands) {
  convolution conv = {.eval = eval,
                      .operands = operands,
                      .input = arrange_input(eval),
                      .kernel = arrange_kernel(eval),
                      .output = arrange_output(eval),
                      .spatial_rank = stk_result_shape(eval, 0).rank - 2};
  int64_t position[STK_MAX_RANK] = {0};
  do {
    place_window(&conv, position);
    for (int64_t image = 0; image < conv.output.dims[0]; image++)
      STK_TRY(convolve_window(&conv, image));
  } while (stk_next_index(position, conv.output.dims + 1, conv.spatial_rank));
  return STK_OK;
}

stk_status stk_eval_convolution(const stk_evaluation *eval) {
  axis_order input = arrange_input(eval).order, kernel = arrange_kernel(eval).order;
  return contract(eval, &input, &kernel, convolve);
}
