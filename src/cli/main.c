#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "cli/cli.h"

#define AS_ADDRESS(name) &cli_##name##_command,
static const cli_command *const commands[] = {CLI_COMMANDS(AS_ADDRESS)};
enum { COMMAND_COUNT = STK_COUNT_OF(commands) };

static void print_overview(FILE *to) {
  fputs("Usage: stoker COMMAND [OPTIONS] ...\n\nCommands:\n", to);
  for (int i = 0; i < COMMAND_COUNT; i++)
    fprintf(to, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
  fputs(
      "\n'stoker COMMAND --help' describes one. The exit code is 0 for success, 1 for a failure\n"
      "and 2 for a wrong command line.\n",
      to);
}

static int run_command(const char *name, char **words) {
  const char *names[COMMAND_COUNT];
  for (int i = 0; i < COMMAND_COUNT; i++) {
    names[i] = commands[i]->name;
    if (strcmp(names[i], name) != 0) continue;
    cli_args args;
    int exit_code = CLI_SUCCESS;
    return cli_parse(commands[i], words, &args, &exit_code) ? commands[i]->run(&args) : exit_code;
  }
  const char *nearest = cli_nearest(name, strlen(name), names, COMMAND_COUNT);
  if (nearest) return cli_misuse(NULL, "there is no command '%s'; did you mean %s?", name, nearest);
  return cli_misuse(NULL, "there is no command '%s'", name);
}

static int dispatch(char **words) {
  if (!*words) {
    print_overview(stderr);
    return CLI_MISUSE;
  }
  if (strcmp(*words, "--version") == 0) return run_command("version", words + 1);
  if (strcmp(*words, "help") != 0 && strcmp(*words, "--help") != 0 && strcmp(*words, "-h") != 0)
    return run_command(*words, words + 1);
  if (words[1]) return run_command(words[1], (char *[]){"--help", NULL});
  print_overview(stdout);
  return CLI_SUCCESS;
}

int main(int count, char **words) {
  int exit_code = dispatch(words + (count > 0));
  if (fflush(stdout) != 0 || ferror(stdout))
    return cli_report(stk_fail_errno(errno, "cannot write the output"));
  return exit_code;
}
