#include "platform/cores.h"

#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/limits/cgroup.h"
#include "base/limits/system_files.h"
#include "base/util.h"
#include "platform/hwloc.h"

int stk_usable_cores(void) {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  return (int)stk_max(1, stk_min(cores, stk_cgroup_cores("")));
}

void stk_leave_core(int id, int wanted) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < wanted) return;
  cpu_set_t others = allowed;
  CPU_CLR(id, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

static _Thread_local int pins;
static _Thread_local cpu_set_t before_pin; /* empty if the kernel refused */

void stk_pin_thread(const cpu_set_t *cores) {
  if (pins++) return;
  if (sched_getaffinity(0, sizeof before_pin, &before_pin) != 0 ||
      sched_setaffinity(0, sizeof *cores, cores) != 0)
    CPU_ZERO(&before_pin);
}

void stk_unpin_thread(void) {
  if (!--pins && CPU_COUNT(&before_pin)) sched_setaffinity(0, sizeof before_pin, &before_pin);
}

bool stk_cores_before_pin(cpu_set_t *out) {
  *out = before_pin;
  return pins && CPU_COUNT(out);
}

/* A group of cores goes by its lowest member, with which the kernel's lists start. */
static stk_core describe(const char *root, int id) {
  char folder[PATH_MAX];
  char path[PATH_MAX + 32];
  snprintf(folder, sizeof folder, "%s/cpu%d", root, id);
  stk_core core = {.id = id, .physical = id};
  snprintf(path, sizeof path, "%s/topology/thread_siblings_list", folder);
  if (access(path, R_OK) == 0)
    core.physical = (int)stk_system_number(folder, "topology/thread_siblings_list", 0);
  core.level2_bytes = 1024 * stk_system_number(folder, "cache/index2/size", 0);
  core.cache = (int)stk_system_number(folder, "cache/index3/shared_cpu_list", 0);
  snprintf(path, sizeof path, "%s/node[0-9]*", folder);
  glob_t found;
  if (glob(path, 0, NULL, &found) == 0) {
    core.node = (int)strtol(found.gl_pathv[0] + strlen(folder) + strlen("/node"), NULL, 10);
    globfree(&found);
  }
  return core;
}

static int compare_places(const void *left, const void *right) {
  const stk_core *a = left, *b = right;
  if (a->node != b->node) return a->node - b->node;
  if (a->cache != b->cache) return a->cache - b->cache;
  return a->physical != b->physical ? a->physical - b->physical : a->id - b->id;
}

void stk_describe_cores(const char *root, const cpu_set_t *allowed, stk_cores *out) {
  out->count = 0;
  for (int id = 0; id < CPU_SETSIZE; id++)
    if (CPU_ISSET(id, allowed)) out->items[out->count++] = describe(root, id);
  qsort(out->items, (size_t)out->count, sizeof *out->items, compare_places);
}

void stk_read_cores(stk_cores *out) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    CPU_ZERO(&allowed);
    for (int id = stk_usable_cores() - 1; id >= 0; id--) CPU_SET(id, &allowed);
  }
  if (stk_ask_hwloc(&allowed, out))
    qsort(out->items, (size_t)out->count, sizeof *out->items, compare_places);
  else
    stk_describe_cores("/sys/devices/system/cpu", &allowed, out);
}

static int64_t cache_bytes;

/* Of the first core. Where there are cores of two kinds, that is a fast one. */
static void read_cache_bytes(void) {
  enum { LEAST = 128 << 10, USUAL = 512 << 10, MOST = 2 << 20 };
  static stk_cores cores;
  stk_read_cores(&cores);
  int siblings = 0;
  for (int i = 0; i < cores.count; i++)
    siblings += cores.items[i].physical == cores.items[0].physical;
  cache_bytes =
      cores.items[0].level2_bytes ? cores.items[0].level2_bytes / stk_max(siblings, 1) : USUAL;
  cache_bytes = stk_clamp(cache_bytes, LEAST, MOST);
}

int64_t stk_cache_bytes(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_cache_bytes);
  return cache_bytes;
}

/* 3 between nodes, 2 between caches, 1 between physical cores, 0 between the threads of one. */
static int depth_of_cut(const stk_cores *cores, int at) {
  const stk_core *a = &cores->items[at - 1], *b = &cores->items[at];
  if (a->node != b->node) return 3;
  return a->cache != b->cache ? 2 : a->physical != b->physical;
}

/* The deepest line near the even cut, which leaves each side a core for each of its shares. */
static int best_cut(const stk_cores *cores, stk_core_range range, int left, int shares) {
  enum { SLACK = 4 }; /* a side may gain or lose a quarter */
  int even = range.count * left / shares;
  int reach = (int)stk_min(even, range.count - even) / SLACK;
  int best = even;
  for (int step = 1; step <= 2 * reach; step++) {
    int at = step % 2 ? even + (step + 1) / 2 : even - step / 2;
    if (at >= left && range.count - at >= shares - left &&
        depth_of_cut(cores, range.first + at) > depth_of_cut(cores, range.first + best))
      best = at;
  }
  return best;
}

void stk_divide_cores(const stk_cores *cores, stk_core_range range, int shares,
                      stk_core_range *out) {
  if (shares == 1) {
    *out = range;
  } else if (shares >= range.count) {
    for (int i = 0; i < shares; i++)
      out[i] = (stk_core_range){range.first + i * range.count / shares, 1};
  } else {
    int left = shares / 2;
    int cut = best_cut(cores, range, left, shares);
    stk_divide_cores(cores, (stk_core_range){range.first, cut}, left, out);
    stk_divide_cores(cores, (stk_core_range){range.first + cut, range.count - cut}, shares - left,
                     out + left);
  }
}

int64_t stk_waited_for_cores_ns(void) {
  glob_t threads;
  int64_t total = 0;
  if (glob("/proc/self/task/*", 0, NULL, &threads) != 0) return 0;
  for (size_t i = 0; i < threads.gl_pathc; i++)
    total += stk_system_number(threads.gl_pathv[i], "schedstat", 1);
  globfree(&threads);
  return total;
}
