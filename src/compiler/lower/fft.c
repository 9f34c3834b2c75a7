/* A Fourier transform, as a step for each axis. A step works on many lines at once, so a line that
 * is long or alone is first folded into a matrix, whose columns and then rows are transformed. */
#include <math.h>

#include "base/memory.h"
#include "compiler/lower/lowering.h"

enum { LONG_LINE = 4096, LONGEST_LINE = 32768 };

/* Lines of one length, in a tensor of the shape [outer, length, inner]. */
typedef struct {
  stk_dtype dtype; /* of a real part */
  bool real, inverse;
  int64_t outer, length, inner;
} lines;

/* ---- Tables ---- */

static void *new_table(stk_lowering *l, stk_dtype dtype, int64_t count) {
  return stk_arena_new(l->arena, 2 * (size_t)count, stk_dtype_size(dtype));
}

static void set_real(stk_dtype dtype, void *table, int64_t at, double value) {
  if (dtype == STK_F32)
    ((float *)table)[at] = (float)value;
  else
    ((double *)table)[at] = value;
}

/* exp(-2 pi i k / n), with its parts `gap` apart. Whole quarter turns are exact. */
static void set_root(stk_dtype dtype, void *table, int64_t at, int64_t gap, int64_t k, int64_t n) {
  k = (k % n + n) % n;
  int64_t quarters = 4 * k / n;
  double angle = M_PI / 2 * (double)(4 * k - quarters * n) / (double)n;
  const double circle[] = {cos(angle), -sin(angle), -cos(angle), sin(angle)};
  set_real(dtype, table, at, circle[quarters]);
  set_real(dtype, table, at + gap, circle[(quarters + 1) % 4]);
}

/* The first `count` powers of the `step`-th root of `n`. */
static void *roots(stk_lowering *l, stk_dtype dtype, int64_t count, int64_t step, int64_t n) {
  void *table = new_table(l, dtype, count);
  for (int64_t k = 0; k < count; k++) set_root(dtype, table, 2 * k, 1, k * step, n);
  return table;
}

static int64_t scratch_bytes(const stk_lowering *l, stk_dtype dtype, int64_t padded) {
  return 4 * (padded + 1) * l->kernels->fft[dtype]->lanes * (int64_t)stk_dtype_size(dtype);
}

static bool add_chirp(stk_lowering *l, stk_dtype dtype, stk_fft *f) {
  int64_t n = f->points, size = f->padded;
  void *chirp = new_table(l, dtype, n), *filter = new_table(l, dtype, size);
  double *exact = new_table(l, STK_F64, size);
  for (int64_t k = 0; k < n; k++) {
    set_root(dtype, chirp, 2 * k, 1, k * k, 2 * n);
    set_root(STK_F64, exact, 2 * k, 1, -k * k, 2 * n);
    memmove(exact + 2 * ((size - k) % size), exact + 2 * k, 2 * sizeof *exact);
  }
  const stk_fft once = {size,
                        size,
                        size,
                        .from = {size, 1},
                        .to = {size, 1},
                        .roots = roots(l, STK_F64, size, 1, size)};
  void *scratch = stk_calloc(1, (size_t)scratch_bytes(l, STK_F64, size));
  if (!scratch) return false;
  l->kernels->fft[STK_F64]->run(&once, 0, 1, exact, exact, scratch);
  stk_free(scratch);
  for (int64_t i = 0; i < 2 * size; i++) set_real(dtype, filter, i, exact[i] / (double)size);
  f->chirp = chirp;
  f->filter = filter;
  return true;
}

