/* The targets of compiler/float_behaviour.h. */
#include "compiler/float_behaviour.h"

#include <stdatomic.h>

#include "runtime/reference/step.h"

stk_eval_fn stk_eval_trap, stk_eval_rounding_seed;

stk_status stk_eval_trap(const stk_step *step) {
  int32_t fault = *(const int32_t *)step->operands[0];
  if (fault == STK_FAULT_NONE) return STK_OK;
  stk_bytes op = stk_node_bytes(step->node, STK_ATTR_BACKEND_CONFIG);
  const char *what = fault == STK_FAULT_INVALID    ? "invalid operation"
                     : fault == STK_FAULT_OVERFLOW ? "overflow"
                                                   : "division by zero";
  return stk_fail(STK_INTERNAL, "floating-point %s in %s", what,
                  op.data ? (const char *)op.data : "");
}

static _Atomic uint64_t stream;

void stk_seed_rounding(uint64_t seed) { atomic_store(&stream, seed); }

/* SplitMix64. */
stk_status stk_eval_rounding_seed(const stk_step *step) {
  const uint64_t gamma = UINT64_C(0x9e3779b97f4a7c15);
  uint64_t x = atomic_fetch_add(&stream, gamma) + gamma;
  x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
  *(uint32_t *)step->results[0] = (uint32_t)(x >> 32);
  return STK_OK;
}
