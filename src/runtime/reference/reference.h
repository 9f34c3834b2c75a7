/* The reference evaluator: each op written plainly, on one thread. It is the oracle for the fast
 * paths, and runs the ops and types that they leave out. Nothing in it is tuned. It expects a
 * verified graph.
 *
 * Tensors are dense and row-major. `host` may be NULL. */
#ifndef STK_RUNTIME_REFERENCE_REFERENCE_H
#define STK_RUNTIME_REFERENCE_REFERENCE_H

#include "ir/graph.h"
#include "runtime/host/host.h"

/* The results overlap neither each other nor an operand. */
stk_status stk_evaluate_node(const stk_node *node, const void *const *operands,
                             void *const *results, stk_host *host);

/* A result may have the address of an argument. */
stk_status stk_evaluate_region(const stk_region *region, const void *const *args,
                               void *const *results, stk_host *host);

#endif
