#include "platform/hwloc.h"

#ifdef STK_HAVE_HWLOC
#include <dlfcn.h>
#include <hwloc.h>

/* clang-format off */
#define FUNCTIONS(X)          \
  X(hwloc_topology_init)      \
  X(hwloc_topology_set_flags) \
  X(hwloc_topology_load)      \
  X(hwloc_topology_destroy)   \
  X(hwloc_get_type_depth)     \
  X(hwloc_get_obj_by_depth)   \
  X(hwloc_bitmap_first)
/* clang-format on */

typedef struct {
#define AS_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
  FUNCTIONS(AS_MEMBER)
} library;

static bool load(library *out) {
  void *handle = dlopen("libhwloc.so.15", RTLD_NOW | RTLD_LOCAL);
  bool whole = true;
  if (!handle) return false;
#define LOOK_UP(name)                                      \
  out->name = (__typeof__(out->name))dlsym(handle, #name); \
  whole &= out->name != NULL;
  FUNCTIONS(LOOK_UP)
  return whole;
}

static stk_core describe(const library *hwloc, hwloc_obj_t thread) {
  int id = (int)thread->os_index;
  stk_core core = {id, hwloc->hwloc_bitmap_first(thread->nodeset), .physical = id};
  for (hwloc_obj_t above = thread->parent; above; above = above->parent) {
    int first = hwloc->hwloc_bitmap_first(above->cpuset);
    if (above->type == HWLOC_OBJ_CORE) core.physical = first;
    if (above->type == HWLOC_OBJ_L2CACHE) core.level2_bytes = (int64_t)above->attr->cache.size;
    if (above->type == HWLOC_OBJ_L3CACHE) core.cache = first;
  }
  return core;
}

bool stk_ask_hwloc(const cpu_set_t *allowed, stk_cores *out) {
  library hwloc;
  hwloc_topology_t topology = NULL;
  if (!load(&hwloc) || hwloc.hwloc_topology_init(&topology) != 0) return false;
  out->count = 0;
  hwloc.hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc.hwloc_topology_load(topology) == 0) {
    int depth = hwloc.hwloc_get_type_depth(topology, HWLOC_OBJ_PU);
    for (hwloc_obj_t thread = hwloc.hwloc_get_obj_by_depth(topology, depth, 0); thread;
         thread = thread->next_cousin)
      if (thread->os_index < CPU_SETSIZE && CPU_ISSET(thread->os_index, allowed))
        out->items[out->count++] = describe(&hwloc, thread);
  }
  hwloc.hwloc_topology_destroy(topology);
  return out->count == CPU_COUNT(allowed);
}

#else

bool stk_ask_hwloc(const cpu_set_t *allowed, stk_cores *out) {
  (void)allowed, (void)out;
  return false;
}

#endif
