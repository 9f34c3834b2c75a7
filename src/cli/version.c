#include "stoker/version.h"

#include "cli/cli.h"

static int run(const cli_args *args) {
  printf(args->json ? "{\"version\": \"%s\"}\n" : "stoker %s\n", stk_version());
  return CLI_SUCCESS;
}

const cli_command cli_version_command = {
    .name = "version", .summary = "Print the release", .run = run};