/* Element k of line j turns by k * j of the whole length's roots, as the product of two factors. */
static void add_twiddles(stk_lowering *l, stk_fft_step *step) {
  stk_fft *f = &step->fft;
  int64_t lanes = l->kernels->fft[step->dtype]->lanes, groups = stk_ceil_div(step->lines, lanes);
  int64_t n = f->length * step->lines, sign = f->inverse ? -1 : 1;
  void *by_lane = new_table(l, step->dtype, f->length * lanes),
       *by_group = new_table(l, step->dtype, groups * f->length);
  for (int64_t k = 0; k < f->length; k++) {
    for (int64_t j = 0; j < lanes; j++)
      set_root(step->dtype, by_lane, 2 * k * lanes + j, lanes, sign * k * j, n);
    for (int64_t g = 0; g < groups; g++)
      set_root(step->dtype, by_group, 2 * (g * f->length + k), 1, sign * k * g * lanes, n);
  }
  f->lane_twiddles = by_lane;
  f->group_twiddles = by_group;
}

/* ---- Steps ---- */

static bool has_small_factors(int64_t n) {
  for (int radix = stk_fft_radix(n); radix; radix = stk_fft_radix(n)) n /= radix;
  return n == 1;
}

/* NULL if the lines would not fit a cache. */
static stk_fft_step *new_step(stk_lowering *l, lines how) {
  bool halves = how.real && how.length % 2 == 0;
  int64_t points = halves ? how.length / 2 : how.length;
  int64_t padded = has_small_factors(points)
                       ? points
                       : INT64_C(2) << (63 - __builtin_clzll(2 * (uint64_t)points - 2));
  if (padded > LONGEST_LINE) return NULL;
  int64_t width = how.real ? how.length / 2 + 1 : how.length;
  int64_t read = how.inverse ? width : how.length, written = how.inverse ? how.length : width;
  bool last = how.inner == 1;
  stk_fft_step *step = STK_NEW(l->arena, stk_fft_step, 1);
  *step = (stk_fft_step){
      .dtype = how.dtype,
      .batch = last ? 1 : how.outer,
      .lines = last ? how.outer : how.inner,
      .fft = {how.length, points, padded, how.real, how.inverse,
              .from = last ? (stk_strides2){read, 1} : (stk_strides2){1, how.inner},
              .to = last ? (stk_strides2){written, 1} : (stk_strides2){1, how.inner},
              .roots = roots(l, how.dtype, padded, 1, padded),
              .half_roots =
                  halves ? roots(l, how.dtype, points, how.inverse ? -1 : 1, how.length) : NULL}};
  if (padded != points && !add_chirp(l, how.dtype, &step->fft)) return NULL;
  return step;
}

static stk_expr emit(stk_lowering *l, stk_fft_step *step, stk_expr x) {
  if (!step || !x) return NULL;
  const stk_fft *f = &step->fft;
  int64_t written = f->real && !f->inverse ? f->length / 2 + 1 : f->length;
  step->input = stk_dense(l, x);
  step->output =
      stk_new_buffer(l->draft, f->real && f->inverse ? step->dtype : stk_complex_dtype(step->dtype),
                     step->batch * step->lines * written);
  stk_emit(l, (stk_step){.kind = STK_STEP_FFT,
                         .fft = step,
                         .scratch_bytes = scratch_bytes(l, step->dtype, f->padded)});
  return stk_expr_buffer(l->arena, step->output);
}

/* ---- Folded lines ---- */

/* The rows of the matrix into which to fold each line, or 0. */
static int64_t folded_rows(const stk_lowering *l, lines how) {
  enum { FEWEST_ROWS = 8 };
  int64_t points = how.real ? how.length / 2 : how.length;
  bool few = how.outer * (how.real ? 4 : 2) <= l->kernels->fft[how.dtype]->lanes;
  if (how.inner > 1 || (points <= LONG_LINE && !few)) return 0;
  for (int64_t rows = (int64_t)sqrt((double)how.length); rows >= FEWEST_ROWS; rows--)
    if (how.length % rows == 0) return rows;
  return 0;
}

