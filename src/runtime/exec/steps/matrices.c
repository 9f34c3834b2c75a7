/* Runs a range of a batch of small factorisations or solves. */
#include "base/util.h"
#include "runtime/exec/steps/steps.h"

void stk_run_matrices(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  const stk_matrices_step *s = step->matrices;
  void *buffers[STK_COUNT_OF(s->buffers)];
  for (int i = 0; i < s->count; i++) buffers[i] = stk_address(frame, s->buffers[i]);
  frame->kernels->matrices[s->buffers[0]->dtype]->run(&s->matrices, begin, end, buffers);
}
