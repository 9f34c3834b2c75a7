/* The targets of compiler/graph/float_behaviour.h. */
#include "compiler/graph/float_behaviour.h"

#include <stdatomic.h>

#include "runtime/host/invocation.h"
#include "runtime/host/noise.h"

stk_status stk_serve_trap(const stk_invocation *in) {
  static const char *const faults[] = {"fault", "invalid operation", "overflow",
                                       "division by zero"};
  int32_t code = *(const int32_t *)in->operands[0];
  if (code <= 0) return STK_OK;
  stk_bytes origins = stk_node_bytes(in->node, STK_ATTR_BACKEND_CONFIG);
  size_t at = 0;
  for (int earlier = STK_MOST_ORIGINS - code / STK_FAULT_KINDS; earlier > 0 && at < origins.size;
       at++)
    earlier -= !origins.data[at];
  return stk_fail(STK_INTERNAL, "floating-point %s in %s", faults[code % STK_FAULT_KINDS],
                  at < origins.size ? (const char *)origins.data + at : "an unknown op");
}

static _Atomic uint64_t stream;

void stk_seed_rounding(uint64_t seed) {
  atomic_store(&stream, seed);
  stk_seed_noise(seed);
}

uint64_t stk_rounding_position(void) { return atomic_load(&stream); }

stk_status stk_serve_rounding_seed(const stk_invocation *in) {
  uint64_t *own = in->host ? in->host->rounding : NULL;
  uint64_t state = own ? *own += STK_SPLITMIX_STEP
                       : atomic_fetch_add(&stream, STK_SPLITMIX_STEP) + STK_SPLITMIX_STEP;
  *(uint32_t *)in->results[0] = (uint32_t)(stk_splitmix(state) >> 32);
  return STK_OK;
}
