/* Lets Python's signal handlers run while a program does, so that Ctrl-C can stop it. */
#include "python/device/queues.h"

#include <unistd.h>

/* What a handler raised, until it is raised again. The GIL guards it. */
static PyObject *raised_type, *raised_value, *raised_traceback;

static int raise_again(void *Py_UNUSED(argument)) {
  if (!raised_type) return 0;
  PyErr_Restore(raised_type, raised_value, raised_traceback);
  raised_type = raised_value = raised_traceback = NULL;
  return -1;
}

/* An exception cannot travel through PJRT, so the interpreter is asked to raise it as soon as the
 * framework's call returns. Handlers run only on the main thread. */
static bool handler_raised(void) {
  if (gettid() != getpid() || !Py_IsInitialized()) return false;
  PyGILState_STATE gil = PyGILState_Ensure();
  bool raised = raised_type || PyErr_CheckSignals() < 0;
  if (raised && !raised_type) {
    PyErr_Fetch(&raised_type, &raised_value, &raised_traceback);
    Py_AddPendingCall(raise_again, NULL);
  }
  PyGILState_Release(gil);
  return raised;
}

void stk_py_watch_interrupts(void) { stk_set_interrupt_check(handler_raised); }

PyObject *stk_py_raise_from_host(stk_status status, const stk_host *host) {
  if (!host->interrupted || raise_again(NULL) == 0) return stk_py_raise(status);
  stk_status_free(status);
  return NULL;
}
