#include "io/remote/aws/profile.h"

#include <string.h>
#include <strings.h>

/* ---- Reading ---- */

static stk_status read_if_there(const char *variable, const char *in_home, stk_text *out) {
  const char *named = stk_environment(variable), *home = stk_environment("HOME");
  const char *spelt = named ? named : in_home;
  bool is_in_home = home && strncmp(spelt, "~/", 2) == 0;
  stk_text path = {0};
  stk_text_add(&path, "%s%s", is_in_home ? home : "", spelt + is_in_home);
  stk_status status =
      path.failed ? stk_out_of_memory() : stk_text_read_file(stk_text_of(&path), out);
  stk_code code = stk_status_code(status);
  if (code == STK_NOT_FOUND || (code == STK_PERMISSION_DENIED && !named)) {
    stk_status_free(status);
    status = STK_OK;
  }
  status = stk_annotate(status, "%s", stk_text_of(&path));
  stk_text_free(&path);
  return status;
}

/* Cuts in place. */
static char *trimmed(char *text, const char *blanks) {
  text += strspn(text, blanks);
  for (size_t size = strlen(text); size && strchr(blanks, text[size - 1]);) text[--size] = 0;
  return text;
}

/* In the config file, only the default profile may go without its kind. */
static stk_aws_entry section_of(stk_aws_file file, char *title) {
  title[strcspn(title, "]")] = 0;
  title = trimmed(title, " \t");
  stk_aws_entry entry = {file, "profile", title, "", "", ""};
  if (file == STK_AWS_CREDENTIALS_FILE || strcmp(title, "default") == 0) return entry;
  entry.kind = strsep(&title, " \t");
  entry.section = title ? trimmed(title, " \t\"'") : "";
  return entry;
}

typedef struct {
  stk_aws_profile *profile;
  stk_aws_file file;
  const char *text;
} ini_file;

static stk_status parse(void *context) {
  const ini_file *ini = context;
  stk_arena *arena = &ini->profile->arena;
  char *rest = (char *)stk_arena_format(arena, "%s", ini->text);
  stk_aws_entry outer = {ini->file, "", "", "", "", ""};
  size_t outer_indent = 0;
  for (char *line; (line = strsep(&rest, "\r\n"));) {
    size_t indent = strspn(line, " \t");
    if (line[indent] == '[') {
      outer = section_of(ini->file, line + indent + 1);
      STK_PUSH(arena, ini->profile->entries, outer);
    } else if (!strchr("#;", line[indent]) && strpbrk(line, "=:")) {
      stk_aws_entry entry = outer;
      entry.key = trimmed(strsep(&line, "=:"), " \t");
      entry.value = trimmed(line, " \t");
      if (*outer.key && !*outer.value && indent > outer_indent) {
        entry.parent = outer.key;
      } else {
        outer = entry;
        outer_indent = indent;
      }
      STK_PUSH(arena, ini->profile->entries, entry);
    }
  }
  return STK_OK;
}

static stk_status read_file(stk_aws_profile *profile, stk_aws_file file, const char *variable,
                            const char *in_home) {
  stk_text text = {0};
  stk_status status = read_if_there(variable, in_home, &text);
  if (!status)
    status = stk_arena_try(&profile->arena, parse, &(ini_file){profile, file, stk_text_of(&text)});
  stk_text_free(&text);
  return status;
}

/* ---- Looking up ---- */

/* The first like `wanted`, whose file may be STK_AWS_FILES for either. */
static const char *find(const stk_aws_profile *profile, stk_aws_entry wanted) {
  for (int i = 0; i < profile->entries.count; i++) {
    const stk_aws_entry *entry = &profile->entries.items[i];
    if ((wanted.file == STK_AWS_FILES || entry->file == wanted.file) &&
        strcmp(entry->kind, wanted.kind) == 0 && strcmp(entry->section, wanted.section) == 0 &&
        strcasecmp(entry->parent, wanted.parent) == 0 && strcasecmp(entry->key, wanted.key) == 0 &&
        (*entry->value || !*wanted.key))
      return entry->value;
  }
  return NULL;
}

static bool has_section(const stk_aws_profile *profile, const char *kind, const char *name) {
  return find(profile, (stk_aws_entry){STK_AWS_FILES, kind, name, "", "", NULL});
}

const char *stk_aws_setting_in(const stk_aws_profile *profile, stk_aws_file file, const char *key) {
  return find(profile, (stk_aws_entry){file, "profile", profile->name, "", key, NULL});
}

const char *stk_aws_setting(const stk_aws_profile *profile, const char *variable, const char *key) {
  const char *value = variable ? stk_environment(variable) : NULL;
  return value ? value : stk_aws_setting_in(profile, STK_AWS_FILES, key);
}

bool stk_aws_setting_is_on(const stk_aws_profile *profile, const char *variable, const char *key) {
  const char *value = stk_aws_setting(profile, variable, key);
  return value && strcasecmp(value, "true") == 0;
}

const char *stk_aws_s3_setting(const stk_aws_profile *profile, const char *key) {
  return find(profile, (stk_aws_entry){STK_AWS_FILES, "profile", profile->name, "s3", key, NULL});
}

/* Makers of other stores tell their users to indent it under the profile's own `s3 =`. */
const char *stk_aws_profile_endpoint(const stk_aws_profile *profile, const char *service) {
  const char *services = stk_aws_setting(profile, NULL, "services");
  const stk_aws_entry places[] = {
      {STK_AWS_FILES, "services", services, service, "endpoint_url", NULL},
      {STK_AWS_FILES, "profile", profile->name, "", "endpoint_url", NULL},
      {STK_AWS_FILES, "profile", profile->name, service, "endpoint_url", NULL}};
  const char *found = NULL;
  for (size_t i = !services; !found && i < sizeof places / sizeof *places; i++)
    found = find(profile, places[i]);
  return found;
}

stk_status stk_aws_profile_read(stk_aws_profile *profile) {
  profile->name = stk_environment("AWS_DEFAULT_PROFILE");
  if (!profile->name) profile->name = stk_environment("AWS_PROFILE");
  if (!profile->name) profile->name = "default";
  STK_TRY(read_file(profile, STK_AWS_CREDENTIALS_FILE, "AWS_SHARED_CREDENTIALS_FILE",
                    "~/.aws/credentials"));
  STK_TRY(read_file(profile, STK_AWS_CONFIG_FILE, "AWS_CONFIG_FILE", "~/.aws/config"));
  if (strcmp(profile->name, "default") != 0 && !has_section(profile, "profile", profile->name))
    return stk_fail(STK_INVALID_ARGUMENT, "AWS's files have no profile \"%s\"", profile->name);
  const char *services = stk_aws_setting(profile, NULL, "services");
  if (services && !has_section(profile, "services", services))
    return stk_fail(STK_INVALID_ARGUMENT, "AWS's config file has no [services %s]", services);
  return STK_OK;
}
