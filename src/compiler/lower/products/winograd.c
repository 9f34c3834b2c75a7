/* A 3x3 convolution with a stride of 1, and both its gradients, by Winograd's F(2x2, 3x3): four
 * results take 16 multiplications instead of 36. The step transforms the images, and ordinary loops
 * the weights. */
#include "base/memory.h"
#include "compiler/lower/lowering.h"

enum {
  FEWEST_PATCHES = 48, /* over which to spread a reading of the weights */
  TAPS = 3,
  SIDE = 4,
  LINE = STK_CACHE_LINE / sizeof(float)
};

/* The numbers of a tensor's axes: its batch or inputs, its height and width, and its features. */
typedef struct {
  int64_t of[4];
} axes;

static axes axes_of(const stk_node *node, stk_attr_key first, stk_attr_key spatial,
                    stk_attr_key last) {
  const int64_t *middle = stk_node_ints(node, spatial).items;
  return (axes){{stk_node_int(node, first), middle[0], middle[1], stk_node_int(node, last)}};
}

static bool is_plain(const stk_node *node) {
  static const stk_attr_key ones[] = {STK_ATTR_WINDOW_STRIDES, STK_ATTR_LHS_DILATION,
                                      STK_ATTR_RHS_DILATION, STK_ATTR_BATCH_GROUP_COUNT,
                                      STK_ATTR_FEATURE_GROUP_COUNT};
  bool plain = node->results[0].shape.rank == 4;
  for (size_t k = 0; k < STK_COUNT_OF(ones); k++) {
    stk_ints values = stk_node_ints(node, ones[k]);
    for (int i = 0; i < values.count; i++) plain &= values.items[i] == 1;
  }
  return plain && !stk_ints_contain(stk_node_ints(node, STK_ATTR_WINDOW_REVERSAL), 1);
}

/* ---- Whether it pays ---- */

static bool pays(const stk_lowering *l, const stk_winograd_step *w) {
  enum { FEWEST_CHANNELS = 16, FEWEST_WEIGHTS = 512 };
  int64_t in = w->input.channels, out = w->output.channels;
  int64_t patches = stk_product(w->grid, 3), tiles = l->draft->compiler->machine.tiles;
  if (stk_min(in, out) < FEWEST_CHANNELS || in > STK_MOST_BLOCK_DEPTH || in * out < FEWEST_WEIGHTS)
    return false;
  /* Patches that hang over the edge are multiplied whole. */
  if (3 * w->output.height * w->output.width < 8 * w->grid[1] * w->grid[2]) return false;
  /* Each tile reads all the transformed weights, or keeps totals as large. */
  return patches >= FEWEST_PATCHES * tiles &&
         (!w->gradient || (tiles - 1) * in * out / (in + out) <= patches);
}

/* ---- The images ---- */

static stk_images sized(stk_shape shape, axes a) {
  return (stk_images){
      .height = shape.dims[a.of[1]], .width = shape.dims[a.of[2]], .channels = shape.dims[a.of[3]]};
}

static bool place_images(stk_lowering *l, int side, axes a, stk_images *images) {
  int64_t strides[STK_MAX_RANK];
  stk_product_sum sum = {0};
  if (!stk_place_conv_operand(l, side, a.of[3], &sum, strides)) return false;
  images->buffer = sum.buffers[side];
  images->offset = sum.offsets[side];
  for (int d = 0; d < 3; d++) images->strides[d] = strides[a.of[d]];
  return true;
}

/* An odd number of cache lines, so that neighbours fall in different sets of the cache. */
static int64_t odd_lines(int64_t elements) { return (stk_ceil_div(elements, LINE) | 1) * LINE; }

static void emit_step(stk_lowering *l, stk_winograd_step *w) {
  enum { ROWS_AT_ONCE = 6, LONG_STEP = 128 };
  int64_t panel = l->kernels->product[STK_F32]->panel_width;
  int64_t held[] = {w->input.channels,
                    w->gradient ? w->output.channels : stk_min(panel, w->output.channels)};
  stk_images *images[] = {&w->input, &w->output};
  for (int i = 0; i < 2; i++)
    images[i]->term_step = held[i] < LONG_STEP ? stk_round_up(held[i], LINE) : odd_lines(held[i]);
  w->planes = w->gradient ? SIDE : STK_WINOGRAD_TERMS;
  int64_t patch_bytes =
      w->planes * (w->input.term_step + w->output.term_step) * (int64_t)sizeof(float);
  w->block_patches = stk_clamp(
      l->draft->compiler->machine.cache_bytes / 4 / patch_bytes / ROWS_AT_ONCE * ROWS_AT_ONCE,
      FEWEST_PATCHES * (w->gradient ? 2 : 1), STK_MOST_BLOCK_PATCHES);
  for (int i = 0; i < 2; i++)
    images[i]->term_plane = odd_lines(w->block_patches * images[i]->term_step);
  w->spare_channels = stk_round_up(stk_max(w->input.channels, w->output.channels), LINE);
  int64_t floats = 2 * w->spare_channels + w->planes * (w->input.term_plane + w->output.term_plane);
  stk_emit(l, (stk_step){.kind = STK_STEP_WINOGRAD,
                         .winograd = w,
                         .scratch_bytes = floats * (int64_t)sizeof(float)});
}

