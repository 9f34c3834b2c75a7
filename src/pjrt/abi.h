/* The binary interface of PJRT 0.67, as far as we use it.
 *
 * Each function takes one struct, holding its inputs and then its outputs, and returns an error or
 * NULL. An error is a stk_status. Calls whose structs have the same layout share a declaration
 * here, in which `self` is the object that is asked. */
#ifndef STK_PJRT_ABI_H
#define STK_PJRT_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

enum { PJRT_MAJOR_VERSION = 0, PJRT_MINOR_VERSION = 67, PJRT_SLOT_COUNT = 112 };

/* Positions in the table of functions. */
typedef enum {
  PJRT_Error_Destroy = 0,
  PJRT_Error_Message,
  PJRT_Error_GetCode,
  PJRT_Plugin_Initialize,
  PJRT_Plugin_Attributes,
  PJRT_Event_Destroy,
  PJRT_Event_IsReady,
  PJRT_Event_Error,
  PJRT_Event_Await,
  PJRT_Event_OnReady,
  PJRT_Client_Create,
  PJRT_Client_Destroy,
  PJRT_Client_PlatformName,
  PJRT_Client_ProcessIndex,
  PJRT_Client_PlatformVersion,
  PJRT_Client_Devices,
  PJRT_Client_AddressableDevices,
  PJRT_Client_LookupDevice,
  PJRT_Client_LookupAddressableDevice,
  PJRT_Client_AddressableMemories,
  PJRT_Client_Compile,
  PJRT_Client_DefaultDeviceAssignment,
  PJRT_Client_BufferFromHostBuffer,
  PJRT_DeviceDescription_Id,
  PJRT_DeviceDescription_ProcessIndex,
  PJRT_DeviceDescription_Attributes,
  PJRT_DeviceDescription_Kind,
  PJRT_DeviceDescription_DebugString,
  PJRT_DeviceDescription_ToString,
  PJRT_Device_GetDescription,
  PJRT_Device_IsAddressable,
  PJRT_Device_LocalHardwareId,
  PJRT_Device_AddressableMemories,
  PJRT_Device_DefaultMemory,
  PJRT_Device_MemoryStats,
  PJRT_Memory_Id,
  PJRT_Memory_Kind,
  PJRT_Memory_DebugString,
  PJRT_Memory_ToString,
  PJRT_Memory_AddressableByDevices,
  PJRT_Executable_Destroy,
  PJRT_Executable_Name,
  PJRT_Executable_NumReplicas,
  PJRT_Executable_NumPartitions,
  PJRT_Executable_NumOutputs,
  PJRT_Executable_SizeOfGeneratedCodeInBytes,
  PJRT_Executable_GetCostAnalysis,
  PJRT_Executable_OutputMemoryKinds,
  PJRT_Executable_OptimizedProgram,
  PJRT_Executable_Serialize = 49,
  PJRT_LoadedExecutable_Destroy = 50,
  PJRT_LoadedExecutable_GetExecutable,
  PJRT_LoadedExecutable_AddressableDevices,
  PJRT_LoadedExecutable_Delete,
  PJRT_LoadedExecutable_IsDeleted,
  PJRT_LoadedExecutable_Execute,
  PJRT_Executable_DeserializeAndLoad,
  PJRT_Buffer_Destroy = 58,
  PJRT_Buffer_ElementType,
  PJRT_Buffer_Dimensions,
  PJRT_Buffer_UnpaddedDimensions,
  PJRT_Buffer_DynamicDimensionIndices,
  PJRT_Buffer_OnDeviceSizeInBytes = 64,
  PJRT_Buffer_Device,
  PJRT_Buffer_Memory,
  PJRT_Buffer_Delete,
  PJRT_Buffer_IsDeleted,
  PJRT_Buffer_CopyToDevice,
  PJRT_Buffer_ToHostBuffer,
  PJRT_Buffer_IsOnCpu,
  PJRT_Buffer_ReadyEvent,
  PJRT_Buffer_UnsafePointer,
  PJRT_Buffer_IncreaseExternalReferenceCount,
  PJRT_Buffer_DecreaseExternalReferenceCount,
  PJRT_Buffer_OpaqueDeviceMemoryDataPointer,
  PJRT_Executable_OutputElementTypes = 90,
  PJRT_Executable_OutputDimensions,
  PJRT_Buffer_CopyToMemory,
  PJRT_Executable_GetCompiledMemoryStats = 96,
  PJRT_Memory_Kind_Id,
} pjrt_slot;

typedef struct {
  size_t struct_size; /* as the struct's author knows it, which tells which fields exist */
  void *extensions;
} pjrt_header;

typedef void (*pjrt_function)(void);

typedef struct {
  pjrt_header header;
  struct {
    pjrt_header header;
    int major, minor;
  } version;
  pjrt_function functions[PJRT_SLOT_COUNT];
} pjrt_api;

typedef struct {
  pjrt_header header;
  void *self;
} pjrt_self_args;

typedef struct {
  pjrt_header header;
  void *self;
  bool answer;
} pjrt_flag_args;

typedef struct {
  pjrt_header header;
  void *self;
  int answer;
} pjrt_int_args;

typedef struct {
  pjrt_header header;
  void *self;
  size_t answer;
} pjrt_size_args;

