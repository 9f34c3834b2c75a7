/* Parses a subcommand's part of the command line, and prints its help. */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/options/spelling.h"
#include "base/util.h"
#include "cli/cli.h"

static const cli_option help_option = {"help", 'h', CLI_SWITCH, NULL, "print this text"};
static const cli_option json_option = {"json", 0, CLI_SWITCH, NULL, "print JSON"};

typedef struct {
  const cli_option *items[CLI_MOST_OPTIONS + 2];
  int count;
} option_list;

static option_list options_of(const cli_command *command) {
  option_list list = {0};
  for (int i = 0; i < CLI_MOST_OPTIONS && command->options[i].name; i++)
    list.items[list.count++] = &command->options[i];
  if (!command->has_no_json) list.items[list.count++] = &json_option;
  list.items[list.count++] = &help_option;
  return list;
}

int cli_misuse(const cli_command *command, const char *format, ...) {
  char message[512];
  va_list values;
  va_start(values, format);
  vsnprintf(message, sizeof message, format, values);
  va_end(values);
  fputs("stoker: ", stderr);
  cli_print_text(stderr, stk_bytes_of(message));
  fprintf(stderr, "\nSee 'stoker %s%s--help'.\n", command ? command->name : "", command ? " " : "");
  return CLI_MISUSE;
}

const char *cli_nearest(const char *word, size_t size, const char *const *names, int count) {
  const char *nearest = NULL;
  int least = 3;
  for (int i = 0; i < count && size > 1; i++) {
    int distance = strncmp(word, names[i], size) == 0 ? 1 : stk_edit_distance(word, size, names[i]);
    if (distance >= least) continue;
    least = distance;
    nearest = names[i];
  }
  return nearest;
}

static void print_help(const cli_command *command) {
  printf("Usage: stoker %s [OPTIONS]%s%s\n\n%s.\n", command->name, command->operands ? " " : "",
         command->operands ? command->operands : "", command->summary);
  if (command->details) printf("\n%s\n", command->details);
  puts("\nOptions:");
  option_list list = options_of(command);
  for (int i = 0; i < list.count; i++) {
    const cli_option *option = list.items[i];
    int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    width += printf("--%s %s", option->name, option->placeholder ? option->placeholder : "");
    printf("%*s%s\n", (int)stk_max(31 - width, 1), "", option->help);
  }
}

/* -1 unless the text is a number of this kind. */
static int64_t parse_number(const char *text, cli_option_kind kind) {
  static const char *const units[][3] = {
      {"", "B", "B"}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};
  if (*text < '0' || *text > '9') return -1;
  char *unit = NULL;
  errno = 0;
  int64_t value = strtoll(text, &unit, 10);
  if (errno) return -1;
  if (kind == CLI_COUNT) return *unit ? -1 : value;
  for (int power = 0; power < (int)STK_COUNT_OF(units); power++)
    for (int i = 0; i < 3; i++)
      if (strcasecmp(unit, units[power][i]) == 0 && value && value <= INT64_MAX >> (10 * power))
        return value << (10 * power);
  return -1;
}

/* *value is what the word itself gives the option, or NULL. */
static const cli_option *find_option(const cli_command *command, const char *word,
                                     const char **value) {
  option_list list = options_of(command);
  const char *names[STK_COUNT_OF(list.items)];
  bool is_long = word[1] == '-';
  const char *name = word + 1 + is_long;
  size_t size = strcspn(name, "=");
  for (int i = 0; i < list.count; i++) {
    const cli_option *option = list.items[i];
    names[i] = option->name;
    *value = is_long ? (name[size] ? name + size + 1 : NULL) : (name[1] ? name + 1 : NULL);
    if (is_long ? strlen(option->name) == size && strncmp(option->name, name, size) == 0
                : option->letter == *name && (!*value || option->kind != CLI_SWITCH))
      return option;
  }
  const char *nearest = cli_nearest(name, size, names, list.count);
  cli_misuse(command, "there is no option %.*s%s%s%s", (int)(name - word + size), word,
             nearest ? "; did you mean --" : "", nearest ? nearest : "", nearest ? "?" : "");
  return NULL;
}

/* Consumes an option, and its value if that is the next word. */
static int take_option(cli_args *args, char ***words, bool *wants_help) {
  const cli_command *command = args->command;
  const char *value = NULL;
  const cli_option *option = find_option(command, *(*words)++, &value);
  if (!option) return CLI_MISUSE;
  if (option->kind == CLI_SWITCH && value)
    return cli_misuse(command, "--%s takes no value", option->name);
  if (option->kind == CLI_SWITCH) value = "";
  if (!value && !**words) return cli_misuse(command, "--%s needs a value", option->name);
  if (!value) value = *(*words)++;
  if (option->kind >= CLI_COUNT && parse_number(value, option->kind) < 0)
    return cli_misuse(command, "--%s takes %s, not '%s'", option->name,
                      option->kind == CLI_COUNT ? "a whole number" : "a size such as 4096 or 2G",
                      value);
  if (option == &help_option)
    *wants_help = true;
  else if (option == &json_option)
    args->json = true;
  else
    args->values[option - command->options] = value;
  return CLI_SUCCESS;
}

bool cli_parse(const cli_command *command, char **words, cli_args *out, int *exit_code) {
  *out = (cli_args){.command = command, .operands = words};
  *exit_code = CLI_SUCCESS;
  bool options_ended = false, wants_help = false;
  while (*words && !*exit_code && !wants_help) {
    if (!options_ended && strcmp(*words, "--") == 0) {
      options_ended = true;
      words++;
    } else if (!options_ended && (*words)[0] == '-' && (*words)[1]) {
      *exit_code = take_option(out, &words, &wants_help);
    } else {
      out->operands[out->operand_count++] = *words++;
      options_ended |= command->operands_end_options;
    }
  }
  out->operands[out->operand_count] = NULL;
  if (wants_help) print_help(command);
  if (wants_help || *exit_code) return false;
  if (command->operands && !out->operand_count)
    *exit_code = cli_misuse(command, "%s needs %s", command->name, command->operands);
  if (!command->operands && out->operand_count)
    *exit_code = cli_misuse(command, "%s does not take '%s'", command->name, out->operands[0]);
  return !*exit_code;
}

static int index_of(const cli_args *args, const char *name) {
  for (int i = 0; i < CLI_MOST_OPTIONS; i++)
    if (args->values[i] && strcmp(args->command->options[i].name, name) == 0) return i;
  return -1;
}

const char *cli_text(const cli_args *args, const char *name) {
  int index = index_of(args, name);
  return index < 0 ? NULL : args->values[index];
}

int64_t cli_number(const cli_args *args, const char *name, int64_t fallback) {
  int index = index_of(args, name);
  return index < 0 ? fallback
                   : parse_number(args->values[index], args->command->options[index].kind);
}
