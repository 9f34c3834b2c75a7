#include "base/shape.h"

#include <inttypes.h>
#include <stdio.h>

bool stk_shape_is_valid(stk_shape shape) {
  if (shape.rank < 0 || shape.rank > STK_MAX_RANK) return false;
  int64_t elements = 1;
  for (int i = 0; i < shape.rank; i++) {
    if (shape.dims[i] < 0) return false;
    if (shape.dims[i] && __builtin_mul_overflow(elements, shape.dims[i], &elements)) return false;
  }
  return elements < INT64_C(1) << 48;
}

bool stk_shape_same_dims(stk_shape a, stk_shape b) {
  if (a.rank != b.rank) return false;
  for (int i = 0; i < a.rank; i++)
    if (a.dims[i] != b.dims[i]) return false;
  return true;
}

bool stk_shape_equal(stk_shape a, stk_shape b) {
  return a.dtype == b.dtype && stk_shape_same_dims(a, b);
}

void stk_dense_strides(const int64_t *dims, int rank, int64_t *strides) {
  int64_t stride = 1;
  for (int i = rank - 1; i >= 0; i--) {
    strides[i] = stride;
    stride *= dims[i];
  }
}

stk_shape_text stk_shape_format(stk_shape shape) {
  enum { ROOM_FOR_LAST_AXIS = 32 };
  stk_shape_text out;
  char *at = out.text;
  const char *end = out.text + sizeof out.text;
  at += snprintf(at, (size_t)(end - at), "%s[", stk_dtype_name(shape.dtype));
  int axis = 0;
  for (; axis < shape.rank && end - at > ROOM_FOR_LAST_AXIS; axis++)
    at += snprintf(at, (size_t)(end - at), "%s%" PRId64, axis ? "," : "", shape.dims[axis]);
  snprintf(at, (size_t)(end - at), "%s]", axis < shape.rank ? ",..." : "");
  return out;
}
