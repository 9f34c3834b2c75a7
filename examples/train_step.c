/* Trains a saved step through the C API, with a checkpoint after each epoch.
 *
 *   python examples/infeed_loop.py FOLDER
 *   cc examples/train_step.c -lstoker -o train_step
 *   ./train_step FOLDER/model.step FOLDER/model.state 5 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <stoker/trainer.h>

static stk_status train_one_epoch(stk_trainer *trainer, const char *checkpoint) {
  stk_trainer_reset_metrics(trainer);
  stk_status status = stk_trainer_advance(trainer, -1);
  if (status) return status;
  printf("epoch %" PRId64, stk_trainer_epochs(trainer));
  for (int i = 0; i < stk_trainer_metric_count(trainer); i++)
    printf("  %s %.4f", stk_trainer_metric_name(trainer, i), stk_trainer_metric(trainer, i));
  printf("\n");
  return stk_trainer_save(trainer, checkpoint);
}

int main(int argc, char **argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: %s STEP CHECKPOINT EPOCHS\n", argv[0]);
    return 2;
  }
  stk_trainer *trainer = NULL;
  stk_status status = stk_trainer_open(argv[1], NULL, argv[2], &trainer);
  while (!status && stk_trainer_epochs(trainer) < strtol(argv[3], NULL, 10))
    status = train_one_epoch(trainer, argv[2]);
  stk_trainer_close(trainer);
  if (!status) return 0;
  fprintf(stderr, "%s\n", stk_status_message(status));
  stk_status_free(status);
  return 1;
}
