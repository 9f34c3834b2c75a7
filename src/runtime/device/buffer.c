#include "runtime/device/buffer.h"

#include <pthread.h>

#include "base/memory.h"
#include "base/trace.h"
#include "runtime/device/transfer.h"

/* A smaller copy takes microseconds, and is safe from a host that breaks its word and writes. */
enum { MIN_BORROWED_BYTES = 256 << 10 };

struct stk_device_buffer {
  stk_device *device;
  stk_shape shape;
  pthread_mutex_t lock; /* guards the next three */
  stk_storage *storage; /* NULL once deleted */
  stk_storage *pinned;  /* a second reference, while there are pins */
  int64_t pins;
  int64_t dims[];
};

stk_status stk_buffer_create(stk_device *device, stk_shape shape, stk_storage *storage,
                             stk_device_buffer **out) {
  stk_device_buffer *buffer = stk_malloc(sizeof *buffer + (size_t)shape.rank * sizeof *shape.dims);
  *out = buffer;
  if (!buffer) return stk_out_of_memory();
  *buffer = (stk_device_buffer){.device = device,
                                .shape = {shape.dtype, shape.rank, buffer->dims},
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .storage = storage ? stk_storage_retain(storage) : NULL};
  for (int i = 0; i < shape.rank; i++) buffer->dims[i] = shape.dims[i];
  return STK_OK;
}

void stk_buffer_destroy(stk_device_buffer *buffer) {
  if (!buffer) return;
  stk_storage_release(buffer->storage);
  stk_storage_release(buffer->pinned);
  pthread_mutex_destroy(&buffer->lock);
  stk_free(buffer);
}

stk_shape stk_buffer_shape(const stk_device_buffer *buffer) { return buffer->shape; }

stk_device *stk_buffer_device(const stk_device_buffer *buffer) { return buffer->device; }

static void trace_copy(const char *name, stk_shape shape, int64_t start_ns) {
  stk_trace_named(STK_SITE_COPY, name, stk_dtype_name(shape.dtype), start_ns,
                  stk_shape_bytes(shape));
}

stk_status stk_buffer_upload(stk_device *device, stk_shape shape, const void *data,
                             const int64_t *strides, stk_device_buffer **out) {
  *out = NULL;
  stk_storage *storage = NULL;
  int64_t start_ns = stk_trace_begin();
  STK_TRY(stk_storage_create((size_t)stk_shape_bytes(shape), &storage));
  stk_transfer(stk_device_pool(device), shape, stk_storage_data(storage), NULL, data, strides);
  if (start_ns) trace_copy("StreamCopyMid", shape, start_ns);
  stk_status status = stk_buffer_create(device, shape, storage, out);
  stk_storage_release(storage);
  return status;
}

stk_status stk_buffer_download(stk_device_buffer *buffer, void *data, const int64_t *strides) {
  stk_storage *storage = NULL;
  STK_TRY(stk_buffer_acquire(buffer, &storage));
  int64_t start_ns = stk_trace_begin();
  stk_transfer(stk_device_pool(buffer->device), buffer->shape, data, strides,
               stk_storage_data(storage), NULL);
  if (start_ns) trace_copy("StreamCopyOut", buffer->shape, start_ns);
  stk_storage_release(storage);
  return STK_OK;
}

stk_status stk_buffer_copy(stk_device_buffer *buffer, stk_device *device, stk_device_buffer **out) {
  *out = NULL;
  stk_storage *storage = NULL;
  STK_TRY(stk_buffer_acquire(buffer, &storage));
  stk_status status =
      stk_buffer_upload(device, buffer->shape, stk_storage_data(storage), NULL, out);
  stk_storage_release(storage);
  return status;
}

bool stk_buffer_should_borrow(stk_shape shape, const void *data, const int64_t *strides) {
  return (uintptr_t)data % STK_CACHE_LINE == 0 && stk_shape_bytes(shape) >= MIN_BORROWED_BYTES &&
         stk_strides_are_dense(shape, strides);
}

/* Releases outside the lock, because that may call a lender's code. */
static void replace_storage(stk_device_buffer *buffer, stk_storage *storage) {
  pthread_mutex_lock(&buffer->lock);
  stk_storage *previous = buffer->storage;
  buffer->storage = storage;
  pthread_mutex_unlock(&buffer->lock);
  stk_storage_release(previous);
}

void stk_buffer_delete(stk_device_buffer *buffer) { replace_storage(buffer, NULL); }

void stk_buffer_fill(stk_device_buffer *buffer, stk_storage *storage) {
  replace_storage(buffer, stk_storage_retain(storage));
}

bool stk_buffer_is_deleted(stk_device_buffer *buffer) {
  pthread_mutex_lock(&buffer->lock);
  bool deleted = !buffer->storage;
  pthread_mutex_unlock(&buffer->lock);
  return deleted;
}

static stk_status deleted_failure(void) {
  return stk_fail(STK_INVALID_ARGUMENT, "the buffer has been deleted or donated");
}

stk_status stk_buffer_acquire(stk_device_buffer *buffer, stk_storage **out) {
  pthread_mutex_lock(&buffer->lock);
  *out = buffer->storage ? stk_storage_retain(buffer->storage) : NULL;
  pthread_mutex_unlock(&buffer->lock);
  return *out ? STK_OK : deleted_failure();
}

/* With the buffer's reference and the caller's the only two, a third could come only through the
 * buffer, whose lock we hold. */
bool stk_buffer_surrender(stk_device_buffer *buffer) {
  pthread_mutex_lock(&buffer->lock);
  stk_storage *storage = buffer->storage;
  bool alone = storage && stk_storage_is_writable(storage, 2);
  if (alone) buffer->storage = NULL;
  pthread_mutex_unlock(&buffer->lock);
  if (alone) stk_storage_release(storage);
  return alone;
}

stk_status stk_buffer_pin(stk_device_buffer *buffer) {
  pthread_mutex_lock(&buffer->lock);
  bool present = buffer->storage != NULL;
  if (present && buffer->pins++ == 0) buffer->pinned = stk_storage_retain(buffer->storage);
  pthread_mutex_unlock(&buffer->lock);
  return present ? STK_OK : deleted_failure();
}

stk_status stk_buffer_unpin(stk_device_buffer *buffer) {
  stk_storage *unpinned = NULL;
  pthread_mutex_lock(&buffer->lock);
  bool was_pinned = buffer->pins > 0;
  if (was_pinned && --buffer->pins == 0) {
    unpinned = buffer->pinned;
    buffer->pinned = NULL;
  }
  pthread_mutex_unlock(&buffer->lock);
  stk_storage_release(unpinned);
  return was_pinned ? STK_OK : stk_fail(STK_INVALID_ARGUMENT, "the buffer is not pinned");
}

stk_status stk_buffer_address(stk_device_buffer *buffer, void **out) {
  pthread_mutex_lock(&buffer->lock);
  const stk_storage *storage = buffer->storage ? buffer->storage : buffer->pinned;
  *out = storage ? stk_storage_data(storage) : NULL;
  pthread_mutex_unlock(&buffer->lock);
  return storage ? STK_OK : deleted_failure();
}
