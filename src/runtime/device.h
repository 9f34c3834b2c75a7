/* A device: where buffers live and executables run. All devices share the process's memory. */
#ifndef STK_RUNTIME_DEVICE_H
#define STK_RUNTIME_DEVICE_H

#include "base/pool.h"

/* It must outlive its buffers and executables. */
typedef struct {
  int id;
  stk_pool *pool; /* borrowed */
} stk_device;

/* The device of a process with no configuration: every usable core. */
static inline stk_device stk_default_device(void) { return (stk_device){0, stk_shared_pool()}; }

#endif
