#include "base/trace.h"

#include "check.h"
#include "platform/pool.h"

enum { PARTS = 4, SPANS_A_PART = STK_MOST_SPANS / 2 };

static void record_spans(void *context, int part) {
  (void)context;
  (void)part;
  for (int i = 0; i < SPANS_A_PART; i++) stk_trace_end(stk_trace_begin(), "tab\there\xff", 3);
}

static stk_trace finish(void) {
  stk_trace trace;
  assert_null(stk_trace_copy(&trace));
  stk_trace_leave();
  return trace;
}

static void a_long_run_keeps_its_totals_and_its_last_spans(void **state) {
  (void)state;
  stk_pool *pool = NULL;
  assert_null(stk_pool_create(PARTS, &pool));
  assert_null(stk_trace_join());
  stk_pool_parallel(pool, PARTS, record_spans, NULL);
  stk_pool_destroy(pool);
  stk_trace trace = finish();
  assert_int_equal(trace.site_count, 2);
  assert_string_equal(trace.sites[1].name, "tab?here?");
  assert_int_equal(trace.sites[1].count, PARTS * SPANS_A_PART);
  assert_int_equal(trace.sites[1].amount, 3 * PARTS * SPANS_A_PART);
  assert_int_equal(trace.span_count, STK_MOST_SPANS);
  assert_int_equal(trace.lost_spans, PARTS * SPANS_A_PART - STK_MOST_SPANS);
  assert_int_equal(stk_trace_begin(), 0);
  stk_trace_free(&trace);
}

static void sites_are_bounded_and_end_with_their_recording(void **state) {
  (void)state;
  assert_null(stk_trace_join());
  stk_site first = stk_trace_site(STK_SITE_STAGE, "stage", "", 0), last = first;
  for (int i = 0; i < STK_MOST_SITES - 1; i++)
    last = stk_trace_site(STK_SITE_STAGE, "stage", "", last);
  assert_int_equal(last, 0);
  stk_trace trace = finish();
  assert_int_equal(trace.lost_sites, 1);
  stk_trace_free(&trace);
  assert_null(stk_trace_join());
  assert_null(stk_trace_find(first));
  stk_trace_leave();
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_long_run_keeps_its_totals_and_its_last_spans),
      cmocka_unit_test(sites_are_bounded_and_end_with_their_recording)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
