/* Checks every checksum, and reports every fault. */
#include <inttypes.h>
#include <unistd.h>

#include "cli/records/scan.h"

typedef struct {
  int64_t faults;
  int bad_files;
} tally;

static void print_fault(stk_status fault, bool json, bool is_first) {
  stk_bytes message = stk_bytes_of(stk_status_message(fault));
  if (json) {
    fputs(is_first ? "" : ", ", stdout);
    stk_print_json_text(stdout, message);
  } else {
    cli_print_text(stdout, message);
    putchar('\n');
  }
  stk_status_free(fault);
}

static void verify_file(cli_scan *scan, tally *all) {
  bool json = scan->args->json;
  int64_t faults = 0, records_before = scan->records;
  if (json) {
    fputs(scan->opened > 1 ? ", {\"path\": " : "{\"path\": ", stdout);
    stk_print_json_text(stdout, stk_bytes_of(stk_path_show(scan->path).text));
    fputs(", \"faults\": [", stdout);
  }
  for (bool ended = false; !ended;) {
    stk_record_run run;
    stk_status fault = cli_scan_next_run(scan, &run);
    ended = !fault && !run.count;
    if (fault) print_fault(fault, json, !faults++);
  }
  if (json)
    printf("], \"records\": %" PRId64 ", \"compression\": \"%s\"}", scan->records - records_before,
           stk_compression_name(stk_record_reader_compression(scan->reader)));
  all->faults += faults;
  all->bad_files += faults > 0;
}

static void print_summary(const cli_scan *scan, tally all) {
  if (scan->args->json) {
    printf("], \"records\": %" PRId64 ", \"bytes\": %" PRId64 ", \"faults\": %" PRId64 "}\n",
           scan->records, scan->bytes, all.faults);
    return;
  }
  printf("%" PRId64 " sound record%s in %d file%s, %s of data; ", scan->records,
         cli_plural(scan->records), scan->opened, cli_plural(scan->opened),
         cli_format_size((double)scan->bytes).text);
  if (all.faults)
    printf("%" PRId64 " fault%s in %d file%s\n", all.faults, cli_plural(all.faults), all.bad_files,
           cli_plural(all.bad_files));
  else
    puts("no faults");
}

static int run(const cli_args *args) {
  stk_path_list files = {0};
  bool shares_terminal =
      args->json && isatty(STDOUT_FILENO); /* the bar would break into its line */
  cli_scan scan = {.args = args, .files = &files, .shows_progress = !shares_terminal};
  tally all = {0};
  stk_status status = cli_find_files(args, &files);
  if (!status && args->json) fputs("{\"files\": [", stdout);
  while (!status && !(status = cli_scan_next_file(&scan)) && scan.path) verify_file(&scan, &all);
  cli_progress_clear(&scan.bar);
  if (!status) print_summary(&scan, all);
  stk_arena_free(&files.arena);
  return status || !all.faults ? cli_report(status) : CLI_FAILURE;
}

const cli_command cli_verify_command = {
    .name = "verify",
    .summary = "Check every checksum, and report each fault with its place",
    .operands = "FILE...",
    .details = CLI_FILES_HELP "\n\nThe exit code is 1 if there is any fault.",
    .options = {CLI_RECORD_LIMIT_OPTION},
    .run = run};
