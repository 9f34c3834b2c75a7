/* Buffers and transfers. A PJRT buffer is a stk_device_buffer. */
#include "runtime/device/buffer.h"

#include "pjrt/plugin.h"
#include "runtime/device/transfer.h"

/* 0 is PJRT's invalid type. */
static const int pjrt_types[STK_DTYPE_COUNT] = {
    [STK_BOOL] = 1,        [STK_I8] = 2,          [STK_I16] = 3,
    [STK_I32] = 4,         [STK_I64] = 5,         [STK_U8] = 6,
    [STK_U16] = 7,         [STK_U32] = 8,         [STK_U64] = 9,
    [STK_F16] = 10,        [STK_F32] = 11,        [STK_F64] = 12,
    [STK_BF16] = 13,       [STK_C64] = 14,        [STK_C128] = 15,
    [STK_I4] = 21,         [STK_U4] = 22,         [STK_TOKEN] = 23,
    [STK_I2] = 24,         [STK_U2] = 25,         [STK_F8E5M2] = 16,
    [STK_F8E4M3] = 26,     [STK_F8E3M4] = 27,     [STK_F8E4M3FN] = 17,
    [STK_F8E5M2FNUZ] = 19, [STK_F8E4M3FNUZ] = 20, [STK_F8E4M3B11FNUZ] = 18,
    [STK_F8E8M0FNU] = 28,  [STK_F6E3M2FN] = 33,   [STK_F6E2M3FN] = 32,
    [STK_F4E2M1FN] = 29,   [STK_F8E5M3FNU] = 34,
};

int stk_pjrt_type_of(stk_dtype dtype) { return pjrt_types[dtype]; }

static stk_status read_shape(const pjrt_upload_args *args, stk_shape *shape) {
  stk_dtype dtype = 0;
  while (dtype < STK_DTYPE_COUNT && pjrt_types[dtype] != args->type) dtype++;
  if (dtype == STK_DTYPE_COUNT || !args->type)
    return stk_fail(STK_UNIMPLEMENTED, "PJRT's element type %d is not supported", args->type);
  *shape = (stk_shape){dtype, (int)args->rank, args->dims};
  if (args->rank > STK_MAX_RANK || !stk_shape_is_valid(*shape))
    return stk_fail(STK_INVALID_ARGUMENT, "an array has over %d axes or too many elements",
                    STK_MAX_RANK);
  if (args->stride_count && args->stride_count != args->rank)
    return stk_fail(STK_INVALID_ARGUMENT, "%zu strides for %zu axes", args->stride_count,
                    args->rank);
  return STK_OK;
}

static stk_status layout_strides(const pjrt_layout *layout, stk_shape shape, int64_t *strides) {
  if (layout->type != PJRT_LAYOUT_TILED || layout->tiled.tile_count ||
      layout->tiled.rank != (size_t)shape.rank)
    return stk_fail(STK_UNIMPLEMENTED, "a layout must be an order of the array's axes");
  uint64_t seen = 0;
  int64_t stride = (int64_t)stk_dtype_size(shape.dtype);
  for (int i = 0; i < shape.rank; i++) {
    int64_t axis = layout->tiled.minor_to_major[i];
    if (axis < 0 || axis >= shape.rank || seen >> axis & 1)
      return stk_fail(STK_INVALID_ARGUMENT, "a layout must name each axis once");
    seen |= UINT64_C(1) << axis;
    strides[axis] = stride;
    stride *= shape.dims[axis];
  }
  return STK_OK;
}

static stk_status check_device_layout(const pjrt_layout *layout, stk_shape shape) {
  if (!layout) return STK_OK;
  int64_t strides[STK_MAX_RANK];
  STK_TRY(layout_strides(layout, shape, strides));
  if (stk_strides_are_dense(shape, strides)) return STK_OK;
  return stk_fail(STK_UNIMPLEMENTED, "arrays on the stoker device are row-major");
}

static stk_status borrow(pjrt_upload_args *args, stk_device *device, stk_shape shape,
                         stk_device_buffer **out) {
  void *event = stk_pjrt_pending_event();
  if (!event) return stk_out_of_memory();
  stk_storage *storage = NULL;
  stk_status status = stk_storage_borrow(args->data, stk_pjrt_finish_event, event, &storage);
  if (status)
    stk_pjrt_finish_event(event);
  else
    status = stk_buffer_create(device, shape, storage, out);
  stk_storage_release(storage);
  if (status)
    stk_pjrt_destroy_event(event);
  else
    args->done_with_host_buffer = event;
  return status;
}

static stk_status upload(pjrt_upload_args *args) {
  stk_shape shape = {0};
  STK_TRY(read_shape(args, &shape));
  STK_TRY(check_device_layout(args->device_layout, shape));
  stk_device *device = args->memory ? args->memory : args->device;
  const int64_t *strides = args->stride_count ? args->byte_strides : NULL;
  stk_device_buffer *buffer = NULL;
  args->done_with_host_buffer = stk_pjrt_ready_event();
  if (args->semantics == PJRT_IMMUTABLE_ZERO_COPY &&
      stk_buffer_should_borrow(shape, args->data, strides))
    STK_TRY(borrow(args, device, shape, &buffer));
  else
    STK_TRY(stk_buffer_upload(device, shape, args->data, strides, &buffer));
  args->buffer = buffer;
  return STK_OK;
}

