/* The report behind stoker.explain. */
#include "python/core.h"

#include <stdlib.h>

#include "explain/explain.h"
#include "runtime/exec/simulate.h"

static stk_status write_reports(stk_bytes bytecode, stk_explain_request request, char *reports[2]) {
  size_t sizes[2] = {0};
  request.text = open_memstream(&reports[0], &sizes[0]);
  request.json = open_memstream(&reports[1], &sizes[1]);
  stk_status status =
      request.text && request.json ? stk_explain(bytecode, &request) : stk_out_of_memory();
  if (request.text && fclose(request.text) != 0 && !status) status = stk_out_of_memory();
  if (request.json && fclose(request.json) != 0 && !status) status = stk_out_of_memory();
  return status;
}

static PyObject *explain(PyObject *Py_UNUSED(module), PyObject *args) {
  stk_bytes bytecode;
  stk_explain_request request = {.config = stk_applied_config()};
  int sweep = 0, simulate = 0;
  if (!PyArg_ParseTuple(args, "y#zpp", &bytecode.data, &bytecode.size, &request.target, &sweep,
                        &simulate))
    return NULL;
  request.sweep_io_tiles = sweep;
  request.simulate = simulate ? stk_simulate : NULL;
  char *reports[2] = {NULL, NULL};
  PyThreadState *thread = PyEval_SaveThread();
  stk_status status = write_reports(bytecode, request, reports);
  PyEval_RestoreThread(thread);
  PyObject *result = status ? stk_py_raise(status) : Py_BuildValue("yy", reports[0], reports[1]);
  free(reports[0]);
  free(reports[1]);
  return result;
}

int stk_py_add_explain(PyObject *module) {
  static PyMethodDef functions[] = {{"explain", explain, METH_VARARGS, NULL}, {0}};
  return PyModule_AddFunctions(module, functions);
}
