/* A custom op with a gradient: y = x + sin(a x)^2 / a, the snake activation, for one number a.
 * custom_op.py builds it and trains with it. */
#include <math.h>
#include <stoker/custom_op.h>

STK_CUSTOM_OP_LIBRARY;

stk_op_kernel snake, snake_grad;
stk_op_describer snake_metadata, snake_grad_metadata;

void snake_metadata(stk_op_metadata *metadata) {
  metadata->is_elementwise = metadata->is_stateless = metadata->is_hashable = true;
}

int snake(const stk_op_call *call) {
  const stk_op_tensor *in = call->inputs;
  if (call->input_count != 2 || in[0].dtype != STK_F32 || in[1].dtype != STK_F32 ||
      in[1].elements != 1 || call->outputs[0].dtype != STK_F32)
    return stk_op_fail(call, "it takes a float32 tensor and one float32 frequency");
  const float *x = in[0].data, a = *(const float *)in[1].data;
  if (!(a > 0)) return stk_op_fail(call, "the frequency must be positive, not %g", a);
  float *y = call->outputs[0].data;
  for (int64_t i = 0; i < in[0].elements; i++) {
    float sine = sinf(a * x[i]);
    y[i] = x[i] + sine * sine / a;
  }
  return 0;
}

void snake_grad_metadata(stk_op_metadata *metadata) {
  metadata->is_stateless = metadata->is_hashable = true;
}

/* The inputs are the gradient of y, then x and a, then y. */
int snake_grad(const stk_op_call *call) {
  const float *dy = call->inputs[0].data, *x = call->inputs[1].data;
  const float a = *(const float *)call->inputs[2].data;
  int64_t count = call->inputs[1].elements;
  for (int k = 0; k < call->output_count; k++) {
    float *out = call->outputs[k].data;
    if (call->gradient_of[k] == 0) {
      for (int64_t i = 0; i < count; i++) out[i] = dy[i] * (1 + sinf(2 * a * x[i]));
      continue;
    }
    double total = 0;
    for (int64_t i = 0; i < count; i++) {
      float sine = sinf(a * x[i]);
      total += dy[i] * (x[i] * sinf(2 * a * x[i]) - sine * sine / a) / a;
    }
    *out = (float)total;
  }
  return 0;
}
