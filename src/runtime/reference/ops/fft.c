/* The `fft` op. Each item of the batch is widened to double precision and transformed along one
 * axis after another. */
#include "runtime/reference/evaluation.h"
#include "runtime/reference/ops/dft.h"

typedef struct {
  const stk_evaluation *eval;
  stk_arena arena;
  bool real, inverse, single;
  int rank;
  const int64_t *lengths;
  int64_t rows, length, width; /* along the last axis: a signal's length, and its spectrum's */
  stk_dft *dfts[STK_MAX_RANK];
  stk_pair *half_roots; /* if a real row is transformed as a complex one of half the length */
  stk_pair *spectrum, *line;
} transform;

static void load(const transform *t, int64_t at, int64_t count, double *target) {
  const void *tensor = t->eval->operands[0];
  if (!t->single) memcpy(target, (const double *)tensor + at, (size_t)count * sizeof(double));
  for (int64_t i = 0; t->single && i < count; i++) target[i] = ((const float *)tensor)[at + i];
}

static void store(const transform *t, int64_t at, int64_t count, const double *source) {
  void *tensor = t->eval->results[0];
  double scale = t->inverse ? 1 / (double)(t->rows * t->length) : 1;
  for (int64_t i = 0; i < count; i++)
    if (t->single)
      ((float *)tensor)[at + i] = (float)(source[i] * scale);
    else
      ((double *)tensor)[at + i] = source[i] * scale;
}

static void forward_real_row(const transform *t, int64_t at, stk_pair *row) {
  stk_pair *line = t->line;
  const double *samples = (double *)line;
  int64_t half = t->length / 2;
  load(t, at, t->length, (double *)line);
  for (int64_t k = t->length - 1; !t->half_roots && k >= 0; k--)
    line[k] = (stk_pair){samples[k], 0};
  stk_dft_run(t->dfts[t->rank - 1], line, false);
  if (!t->half_roots) {
    memcpy(row, line, (size_t)t->width * sizeof *row);
    row[0][1] = 0;
    return;
  }
  row[0] = (stk_pair){line[0][0] + line[0][1], 0};
  row[half] = (stk_pair){line[0][0] - line[0][1], 0};
  for (int64_t k = 1; k < half; k++) {
    stk_pair mirror = stk_pair_conjugate(line[half - k]);
    stk_pair odd = stk_pair_product(stk_pair_times_i(mirror - line[k]), t->half_roots[k]);
    row[k] = (line[k] + mirror + odd) * 0.5;
  }
}

/* The imaginary parts that a real signal cannot have are ignored. */
static void inverse_real_row(const transform *t, stk_pair *row, int64_t at) {
  stk_pair *line = t->line;
  double *samples = (double *)line;
  int64_t half = t->length / 2;
  row[0][1] = 0;
  if (t->half_roots) row[half][1] = 0;
  for (int64_t k = 0; t->half_roots && k < half; k++) {
    stk_pair mirror = stk_pair_conjugate(row[half - k]);
    stk_pair odd = stk_pair_product(row[k] - mirror, stk_pair_conjugate(t->half_roots[k]));
    line[k] = row[k] + mirror + stk_pair_times_i(odd);
  }
  for (int64_t k = 0; !t->half_roots && k < t->length; k++)
    line[k] = k <= half ? row[k] : stk_pair_conjugate(row[t->length - k]);
  stk_dft_run(t->dfts[t->rank - 1], line, true);
  for (int64_t k = 0; !t->half_roots && k < t->length; k++) samples[k] = line[k][0];
  store(t, at, t->length, samples);
}

static void transform_leading_axes(const transform *t) {
  int64_t size = t->rows * t->width, stride = size;
  for (int axis = 0; axis < t->rank - 1; axis++) {
    int64_t length = t->lengths[axis];
    stride /= length;
    for (int64_t block = 0; block < size; block += length * stride)
      for (stk_pair *first = t->spectrum + block; first < t->spectrum + block + stride; first++) {
        for (int64_t k = 0; k < length; k++) t->line[k] = first[k * stride];
        stk_dft_run(t->dfts[axis], t->line, t->inverse);
        for (int64_t k = 0; k < length; k++) first[k * stride] = t->line[k];
      }
  }
}

static void transform_item(const transform *t, int64_t item) {
  int64_t parts = 2 * t->rows * t->width, first_row = item * t->rows;
  bool from_real = t->real && !t->inverse, to_real = t->real && t->inverse;
  if (!from_real) load(t, item * parts, parts, (double *)t->spectrum);
  for (int64_t row = 0; from_real && row < t->rows; row++)
    forward_real_row(t, (first_row + row) * t->length, t->spectrum + row * t->width);
  for (int64_t row = 0; !t->real && row < t->rows; row++)
    stk_dft_run(t->dfts[t->rank - 1], t->spectrum + row * t->width, t->inverse);
  transform_leading_axes(t);
  for (int64_t row = 0; to_real && row < t->rows; row++)
    inverse_real_row(t, t->spectrum + row * t->width, (first_row + row) * t->length);
  if (!to_real) store(t, item * parts, parts, (double *)t->spectrum);
}

static stk_status transform_batch(void *context) {
  transform *t = context;
  bool halves = t->real && t->length % 2 == 0;
  int64_t longest = 0;
  for (int axis = 0; axis < t->rank; axis++) {
    int64_t length = t->lengths[axis];
    t->dfts[axis] = stk_dft_new(&t->arena, halves && axis == t->rank - 1 ? length / 2 : length);
    if (length > longest) longest = length;
  }
  if (halves) t->half_roots = stk_roots_of_unity(&t->arena, t->length);
  t->line = STK_NEW(&t->arena, stk_pair, longest);
  t->spectrum = STK_NEW(&t->arena, stk_pair, t->rows * t->width);
  stk_shape shape = stk_operand_shape(t->eval, 0);
  for (int64_t item = 0, items = stk_product(shape.dims, shape.rank - t->rank); item < items;
       item++) {
    transform_item(t, item);
    STK_TRY(stk_evaluation_progress(t->eval, t->rows * t->length));
  }
  return STK_OK;
}

stk_status stk_eval_fft(const stk_evaluation *eval) {
  stk_ints lengths = stk_node_ints(eval->node, STK_ATTR_FFT_LENGTH);
  int64_t type = stk_node_int(eval->node, STK_ATTR_FFT_TYPE);
  transform t = {.eval = eval,
                 .real = type == STK_RFFT || type == STK_IRFFT,
                 .inverse = type == STK_IFFT || type == STK_IRFFT,
                 .single = stk_real_dtype(stk_operand_shape(eval, 0).dtype) == STK_F32,
                 .rank = lengths.count,
                 .lengths = lengths.items,
                 .rows = stk_product(lengths.items, lengths.count - 1),
                 .length = lengths.items[lengths.count - 1]};
  t.width = t.real ? t.length / 2 + 1 : t.length;
  stk_status status = stk_arena_try(&t.arena, transform_batch, &t);
  stk_arena_free(&t.arena);
  return status;
}
