/* The custom calls by which a program uses queues. Operand 0 of each is the queue's number.
 *
 *   stoker.infeed(queue) -> the tensors of the next element
 *   stoker.infeed_continues(queue, wanted) -> wanted, and as stk_infeed_continues
 *   stoker.outfeed(queue, tensors...) */
#ifndef STK_RUNTIME_QUEUES_TARGETS_H
#define STK_RUNTIME_QUEUES_TARGETS_H

#include "ir/graph.h"
#include "runtime/host.h"

/* Runs a stoker.infeed without a copy: writes the tensors' addresses to `slots`. They stay valid
 * until the next call with the same slots, or until the host finishes. */
stk_status stk_lend_infeed_element(const stk_node *node, const void *const *operands,
                                   const void **slots, stk_host *host);

#endif
