/* Tensors to and from NumPy, through the buffer protocol, so that no NumPy headers are needed. */
#include "python/core.h"

static bool borrow_strings(PyObject *values, stk_py_tensor *out) {
  int64_t count = stk_shape_elements(out->shape);
  if (!PyTuple_Check(values) || PyTuple_Size(values) != count) {
    PyErr_SetString(PyExc_ValueError, "the strings do not fill their shape");
    return false;
  }
  out->values = out->strings = stk_calloc((size_t)count, sizeof *out->strings);
  if (!out->strings) return PyErr_NoMemory();
  for (int64_t i = 0; i < count; i++) {
    char *data = NULL;
    Py_ssize_t size = 0;
    if (PyBytes_AsStringAndSize(PyTuple_GetItem(values, i), &data, &size) < 0) return false;
    out->strings[i] = (stk_bytes){(unsigned char *)data, (size_t)size};
  }
  return true;
}

bool stk_py_tensor_borrow(PyObject *exported, stk_py_tensor *out) {
  int dtype = 0;
  PyObject *dims = NULL;
  PyObject *values = NULL;
  if (!PyArg_ParseTuple(exported, "iO!O", &dtype, &PyTuple_Type, &dims, &values)) return false;
  out->shape = (stk_shape){(stk_dtype)dtype, (int)PyTuple_Size(dims), out->dims};
  for (int i = 0; i < out->shape.rank && i < STK_MAX_RANK && !PyErr_Occurred(); i++)
    out->dims[i] = PyLong_AsLongLong(PyTuple_GetItem(dims, i));
  if (PyErr_Occurred()) return false;
  if (dtype >= 0 && dtype <= STK_STRING && stk_shape_is_valid(out->shape)) {
    if (dtype == STK_STRING) return borrow_strings(values, out);
    if (PyObject_GetBuffer(values, &out->buffer, PyBUF_SIMPLE) < 0) return false;
    out->values = out->buffer.buf;
    if (out->buffer.len == stk_shape_bytes(out->shape)) return true;
  }
  PyErr_SetString(PyExc_ValueError, "the values do not fit their type and shape");
  return false;
}

void stk_py_tensor_release(stk_py_tensor *tensor) {
  if (tensor->buffer.obj) PyBuffer_Release(&tensor->buffer);
  stk_free(tensor->strings);
}

/* The base of an array: it keeps a chunk from being recycled. */
typedef struct {
  PyObject head;
  stk_chunk *chunk;
  int64_t spare; /* its part of `spare_bytes` */
} memory_object;

static PyTypeObject *memory_type;

/* What live arrays keep of chunks beyond their own values. A loop that drops its elements stays
 * below the limit, and so never pays for a copy. */
enum { MOST_SPARE_BYTES = 16 << 20 };
static int64_t spare_bytes;

static int64_t spare_of(const stk_column *column, int64_t element) {
  int64_t used = stk_column_bytes(column, element, 1), capacity = column->chunk->capacity;
  return !column->rank || column->chunk->served_again || 2 * used >= capacity ? 0 : capacity - used;
}

bool stk_py_may_pin(const stk_column *column, int64_t element) {
  int64_t spare = spare_of(column, element);
  return !spare || spare_bytes + spare <= MOST_SPARE_BYTES;
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
  stk_chunk *chunk = ((memory_object *)self)->chunk;
  return PyBuffer_FillInfo(view, self, chunk->data, chunk->capacity, chunk->served_again, flags);
}

static void free_memory(PyObject *self) {
  spare_bytes -= ((memory_object *)self)->spare;
  stk_release(((memory_object *)self)->chunk);
  PyObject_Free(self);
  Py_DECREF(memory_type);
}

/* NumPy is imported at first use: the PJRT plugin is this same module, and does without. */
static PyObject *ndarray;
static PyObject *numpy_dtypes[STK_DTYPE_COUNT];

