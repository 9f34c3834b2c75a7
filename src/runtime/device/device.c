#include "runtime/device/device.h"

#include <pthread.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/util.h"
#include "platform/core_locks.h"
#include "runtime/processes/processes.h"
#include "runtime/profile/profile.h"
#include "runtime/queues/options.h"

/* Iterators and queues may hold a pool after its device has gone, so pools are kept, asleep, for
 * the next configuration that wants the same. */
typedef struct kept_pool {
  int role, tiles;
  cpu_set_t cores;
  stk_pool *pool;
  struct kept_pool *next;
} kept_pool;

typedef struct {
  const stk_config *config;
  stk_layout layout;
  stk_pool *compute[STK_MAX_UNITS], *io[STK_MAX_UNITS];
  bool attached[STK_MAX_UNITS];
} machine;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards all that follows */
static pthread_cond_t idle = PTHREAD_COND_INITIALIZER;
static machine *current; /* NULL until the first use */
static kept_pool *kept_pools;
static int running;
static _Thread_local int running_here;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

static void reset_in_child(void) {
  running = running_here;
  pthread_cond_init(&idle, NULL);
  drop_lock();
}

/* The pools' handlers go in first, so that a fork takes the two locks in the order that we do. */
static void watch_forks(void) {
  stk_shared_pool();
  pthread_atfork(take_lock, drop_lock, reset_in_child);
}

static void lock_devices(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  take_lock();
}

static stk_status find_pool(kept_pool wanted, stk_pool **out) {
  kept_pool *kept = kept_pools;
  while (kept && !(kept->role == wanted.role && kept->tiles == wanted.tiles &&
                   CPU_EQUAL(&kept->cores, &wanted.cores)))
    kept = kept->next;
  if (!kept) {
    STK_TRY(stk_pool_create(wanted.tiles, &wanted.pool));
    kept = stk_malloc(sizeof *kept);
    if (!kept) {
      stk_pool_destroy(wanted.pool);
      return stk_out_of_memory();
    }
    stk_pool_pin(wanted.pool, &wanted.cores);
    wanted.next = kept_pools;
    *kept = wanted;
    kept_pools = kept;
  }
  *out = kept->pool;
  return STK_OK;
}

static stk_status find_pools(machine *m, int id) {
  const stk_device_layout *device = &m->layout.devices[id];
  kept_pool compute = {.role = 2 * id, .tiles = device->compute_tiles};
  kept_pool io = {.role = 2 * id + 1, .tiles = device->io_tiles};
  if (m->layout.pinned) {
    compute.cores = device->compute_cores;
    io.cores = device->io_cores;
  }
  m->compute[id] = stk_shared_pool();
  if (m->layout.pinned || io.tiles || compute.tiles != stk_pool_tiles(m->compute[id]))
    STK_TRY(find_pool(compute, &m->compute[id]));
  m->io[id] = m->compute[id];
  return io.tiles ? find_pool(io, &m->io[id]) : STK_OK;
}

static stk_connection connection_of(const stk_config *config) {
  return (stk_connection)stk_option_int(config, STK_OPTION_CONNECTION_TYPE);
}

static stk_status prepare(machine *m) {
  int processes = 0, index = 0;
  STK_TRY(stk_read_processes(m->config, &processes, &index));
  STK_TRY(stk_check_feed_options(m->config));
  if (connection_of(m->config) == STK_PRE_COMPILE &&
      !*stk_option_text(m->config, STK_OPTION_CACHE_PATH) &&
      !*stk_option_text(m->config, STK_OPTION_SAVE_FOLDER))
    return stk_fail(STK_INVALID_ARGUMENT,
                    "pre_compile needs executable_cache_path or serialization_output_folder");
  stk_cores cores;
  stk_read_cores(&cores);
  STK_TRY(stk_lay_out(m->config, &cores, stk_usable_cores(), &m->layout));
  for (int id = 0; id < m->layout.device_count; id++) STK_TRY(find_pools(m, id));
  return STK_OK;
}

static void add_cores(const machine *m, int id, cpu_set_t *cores) {
  if (!m->layout.pinned) return;
  CPU_OR(cores, cores, &m->layout.devices[id].compute_cores);
  CPU_OR(cores, cores, &m->layout.devices[id].io_cores);
}

