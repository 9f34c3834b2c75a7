/* Custom ops that report how they were called. */
#include <stoker/custom_op.h>
#include <string.h>

#ifndef LEVEL
#define LEVEL STK_CUSTOM_OP_API_LEVEL
#endif
int32_t custom_op_api_level = LEVEL;

/* How often this op or its twins have been called. */
int ticket(const stk_op_call *call) {
  static _Atomic int32_t calls;
  *(int32_t *)call->outputs[0].data = ++calls;
  return 0;
}

int pure_ticket(const stk_op_call *call) { return ticket(call); }
void pure_ticket_metadata(stk_op_metadata *m) { m->is_stateless = m->is_hashable = true; }

/* The claim is false, since each replica draws its own. */
int same_ticket(const stk_op_call *call) { return ticket(call); }
void same_ticket_metadata(stk_op_metadata *m) { m->replica_identical_outputs[0] = true; }

/* Adds the first element of input 1 to all of input 0, in place, and gives its address too. */
int bump(const stk_op_call *call) {
  float *x = call->outputs[0].data;
  const float *step = call->inputs[1].data;
  if (x != call->inputs[0].data) return stk_op_fail(call, "no alias");
  if ((uintptr_t)x % 64 || (uintptr_t)step % 64) return stk_op_fail(call, "not aligned");
  for (int64_t i = 0; i < call->outputs[0].elements; i++) x[i] += step[0];
  *(uint32_t *)call->outputs[1].data = (uint32_t)(uintptr_t)x;
  return 0;
}

void bump_metadata(stk_op_metadata *m) {
  m->is_stateless = true;
  m->input_to_output_aliasing[0] = 0;
  for (uint32_t i = 0; i < m->num_inputs; i++) m->allocating_inputs[i] = true;
}

int echo(const stk_op_call *call) {
  if ((int64_t)call->attributes.size != call->outputs[0].elements) return 1;
  memcpy(call->outputs[0].data, call->attributes.data, call->attributes.size);
  return 0;
}
