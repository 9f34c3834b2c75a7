/* Starting and stopping a profile. */
#include "python/core.h"
#include "runtime/profile/profile.h"

static PyObject *start_profile(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *directory = NULL;
  if (!PyArg_ParseTuple(args, "y", &directory)) return NULL;
  stk_status status = stk_profile_start(directory);
  return status ? stk_py_raise(status) : Py_NewRef(Py_None);
}

static PyObject *stop_profile(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  char path[PATH_MAX];
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = stk_profile_stop(path);
  PyEval_RestoreThread(thread);
  return status ? stk_py_raise(status) : PyBytes_FromString(path);
}

static PyObject *offer_profiler(PyObject *Py_UNUSED(module), PyObject *args) {
  return PyArg_ParseTuple(args, "i", &stk_spare_profiler_calls) ? Py_NewRef(Py_None) : NULL;
}

int stk_py_add_profiles(PyObject *module) {
  static PyMethodDef functions[] = {{"start_profile", start_profile, METH_VARARGS, NULL},
                                    {"stop_profile", stop_profile, METH_NOARGS, NULL},
                                    {"offer_profiler", offer_profiler, METH_VARARGS, NULL},
                                    {NULL, NULL, 0, NULL}};
  return PyModule_AddFunctions(module, functions);
}
