/* Which function serves which custom call. */
#include "runtime/host/invocation.h"

#define AS_FUNCTION(name, rule, function) stk_serve_##function,
static stk_status (*const servers[])(const stk_invocation *in) = {STK_SERVED_TARGETS(AS_FUNCTION)};

stk_status stk_invoke(const stk_invocation *in) {
  if (!stk_node_has_work(in->node)) return STK_OK;
  stk_status status = servers[stk_target_of(in->node)](in);
  /* A failure from inside a region already names its place. */
  return status && !in->node->regions.count ? stk_node_blame(in->node, status) : status;
}
