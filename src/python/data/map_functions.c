/* Between map functions and Python: running one at once, and calling Python from one. */
#include "python/core.h"

#include <unistd.h>

#include "data/ops/support.h"

#define CALLBACK_CAPSULE "stoker.map_callback"

typedef struct python_callback {
  stk_map_callback base;
  PyObject *function;
  struct python_callback *next_dead;
} python_callback;

/* A thread must not ask for the GIL once the interpreter is shutting down. Both are sequentially
 * consistent: a caller sees `stopped`, or the one who stops sees the caller. */
static atomic_bool stopped;
static atomic_int callers;

static bool enter(void) {
  callers++;
  if (!stopped) return true;
  callers--;
  return false;
}

static PyObject *stop_callbacks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
  enum { PATIENCE_MS = 2000 };
  stopped = true;
  PyThreadState *thread = PyEval_SaveThread();
  for (int waited = 0; callers && waited < PATIENCE_MS; waited++) usleep(1000);
  PyEval_RestoreThread(thread);
  Py_RETURN_NONE;
}

/* The last reference may go on a thread that must not wait for the GIL. */
static python_callback *_Atomic dead;

static int bury(void *unused) {
  (void)unused;
  for (python_callback *at = atomic_exchange(&dead, NULL), *next = NULL; at; at = next) {
    next = at->next_dead;
    Py_DECREF(at->function);
    stk_free(at);
  }
  return 0;
}

static void destroy_callback(stk_ref *ref) {
  python_callback *self = (python_callback *)ref;
  self->next_dead = dead;
  while (!atomic_compare_exchange_weak(&dead, &self->next_dead, self)) continue;
  if (!enter()) return;
  Py_AddPendingCall(bury, NULL); /* if the queue is full, a later call takes this one too */
  callers--;
}

static stk_status store(const stk_map_call *call, const stk_py_tensor *tensor, stk_column *result) {
  void *to = NULL;
  STK_TRY(stk_column_extend(result, tensor->shape, 1, &to));
  if (stk_shape_bytes(tensor->shape))
    memcpy(to, tensor->values, (size_t)stk_shape_bytes(tensor->shape));
  stk_bytes *strings = to;
  for (int64_t i = 0; tensor->strings && i < stk_shape_elements(tensor->shape); i++) {
    unsigned char *copy = NULL;
    STK_TRY(stk_string_memory(call, (int64_t)strings[i].size, &copy));
    strings[i].data = memcpy(copy, strings[i].data, strings[i].size);
  }
  return STK_OK;
}

/* The function returns a list of exported arrays, or a failure's code and message. */
static stk_status take_outcome(const stk_map_call *call, PyObject *outcome) {
  int code = 0;
  const char *message = NULL;
  if (outcome && PyTuple_Check(outcome) && PyArg_ParseTuple(outcome, "is", &code, &message))
    return stk_fail((stk_code)code, "%s", message);
  bool sound = outcome && PyList_Check(outcome) && PyList_Size(outcome) == call->node->result_count;
  stk_status status = STK_OK;
  for (int i = 0; sound && !status && i < call->node->result_count; i++) {
    stk_py_tensor tensor = {0};
    sound = stk_py_tensor_borrow(PyList_GetItem(outcome, i), &tensor);
    if (sound) status = store(call, &tensor, &call->results[i]);
    stk_py_tensor_release(&tensor);
  }
  PyErr_Clear();
  return sound ? status : stk_fail(STK_INTERNAL, "could not exchange values with Python");
}

static stk_status run_callback(stk_map_callback *self, const stk_map_call *call, int64_t element) {
  if (!enter()) return stk_fail(STK_CANCELLED, "Python is shutting down");
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *args = PyTuple_New(call->node->operand_count);
  for (int i = 0; args && i < call->node->operand_count; i++) {
    PyObject *value = stk_py_array(call->operands[i], element);
    if (!value || PyTuple_SetItem(args, i, value) < 0) Py_CLEAR(args);
  }
  PyObject *outcome = args ? PyObject_CallObject(((python_callback *)self)->function, args) : NULL;
  stk_status status = take_outcome(call, outcome);
  Py_XDECREF(outcome);
  Py_XDECREF(args);
  PyGILState_Release(gil);
  callers--;
  return status;
}

static PyObject *make_callback(PyObject *Py_UNUSED(module), PyObject *function) {
  python_callback *self = stk_calloc(1, sizeof *self);
  if (!self) return PyErr_NoMemory();
  stk_ref_init(&self->base.ref, destroy_callback);
  self->base.run = run_callback;
  self->function = Py_NewRef(function);
  return stk_py_wrap(STK_OK, self, CALLBACK_CAPSULE);
}

bool stk_py_attachments(PyObject *tuple, stk_map_attachments *out) {
  for (Py_ssize_t i = 0; i < PyTuple_Size(tuple) && i < 2 && !PyErr_Occurred(); i++) {
    PyObject *capsule = PyTuple_GetItem(tuple, i);
    if (PyCapsule_IsValid(capsule, CALLBACK_CAPSULE))
      out->callback = PyCapsule_GetPointer(capsule, CALLBACK_CAPSULE);
    else
      out->bodies[i] = PyCapsule_GetPointer(capsule, STK_PY_MAP_FN);
  }
  return !PyErr_Occurred();
}

static stk_status run_once(stk_map_fn *function, uint64_t entropy, stk_block **out) {
  stk_block *nothing = NULL;
  STK_TRY(stk_block_create(0, 1, &nothing));
  STK_TRY(stk_block_seal(&nothing, 1, STK_OK));
  stk_culprit culprit;
  stk_status status =
      stk_map_fn_run(function, nothing, 0, 1, (stk_map_place){.entropy = entropy}, out, &culprit);
  stk_release(nothing);
  return status;
}

/* The results of a function that has no parameters. */
static PyObject *evaluate(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *capsule = NULL;
  unsigned long long entropy = 0;
  if (!PyArg_ParseTuple(args, "OK", &capsule, &entropy)) return NULL;
  stk_map_fn *function = PyCapsule_GetPointer(capsule, STK_PY_MAP_FN);
  if (!function) return NULL;
  stk_block *results = NULL;
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = run_once(function, entropy, &results);
  PyEval_RestoreThread(thread);
  if (status) return stk_py_raise(status);
  PyObject *columns = NULL;
  PyObject *tuple = stk_py_element(results, 0, NULL, &columns);
  Py_XDECREF(columns);
  stk_release(results);
  return tuple;
}

int stk_py_add_map_functions(PyObject *module) {
  static PyMethodDef functions[] = {{"evaluate", evaluate, METH_VARARGS, NULL},
                                    {"map_callback", make_callback, METH_O, NULL},
                                    {"stop_map_callbacks", stop_callbacks, METH_NOARGS, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
