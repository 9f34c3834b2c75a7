#include "base/limits/system_files.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_in(const char *folder, const char *name) {
  char path[PATH_MAX + 64];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return fopen(path, "re");
}

int64_t stk_system_number(const char *folder, const char *name, int position) {
  FILE *file = open_in(folder, name);
  if (!file) return 0;
  char line[64];
  int64_t number = 0;
  for (char *at = fgets(line, sizeof line, file); at && position >= 0; position--)
    number = strtoll(at, &at, 10);
  fclose(file);
  return number;
}

int64_t stk_system_total(const char *folder, const char *name, const char *const *keys, int count) {
  FILE *file = open_in(folder, name);
  if (!file) return 0;
  int64_t total = 0;
  for (char line[128]; fgets(line, sizeof line, file);)
    for (int i = 0; i < count; i++)
      if (strncmp(line, keys[i], strlen(keys[i])) == 0)
        total += strtoll(line + strlen(keys[i]), NULL, 10);
  fclose(file);
  return total;
}
