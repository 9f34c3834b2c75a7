/* Tensors on a device: dense, row-major and immutable until they are donated. Any thread may call,
 * but nothing may race with stk_buffer_destroy. */
#ifndef STK_RUNTIME_DEVICE_BUFFER_H
#define STK_RUNTIME_DEVICE_BUFFER_H

#include "base/shape.h"
#include "runtime/device/device.h"
#include "runtime/device/storage.h"

typedef struct stk_device_buffer stk_device_buffer;

/* Shares `storage`, which holds the elements. With NULL the buffer starts out deleted. */
stk_status stk_buffer_create(stk_device *device, stk_shape shape, stk_storage *storage,
                             stk_device_buffer **out);
void stk_buffer_destroy(stk_device_buffer *buffer); /* accepts NULL */

/* These two stay valid after the buffer is deleted. */
stk_shape stk_buffer_shape(const stk_device_buffer *buffer);
stk_device *stk_buffer_device(const stk_device_buffer *buffer);

/* Copies. Strides are as in runtime/device/transfer.h. */
stk_status stk_buffer_upload(stk_device *device, stk_shape shape, const void *data,
                             const int64_t *strides, stk_device_buffer **out);
stk_status stk_buffer_download(stk_device_buffer *buffer, void *data, const int64_t *strides);
stk_status stk_buffer_copy(stk_device_buffer *buffer, stk_device *device, stk_device_buffer **out);

/* Whether host memory is laid out well enough, and is large enough, to borrow instead of copy. */
bool stk_buffer_should_borrow(stk_shape shape, const void *data, const int64_t *strides);

/* Lets go of the elements. Whoever is reading them keeps them until done. */
void stk_buffer_delete(stk_device_buffer *buffer);
bool stk_buffer_is_deleted(stk_device_buffer *buffer);

/* A new reference to the elements; a failure if the buffer is deleted. */
stk_status stk_buffer_acquire(stk_device_buffer *buffer, stk_storage **out);

/* For a caller that has acquired the elements once: if nobody else can see them and they are ours
 * to write, deletes the buffer and returns true. */
bool stk_buffer_surrender(stk_device_buffer *buffer);

/* Gives a deleted buffer these elements, which it shares. */
void stk_buffer_fill(stk_device_buffer *buffer, stk_storage *storage);

/* Between a pin and its unpin, the elements stay unchanged at their address, even if the buffer is
 * deleted or donated. Pins are counted, and end with the buffer's destruction. */
stk_status stk_buffer_pin(stk_device_buffer *buffer);
stk_status stk_buffer_unpin(stk_device_buffer *buffer);

/* The address of the elements, which only a pin keeps valid. */
stk_status stk_buffer_address(stk_device_buffer *buffer, void **out);

#endif
