/* Synthetic data: one element, again and again. */
#include "base/util.h"
#include "io/memory/chunk.h"
#include "runtime/queues/infeed.h"

typedef struct {
  stk_feed_source source;
  stk_chunk *memory; /* each tensor's dimensions and values */
  int64_t left;
  int width;
  stk_feed_tensor tensors[];
} constant_source;

static bool is_ready(stk_feed_source *source, int64_t timeout_ns) {
  (void)source, (void)timeout_ns;
  return true;
}

static stk_status next(stk_feed_source *source, stk_feed_tensor *tensors, stk_ref **owner) {
  constant_source *self = (constant_source *)source;
  *owner = self->left ? &self->memory->ref : NULL;
  self->left -= self->left > 0;
  for (int i = 0; i < self->width; i++) tensors[i] = self->tensors[i];
  return STK_OK;
}

static void destroy(stk_feed_source *source) {
  stk_release(((constant_source *)source)->memory);
  stk_free(source);
}

static int64_t dims_bytes(stk_shape shape) { return shape.rank * (int64_t)sizeof *shape.dims; }

static const void *append(char **end, const void *data, int64_t bytes) {
  char *start = *end;
  if (bytes) memcpy(start, data, (size_t)bytes);
  *end += stk_round_up(bytes, STK_CACHE_LINE);
  return start;
}

stk_status stk_constant_source_create(const stk_feed_tensor *tensors, int width, int64_t count,
                                      stk_feed_source **out) {
  *out = NULL;
  int64_t bytes = 0;
  for (int i = 0; i < width; i++)
    bytes += stk_round_up(dims_bytes(tensors[i].shape), STK_CACHE_LINE) +
             stk_round_up(stk_shape_bytes(tensors[i].shape), STK_CACHE_LINE);
  constant_source *self = stk_malloc(sizeof *self + (size_t)width * sizeof *tensors);
  if (!self) return stk_out_of_memory();
  *self = (constant_source){{is_ready, next, destroy, NULL}, stk_chunk_new(bytes), count, width};
  if (!self->memory) {
    stk_free(self);
    return stk_out_of_memory();
  }
  char *end = self->memory->data;
  for (int i = 0; i < width; i++) {
    stk_shape shape = tensors[i].shape;
    shape.dims = append(&end, shape.dims, dims_bytes(shape));
    self->tensors[i] =
        (stk_feed_tensor){shape, append(&end, tensors[i].data, stk_shape_bytes(shape))};
  }
  *out = &self->source;
  return STK_OK;
}
