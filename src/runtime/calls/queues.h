/* The custom calls by which a program uses queues. Operand 0 of each is the queue's number.
 *
 *   stoker.infeed(queue) -> the tensors of the next element
 *   stoker.infeed_continues(queue, wanted) -> wanted, and as stk_infeed_continues, or with the
 *     option "to_end" as stk_infeed_has_more
 *   stoker.infeed_taken(queue) -> how many elements have been taken, as a uint32 that wraps
 *   stoker.outfeed(queue, tensors...)
 *
 * With the option replicas=N, all replicas make each call together. An infeed deals them an element
 * each, and an outfeed's entry holds each tensor from all of them. An infeed with the option "fill"
 * deals only while stk_infeed_continues, and the remaining replicas get the first one's element. */
#ifndef STK_RUNTIME_CALLS_QUEUES_H
#define STK_RUNTIME_CALLS_QUEUES_H

#include "ir/graph.h"
#include "runtime/host/host.h"

/* Runs a stoker.infeed without a copy: writes the tensors' addresses to `slots`. They stay valid
 * until the next call with the same slots, or until the host finishes. */
stk_status stk_lend_infeed_element(const stk_node *node, const void *const *operands,
                                   const void **slots, stk_host *host);

#endif
