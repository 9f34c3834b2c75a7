/* Users' kernels and tables. */
#include "python/core.h"
#include "runtime/calls/custom_ops.h"
#include "runtime/calls/tables.h"

static PyObject *open_custom_op(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path = NULL, *name = NULL;
  if (!PyArg_ParseTuple(args, "ys", &path, &name)) return NULL;
  uint64_t library = 0;
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = stk_custom_op_open(path, name, &library);
  PyEval_RestoreThread(thread);
  return status ? stk_py_raise(status) : PyLong_FromUnsignedLongLong(library);
}

/* The fields of stk_op_metadata in order, with each array as its bytes. */
static PyObject *describe_custom_op(PyObject *Py_UNUSED(module), PyObject *args) {
  unsigned long long library = 0;
  const char *name = NULL;
  unsigned input_count = 0;
  if (!PyArg_ParseTuple(args, "KsI", &library, &name, &input_count)) return NULL;
  stk_op_metadata m;
  stk_status status = stk_custom_op_describe(library, name, input_count, &m);
  if (status) return stk_py_raise(status);
  return Py_BuildValue("y#y#y#iii", m.allocating_inputs, (Py_ssize_t)sizeof m.allocating_inputs,
                       m.replica_identical_outputs, (Py_ssize_t)sizeof m.replica_identical_outputs,
                       m.input_to_output_aliasing, (Py_ssize_t)sizeof m.input_to_output_aliasing,
                       m.is_elementwise, m.is_stateless, m.is_hashable);
}

typedef struct {
  stk_ref ref;
  stk_table *table;
  Py_buffer view;
} held_table;

/* Only its capsule holds it, so this has the GIL. */
static void destroy_table(stk_ref *ref) {
  held_table *self = (held_table *)ref;
  stk_table_destroy(self->table);
  if (self->view.obj) PyBuffer_Release(&self->view);
  stk_free(self);
}

static stk_status create_table(held_table *self, stk_table_options options, const char *dtype) {
  while (options.dtype < STK_STRING && strcmp(stk_dtype_name(options.dtype), dtype) != 0)
    options.dtype++;
  if (options.dtype == STK_STRING)
    return stk_fail(STK_INVALID_ARGUMENT, "a host embedding cannot hold %s", dtype);
  if (options.width > 0)
    options.rows = self->view.len / options.width / (int64_t)stk_dtype_size(options.dtype);
  if (options.rows < 1) return stk_fail(STK_INVALID_ARGUMENT, "a host embedding cannot be empty");
  options.data = self->view.buf;
  return stk_table_create(options, &self->table);
}

static PyObject *host_table(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *key = NULL, *dtype = NULL;
  PyObject *array = NULL;
  long long width = 0, accumulation = 0;
  if (!PyArg_ParseTuple(args, "sOsLL", &key, &array, &dtype, &width, &accumulation)) return NULL;
  held_table *self = stk_calloc(1, sizeof *self);
  if (!self) return PyErr_NoMemory();
  stk_ref_init(&self->ref, destroy_table);
  if (PyObject_GetBuffer(array, &self->view, accumulation ? PyBUF_WRITABLE : PyBUF_SIMPLE) < 0) {
    stk_free(self);
    return NULL;
  }
  stk_table_options options = {.key = key, .width = width, .accumulation = accumulation};
  return stk_py_wrap(create_table(self, options, dtype), self, "stoker.table");
}

int stk_py_add_host_code(PyObject *module) {
  static PyMethodDef functions[] = {{"open_custom_op", open_custom_op, METH_VARARGS, NULL},
                                    {"describe_custom_op", describe_custom_op, METH_VARARGS, NULL},
                                    {"host_table", host_table, METH_VARARGS, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
