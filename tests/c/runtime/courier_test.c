#include "runtime/processes/courier.h"

#include "check.h"

/* Plain memory, so that the sanitiser sees any hand-over that is not ordered. */
static int letters[STK_MOST_ERRANDS], total, failing;

static stk_status carry(int number, stk_host *host) {
  STK_TRY(stk_host_poll(host));
  if (number == failing) return stk_fail(STK_DATA_LOSS, "lost");
  letters[number] = total += letters[number];
  return STK_OK;
}

static stk_status wait_for_ever(int number, stk_host *host) {
  (void)number;
  for (;;) STK_TRY(stk_host_poll(host));
}

static void give(int count, int fails) {
  total = 0;
  failing = fails;
  for (int i = 0; i < count; i++) {
    letters[stk_errands_given()] = i + 1;
    assert_ok(stk_give_errand(carry));
  }
}

TEST(errands_are_done_in_their_order) {
  for (int round = 0; round < 100; round++) {
    int count = 1 + round % STK_MOST_ERRANDS;
    give(count, -1);
    for (int i = 1; i <= count; i++) {
      assert_ok(stk_claim_errand(NULL));
      assert_int_equal(letters[i - 1], i * (i + 1) / 2);
    }
    assert_int_equal(stk_errands_given(), 0);
  }
}

TEST(a_failure_skips_the_rest) {
  give(4, 0);
  assert_fails(stk_claim_errand(NULL), STK_DATA_LOSS, "lost");
  stk_dismiss_courier(NULL);
  assert_int_equal(total, 0);
}

TEST(a_dismissal_waits_unless_the_run_was_interrupted) {
  give(4, -1);
  stk_dismiss_courier(NULL);
  assert_int_equal(total, 10);
  assert_ok(stk_give_errand(wait_for_ever));
  stk_dismiss_courier(&(stk_host){.interrupted = true});
  assert_int_equal(stk_errands_given(), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(errands_are_done_in_their_order),
      cmocka_unit_test(a_failure_skips_the_rest),
      cmocka_unit_test(a_dismissal_waits_unless_the_run_was_interrupted),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
