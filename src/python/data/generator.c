/* Python's generators as a stk_generator. The function that is wrapped takes the tensors of an
 * interleave's argument, and returns an iterator over elements: each a tuple of exported tensors,
 * or for a failure a list of its code and its message. */
#include "python/core.h"

#include "data/iterator/stage.h"
#include "data/stages/sources/generator.h"

/* A reference that a thread without the GIL can give up, for Python to drop later. */
typedef struct held {
  PyObject *object;
  struct held *next;
} held;

static _Atomic(held *) given_up;
static atomic_bool exiting;

static int drop_given_up(void *Py_UNUSED(context)) {
  for (held *at = atomic_exchange(&given_up, NULL), *next = NULL; at; at = next) {
    next = at->next;
    Py_DECREF(at->object);
    stk_free(at);
  }
  return 0;
}

static void give_up(void *reference) {
  held *added = reference;
  held *first = given_up;
  do added->next = first;
  while (!atomic_compare_exchange_weak(&given_up, &first, added));
  if (!first && !exiting) Py_AddPendingCall(drop_given_up, NULL);
}

/* Takes over the reference. */
static held *hold(PyObject *object) {
  held *made = object ? stk_malloc(sizeof *made) : NULL;
  if (made) made->object = object;
  if (object && !made) {
    Py_DECREF(object);
    PyErr_NoMemory();
  }
  return made;
}

typedef struct {
  stk_generator generator;
  held *function;
} python_generator;

static PyObject *start_pass(PyObject *function, const stk_block *argument) {
  PyObject *tensors = PyTuple_New(argument ? argument->width : 0);
  for (int i = 0; tensors && argument && i < argument->width; i++) {
    PyObject *value = stk_py_array(&argument->columns[i], 0);
    if (!value || PyTuple_SetItem(tensors, i, value) < 0) Py_CLEAR(tensors);
  }
  PyObject *iterator = tensors ? PyObject_CallObject(function, tensors) : NULL;
  Py_XDECREF(tensors);
  return iterator;
}

static stk_status python_failed(void) {
  PyErr_WriteUnraisable(NULL);
  return stk_fail(STK_INTERNAL, "from_generator: Python could not hand over an element");
}

static stk_status copy_tensor(PyObject *exported, stk_column *column, stk_py_tensor *tensor) {
  if (!stk_py_tensor_borrow(exported, tensor)) return python_failed();
  void *values = NULL;
  STK_TRY(stk_column_extend(column, tensor->shape, 1, &values));
  if (column->stride) memcpy(values, tensor->values, (size_t)column->stride);
  return STK_OK;
}

static stk_status copy_tensors(PyObject *element, stk_block *block) {
  bool has_strings = false;
  for (int i = 0; i < block->width; i++) {
    stk_py_tensor tensor = {0};
    stk_status status = copy_tensor(PyTuple_GetItem(element, i), &block->columns[i], &tensor);
    stk_py_tensor_release(&tensor);
    if (status) return status;
    has_strings |= block->columns[i].dtype == STK_STRING;
  }
  return has_strings ? stk_block_own_strings(block) : STK_OK;
}

static stk_status convert(PyObject *element, stk_block **out) {
  if (PyTuple_Check(element)) {
    STK_TRY(stk_block_create((int)PyTuple_Size(element), 1, out));
    return stk_block_seal(out, 1, copy_tensors(element, *out));
  }
  int code = 0;
  const char *message = NULL;
  if (!PyArg_Parse(PyList_GetItem(element, 0), "i", &code) ||
      !PyArg_Parse(PyList_GetItem(element, 1), "s", &message))
    return python_failed();
  return stk_fail((stk_code)code, "%s", message);
}

static stk_status next_element(PyObject *iterator, stk_block **out) {
  PyObject *element = PyIter_Next(iterator);
  if (!element) return PyErr_Occurred() ? python_failed() : STK_OK;
  stk_status status = convert(element, out);
  Py_DECREF(element);
  return status;
}

/* Keeps the GIL between elements: handing it to and fro would cost more than most generators do. */
static stk_status draw(stk_generator *generator, const stk_block *argument, void **pass,
                       stk_element_sink sink, void *context) {
  if (exiting) return stk_fail(STK_CANCELLED, "from_generator: Python is exiting");
  PyGILState_STATE gil = PyGILState_Ensure();
  drop_given_up(NULL);
  if (!*pass) *pass = hold(start_pass(((python_generator *)generator)->function->object, argument));
  const held *iterator = *pass;
  stk_status status = iterator ? STK_OK : python_failed();
  for (bool more = iterator != NULL; more;) {
    stk_block *element = NULL;
    status = next_element(iterator->object, &element);
    more = !status && sink(context, element);
  }
  PyGILState_Release(gil);
  return status;
}

static void destroy_generator(stk_ref *ref) {
  give_up(((python_generator *)ref)->function);
  stk_free(ref);
}

static PyObject *attach_generator(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *capsule = NULL;
  PyObject *function = NULL;
  if (!PyArg_ParseTuple(args, "OO", &capsule, &function)) return NULL;
  stk_dataset *dataset = PyCapsule_GetPointer(capsule, STK_PY_DATASET);
  if (!dataset) return NULL;
  if (dataset->kind != &stk_generator_stage || dataset->attachment)
    return PyErr_Format(PyExc_ValueError, "the dataset is not waiting for a generator");
  python_generator *made = stk_calloc(1, sizeof *made);
  if (!made) return PyErr_NoMemory();
  made->function = hold(Py_NewRef(function));
  if (!made->function) {
    stk_free(made);
    return NULL;
  }
  stk_ref_init(&made->generator.ref, destroy_generator);
  made->generator.draw = draw;
  made->generator.end_pass = give_up;
  dataset->attachment = &made->generator.ref;
  return Py_NewRef(Py_None);
}

/* For atexit: no thread may ask for the GIL once the interpreter is gone. */
static PyObject *stop_generators(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  exiting = true;
  drop_given_up(NULL);
  return Py_NewRef(Py_None);
}

int stk_py_add_generator(PyObject *module) {
  static PyMethodDef functions[] = {{"attach_generator", attach_generator, METH_VARARGS, NULL},
                                    {"stop_generators", stop_generators, METH_NOARGS, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
