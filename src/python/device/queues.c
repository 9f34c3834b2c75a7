/* Infeed and outfeed queues. Every call that may wait does so without the GIL. */
#include "python/device/queues.h"

#include "base/util.h"
#include "data/feed_source.h"
#include "runtime/queues/outfeed.h"

#define INFEED "stoker.infeed"
#define OUTFEED "stoker.outfeed"

static void close_queue(PyObject *capsule) {
  stk_queue *queue = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
  PyThreadState *thread = PyEval_SaveThread();
  stk_queue_close(queue);
  PyEval_RestoreThread(thread);
}

static PyObject *wrap(stk_status status, void *queue, const char *name) {
  PyObject *capsule = status ? stk_py_raise(status) : PyCapsule_New(queue, name, close_queue);
  if (!capsule) stk_queue_close(queue);
  return capsule;
}

static int as_infeed(PyObject *capsule, stk_infeed **out) {
  return (*out = PyCapsule_GetPointer(capsule, INFEED)) != NULL;
}

static PyObject *queue_number(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const stk_queue *queue =
      PyCapsule_GetPointer(capsule, PyCapsule_IsValid(capsule, INFEED) ? INFEED : OUTFEED);
  return queue ? PyLong_FromLong(queue->number) : NULL;
}

static PyObject *make_infeed(PyObject *Py_UNUSED(module), PyObject *args) {
  unsigned short width = 0;
  if (!PyArg_ParseTuple(args, "H", &width)) return NULL;
  stk_infeed *infeed = NULL;
  stk_status status = stk_infeed_create(width, &infeed);
  return wrap(status, infeed, INFEED);
}

/* `making` is how it went to make the source. */
static PyObject *restart(stk_infeed *infeed, stk_status making, stk_feed_source *source) {
  if (making) return stk_py_raise(making);
  stk_host host = stk_interruptible_host();
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = stk_infeed_restart(infeed, source, &host);
  PyEval_RestoreThread(thread);
  return status ? stk_py_raise_from_host(status, &host) : Py_NewRef(Py_None);
}

static PyObject *infeed_start(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_infeed *infeed = NULL;
  PyObject *plan = NULL;
  stk_feed_request request = {0};
  long long bytes = 0;
  Py_ssize_t state_size = 0;
  if (!PyArg_ParseTuple(args, "O&OiiLz#", as_infeed, &infeed, &plan, &request.device.id,
                        &request.depth, &bytes, &request.state.data, &state_size))
    return NULL;
  request.dataset = PyCapsule_GetPointer(plan, STK_PY_DATASET);
  if (!request.dataset) return NULL;
  request.element_bytes = bytes;
  request.state.size = (size_t)state_size;
  stk_feed_source *source = NULL;
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = stk_dataset_source_create(&request, stk_infeed_width(infeed), &source);
  bool fits = stk_feed_fits_budget(&request);
  PyEval_RestoreThread(thread);
  PyObject *done = restart(infeed, status, source);
  Py_XDECREF(done);
  return done ? PyBool_FromLong(fits) : NULL;
}

static PyObject *infeed_start_constant(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_infeed *infeed = NULL;
  PyObject *element = NULL;
  long long count = 0;
  if (!PyArg_ParseTuple(args, "O&O!L", as_infeed, &infeed, &PyTuple_Type, &element, &count))
    return NULL;
  int width = count ? stk_infeed_width(infeed) : 0;
  stk_py_tensor *borrowed = stk_calloc((size_t)width, sizeof *borrowed);
  stk_feed_tensor *tensors = stk_calloc((size_t)width, sizeof *tensors);
  if (!borrowed || !tensors) PyErr_NoMemory();
  for (int i = 0; borrowed && tensors && i < width && !PyErr_Occurred(); i++) {
    PyObject *exported = PyTuple_GetItem(element, i);
    if (exported && stk_py_tensor_borrow(exported, &borrowed[i]))
      tensors[i] = (stk_feed_tensor){borrowed[i].shape, borrowed[i].values};
  }
  PyObject *result = NULL;
  if (!PyErr_Occurred()) {
    stk_feed_source *source = NULL;
    stk_status status = stk_constant_source_create(tensors, width, count, &source);
    result = restart(infeed, status, source);
  }
  for (int i = 0; borrowed && i < width; i++) stk_py_tensor_release(&borrowed[i]);
  stk_free(borrowed);
  stk_free(tensors);
  return result;
}

static PyObject *infeed_stop(PyObject *Py_UNUSED(module), PyObject *capsule) {
  stk_infeed *infeed = NULL;
  return as_infeed(capsule, &infeed) ? restart(infeed, STK_OK, NULL) : NULL;
}

static PyObject *shapes_of(const stk_feed_tensor *tensors, int width) {
  PyObject *shapes = PyTuple_New(width);
  for (int i = 0; shapes && i < width; i++) {
    PyObject *dims = stk_py_dims(tensors[i].shape);
    if (!dims || PyTuple_SetItem(shapes, i, dims) < 0) Py_CLEAR(shapes);
  }
  return shapes;
}

static PyObject *infeed_peek(PyObject *Py_UNUSED(module), PyObject *capsule) {
  stk_infeed *infeed = NULL;
  if (!as_infeed(capsule, &infeed)) return NULL;
  stk_feed_tensor *tensors = stk_calloc((size_t)stk_infeed_width(infeed), sizeof *tensors);
  if (!tensors) return PyErr_NoMemory();
  stk_host host = stk_interruptible_host();
  stk_ref *owner = NULL;
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = stk_infeed_peek(infeed, &host, tensors, &owner);
  PyEval_RestoreThread(thread);
  PyObject *result = status  ? stk_py_raise_from_host(status, &host)
                     : owner ? shapes_of(tensors, stk_infeed_width(infeed))
                             : Py_NewRef(Py_None);
  stk_release(owner);
  stk_free(tensors);
  return result;
}

