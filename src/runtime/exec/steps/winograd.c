/* Runs a 3x3 convolution, or the gradient of its weights, on blocks of patches whose terms stay in
 * the cache between the transforms and the sixteen products. */
#include "base/util.h"
#include "runtime/exec/steps/steps.h"

typedef struct {
  const stk_winograd_step *w;
  const stk_frame *frame;
  const stk_product_kernels *product;
  float *outside; /* zeros, and after them room for results that lie outside the image */
  stk_patches inputs, outputs;
} job;

/* Lists the pixels of a square of `side` for each patch, from number `first` on. */
static inline void locate(const job *j, const stk_images *images, const int64_t side, int64_t first,
                          float *outside, float **pixels) {
  const int64_t *strides = images->strides;
  float *origin = (float *)stk_address(j->frame, images->buffer) + images->offset;
  const int64_t *grid = j->w->grid;
  int64_t index[] = {first / (grid[1] * grid[2]), first / grid[2] % grid[1], first % grid[2]};
  int64_t offsets[16];
  for (int64_t i = 0; i < side * side; i++)
    offsets[i] = i / side * strides[1] + i % side * strides[2];
  for (int64_t t = 0; t < j->inputs.count; t++, pixels += side * side) {
    int64_t top = 2 * index[1] - images->low[0], left = 2 * index[2] - images->low[1];
    int64_t corner = index[0] * strides[0] + top * strides[1] + left * strides[2];
    bool inside =
        top >= 0 && left >= 0 && top + side <= images->height && left + side <= images->width;
    for (int64_t i = 0; inside && i < side * side; i++) pixels[i] = origin + (corner + offsets[i]);
    for (int64_t y = top, i = 0; !inside && y < top + side; y++)
      for (int64_t x = left; x < left + side; x++, i++)
        pixels[i] = (uint64_t)y < (uint64_t)images->height && (uint64_t)x < (uint64_t)images->width
                        ? origin + (corner + offsets[i])
                        : outside;
    stk_next_index(index, grid, 3);
  }
}

static void count_by(int64_t step, int64_t count, int64_t *table) {
  for (int64_t i = 0; i < count; i++) table[i] = i * step;
}

typedef struct {
  int64_t patches[STK_MOST_BLOCK_PATCHES]; /* where each is in a plane of the inputs' terms */
  int64_t channels[STK_MOST_BLOCK_DEPTH];  /* of the input */
  int64_t result_rows[STK_MOST_BLOCK_DEPTH];
} tables;

static void convolve(const job *j, const tables *t) {
  const stk_winograd_step *w = j->w;
  const stk_winograd_kernels *transforms = j->frame->kernels->winograd;
  const float *weights = (const float *)stk_address(j->frame, w->weights);
  for (int row = 0; row < 4; row++) {
    stk_patches inputs = j->inputs;
    inputs.terms += inputs.plane * 4 * row;
    transforms->from_inputs(inputs, row);
  }
  stk_patches outputs = j->outputs;
  stk_block_product block = {.rows = outputs.count,
                             .depth = j->inputs.channels,
                             .a_rows = t->patches,
                             .a_depth = t->channels,
                             .c_rows = t->result_rows};
  for (int64_t col = 0; col < j->outputs.channels; col += block.cols) {
    block.cols = outputs.channels = stk_min(j->product->panel_width, j->outputs.channels - col);
    block.b_step = stk_round_up(block.cols, j->product->lanes);
    for (int term = 0; term < STK_WINOGRAD_TERMS; term++) {
      block.a = j->inputs.terms + term * j->inputs.plane;
      block.b = weights + term * (w->weights->elements / STK_WINOGRAD_TERMS) + col * block.depth;
      block.c = outputs.terms + term * outputs.plane;
      j->product->by_panel(&block);
    }
    transforms->to_outputs(outputs, col);
  }
}

