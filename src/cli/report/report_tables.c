/* The tables that the terminal and the page both show. */
#include <inttypes.h>
#include <string.h>

#include "cli/report/report.h"

static void print_titles(FILE *out, cli_row_printer *row, const char *const *titles, int count) {
  cli_sentence cells[CLI_MOST_COLUMNS];
  for (int i = 0; i < count; i++) cli_say(&cells[i], "%s", titles[i]);
  row(out, true, cells, count);
}

static bool has_no_steps(const cli_summary *summary) { return !summary->top_count; }

static void print_steps(const cli_summary *summary, FILE *out, cli_row_printer *row) {
  static const char *const titles[] = {"step", "share",    "each run", "GFLOP/s",
                                       "GB/s", "roofline", "source"};
  print_titles(out, row, titles, STK_COUNT_OF(titles));
  for (int i = 0; i < summary->top_count; i++) {
    const stk_site_info *step = &summary->top_steps[i].total;
    double ns = cli_ratio((double)step->ns, (double)step->count);
    cli_sentence cells[STK_COUNT_OF(titles)];
    if (summary->top_steps[i].repeats > 1)
      cli_say(&cells[0], "%d. (%d times) %s", i + 1, summary->top_steps[i].repeats, step->name);
    else
      cli_say(&cells[0], "%d. %s", i + 1, step->name);
    cli_say(&cells[1], "%.1f%%", 100 * cli_ratio((double)step->ns, summary->steps_ns));
    cli_say(&cells[2], "%s", cli_format_time(ns).text);
    cli_say(&cells[3], "%.1f", cli_ratio((double)step->flops, ns));
    cli_say(&cells[4], "%.1f", cli_ratio((double)step->bytes, ns));
    cli_say(&cells[5], "%.0f%%", 100 * cli_roofline_fraction(summary->profile, step));
    cli_say(&cells[6], "%s", cli_short_source(step));
    row(out, false, cells, STK_COUNT_OF(titles));
  }
}

static bool is_stage(const stk_site_info *site) {
  static const char *const unseen[] = {"drive", "argument", "capture", "options"};
  for (size_t i = 0; i < STK_COUNT_OF(unseen); i++)
    if (strcmp(site->detail, unseen[i]) == 0) return false;
  return site->kind == STK_SITE_STAGE;
}

static bool is_queue(const stk_site_info *site) { return site->kind == STK_SITE_QUEUE; }

static bool is_event(const stk_site_info *site) {
  return site->count && (site->kind == STK_SITE_PROGRAM || site->kind >= STK_SITE_WAIT);
}

static const stk_site_info *next(const cli_summary *summary, const stk_site_info *after,
                                 bool (*fits)(const stk_site_info *site)) {
  const stk_trace *trace = &summary->profile->trace;
  for (const stk_site_info *site = after ? after + 1 : trace->sites;
       site < trace->sites + trace->site_count; site++)
    if (fits(site)) return site;
  return NULL;
}

static bool has_no_stages(const cli_summary *summary) { return !next(summary, NULL, is_stage); }
static bool has_no_queues(const cli_summary *summary) { return !next(summary, NULL, is_queue); }
static bool has_no_events(const cli_summary *summary) { return !next(summary, NULL, is_event); }

static void print_stages(const cli_summary *summary, FILE *out, cli_row_printer *row) {
  static const char *const titles[] = {"stage", "share", "busy", "elements", "bytes", ""};
  print_titles(out, row, titles, STK_COUNT_OF(titles));
  double all_ns = 0;
  for (const stk_site_info *stage = NULL; (stage = next(summary, stage, is_stage));)
    all_ns += (double)stage->ns;
  for (const stk_site_info *stage = NULL; (stage = next(summary, stage, is_stage));) {
    cli_sentence cells[STK_COUNT_OF(titles)] = {0};
    cli_say(&cells[0], "%s", stage->name);
    cli_say(&cells[1], "%.1f%%", 100 * cli_ratio((double)stage->ns, all_ns));
    cli_say(&cells[2], "%s", cli_format_time((double)stage->ns).text);
    cli_say(&cells[3], "%" PRId64, stage->count);
    cli_say(&cells[4], "%s", cli_format_size((double)stage->amount).text);
    row(out, false, cells, STK_COUNT_OF(titles));
  }
}

static void print_queues(const cli_summary *summary, FILE *out, cli_row_printer *row) {
  static const char *const titles[] = {"left after each take", "mean", "most", "takes", "after"};
  print_titles(out, row, titles, STK_COUNT_OF(titles));
  for (const stk_site_info *queue = NULL; (queue = next(summary, queue, is_queue));) {
    cli_sentence cells[STK_COUNT_OF(titles)];
    cli_say(&cells[0], "%s", queue->name);
    cli_say(&cells[1], "%.1f", cli_ratio((double)queue->amount, (double)queue->count));
    cli_say(&cells[2], "%" PRId64, queue->peak);
    cli_say(&cells[3], "%" PRId64, queue->count);
    cli_say(&cells[4], "%s", summary->profile->trace.sites[queue->parent].name);
    row(out, false, cells, STK_COUNT_OF(titles));
  }
}

/* Of the many little programs that a framework runs, those that took next to no time are left out.
 */
static void print_events(const cli_summary *summary, FILE *out, cli_row_printer *row) {
  static const char *const titles[] = {"event", "count", "in all", "each", ""};
  print_titles(out, row, titles, STK_COUNT_OF(titles));
  for (const stk_site_info *event = NULL; (event = next(summary, event, is_event));) {
    bool is_program = event->kind == STK_SITE_PROGRAM;
    if (is_program && event != summary->program && (double)event->ns < summary->total_ns / 200)
      continue;
    cli_sentence cells[STK_COUNT_OF(titles)] = {0};
    cli_say(&cells[0], "%s", event->name);
    cli_say(&cells[1], "%" PRId64, event->count);
    cli_say(&cells[2], "%s", cli_format_time((double)event->ns).text);
    cli_say(&cells[3], "%s", cli_format_time((double)event->ns / (double)event->count).text);
    if (!is_program && event->amount)
      cli_say(&cells[4], "%s %s", cli_format_size((double)event->amount).text, event->detail);
    row(out, false, cells, STK_COUNT_OF(titles));
  }
}

const cli_table cli_steps_table = {"Top steps, by the time that they could give back", has_no_steps,
                                   print_steps};
const cli_table cli_stages_table = {"Input stages", has_no_stages, print_stages};
const cli_table cli_queues_table = {"Queues", has_no_queues, print_queues};
const cli_table cli_events_table = {"Programs, waits and copies", has_no_events, print_events};
