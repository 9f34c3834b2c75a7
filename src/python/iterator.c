/* _core.Iterator(dataset): yields each element as a flat tuple of NumPy values. */
#include "python/core.h"

#include "data/iterator.h"

enum { SIGNAL_CHECK_US = 20000 };

typedef struct {
  PyObject head;
  stk_iterator *iterator;
  PyThread_type_lock lock; /* Python threads may share an iterator */
  /* For the current block, an array of each column that is uniform: a row of one is several times
   * cheaper to make than an array. */
  PyObject *columns;
} iterator_object;

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
  PyObject *capsule = NULL;
  if (!PyArg_ParseTuple(args, "O", &capsule)) return NULL;
  stk_dataset *dataset = PyCapsule_GetPointer(capsule, STK_PY_DATASET);
  iterator_object *self = dataset ? (iterator_object *)PyType_GenericAlloc(type, 0) : NULL;
  if (!self) return NULL;
  self->lock = PyThread_allocate_lock();
  stk_status status = self->lock ? stk_iterator_create(dataset, stk_dataset_draw_epoch(dataset),
                                                       stk_shared_pool(), &self->iterator)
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

static PyObject *whole_columns(const stk_block *block) {
  PyObject *tuple = PyTuple_New(block->width);
  for (int i = 0; tuple && i < block->width; i++) {
    const stk_column *column = &block->columns[i];
    bool worthwhile = block->count > 1 && !column->extents && column->dtype != STK_STRING;
    PyObject *array = worthwhile ? stk_py_array(column, -1) : Py_NewRef(Py_None);
    if (!array || PyTuple_SetItem(tuple, i, array) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *next_locked(iterator_object *self) {
  if (!await(self, try_element)) return NULL;
  stk_element element;
  stk_status status = stk_iterator_next(self->iterator, &element);
  if (!element.index) Py_CLEAR(self->columns);
  if (status) return stk_py_raise(status);
  if (!element.block) return NULL;
  if (!self->columns) self->columns = whole_columns(element.block);
  PyObject *tuple = self->columns ? PyTuple_New(element.block->width) : NULL;
  for (int i = 0; tuple && i < element.block->width; i++) {
    PyObject *whole = PyTuple_GetItem(self->columns, i);
    PyObject *value = whole == Py_None ? stk_py_array(&element.block->columns[i], element.index)
                                       : PySequence_GetItem(whole, element.index);
    if (!value || PyTuple_SetItem(tuple, i, value) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *next(PyObject *object) {
  iterator_object *self = (iterator_object *)object;
  if (!await(self, try_lock)) return NULL;
  PyObject *element = next_locked(self);
  PyThread_release_lock(self->lock);
  return element;
}

int stk_py_add_iterator(PyObject *module) {
  PyType_Slot slots[] = {{Py_tp_new, create},
                         {Py_tp_dealloc, destroy},
                         {Py_tp_iter, PyObject_SelfIter},
                         {Py_tp_iternext, next},
                         {0, NULL}};
  PyType_Spec spec = {"stoker._core.Iterator", sizeof(iterator_object), 0, Py_TPFLAGS_DEFAULT,
                      slots};
  PyObject *type = PyType_FromSpec(&spec);
  int result = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
  Py_XDECREF(type);
  return result;
}