/* ---- The weights ---- */

static stk_expr sum(stk_lowering *l, stk_expr a, stk_expr b) {
  return stk_apply(l, STK_OP_ADD, a, b, NULL);
}

static stk_expr difference(stk_lowering *l, stk_expr a, stk_expr b) {
  return stk_apply(l, STK_OP_SUBTRACT, a, b, NULL);
}

static stk_expr half(stk_lowering *l, stk_expr a) {
  return stk_apply(l, STK_OP_MULTIPLY, a, stk_number(l, a, 0.5), NULL);
}

/* Both work on a line of a square of SIDE, whose elements are `step` apart. */
static void taps_to_terms(stk_lowering *l, stk_expr *line, int64_t step) {
  stk_expr ends = sum(l, line[0], line[2 * step]), middle = line[step];
  line[3 * step] = line[2 * step];
  line[step] = half(l, sum(l, ends, middle));
  line[2 * step] = half(l, difference(l, ends, middle));
}

static void terms_to_taps(stk_lowering *l, stk_expr *line, int64_t step) {
  stk_expr mean = half(l, sum(l, line[step], line[2 * step]));
  line[0] = sum(l, line[0], mean);
  line[step] = half(l, difference(l, line[step], line[2 * step]));
  line[2 * step] = sum(l, mean, line[3 * step]);
}

/* Transforms and packs `panels` panels of `width` columns, from column `col` on. */
static bool transform_panels(stk_lowering *l, const stk_winograd_step *w, stk_access kernel,
                             int64_t col, int64_t panels, int64_t width) {
  if (panels * width == 0) return true;
  int64_t depth = w->input.channels,
          step = stk_round_up(width, l->kernels->product[STK_F32]->lanes);
  const int64_t dims[] = {panels, depth, width}, *strides = kernel.strides;
  stk_expr square[STK_WINOGRAD_TERMS] = {0}, targets[STK_WINOGRAD_TERMS];
  for (int y = 0; y < TAPS; y++)
    for (int x = 0; x < TAPS; x++)
      square[y * SIDE + x] =
          stk_expr_strided(l->arena, kernel.buffer,
                           kernel.offset + y * strides[1] + x * strides[2] + col * strides[3], 3,
                           dims, (int64_t[]){width * strides[3], strides[0], strides[3]});
  for (int x = 0; x < TAPS; x++) taps_to_terms(l, square + x, SIDE);
  for (int64_t y = 0; y < SIDE; y++) taps_to_terms(l, square + y * SIDE, 1);
  for (int term = 0; term < STK_WINOGRAD_TERMS; term++)
    targets[term] = stk_expr_strided(
        l->arena, w->weights, term * (w->weights->elements / STK_WINOGRAD_TERMS) + col * depth, 3,
        dims, (int64_t[]){depth * step, step, 1});
  return stk_store_all(l, square, targets, STK_WINOGRAD_TERMS);
}

/* Whether any weight is zero or not finite. */
static stk_buffer *find_unfit(stk_lowering *l) {
  stk_term kernel = stk_operand(l, STK_RHS);
  stk_expr w = stk_convert(l, kernel.expr, STK_F32);
  stk_expr zero = stk_compare(l, STK_EQ, w, stk_number(l, w, 0));
  stk_expr wild =
      stk_apply(l, STK_OP_NOT, stk_apply(l, STK_OP_IS_FINITE, w, NULL, NULL), NULL, NULL);
  kernel.expr = stk_convert(l, stk_apply(l, STK_OP_OR, zero, wild, NULL), STK_I32);
  return stk_dense(l, stk_fold(l, STK_OP_MAXIMUM, kernel, (bool[]){true, true, true, true}));
}

static bool transform_weights(stk_lowering *l, stk_winograd_step *w, axes a) {
  int64_t strides[STK_MAX_RANK];
  stk_product_sum placed = {0};
  if (!stk_place_conv_operand(l, STK_RHS, -1, &placed, strides)) return false;
  stk_access kernel = {placed.buffers[STK_RHS], placed.offsets[STK_RHS], {0}};
  for (int d = 0; d < 4; d++) kernel.strides[d] = strides[a.of[d]];
  w->kernel = kernel;
  w->kernel_is_unfit = find_unfit(l);
  if (!w->kernel_is_unfit) return false;
  const stk_product_kernels *product = l->kernels->product[STK_F32];
  int64_t cols = w->output.channels, panels = cols / product->panel_width;
  int64_t plane = odd_lines(w->input.channels * stk_round_up(cols, product->lanes));
  w->weights = stk_new_buffer(l->draft, STK_F32, STK_WINOGRAD_TERMS * plane);
  w->weights->written_once = true;
  return transform_panels(l, w, kernel, 0, panels, product->panel_width) &&
         transform_panels(l, w, kernel, panels * product->panel_width, 1,
                          cols % product->panel_width);
}

