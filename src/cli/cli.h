/* The `stoker` command: a table of subcommands, their options, and what they share for output. */
#ifndef STK_CLI_CLI_H
#define STK_CLI_CLI_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/status.h"
#include "base/text.h"
#include "stoker/dtype.h"

/* Every subcommand, in the order of --help. `name` is defined as cli_name_command in name.c. */
// clang-format off
#define CLI_COMMANDS(X) \
  X(inspect) \
  X(head) \
  X(verify) \
  X(bench) \
  X(devices) \
  X(explain) \
  X(run) \
  X(report) \
  X(version)
// clang-format on

/* Exit codes. */
enum { CLI_SUCCESS = 0, CLI_FAILURE = 1, CLI_MISUSE = 2 };

typedef enum {
  CLI_SWITCH,
  CLI_TEXT,
  CLI_COUNT, /* an integer from 0 up */
  CLI_SIZE,  /* bytes from 1 up, perhaps with K, M or G */
} cli_option_kind;

typedef struct {
  const char *name; /* without the dashes */
  char letter;      /* or 0 */
  cli_option_kind kind;
  const char *placeholder; /* for the value, in --help */
  const char *help;
} cli_option;

enum { CLI_MOST_OPTIONS = 12 };

typedef struct cli_command cli_command;

/* A command line, already checked against the command's options. */
typedef struct {
  const cli_command *command;
  bool json;
  int operand_count;
  char **operands; /* a NULL follows the last */
  const char *values[CLI_MOST_OPTIONS];
} cli_args;

struct cli_command {
  const char *name, *summary;
  const char *operands;                 /* such as "FILE...": one or more; with NULL, none */
  const char *details;                  /* for its own --help; or NULL */
  bool operands_end_options;            /* all after the first operand is operands too */
  bool has_no_json;                     /* otherwise it takes --json, and must honour it */
  cli_option options[CLI_MOST_OPTIONS]; /* beside --help and --json */
  int (*run)(const cli_args *args);     /* returns the exit code */
};

#define CLI_DECLARE_COMMAND(name) extern const cli_command cli_##name##_command;
CLI_COMMANDS(CLI_DECLARE_COMMAND)

/* options.c */

/* Reorders `words`, which end with NULL. Returns false if the command is not to run, because help
 * or a complaint has been printed; *exit_code is then set. */
bool cli_parse(const cli_command *command, char **words, cli_args *out, int *exit_code);

/* The option's value, "" for a switch that is on, or NULL if it was not given. */
const char *cli_text(const cli_args *args, const char *name);
int64_t cli_number(const cli_args *args, const char *name, int64_t fallback);

/* Complains of the command line, points to --help and returns CLI_MISUSE. `command` may be NULL. */
int cli_misuse(const cli_command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The likeliest of the names that the first `size` bytes of `word` could be a slip for, or NULL. */
const char *cli_nearest(const char *word, size_t size, const char *const *names, int count);

/* output.c */

/* Prints a failure on stderr, frees it, and returns the exit code for it. Accepts STK_OK. */
int cli_report(stk_status status);

bool cli_is_utf8(stk_bytes text);

/* For a terminal: control characters and what is not UTF-8 are written as \xNN. */
void cli_print_text(FILE *to, stk_bytes text);

/* Such as "31.5 MB". */
typedef struct {
  char text[16];
} cli_size_text;
cli_size_text cli_format_size(double bytes);

#endif
