/* _core.Iterator(dataset, dress=None, state=None, trial=False): yields each element as a flat tuple
 * of NumPy values. `dress` maps the type of a value to a function that is applied to it. A trial
 * does not count as an iteration. */
#include "python/core.h"

#include "data/columns/random.h"
#include "data/iterator/iterator.h"
#include "data/iterator/joined_states.h"
#include "io/crc32c.h"
#include "io/records/record_writer.h"
#include "python/device/queues.h"
#include "runtime/queues/infeed.h"

enum { SIGNAL_CHECK_US = 20000 };

typedef struct {
  PyObject head;
  stk_iterator *iterator;
  PyThread_type_lock lock; /* Python threads may share an iterator */
  PyObject *columns;       /* stk_py_element's, for the current block */
  PyObject *dress;         /* or NULL */
  stk_dataset *dataset;    /* the iterator keeps it alive */
} iterator_object;

static stk_status start(stk_dataset *dataset, stk_bytes state, bool trial, stk_iterator **out) {
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = state.data
                          ? stk_iterator_restore(dataset, state, stk_shared_pool(), out)
                          : stk_iterator_create(dataset, trial ? STK_TRIAL : STK_NEXT_ITERATION,
                                                stk_shared_pool(), out);
  PyEval_RestoreThread(thread);
  return status;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
  PyObject *capsule = NULL;
  PyObject *dress = Py_None;
  const unsigned char *state = NULL;
  Py_ssize_t size = 0;
  int trial = 0;
  if (!PyArg_ParseTuple(args, "O|Oz#p", &capsule, &dress, &state, &size, &trial)) return NULL;
  stk_dataset *dataset = PyCapsule_GetPointer(capsule, STK_PY_DATASET);
  iterator_object *self = dataset ? (iterator_object *)PyType_GenericAlloc(type, 0) : NULL;
  if (!self) return NULL;
  self->dress = dress == Py_None ? NULL : Py_NewRef(dress);
  self->dataset = dataset;
  self->lock = PyThread_allocate_lock();
  stk_status status = self->lock
                          ? start(dataset, (stk_bytes){state, (size_t)size}, trial, &self->iterator)
                          : stk_out_of_memory();
  if (!status) return &self->head;
  Py_DECREF(self);
  return stk_py_raise(status);
}

static void destroy(PyObject *object) {
  iterator_object *self = (iterator_object *)object;
  PyTypeObject *type = Py_TYPE(object);
  PyThreadState *thread = PyEval_SaveThread();
  stk_iterator_destroy(self->iterator);
  PyEval_RestoreThread(thread);
  if (self->lock) PyThread_free_lock(self->lock);
  Py_XDECREF(self->columns);
  Py_XDECREF(self->dress);
  PyObject_Free(object);
  Py_DECREF(type);
}

static bool try_lock(iterator_object *self, int64_t timeout_us) {
  return PyThread_acquire_lock_timed(self->lock, timeout_us, 0) == PY_LOCK_ACQUIRED;
}

static bool try_element(iterator_object *self, int64_t timeout_us) {
  return stk_iterator_wait(self->iterator, timeout_us * 1000);
}

/* Waits without the GIL. Returns false if a signal's handler raised. */
static bool await(iterator_object *self, bool (*attempt)(iterator_object *, int64_t timeout_us)) {
  for (bool done = attempt(self, 0); !done;) {
    if (PyErr_CheckSignals() < 0) return false;
    PyThreadState *thread = PyEval_SaveThread();
    done = attempt(self, SIGNAL_CHECK_US);
    PyEval_RestoreThread(thread);
  }
  return true;
}

/* After a fork, the thread that holds the lock may be gone. */
static bool lock(iterator_object *self) {
  if (try_lock(self, 0)) return true;
  stk_status status = stk_iterator_check_process(self->iterator);
  if (status) stk_py_raise(status);
  return !status && await(self, try_lock);
}

static PyObject *next_locked(iterator_object *self) {
  if (!await(self, try_element)) return NULL;
  stk_element element;
  stk_status status = stk_iterator_next(self->iterator, &element);
  if (!element.index) Py_CLEAR(self->columns);
  if (status) return stk_py_raise(status);
  if (!element.block) return NULL;
  return stk_py_element(element.block, element.index, self->dress, &self->columns);
}

