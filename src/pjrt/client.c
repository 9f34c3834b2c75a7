/* The client, and what it tells about its devices and their memories. */
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "pjrt/plugin.h"
#include "runtime/device/storage.h"

typedef struct {
  int device_count;
  pjrt_device *devices[]; /* by id */
} client;

static void free_client(client *self) {
  for (int id = 0; self && id < self->device_count; id++) stk_free(self->devices[id]);
  stk_free(self);
}

static client *new_client(int count) {
  client *self = stk_calloc(1, sizeof *self + (size_t)count * sizeof(pjrt_device *));
  for (int id = 0; self && id < count; id++) {
    pjrt_device *device = stk_malloc(sizeof *device);
    if (!device) {
      free_client(self);
      return NULL;
    }
    *device = (pjrt_device){.device = {id}, .self = device};
    snprintf(device->name, sizeof device->name, "StokerDevice(id=%d)", id);
    self->devices[self->device_count++] = device;
  }
  return self;
}

/* Its options are those that JAX hands to every plugin, and say nothing about ours. */
static stk_status client_create(pjrt_client_create_args *args) {
  int count = 0;
  STK_TRY(stk_device_count(&count));
  args->client = new_client(count);
  return args->client ? STK_OK : stk_out_of_memory();
}

static stk_status client_destroy(pjrt_self_args *args) {
  free_client(args->self);
  stk_storage_trim();
  return STK_OK;
}

static stk_status platform_name(pjrt_list_args *args) { return stk_pjrt_text(args, "stoker"); }

static stk_status platform_version(pjrt_list_args *args) {
  return stk_pjrt_text(args, "stoker " STK_VERSION);
}

static stk_status client_devices(pjrt_list_args *args) {
  const client *self = args->self;
  return stk_pjrt_list(args, self->devices, (size_t)self->device_count);
}

stk_status stk_pjrt_find_device(void *client_handle, int64_t id, pjrt_device **out) {
  const client *self = client_handle;
  if (id < 0 || id >= self->device_count)
    return stk_fail(STK_INVALID_ARGUMENT, "there is no stoker device %" PRId64, id);
  *out = self->devices[id];
  return STK_OK;
}

static stk_status lookup_device(pjrt_lookup_args *args) {
  pjrt_device *device = NULL;
  STK_TRY(stk_pjrt_find_device(args->self, args->id, &device));
  args->device = device;
  return STK_OK;
}

static stk_status default_assignment(pjrt_assignment_args *args) {
  const client *self = args->self;
  int64_t wanted = (int64_t)args->replicas * args->partitions;
  if (wanted < 0 || wanted > self->device_count || (size_t)wanted > args->count)
    return stk_fail(STK_INVALID_ARGUMENT, "cannot assign %" PRId64 " of %d devices", wanted,
                    self->device_count);
  for (int id = 0; id < wanted; id++) args->device_ids[id] = id;
  return STK_OK;
}

static stk_status zero(pjrt_int_args *args) {
  args->answer = 0;
  return STK_OK;
}

static stk_status itself(pjrt_pointer_args *args) {
  args->answer = args->self;
  return STK_OK;
}

static stk_status itself_as_list(pjrt_list_args *args) {
  return stk_pjrt_list(args, &((pjrt_device *)args->self)->self, 1);
}

static stk_status device_id(pjrt_int_args *args) {
  args->answer = ((const stk_device *)args->self)->id;
  return STK_OK;
}

static stk_status device_name(pjrt_list_args *args) {
  return stk_pjrt_text(args, ((const pjrt_device *)args->self)->name);
}

static stk_status device_attributes(pjrt_device_attributes_args *args) {
  args->count = 0;
  args->attributes = NULL;
  return STK_OK;
}

static stk_status is_addressable(pjrt_flag_args *args) {
  args->answer = true;
  return STK_OK;
}

static stk_status memory_stats(pjrt_memory_stats_args *args) {
  stk_storage_stats stats = stk_storage_read_stats();
  *args = (pjrt_memory_stats_args){.header = args->header,
                                   .self = args->self,
                                   .bytes_in_use = stats.in_use,
                                   .peak_bytes_in_use = {stats.peak_in_use, true},
                                   .num_allocs = {stats.heap_allocations, true},
                                   .bytes_limit = {stats.limit, true},
                                   .pool_bytes = {stats.in_use + stats.cached, true}};
  return STK_OK;
}

static stk_status memory_kind(pjrt_list_args *args) {
  return stk_pjrt_text(args, PJRT_MEMORY_KIND);
}

void stk_pjrt_add_client(pjrt_api *api) {
  PJRT_SET(api, PJRT_Client_Create, client_create);
  PJRT_SET(api, PJRT_Client_Destroy, client_destroy);
  PJRT_SET(api, PJRT_Client_PlatformName, platform_name);
  PJRT_SET(api, PJRT_Client_ProcessIndex, zero);
  PJRT_SET(api, PJRT_Client_PlatformVersion, platform_version);
  PJRT_SET(api, PJRT_Client_Devices, client_devices);
  PJRT_SET(api, PJRT_Client_AddressableDevices, client_devices);
  PJRT_SET(api, PJRT_Client_LookupDevice, lookup_device);
  PJRT_SET(api, PJRT_Client_LookupAddressableDevice, lookup_device);
  PJRT_SET(api, PJRT_Client_AddressableMemories, client_devices);
  PJRT_SET(api, PJRT_Client_DefaultDeviceAssignment, default_assignment);
  PJRT_SET(api, PJRT_DeviceDescription_Id, device_id);
  PJRT_SET(api, PJRT_DeviceDescription_ProcessIndex, zero);
  PJRT_SET(api, PJRT_DeviceDescription_Attributes, device_attributes);
  PJRT_SET(api, PJRT_DeviceDescription_Kind, platform_name);
  PJRT_SET(api, PJRT_DeviceDescription_DebugString, device_name);
  PJRT_SET(api, PJRT_DeviceDescription_ToString, device_name);
  PJRT_SET(api, PJRT_Device_GetDescription, itself);
  PJRT_SET(api, PJRT_Device_IsAddressable, is_addressable);
  PJRT_SET(api, PJRT_Device_LocalHardwareId, device_id);
  PJRT_SET(api, PJRT_Device_AddressableMemories, itself_as_list);
  PJRT_SET(api, PJRT_Device_DefaultMemory, itself);
  PJRT_SET(api, PJRT_Device_MemoryStats, memory_stats);
  PJRT_SET(api, PJRT_Memory_Id, device_id);
  PJRT_SET(api, PJRT_Memory_Kind, memory_kind);
  PJRT_SET(api, PJRT_Memory_Kind_Id, zero);
  PJRT_SET(api, PJRT_Memory_DebugString, device_name);
  PJRT_SET(api, PJRT_Memory_ToString, device_name);
  PJRT_SET(api, PJRT_Memory_AddressableByDevices, itself_as_list);
}
