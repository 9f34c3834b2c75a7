/* stoker._core: lifetimes, buffers and exceptions between Python and the library. */
#include "python/core.h"
#include "stoker/version.h"

PyObject *stk_py_raise(stk_status status) {
  const char *text = stk_status_message(status);
  PyObject *message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
  PyObject *errors = message ? PyImport_ImportModule("stoker.errors") : NULL;
  PyObject *error =
      errors ? PyObject_CallMethod(errors, "_from_code", "iO", stk_status_code(status), message)
             : NULL;
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  Py_XDECREF(error);
  Py_XDECREF(errors);
  Py_XDECREF(message);
  stk_status_free(status);
  return NULL;
}

static void release_capsule(PyObject *capsule) {
  stk_release(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

PyObject *stk_py_wrap(stk_status status, void *object, const char *name) {
  PyObject *capsule = status ? stk_py_raise(status) : PyCapsule_New(object, name, release_capsule);
  if (!capsule) stk_release(object);
  return capsule;
}

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "stoker._core",
                                        .m_size = -1};

PyMODINIT_FUNC PyInit__core(void) {
  PyObject *module = PyModule_Create(&definition);
  if (module && (PyModule_AddStringConstant(module, "version", stk_version()) < 0 ||
                 stk_py_add_profiles(module) < 0 || stk_py_add_arrays(module) < 0 ||
                 stk_py_add_plans(module) < 0 || stk_py_add_map_functions(module) < 0 ||
                 stk_py_add_iterator(module) < 0 || stk_py_add_generator(module) < 0 ||
                 stk_py_add_files(module) < 0 || stk_py_add_queues(module) < 0 ||
                 stk_py_add_saved_steps(module) < 0 || stk_py_add_programs(module) < 0 ||
                 stk_py_add_host_code(module) < 0 || stk_py_add_jax(module) < 0 ||
                 stk_py_add_options(module) < 0 || stk_py_add_explain(module) < 0))
    Py_CLEAR(module);
  return module;
}
