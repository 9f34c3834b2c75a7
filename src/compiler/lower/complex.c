/* Complex numbers as pairs of reals. A pair stays apart for as long as its expression grows. */
#include <math.h>

#include "compiler/lower/lowering.h"

static bool is_pair(stk_expr e) {
  return e && stk_expr_value(e)->kind == STK_APPLY && stk_expr_value(e)->op == STK_OP_COMPLEX;
}

stk_parts stk_parts_of(stk_lowering *l, stk_expr e) {
  return (stk_parts){stk_apply(l, STK_OP_REAL, e, NULL, NULL),
                     stk_apply(l, STK_OP_IMAG, e, NULL, NULL)};
}

static stk_expr two(stk_lowering *l, stk_opcode op, stk_expr a, stk_expr b) {
  return stk_apply(l, op, a, b, NULL);
}

static stk_expr product(stk_lowering *l, stk_parts a, stk_parts b) {
  stk_expr re = two(l, STK_OP_SUBTRACT, two(l, STK_OP_MULTIPLY, a.re, b.re),
                    two(l, STK_OP_MULTIPLY, a.im, b.im));
  stk_expr im =
      two(l, STK_OP_ADD, two(l, STK_OP_MULTIPLY, a.re, b.im), two(l, STK_OP_MULTIPLY, a.im, b.re));
  return two(l, STK_OP_COMPLEX, re, im);
}

static stk_expr sign(stk_lowering *l, stk_expr z) {
  stk_expr size = stk_apply(l, STK_OP_ABS, z, NULL, NULL), zero = stk_number(l, size, 0);
  stk_expr is_zero = stk_compare(l, STK_EQ, size, zero);
  stk_parts x = stk_parts_of(l, z);
  x.re = stk_apply(l, STK_OP_SELECT, is_zero, zero, two(l, STK_OP_DIVIDE, x.re, size));
  x.im = stk_apply(l, STK_OP_SELECT, is_zero, zero, two(l, STK_OP_DIVIDE, x.im, size));
  return two(l, STK_OP_COMPLEX, x.re, x.im);
}

static stk_expr one(stk_lowering *l, stk_opcode op, stk_expr a) {
  return stk_apply(l, op, a, NULL, NULL);
}

static stk_expr square(stk_lowering *l, stk_expr a) { return two(l, STK_OP_MULTIPLY, a, a); }

/* (tanh x + i sin y cos y / cosh² x) / (cos² y + tanh² x sin² y), in which nothing cancels. */
static stk_expr hyperbolic_tangent(stk_lowering *l, stk_expr z) {
  stk_parts p = stk_parts_of(l, stk_computed(l, z));
  if (!p.re || !p.im) return NULL;
  stk_expr size = one(l, STK_OP_ABS, p.re), zero = stk_number(l, size, 0);
  stk_expr is_infinite = stk_compare(l, STK_EQ, size, stk_number(l, size, INFINITY));
  stk_expr y = stk_apply(l, STK_OP_SELECT, is_infinite, zero, p.im);
  stk_expr t = one(l, STK_OP_TANH, p.re), s = one(l, STK_OP_SINE, y), c = one(l, STK_OP_COSINE, y);
  stk_expr e = one(l, STK_OP_EXPONENTIAL, one(l, STK_OP_NEGATE, size));
  stk_expr secant = two(l, STK_OP_DIVIDE, two(l, STK_OP_ADD, e, e),
                        two(l, STK_OP_ADD, square(l, e), stk_number(l, e, 1)));
  stk_expr below = two(l, STK_OP_ADD, square(l, c), square(l, two(l, STK_OP_MULTIPLY, t, s)));
  stk_expr above = two(l, STK_OP_MULTIPLY, two(l, STK_OP_MULTIPLY, s, c), square(l, secant));
  stk_expr im = stk_apply(l, STK_OP_SELECT, stk_compare(l, STK_EQ, y, zero), y,
                          two(l, STK_OP_DIVIDE, above, below));
  return two(l, STK_OP_COMPLEX, two(l, STK_OP_DIVIDE, t, below), im);
}

stk_expr stk_apply_by_parts(stk_lowering *l, stk_opcode op, stk_expr a, stk_expr b, stk_expr c) {
  if (op == STK_OP_SIGN) return sign(l, a);
  if (op == STK_OP_TANH) return hyperbolic_tangent(l, a);
  if (op == STK_OP_SELECT) {
    stk_parts x = stk_parts_of(l, b), y = stk_parts_of(l, c);
    x.re = stk_apply(l, op, a, x.re, y.re);
    return two(l, STK_OP_COMPLEX, x.re, stk_apply(l, op, a, x.im, y.im));
  }
  if (!is_pair(a) && !is_pair(b)) return NULL;
  if (op == STK_OP_REAL || op == STK_OP_IMAG)
    return stk_expr_argument(l->arena, a, op == STK_OP_IMAG);
  if (op != STK_OP_ADD && op != STK_OP_SUBTRACT && op != STK_OP_NEGATE && op != STK_OP_MULTIPLY)
    return NULL;
  stk_parts x = stk_parts_of(l, a), y = stk_parts_of(l, b);
  if (op == STK_OP_MULTIPLY) return product(l, x, y);
  x.re = two(l, op, x.re, y.re);
  return two(l, STK_OP_COMPLEX, x.re, two(l, op, x.im, y.im));
}

stk_expr stk_compare_by_parts(stk_lowering *l, stk_comparison comparison, stk_expr a, stk_expr b) {
  if (comparison != STK_EQ && comparison != STK_NE) return NULL;
  stk_parts x = stk_parts_of(l, a), y = stk_parts_of(l, b);
  x.re = stk_compare(l, comparison, x.re, y.re);
  return two(l, comparison == STK_EQ ? STK_OP_AND : STK_OP_OR, x.re,
             stk_compare(l, comparison, x.im, y.im));
}

stk_expr stk_convert_by_parts(stk_lowering *l, stk_expr e, stk_dtype dtype) {
  if (!stk_is_complex(dtype)) return NULL;
  stk_parts x = stk_is_complex(stk_expr_dtype(e)) ? stk_parts_of(l, e) : (stk_parts){e, NULL};
  x.re = stk_convert(l, x.re, stk_real_dtype(dtype));
  x.im = x.im ? stk_convert(l, x.im, stk_real_dtype(dtype)) : stk_number(l, x.re, 0);
  return two(l, STK_OP_COMPLEX, x.re, x.im);
}
