/* Compiles StableHLO and runs it on host memory, for frameworks that do not come through PJRT. */
#include "python/device/queues.h"

#include "runtime/executable/executable.h"
#include "runtime/host/noise.h"

#define PROGRAM "stoker.program"

typedef struct {
  stk_ref ref;
  stk_device device;
  stk_executable *executable;
} program;

static void destroy_program(stk_ref *ref) {
  stk_executable_destroy(((program *)ref)->executable);
  stk_free(ref);
}

static const stk_region *entry_of(const program *self) {
  return stk_program_graph(stk_executable_program(self->executable))->main;
}

static PyObject *compile_program(PyObject *Py_UNUSED(module), PyObject *args) {
  int device = 0;
  const unsigned char *bytecode = NULL;
  Py_ssize_t size = 0;
  if (!PyArg_ParseTuple(args, "iy#", &device, &bytecode, &size)) return NULL;
  program *self = stk_calloc(1, sizeof *self);
  if (!self) return PyErr_NoMemory();
  stk_ref_init(&self->ref, destroy_program);
  self->device.id = device;
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = stk_executable_compile(&self->device, (stk_bytes){bytecode, (size_t)size},
                                             (stk_compile_options){0}, &self->executable);
  PyEval_RestoreThread(thread);
  return stk_py_wrap(status, self, PROGRAM);
}

static PyObject *result_types(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const program *self = PyCapsule_GetPointer(capsule, PROGRAM);
  if (!self) return NULL;
  const stk_region *entry = entry_of(self);
  PyObject *list = PyList_New(entry->results.count);
  for (int i = 0; list && i < entry->results.count; i++) {
    stk_shape shape = entry->results.items[i]->shape;
    PyObject *type = Py_BuildValue("sN", stk_dtype_name(shape.dtype), stk_py_dims(shape));
    if (!type || PyList_SetItem(list, i, type) < 0) Py_CLEAR(list);
  }
  return list;
}

/* Gives the elements of a result as its buffer. */
typedef struct {
  PyObject head;
  stk_storage *storage;
  Py_ssize_t size;
} result_object;

static PyTypeObject *result_type;

static int get_result_buffer(PyObject *object, Py_buffer *view, int flags) {
  const result_object *self = (result_object *)object;
  return PyBuffer_FillInfo(view, object, stk_storage_data(self->storage), self->size, 0, flags);
}

static void free_result(PyObject *object) {
  stk_storage_release(((result_object *)object)->storage);
  PyObject_Free(object);
  Py_DECREF(result_type);
}

static PyObject *wrap_results(stk_device_buffer *const *buffers, int count) {
  PyObject *list = PyList_New(count);
  for (int i = 0; list && i < count; i++) {
    result_object *result = PyObject_New(result_object, result_type);
    if (result) result->storage = NULL;
    if (!result || PyList_SetItem(list, i, (PyObject *)result) < 0) {
      Py_CLEAR(list);
      break;
    }
    result->size = stk_shape_bytes(stk_buffer_shape(buffers[i]));
    stk_status status = stk_buffer_acquire(buffers[i], &result->storage);
    if (status) {
      Py_DECREF(list);
      return stk_py_raise(status);
    }
  }
  return list;
}

static void keep_lent(void *Py_UNUSED(owner)) {}

/* The view outlives the buffer, and no result shares memory that is borrowed. */
static stk_status lend(program *self, int index, const Py_buffer *view, stk_device_buffer **out) {
  stk_shape shape = entry_of(self)->params.items[index]->shape;
  if (view->len != stk_shape_bytes(shape))
    return stk_fail(STK_INVALID_ARGUMENT, "argument %d has %zd bytes, but the program takes %s",
                    index, view->len, stk_shape_format(shape).text);
  if (!view->len || (uintptr_t)view->buf % STK_CACHE_LINE)
    return stk_buffer_upload(&self->device, shape, view->buf, NULL, out);
  stk_storage *storage = NULL;
  STK_TRY(stk_storage_borrow(view->buf, keep_lent, NULL, &storage));
  stk_status status = stk_buffer_create(&self->device, shape, storage, out);
  stk_storage_release(storage);
  return status;
}

/* `buffers` has room for the arguments, then the results. */
static PyObject *run_on_views(program *self, const Py_buffer *views, stk_device_buffer **buffers) {
  int count = entry_of(self)->params.count;
  stk_host host = stk_interruptible_host();
  stk_call call = {
      .args = buffers, .arg_count = (size_t)count, .results = buffers + count, .host = &host};
  stk_status status = STK_OK;
  PyThreadState *thread = PyEval_SaveThread();
  for (int i = 0; !status && i < count; i++) status = lend(self, i, &views[i], &buffers[i]);
  if (!status) status = stk_executable_run(self->executable, &call);
  stk_host_finish(&host);
  PyEval_RestoreThread(thread);
  return status ? stk_py_raise_from_host(status, &host)
                : wrap_results(call.results, entry_of(self)->results.count);
}

static PyObject *run_program(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *capsule = NULL, *list = NULL;
  if (!PyArg_ParseTuple(args, "OO!", &capsule, &PyList_Type, &list)) return NULL;
  program *self = PyCapsule_GetPointer(capsule, PROGRAM);
  if (!self) return NULL;
  int count = entry_of(self)->params.count, total = count + entry_of(self)->results.count;
  if (PyList_Size(list) != count)
    return PyErr_Format(PyExc_ValueError, "the program takes %d arguments, not %zd", count,
                        PyList_Size(list));
  Py_buffer *views = stk_calloc((size_t)count, sizeof *views);
  stk_device_buffer **buffers = stk_calloc((size_t)total, sizeof(stk_device_buffer *));
  PyObject *results = NULL;
  int viewed = 0;
  if (views && buffers) {
    while (viewed < count &&
           PyObject_GetBuffer(PyList_GetItem(list, viewed), &views[viewed], PyBUF_SIMPLE) == 0)
      viewed++;
    if (viewed == count) results = run_on_views(self, views, buffers);
    for (int i = 0; i < total; i++) stk_buffer_destroy(buffers[i]);
  } else {
    PyErr_NoMemory();
  }
  for (int i = 0; i < viewed; i++) PyBuffer_Release(&views[i]);
  stk_free(buffers);
  stk_free(views);
  return results;
}

static PyObject *seed_rng(PyObject *Py_UNUSED(module), PyObject *args) {
  unsigned long long seed = 0;
  if (!PyArg_ParseTuple(args, "K", &seed)) return NULL;
  stk_seed_noise(seed);
  return Py_NewRef(Py_None);
}

int stk_py_add_programs(PyObject *module) {
  static PyMethodDef functions[] = {{"compile_program", compile_program, METH_VARARGS, NULL},
                                    {"result_types", result_types, METH_O, NULL},
                                    {"run_program", run_program, METH_VARARGS, NULL},
                                    {"seed_rng", seed_rng, METH_VARARGS, NULL},
                                    {0}};
  PyType_Slot slots[] = {
      {Py_bf_getbuffer, get_result_buffer}, {Py_tp_dealloc, free_result}, {0, NULL}};
  PyType_Spec spec = {"stoker._core.Result", sizeof(result_object), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  result_type = (PyTypeObject *)PyType_FromSpec(&spec);
  return result_type ? PyModule_AddFunctions(module, functions) : -1;
}
