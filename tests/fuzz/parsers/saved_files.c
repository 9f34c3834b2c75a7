/* Files of sections: saved executables, saved steps and checkpoints. */
#include <stdlib.h>

#include "fuzz.h"
#include "runtime/executable/executable.h"
#include "stoker/trainer.h"

void fuzz_saved_executable(fuzz_input input) {
  fuzz_repair_last_crc(input);
  fuzz_put_file("file", fuzz_bytes(input));
  stk_bytes file;
  if (!fuzz_opens(stk_saved_read("file", &file))) return;
  fuzz_allow_greed();
  stk_device device = stk_default_device();
  stk_executable *executable = NULL;
  fuzz_opens(stk_executable_load(&device, file, &executable));
  stk_executable_destroy(executable);
  stk_saved_free(file);
}

static stk_bytes stored_step(void) {
  static fuzz_input step;
  if (!step.data) step = fuzz_stored("saved/step");
  return fuzz_bytes(step);
}

static bool shares_section(stk_bytes file, const char *name) {
  stk_bytes ours, theirs;
  FUZZ_CHECK_OK(stk_saved_find(stored_step(), name, &ours));
  return fuzz_accepts(stk_saved_find(file, name, &theirs)) && fuzz_equal(ours, theirs);
}

/* Another program or dataset may rightly take for ever; those have targets of their own. */
static void train(stk_bytes step, const char *checkpoint) {
  stk_trainer *trainer = NULL;
  fuzz_put_file("step", step);
  if (!fuzz_opens(stk_trainer_open("step", NULL, checkpoint, &trainer))) return;
  for (int i = 0; i < stk_trainer_metric_count(trainer); i++)
    free(fuzz_text(fuzz_bytes_of(stk_trainer_metric_name(trainer, i))));
  if (shares_section(step, "program") && shares_section(step, "dataset"))
    for (int i = 0; i < 2; i++) fuzz_accepts(stk_trainer_advance(trainer, 3));
  FUZZ_CHECK(stk_trainer_steps(trainer) >= 0 && stk_trainer_epochs(trainer) >= 0);
  if (fuzz_accepts(stk_trainer_save(trainer, "next")))
    FUZZ_CHECK_OK(stk_saved_check(fuzz_last_written()));
  stk_trainer_close(trainer);
}

void fuzz_saved_step(fuzz_input input) {
  fuzz_repair_last_crc(input);
  fuzz_allow_greed();
  train(fuzz_bytes(input), NULL);
}

void fuzz_checkpoint(fuzz_input input) {
  stk_bytes position;
  fuzz_repair_last_crc(input);
  if (fuzz_accepts(stk_saved_check(fuzz_bytes(input))) &&
      fuzz_accepts(stk_saved_find(fuzz_bytes(input), "position", &position)))
    fuzz_repair_last_crc((fuzz_input){(unsigned char *)position.data, position.size});
  fuzz_repair_last_crc(input);
  fuzz_put_file("checkpoint", fuzz_bytes(input));
  train(stored_step(), "checkpoint");
}