/* The new locks are taken before the old ones go, so that a failure changes nothing. */
static stk_status exchange_locks(machine *m) {
  const char *folder = stk_option_text(m->config, STK_OPTION_LOCK_PATH);
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (int id = 0; connection_of(m->config) == STK_ALWAYS && id < m->layout.device_count; id++) {
    add_cores(m, id, &cores);
    m->attached[id] = true;
  }
  STK_TRY(stk_annotate(stk_lock_cores(folder, &cores), "cannot attach to the selected units"));
  stk_unlock_other_cores(folder, &cores);
  return STK_OK;
}

static stk_status apply(const stk_config *options) {
  stk_config *config = NULL;
  STK_TRY(stk_config_over_flags(options, &config));
  machine *next = stk_calloc(1, sizeof *next);
  if (next) next->config = config;
  stk_status status = next ? prepare(next) : stk_out_of_memory();
  while (!status && running) pthread_cond_wait(&idle, &lock);
  if (!status) status = exchange_locks(next);
  if (status) {
    stk_config_destroy(config);
    stk_free(next);
    return status;
  }
  stk_profile_follow(config);
  stk_config_publish(config);
  stk_free(current);
  current = next;
  return STK_OK;
}

stk_status stk_configure(const stk_config *config) {
  if (running_here)
    return stk_fail(STK_FAILED_PRECONDITION, "a running program cannot configure its own device");
  lock_devices();
  stk_status status = apply(config);
  drop_lock();
  return status;
}

static stk_status find_device(int id) {
  if (!current) STK_TRY(apply(NULL));
  if (id >= 0 && id < current->layout.device_count) return STK_OK;
  return stk_fail(STK_FAILED_PRECONDITION, "the configuration has no device %d", id);
}

stk_status stk_device_count(int *out) {
  lock_devices();
  stk_status status = find_device(0);
  *out = status ? 0 : current->layout.device_count;
  drop_lock();
  return status;
}

static stk_pool *pool_of(const stk_device *device, bool io) {
  lock_devices();
  stk_status status = find_device(device->id);
  stk_pool *pool = status ? stk_shared_pool() : (io ? current->io : current->compute)[device->id];
  drop_lock();
  stk_status_free(status);
  return pool;
}

stk_pool *stk_device_pool(const stk_device *device) { return pool_of(device, false); }
stk_pool *stk_device_io_pool(const stk_device *device) { return pool_of(device, true); }

stk_status stk_device_describe(const stk_device *device, stk_device_layout *layout,
                               bool *attached) {
  lock_devices();
  stk_status status = find_device(device->id);
  if (!status) {
    *layout = current->layout.devices[device->id];
    *attached = current->attached[device->id];
  }
  drop_lock();
  return status;
}

static stk_status find_joint_pool(stk_device *const *devices, int count, stk_pool **out) {
  kept_pool joint = {.role = 2 * STK_MAX_UNITS};
  for (int i = 0; i < count; i++) {
    STK_TRY(find_device(devices[i]->id));
    const stk_device_layout *device = &current->layout.devices[devices[i]->id];
    CPU_OR(&joint.cores, &joint.cores, &device->compute_cores);
    joint.tiles += device->compute_tiles;
  }
  *out = stk_shared_pool();
  joint.tiles = (int)stk_clamp(CPU_COUNT(&joint.cores), 1, joint.tiles);
  if (current->layout.pinned) return find_pool(joint, out);
  CPU_ZERO(&joint.cores);
  return joint.tiles < stk_pool_tiles(*out) ? find_pool(joint, out) : STK_OK;
}

stk_status stk_joint_pool(stk_device *const *devices, int count, stk_pool **out) {
  lock_devices();
  stk_status status = find_joint_pool(devices, count, out);
  drop_lock();
  return status;
}

