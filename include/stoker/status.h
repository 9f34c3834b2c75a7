/* Errors. Every fallible call returns a stk_status: NULL on success, otherwise a failure that the
 * receiver owns and must return or free. The library never exits or aborts its host. */
#ifndef STOKER_STATUS_H
#define STOKER_STATUS_H

#define STK_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Numbered as in gRPC, TensorFlow and PJRT. */
typedef enum {
  STK_CODE_OK = 0,
  STK_CANCELLED = 1,
  STK_UNKNOWN = 2,
  STK_INVALID_ARGUMENT = 3,
  STK_DEADLINE_EXCEEDED = 4,
  STK_NOT_FOUND = 5,
  STK_ALREADY_EXISTS = 6,
  STK_PERMISSION_DENIED = 7,
  STK_RESOURCE_EXHAUSTED = 8,
  STK_FAILED_PRECONDITION = 9,
  STK_ABORTED = 10,
  STK_OUT_OF_RANGE = 11,
  STK_UNIMPLEMENTED = 12,
  STK_INTERNAL = 13,
  STK_UNAVAILABLE = 14,
  STK_DATA_LOSS = 15,
  STK_UNAUTHENTICATED = 16,
} stk_code;

typedef struct stk_failure *stk_status;
#define STK_OK ((stk_status)0)

STK_API stk_code stk_status_code(stk_status status);

/* The cause and the place. Borrowed from `status`; "" on success. */
STK_API const char *stk_status_message(stk_status status);

/* Accepts STK_OK. */
STK_API void stk_status_free(stk_status status);

#ifdef __cplusplus
}
#endif
#endif
