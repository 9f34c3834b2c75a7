/* Copies between the layouts of a host and a device. Large ones are shared among the tiles. */
#ifndef STK_RUNTIME_DEVICE_TRANSFER_H
#define STK_RUNTIME_DEVICE_TRANSFER_H

#include "base/shape.h"
#include "platform/pool.h"

/* Strides are in bytes, and NULL means dense and row-major. They may be negative, or in the source
 * zero. Neither side need be aligned. The two must not overlap. With no pool it stays on the
 * calling thread. */
void stk_transfer(stk_pool *pool, stk_shape shape, void *to, const int64_t *to_strides,
                  const void *from, const int64_t *from_strides);

bool stk_strides_are_dense(stk_shape shape, const int64_t *strides);

#endif
