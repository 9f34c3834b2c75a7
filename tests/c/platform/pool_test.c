#include "platform/pool.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { PARTS = 37, TASKS = 200 };

static void count_visit(void *context, int index) { ((int *)context)[index]++; }

static bool each_part_runs_once(stk_pool *pool, int rounds) {
  int visits[PARTS] = {0};
  for (int round = 0; round < rounds; round++) stk_pool_parallel(pool, PARTS, count_visit, visits);
  for (int i = 0; i < PARTS; i++)
    if (visits[i] != rounds) return false;
  return true;
}

TEST(parts_run_once_on_any_number_of_tiles) {
  for (int tiles = 1; tiles <= 64; tiles *= 4) {
    stk_pool *pool = NULL;
    assert_ok(stk_pool_create(tiles, &pool));
    assert_true(each_part_runs_once(pool, 200));
    stk_pool_destroy(pool);
  }
}

typedef struct {
  stk_task task;
  stk_pool *pool;
  atomic_int *done;
} forking_task;

static void fork_and_count(stk_task *task) {
  forking_task *self = (forking_task *)task;
  atomic_fetch_add(self->done, each_part_runs_once(self->pool, 2) ? 1 : TASKS + 1);
}

TEST(tasks_and_parts_share_the_tiles) {
  stk_pool *pool = NULL;
  assert_ok(stk_pool_create(3, &pool));
  atomic_int done = 0;
  forking_task tasks[TASKS];
  for (int i = 0; i < TASKS; i++) {
    tasks[i] = (forking_task){{.run = fork_and_count}, pool, &done};
    assert_ok(stk_pool_submit(pool, &tasks[i].task));
    assert_true(each_part_runs_once(pool, 1));
    if (i % 5 == 0 && stk_pool_cancel(pool, &tasks[i].task)) atomic_fetch_add(&done, 1);
  }
  while (atomic_load(&done) < TASKS) sched_yield();
  stk_pool_destroy(pool);
  assert_int_equal(done, TASKS);
}

TEST(the_child_of_a_fork_gets_working_tiles) {
#ifdef STK_TESTS_EMULATED
  skip(); /* qemu 7 itself aborts when the child of a fork starts a thread */
#endif
  assert_true(each_part_runs_once(stk_shared_pool(), 10));
  pid_t child = fork();
  if (child == 0) _exit(!each_part_runs_once(stk_shared_pool(), 10));
  int outcome = -1;
  waitpid(child, &outcome, 0);
  assert_int_equal(outcome, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_child_of_a_fork_gets_working_tiles),
      cmocka_unit_test(parts_run_once_on_any_number_of_tiles),
      cmocka_unit_test(tasks_and_parts_share_the_tiles),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
