/* What the JAX glue needs: callbacks into Python, the place of LAPACK, and DLPack. */
#include "python/core.h"
#include "python/device/dlpack.h"
#include "runtime/calls/callback.h"
#include "runtime/reference/linalg/lapack.h"

static PyObject *dispatcher;

/* Copies, because the function may keep its arguments. */
static PyObject *copy_operands(const stk_node *node, const void *const *operands) {
  PyObject *list = PyList_New(node->operand_count);
  for (int i = 0; list && i < node->operand_count; i++) {
    PyObject *bytes =
        PyBytes_FromStringAndSize(operands[i], stk_shape_bytes(node->operands[i]->shape));
    if (!bytes || PyList_SetItem(list, i, bytes) < 0) Py_CLEAR(list);
  }
  return list;
}

static stk_status copy_results(const stk_node *node, PyObject *answer, void *const *results) {
  if (PyUnicode_Check(answer)) {
    const char *message = PyUnicode_AsUTF8AndSize(answer, NULL);
    return stk_fail(STK_INTERNAL, "%s", message ? message : "the callback failed");
  }
  bool fits = PyList_Check(answer) && PyList_Size(answer) == node->result_count;
  for (int i = 0; fits && i < node->result_count; i++) {
    char *data = NULL;
    Py_ssize_t size = 0;
    fits = PyBytes_AsStringAndSize(PyList_GetItem(answer, i), &data, &size) == 0 &&
           size == stk_shape_bytes(node->results[i].shape);
    if (fits && size) memcpy(results[i], data, (size_t)size);
  }
  return fits ? STK_OK : stk_fail(STK_INTERNAL, "the callback's results do not fit their types");
}

static stk_status call_python(const stk_node *node, const void *const *operands,
                              void *const *results) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *answer =
      PyObject_CallFunction(dispatcher, "yN", stk_node_bytes(node, STK_ATTR_BACKEND_CONFIG).data,
                            copy_operands(node, operands));
  stk_status status = answer ? copy_results(node, answer, results)
                             : stk_fail(STK_INTERNAL, "the callback could not be called");
  PyErr_Clear();
  Py_XDECREF(answer);
  PyGILState_Release(gil);
  return status;
}

/* function(key, operands) gives a list of the results' bytes, or a failure's message. */
static PyObject *dispatch_callbacks(PyObject *module, PyObject *function) {
  (void)module;
  dispatcher = Py_NewRef(function); /* kept for good: another thread may be calling it */
  stk_set_callback_handler(call_python);
  Py_RETURN_NONE;
}

static PyObject *prefer_lapack(PyObject *module, PyObject *path) {
  (void)module;
  const char *text = PyBytes_AsString(path);
  if (!text) return NULL;
  stk_status status = stk_lapack_prefer(text);
  return status ? stk_py_raise(status) : Py_NewRef(Py_None);
}

int stk_py_add_jax(PyObject *module) {
  static PyMethodDef functions[] = {{"dispatch_callbacks", dispatch_callbacks, METH_O, NULL},
                                    {"dlpack", stk_py_dlpack, METH_VARARGS, NULL},
                                    {"prefer_lapack", prefer_lapack, METH_O, NULL},
                                    {NULL, NULL, 0, NULL}};
  return PyModule_AddFunctions(module, functions);
}
