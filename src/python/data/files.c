/* Listing, reading and writing files. stoker.io keeps each open one to one thread at a time. */
#include "python/core.h"

#include "data/stages/indexed/file_index.h"
#include "io/files.h"
#include "io/patience.h"
#include "io/records/example_writer.h"

#define SOURCE "stoker.source"
#define SINK "stoker.sink"

/* A signal handler's exception stays set, for `fail` to find. */
static bool is_interrupted(void *thread) {
  PyEval_RestoreThread(thread);
  stk_patience_set(NULL, NULL); /* the handler may use files itself */
  bool interrupted = PyErr_Occurred() || PyErr_CheckSignals() < 0;
  stk_patience_set(is_interrupted, PyEval_SaveThread());
  return interrupted;
}

static stk_status take_gil(PyThreadState *thread, stk_status status) {
  stk_patience_set(NULL, NULL);
  PyEval_RestoreThread(thread);
  return !status && PyErr_Occurred() ? stk_fail(STK_CANCELLED, "interrupted") : status;
}

/* Ctrl-C interrupts a wait for a store. */
#define WITHOUT_GIL(status, call)                \
  do {                                           \
    PyThreadState *thread = PyEval_SaveThread(); \
    stk_patience_set(is_interrupted, thread);    \
    (status) = take_gil(thread, call);           \
  } while (0)

static PyObject *fail(stk_status status) {
  if (!PyErr_Occurred()) return stk_py_raise(status);
  stk_status_free(status);
  return NULL;
}

static PyObject *none_or_raise(stk_status status) {
  return status ? fail(status) : Py_NewRef(Py_None);
}

/* What TensorFlow puts before each match, and a shell does not. */
static const char *lead_of(const char *pattern) {
  if (strncmp(pattern, stk_local_files.prefix, strlen(stk_local_files.prefix)) == 0)
    return stk_local_files.prefix;
  return strcspn(pattern, "*?[\\") < strcspn(pattern, "/") ? "./" : "";
}

static PyObject *glob(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *pattern = NULL;
  if (!PyArg_ParseTuple(args, "y", &pattern)) return NULL;
  stk_path_list found = {0};
  stk_status status = STK_OK;
  WITHOUT_GIL(status, stk_file_glob(pattern, &found));
  PyObject *list = status ? fail(status) : PyList_New(found.paths.count);
  for (int i = 0; list && i < found.paths.count; i++) {
    PyObject *path = PyBytes_FromFormat("%s%s", lead_of(pattern), found.paths.items[i]);
    if (!path || PyList_SetItem(list, i, path) < 0) Py_CLEAR(list);
  }
  stk_arena_free(&found.arena);
  return list;
}

static PyObject *show_path(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path = NULL;
  return PyArg_ParseTuple(args, "y", &path) ? PyUnicode_DecodeFSDefault(stk_path_show(path).text)
                                            : NULL;
}

static PyObject *identify_file(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path = NULL;
  if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
  stk_file_identity identity;
  stk_status status = STK_OK;
  WITHOUT_GIL(status, stk_path_blame(stk_file_identify(path, &identity), path));
  return status ? fail(status) : Py_BuildValue("Ly", (long long)identity.size, identity.version);
}

/* The offsets as bytes, the file's size, and None or why the index could not be kept. */
static PyObject *file_index(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path = NULL, *kept = NULL;
  PyObject *capsule = NULL;
  if (!PyArg_ParseTuple(args, "yyO", &path, &kept, &capsule)) return NULL;
  const stk_settings *settings = PyCapsule_GetPointer(capsule, STK_PY_SETTINGS);
  if (!settings) return NULL;
  stk_file_index found;
  stk_status status = STK_OK;
  WITHOUT_GIL(status, stk_file_index_find(path, kept, settings, &found));
  Py_ssize_t size = (Py_ssize_t)((size_t)(found.index.count + 1) * sizeof *found.index.offsets);
  PyObject *result = status
                         ? fail(status)
                         : Py_BuildValue("y#Ly", found.index.offsets, size, (long long)found.size,
                                         found.refusal ? stk_status_message(found.refusal) : NULL);
  stk_file_index_free(&found);
  return result;
}

