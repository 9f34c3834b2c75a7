#include "python/device/dlpack.h"

#include "base/memory.h"

enum { ON_CPU = 1 };

typedef struct {
  void *data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *dims, *strides;
  uint64_t byte_offset;
} dl_tensor;

typedef struct {
  dl_tensor tensor;
  void *context;
  void (*release)(void *self);
} dl_unversioned;

typedef struct {
  uint32_t major, minor;
  void *context;
  void (*release)(void *self);
  uint64_t flags;
  dl_tensor tensor;
} dl_versioned;

typedef struct {
  union {
    dl_unversioned unversioned;
    dl_versioned versioned;
  };
  PyObject *owner;
  int64_t dims[STK_MAX_RANK], strides[STK_MAX_RANK];
} exported_array;

/* A consumer may call this from any thread, even after Python has ended. */
static void release(void *self) {
  if (Py_IsInitialized()) {
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_DECREF(((exported_array *)self)->owner);
    PyGILState_Release(gil);
  }
  stk_free(self);
}

static const char *const capsule_names[] = {"dltensor", "dltensor_versioned"};

/* A consumer that takes the array renames the capsule. */
static void release_if_untaken(PyObject *capsule) {
  for (int i = 0; i < 2; i++)
    if (PyCapsule_IsValid(capsule, capsule_names[i]))
      release(PyCapsule_GetPointer(capsule, capsule_names[i]));
}

PyObject *stk_py_dlpack(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *owner = NULL, *address = NULL, *dims = NULL;
  dl_tensor tensor = {.device_type = ON_CPU, .lanes = 1};
  int flags = 0;
  if (!PyArg_ParseTuple(args, "OOO!bbi", &owner, &address, &PyTuple_Type, &dims, &tensor.code,
                        &tensor.bits, &flags))
    return NULL;
  if (PyTuple_Size(dims) > STK_MAX_RANK) return PyErr_Format(PyExc_BufferError, "too many axes");
  exported_array *array = stk_calloc(1, sizeof *array);
  if (!array) return PyErr_NoMemory();
  array->owner = Py_NewRef(owner);
  tensor.data = PyLong_AsVoidPtr(address);
  tensor.rank = (int32_t)PyTuple_Size(dims);
  tensor.dims = array->dims;
  tensor.strides = array->strides;
  for (int i = 0; i < tensor.rank; i++)
    array->dims[i] = PyLong_AsLongLong(PyTuple_GetItem(dims, i));
  stk_dense_strides(array->dims, tensor.rank, array->strides);
  if (flags < 0)
    array->unversioned = (dl_unversioned){tensor, NULL, release};
  else
    array->versioned = (dl_versioned){1, 0, NULL, release, (uint64_t)flags, tensor};
  PyObject *capsule =
      PyErr_Occurred() ? NULL : PyCapsule_New(array, capsule_names[flags >= 0], release_if_untaken);
  if (!capsule) release(array);
  return capsule;
}
