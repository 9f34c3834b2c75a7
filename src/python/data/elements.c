/* A block's elements as tuples of NumPy values. An array shows the block's own memory where that
 * is safe and cheap, and is a copy elsewhere. */
#include "python/core.h"

/* A write to one tensor must not show in another, as it would for `lambda x: (x, x[1:])`. */
static bool is_shared(const stk_block *block, int index) {
  const stk_chunk *chunk = block->columns[index].chunk;
  for (int i = 0; i < block->width && !chunk->served_again; i++)
    if (i != index && block->columns[i].chunk == chunk) return true;
  return false;
}

static bool may_show(const stk_block *block, int index, int64_t element) {
  const stk_column *column = &block->columns[index];
  if (!column->rank || column->dtype == STK_STRING) return true; /* these are copied anyway */
  return !is_shared(block, index) && stk_py_may_pin(column, element);
}

/* Takes over the value, which may be NULL. */
static PyObject *dressed(PyObject *dress, PyObject *value) {
  if (!value || !dress) return value;
  PyObject *function = PyDict_GetItem(dress, (PyObject *)Py_TYPE(value));
  if (!function) function = PyDict_GetItem(dress, Py_None);
  PyObject *result = PyObject_CallFunctionObjArgs(function, value, NULL);
  Py_DECREF(value);
  return result;
}

/* An array of each column that is uniform, and None for the others. A row of one is several times
 * cheaper to make than an array. */
static PyObject *whole_columns(const stk_block *block, PyObject *dress) {
  PyObject *tuple = PyTuple_New(block->width);
  for (int i = 0; tuple && i < block->width; i++) {
    const stk_column *column = &block->columns[i];
    bool worthwhile = block->count > 1 && !column->extents && column->dtype != STK_STRING &&
                      may_show(block, i, 0);
    PyObject *array = worthwhile ? dressed(dress, stk_py_array(column, -1)) : Py_NewRef(Py_None);
    if (!array || PyTuple_SetItem(tuple, i, array) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *component(const stk_block *block, int index, int64_t element) {
  bool shown = may_show(block, index, element);
  PyObject *array = stk_py_array(&block->columns[index], element);
  if (!array || shown) return array;
  PyObject *copy = PyObject_CallMethod(array, "copy", NULL);
  Py_DECREF(array);
  return copy;
}

PyObject *stk_py_element(const stk_block *block, int64_t element, PyObject *dress,
                         PyObject **columns) {
  if (!*columns) *columns = whole_columns(block, dress);
  PyObject *tuple = *columns ? PyTuple_New(block->width) : NULL;
  for (int i = 0; tuple && i < block->width; i++) {
    PyObject *whole = PyTuple_GetItem(*columns, i);
    PyObject *value = whole == Py_None ? component(block, i, element) : stk_py_row(whole, element);
    if (whole == Py_None || !block->columns[i].rank) value = dressed(dress, value);
    if (!value || PyTuple_SetItem(tuple, i, value) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}