static PyObject *next(PyObject *object) {
  iterator_object *self = (iterator_object *)object;
  if (!lock(self)) return NULL;
  PyObject *element = next_locked(self);
  PyThread_release_lock(self->lock);
  return element;
}

static PyObject *get_state(PyObject *object, PyObject *Py_UNUSED(args)) {
  iterator_object *self = (iterator_object *)object;
  if (!lock(self)) return NULL;
  stk_chunk *state = NULL;
  int64_t size = 0;
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = stk_iterator_save(self->iterator, &state, &size);
  PyEval_RestoreThread(thread);
  PyThread_release_lock(self->lock);
  PyObject *bytes = status ? stk_py_raise(status) : PyBytes_FromStringAndSize(state->data, size);
  stk_release(state);
  return bytes;
}

static bool is_shard_and_records(const stk_block *block) {
  bool fits = block->width > 0;
  for (int i = 0; fits && i < block->width; i++)
    fits = !block->columns[i].rank && block->columns[i].dtype == (i ? STK_STRING : STK_I64);
  return fits;
}

static int64_t shard_of(stk_element element) {
  return *(const int64_t *)stk_column_at(element.block->columns, element.index);
}

/* Writes an element, and those after it in its block that go to the same shard. */
static stk_status write_run(stk_iterator *iterator, stk_element at, stk_record_writer *writer,
                            int64_t *count) {
  for (int64_t shard = shard_of(at);;) {
    for (int i = 1; i < at.block->width; i++)
      STK_TRY(stk_record_writer_add(
          writer, *(const stk_bytes *)stk_column_at(&at.block->columns[i], at.index)));
    ++*count;
    if (++at.index == at.block->count || shard_of(at) != shard) return STK_OK;
    STK_TRY(stk_iterator_next(iterator, &at));
  }
}

static PyObject *write_locked(iterator_object *self, PyObject *writer_of) {
  for (int64_t count = 0; PyErr_CheckSignals() == 0 && await(self, try_element);) {
    stk_element element;
    stk_status status = stk_iterator_next(self->iterator, &element);
    if (status) return stk_py_raise(status);
    if (!element.block) return PyLong_FromLongLong(count);
    if (!is_shard_and_records(element.block))
      return PyErr_Format(PyExc_TypeError, "an element must be an int64 and strings");
    PyObject *capsule = PyObject_CallFunction(writer_of, "L", (long long)shard_of(element));
    stk_record_writer *writer = capsule ? PyCapsule_GetPointer(capsule, STK_PY_WRITER) : NULL;
    PyThreadState *thread = PyEval_SaveThread();
    if (writer) status = write_run(self->iterator, element, writer, &count);
    PyEval_RestoreThread(thread);
    Py_XDECREF(capsule);
    if (!writer || status) return status ? stk_py_raise(status) : NULL;
  }
  return NULL;
}

/* Of elements that are a shard's number and records, which go to `writer_of(shard)`. Returns how
 * many there were. */
static PyObject *write_records(PyObject *object, PyObject *writer_of) {
  iterator_object *self = (iterator_object *)object;
  if (!lock(self)) return NULL;
  PyObject *count = write_locked(self, writer_of);
  PyThread_release_lock(self->lock);
  return count;
}

/* Those that are one int64 or one string. */
static PyObject *small_settings(const stk_settings *settings) {
  const stk_bytes *names = stk_column_at(&settings->columns[0], 0);
  PyObject *dict = PyDict_New();
  for (int i = 1; dict && i < settings->width; i++) {
    const stk_column *column = &settings->columns[i];
    if (column->rank || (column->dtype != STK_I64 && column->dtype != STK_STRING)) continue;
    PyObject *name =
        PyUnicode_FromStringAndSize((const char *)names[i - 1].data, (Py_ssize_t)names[i - 1].size);
    PyObject *value = name ? stk_py_array(column, 0) : NULL;
    if (!value || PyDict_SetItem(dict, name, value) < 0) Py_CLEAR(dict);
    Py_XDECREF(name);
    Py_XDECREF(value);
  }
  return dict;
}

