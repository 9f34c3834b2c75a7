/* Flags as text, and the process's own: STOKER_FLAGS and the applied configuration. */
#include <ctype.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/options/values.h"

/* Text pasted from a page or a script has no-break spaces and continued lines. */
static size_t space_at(const char *text) {
  if (isspace((unsigned char)*text)) return 1;
  if (text[0] == '\\' && (text[1] == '\n' || text[1] == '\r')) return 2;
  return strncmp(text, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

static char *skip_spaces(char *text) {
  for (size_t size; (size = space_at(text));) text += size;
  return text;
}

/* Cuts the next word out of *rest, in place and without its quotes. */
static stk_status next_word(char **rest, char **word) {
  char *in = skip_spaces(*rest), *out = in, quote = 0;
  *word = in;
  for (; *in && (quote || !space_at(in)); in++) {
    if (quote ? *in == quote : *in == '"' || *in == '\'')
      quote = quote ? '\0' : *in;
    else if (!quote && in[0] == '\\' && in[1] == ' ')
      *out++ = *++in;
    else
      *out++ = *in;
  }
  *rest = skip_spaces(in);
  *out = '\0';
  if (quote)
    return stk_fail(STK_INVALID_ARGUMENT, "a quote (%c) is not closed in: %s", quote, *word);
  if (strstr(*word, "\u201c") || strstr(*word, "\u2018"))
    return stk_fail(STK_INVALID_ARGUMENT, "%s has curly quotes; use straight ones", *word);
  return STK_OK;
}

/* --noname, --no-name and --no_name switch an option off. */
static bool find_negated(const char *name, stk_option *out) {
  if (strncmp(name, "no", 2) != 0) return false;
  stk_status status =
      stk_option_find(name + 2 + (name[2] == '-' || name[2] == '_'), STK_AS_FLAG, out);
  bool found = !status && stk_options[*out].type == STK_TAKES_BOOL;
  stk_status_free(status);
  return found;
}

static stk_status set_flag(stk_config *config, char **rest) {
  char *word = NULL;
  STK_TRY(next_word(rest, &word));
  if (*word != '-')
    return stk_fail(STK_INVALID_ARGUMENT, "'%s' is not a flag: write --name or --name=value", word);
  char *name = word + 1 + (word[1] == '-');
  char *value = strchr(name, '=');
  if (value) *value++ = '\0';
  stk_option option = 0;
  if (!value && find_negated(name, &option)) return stk_option_set(config, option, "false");
  STK_TRY(stk_option_find(name, STK_AS_FLAG, &option));
  const stk_option_info *info = &stk_options[option];
  const char *next = *rest;
  if (!value && *next == '=')
    return stk_fail(STK_INVALID_ARGUMENT, "write --%s=VALUE without spaces", name);
  if (!value && *next && (*next != '-' || isdigit((unsigned char)next[1]) || next[1] == '.'))
    STK_TRY(next_word(rest, &value));
  if (!value && info->type != STK_TAKES_BOOL && !(info->choices && strstr(info->choices, "true")))
    return stk_fail(STK_INVALID_ARGUMENT, "--%s needs a value", name);
  return stk_option_set_as(config, option, STK_AS_FLAG, value ? value : "true");
}

/* Docker's and systemd's files of variables keep the quotes around the whole value. */
static char *without_outer_quotes(char *text) {
  char *close = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
  if (!close || *skip_spaces(close + 1)) return text;
  *close = '\0';
  return skip_spaces(text + 1);
}

stk_status stk_config_set_flags(stk_config *config, const char *flags) {
  char *copy = stk_strdup(flags);
  if (!copy) return stk_out_of_memory();
  stk_status status = STK_OK;
  char *rest = without_outer_quotes(skip_spaces(copy));
  while (*rest && !status) status = set_flag(config, &rest);
  stk_free(copy);
  return status;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these two */
static stk_config *environment, *lower;
static _Atomic(const stk_config *) applied;

static stk_status parse_flags(const char *flags, stk_config **out) {
  stk_config *config = NULL;
  STK_TRY(stk_config_create(&config));
  stk_status status = stk_config_set_flags(config, flags);
  if (status)
    stk_config_destroy(config);
  else
    *out = config;
  return status;
}

/* A failure is not kept, so that each caller hears of it. */
static stk_status read_environment(void) {
  if (environment) return STK_OK;
  const char *flags = getenv("STOKER_FLAGS");
  STK_TRY(stk_annotate(parse_flags(flags ? flags : "", &environment), "STOKER_FLAGS"));
  atomic_compare_exchange_strong(&applied, &(const stk_config *){NULL}, environment);
  return STK_OK;
}

const stk_config *stk_applied_config(void) {
  static const stk_config nothing_set;
  if (!atomic_load(&applied)) {
    pthread_mutex_lock(&lock);
    stk_status_free(read_environment());
    pthread_mutex_unlock(&lock);
  }
  const stk_config *config = atomic_load(&applied);
  return config ? config : &nothing_set;
}

stk_status stk_config_over_flags(const stk_config *config, stk_config **out) {
  STK_TRY(stk_config_create(out));
  pthread_mutex_lock(&lock);
  stk_status status = read_environment();
  const stk_config *layers[] = {lower, environment, config};
  for (int i = 0; i < 3 && !status; i++)
    if (layers[i]) status = stk_config_overlay(*out, layers[i]);
  pthread_mutex_unlock(&lock);
  if (status) {
    stk_config_destroy(*out);
    *out = NULL;
  }
  return status;
}

void stk_config_publish(stk_config *config) {
  static atomic_bool helped;
  config->replaced = atomic_exchange(&applied, config);
  if (stk_option_on(config, STK_OPTION_HELP) && !atomic_exchange(&helped, true))
    stk_options_print_help(stderr);
}

stk_status stk_set_lower_flags(const char *flags) {
  stk_config *parsed = NULL;
  STK_TRY(parse_flags(flags, &parsed));
  pthread_mutex_lock(&lock);
  stk_config_destroy(lower);
  lower = parsed;
  pthread_mutex_unlock(&lock);
  return STK_OK;
}
