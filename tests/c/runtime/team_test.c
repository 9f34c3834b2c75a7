#include "runtime/distributed/team.h"

#include "base/memory.h"
#include "check.h"

enum { SIZE = 8, ROUNDS = 200 };

typedef struct {
  int quitter, last_round; /* the member that fails, and when */
  int64_t totals[SIZE];
} trial;

typedef struct {
  int64_t given, total;
} offer;

static stk_status add_up(void *const *offers, const stk_group *group) {
  offer *own = offers[group->position];
  for (int i = 0; i < group->count; i++) own->total += ((const offer *)offers[i])->given;
  return STK_OK;
}

/* Each offer is freed at once, so that the sanitiser sees any late reader. */
static stk_status meet_in_changing_groups(void *context, stk_host *host) {
  trial *t = context;
  for (int round = 0; round < ROUNDS; round++) {
    if (host->member == t->quitter && round == t->last_round)
      return stk_fail(STK_DATA_LOSS, "gave up");
    offer *own = stk_calloc(1, sizeof *own);
    if (!own) return stk_out_of_memory();
    own->given = host->member;
    stk_group group = stk_team_block(host, 1 << round % 4);
    stk_status status = stk_team_meet(host, &group, (uint64_t)round, own, add_up);
    t->totals[host->member] += own->total;
    stk_free(own);
    STK_TRY(status);
  }
  return STK_OK;
}

static stk_status run(trial *t, stk_host *host) {
  static const stk_share shares[SIZE];
  return stk_team_run(&(stk_team_job){SIZE, shares, "member", meet_in_changing_groups, t}, host);
}

TEST(groups_of_every_size_meet) {
  trial t = {.quitter = -1};
  assert_ok(run(&t, NULL));
  for (int m = 0; m < SIZE; m++) {
    int64_t expected = 0;
    for (int size = 1; size <= SIZE; size *= 2)
      for (int i = 0; i < size; i++) expected += m - m % size + i;
    assert_int_equal(t.totals[m], expected * ROUNDS / 4);
  }
}

TEST(the_first_failure_releases_all) {
  for (int i = 0; i < 5 * SIZE; i++)
    assert_fails(run(&(trial){.quitter = i % SIZE, .last_round = i}, NULL), STK_DATA_LOSS,
                 "gave up");
}

static stk_status interrupt(stk_host *host) {
  (void)host;
  return stk_fail(STK_CANCELLED, "interrupted");
}

static stk_status loop_unless_first(void *context, stk_host *host) {
  (void)context;
  while (host->member) STK_TRY(stk_host_poll(host));
  return STK_OK;
}

TEST(an_interrupt_is_heeded_after_the_first_member_has_ended) {
  static const stk_share shares[2];
  stk_team_job job = {2, shares, "member", loop_unless_first, NULL};
  assert_fails(stk_team_run(&job, &(stk_host){.poll = interrupt}), STK_CANCELLED, "interrupted");
}

TEST(any_allocation_may_fail) {
  assert_non_null(stk_applied_config());
  for (int64_t count = 0; count < 3 * (int64_t)SIZE; count++) {
    stk_fail_allocation_after(count);
    stk_status status = run(&(trial){.quitter = -1}, NULL);
    stk_fail_allocation_after(-1);
    assert_fails(status, STK_RESOURCE_EXHAUSTED, "");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_allocation_may_fail),
      cmocka_unit_test(groups_of_every_size_meet),
      cmocka_unit_test(the_first_failure_releases_all),
      cmocka_unit_test(an_interrupt_is_heeded_after_the_first_member_has_ended),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
