/* Every instruction set's kernels against plain C, on odd sizes. Operands are allocated to their
 * exact size, so that the sanitizer sees any stray access. */
#include "kernels/kernels.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "check.h"

/* The set of kernels under test; main runs every test once for each that the CPU supports. */
static const stk_kernels *kernels;

static float *small_numbers(int64_t count, unsigned seed) {
  float *numbers = malloc((size_t)count * sizeof *numbers);
  for (int64_t i = 0; i < count; i++)
    numbers[i] = (float)((int)((i * 2654435761U + seed) >> 9 & 7) - 3);
  return numbers;
}

static int64_t *steps_of(int64_t count, int64_t step) {
  int64_t *positions = malloc((size_t)count * sizeof *positions);
  for (int64_t i = 0; i < count; i++) positions[i] = i * step;
  return positions;
}

static double logistic(double x) { return 1 / (1 + exp(-x)); }

static void check_accuracy(const stk_kernels *k, stk_opcode op, double (*exact)(double)) {
  enum { COUNT = 65521, SPECIALS = 6 };
  static float x[COUNT], y[COUNT];
  const float specials[SPECIALS] = {0.0F, -0.0F, INFINITY, -INFINITY, NAN, -1};
  for (uint32_t i = 0; i < COUNT; i++) {
    x[i] = i < SPECIALS ? specials[i] : stk_f32_from_bits(i * 65551U);
    if (i % 2 && i >= SPECIALS) x[i] = ((float)i - COUNT / 2.0F) / 300;
    if (fabsf(x[i]) < FLT_MIN) x[i] = copysignf(0, x[i]); /* as a run reads it */
  }
  for (int64_t at = 0; at < COUNT; at += 19)
    k->map[op][STK_F32](stk_min(19, COUNT - at), x + at, NULL, NULL, y + at);
  for (int i = 0; i < COUNT; i++) {
    double wanted = exact(x[i]);
    float rounded = (float)wanted;
    double unit =
        fmax(ldexp(1, ilogb(fmax(fabs(wanted), FLT_MIN)) - 23), FLT_MIN * (fabs(wanted) < FLT_MIN));
    bool right = isnan(rounded) ? isnan(y[i])
                 : isinf(rounded)
                     ? y[i] == rounded
                     : fabs(y[i] - wanted) <= 3 * unit && !signbit(y[i]) == !signbit(rounded);
    if (!right) fail_msg("%s %s(%a) = %a, not %a", k->name, stk_ops[op].name, x[i], y[i], wanted);
  }
}

TEST(transcendentals_are_within_three_units) {
  const struct {
    stk_opcode op;
    double (*exact)(double);
  } functions[] = {{STK_OP_EXPONENTIAL, exp}, {STK_OP_EXPONENTIAL_MINUS_ONE, expm1},
                   {STK_OP_LOG, log},         {STK_OP_LOG_PLUS_ONE, log1p},
                   {STK_OP_TANH, tanh},       {STK_OP_LOGISTIC, logistic},
                   {STK_OP_ERF, erf},         {STK_OP_SINE, sin},
                   {STK_OP_COSINE, cos}};
  const stk_kernels *k = kernels;
  for (size_t i = 0; i < STK_COUNT_OF(functions); i++)
    check_accuracy(k, functions[i].op, functions[i].exact);
}

TEST(half_floats_survive_a_round_trip) {
  static uint16_t halves[1 << 16], back[1 << 16];
  static float wide[1 << 16];
  for (int i = 0; i < 1 << 16; i++) halves[i] = (uint16_t)i;
  const stk_kernels *k = kernels;
  for (stk_dtype dtype = STK_F16; dtype <= STK_BF16; dtype++) {
    k->convert[dtype][STK_F32](1 << 16, halves, NULL, NULL, wide);
    k->convert[STK_F32][dtype](1 << 16, wide, NULL, NULL, back);
    assert_true(wide[dtype == STK_F16 ? 0x3e00 : 0x3fc0] == 1.5F);
    for (int i = 0; i < 1 << 16; i++) assert_true(isnan(wide[i]) || back[i] == halves[i]);
  }
}

