/* The table of options, applying a configuration, and saving a program. */
#include "python/core.h"

#include "base/log.h"
#include "runtime/executable/executable.h"
#include "runtime/processes/processes.h"

static PyObject *text_or_none(const char *text) {
  return text ? PyUnicode_DecodeFSDefault(text) : Py_NewRef(Py_None);
}

static PyObject *option_table(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  static const char *const types[] = {
      [STK_TAKES_BOOL] = "bool",       [STK_TAKES_INTEGER] = "integer",
      [STK_TAKES_REAL] = "real",       [STK_TAKES_TEXT] = "text",
      [STK_TAKES_PATH] = "path",       [STK_TAKES_CHOICE] = "choice",
      [STK_TAKES_CHOICES] = "choices", [STK_TAKES_INTEGERS] = "integers"};
  PyObject *rows = PyList_New(STK_OPTION_COUNT);
  for (stk_option option = 0; rows && option < STK_OPTION_COUNT; option++) {
    const stk_option_info *info = &stk_options[option];
    stk_option_name per_program = stk_option_spell(option, STK_AS_COMPILE_OPTION);
    PyObject *row = Py_BuildValue("sszszzz", info->name, types[info->type], info->fallback,
                                  info->help, info->choices, info->enum_name,
                                  info->traits & STK_PER_PROGRAM ? per_program.text : NULL);
    if (!row || PyList_SetItem(rows, option, row) < 0) Py_CLEAR(rows);
  }
  return rows;
}

static PyObject *check_option(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *name = NULL, *value = NULL;
  if (!PyArg_ParseTuple(args, "sy", &name, &value)) return NULL;
  stk_config *config = NULL;
  stk_status status = stk_config_create(&config);
  if (!status) status = stk_config_set(config, name, value);
  if (!status) status = stk_config_get(config, name, &value);
  PyObject *canonical = status ? stk_py_raise(status) : text_or_none(value);
  stk_config_destroy(config);
  return canonical;
}

static PyObject *applied_options(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  stk_config *flags = NULL;
  stk_status status = stk_config_over_flags(NULL, &flags); /* which reports malformed ones */
  stk_config_destroy(flags);
  if (status) return stk_py_raise(status);
  const stk_config *config = stk_applied_config();
  PyObject *values = PyDict_New();
  for (stk_option option = 0; values && option < STK_OPTION_COUNT; option++) {
    if (!stk_option_is_set(config, option)) continue;
    PyObject *text = text_or_none(stk_option_text(config, option));
    if (!text || PyDict_SetItemString(values, stk_options[option].name, text) < 0) Py_CLEAR(values);
    Py_XDECREF(text);
  }
  return values;
}

static PyObject *apply(const stk_config *config) {
  stk_warnings warnings = {""};
  PyThreadState *thread = PyEval_SaveThread();
  stk_collect_warnings(&warnings);
  stk_status status = stk_configure(config);
  stk_collect_warnings(NULL);
  PyEval_RestoreThread(thread);
  return status ? stk_py_raise(status) : text_or_none(warnings.text);
}

/* Takes a tuple of (name, value), and returns the warnings. */
static PyObject *configure(PyObject *Py_UNUSED(module), PyObject *items) {
  stk_config *config = NULL;
  stk_status status = stk_config_create(&config);
  for (Py_ssize_t i = 0; !status && !PyErr_Occurred() && i < PyTuple_Size(items); i++) {
    const char *name = NULL, *value = NULL;
    if (PyArg_ParseTuple(PyTuple_GetItem(items, i), "sy", &name, &value))
      status = stk_config_set(config, name, value);
  }
  PyObject *result = status ? stk_py_raise(status) : PyErr_Occurred() ? NULL : apply(config);
  stk_config_destroy(config);
  return result;
}

static PyObject *set_lower_flags(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *flags = NULL;
  if (!PyArg_ParseTuple(args, "y", &flags)) return NULL;
  stk_status status = stk_set_lower_flags(flags);
  return status ? stk_py_raise(status) : Py_NewRef(Py_None);
}

