/* The report as one page, which has no scripts and fetches nothing. */
#include "base/text.h"
#include "cli/report/report.h"

static const char head[] =
    "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n<title>Stoker "
    "report</title>\n<style>\n"
    ":root{color-scheme:light dark}\n"
    "body{font:15px/1.45 system-ui,sans-serif;max-width:1000px;margin:24px auto;padding:0 16px}\n"
    "h1{font-size:21px;line-height:1.3;margin:4px 0 8px}h2{font-size:16px;margin:22px 0 6px}\n"
    "h1,li,p,td{overflow-wrap:anywhere}ul{margin:0 0 14px}p{margin:4px 0}\n"
    ".aside{opacity:.7;font-size:13px}.pair{display:flex;gap:20px}.pair>*{flex:1}\n"
    ".shares{display:flex;height:18px;gap:1px}i{display:inline-block;width:10px;height:10px;"
    "margin-right:5px}span{margin-right:16px;font-size:13px}\n"
    "table{border-collapse:collapse;width:100%;font-size:13px;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:3px 8px;text-align:right;border-bottom:1px solid #8883}\n"
    "tr>:first-child,tr>:last-child{text-align:left}\n"
    "text{font-size:11px;fill:currentColor}.rule{stroke:#8884}\n"
    ".roof{fill:none;stroke:currentColor;stroke-width:2}\n"
    ".rank{fill:#fff;text-anchor:middle;font-size:10px;pointer-events:none}\n"
    ".step{fill:#2f6fbd;background:#2f6fbd}rect.step:nth-of-type(odd){fill:#5b93d6}\n"
    ".wait{fill:#d6453d;background:#d6453d}.copy{fill:#e69f00;background:#e69f00}\n"
    ".stage,.queue{fill:#1b9e77;background:#1b9e77}.queue{opacity:.5}\n"
    ".program,.host{fill:#8a8f98;background:#8a8f98}\n"
    ".compile,.other{fill:#9467bd;background:#9467bd}\n"
    "</style>\n";

static void print_element(FILE *out, const char *tag, const char *attributes, const char *text) {
  fprintf(out, "<%s%s>", tag, attributes);
  cli_print_markup_text(out, text);
  fprintf(out, "</%s>\n", tag);
}

static void print_row(FILE *out, bool is_titles, const cli_sentence *cells, int count) {
  fputs("<tr>", out);
  for (int i = 0; i < count; i++) print_element(out, is_titles ? "th" : "td", "", cells[i].text);
  fputs("</tr>\n", out);
}

static void print_table(const cli_summary *summary, const cli_table *table, FILE *out) {
  if (table->is_empty(summary)) return;
  fprintf(out, "<h2>%s</h2>\n<table>\n", table->title);
  table->print(summary, out, print_row);
  fputs("</table>\n", out);
}

static void print_verdict(const cli_summary *summary, FILE *out) {
  static const char *const colours[CLI_SHARES] = {"wait", "copy", "step", "host"};
  print_element(out, "h1", "", summary->verdict.text);
  fputs("<ul>\n", out);
  for (int i = 0; i < summary->remedy_count; i++)
    print_element(out, "li", "", summary->remedies[i].text);
  fputs("</ul>\n<div class=\"shares\">", out);
  for (int i = 0; i < CLI_SHARES; i++)
    fprintf(out, "<div class=\"%s\" style=\"width:%.2f%%\"></div>", colours[i],
            100 * cli_ratio(summary->ns[i], summary->total_ns));
  fputs("</div>\n<p>", out);
  for (int i = 0; i < CLI_SHARES; i++)
    fprintf(out, "<span><i class=\"%s\"></i>%s %.0f%%</span>", colours[i], cli_share_names[i],
            100 * cli_ratio(summary->ns[i], summary->total_ns));
  fputs("</p>\n", out);
}

static void print_charts(const cli_summary *summary, FILE *out) {
  if (summary->profile->trace.span_count) {
    fputs("<h2>Timeline, near the end</h2>\n", out);
    cli_draw_timeline(summary, out);
    fputs(
        "<p><span><i class=\"program\"></i>program</span><span><i class=\"step\"></i>step</span>"
        "<span><i class=\"stage\"></i>input</span><span><i "
        "class=\"wait\"></i>StreamCopyBegin</span>"
        "<span><i class=\"copy\"></i>StreamCopyMid, StreamCopyOut</span>"
        "<span><i class=\"other\"></i>other</span></p>\n"
        "<p class=\"aside\">Short steps are timed in only some runs, so a program may show "
        "none.</p>\n",
        out);
  }
  if (!summary->top_count) return;
  fputs("<div class=\"pair\"><div><h2>Top steps of ", out);
  cli_print_markup_text(out, summary->program->name);
  fputs(" against the roofline</h2>\n", out);
  cli_draw_roofline(summary, out);
  fputs("</div><div><h2>Memory over the step</h2>\n", out);
  cli_draw_memory(summary, out);
  fputs("</div></div>\n", out);
}

void cli_print_page(const cli_summary *summary, const char *title, FILE *out) {
  cli_sentence printable;
  stk_copy_printable(printable.text, sizeof printable.text, title);
  fputs(head, out);
  print_element(out, "p", " class=\"aside\"", printable.text);
  print_verdict(summary, out);
  print_charts(summary, out);
  print_table(summary, &cli_steps_table, out);
  print_table(summary, &cli_stages_table, out);
  print_table(summary, &cli_queues_table, out);
  print_table(summary, &cli_events_table, out);
  for (int i = 0; i < summary->note_count; i++)
    print_element(out, "p", " class=\"aside\"", summary->notes[i].text);
  fputs("</html>\n", out);
}
