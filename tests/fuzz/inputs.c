/* The stored inputs: seeds, and those that once showed a fault. */
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fuzz.h"

fuzz_input fuzz_read_file(const char *path) {
  FILE *file = fopen(path, "rbe");
  struct stat facts;
  if (!file || fstat(fileno(file), &facts) != 0) fuzz_fail("cannot read %s", path);
  fuzz_input input = {malloc((size_t)facts.st_size + 1), (size_t)facts.st_size};
  FUZZ_CHECK(input.data && fread(input.data, 1, input.size, file) == input.size);
  fclose(file);
  return input;
}

fuzz_input fuzz_stored(const char *name) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", FUZZ_INPUTS, name);
  fuzz_input input = fuzz_read_file(path);
  FUZZ_CHECK(input.size);
  memmove(input.data, input.data + 1, --input.size);
  return input;
}

void fuzz_each_stored(const char *target, void (*visit)(const char *path, void *context),
                      void *context) {
  char pattern[PATH_MAX];
  snprintf(pattern, sizeof pattern, "%s/%s/*", FUZZ_INPUTS, target);
  glob_t found;
  if (glob(pattern, 0, NULL, &found) != 0) fuzz_fail("nothing matches %s", pattern);
  for (size_t i = 0; i < found.gl_pathc; i++) visit(found.gl_pathv[i], context);
  globfree(&found);
}
