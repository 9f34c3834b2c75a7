/* What the bindings of queues and runs share. As in core.h, each function needs the GIL. */
#ifndef STK_PYTHON_DEVICE_QUEUES_H
#define STK_PYTHON_DEVICE_QUEUES_H

#include "python/core.h"
#include "runtime/host/host.h"

/* From now on, an interruptible host runs Python's signal handlers. */
void stk_py_watch_interrupts(void);

/* As stk_py_raise; but if a signal's handler ended the call, raises what that raised. */
PyObject *stk_py_raise_from_host(stk_status status, const stk_host *host);

#endif
