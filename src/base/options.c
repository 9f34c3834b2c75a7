/* Configurations, and the values of their options. */
#include "base/options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/options/values.h"
#include "base/util.h"

static stk_status check_chip(const char *name) {
  bool known = !*name || !strcmp(name, "ipu1") || !strcmp(name, "ipu2") || !strcmp(name, "tpu");
  return known ? STK_OK : stk_fail(STK_INVALID_ARGUMENT, "must be ipu1, ipu2, tpu or empty");
}

const stk_option_info stk_options[STK_OPTION_COUNT] = {
#define STK_OPTION(id, path, takes, default_text, ...) \
  [STK_OPTION_##id] = {                                \
      .name = path, .type = STK_TAKES_##takes, .fallback = default_text, .help = __VA_ARGS__},
#include "base/options.def"
#undef STK_OPTION
};

/* A piece of a text, without the spaces around it. */
typedef struct {
  const char *start;
  int size;
} word;

static word trimmed(const char *start, size_t size) {
  while (size && isspace((unsigned char)start[size - 1])) size--;
  for (; size && isspace((unsigned char)*start); size--) start++;
  return (word){start, (int)stk_min((int64_t)size, INT_MAX)};
}

/* Takes the next item of a list with commas, which may stand in brackets or end with a comma. */
static bool next_item(word *list, word *item) {
  if (list->size >= 2 && strchr("[(", *list->start) && strchr("])", list->start[list->size - 1]))
    *list = trimmed(list->start + 1, (size_t)list->size - 2);
  if (!list->size) return false;
  const char *comma = memchr(list->start, ',', (size_t)list->size);
  int taken = comma ? (int)(comma - list->start) : list->size;
  *item = trimmed(list->start, (size_t)taken);
  taken += comma != NULL;
  *list = trimmed(list->start + taken, (size_t)(list->size - taken));
  return true;
}

static word whole(const char *text) { return trimmed(text, strlen(text)); }

/* Case, hyphens and underscores do not count: "OnDemand" is "on_demand". */
static bool same_word(word a, word b) {
  for (int i = 0, k = 0;; i++, k++) {
    while (i < a.size && strchr("-_", a.start[i])) i++;
    while (k < b.size && strchr("-_", b.start[k])) k++;
    if (i == a.size || k == b.size) return i == a.size && k == b.size;
    if (tolower((unsigned char)a.start[i]) != tolower((unsigned char)b.start[k])) return false;
  }
}

static int position_of(word wanted, const char *choices) {
  word list = whole(choices), item;
  for (int position = 0; next_item(&list, &item); position++)
    if (same_word(item, wanted)) return position;
  return -1;
}

static stk_status parse_bool(word text, int64_t *out) {
  int position = position_of(text, "false,true,0,1,no,yes,off,on");
  if (position < 0)
    return stk_fail(STK_INVALID_ARGUMENT, "must be True or False, not '%.*s'", text.size,
                    text.start);
  *out = position % 2;
  return STK_OK;
}

static stk_status parse_choice(const stk_option_info *info, word text, int64_t *out) {
  *out = position_of(text, info->choices);
  if (*out >= 0) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "must be one of %s, not '%.*s'", info->choices, text.size,
                  text.start);
}

static stk_status parse_integer(const stk_option_info *info, word text, int64_t *out) {
  char *end = NULL;
  errno = 0;
  *out = strtoll(text.start, &end, 10);
  if (text.size && end == text.start + text.size && !errno && *out >= info->low &&
      *out <= info->high)
    return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT,
                  "must be an integer from %" PRId64 " to %" PRId64 ", not '%.*s'", info->low,
                  info->high, text.size, text.start);
}

/* The host's locale may write a comma for the point. */
static stk_status parse_real(const stk_option_info *info, word text, double *out) {
  char *end = NULL;
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return stk_out_of_memory();
  *out = strtod_l(text.start, &end, plain);
  freelocale(plain);
  if (text.size && end == text.start + text.size && *out >= (double)info->low &&
      *out <= (double)info->high)
    return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT,
                  "must be a number from %" PRId64 " to %" PRId64 ", not '%.*s'", info->low,
                  info->high, text.size, text.start);
}

static stk_status parse_list(const stk_option_info *info, word list, int64_t *out) {
  word item;
  for (int count = 0; next_item(&list, &item); count++) {
    int64_t number = 0;
    if (count == STK_MAX_UNITS)
      return stk_fail(STK_INVALID_ARGUMENT, "must have at most %d items", STK_MAX_UNITS);
    if (info->type == STK_TAKES_INTEGERS) {
      STK_TRY(parse_integer(info, item, &number));
    } else {
      STK_TRY(parse_choice(info, item, &number));
      *out |= INT64_C(1) << number;
    }
  }
  return STK_OK;
}

static stk_status parse(const stk_option_info *info, const char *text, stk_option_value *out) {
  switch (info->type) {
    case STK_TAKES_BOOL: return parse_bool(whole(text), &out->integer);
    case STK_TAKES_INTEGER: return parse_integer(info, whole(text), &out->integer);
    case STK_TAKES_REAL: return parse_real(info, whole(text), &out->real);
    case STK_TAKES_CHOICE: return parse_choice(info, whole(text), &out->integer);
    case STK_TAKES_CHOICES:
    case STK_TAKES_INTEGERS: return parse_list(info, whole(text), &out->integer);
    default: return STK_OK;
  }
}