static PyObject *describe(iterator_object *self, const stk_dataset *dataset) {
  PyObject *inputs = PyTuple_New(dataset->input_count);
  for (int i = 0; inputs && i < dataset->input_count; i++) {
    PyObject *input = describe(self, dataset->inputs[i]);
    if (!input || PyTuple_SetItem(inputs, i, input) < 0) Py_CLEAR(inputs);
  }
  if (!inputs) return NULL;
  PyThreadState *thread = PyEval_SaveThread();
  stk_stage_counters at = stk_iterator_counters(self->iterator, dataset);
  PyEval_RestoreThread(thread);
  return Py_BuildValue("NsN(LLLLLLL)N", PyLong_FromVoidPtr((void *)dataset), dataset->kind->name,
                       small_settings(dataset->settings), (long long)at.elements,
                       (long long)at.bytes, (long long)at.failures, (long long)at.ignored,
                       (long long)at.drive_ns, (long long)at.job_ns, (long long)at.waiting_ns,
                       inputs);
}

static PyObject *report(PyObject *object, PyObject *Py_UNUSED(args)) {
  iterator_object *self = (iterator_object *)object;
  if (!lock(self)) return NULL;
  PyObject *plan = describe(self, self->dataset);
  PyThread_release_lock(self->lock);
  return plan ? Py_BuildValue("iLN", stk_iterator_threads(self->iterator),
                              (long long)stk_iterator_waited_ns(self->iterator), plan)
              : NULL;
}

static stk_status digest_next(stk_infeed *infeed, stk_host *host, uint64_t *digest) {
  stk_feed_tensor *tensors = stk_calloc((size_t)stk_infeed_width(infeed), sizeof *tensors);
  stk_ref *owner = NULL;
  stk_status status =
      tensors ? stk_infeed_peek(infeed, host, tensors, &owner) : stk_out_of_memory();
  for (int i = 0; owner && i < stk_infeed_width(infeed); i++)
    *digest = stk_random_bits(
        *digest, stk_crc32c(tensors[i].data, (size_t)stk_shape_bytes(tensors[i].shape)));
  stk_release(owner);
  stk_free(tensors);
  return status;
}

/* Stands for the next element of the infeed with this number, which keeps it. */
static PyObject *infeed_digest(PyObject *Py_UNUSED(module), PyObject *args) {
  int number = 0;
  if (!PyArg_ParseTuple(args, "i", &number)) return NULL;
  stk_host host = stk_interruptible_host();
  stk_queue *queue = NULL;
  uint64_t digest = 0;
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = stk_queue_find(STK_INFEED, number, &queue);
  if (!status) status = digest_next((stk_infeed *)queue, &host, &digest);
  stk_release(queue);
  PyEval_RestoreThread(thread);
  return status ? stk_py_raise_from_host(status, &host) : PyLong_FromUnsignedLongLong(digest);
}

static PyObject *join_states(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *tuple = NULL;
  if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &tuple)) return NULL;
  Py_ssize_t count = PyTuple_Size(tuple), parsed = 0, length = 0;
  stk_bytes *states = stk_calloc((size_t)count, sizeof *states);
  if (!states) return PyErr_NoMemory();
  while (parsed < count &&
         PyArg_Parse(PyTuple_GetItem(tuple, parsed), "y#", &states[parsed].data, &length))
    states[parsed++].size = (size_t)length;
  stk_chunk *joined = NULL;
  int64_t size = 0;
  stk_status status = parsed == count ? stk_states_join(states, count, &joined, &size) : STK_OK;
  PyObject *bytes = joined ? PyBytes_FromStringAndSize(joined->data, size) : NULL;
  stk_release(joined);
  stk_free(states);
  return status ? stk_py_raise(status) : bytes;
}

int stk_py_add_iterator(PyObject *module) {
  static PyMethodDef functions[] = {{"infeed_digest", infeed_digest, METH_VARARGS, NULL},
                                    {"join_states", join_states, METH_VARARGS, NULL},
                                    {0}};
  if (PyModule_AddFunctions(module, functions) < 0) return -1;
  static PyMethodDef methods[] = {{"get_state", get_state, METH_NOARGS, NULL},
                                  {"report", report, METH_NOARGS, NULL},
                                  {"write_records", write_records, METH_O, NULL},
                                  {0}};
  PyType_Slot slots[] = {
      {Py_tp_new, create},    {Py_tp_dealloc, destroy}, {Py_tp_iter, PyObject_SelfIter},
      {Py_tp_iternext, next}, {Py_tp_methods, methods}, {0, NULL}};
  PyType_Spec spec = {"stoker._core.Iterator", sizeof(iterator_object), 0, Py_TPFLAGS_DEFAULT,
                      slots};
  PyObject *type = PyType_FromSpec(&spec);
  int result = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
  Py_XDECREF(type);
  return result;
}
