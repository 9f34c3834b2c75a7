/* The topology as hwloc sees it, which is loaded for the call. It knows the quirks of more machines
 * and kernels than the files of /sys show at face value. */
#ifndef STK_PLATFORM_HWLOC_H
#define STK_PLATFORM_HWLOC_H

#include "platform/cores.h"

/* The allowed cores, in no order. Returns false without hwloc, or if it misses one of them. */
bool stk_ask_hwloc(const cpu_set_t *allowed, stk_cores *out);

#endif