static void check_copy(const stk_kernels *k, size_t size, int64_t rows, int64_t cols,
                       stk_strides2 from) {
  size_t source_bytes = (size_t)((rows - 1) * from.row + (cols - 1) * from.col + 1) * size;
  unsigned char *source = malloc(source_bytes), *target = malloc((size_t)(rows * cols) * size);
  for (size_t i = 0; i < source_bytes; i++) source[i] = (unsigned char)(i * 7 + i / 251);
  k->copy(size, rows, cols, source, from, target, (stk_strides2){cols, 1});
  for (int64_t i = 0; i < rows * cols; i++)
    assert_memory_equal(target + i * size,
                        source + (i / cols * from.row + i % cols * from.col) * size, size);
  free(source);
  free(target);
}

TEST(copies_follow_any_strides) {
  const stk_kernels *k = kernels;
  for (size_t size = 1; size <= 16; size *= 2)
    for (int64_t rows = 1; rows < 40; rows += 17)
      for (int64_t cols = 1; cols < 40; cols += cols < 4 ? 1 : 11) {
        const stk_strides2 forms[] = {{cols + 3, 1}, {1, rows + 1}, {0, 1},
                                      {1, 0},        {0, 0},        {99, 2}};
        for (size_t f = 0; f < STK_COUNT_OF(forms); f++) check_copy(k, size, rows, cols, forms[f]);
      }
}

TEST(folds_cover_rows_and_columns) {
  enum { ROWS = 7 };
  const stk_kernels *k = kernels;
  for (int64_t cols = 1; cols < 70; cols += 3) {
    float *x = small_numbers(ROWS * cols, 1);
    float sums[ROWS] = {0}, peaks[70] = {0};
    k->fold[STK_OP_ADD][STK_F32].each_row(ROWS, cols, x, sums, 1);
    k->fold[STK_OP_MAXIMUM][STK_F32].each_column(ROWS, cols, x, peaks);
    float wanted_peaks[70] = {0};
    for (int64_t i = 0; i < ROWS * cols; i++) {
      sums[i / cols] -= x[i];
      wanted_peaks[i % cols] = fmaxf(wanted_peaks[i % cols], x[i]);
    }
    for (int r = 0; r < ROWS; r++) assert_true(sums[r] == 0);
    for (int c = 0; c < cols; c++) assert_true(peaks[c] == wanted_peaks[c]);
    free(x);
  }
}

/* With `by_lane`, a is [rows, depth, cols]; otherwise [rows, depth]. b is [depth, cols] or, if
 * `transposed`, [cols, depth]. */
static void check_product(const stk_product_kernels *k, int64_t rows, int64_t cols, int64_t depth,
                          bool by_lane, bool transposed) {
  int64_t lanes = by_lane ? cols : 1, width = stk_round_up(cols, k->lanes);
  float *a = small_numbers(rows * depth * lanes, 2), *b = small_numbers(depth * cols, 3);
  float *c = small_numbers(rows * cols, 4), *before = small_numbers(rows * cols, 4);
  float *panel = small_numbers(depth * width, 5);
  int64_t *tables[] = {steps_of(rows, depth * lanes), steps_of(depth, lanes),
                       steps_of(depth, transposed ? 1 : cols), steps_of(rows, cols),
                       steps_of(cols, transposed ? depth : 1)};
  k->reading[STK_F32].pack(&(stk_packing){depth, cols, b, tables[2], tables[4], panel, width});
  const char *wishes[] = {(char *)a, (char *)b, (char *)c};
  stk_block_product block = {
      rows,      cols,      depth,     a,     by_lane ? b : panel,    c,      tables[0],
      tables[1], tables[2], tables[3], width, .accumulate = rows % 2, wishes, rows % 4};
  (by_lane ? k->by_lane : k->by_panel)(&block);
  for (int64_t i = 0; i < rows * cols; i++) {
    float wanted = block.accumulate ? before[i] : 0;
    for (int64_t d = 0; d < depth; d++)
      wanted += a[tables[0][i / cols] + tables[1][d] + (by_lane ? i % cols : 0)] *
                b[tables[2][d] + tables[4][i % cols]];
    assert_true(c[i] == wanted);
  }
  void *all[] = {a, b, c, before, panel, tables[0], tables[1], tables[2], tables[3], tables[4]};
  for (size_t i = 0; i < STK_COUNT_OF(all); i++) free(all[i]);
}

TEST(products_cover_every_shape_of_block) {
  const stk_kernels *k = kernels;
  for (int64_t rows = 1; rows <= 26; rows++)
    for (int64_t cols = k->product[STK_F32]->panel_width; cols > 0; cols -= 7)
      for (int form = 0; form < 3; form++)
        check_product(k->product[STK_F32], rows, cols, 1 + rows * 5 % 37, form == 2, form == 1);
}