/* Takes one row of the terms at a time, which leaves room for four times as many patches. */
static void add_to_gradient(const job *j, const tables *t, bool accumulate) {
  const stk_winograd_kernels *transforms = j->frame->kernels->winograd;
  float *totals = (float *)stk_totals_address(j->frame, j->w->weights);
  int64_t cols = j->outputs.channels;
  stk_block_product block = {.rows = j->inputs.channels,
                             .depth = j->inputs.count,
                             .a_rows = t->channels,
                             .a_depth = t->patches,
                             .c_rows = t->result_rows,
                             .b_step = j->outputs.step,
                             .accumulate = accumulate};
  for (int row = 0; row < 4; row++) {
    transforms->from_inputs(j->inputs, row);
    transforms->from_gradients(j->outputs, row);
    for (int term = 0; term < 4; term++, totals += block.rows * cols) {
      for (int64_t col = 0; col < cols; col += block.cols) {
        block.cols = stk_min(j->product->panel_width, cols - col);
        block.a = j->inputs.terms + term * j->inputs.plane;
        block.b = j->outputs.terms + term * j->outputs.plane + col;
        block.c = totals + col;
        j->product->by_panel(&block);
      }
    }
  }
}

/* ---- The direct method, on the same patches ---- */

static bool rows_are_finite(const job *j, const stk_images *images, int64_t image, int64_t first,
                            int64_t end) {
  const int64_t *strides = images->strides;
  const float *origin =
      (float *)stk_address(j->frame, images->buffer) + images->offset + image * strides[0];
  int64_t run = strides[2] == images->channels ? images->width : 1;
  for (int64_t y = stk_max(first, 0); y < stk_min(end, images->height); y++)
    for (int64_t x = 0; x < images->width; x += run)
      if (!j->frame->kernels->winograd->are_finite(origin + y * strides[1] + x * strides[2],
                                                   run * images->channels))
        return false;
  return true;
}

/* Of all that a row of patches reads, less what it shares with the row before if that `was_seen`.
 */
static bool patches_are_finite(const job *j, int64_t row, bool was_seen) {
  const stk_winograd_step *w = j->w;
  int64_t image = row / w->grid[1], y = 2 * (row % w->grid[1]), top = y - w->input.low[0];
  return rows_are_finite(j, &w->input, image, was_seen && y ? top + 2 : top, top + 4) &&
         (!w->gradient || rows_are_finite(j, &w->output, image, y, y + 2));
}

/* The pixels that one tap joins at one corner of each patch, as distances from `outside`. */
typedef struct {
  int64_t count, inputs[STK_MOST_BLOCK_PATCHES], outputs[STK_MOST_BLOCK_PATCHES];
} pixel_pairs;

static int64_t distance(const float *from, const float *to) {
  return ((intptr_t)to - (intptr_t)from) / (intptr_t)sizeof(float);
}

static void pair_pixels(const job *j, int tap, int corner, pixel_pairs *out) {
  int input = (tap / 3 + corner / 2) * 4 + tap % 3 + corner % 2;
  out->count = 0;
  for (int64_t t = 0; t < j->inputs.count; t++) {
    int64_t output = distance(j->outside, j->outputs.pixels[4 * t + corner]);
    if (output == 0 || output == j->w->spare_channels) continue;
    out->inputs[out->count] = distance(j->outside, j->inputs.pixels[16 * t + input]);
    out->outputs[out->count++] = output;
  }
}

static void convolve_directly(const job *j, const tables *t) {
  const stk_access *kernel = &j->w->kernel;
  int64_t depth[STK_MOST_BLOCK_DEPTH], cols[STK_MOST_PANEL_WIDTH];
  count_by(kernel->strides[0], j->inputs.channels, depth);
  count_by(kernel->strides[3], j->product->panel_width, cols);
  pixel_pairs pairs;
  stk_block_product block = {.depth = j->inputs.channels,
                             .a = j->outside,
                             .b = j->inputs.terms,
                             .a_rows = pairs.inputs,
                             .a_depth = t->channels,
                             .c_rows = pairs.outputs};
  for (int64_t col = 0; col < j->outputs.channels; col += block.cols) {
    block.cols = stk_min(j->product->panel_width, j->outputs.channels - col);
    block.b_step = stk_round_up(block.cols, j->product->lanes);
    block.c = j->outside + col;
    for (int tap = 0; tap < STK_WINOGRAD_TAPS; tap++) {
      const float *weights = (float *)stk_address(j->frame, kernel->buffer) + kernel->offset +
                             tap / 3 * kernel->strides[1] + tap % 3 * kernel->strides[2] +
                             col * kernel->strides[3];
      j->product->reading[STK_F32].pack(&(stk_packing){block.depth, block.cols, weights, depth,
                                                       cols, j->inputs.terms, block.b_step});
      block.accumulate = tap > 0;
      for (int corner = 0; corner < 4; corner++) {
        pair_pixels(j, tap, corner, &pairs);
        block.rows = pairs.count;
        j->product->by_panel(&block);
      }
    }
  }
}