static void close_source(PyObject *capsule) {
  stk_source *source = PyCapsule_GetPointer(capsule, SOURCE);
  source->close(source);
}

static PyObject *open_source(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path = NULL;
  long long offset = 0;
  if (!PyArg_ParseTuple(args, "yL", &path, &offset)) return NULL;
  stk_source *source = NULL;
  stk_status status = STK_OK;
  WITHOUT_GIL(status, stk_path_blame(stk_file_open(path, offset, &source), path));
  PyObject *capsule = status ? fail(status) : PyCapsule_New(source, SOURCE, close_source);
  if (!capsule && source) source->close(source);
  return capsule;
}

static void close_sink(PyObject *capsule) {
  stk_sink *sink = PyCapsule_GetPointer(capsule, SINK);
  sink->close(sink);
}

static PyObject *open_sink(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path = NULL;
  if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
  stk_sink *sink = NULL;
  stk_status status = STK_OK;
  WITHOUT_GIL(status, stk_path_blame(stk_file_create(path, &sink), path));
  PyObject *capsule = status ? fail(status) : PyCapsule_New(sink, SINK, close_sink);
  if (!capsule && sink) sink->close(sink);
  return capsule;
}

static int to_source(PyObject *capsule, stk_source **out) {
  return (*out = PyCapsule_GetPointer(capsule, SOURCE)) != NULL;
}

static int to_sink(PyObject *capsule, stk_sink **out) {
  return (*out = PyCapsule_GetPointer(capsule, SINK)) != NULL;
}

static PyObject *read_into(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_source *source = NULL;
  const char *path = NULL;
  Py_buffer into;
  if (!PyArg_ParseTuple(args, "O&yw*", to_source, &source, &path, &into)) return NULL;
  int64_t got = 0;
  stk_status status = STK_OK;
  if (into.len)
    WITHOUT_GIL(status, stk_path_blame(source->read(source, into.buf, into.len, &got), path));
  PyBuffer_Release(&into);
  return status ? fail(status) : PyLong_FromLongLong(got);
}

static PyObject *move_source(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_source *source = NULL;
  const char *path = NULL;
  long long from = 0, to = 0;
  if (!PyArg_ParseTuple(args, "O&yLL", to_source, &source, &path, &from, &to)) return NULL;
  stk_status status = STK_OK;
  WITHOUT_GIL(status, stk_path_blame(stk_source_move(source, from, to), path));
  return none_or_raise(status);
}

static PyObject *write_bytes(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_sink *sink = NULL;
  const char *path = NULL;
  Py_buffer data;
  if (!PyArg_ParseTuple(args, "O&ys*", to_sink, &sink, &path, &data)) return NULL;
  stk_status status = STK_OK;
  WITHOUT_GIL(status, stk_path_blame(sink->write(sink, data.buf, data.len), path));
  PyBuffer_Release(&data);
  return none_or_raise(status);
}

static PyObject *publish_bytes(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_sink *sink = NULL;
  const char *path = NULL;
  int last = 0;
  if (!PyArg_ParseTuple(args, "O&yp", to_sink, &sink, &path, &last)) return NULL;
  stk_status status = STK_OK;
  WITHOUT_GIL(status, stk_path_blame(sink->publish(sink, last), path));
  return none_or_raise(status);
}

static PyObject *retract_bytes(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_sink *sink = NULL;
  const char *path = NULL;
  if (!PyArg_ParseTuple(args, "O&y", to_sink, &sink, &path)) return NULL;
  stk_status status = STK_OK;
  WITHOUT_GIL(status, stk_path_blame(sink->retract(sink), path));
  return none_or_raise(status);
}

static void destroy_writer(PyObject *capsule) {
  stk_record_writer_destroy(PyCapsule_GetPointer(capsule, STK_PY_WRITER));
}

