/* A training loop with checkpoints, with each call failing in turn, or being the process's last. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faults/sweep.h"
#include "runtime/device/storage.h"
#include "runtime/executable/saved.h"
#include "stoker/trainer.h"

#define STEP STK_TESTS_DIR "/faults/samples/training.step"
enum { STEPS = 5, SAVE_EVERY = 2 }; /* an epoch has 3 */

static stk_status fold_state(const char *checkpoint, uint32_t *digest) {
  stk_bytes file = {0}, state = {0};
  STK_TRY(stk_saved_read(checkpoint, &file));
  stk_status status = stk_saved_find(file, "state", &state);
  fold_bytes(digest, state.data, state.size);
  stk_saved_free(file);
  return status;
}

static stk_status train_until(int64_t steps, const char *checkpoint) {
  stk_trainer *trainer = NULL;
  stk_storage_trim();
  STK_TRY(stk_trainer_open(STEP, NULL, checkpoint, &trainer));
  stk_status status = STK_OK;
  while (!status && stk_trainer_steps(trainer) < steps) {
    status = stk_trainer_advance(trainer, 1);
    if (!status && stk_trainer_steps(trainer) % SAVE_EVERY == 0)
      status = stk_trainer_save(trainer, checkpoint);
  }
  if (!status) status = stk_trainer_save(trainer, checkpoint);
  stk_trainer_close(trainer);
  return status;
}

static stk_status train(void *checkpoint, uint32_t *digest) {
  STK_TRY(train_until(1, checkpoint));
  STK_TRY(train_until(STEPS, checkpoint));
  return fold_state(checkpoint, digest);
}

static void finish_from_checkpoint(void *checkpoint, uint32_t sound) {
  uint32_t digest = 0;
  assert_int_equal(stk_storage_read_stats().in_use, 0);
  if (access("state", F_OK) != 0) return;
  assert_ok(train_until(STEPS, checkpoint));
  assert_ok(fold_state(checkpoint, &digest));
  assert_int_equal(digest, sound);
  assert_int_equal(remove_files("state"), 1);
}

TEST(any_allocation_may_fail) {
  assert_true(sweep(&(workload){"training", train, finish_from_checkpoint, "state"}, NO_MEMORY) >
              100);
}

TEST(any_call_on_a_file_may_fail_also_behind_a_link) {
  assert_int_equal(symlink("state", "link"), 0);
  workload work = {"training", train, finish_from_checkpoint, "link"};
  assert_true(sweep(&work, BROKEN_DISK) > 20);
  assert_int_equal(unlink("link"), 0);
}

TEST(a_kill_in_any_call_on_a_file_leaves_a_checkpoint_that_resumes) {
#ifdef STK_TESTS_EMULATED
  skip(); /* qemu 7 itself aborts when the child of a fork starts a thread */
#endif
  uint32_t sound = 0;
  int kills = 0;
  assert_ok(train("state", &sound));
  remove_files("state");
  for (int outcome = 1; outcome; kills++) {
    pid_t child = fork();
    if (!child) {
      inject_fault(SUDDEN_DEATH, kills, false);
      _exit(train("state", &(uint32_t){0}) != STK_OK);
    }
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_true(!outcome || WTERMSIG(outcome) == SIGKILL);
    finish_from_checkpoint("state", sound);
    remove_files(".stoker-draft-*");
  }
  assert_true(kills > 20);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_allocation_may_fail),
      cmocka_unit_test(any_call_on_a_file_may_fail_also_behind_a_link),
      cmocka_unit_test(a_kill_in_any_call_on_a_file_leaves_a_checkpoint_that_resumes)};
  return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
