#include "cli/records/scan.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/util.h"

enum { QUIET_NS = 300000000, REDRAW_NS = 100000000, BAR_WIDTH = 24 };

stk_status cli_find_files(const cli_args *args, stk_path_list *out) {
  for (char **word = args->operands; *word; word++)
    STK_TRY(stk_file_find(strcmp(*word, "-") == 0 ? "/dev/stdin" : *word, out));
  return STK_OK;
}

void cli_progress_show(cli_progress *bar, double fraction, int64_t records) {
  int64_t now = stk_now_ns();
  if (!bar->next_ns) bar->next_ns = isatty(STDERR_FILENO) ? now + QUIET_NS : INT64_MAX;
  if (now < bar->next_ns) return;
  char cells[BAR_WIDTH + 1] = "";
  for (int i = 0; i < BAR_WIDTH; i++) cells[i] = i + 1 <= fraction * BAR_WIDTH ? '#' : '.';
  fprintf(stderr, "\r[%s] %3d%%  %" PRId64 " records\033[K", cells, (int)(100 * fraction), records);
  bar->next_ns = now + REDRAW_NS;
  bar->shown = true;
}

void cli_progress_clear(cli_progress *bar) {
  if (bar->shown) fputs("\r\033[K", stderr);
  bar->shown = false;
}

static void close_scan(cli_scan *scan) {
  stk_record_reader_destroy(scan->reader);
  scan->reader = NULL;
  scan->path = NULL;
}

stk_status cli_scan_next_file(cli_scan *scan) {
  close_scan(scan);
  if (scan->opened == scan->files->paths.count) return STK_OK;
  scan->path = scan->files->paths.items[scan->opened++];
  stk_record_options options = {.max_record_bytes = cli_number(scan->args, "max-record-bytes", 0)};
  return stk_record_reader_create(scan->path, &options, &scan->reader);
}

stk_status cli_scan_next_run(cli_scan *scan, stk_record_run *run) {
  stk_status status = stk_record_reader_next(scan->reader, run);
  scan->records += run->count;
  for (int64_t i = 0; i < run->count; i++) scan->bytes += (int64_t)run->records[i].size;
  double files_done = scan->opened - 1 + stk_record_reader_progress(scan->reader);
  if (status)
    cli_progress_clear(&scan->bar);
  else if (scan->shows_progress)
    cli_progress_show(&scan->bar, files_done / scan->files->paths.count, scan->records);
  return status;
}

static stk_status visit_file(cli_scan *scan, int64_t *left,
                             stk_status (*visit)(void *context, stk_bytes record), void *context) {
  for (stk_record_run run = {.count = 1}; run.count && *left;) {
    STK_TRY(cli_scan_next_run(scan, &run));
    for (int64_t i = 0; i < run.count && *left; i++, --*left)
      STK_TRY(stk_record_blame(visit(context, run.records[i]), scan->path,
                               stk_record_run_place(&run, i)));
  }
  return STK_OK;
}

stk_status cli_scan_records(cli_scan *scan, int64_t limit,
                            stk_status (*visit)(void *context, stk_bytes record), void *context) {
  stk_status status = STK_OK;
  while (!status && limit && !(status = cli_scan_next_file(scan)) && scan->path)
    status = visit_file(scan, &limit, visit, context);
  cli_progress_clear(&scan->bar);
  close_scan(scan);
  return status;
}
