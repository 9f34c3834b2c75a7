/* A device: where buffers live and executables run. All devices share the process's memory, and
 * stk_configure says which cores each has. Any thread may call. */
#ifndef STK_RUNTIME_DEVICE_DEVICE_H
#define STK_RUNTIME_DEVICE_DEVICE_H

#include "platform/pool.h"
#include "runtime/device/units.h"
#include "runtime/host/host.h"

/* Names whatever device has this number in the applied configuration. It must outlive its buffers
 * and executables. */
typedef struct {
  int id;
} stk_device;

static inline stk_device stk_default_device(void) { return (stk_device){0}; }

/* Pools are never destroyed, so these may be kept; after a stk_configure the device may have
 * others. A device that is not configured answers with the shared pool. */
stk_pool *stk_device_pool(const stk_device *device);    /* its compute tiles */
stk_pool *stk_device_io_pool(const stk_device *device); /* its I/O tiles, or else the same */

stk_status stk_device_describe(const stk_device *device, stk_device_layout *layout, bool *attached);

/* The compute tiles of several devices as one pool, which is never destroyed. */
stk_status stk_joint_pool(stk_device *const *devices, int count, stk_pool **out);

/* Some consecutive units of a device, in its selection order. */
typedef struct {
  stk_device device;
  int first_unit, unit_count;
  stk_pool *pool;  /* their compute tiles, of which there is at least one; never destroyed */
  cpu_set_t cores; /* empty unless the device is pinned */
} stk_share;

/* A count of 0 takes the whole device. */
stk_status stk_device_share(const stk_device *device, int first_unit, int unit_count,
                            stk_share *out);

/* One thread's hold on a device, while it runs a program. */
typedef struct {
  stk_pool *pool; /* NULL when pre-compiling: do not run, and give zeros */
  bool pinned;
} stk_attachment;

/* Attaches as the connection type says, polling `host` (which may be NULL) while it waits, and
 * pins the calling thread if the device is pinned. After a success, stk_configure waits for
 * stk_device_leave on the same thread. Holds nest. */
stk_status stk_device_enter(const stk_device *device, stk_host *host, stk_attachment *out);
void stk_device_leave(const stk_attachment *attachment);

#endif
