#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

struct stk_failure {
  stk_code code;
  const char *message; /* follows the struct in the same allocation */
};

static struct stk_failure out_of_memory = {STK_RESOURCE_EXHAUSTED, "out of memory"};

stk_status stk_out_of_memory(void) { return &out_of_memory; }

/* The formatted text, then ": cause" if there is one. NULL if memory ran out. */
static stk_status compose(stk_code code, const char *cause, const char *format, va_list args) {
  va_list measured;
  va_copy(measured, args);
  int length = vsnprintf(NULL, 0, format, measured);
  va_end(measured);
  if (length < 0) return NULL;
  size_t size = (size_t)length + (cause ? strlen(cause) + 2 : 0) + 1;
  struct stk_failure *failure = stk_malloc(sizeof *failure + size);
  if (!failure) return NULL;
  char *text = (char *)(failure + 1);
  vsnprintf(text, size, format, args);
  if (cause) snprintf(text + length, size - (size_t)length, ": %s", cause);
  *failure = (struct stk_failure){code, text};
  return failure;
}

stk_status stk_fail(stk_code code, const char *format, ...) {
  va_list args;
  va_start(args, format);
  stk_status status = compose(code, NULL, format, args);
  va_end(args);
  return status ? status : &out_of_memory;
}

stk_status stk_annotate(stk_status status, const char *format, ...) {
  if (!status) return STK_OK;
  va_list args;
  va_start(args, format);
  stk_status longer = compose(status->code, status->message, format, args);
  va_end(args);
  if (!longer) return status;
  stk_status_free(status);
  return longer;
}

static stk_code code_of_errno(int error) {
  switch (error) {
    case ENOENT:
    case ENOTDIR: return STK_NOT_FOUND;
    case EEXIST: return STK_ALREADY_EXISTS;
    case EACCES:
    case EPERM:
    case EROFS: return STK_PERMISSION_DENIED;
    case ENOMEM:
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE: return STK_RESOURCE_EXHAUSTED;
    case EISDIR: return STK_FAILED_PRECONDITION;
    case EINVAL:
    case ENAMETOOLONG: return STK_INVALID_ARGUMENT;
    case EAGAIN:
    case EIO: return STK_UNAVAILABLE;
    default: return STK_UNKNOWN;
  }
}

stk_status stk_fail_errno(int error, const char *format, ...) {
  va_list args;
  va_start(args, format);
  stk_status status = compose(code_of_errno(error), strerror(error), format, args);
  va_end(args);
  return status ? status : &out_of_memory;
}

stk_status stk_status_clone(stk_status status) {
  return status ? stk_fail(status->code, "%s", status->message) : STK_OK;
}

stk_code stk_status_code(stk_status status) { return status ? status->code : STK_CODE_OK; }

const char *stk_status_message(stk_status status) { return status ? status->message : ""; }

void stk_status_free(stk_status status) {
  if (status != &out_of_memory) stk_free(status);
}
