#include "explain/explain.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "cli/cli.h"
#include "io/files.h"
#include "runtime/exec/simulate.h"
#include "runtime/executable/executable.h"

static bool is_saved(stk_bytes file) { return stk_bytes_start_with(file, "STKEXEC"); }

static stk_status check_start(stk_bytes file) {
  if (is_saved(file) || stk_bytes_start_with(file, "ML\xefR")) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT,
                  "it is neither a saved executable nor StableHLO's portable bytecode, such as "
                  "jax.export's mlir_module_serialized");
}

/* A saved executable brings its options. */
static stk_status find_program(stk_bytes file, stk_config *config, stk_bytes *bytecode) {
  *bytecode = file;
  if (!is_saved(file)) return STK_OK;
  STK_TRY(stk_saved_check(file));
  STK_TRY(stk_saved_find(file, STK_SECTION_PROGRAM, bytecode));
  return stk_set_saved_options(config, file);
}

static stk_status read_program(const char *path, stk_config *config, stk_bytes *file,
                               stk_bytes *bytecode) {
  STK_TRY(stk_file_read(path, check_start, file));
  return find_program(*file, config, bytecode);
}

/* The program's names may be any bytes, which only the JSON has escaped. */
static void print_report(char *report, bool json) {
  if (json) fputs(report, stdout);
  for (; !json && *report; putchar('\n'))
    cli_print_text(stdout, stk_bytes_of(strsep(&report, "\n"))); /* a newline ends every line */
}

static stk_status explain(const cli_args *args, stk_bytes bytecode, const stk_config *config) {
  char *report = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&report, &size);
  if (!out) return stk_out_of_memory();
  stk_explain_request request = {.target = cli_text(args, "target"),
                                 .config = config,
                                 .sweep_io_tiles = cli_text(args, "sweep-io-tiles") != NULL,
                                 .simulate = cli_text(args, "simulate") ? stk_simulate : NULL,
                                 .text = args->json ? NULL : out,
                                 .json = args->json ? out : NULL};
  stk_status status = stk_explain(bytecode, &request);
  if (fclose(out) != 0 && !status) status = stk_out_of_memory();
  if (!status) print_report(report, args->json);
  free(report);
  return status;
}

static stk_status blame(stk_status status, const char *path) {
  return status ? stk_path_blame(status, path) : STK_OK;
}

static bool is_target(const char *name) {
  return !strcmp(name, "cpu") || !strcmp(name, "ipu1") || !strcmp(name, "ipu2") ||
         !strcmp(name, "tpu");
}

static int run(const cli_args *args) {
  const char *path = args->operands[0], *target = cli_text(args, "target");
  const char *flags = cli_text(args, "flags");
  if (args->operand_count > 1)
    return cli_misuse(args->command, "it explains one program at a time");
  if (target && !is_target(target))
    return cli_misuse(args->command, "--target must be cpu, ipu1, ipu2 or tpu, not '%s'", target);
  stk_config *config = NULL;
  stk_bytes file = {0}, bytecode = {0};
  stk_status status = stk_config_over_flags(NULL, &config);
  if (!status) status = blame(read_program(path, config, &file, &bytecode), path);
  if (!status && flags) status = stk_annotate(stk_config_set_flags(config, flags), "--flags");
  if (!status) status = blame(explain(args, bytecode, config), path);
  stk_free((void *)file.data);
  stk_config_destroy(config);
  return cli_report(status);
}

const cli_command cli_explain_command = {
    .name = "explain",
    .summary = "Show a program's fusions, layouts and memory on a target, with advice",
    .operands = "PROGRAM",
    .details = "PROGRAM is StableHLO's portable bytecode, a saved executable or a saved step.",
    .options = {{"target", 't', CLI_TEXT, "NAME", "cpu, ipu1, ipu2 or tpu"},
                {"sweep-io-tiles", 0, CLI_SWITCH, NULL, "Compare counts of I/O tiles on an IPU"},
                {"simulate", 0, CLI_SWITCH, NULL,
                 "Run it on one core, and estimate its speed on compiler.tiles"},
                {"flags", 0, CLI_TEXT, "FLAGS", "Options, written as in STOKER_FLAGS"}},
    .run = run};
