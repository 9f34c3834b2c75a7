/* The arithmetic of a map function: terms that broadcast as in NumPy and know no shapes. For the
 * shapes that the data turn out to have, a formula becomes an IR graph. */
#ifndef STK_DATA_OPS_PROGRAMS_FORMULA_H
#define STK_DATA_OPS_PROGRAMS_FORMULA_H

#include "data/plan/map_fn.h"
#include "ir/graph.h"

typedef struct {
  stk_arena arena;
  int param_count, term_count, result_count;
  struct stk_term *terms;
  const int64_t *results;
  bool pointwise; /* each value of a result follows from those at its position */
  bool singly;    /* rounding may depend on which elements a program takes at once */
} stk_formula;

/* Borrows from the node's settings. Free the arena also after a failure.
 *
 * Settings: names, dtypes, results, and for term i operands.i, and perhaps numbers.i and value.i.
 * Values are numbered from the node's operands on. A name is that of an elementwise op of the IR,
 * or one of those in formula.c. */
stk_status stk_formula_read(const stk_map_node *node, stk_formula *out);

/* A verified graph for `count` elements. Each shape starts with an axis for these, whose size is
 * `count`, or 1 for a parameter that is the same for all. */
stk_status stk_formula_graph(const stk_formula *formula, const stk_shape *params, int64_t count,
                             stk_graph **out);

#endif