static stk_option_value defaults[STK_OPTION_COUNT];

static void parse_defaults(void) {
  for (int i = 0; i < STK_OPTION_COUNT; i++)
    if (stk_options[i].fallback)
      stk_status_free(parse(&stk_options[i], stk_options[i].fallback, &defaults[i]));
}

static const stk_option_value *value_of(const stk_config *config, stk_option option) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (config->values[option].text) return &config->values[option];
  pthread_once(&once, parse_defaults);
  return &defaults[option];
}

bool stk_option_is_set(const stk_config *config, stk_option option) {
  return config->values[option].text != NULL;
}

int64_t stk_option_int(const stk_config *config, stk_option option) {
  return value_of(config, option)->integer;
}

double stk_option_real(const stk_config *config, stk_option option) {
  return value_of(config, option)->real;
}

const char *stk_option_text(const stk_config *config, stk_option option) {
  if (config->values[option].text) return config->values[option].text;
  return stk_options[option].fallback ? stk_options[option].fallback : "";
}

int stk_option_list(const stk_config *config, stk_option option, int64_t out[STK_MAX_UNITS]) {
  word list = whole(stk_option_text(config, option)), item;
  int count = 0;
  while (next_item(&list, &item)) out[count++] = strtoll(item.start, NULL, 10);
  return count;
}

/* No shell expands a tilde inside a variable, and the process may change its folder later. */
static char *absolute_path(const char *path) {
  char folder[PATH_MAX];
  const char *base = NULL;
  if (path[0] == '~' && (!path[1] || path[1] == '/')) base = getenv("HOME");
  if (base)
    path += path[1] ? 2 : 1;
  else if (*path && *path != '/' && !strstr(path, "://"))
    base = getcwd(folder, sizeof folder);
  if (!base) return stk_strdup(path);
  size_t size = strlen(base) + strlen(path) + 2;
  char *joined = stk_malloc(size);
  if (joined) snprintf(joined, size, "%s/%s", base, path);
  return joined;
}

/* One spelling for each value, so that equal options make equal keys. */
static char *canonical_text(const stk_option_info *info, const char *text, int64_t integer) {
  char buffer[64];
  if (info->type == STK_TAKES_PATH) return absolute_path(text);
  if (info->type == STK_TAKES_BOOL) return stk_strdup(integer ? "true" : "false");
  if (info->type == STK_TAKES_INTEGER) {
    snprintf(buffer, sizeof buffer, "%" PRId64, integer);
  } else if (info->type == STK_TAKES_CHOICE) {
    word list = whole(info->choices), item = list;
    for (int64_t i = 0; i <= integer; i++) next_item(&list, &item);
    snprintf(buffer, sizeof buffer, "%.*s", item.size, item.start);
  } else {
    return stk_strdup(text);
  }
  return stk_strdup(buffer);
}

stk_status stk_option_set(stk_config *config, stk_option option, const char *value) {
  const stk_option_info *info = &stk_options[option];
  stk_option_value parsed = {0};
  if (value) {
    STK_TRY(parse(info, value, &parsed));
    if (info->check) STK_TRY(info->check(value));
    parsed.text = canonical_text(info, value, parsed.integer);
    if (!parsed.text) return stk_out_of_memory();
  }
  stk_free(config->values[option].text);
  config->values[option] = parsed;
  return STK_OK;
}

stk_status stk_config_create(stk_config **out) {
  *out = stk_calloc(1, sizeof **out);
  return *out ? STK_OK : stk_out_of_memory();
}

void stk_config_destroy(stk_config *config) {
  for (int i = 0; config && i < STK_OPTION_COUNT; i++) stk_free(config->values[i].text);
  stk_free(config);
}

stk_status stk_config_overlay(stk_config *config, const stk_config *over) {
  for (int i = 0; i < STK_OPTION_COUNT; i++)
    if (over->values[i].text) STK_TRY(stk_option_set(config, i, over->values[i].text));
  return STK_OK;
}

stk_status stk_config_copy(const stk_config *config, stk_config **out) {
  STK_TRY(stk_config_create(out));
  stk_status status = stk_config_overlay(*out, config);
  if (status) {
    stk_config_destroy(*out);
    *out = NULL;
  }
  return status;
}

stk_status stk_option_set_as(stk_config *config, stk_option option, stk_spelling spelling,
                             const char *value) {
  stk_status status = stk_option_set(config, option, value);
  if (stk_status_code(status) != STK_INVALID_ARGUMENT) return status;
  stk_status named = stk_fail(STK_INVALID_ARGUMENT, "%s%s %s", spelling == STK_AS_FLAG ? "--" : "",
                              stk_option_spell(option, spelling).text, stk_status_message(status));
  stk_status_free(status);
  return named;
}

stk_status stk_config_set(stk_config *config, const char *name, const char *value) {
  stk_option option = 0;
  STK_TRY(stk_option_find(name, STK_AS_PATH, &option));
  return stk_option_set_as(config, option, STK_AS_PATH, value);
}

stk_status stk_config_get(const stk_config *config, const char *name, const char **out) {
  stk_option option = 0;
  *out = NULL;
  STK_TRY(stk_option_find(name, STK_AS_PATH, &option));
  *out = config->values[option].text ? config->values[option].text : stk_options[option].fallback;
  return STK_OK;
}
