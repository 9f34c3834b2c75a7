/* The report on every target, against damaged programs and failed allocations. */
#include "explain/explain.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/util.h"
#include "ir/sample.h"

static const char *const targets[] = {"cpu", "ipu1", "tpu"};

/* A success must have written a whole report, and a failure nothing. */
static stk_status explain(stk_bytes bytecode, const char *target) {
  char *report = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&report, &size);
  assert_non_null(out);
  stk_explain_request request = {target, stk_applied_config(), *target == 'i', NULL, out, out};
  stk_status status = stk_explain(bytecode, &request);
  assert_int_equal(fclose(out), 0);
  assert_string_equal(report + (status ? 0 : size - 3), status ? "" : "]}\n");
  free(report);
  return status;
}

TEST(any_allocation_may_fail) {
  assert_non_null(stk_applied_config());
  for (size_t i = 0; i < 2 * STK_COUNT_OF(targets); i++) {
    stk_bytes program = i % 2 ? sample_bytecode() : numerics_bytecode();
    bool untouched = false;
    for (int64_t count = 0; !untouched; count++) {
      stk_fail_allocation_after(count);
      stk_status status = explain(program, targets[i / 2]);
      untouched = stk_fail_allocation_after(-1);
      if (untouched || status)
        assert_int_equal(stk_status_code(status), untouched ? STK_CODE_OK : STK_RESOURCE_EXHAUSTED);
      stk_status_free(status);
    }
  }
}

TEST(a_damaged_program_is_refused_or_explained) {
  stk_bytes whole = sample_bytecode();
  unsigned char *copy = stk_malloc(whole.size);
  assert_non_null(copy);
  int explained = 0;
  for (size_t at = 0; at < whole.size; at += 2) {
    memcpy(copy, whole.data, whole.size);
    copy[at] ^= 2U << at % 3;
    stk_status status = explain((stk_bytes){copy, whole.size}, targets[at / 6 % 3]);
    explained += !status;
    stk_status_free(status);
  }
  assert_in_range(explained, 1, whole.size / 2 - 1);
  stk_free(copy);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(any_allocation_may_fail),
                                     cmocka_unit_test(a_damaged_program_is_refused_or_explained)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
