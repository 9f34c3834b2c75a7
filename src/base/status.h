/* Making and passing on failures inside the library. */
#ifndef STK_BASE_STATUS_H
#define STK_BASE_STATUS_H

#include "stoker/status.h"

/* Makes a failure with a printf-style message. */
stk_status stk_fail(stk_code code, const char *format, ...)
    __attribute__((format(printf, 2, 3), warn_unused_result, returns_nonnull));

/* A static failure, for when not even a message can be allocated. Freeing it does nothing. */
stk_status stk_out_of_memory(void) __attribute__((returns_nonnull));

/* Puts "context: " before the message. Consumes `status`; passes STK_OK through. */
stk_status stk_annotate(stk_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3), warn_unused_result));

/* A failure whose code follows from an errno value, with its description after the message. */
stk_status stk_fail_errno(int error, const char *format, ...)
    __attribute__((format(printf, 2, 3), warn_unused_result, returns_nonnull));

/* A copy for a second receiver. */
stk_status stk_status_clone(stk_status status);

#define STK_TRY(call)                  \
  do {                                 \
    stk_status try_status = (call);    \
    if (try_status) return try_status; \
  } while (0)

#endif