static PyObject *tuple_of(const int *numbers, int count) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *number = PyLong_FromLong(numbers[i]);
    if (!number || PyTuple_SetItem(tuple, i, number) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *tuple_of_cores(const cpu_set_t *set) {
  int cores[CPU_SETSIZE], count = 0;
  for (int core = 0; core < CPU_SETSIZE; core++)
    if (CPU_ISSET(core, set)) cores[count++] = core;
  return tuple_of(cores, count);
}

static PyObject *describe_device(int id) {
  stk_device_layout layout;
  bool attached = false;
  stk_status status = stk_device_describe(&(stk_device){id}, &layout, &attached);
  if (status) return stk_py_raise(status);
  return Py_BuildValue("NiiNNN", tuple_of(layout.units, layout.unit_count), layout.compute_tiles,
                       layout.io_tiles, tuple_of_cores(&layout.compute_cores),
                       tuple_of_cores(&layout.io_cores), PyBool_FromLong(attached));
}

static PyObject *devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  int count = 0;
  stk_status status = stk_device_count(&count);
  PyObject *list = status ? stk_py_raise(status) : PyList_New(count);
  for (int id = 0; list && id < count; id++) {
    PyObject *device = describe_device(id);
    if (!device || PyList_SetItem(list, id, device) < 0) Py_CLEAR(list);
  }
  return list;
}

static PyObject *processes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  int count = 0, index = 0;
  stk_status status = stk_read_processes(stk_applied_config(), &count, &index);
  return status ? stk_py_raise(status) : Py_BuildValue("ii", count, index);
}

static PyObject *seed_rounding(PyObject *Py_UNUSED(module), PyObject *args) {
  unsigned long long seed = 0;
  if (!PyArg_ParseTuple(args, "K", &seed)) return NULL;
  stk_seed_rounding(seed);
  return Py_NewRef(Py_None);
}

static bool read_sections(PyObject *dict, stk_section *sections) {
  PyObject *name = NULL, *bytes = NULL;
  for (Py_ssize_t position = 0, size = 0; PyDict_Next(dict, &position, &name, &bytes); sections++) {
    char *data = NULL;
    sections->name = PyUnicode_AsUTF8AndSize(name, NULL);
    if (!sections->name || PyBytes_AsStringAndSize(bytes, &data, &size) < 0) return false;
    sections->bytes = (stk_bytes){(unsigned char *)data, (size_t)size};
  }
  return true;
}

static PyObject *save_executable(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path = NULL;
  stk_bytes bytecode, file = {0};
  PyObject *extra = NULL;
  if (!PyArg_ParseTuple(args, "yy#O!", &path, &bytecode.data, &bytecode.size, &PyDict_Type, &extra))
    return NULL;
  int count = (int)PyDict_Size(extra);
  stk_section *sections = PyMem_Calloc((size_t)count, sizeof *sections);
  if (!sections) return PyErr_NoMemory();
  stk_status status = STK_OK;
  if (read_sections(extra, sections))
    status = stk_save_program(bytecode, stk_applied_config(), sections, count, &file);
  PyMem_Free(sections);
  if (PyErr_Occurred()) return NULL;
  PyThreadState *thread = PyEval_SaveThread();
  if (!status) status = stk_saved_write(path, file);
  PyEval_RestoreThread(thread);
  stk_saved_free(file);
  return status ? stk_py_raise(status) : Py_NewRef(Py_None);
}

int stk_py_add_options(PyObject *module) {
  static PyMethodDef functions[] = {
      {"option_table", option_table, METH_NOARGS, NULL},
      {"check_option", check_option, METH_VARARGS, NULL},
      {"applied_options", applied_options, METH_NOARGS, NULL},
      {"configure", configure, METH_O, NULL},
      {"set_lower_flags", set_lower_flags, METH_VARARGS, NULL},
      {"devices", devices, METH_NOARGS, NULL},
      {"processes", processes, METH_NOARGS, NULL},
      {"seed_rounding", seed_rounding, METH_VARARGS, NULL},
      {"save_executable", save_executable, METH_VARARGS, NULL},
      {0},
  };
  return PyModule_AddFunctions(module, functions);
}
