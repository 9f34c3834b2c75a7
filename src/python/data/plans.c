/* Settings, traced functions and datasets. Stages and ops go by name, so none needs code here. */
#include "python/core.h"

#include "data/plan/fingerprint.h"
#include "data/plan/orders.h"

static bool borrow_settings(PyObject *pairs, stk_setting *items, stk_py_tensor *tensors) {
  for (Py_ssize_t i = 0; i < PyTuple_Size(pairs); i++) {
    PyObject *exported = NULL;
    if (!PyArg_Parse(PyTuple_GetItem(pairs, i), "(sO!)", &items[i].name, &PyTuple_Type,
                     &exported) ||
        !stk_py_tensor_borrow(exported, &tensors[i]))
      return false;
    items[i].shape = tensors[i].shape;
    items[i].values = tensors[i].values;
  }
  return true;
}

static PyObject *make_settings(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *pairs = NULL;
  if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &pairs)) return NULL;
  int count = (int)PyTuple_Size(pairs);
  stk_setting *items = stk_calloc((size_t)count, sizeof *items);
  stk_py_tensor *tensors = stk_calloc((size_t)count, sizeof *tensors);
  PyObject *result = NULL;
  if (!items || !tensors) {
    PyErr_NoMemory();
  } else if (borrow_settings(pairs, items, tensors)) {
    stk_settings *settings = NULL;
    stk_status status = stk_settings_create(items, count, &settings);
    result = stk_py_wrap(status, settings, STK_PY_SETTINGS);
  }
  for (int i = 0; tensors && i < count; i++) stk_py_tensor_release(&tensors[i]);
  stk_free(tensors);
  stk_free(items);
  return result;
}

/* The caller frees them. */
static int *ints_of(PyObject *tuple) {
  int *ints = stk_calloc((size_t)PyTuple_Size(tuple), sizeof *ints);
  if (!ints) PyErr_NoMemory();
  for (Py_ssize_t i = 0; ints && i < PyTuple_Size(tuple); i++) {
    if (PyArg_Parse(PyTuple_GetItem(tuple, i), "i", &ints[i])) continue;
    stk_free(ints);
    return NULL;
  }
  return ints;
}

static bool add_node(stk_map_fn *function, PyObject *node) {
  const char *op = NULL;
  PyObject *capsule = NULL;
  PyObject *operands = NULL;
  int results = 0;
  PyObject *extras = NULL;
  stk_map_attachments attached = {0};
  if (!PyArg_Parse(node, "(sOO!iO!)", &op, &capsule, &PyTuple_Type, &operands, &results,
                   &PyTuple_Type, &extras) ||
      !stk_py_attachments(extras, &attached))
    return false;
  stk_settings *settings = PyCapsule_GetPointer(capsule, STK_PY_SETTINGS);
  int *values = settings ? ints_of(operands) : NULL;
  if (!values) return false;
  stk_status status = stk_map_fn_add(function, op, settings, attached, values,
                                     (int)PyTuple_Size(operands), results);
  stk_free(values);
  return !status || stk_py_raise(status);
}

static PyObject *make_map_fn(PyObject *Py_UNUSED(module), PyObject *args) {
  int params = 0;
  PyObject *nodes = NULL;
  PyObject *results = NULL;
  if (!PyArg_ParseTuple(args, "iO!O!", &params, &PyTuple_Type, &nodes, &PyTuple_Type, &results))
    return NULL;
  stk_map_fn *function = NULL;
  stk_status status = stk_map_fn_create(params, &function);
  if (status) return stk_py_raise(status);
  bool added = true;
  for (Py_ssize_t i = 0; added && i < PyTuple_Size(nodes); i++)
    added = add_node(function, PyTuple_GetItem(nodes, i));
  int *values = added ? ints_of(results) : NULL;
  if (!values) {
    stk_release(function);
    return NULL;
  }
  status = stk_map_fn_finish(function, values, (int)PyTuple_Size(results));
  stk_free(values);
  return stk_py_wrap(status, function, STK_PY_MAP_FN);
}

static PyObject *make_dataset(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *kind = NULL;
  PyObject *capsules = NULL;
  PyObject *settings_capsule = NULL;
  PyObject *function_capsule = NULL;
  if (!PyArg_ParseTuple(args, "sO!OO", &kind, &PyTuple_Type, &capsules, &settings_capsule,
                        &function_capsule))
    return NULL;
  int count = (int)PyTuple_Size(capsules);
  stk_dataset **inputs = (stk_dataset **)stk_calloc((size_t)count, sizeof(stk_dataset *));
  if (!inputs) return PyErr_NoMemory();
  stk_settings *settings = PyCapsule_GetPointer(settings_capsule, STK_PY_SETTINGS);
  stk_map_fn *function = settings && function_capsule != Py_None
                             ? PyCapsule_GetPointer(function_capsule, STK_PY_MAP_FN)
                             : NULL;
  for (int i = 0; i < count && !PyErr_Occurred(); i++)
    inputs[i] = PyCapsule_GetPointer(PyTuple_GetItem(capsules, i), STK_PY_DATASET);
  PyObject *result = NULL;
  if (!PyErr_Occurred()) {
    stk_dataset *dataset = NULL;
    stk_status status = stk_dataset_create(kind, inputs, count, settings, function, &dataset);
    result = stk_py_wrap(status, dataset, STK_PY_DATASET);
  }
  stk_free((void *)inputs);
  return result;
}

static PyObject *cardinality(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const stk_dataset *dataset = PyCapsule_GetPointer(capsule, STK_PY_DATASET);
  return dataset ? PyLong_FromLongLong(dataset->cardinality) : NULL;
}

static PyObject *fingerprint(PyObject *Py_UNUSED(module), PyObject *capsule) {
  stk_dataset *dataset = PyCapsule_GetPointer(capsule, STK_PY_DATASET);
  return dataset ? PyLong_FromUnsignedLongLong(stk_dataset_fingerprint(dataset, STK_HOST_VALUES))
                 : NULL;
}

static PyObject *agreed_orders(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const stk_dataset *dataset = PyCapsule_GetPointer(capsule, STK_PY_DATASET);
  return dataset ? PyLong_FromUnsignedLongLong(stk_orders_agreed_digest(dataset)) : NULL;
}

int stk_py_add_plans(PyObject *module) {
  static PyMethodDef functions[] = {{"settings", make_settings, METH_VARARGS, NULL},
                                    {"map_fn", make_map_fn, METH_VARARGS, NULL},
                                    {"dataset", make_dataset, METH_VARARGS, NULL},
                                    {"cardinality", cardinality, METH_O, NULL},
                                    {"fingerprint", fingerprint, METH_O, NULL},
                                    {"agreed_orders", agreed_orders, METH_O, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
