/* The parts of a saved step that Python cannot make or read by itself. */
#include "python/core.h"

#include <stdio.h>

#include "data/plan/plan_format.h"
#include "ir/read.h"
#include "runtime/executable/saved.h"

static PyObject *encode_plan(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const stk_dataset *dataset = PyCapsule_GetPointer(capsule, STK_PY_DATASET);
  if (!dataset) return NULL;
  stk_chunk *plan = NULL;
  int64_t size = 0;
  stk_status status = stk_plan_encode(dataset, &plan, &size);
  PyObject *bytes = status ? stk_py_raise(status) : PyBytes_FromStringAndSize(plan->data, size);
  stk_release(plan);
  return bytes;
}

static PyObject *read_state(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path = NULL;
  if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
  stk_bytes file = {0}, layout = {0}, state = {0};
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = stk_saved_read(path, &file);
  PyEval_RestoreThread(thread);
  if (!status) status = stk_saved_find(file, "layout", &layout);
  if (!status) status = stk_saved_find(file, "state", &state);
  PyObject *result = status ? stk_py_raise(status)
                            : Py_BuildValue("y#y#", layout.data, (Py_ssize_t)layout.size,
                                            state.data, (Py_ssize_t)state.size);
  stk_saved_free(file);
  return result;
}

int stk_py_add_saved_steps(PyObject *module) {
  static PyMethodDef functions[] = {{"encode_plan", encode_plan, METH_O, NULL},
                                    {"read_state", read_state, METH_VARARGS, NULL},
                                    {0}};
  char version[32];
  snprintf(version, sizeof version, "%d.%d.%d", STK_STABLEHLO_VERSION);
  if (PyModule_AddStringConstant(module, "stablehlo_version", version) < 0) return -1;
  return PyModule_AddFunctions(module, functions);
}
