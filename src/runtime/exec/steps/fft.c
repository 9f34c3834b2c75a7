/* Transforms a range of the groups of lines, each of which fills a vector's lanes. */
#include "base/util.h"
#include "runtime/exec/steps/steps.h"

void stk_run_fft(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  const stk_fft_step *f = step->fft;
  const stk_fft_kernels *kernels = frame->kernels->fft[f->dtype];
  const stk_buffer *buffers[] = {f->input, f->output};
  int64_t groups = step->extent / f->batch;
  for (int64_t group = begin; group < end; group++) {
    int64_t line = group % groups * kernels->lanes;
    char *starts[2];
    for (int side = 0; side < 2; side++) {
      int64_t position = group / groups * (buffers[side]->elements / f->batch) +
                         line * (side ? f->fft.to : f->fft.from).row;
      starts[side] = stk_address(frame, buffers[side]) +
                     position * (int64_t)stk_dtype_size(buffers[side]->dtype);
    }
    kernels->run(&f->fft, line, stk_min(kernels->lanes, f->lines - line), starts[0], starts[1],
                 frame->scratch);
  }
}