static stk_status download(pjrt_download_args *args) {
  stk_shape shape = stk_buffer_shape(args->self);
  size_t size = (size_t)stk_shape_bytes(shape);
  args->event = stk_pjrt_ready_event();
  if (!args->data) {
    args->size = size;
    return STK_OK;
  }
  if (args->size < size)
    return stk_fail(STK_INVALID_ARGUMENT, "%s does not fit in %zu bytes",
                    stk_shape_format(shape).text, args->size);
  int64_t strides[STK_MAX_RANK];
  if (args->host_layout) STK_TRY(layout_strides(args->host_layout, shape, strides));
  return stk_buffer_download(args->self, args->data, args->host_layout ? strides : NULL);
}

static stk_status copy(pjrt_copy_args *args) {
  stk_device_buffer *buffer = NULL;
  STK_TRY(stk_buffer_copy(args->self, args->destination, &buffer));
  args->copy = buffer;
  return STK_OK;
}

static stk_status destroy(pjrt_self_args *args) {
  stk_buffer_destroy(args->self);
  return STK_OK;
}

static stk_status element_type(pjrt_int_args *args) {
  args->answer = stk_pjrt_type_of(stk_buffer_shape(args->self).dtype);
  return STK_OK;
}

static stk_status dimensions(pjrt_list_args *args) {
  stk_shape shape = stk_buffer_shape(args->self);
  return stk_pjrt_list(args, shape.dims, (size_t)shape.rank);
}

static stk_status dynamic_dimensions(pjrt_list_args *args) { return stk_pjrt_list(args, NULL, 0); }

static stk_status size_in_bytes(pjrt_size_args *args) {
  args->answer = (size_t)stk_shape_bytes(stk_buffer_shape(args->self));
  return STK_OK;
}

static stk_status device_of(pjrt_pointer_args *args) {
  args->answer = stk_buffer_device(args->self);
  return STK_OK;
}

static stk_status delete_elements(pjrt_self_args *args) {
  stk_buffer_delete(args->self);
  return STK_OK;
}

static stk_status is_deleted(pjrt_flag_args *args) {
  args->answer = stk_buffer_is_deleted(args->self);
  return STK_OK;
}

/* This is what lets NumPy read a buffer where it lies. */
static stk_status is_on_cpu(pjrt_flag_args *args) {
  args->answer = true;
  return STK_OK;
}

static stk_status ready_event(pjrt_pointer_args *args) {
  args->answer = stk_pjrt_ready_event();
  return STK_OK;
}

static stk_status address(pjrt_pointer_args *args) {
  return stk_buffer_address(args->self, &args->answer);
}

static stk_status pin(pjrt_self_args *args) { return stk_buffer_pin(args->self); }

static stk_status unpin(pjrt_self_args *args) { return stk_buffer_unpin(args->self); }

void stk_pjrt_add_buffers(pjrt_api *api) {
  PJRT_SET(api, PJRT_Client_BufferFromHostBuffer, upload);
  PJRT_SET(api, PJRT_Buffer_ToHostBuffer, download);
  PJRT_SET(api, PJRT_Buffer_CopyToDevice, copy);
  PJRT_SET(api, PJRT_Buffer_CopyToMemory, copy);
  PJRT_SET(api, PJRT_Buffer_Destroy, destroy);
  PJRT_SET(api, PJRT_Buffer_ElementType, element_type);
  PJRT_SET(api, PJRT_Buffer_Dimensions, dimensions);
  PJRT_SET(api, PJRT_Buffer_UnpaddedDimensions, dimensions);
  PJRT_SET(api, PJRT_Buffer_DynamicDimensionIndices, dynamic_dimensions);
  PJRT_SET(api, PJRT_Buffer_OnDeviceSizeInBytes, size_in_bytes);
  PJRT_SET(api, PJRT_Buffer_Device, device_of);
  PJRT_SET(api, PJRT_Buffer_Memory, device_of);
  PJRT_SET(api, PJRT_Buffer_Delete, delete_elements);
  PJRT_SET(api, PJRT_Buffer_IsDeleted, is_deleted);
  PJRT_SET(api, PJRT_Buffer_IsOnCpu, is_on_cpu);
  PJRT_SET(api, PJRT_Buffer_ReadyEvent, ready_event);
  PJRT_SET(api, PJRT_Buffer_UnsafePointer, address);
  PJRT_SET(api, PJRT_Buffer_OpaqueDeviceMemoryDataPointer, address);
  PJRT_SET(api, PJRT_Buffer_IncreaseExternalReferenceCount, pin);
  PJRT_SET(api, PJRT_Buffer_DecreaseExternalReferenceCount, unpin);
}
