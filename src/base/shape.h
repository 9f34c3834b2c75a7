/* The type of a tensor. Tensors are dense and row-major unless strides are given beside them. */
#ifndef STK_BASE_SHAPE_H
#define STK_BASE_SHAPE_H

#include "base/dtype.h"

enum { STK_MAX_RANK = 64 }; /* NumPy's limit */

typedef struct {
  stk_dtype dtype;
  int rank;
  const int64_t *dims; /* borrowed */
} stk_shape;

static inline int64_t stk_product(const int64_t *dims, int count) {
  int64_t product = 1;
  for (int i = 0; i < count; i++) product *= dims[i];
  return product;
}

/* These two trust the shape: check one from outside with stk_shape_is_valid first. */
static inline int64_t stk_shape_elements(stk_shape shape) {
  return stk_product(shape.dims, shape.rank);
}
static inline int64_t stk_shape_bytes(stk_shape shape) {
  return stk_shape_elements(shape) * (int64_t)stk_dtype_size(shape.dtype);
}

/* The rank is within the limit, no axis is negative, and the axes that are not empty span fewer
 * than 2^48 elements, which leaves room for sums of sizes. */
bool stk_shape_is_valid(stk_shape shape);

bool stk_shape_same_dims(stk_shape a, stk_shape b);
bool stk_shape_equal(stk_shape a, stk_shape b);

/* Row-major strides, in elements. */
void stk_dense_strides(const int64_t *dims, int rank, int64_t *strides);

/* Steps an index through `dims` in row-major order. Returns false when it has come back to zero. */
static inline bool stk_next_index(int64_t *index, const int64_t *dims, int rank) {
  for (int d = rank - 1; d >= 0; d--) {
    if (++index[d] < dims[d]) return true;
    index[d] = 0;
  }
  return false;
}

static inline int64_t stk_strided_position(const int64_t *index, const int64_t *strides, int rank) {
  int64_t position = 0;
  for (int d = 0; d < rank; d++) position += index[d] * strides[d];
  return position;
}

/* For messages: stk_shape_format(shape).text is "float32[2,3]", cut short if very long. */
typedef struct {
  char text[128];
} stk_shape_text;
stk_shape_text stk_shape_format(stk_shape shape);

#endif
