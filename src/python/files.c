/* Listing files, and writing records. stoker.io keeps a writer to one thread at a time. */
#include "python/core.h"

#include "io/example_writer.h"
#include "io/files.h"

#define WRITER "stoker.record_writer"

#define WITHOUT_GIL(statement)                   \
  do {                                           \
    PyThreadState *thread = PyEval_SaveThread(); \
    statement;                                   \
    PyEval_RestoreThread(thread);                \
  } while (0)

static PyObject *none_or_raise(stk_status status) {
  return status ? stk_py_raise(status) : Py_NewRef(Py_None);
}

static PyObject *glob(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *pattern = NULL;
  if (!PyArg_ParseTuple(args, "y", &pattern)) return NULL;
  stk_path_list found = {0};
  stk_status status = STK_OK;
  WITHOUT_GIL(status = stk_file_glob(pattern, &found));
  PyObject *list = status ? stk_py_raise(status) : PyList_New(found.paths.count);
  for (int i = 0; list && i < found.paths.count; i++) {
    PyObject *path = PyBytes_FromString(found.paths.items[i]);
    if (!path || PyList_SetItem(list, i, path) < 0) Py_CLEAR(list);
  }
  stk_arena_free(&found.arena);
  return list;
}

static void destroy_writer(PyObject *capsule) {
  stk_record_writer_destroy(PyCapsule_GetPointer(capsule, WRITER));
}

static int to_writer(PyObject *capsule, stk_record_writer **out) {
  *out = PyCapsule_GetPointer(capsule, WRITER);
  return *out != NULL;
}

static PyObject *create_writer(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path = NULL;
  int format = 0;
  stk_deflate_options deflate = {0};
  if (!PyArg_ParseTuple(args, "y(iiiii)", &path, &format, &deflate.level, &deflate.window_bits,
                        &deflate.memory_level, &deflate.strategy))
    return NULL;
  deflate.format = (stk_compression)format;
  stk_record_writer *writer = NULL;
  stk_status status = STK_OK;
  WITHOUT_GIL(status = stk_record_writer_create(path, &writer));
  if (!status && (format == STK_GZIP || format == STK_ZLIB))
    status = stk_record_writer_compress(writer, &deflate);
  PyObject *capsule = status ? stk_py_raise(status) : PyCapsule_New(writer, WRITER, destroy_writer);
  if (!capsule) stk_record_writer_destroy(writer);
  return capsule;
}

static PyObject *write_record(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_record_writer *writer = NULL;
  Py_buffer record;
  if (!PyArg_ParseTuple(args, "O&s*", to_writer, &writer, &record)) return NULL;
  stk_status status = STK_OK;
  WITHOUT_GIL(status = stk_record_writer_add(writer, (stk_bytes){record.buf, (size_t)record.len}));
  PyBuffer_Release(&record);
  return none_or_raise(status);
}

static PyObject *publish(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_record_writer *writer = NULL;
  int last = 0;
  if (!PyArg_ParseTuple(args, "O&p", to_writer, &writer, &last)) return NULL;
  stk_status status = STK_OK;
  WITHOUT_GIL(status = stk_record_writer_publish(writer, last));
  return none_or_raise(status);
}

static bool borrow_columns(PyObject *pairs, long long rows, stk_example_column *columns,
                           stk_py_tensor *tensors) {
  for (Py_ssize_t i = 0; i < PyTuple_Size(pairs); i++) {
    const char *key = NULL;
    Py_ssize_t key_size = 0;
    PyObject *exported = NULL;
    if (!PyArg_Parse(PyTuple_GetItem(pairs, i), "(s#O!)", &key, &key_size, &PyTuple_Type,
                     &exported) ||
        !stk_py_tensor_borrow(exported, &tensors[i]))
      return false;
    stk_shape shape = tensors[i].shape;
    if (!shape.rank || shape.dims[0] != rows)
      return PyErr_Format(PyExc_ValueError, "column %s does not have %lld rows", key, rows);
    columns[i] = (stk_example_column){{(const unsigned char *)key, (size_t)key_size},
                                      shape.dtype,
                                      stk_product(shape.dims + 1, shape.rank - 1),
                                      tensors[i].values};
  }
  return true;
}

static PyObject *write_examples(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_record_writer *writer = NULL;
  PyObject *pairs = NULL;
  long long rows = 0;
  if (!PyArg_ParseTuple(args, "O&O!L", to_writer, &writer, &PyTuple_Type, &pairs, &rows))
    return NULL;
  int count = (int)PyTuple_Size(pairs);
  stk_example_column *columns = stk_calloc((size_t)count, sizeof *columns);
  stk_py_tensor *tensors = stk_calloc((size_t)count, sizeof *tensors);
  PyObject *result = NULL;
  if (!columns || !tensors) {
    PyErr_NoMemory();
  } else if (borrow_columns(pairs, rows, columns, tensors)) {
    stk_status status = STK_OK;
    WITHOUT_GIL(status = stk_write_examples(writer, columns, count, rows));
    result = none_or_raise(status);
  }
  for (int i = 0; tensors && i < count; i++) stk_py_tensor_release(&tensors[i]);
  stk_free(tensors);
  stk_free(columns);
  return result;
}

int stk_py_add_files(PyObject *module) {
  static PyMethodDef functions[] = {{"glob", glob, METH_VARARGS, NULL},
                                    {"record_writer", create_writer, METH_VARARGS, NULL},
                                    {"write_record", write_record, METH_VARARGS, NULL},
                                    {"write_examples", write_examples, METH_VARARGS, NULL},
                                    {"publish", publish, METH_VARARGS, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