/* As taps[y][x][in][out]. */
static stk_buffer *collect_taps(stk_lowering *l, const stk_winograd_step *w) {
  int64_t plane = w->input.channels * w->output.channels;
  stk_buffer *taps = stk_new_buffer(l->draft, STK_F32, plane * TAPS * TAPS);
  taps->written_once = true;
  stk_expr square[STK_WINOGRAD_TERMS], values[TAPS * TAPS], targets[TAPS * TAPS];
  for (int term = 0; term < STK_WINOGRAD_TERMS; term++)
    square[term] = stk_expr_strided(l->arena, w->weights, term * plane, 1, &plane, &(int64_t){1});
  for (int x = 0; x < SIDE; x++) terms_to_taps(l, square + x, SIDE);
  for (int64_t y = 0; y < TAPS; y++) terms_to_taps(l, square + y * SIDE, 1);
  for (int tap = 0; tap < TAPS * TAPS; tap++) {
    stk_expr direct = stk_expr_strided(l->arena, w->weights, (STK_WINOGRAD_TERMS + tap) * plane, 1,
                                       &plane, &(int64_t){1});
    values[tap] = sum(l, square[tap / TAPS * SIDE + tap % TAPS], direct);
    targets[tap] = stk_expr_strided(l->arena, taps, tap * plane, 1, &plane, &(int64_t){1});
  }
  return stk_store_all(l, values, targets, TAPS * TAPS) ? taps : NULL;
}

/* ---- The rule ---- */

static bool has_taps(stk_shape shape, axes a) {
  return shape.dims[a.of[1]] == TAPS && shape.dims[a.of[2]] == TAPS;
}

stk_expr stk_lower_winograd(stk_lowering *l) {
  const stk_node *node = l->node;
  if (!stk_compiler_option(l->draft->compiler, STK_OPTION_WINOGRAD) ||
      stk_node_int(node, STK_ATTR_PRECISION) == STK_HIGHEST_PRECISION ||
      stk_product_dtype(l) != STK_F32 || !is_plain(node))
    return NULL;
  stk_shape shape = node->results[0].shape, second = node->operands[STK_RHS]->shape;
  axes lhs = axes_of(node, STK_ATTR_INPUT_BATCH_DIMENSION, STK_ATTR_INPUT_SPATIAL_DIMENSIONS,
                     STK_ATTR_INPUT_FEATURE_DIMENSION);
  axes rhs = axes_of(node, STK_ATTR_KERNEL_INPUT_FEATURE_DIMENSION,
                     STK_ATTR_KERNEL_SPATIAL_DIMENSIONS, STK_ATTR_KERNEL_OUTPUT_FEATURE_DIMENSION);
  axes out = axes_of(node, STK_ATTR_OUTPUT_BATCH_DIMENSION, STK_ATTR_OUTPUT_SPATIAL_DIMENSIONS,
                     STK_ATTR_OUTPUT_FEATURE_DIMENSION);
  /* In the gradient of the weights, the images are the features and the channels the batch. */
  bool gradient = !has_taps(second, rhs);
  if (gradient && !has_taps(shape, out)) return NULL;
  if (gradient) lhs = (axes){{lhs.of[3], lhs.of[1], lhs.of[2], lhs.of[0]}};
  stk_shape first = node->operands[STK_LHS]->shape;
  stk_winograd_step *w = STK_NEW(l->arena, stk_winograd_step, 1);
  *w = (stk_winograd_step){gradient, sized(first, lhs),
                           gradient ? sized(second, rhs) : sized(shape, out),
                           .grid = {first.dims[lhs.of[0]]}};
  w->grid[1] = stk_ceil_div(w->output.height, 2);
  w->grid[2] = stk_ceil_div(w->output.width, 2);
  for (int64_t d = 0; d < 2; d++) {
    w->input.low[d] = stk_node_ints(node, STK_ATTR_PADDING).items[2 * d];
    if (w->input.low[d] < -UINT16_MAX || w->input.low[d] > UINT16_MAX) return NULL;
  }
  if (!pays(l, w) || !place_images(l, STK_LHS, lhs, &w->input)) return NULL;

  int64_t strides[4];
  stk_buffer *result = NULL;
  if (gradient) {
    if (!place_images(l, STK_RHS, rhs, &w->output)) return NULL;
    w->weights = stk_new_buffer(
        l->draft, STK_F32,
        (STK_WINOGRAD_TERMS + STK_WINOGRAD_TAPS) * w->input.channels * w->output.channels);
    emit_step(l, w);
    result = collect_taps(l, w);
    stk_strides_in_order(shape, (int64_t[]){out.of[1], out.of[2], out.of[0], out.of[3]}, strides);
  } else {
    if (!transform_weights(l, w, rhs)) return NULL;
    result = w->output.buffer = stk_new_buffer(l->draft, STK_F32, stk_shape_elements(shape));
    stk_strides_in_order(shape, out.of, strides);
    for (int d = 0; d < 3; d++) w->output.strides[d] = strides[out.of[d]];
    emit_step(l, w);
  }
  return result ? stk_convert(l, stk_expr_strided(l->arena, result, 0, 4, shape.dims, strides),
                              shape.dtype)
                : NULL;
}
