/* Custom calls that need the world outside the program: queues, collectives, callbacks. The
 * executor and the reference evaluator both hand them to stk_invoke, and runtime/calls/dispatch.c
 * finds the function. */
#ifndef STK_RUNTIME_HOST_INVOCATION_H
#define STK_RUNTIME_HOST_INVOCATION_H

#include <string.h>

#include "ir/targets.h"
#include "runtime/host/host.h"

/* Tensors are dense and row-major. `host` may be NULL. */
typedef struct {
  const stk_node *node;
  const void *const *operands;
  void *const *results;
  stk_host *host;
} stk_invocation;

/* For a node of which stk_is_served holds. A failure names the node's place. */
stk_status stk_invoke(const stk_invocation *in);

#define STK_DECLARE_SERVER(name, rule, function) \
  stk_status stk_serve_##function(const stk_invocation *in);
STK_SERVED_TARGETS(STK_DECLARE_SERVER)

/* An empty tensor's address may be NULL, which memcpy does not allow. */
static inline void stk_copy_tensor(stk_shape shape, void *target, const void *source) {
  int64_t bytes = stk_shape_bytes(shape);
  if (bytes && target != source) memcpy(target, source, (size_t)bytes);
}

#endif
