/* stoker run: trains a saved step. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <string.h>

#include "base/memory.h"
#include "base/util.h"
#include "cli/cli.h"
#include "stoker/custom_op.h"
#include "stoker/trainer.h"

enum { LOG_EVERY = 100, SAVE_EVERY = 1000, EXIT_FOR_SIGNAL = 128 };

typedef struct {
  stk_trainer *trainer;
  const char *checkpoint;
  int64_t steps, epochs, log_every, save_every;
  bool json;
  int64_t logged_step, logged_ns;
} job;

static stk_trainer *_Atomic running;
static volatile sig_atomic_t caught;

static void on_signal(int number) {
  caught = number;
  if (running) stk_trainer_interrupt(running);
}

/* A second signal has its usual effect, and leaves the last checkpoint. */
static void catch_signals(stk_trainer *trainer) {
  running = trainer;
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
  sigaction(SIGINT, &action, NULL);
  sigaction(SIGTERM, &action, NULL);
}

static void print_metric(const job *j, int index) {
  stk_bytes name = stk_bytes_of(stk_trainer_metric_name(j->trainer, index));
  double value = stk_trainer_metric(j->trainer, index);
  if (!j->json) {
    fputs("  ", stdout);
    cli_print_text(stdout, name);
    printf(" %.6g", value);
    return;
  }
  fputs(index ? ", " : "", stdout);
  stk_print_json_text(stdout, name);
  printf(isfinite(value) ? ": %.9g" : ": null", value);
}

static void log_progress(job *j, int64_t epoch) {
  int64_t step = stk_trainer_steps(j->trainer), now = stk_now_ns();
  if (step == j->logged_step) return;
  double rate = 1e9 * (double)(step - j->logged_step) / (double)stk_max(now - j->logged_ns, 1);
  printf(j->json ? "{\"epoch\": %" PRId64 ", \"step\": %" PRId64
                   ", \"steps_per_second\": %.1f, \"metrics\": {"
                 : "epoch %" PRId64 "  step %" PRId64 "  %.1f steps/s",
         epoch + 1, step, rate);
  for (int i = 0; i < stk_trainer_metric_count(j->trainer); i++) print_metric(j, i);
  puts(j->json ? "}}" : "");
  fflush(stdout);
  stk_trainer_reset_metrics(j->trainer);
  j->logged_step = step;
  j->logged_ns = now;
}

static int64_t steps_to_next(int64_t step, int64_t every) {
  return every ? every - step % every : INT64_MAX;
}

static stk_status save(const job *j) {
  return j->checkpoint ? stk_trainer_save(j->trainer, j->checkpoint) : STK_OK;
}

static stk_status train(job *j) {
  for (;;) {
    int64_t step = stk_trainer_steps(j->trainer), epoch = stk_trainer_epochs(j->trainer);
    if (step >= j->steps || epoch >= j->epochs) return STK_OK;
    int64_t to_log = steps_to_next(step, j->log_every);
    int64_t to_save = steps_to_next(step, j->save_every);
    STK_TRY(stk_trainer_advance(j->trainer, stk_min(j->steps - step, stk_min(to_log, to_save))));
    int64_t done = stk_trainer_steps(j->trainer) - step;
    if (done == to_log || stk_trainer_epochs(j->trainer) > epoch) log_progress(j, epoch);
    if (done == to_save) STK_TRY(save(j));
  }
}

/* What was learnt before a dataset's error or a signal is saved too. */
static int finish(job *j, stk_status training) {
  log_progress(j, stk_trainer_epochs(j->trainer));
  if (caught && stk_status_code(training) == STK_CANCELLED) {
    stk_status_free(training);
    training = STK_OK;
  }
  int code = cli_report(training);
  if (cli_report(save(j)) != CLI_SUCCESS) return CLI_FAILURE;
  return caught && code == CLI_SUCCESS ? EXIT_FOR_SIGNAL + caught : code;
}

static stk_status load_custom_ops(const char *list) {
  if (!list) return STK_OK;
  char *text = stk_strdup(list), *rest = text;
  stk_status status = text ? STK_OK : stk_out_of_memory();
  while (rest && !status) {
    char *library = strsep(&rest, ","), *colon = strrchr(library, ':');
    if (colon) *colon = '\0';
    status = stk_custom_op_load(library, colon ? colon + 1 : "Build");
  }
  stk_free(text);
  return status;
}

static int run(const cli_args *args) {
  if (args->operand_count != 1) return cli_misuse(args->command, "give one saved step");
  job j = {.checkpoint = cli_text(args, "state"),
           .steps = cli_number(args, "steps", INT64_MAX),
           .epochs = cli_number(args, "epochs", cli_text(args, "steps") ? INT64_MAX : 1),
           .log_every = cli_number(args, "log-every", LOG_EVERY),
           .save_every = cli_number(args, "save-every", SAVE_EVERY),
           .json = args->json};
  if (!j.checkpoint && cli_text(args, "save-every"))
    return cli_misuse(args->command, "--save-every needs --state");
  stk_status status = load_custom_ops(cli_text(args, "custom-ops"));
  if (!status)
    status = stk_trainer_open(args->operands[0], cli_text(args, "files"), j.checkpoint, &j.trainer);
  /* Saving first shows a bad path before any work could be lost to it. */
  if (!status && !stk_trainer_steps(j.trainer)) status = save(&j);
  int code = cli_report(status);
  if (code == CLI_SUCCESS) {
    j.logged_step = stk_trainer_steps(j.trainer);
    j.logged_ns = stk_now_ns();
    catch_signals(j.trainer);
    code = finish(&j, train(&j));
    running = NULL;
  }
  stk_trainer_close(j.trainer);
  return code;
}

const cli_command cli_run_command = {
    .name = "run",
    .summary = "Train a saved step on its records, without Python",
    .operands = "STEP",
    .details =
        "STEP is a file from stoker.save_step. The limits count from the first state, so the "
        "same\ncommand finishes a run that was stopped. STOKER_FLAGS configures the device.",
    .options =
        {
            {"state", 's', CLI_TEXT, "FILE", "Resume from this file if it exists, and save to it"},
            {"files", 'f', CLI_TEXT, "PATTERN", "Read these files instead of the dataset's own"},
            {"epochs", 'e', CLI_COUNT, "N", "Stop after N passes (1, unless --steps is given)"},
            {"steps", 'n', CLI_COUNT, "N", "Stop after N steps"},
            {"log-every", 0, CLI_COUNT, "N", "Steps between lines of metrics (100; 0 for epochs)"},
            {"save-every", 0, CLI_COUNT, "N", "Steps between saves (1000; 0 for the end only)"},
            {"custom-ops", 0, CLI_TEXT, "LIB:NAME,...", "Load the custom ops that the step calls"},
        },
    .run = run};
