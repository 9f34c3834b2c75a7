/* A profile, and all that `stoker report` makes of it. */
#include <sys/mman.h>
#include <unistd.h>

#include "cli/cli.h"
#include "fuzz.h"

void fuzz_profile(fuzz_input input) {
  int file = memfd_create("profile", MFD_CLOEXEC);
  FUZZ_CHECK(file >= 0 && write(file, input.data, input.size) == (ssize_t)input.size);
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  char *words[] = {path, "--output=/dev/null", input.size % 2 ? "--json" : NULL, NULL};
  cli_args args;
  FUZZ_CHECK(cli_parse(&cli_report_command, words, &args, &(int){0}));
  fuzz_was_refused |= cli_report_command.run(&args) != CLI_SUCCESS;
  close(file);
}