static stk_expr transform_folded(stk_lowering *l, lines how, int64_t rows, stk_expr x) {
  int64_t cols = how.length / rows;
  stk_fft_step *down = new_step(l, (lines){how.dtype, false, how.inverse, how.outer, rows, cols});
  stk_fft_step *across = new_step(l, (lines){how.dtype, false, how.inverse, how.outer, cols, rows});
  if (!down || !across) return NULL;
  add_twiddles(l, down);
  across->fft.from = (stk_strides2){cols, 1};
  return emit(l, across, emit(l, down, x));
}

static stk_expr part_of_lines(stk_lowering *l, stk_buffer *buffer, int64_t count, int64_t first,
                              int64_t size, int64_t step) {
  return stk_expr_strided(l->arena, buffer, first, 2, (int64_t[]){count, size},
                          (int64_t[]){buffer->elements / count, step});
}

/* With the conjugates that a real signal's spectrum leaves out. */
static stk_expr whole_spectrum(stk_lowering *l, lines how, stk_expr half) {
  int64_t width = how.length / 2 + 1, rest = how.length - width;
  stk_buffer *given = stk_dense(l, half),
             *whole = stk_new_buffer(l->draft, given->dtype, how.outer * how.length);
  whole->written_once = true;
  stk_expr mirrored = part_of_lines(l, given, how.outer, rest, rest, -1);
  stk_expr imaginary =
      stk_apply(l, STK_OP_NEGATE, stk_apply(l, STK_OP_IMAG, mirrored, NULL, NULL), NULL, NULL);
  mirrored = stk_apply(l, STK_OP_COMPLEX, stk_apply(l, STK_OP_REAL, mirrored, NULL, NULL),
                       imaginary, NULL);
  bool written = stk_store(l, stk_expr_buffer(l->arena, given),
                           part_of_lines(l, whole, how.outer, 0, width, 1)) &&
                 stk_store(l, mirrored, part_of_lines(l, whole, how.outer, width, rest, 1));
  return written ? stk_expr_buffer(l->arena, whole) : NULL;
}

static stk_expr transform(stk_lowering *l, lines how, stk_expr x) {
  if (!x) return NULL;
  int64_t rows = folded_rows(l, how);
  if (!rows) return emit(l, new_step(l, how), x);
  if (!how.real) return transform_folded(l, how, rows, x);
  if (how.inverse)
    return stk_apply(l, STK_OP_REAL, transform_folded(l, how, rows, whole_spectrum(l, how, x)),
                     NULL, NULL);
  x = transform_folded(l, how, rows, stk_convert(l, x, stk_complex_dtype(how.dtype)));
  return x ? part_of_lines(l, stk_dense(l, x), how.outer, 0, how.length / 2 + 1, 1) : NULL;
}

stk_expr stk_lower_fft(stk_lowering *l) {
  stk_ints lengths = stk_node_ints(l->node, STK_ATTR_FFT_LENGTH);
  int64_t type = stk_node_int(l->node, STK_ATTR_FFT_TYPE);
  stk_term x = stk_operand(l, 0);
  stk_shape spectrum = type == STK_RFFT ? l->node->results[0].shape : x.shape;
  lines how = {stk_real_dtype(spectrum.dtype), .inverse = type == STK_IFFT || type == STK_IRFFT};
  if (!l->kernels->fft[how.dtype]) return NULL;
  /* A real signal lies along the last axis, which therefore comes first, or last on the way back.
   */
  for (int i = 0; i < lengths.count; i++) {
    int from_end = how.inverse ? lengths.count - 1 - i : i, axis = spectrum.rank - 1 - from_end;
    how.real = from_end == 0 && (type == STK_RFFT || type == STK_IRFFT);
    how.outer = stk_product(spectrum.dims, axis);
    how.length = lengths.items[lengths.count - 1 - from_end];
    how.inner = stk_product(spectrum.dims + axis + 1, from_end);
    x.expr = transform(l, how, x.expr);
  }
  return x.expr;
}
