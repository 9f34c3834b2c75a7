#include "runtime/calls/callback.h"

#include <stdatomic.h>

#include "runtime/host/float_mode.h"
#include "runtime/reference/evaluation.h"

static stk_callback_handler *_Atomic current_handler;

void stk_set_callback_handler(stk_callback_handler *handler) {
  atomic_store(&current_handler, handler);
}

stk_status stk_eval_callback(const stk_step *step) {
  stk_callback_handler *handler = atomic_load(&current_handler);
  if (!handler)
    return stk_fail(STK_FAILED_PRECONDITION, "the callback is not a function of this process");
  uint64_t mode = stk_float_mode();
  stk_set_float_mode(mode & ~(uint64_t)STK_FLUSH_BITS); /* the user's code keeps its subnormals */
  stk_status status = handler(step->node, step->operands, step->results);
  stk_set_float_mode(mode);
  return status;
}
