/* Loops for the common elementwise ops that the compiler leaves to the evaluator: those on complex
 * numbers, and comparisons in total order. They give what the general code gives. */
#ifndef STK_RUNTIME_REFERENCE_TYPED_H
#define STK_RUNTIME_REFERENCE_TYPED_H

#include "runtime/reference/evaluation.h"

/* Returns whether there is one for the node, which it has then run. */
bool stk_run_typed_loop(const stk_step *step);

#endif