static PyObject *infeed_state(PyObject *Py_UNUSED(module), PyObject *capsule) {
  stk_infeed *infeed = NULL;
  if (!as_infeed(capsule, &infeed)) return NULL;
  stk_host host = stk_interruptible_host();
  stk_chunk *state = NULL;
  int64_t size = 0;
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = stk_infeed_save(infeed, &host, &state, &size);
  PyEval_RestoreThread(thread);
  if (status) return stk_py_raise_from_host(status, &host);
  PyObject *bytes = PyBytes_FromStringAndSize(state->data, size);
  stk_release(state);
  return bytes;
}

static PyObject *infeed_pause(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_infeed *infeed = NULL;
  int paused = 0;
  if (!PyArg_ParseTuple(args, "O&p", as_infeed, &infeed, &paused)) return NULL;
  stk_infeed_pause(infeed, paused);
  Py_RETURN_NONE;
}

static PyObject *infeed_counters(PyObject *Py_UNUSED(module), PyObject *capsule) {
  stk_infeed *infeed = NULL;
  if (!as_infeed(capsule, &infeed)) return NULL;
  stk_infeed_counters counters = stk_infeed_read_counters(infeed);
  return Py_BuildValue("LL", (long long)counters.taken, (long long)counters.waiting_ns);
}

static PyObject *infeed_discard(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_infeed *infeed = NULL;
  long long count = 0;
  int copy = 0;
  if (!PyArg_ParseTuple(args, "O&Lp", as_infeed, &infeed, &count, &copy)) return NULL;
  stk_host host = stk_interruptible_host();
  int64_t bytes = 0;
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = stk_infeed_discard(infeed, &host, count, copy, &bytes);
  PyEval_RestoreThread(thread);
  return status ? stk_py_raise_from_host(status, &host) : PyLong_FromLongLong(bytes);
}

static PyObject *make_outfeed(PyObject *Py_UNUSED(module), PyObject *args) {
  int mode = 0;
  PyObject *sizes = NULL;
  if (!PyArg_ParseTuple(args, "iO!", &mode, &PyTuple_Type, &sizes)) return NULL;
  int width = (int)PyTuple_Size(sizes);
  int64_t *bytes = stk_calloc((size_t)width, sizeof *bytes);
  if (!bytes) return PyErr_NoMemory();
  for (int i = 0; i < width && !PyErr_Occurred(); i++)
    bytes[i] = (int64_t)PyLong_AsSize_t(PyTuple_GetItem(sizes, i));
  PyObject *result = NULL;
  if (!PyErr_Occurred()) {
    stk_outfeed *outfeed = NULL;
    stk_status status = stk_outfeed_create((stk_outfeed_mode)mode, bytes, width, &outfeed);
    result = wrap(status, outfeed, OUTFEED);
  }
  stk_free(bytes);
  return result;
}

static PyObject *buffers_of(stk_chunk *const *columns, int width) {
  PyObject *buffers = PyTuple_New(width);
  for (int i = 0; buffers && i < width; i++) {
    PyObject *buffer = stk_py_memory(columns[i]);
    if (!buffer || PyTuple_SetItem(buffers, i, buffer) < 0) Py_CLEAR(buffers);
  }
  return buffers;
}

static PyObject *outfeed_drain(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *capsule = NULL;
  int wait = 0;
  if (!PyArg_ParseTuple(args, "Op", &capsule, &wait)) return NULL;
  stk_outfeed *outfeed = PyCapsule_GetPointer(capsule, OUTFEED);
  if (!outfeed) return NULL;
  int width = stk_outfeed_width(outfeed);
  stk_chunk **columns = (stk_chunk **)stk_calloc((size_t)width, sizeof(stk_chunk *));
  if (!columns) return PyErr_NoMemory();
  stk_host host = stk_interruptible_host();
  int64_t count = 0;
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = stk_outfeed_drain(outfeed, wait, &host, columns, &count);
  PyEval_RestoreThread(thread);
  PyObject *result =
      status ? stk_py_raise_from_host(status, &host)
             : Py_BuildValue("LN", (long long)count, buffers_of(columns, count ? width : 0));
  for (int i = 0; i < width; i++) stk_release(columns[i]);
  stk_free((void *)columns);
  return result;
}

int stk_py_add_queues(PyObject *module) {
  static PyMethodDef functions[] = {
      {"queue_number", queue_number, METH_O, NULL},
      {"infeed", make_infeed, METH_VARARGS, NULL},
      {"infeed_start", infeed_start, METH_VARARGS, NULL},
      {"infeed_start_constant", infeed_start_constant, METH_VARARGS, NULL},
      {"infeed_stop", infeed_stop, METH_O, NULL},
      {"infeed_peek", infeed_peek, METH_O, NULL},
      {"infeed_state", infeed_state, METH_O, NULL},
      {"infeed_pause", infeed_pause, METH_VARARGS, NULL},
      {"infeed_counters", infeed_counters, METH_O, NULL},
      {"infeed_discard", infeed_discard, METH_VARARGS, NULL},
      {"outfeed", make_outfeed, METH_VARARGS, NULL},
      {"outfeed_drain", outfeed_drain, METH_VARARGS, NULL},
      {0}};
  stk_py_watch_interrupts();
  return PyModule_AddFunctions(module, functions);
}
