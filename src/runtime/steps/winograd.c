/* Runs a 3x3 convolution, or the gradient of its weights, on blocks of patches whose terms stay in
 * the cache between the transforms and the sixteen products. */
#include "base/util.h"
#include "runtime/steps/steps.h"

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
  int64_t patches[STK_MOST_BLOCK_ROWS];   /* where each is in a plane of the inputs' terms */
  int64_t channels[STK_MOST_BLOCK_DEPTH]; /* of the input */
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

static stk_patches patches_of(const stk_images *images, float *terms, float **pixels) {
  return (stk_patches){0, images->channels, pixels, terms, images->term_step, images->term_plane};
}

void stk_run_winograd(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  const stk_winograd_step *w = step->winograd;
  float *input_pixels[STK_MOST_BLOCK_ROWS * 16], *output_pixels[STK_MOST_BLOCK_ROWS * 4];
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
  for (int64_t b = 0; b < blocks; b++) {
    int64_t first = start + count * b / blocks;
    j.inputs.count = j.outputs.count = start + count * (b + 1) / blocks - first;
    locate(&j, &w->input, 4, first, j.outside, input_pixels);
    locate(&j, &w->output, 2, first, j.outside + (w->gradient ? 0 : w->spare_channels),
           output_pixels);
    if (w->gradient)
      add_to_gradient(&j, &t, b > 0 || !frame->first_chunk);
    else
      convolve(&j, &t);
  }
}