static PyObject *numpy_dtype(stk_dtype dtype) {
  if (numpy_dtypes[dtype]) return numpy_dtypes[dtype];
  PyObject *numpy = PyImport_ImportModule("numpy");
  if (numpy && !ndarray) ndarray = PyObject_GetAttrString(numpy, "ndarray");
  PyObject *types = numpy && ndarray ? PyImport_ImportModule("stoker.dtypes") : NULL;
  PyObject *type = types
                       ? PyObject_CallMethod(types, "as_dtype", "s",
                                             dtype == STK_STRING ? "string" : stk_dtype_name(dtype))
                       : NULL;
  if (type) numpy_dtypes[dtype] = PyObject_GetAttrString(type, "dtype");
  Py_XDECREF(type);
  Py_XDECREF(types);
  Py_XDECREF(numpy);
  return numpy_dtypes[dtype];
}

PyObject *stk_py_dims(stk_shape shape) {
  PyObject *tuple = PyTuple_New(shape.rank);
  for (int i = 0; tuple && i < shape.rank; i++) {
    PyObject *size = PyLong_FromLongLong(shape.dims[i]);
    if (!size || PyTuple_SetItem(tuple, i, size) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *bytes_object(stk_bytes string) {
  return PyBytes_FromStringAndSize((const char *)string.data, (Py_ssize_t)string.size);
}

static PyObject *string_array(const stk_bytes *strings, stk_shape shape) {
  long long count = stk_shape_elements(shape);
  PyObject *flat = PyObject_CallFunction(ndarray, "(L)O", count, numpy_dtypes[STK_STRING]);
  for (int64_t i = 0; flat && i < count; i++) {
    PyObject *string = bytes_object(strings[i]);
    if (!string || PySequence_SetItem(flat, i, string) < 0) Py_CLEAR(flat);
    Py_XDECREF(string);
  }
  if (!flat || shape.rank == 1) return flat;
  PyObject *array = PyObject_CallMethod(flat, "reshape", "(N)", stk_py_dims(shape));
  Py_DECREF(flat);
  return array;
}

PyObject *stk_py_memory(stk_chunk *chunk) {
  memory_object *memory = PyObject_New(memory_object, memory_type);
  if (!memory) return NULL;
  memory->chunk = stk_retain(chunk);
  memory->spare = 0;
  return (PyObject *)memory;
}

static PyObject *numeric_array(stk_chunk *chunk, const char *data, stk_shape shape, int64_t spare) {
  PyObject *memory = stk_py_memory(chunk);
  if (!memory) return NULL;
  spare_bytes += ((memory_object *)memory)->spare = spare;
  Py_ssize_t offset = (Py_ssize_t)((uintptr_t)data - (uintptr_t)chunk->data);
  PyObject *array = PyObject_CallFunction(ndarray, "NOOn", stk_py_dims(shape),
                                          numpy_dtypes[shape.dtype], memory, offset);
  Py_DECREF(memory);
  return array;
}

PyObject *stk_py_array(const stk_column *column, int64_t element) {
  if (!numpy_dtype(column->dtype)) return NULL;
  int64_t first = element < 0 ? 0 : element;
  stk_shape shape = stk_column_shape(column, first);
  const void *data = stk_column_at(column, first);
  if (shape.dtype == STK_STRING && !shape.rank && element >= 0)
    return bytes_object(*(const stk_bytes *)data);
  bool scalar = !shape.rank && element >= 0;
  int64_t dims[STK_ELEMENT_RANK + 1] = {scalar ? 1 : column->count};
  if (element < 0 || scalar) {
    memcpy(dims + 1, shape.dims, (size_t)shape.rank * sizeof *dims);
    shape = (stk_shape){shape.dtype, shape.rank + 1, dims};
  }
  if (shape.dtype == STK_STRING) return string_array(data, shape);
  PyObject *array = numeric_array(column->chunk, data, shape, spare_of(column, first));
  if (!array || !scalar) return array;
  PyObject *value = PySequence_GetItem(array, 0);
  Py_DECREF(array);
  return value;
}

PyObject *stk_py_row(PyObject *array, int64_t index) {
  return ((ssizeargfunc)PyType_GetSlot((PyTypeObject *)ndarray, Py_sq_item))(array, index);
}

int stk_py_add_arrays(PyObject *module) {
  PyType_Slot slots[] = {{Py_bf_getbuffer, get_buffer}, {Py_tp_dealloc, free_memory}, {0, NULL}};
  PyType_Spec spec = {"stoker._core.Memory", sizeof(memory_object), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  memory_type = (PyTypeObject *)PyType_FromSpec(&spec);
  return memory_type ? PyModule_AddType(module, memory_type) : -1;
}