/* A unit whose cores have all gone to the I/O tiles borrows those of the device's first unit. */
static stk_status find_share(stk_share *share) {
  int id = share->device.id;
  STK_TRY(find_device(id));
  const stk_layout *layout = &current->layout;
  const stk_device_layout *device = &layout->devices[id];
  if (!share->unit_count) share->unit_count = device->unit_count;
  int end = share->first_unit + share->unit_count;
  if (share->first_unit < 0 || share->unit_count < 0 || end > device->unit_count)
    return stk_fail(STK_INVALID_ARGUMENT, "device %d has %d units, not %d", id, device->unit_count,
                    end);
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (int u = share->first_unit; u < end; u++)
    CPU_OR(&cores, &cores, &layout->unit_cores[device->units[u]]);
  CPU_AND(&cores, &cores, &device->compute_cores);
  if (!CPU_COUNT(&cores))
    CPU_AND(&cores, &layout->unit_cores[device->units[0]], &device->compute_cores);
  if (layout->pinned) share->cores = cores;
  share->pool = current->compute[id];
  if (share->unit_count == device->unit_count) return STK_OK;
  int role = -1 - (id * STK_MAX_UNITS + share->first_unit);
  int tiles = (int)stk_clamp(CPU_COUNT(&cores), 1, device->compute_tiles);
  return find_pool((kept_pool){.role = role, .tiles = tiles, .cores = share->cores}, &share->pool);
}

stk_status stk_device_share(const stk_device *device, int first_unit, int unit_count,
                            stk_share *out) {
  *out = (stk_share){.device = *device, .first_unit = first_unit, .unit_count = unit_count};
  lock_devices();
  stk_status status = find_share(out);
  drop_lock();
  return status;
}

static stk_status try_to_attach(int id) {
  STK_TRY(find_device(id));
  if (current->attached[id] || connection_of(current->config) == STK_PRE_COMPILE) return STK_OK;
  if (connection_of(current->config) == STK_NEVER)
    return stk_fail(STK_FAILED_PRECONDITION, "nothing runs while device_connection.type is never");
  cpu_set_t cores;
  CPU_ZERO(&cores);
  add_cores(current, id, &cores);
  STK_TRY(stk_lock_cores(stk_option_text(current->config, STK_OPTION_LOCK_PATH), &cores));
  current->attached[id] = true;
  return STK_OK;
}

static stk_status rest_until(int64_t deadline, stk_host *host) {
  enum { NAP_NS = 20000000 };
  stk_status status = STK_OK;
  drop_lock();
  while (!status && stk_now_ns() < deadline) {
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    if (host && host->poll) status = host->poll(host);
  }
  take_lock();
  return status;
}

static stk_status attach(int id, stk_host *host) {
  enum { NS_PER_MS = 1000000, LEAST_POLL_MS = 100 };
  for (int64_t deadline = 0;;) {
    stk_status busy = try_to_attach(id);
    if (!current || stk_status_code(busy) != STK_UNAVAILABLE) return busy;
    int64_t timeout = stk_option_int(current->config, STK_OPTION_TIMEOUT);
    int64_t period = stk_max(LEAST_POLL_MS, stk_option_int(current->config, STK_OPTION_POLL_TIME));
    if (!deadline) {
      deadline = stk_now_ns() + timeout * NS_PER_MS;
      stk_log("waiting for device %d: %s", id, stk_status_message(busy));
    }
    stk_status status = stk_now_ns() < deadline
                            ? rest_until(stk_min(deadline, stk_now_ns() + period * NS_PER_MS), host)
                            : stk_fail(STK_INTERNAL, "could not attach to device %d in %d ms: %s",
                                       id, (int)timeout, stk_status_message(busy));
    stk_status_free(busy);
    STK_TRY(status);
  }
}

stk_status stk_device_enter(const stk_device *device, stk_host *host, stk_attachment *out) {
  lock_devices();
  stk_status status = attach(device->id, host);
  if (!status) {
    running++;
    running_here++;
    out->pool = current->attached[device->id] ? current->compute[device->id] : NULL;
    out->pinned = out->pool && current->layout.pinned;
  }
  const machine *m = current; /* which stays while we count as running */
  drop_lock();
  if (!status && out->pinned) stk_pin_thread(&m->layout.devices[device->id].compute_cores);
  return status;
}

void stk_device_leave(const stk_attachment *attachment) {
  if (attachment->pinned) stk_unpin_thread();
  take_lock();
  running_here--;
  if (--running == 0) pthread_cond_broadcast(&idle);
  drop_lock();
}