static void add_to_gradient_directly(const job *j, const tables *t, float *taps) {
  int64_t width = j->outputs.channels, cols[STK_MOST_PANEL_WIDTH];
  count_by(1, j->product->panel_width, cols);
  pixel_pairs pairs;
  stk_block_product block = {.rows = j->inputs.channels,
                             .a = j->outside,
                             .b = j->inputs.terms,
                             .a_rows = t->channels,
                             .a_depth = pairs.inputs,
                             .c_rows = t->result_rows,
                             .accumulate = true};
  for (int pass = 0; pass < 4 * STK_WINOGRAD_TAPS; pass++) {
    pair_pixels(j, pass / 4, pass % 4, &pairs);
    block.depth = pairs.count;
    for (int64_t col = 0; col < width; col += block.cols) {
      block.cols = stk_min(j->product->panel_width, width - col);
      block.b_step = stk_round_up(block.cols, j->product->lanes);
      block.c = taps + pass / 4 * block.rows * width + col;
      j->product->reading[STK_F32].pack(&(stk_packing){block.depth, block.cols, j->outside + col,
                                                       pairs.outputs, cols, j->inputs.terms,
                                                       block.b_step});
      j->product->by_panel(&block);
    }
  }
}

static void run_block(const job *j, const tables *t, bool directly, bool starts) {
  if (!j->w->gradient) {
    (directly ? convolve_directly : convolve)(j, t);
    return;
  }
  size_t plane = (size_t)(j->inputs.channels * j->outputs.channels);
  float *terms = (float *)stk_totals_address(j->frame, j->w->weights);
  float *taps = terms + STK_WINOGRAD_TERMS * plane;
  if (starts) memset(taps, 0, STK_WINOGRAD_TAPS * plane * sizeof(float));
  if (starts && directly) memset(terms, 0, STK_WINOGRAD_TERMS * plane * sizeof(float));
  if (directly)
    add_to_gradient_directly(j, t, taps);
  else
    add_to_gradient(j, t, !starts);
}

static stk_patches patches_of(const stk_images *images, float *terms, float **pixels) {
  return (stk_patches){0, images->channels, pixels, terms, images->term_step, images->term_plane};
}

void stk_run_winograd(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  const stk_winograd_step *w = step->winograd;
  float *input_pixels[STK_MOST_BLOCK_PATCHES * 16], *output_pixels[STK_MOST_BLOCK_PATCHES * 4];
  job j = {w, frame, frame->kernels->product[STK_F32], .outside = (float *)frame->scratch};
  memset(j.outside, 0, (size_t)w->spare_channels * sizeof(float));
  j.inputs = patches_of(&w->input, j.outside + 2 * w->spare_channels, input_pixels);
  j.outputs = patches_of(&w->output, j.inputs.terms + w->planes * j.inputs.plane, output_pixels);
  tables t;
  count_by(j.inputs.step, w->block_patches, t.patches);
  count_by(1, j.inputs.channels, t.channels);
  if (w->gradient)
    count_by(j.outputs.channels, j.inputs.channels, t.result_rows);
  else
    count_by(j.outputs.step, w->block_patches, t.result_rows);

  int64_t start = begin * w->grid[2], count = (end - begin) * w->grid[2];
  int64_t blocks = stk_ceil_div(count, w->block_patches);
  bool directly = !w->gradient && *(const int32_t *)stk_address(frame, w->kernel_is_unfit);
  for (int64_t b = 0, unseen = begin; b < blocks; b++) {
    int64_t first = start + count * b / blocks;
    j.inputs.count = j.outputs.count = start + count * (b + 1) / blocks - first;
    locate(&j, &w->input, 4, first, j.outside, input_pixels);
    locate(&j, &w->output, 2, first, j.outside + (w->gradient ? 0 : w->spare_channels),
           output_pixels);
    for (; !directly && unseen * w->grid[2] < first + j.inputs.count; unseen++)
      directly = !patches_are_finite(&j, unseen, unseen > begin);
    run_block(&j, &t, directly, b == 0 && frame->first_chunk);
  }
}
