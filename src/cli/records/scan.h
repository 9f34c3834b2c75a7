/* What the subcommands that read TFRecord files share. */
#ifndef STK_CLI_RECORDS_SCAN_H
#define STK_CLI_RECORDS_SCAN_H

#include "cli/cli.h"
#include "io/files.h"
#include "io/records/record_reader.h"

#define CLI_RECORD_LIMIT_OPTION \
  {"max-record-bytes", 0, CLI_SIZE, "SIZE", "refuse larger records (default: 1G)"}

#define CLI_FILES_HELP                                                                        \
  "A FILE is a path, a gs://, s3:// or http(s):// URL, a quoted pattern such as 'train-*',\n" \
  "or - for standard input. GZIP and ZLIB are detected."

/* The operands' files, in their order. */
stk_status cli_find_files(const cli_args *args, stk_path_list *out);

/* A bar on stderr, if that is a terminal and the work has taken long enough to want one. */
typedef struct {
  int64_t next_ns;
  bool shown;
} cli_progress;

void cli_progress_show(cli_progress *bar, double fraction, int64_t records);
void cli_progress_clear(cli_progress *bar);

/* Goes through files one after another. Zero it but for the first three fields. */
typedef struct {
  const cli_args *args;
  const stk_path_list *files;
  bool shows_progress;
  int opened;
  const char *path;
  stk_record_reader *reader;
  int64_t records, bytes; /* good records so far, and their payloads' bytes */
  cli_progress bar;
} cli_scan;

/* Leaves `path` NULL after the last. */
stk_status cli_scan_next_file(cli_scan *scan);

/* As stk_record_reader_next. The bar is cleared at a failure. */
stk_status cli_scan_next_run(cli_scan *scan, stk_record_run *run);

/* Visits the first `limit` records of all files, and stops at the first failure. Closes the scan.
 */
stk_status cli_scan_records(cli_scan *scan, int64_t limit,
                            stk_status (*visit)(void *context, stk_bytes record), void *context);

static inline const char *cli_plural(int64_t count) { return count == 1 ? "" : "s"; }

#endif