typedef struct {
  pjrt_header header;
  void *self;
  void *answer;
} pjrt_pointer_args;

/* Also for text. The items live as long as `self`. */
typedef struct {
  pjrt_header header;
  void *self;
  const void *items;
  size_t count;
} pjrt_list_args;

/* A list of lists, or of texts. */
typedef struct {
  pjrt_header header;
  void *self;
  size_t count;
  const void *items;
  const size_t *sizes;
} pjrt_nested_list_args;

enum { PJRT_VALUE_STRING = 0, PJRT_VALUE_INT64_LIST = 2, PJRT_VALUE_FLOAT };

typedef struct {
  pjrt_header header;
  const char *name;
  size_t name_size;
  int type;
  const void *value;
  size_t value_size;
} pjrt_named_value;

typedef struct {
  pjrt_header header;
  const pjrt_named_value *attributes;
  size_t count;
} pjrt_plugin_attributes_args;

typedef struct {
  pjrt_header header;
  void *self;
  size_t count;
  const pjrt_named_value *attributes;
} pjrt_device_attributes_args;

typedef void (*pjrt_callback)(stk_status error, void *context);

typedef struct {
  pjrt_header header;
  void *self;
  pjrt_callback callback;
  void *context;
} pjrt_on_ready_args;

typedef struct {
  pjrt_header header;
  const pjrt_named_value *options;
  size_t option_count;
  void *key_value_store[4];
  void *client;
} pjrt_client_create_args;

typedef struct {
  pjrt_header header;
  void *self;
  int id;
  void *device;
} pjrt_lookup_args;

typedef struct {
  pjrt_header header;
  void *self;
  int replicas, partitions;
  size_t count;
  int *device_ids;
} pjrt_assignment_args;

typedef struct {
  int64_t value;
  bool is_set;
} pjrt_statistic;

typedef struct {
  pjrt_header header;
  void *self;
  int64_t bytes_in_use;
  pjrt_statistic peak_bytes_in_use, num_allocs, largest_alloc_size, bytes_limit, bytes_reserved,
      peak_bytes_reserved, bytes_reservable_limit, largest_free_block_bytes, pool_bytes,
      peak_pool_bytes;
} pjrt_memory_stats_args;

enum { PJRT_LAYOUT_TILED, PJRT_LAYOUT_STRIDES };

typedef struct {
  pjrt_header header;
  union {
    struct {
      pjrt_header header;
      const int64_t *minor_to_major;
      size_t rank;
      const int64_t *tile_dims;
      const size_t *tile_ranks;
      size_t tile_count;
    } tiled;
    struct {
      pjrt_header header;
      const int64_t *bytes;
      size_t rank;
    } strides;
  };
  int type;
} pjrt_layout;

/* The host will not change its memory while the buffer lives. */
enum { PJRT_IMMUTABLE_ZERO_COPY = 2 };

typedef struct {
  pjrt_header header;
  void *self;
  const void *data;
  int type;
  const int64_t *dims;
  size_t rank;
  const int64_t *byte_strides;
  size_t stride_count;
  int semantics;
  void *device, *memory;
  const pjrt_layout *device_layout;
  void *done_with_host_buffer, *buffer;
} pjrt_upload_args;

typedef struct {
  pjrt_header header;
  void *self;
  const pjrt_layout *host_layout;
  void *data; /* NULL to ask for the size */
  size_t size;
  void *event;
} pjrt_download_args;

typedef struct {
  pjrt_header header;
  void *self;
  void *destination; /* a device or a memory */
  void *copy;
} pjrt_copy_args;

typedef struct {
  pjrt_header header;
  const unsigned char *code;
  size_t code_size;
  const char *format;
  size_t format_size;
} pjrt_program;

typedef struct {
  pjrt_header header;
  void *self;
  const pjrt_program *program;
  const unsigned char *options;
  size_t options_size;
  void *executable;
} pjrt_compile_args;

typedef struct {
  pjrt_header header;
  void *self;
  const unsigned char *bytes;
  size_t size;
  void *owner;
  void (*release)(void *owner);
} pjrt_serialize_args;

typedef struct {
  pjrt_header header;
  void *self;
  const unsigned char *bytes;
  size_t size;
  void *executable;
  const unsigned char *options; /* in place of the saved ones; later versions only */
  size_t options_size;
} pjrt_deserialize_args;

typedef struct {
  pjrt_header header;
  void *send_callbacks, *recv_callbacks;
  size_t send_count, recv_count;
  int launch_id;
  const int64_t *non_donatable_args;
  size_t non_donatable_count;
} pjrt_execute_options;

typedef struct {
  pjrt_header header;
  void *self;
  const pjrt_execute_options *options;
  struct stk_device_buffer *const *const *args; /* by device, then by position */
  size_t device_count, arg_count;
  struct stk_device_buffer **const *results;
  void **events; /* one for each device, or NULL */
  void *device;
} pjrt_execute_args;

typedef struct {
  int64_t code, arguments, outputs, aliased, temporary;
} pjrt_memory_sizes;

typedef struct {
  pjrt_header header;
  void *self;
  pjrt_memory_sizes device, host;
} pjrt_compiled_memory_args;

#endif
