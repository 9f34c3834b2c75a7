/* stoker._core: lifetimes, buffers and exceptions between Python and the library. */
#include <Python.h>

#include "stoker/version.h"

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "stoker._core",
                                        .m_size = -1};

PyMODINIT_FUNC PyInit__core(void) {
  PyObject *module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "version", stk_version()) < 0) Py_CLEAR(module);
  return module;
}
