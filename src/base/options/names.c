/* The spellings of options, suggestions for wrong ones, and the help. */
#include <limits.h>
#include <string.h>

#include "base/options.h"
#include "base/options/spelling.h"
#include "base/util.h"

static const char *without(const char *prefix, const char *name) {
  return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name;
}

stk_option_name stk_option_spell(stk_option option, stk_spelling spelling) {
  stk_option_name out;
  const char *name = stk_options[option].name;
  if (spelling != STK_AS_PATH) name = without("flags.", name);
  bool per_program = spelling == STK_AS_COMPILE_OPTION;
  snprintf(out.text, sizeof out.text, "%s%s", per_program ? "stoker_" : "",
           per_program ? without("compiler.", name) : name);
  return out;
}

/* A name that lacks its category, or is part of the right one, is near too. */
static int distance(const char *given, const char *name) {
  const char *dot = strrchr(name, '.');
  int best = stk_edit_distance(given, strlen(given), name);
  if (dot) best = (int)stk_min(best, stk_edit_distance(given, strlen(given), dot + 1) + 1);
  return strlen(given) > 3 && strstr(name, given) ? (int)stk_min(best, 2) : best;
}

static bool is_offered(stk_option option, stk_spelling spelling) {
  return spelling != STK_AS_COMPILE_OPTION || stk_options[option].traits & STK_PER_PROGRAM;
}

stk_status stk_option_find(const char *name, stk_spelling spelling, stk_option *out) {
  static const char *const kinds[] = {"option", "flag", "compile option"};
  stk_option_name given;
  snprintf(given.text, sizeof given.text, "%s", name);
  for (char *hyphen; (hyphen = strchr(given.text, '-'));) *hyphen = '_';
  for (*out = 0; *out < STK_OPTION_COUNT; ++*out)
    if (is_offered(*out, spelling) && !strcmp(given.text, stk_option_spell(*out, spelling).text))
      return STK_OK;
  int least = INT_MAX;
  for (stk_option each = 0; each < STK_OPTION_COUNT; each++) {
    int far = distance(given.text, stk_option_spell(each, spelling).text);
    if (!is_offered(each, spelling) || far >= least) continue;
    least = far;
    *out = each;
  }
  const char *dashes = spelling == STK_AS_FLAG ? "--" : "";
  if (least > (int)strlen(given.text) / 2)
    return stk_fail(STK_INVALID_ARGUMENT, "No such %s: '%s%s'; STOKER_FLAGS=--help lists them",
                    kinds[spelling], dashes, name);
  return stk_fail(STK_INVALID_ARGUMENT, "No such %s: '%s%s'; did you mean '%s%s'?", kinds[spelling],
                  dashes, name, dashes, stk_option_spell(*out, spelling).text);
}

static void print_wrapped(FILE *out, const char *text) {
  enum { WIDTH = 74 };
  while (*text) {
    int size = (int)strnlen(text, WIDTH + 1);
    if (size > WIDTH)
      for (size = WIDTH; size > 1 && text[size] != ' ';) size--;
    fprintf(out, "      %.*s\n", size, text);
    text += size + (text[size] == ' ');
  }
}

void stk_options_print_help(FILE *out) {
  static const char *const values[] = {
      [STK_TAKES_BOOL] = "",      [STK_TAKES_INTEGER] = "=N",      [STK_TAKES_REAL] = "=NUMBER",
      [STK_TAKES_TEXT] = "=TEXT", [STK_TAKES_PATH] = "=PATH",      [STK_TAKES_CHOICE] = "=",
      [STK_TAKES_CHOICES] = "=",  [STK_TAKES_INTEGERS] = "=N,...",
  };
  fputs("STOKER_FLAGS takes these flags, with spaces between them:\n", out);
  for (stk_option option = 0; option < STK_OPTION_COUNT; option++) {
    const stk_option_info *info = &stk_options[option];
    fprintf(out, "  --%s%s", stk_option_spell(option, STK_AS_FLAG).text, values[info->type]);
    if (info->choices)
      fprintf(out, "{%s}%s", info->choices, info->type == STK_TAKES_CHOICES ? ",..." : "");
    if (info->fallback && *info->fallback) fprintf(out, " (default: %s)", info->fallback);
    fputc('\n', out);
    print_wrapped(out, info->help);
  }
}
