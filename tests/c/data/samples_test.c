/* The step and the checkpoint that each release saved in tests/samples train as XLA:CPU did. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"
#include "stoker/trainer.h"

enum { STEPS = 24, STEPS_IN_CHECKPOINT = 12 };

static void read_losses(double losses[STEPS]) {
  char text[32 * STEPS] = "", *at = text;
  FILE *file = fopen("step-losses.txt", "r");
  assert_true(file && fread(text, 1, sizeof text - 1, file));
  if (file) fclose(file);
  for (int step = 0; step < STEPS; step++) losses[step] = strtod(at, &at);
}

static void check_losses(const char *checkpoint, int first_step) {
  double losses[STEPS];
  read_losses(losses);
  stk_trainer *trainer = NULL;
  assert_ok(stk_trainer_open("step", NULL, checkpoint, &trainer));
  assert_int_equal(stk_trainer_steps(trainer), first_step);
  for (int step = first_step; step < STEPS; step++) {
    stk_trainer_reset_metrics(trainer);
    assert_ok(stk_trainer_advance(trainer, 1));
    double error = stk_trainer_metric(trainer, 0) - losses[step];
    if (!(error * error < 1e-8)) fail_msg("the loss of step %d is off by %g", step, error);
  }
  stk_trainer_close(trainer);
}

TEST(each_release_s_step_trains_and_resumes) {
  glob_t releases;
  assert_int_equal(chdir(STK_TESTS_DIR), 0);
  assert_int_equal(glob("../samples/*[0-9]", 0, NULL, &releases), 0);
  for (size_t i = 0; i < releases.gl_pathc; i++) {
    assert_int_equal(chdir(STK_TESTS_DIR) || chdir(releases.gl_pathv[i]), 0);
    check_losses(NULL, 0);
    check_losses("checkpoint", STEPS_IN_CHECKPOINT);
  }
  globfree(&releases);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_release_s_step_trains_and_resumes)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
