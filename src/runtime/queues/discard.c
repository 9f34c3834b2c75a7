/* A consumer that takes no time, for measuring a source. */
#include "io/memory/chunk.h"
#include "runtime/queues/infeed.h"

typedef struct {
  int width;
  bool copy;
  int64_t bytes;
  stk_chunk *target;
} sink;

static stk_status swallow(sink *self, const void *data, int64_t bytes) {
  self->bytes += bytes;
  if (!self->copy || !bytes) return STK_OK;
  if (!self->target || self->target->capacity < bytes) {
    stk_release(self->target);
    self->target = stk_chunk_new(bytes);
    if (!self->target) return stk_out_of_memory();
  }
  memcpy(self->target->data, data, (size_t)bytes);
  return STK_OK;
}

static stk_status swallow_element(void *context, const stk_feed_tensor *tensors, stk_ref *owner) {
  (void)owner;
  sink *self = context;
  for (const stk_feed_tensor *tensor = tensors; tensor < tensors + self->width; tensor++) {
    if (tensor->shape.dtype != STK_STRING) {
      STK_TRY(swallow(self, tensor->data, stk_shape_bytes(tensor->shape)));
      continue;
    }
    const stk_bytes *strings = tensor->data;
    for (int64_t i = 0, count = stk_shape_elements(tensor->shape); i < count; i++)
      STK_TRY(swallow(self, strings[i].data, (int64_t)strings[i].size));
  }
  return STK_OK;
}

stk_status stk_infeed_discard(stk_infeed *infeed, stk_host *host, int64_t count, bool copy,
                              int64_t *bytes) {
  sink self = {.width = stk_infeed_width(infeed), .copy = copy};
  stk_status status = STK_OK;
  for (int64_t i = 0; i < count && !status; i++) {
    status = stk_infeed_take(infeed, host, swallow_element, &self);
    if (!status) status = stk_host_poll(host);
  }
  stk_release(self.target);
  *bytes = self.bytes;
  return status;
}