static int to_writer(PyObject *capsule, stk_record_writer **out) {
  *out = PyCapsule_GetPointer(capsule, STK_PY_WRITER);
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
  WITHOUT_GIL(status, stk_record_writer_create(path, &writer));
  if (!status && (format == STK_GZIP || format == STK_ZLIB))
    status = stk_record_writer_compress(writer, &deflate);
  PyObject *capsule = status ? fail(status) : PyCapsule_New(writer, STK_PY_WRITER, destroy_writer);
  if (!capsule) stk_record_writer_destroy(writer);
  return capsule;
}

static PyObject *write_record(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_record_writer *writer = NULL;
  Py_buffer record;
  if (!PyArg_ParseTuple(args, "O&s*", to_writer, &writer, &record)) return NULL;
  stk_status status = STK_OK;
  WITHOUT_GIL(status, stk_record_writer_add(writer, (stk_bytes){record.buf, (size_t)record.len}));
  PyBuffer_Release(&record);
  return none_or_raise(status);
}

static PyObject *publish(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_record_writer *writer = NULL;
  int last = 0;
  if (!PyArg_ParseTuple(args, "O&p", to_writer, &writer, &last)) return NULL;
  stk_status status = STK_OK;
  WITHOUT_GIL(status, stk_record_writer_publish(writer, last));
  return none_or_raise(status);
}

static PyObject *apply(stk_status (*call)(stk_record_writer *writer), PyObject *capsule) {
  stk_record_writer *writer = NULL;
  if (!to_writer(capsule, &writer)) return NULL;
  stk_status status = STK_OK;
  WITHOUT_GIL(status, call(writer));
  return none_or_raise(status);
}

static PyObject *seal(PyObject *Py_UNUSED(module), PyObject *writer) {
  return apply(stk_record_writer_seal, writer);
}

static PyObject *retract(PyObject *Py_UNUSED(module), PyObject *writer) {
  return apply(stk_record_writer_retract, writer);
}

/* Destroys a sink or a writer now, though a traceback may hold on to it. Later uses fail. */
static PyObject *close_output(PyObject *Py_UNUSED(module), PyObject *capsule) {
  PyCapsule_Destructor destroy = PyCapsule_GetDestructor(capsule);
  if (destroy) destroy(capsule);
  if (PyCapsule_SetDestructor(capsule, NULL) < 0 || PyCapsule_SetName(capsule, "stoker.closed") < 0)
    return NULL;
  return Py_NewRef(Py_None);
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
    WITHOUT_GIL(status, stk_write_examples(writer, columns, count, rows));
    result = none_or_raise(status);
  }
  for (int i = 0; tensors && i < count; i++) stk_py_tensor_release(&tensors[i]);
  stk_free(tensors);
  stk_free(columns);
  return result;
}

int stk_py_add_files(PyObject *module) {
  static PyMethodDef functions[] = {{"glob", glob, METH_VARARGS, NULL},
                                    {"show_path", show_path, METH_VARARGS, NULL},
                                    {"identify_file", identify_file, METH_VARARGS, NULL},
                                    {"file_index", file_index, METH_VARARGS, NULL},
                                    {"open_source", open_source, METH_VARARGS, NULL},
                                    {"open_sink", open_sink, METH_VARARGS, NULL},
                                    {"read_into", read_into, METH_VARARGS, NULL},
                                    {"move_source", move_source, METH_VARARGS, NULL},
                                    {"write_bytes", write_bytes, METH_VARARGS, NULL},
                                    {"publish_bytes", publish_bytes, METH_VARARGS, NULL},
                                    {"retract_bytes", retract_bytes, METH_VARARGS, NULL},
                                    {"record_writer", create_writer, METH_VARARGS, NULL},
                                    {"write_record", write_record, METH_VARARGS, NULL},
                                    {"write_examples", write_examples, METH_VARARGS, NULL},
                                    {"publish", publish, METH_VARARGS, NULL},
                                    {"seal", seal, METH_O, NULL},
                                    {"retract", retract, METH_O, NULL},
                                    {"close_output", close_output, METH_O, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
