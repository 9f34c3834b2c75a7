/* What the files of stoker._core share. Python sees plans, functions, settings and writers as
 * capsules. Every function here needs the GIL, and sets an exception when it fails. */
#ifndef STK_PYTHON_CORE_H
#define STK_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "data/plan/map_fn.h"

/* Raises the class of stoker.errors that matches. Consumes `status`, and returns NULL. */
PyObject *stk_py_raise(stk_status status);

#define STK_PY_DATASET "stoker.dataset"
#define STK_PY_MAP_FN "stoker.map_fn"
#define STK_PY_SETTINGS "stoker.settings"
#define STK_PY_WRITER "stoker.record_writer"

/* Raises `status` if it is a failure. Else takes over an object that starts with a stk_ref. */
PyObject *stk_py_wrap(stk_status status, void *object, const char *name);

/* A tensor borrowed from (dtype code, dims, values), as stoker._arrays.export makes it. The values
 * are a buffer, or for strings a tuple of bytes; so they stay put without the GIL. */
typedef struct {
  stk_shape shape;
  const void *values;
  int64_t dims[STK_MAX_RANK];
  Py_buffer buffer;
  stk_bytes *strings;
} stk_py_tensor;

/* Zero the tensor first, and release it whether or not this succeeds. */
bool stk_py_tensor_borrow(PyObject *exported, stk_py_tensor *out);
void stk_py_tensor_release(stk_py_tensor *tensor);

/* A NumPy array on the column's own memory; with `element` -1, of all of a uniform column. Strings
 * are copied into bytes objects, and a scalar is a NumPy scalar or bytes. */
PyObject *stk_py_array(const stk_column *column, int64_t element);

/* Whether an array that shows this element may keep its column's chunk alive. It may not once the
 * arrays that Python has kept hold much more memory than they show. */
bool stk_py_may_pin(const stk_column *column, int64_t element);

/* `array[index]` as NumPy does it, whatever a subclass says. */
PyObject *stk_py_row(PyObject *array, int64_t index);

/* A tuple of an element's tensors. `dress` is NULL, or maps a value's type (None for any other) to
 * a function that is applied to it. `*columns` starts as NULL for each block, and keeps an object
 * for the next call, which the caller releases. */
PyObject *stk_py_element(const stk_block *block, int64_t element, PyObject *dress,
                         PyObject **columns);

/* A tuple of a shape's dimensions. */
PyObject *stk_py_dims(stk_shape shape);

/* An object that has a chunk's memory as its buffer. */
PyObject *stk_py_memory(stk_chunk *chunk);

/* Borrows from a tuple of functions, or of one callback. */
bool stk_py_attachments(PyObject *tuple, stk_map_attachments *out);

/* Each file's part of the module's start. They return -1 on failure. */
int stk_py_add_arrays(PyObject *module);
int stk_py_add_jax(PyObject *module);
int stk_py_add_plans(PyObject *module);
int stk_py_add_map_functions(PyObject *module);
int stk_py_add_iterator(PyObject *module);
int stk_py_add_generator(PyObject *module);
int stk_py_add_explain(PyObject *module);
int stk_py_add_files(PyObject *module);
int stk_py_add_queues(PyObject *module);
int stk_py_add_saved_steps(PyObject *module);
int stk_py_add_profiles(PyObject *module);
int stk_py_add_programs(PyObject *module);
int stk_py_add_host_code(PyObject *module);
int stk_py_add_options(PyObject *module);

#endif
