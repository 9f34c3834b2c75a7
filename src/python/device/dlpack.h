/* Hands memory to other libraries by DLPack. */
#ifndef STK_PYTHON_DEVICE_DLPACK_H
#define STK_PYTHON_DEVICE_DLPACK_H

#include "python/core.h"

/* (owner, address, dims, type code, bits, flags) gives a capsule for a row-major array, which keeps
 * `owner` alive. With flags of -1 it has the form from before DLPack 1.0. */
PyObject *stk_py_dlpack(PyObject *module, PyObject *args);

#endif
