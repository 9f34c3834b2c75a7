#include "runtime/reference/typed.h"

#include <math.h>

#define EACH(count, ...)                             \
  for (int64_t i = 0; i < (count); i++) __VA_ARGS__; \
  return true

/* Single precision is widened, so nothing overflows on the way and each result is rounded once. */
static inline float magnitude_of_floats(double x, double y) {
  return isinf(x) || isinf(y) ? INFINITY : (float)sqrt(x * x + y * y);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `part` is a type */
#define COMPLEX_LOOPS(name, part, magnitude)                                                   \
  static bool name(stk_opcode op, int64_t n, const part *x, const part *y, part *restrict z) { \
    switch (op) {                                                                              \
      case STK_OP_ADD: EACH(2 * n, z[i] = x[i] + y[i]);                                        \
      case STK_OP_SUBTRACT: EACH(2 * n, z[i] = x[i] - y[i]);                                   \
      case STK_OP_NEGATE: EACH(2 * n, z[i] = -x[i]);                                           \
      case STK_OP_REAL: EACH(n, z[i] = x[2 * i]);                                              \
      case STK_OP_IMAG: EACH(n, z[i] = x[2 * i + 1]);                                          \
      case STK_OP_ABS: EACH(n, z[i] = magnitude(x[2 * i], x[2 * i + 1]));                      \
      case STK_OP_COMPLEX: EACH(n, (z[2 * i] = x[i], z[2 * i + 1] = y[i]));                    \
      case STK_OP_CONVERT: EACH(n, (z[2 * i] = x[i], z[2 * i + 1] = 0));                       \
      case STK_OP_MULTIPLY:                                                                    \
        EACH(n, {                                                                              \
          double a = x[2 * i], b = x[2 * i + 1], c = y[2 * i], d = y[2 * i + 1];               \
          z[2 * i] = (part)(a * c - b * d);                                                    \
          z[2 * i + 1] = (part)(a * d + b * c);                                                \
        });                                                                                    \
      default: return false;                                                                   \
    }                                                                                          \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

COMPLEX_LOOPS(loop_on_complex64, float, magnitude_of_floats)
COMPLEX_LOOPS(loop_on_complex128, double, hypot)

static inline int32_t ordered(float x) {
  int32_t bits = (int32_t)stk_f32_bits(x);
  return bits < 0 ? bits ^ INT32_MAX : bits;
}

static bool compare_in_total_order(stk_comparison direction, int64_t n, const float *x,
                                   const float *y, uint8_t *restrict z) {
  switch (direction) {
    case STK_EQ: EACH(n, z[i] = ordered(x[i]) == ordered(y[i]));
    case STK_LT: EACH(n, z[i] = ordered(x[i]) < ordered(y[i]));
    case STK_LE: EACH(n, z[i] = ordered(x[i]) <= ordered(y[i]));
    default: return false;
  }
}

bool stk_run_typed_loop(const stk_step *step) {
  const stk_node *node = step->node;
  stk_dtype from = stk_operand_shape(step, 0).dtype, to = stk_result_shape(step, 0).dtype;
  int64_t count = stk_shape_elements(stk_result_shape(step, 0));
  const void *x = step->operands[0], *y = step->operands[node->operand_count - 1];
  if (node->op == STK_OP_COMPARE)
    return from == STK_F32 &&
           stk_node_int(node, STK_ATTR_COMPARE_TYPE) == STK_COMPARE_TOTAL_ORDER &&
           compare_in_total_order(stk_node_int(node, STK_ATTR_COMPARISON_DIRECTION), count, x, y,
                                  step->results[0]);
  bool joins = node->op == STK_OP_COMPLEX || node->op == STK_OP_CONVERT;
  stk_dtype whole = joins ? to : from;
  if (joins && from != stk_real_dtype(to)) return false;
  if (whole == STK_C64) return loop_on_complex64(node->op, count, x, y, step->results[0]);
  return whole == STK_C128 && loop_on_complex128(node->op, count, x, y, step->results[0]);
}