static void check_by_depth(const stk_product_kernels *k, int64_t rows, int64_t cols,
                           int64_t vectors) {
  int64_t depth = vectors * k->lanes;
  float *a = small_numbers(rows * depth, 2), *b = small_numbers(cols * depth, 3);
  float *c = small_numbers(rows * cols, 4), *before = small_numbers(rows * cols, 4);
  int64_t *tables[] = {steps_of(rows, depth), steps_of(vectors, k->lanes), steps_of(rows, cols)};
  stk_block_product block = {rows, cols,      vectors,   a,
                             b,    c,         tables[0], tables[1],
                             NULL, tables[2], depth,     .accumulate = rows % 2};
  k->reading[STK_F32].by_depth(&block);
  for (int64_t i = 0; i < rows * cols; i++) {
    float wanted = block.accumulate ? before[i] : 0;
    for (int64_t d = 0; d < depth; d++) wanted += a[i / cols * depth + d] * b[i % cols * depth + d];
    assert_true(c[i] == wanted);
  }
  void *all[] = {a, b, c, before, tables[0], tables[1], tables[2]};
  for (size_t i = 0; i < STK_COUNT_OF(all); i++) free(all[i]);
}

TEST(products_of_few_columns_run_along_their_depth) {
  for (int64_t rows = 1; rows <= 18; rows++)
    for (int64_t cols = 1; cols <= 7; cols++)
      check_by_depth(kernels->product[STK_F32], rows, cols, 1 + rows % 3);
}

/* The gradient's transform is the transpose of the results', and both are exact on small numbers.
 */
static void check_winograd(int64_t channels) {
  static const float to_terms[4][4] = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}};
  static const float to_results[2][4] = {{1, 1, 1, 0}, {0, 1, -1, -1}};
  int64_t plane = stk_round_up(channels, kernels->product[STK_F32]->lanes);
  float *pixels[16], *results[4];
  float *terms = small_numbers(16 * plane, 0), *gradient_terms = small_numbers(16 * plane, 0);
  for (unsigned i = 0; i < 16; i++) pixels[i] = small_numbers(channels, i * 777);
  for (unsigned i = 0; i < 4; i++) results[i] = small_numbers(channels, 0);
  for (int row = 0; row < 4; row++) {
    int64_t first = plane * 4 * row;
    kernels->winograd->from_inputs((stk_patches){1, channels, pixels, terms + first, 0, plane},
                                   row);
    kernels->winograd->from_gradients(
        (stk_patches){1, channels, pixels, gradient_terms + first, 0, plane}, row);
  }
  kernels->winograd->to_outputs((stk_patches){1, channels, results, terms, 0, plane}, 0);
  for (int64_t c = 0; c < channels; c++) {
    float sums[4] = {0};
    for (int t = 0; t < 16; t++) {
      float term = 0, gradient_term = 0;
      for (int i = 0; i < 16; i++)
        term += to_terms[t / 4][i / 4] * to_terms[t % 4][i % 4] * pixels[i][c];
      for (int i = 0; i < 4; i++) {
        float factor = to_results[i / 2][t / 4] * to_results[i % 2][t % 4];
        gradient_term += factor * pixels[i][c];
        sums[i] += factor * term;
      }
      assert_true(terms[t * plane + c] == term && gradient_terms[t * plane + c] == gradient_term);
    }
    for (int i = 0; i < 4; i++) assert_true(results[i][c] == sums[i]);
  }
  for (int i = 0; i < 16; i++) free(pixels[i]);
  for (int i = 0; i < 4; i++) free(results[i]);
  free(terms);
  free(gradient_terms);
}

TEST(winograd_transforms_match_their_matrices) {
  for (int64_t channels = 1; channels < 40; channels += 3) check_winograd(channels);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(transcendentals_are_within_three_units),
      cmocka_unit_test(half_floats_survive_a_round_trip),
      cmocka_unit_test(copies_follow_any_strides),
      cmocka_unit_test(folds_cover_rows_and_columns),
      cmocka_unit_test(products_cover_every_shape_of_block),
      cmocka_unit_test(products_of_few_columns_run_along_their_depth),
      cmocka_unit_test(winograd_transforms_match_their_matrices),
  };
  int failures = 0;
  for (int i = 0; (kernels = stk_supported_kernels(i)); i++)
    failures += cmocka_run_group_tests_name(kernels->name, tests, NULL, NULL);
  return failures;
}
