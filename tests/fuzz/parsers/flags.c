/* STOKER_FLAGS, and the command's own line. Nothing is applied or run. */
#include <stdlib.h>

#include "base/options.h"
#include "cli/cli.h"
#include "fuzz.h"

/* What an option took must read as its type, and be taken again. */
static void check_option(const stk_config *config, stk_option option, stk_config *copy) {
  const stk_option_info *info = &stk_options[option];
  int64_t numbers[STK_MAX_UNITS] = {0};
  int count = info->type == STK_TAKES_INTEGERS ? stk_option_list(config, option, numbers) : 0;
  if (info->type == STK_TAKES_INTEGER) numbers[count++] = stk_option_int(config, option);
  for (int i = 0; i < count; i++) FUZZ_CHECK(numbers[i] >= info->low && numbers[i] <= info->high);
  if (info->type == STK_TAKES_REAL) {
    double real = stk_option_real(config, option);
    FUZZ_CHECK(real >= (double)info->low && real <= (double)info->high);
  }
  FUZZ_CHECK_OK(stk_config_set(copy, info->name, stk_option_text(config, option)));
  FUZZ_CHECK(stk_option_int(copy, option) == stk_option_int(config, option));
}

void fuzz_flags(fuzz_input input) {
  char *text = fuzz_text(fuzz_bytes(input));
  stk_config *config = NULL, *copy = NULL;
  FUZZ_CHECK_OK(stk_config_create(&config));
  FUZZ_CHECK_OK(stk_config_create(&copy));
  fuzz_opens(stk_config_set_flags(config, text));
  for (stk_option option = 0; option < STK_OPTION_COUNT; option++)
    if (stk_option_is_set(config, option)) check_option(config, option, copy);
  for (stk_spelling spelling = STK_AS_PATH; spelling <= STK_AS_COMPILE_OPTION; spelling++)
    if (!strchr(text, '=')) fuzz_accepts(stk_option_find(text, spelling, &(stk_option){0}));
  stk_config_destroy(copy);
  stk_config_destroy(config);
  free(text);
}

/* The command's number, then a word on each line. */
void fuzz_command_line(fuzz_input input) {
#define AS_ADDRESS(name) &cli_##name##_command,
  static const cli_command *const commands[] = {CLI_COMMANDS(AS_ADDRESS)};
  const cli_command *command = commands[fuzz_choice(&input) % STK_COUNT_OF(commands)];
  char *text = fuzz_text(fuzz_bytes(input)), *rest = text, *words[16] = {0};
  for (size_t i = 0; i + 1 < STK_COUNT_OF(words); i++) words[i] = strsep(&rest, "\n");
  cli_args args;
  bool parsed = cli_parse(command, words, &args, &(int){0});
  fuzz_was_refused |= !parsed;
  for (int i = 0; parsed && i < CLI_MOST_OPTIONS; i++)
    if (command->options[i].kind >= CLI_COUNT)
      FUZZ_CHECK(cli_number(&args, command->options[i].name, 0) >= 0);
  free(text);
}
