/* cmocka, with the headers that it needs first and checks on a stk_status. */
#ifndef STK_TESTS_CHECK_H
#define STK_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/status.h"
#include "faults/injection.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_ok(call) assert_string_equal(stk_status_message(call), "")

/* The call fails with this code, and its message contains `text`. */
#define assert_fails(call, code, text)                                      \
  do {                                                                      \
    stk_status failure = (call);                                            \
    assert_int_equal(stk_status_code(failure), code);                       \
    if (!strstr(stk_status_message(failure), text))                         \
      fail_msg("\"%s\" lacks \"%s\"", stk_status_message(failure), (text)); \
    stk_status_free(failure);                                               \
  } while (0)

#endif
