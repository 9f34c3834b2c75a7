#include "runtime/calls/callback.h"

#include <stdatomic.h>

#include "runtime/host/float_mode.h"
#include "runtime/host/invocation.h"

static stk_callback_handler *_Atomic current_handler;

void stk_set_callback_handler(stk_callback_handler *handler) {
  atomic_store(&current_handler, handler);
}

stk_status stk_serve_callback(const stk_invocation *in) {
  stk_callback_handler *handler = atomic_load(&current_handler);
  if (!handler)
    return stk_fail(STK_FAILED_PRECONDITION, "the callback is not a function of this process");
  uint64_t mode = stk_float_mode();
  stk_set_float_mode(mode & ~(uint64_t)STK_FLUSH_BITS); /* the user's code keeps its subnormals */
  stk_status status = handler(in->node, in->operands, in->results);
  stk_set_float_mode(mode);
  return status;
}
