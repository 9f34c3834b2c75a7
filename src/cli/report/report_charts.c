/* The page's three charts. */
#include <math.h>

#include "cli/report/report.h"

enum { WIDTH = 1000, HALF_WIDTH = 490, CHART_HEIGHT = 250, MARGIN = 56, MOST_DRAWN = 4000 };

void cli_print_markup_text(FILE *out, const char *text) {
  for (; *text; text++) {
    if (*text == '<' || *text == '>' || *text == '&' || *text == '"' || *text == '\'')
      fprintf(out, "&#%d;", *text);
    else
      fputc(*text, out);
  }
}

static void open_chart(FILE *out, const char *id, int width, int height) {
  fprintf(out, "<svg id=\"%s\" role=\"img\" aria-label=\"%s\" viewBox=\"0 0 %d %d\">\n", id, id,
          width, height);
}

static void draw_text(FILE *out, double x, double y, const char *anchor, const char *text) {
  fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y, anchor);
  cli_print_markup_text(out, text);
  fputs("</text>\n", out);
}

static void draw_rule(FILE *out, double x1, double y1, double x2, double y2) {
  fprintf(out, "<path class=\"rule\" d=\"M%.1f %.1fL%.1f %.1f\"/>\n", x1, y1, x2, y2);
}

static void print_tooltip(FILE *out, const stk_site_info *site, const char *figure) {
  cli_sentence tip;
  cli_say(&tip, "%s, %s\n%s", site->name, figure, site->detail);
  fputs("<title>", out);
  cli_print_markup_text(out, tip.text);
  fputs("</title>", out);
}

static void draw_bar(FILE *out, const stk_site_info *site, const double box[4],
                     const char *figure) {
  fprintf(out, "<rect class=\"%s\" x=\"%.2f\" y=\"%.1f\" width=\"%.2f\" height=\"%.1f\">",
          stk_site_kind_names[site->kind], box[0], box[1], fmax(box[2], 0.4), box[3]);
  print_tooltip(out, site, figure);
  fputs("</rect>\n", out);
}

/* ---- The timeline ---- */

typedef struct {
  int64_t start, end;
} window;

static int64_t end_of(const stk_trace *trace, const stk_span *span) {
  return span->start_ns + (trace->sites[span->site].kind == STK_SITE_QUEUE ? 0 : span->value);
}

/* The last few passes that were timed of the dearest step, or as much of them as can be drawn. */
static window choose_window(const cli_summary *summary) {
  enum { PASSES = 3 };
  const stk_trace *trace = &summary->profile->trace;
  int last = trace->span_count - 1;
  while (last >= 0 && !cli_is_shown_step(summary, &trace->sites[trace->spans[last].site])) last--;
  if (last < 0) last = trace->span_count - 1;
  window chosen = {0, end_of(trace, &trace->spans[last])};
  if (last >= MOST_DRAWN)
    chosen.start = end_of(trace, &trace->spans[last - MOST_DRAWN]);
  else
    chosen.start = trace->spans[0].start_ns;
  const cli_step_group *top = summary->top_steps;
  int64_t passes = summary->top_count ? top->total.count / top->repeats : 0;
  if (passes > PASSES) {
    int64_t period = (summary->program->last_ns - summary->program->first_ns) / passes;
    chosen.start = stk_max(chosen.start, chosen.end - PASSES * period);
  }
  chosen.start = stk_min(chosen.start, chosen.end - 1);
  return chosen;
}

enum { LABEL_WIDTH = 130, ROW_HEIGHT = 30, MOST_QUEUES = 4 };

static double x_at(window shown, int64_t ns) {
  double part = (double)(stk_clamp(ns, shown.start, shown.end) - shown.start);
  return LABEL_WIDTH + (WIDTH - LABEL_WIDTH - 4) * part / (double)(shown.end - shown.start);
}

static bool is_drawn(const stk_trace *trace, const stk_span *span, window shown) {
  return end_of(trace, span) > shown.start && span->start_ns < shown.end &&
         trace->sites[span->site].kind != STK_SITE_CONTROL;
}

/* Programs and waits hold other spans, so they get thin bars above those. */
static void draw_span(FILE *out, const stk_trace *trace, const stk_span *span, window shown,
                      int row) {
  const stk_site_info *site = &trace->sites[span->site];
  double x = x_at(shown, span->start_ns);
  double box[4] = {x, row * ROW_HEIGHT + 11, x_at(shown, end_of(trace, span)) - x, 16};
  if (site->kind == STK_SITE_PROGRAM || site->kind == STK_SITE_WAIT) {
    box[1] -= site->kind == STK_SITE_PROGRAM ? 10 : 6;
    box[3] = site->kind == STK_SITE_PROGRAM ? 3 : 5;
  }
  draw_bar(out, site, box, cli_format_time((double)span->value).text);
}

static void draw_queue(FILE *out, const stk_trace *trace, int queue, window shown, int row) {
  const stk_site_info *site = &trace->sites[queue];
  double floor = (row + 1) * ROW_HEIGHT - 3;
  draw_text(out, 0, floor - 4, "start", site->name);
  fprintf(out, "<path class=\"queue\" d=\"M%d %.1f", LABEL_WIDTH, floor);
  double level = floor;
  for (const stk_span *span = trace->spans; span < trace->spans + trace->span_count; span++) {
    if (span->site != queue || span->start_ns >= shown.end) continue;
    if (span->start_ns > shown.start)
      fprintf(out, "V%.1fH%.1f", level, x_at(shown, span->start_ns));
    level = floor - 22 * fmin(1, cli_ratio((double)span->value, (double)site->peak));
  }
  fprintf(out, "V%.1fH%dV%.1f\"/>\n", level, WIDTH - 4, floor);
  draw_rule(out, LABEL_WIDTH, floor, WIDTH - 4, floor);
}

void cli_draw_timeline(const cli_summary *summary, FILE *out) {
  const stk_trace *trace = &summary->profile->trace;
  const stk_span *end = trace->spans + trace->span_count;
  window shown = choose_window(summary);
  int row_of[STK_MOST_LANES] = {0}, rows = 0, queues[MOST_QUEUES], queue_count = 0;
  for (const stk_span *span = trace->spans; span < end; span++) {
    if (!is_drawn(trace, span, shown)) continue;
    bool is_new = trace->sites[span->site].kind == STK_SITE_QUEUE;
    if (!is_new) row_of[span->lane] = 1;
    for (int q = 0; q < queue_count; q++) is_new &= queues[q] != span->site;
    if (is_new && queue_count < MOST_QUEUES) queues[queue_count++] = span->site;
  }
  for (int lane = 0; lane < trace->lane_count; lane++) row_of[lane] = row_of[lane] ? rows++ : -1;
  int height = (rows + queue_count) * ROW_HEIGHT;
  open_chart(out, "timeline", WIDTH, height + 20);
  for (int tick = 0; tick <= 4; tick++) {
    int64_t ns = (shown.end - shown.start) / 4 * tick;
    double x = x_at(shown, shown.start + ns);
    draw_rule(out, x, 0, x, height);
    draw_text(out, x, height + 14, tick == 4 ? "end" : "middle", cli_format_time((double)ns).text);
  }
  for (int lane = 0; lane < trace->lane_count; lane++)
    if (row_of[lane] >= 0)
      draw_text(out, 0, row_of[lane] * ROW_HEIGHT + 23, "start", trace->lanes[lane].name);
  /* Latest first: a span ends after those inside it, and must lie under them. */
  for (int i = trace->span_count - 1; i >= 0; i--) {
    const stk_span *span = &trace->spans[i];
    if (is_drawn(trace, span, shown) && trace->sites[span->site].kind != STK_SITE_QUEUE)
      draw_span(out, trace, span, shown, row_of[span->lane]);
  }
  for (int q = 0; q < queue_count; q++) draw_queue(out, trace, queues[q], shown, rows + q);
  fputs("</svg>\n", out);
}

/* ---- The roofline, on axes of powers of ten ---- */

enum { LEAST_POWER = -1, POWERS = 4, PLOT_TOP = 18, PLOT_BOTTOM = CHART_HEIGHT - 34 };

static double along_axis(double value) {
  return fmin(fmax((log10(fmax(value, 1e-9)) - LEAST_POWER) / POWERS, 0), 1);
}

static double roof_x(double intensity) {
  return MARGIN + (HALF_WIDTH - MARGIN - 16) * along_axis(intensity);
}

static double roof_y(double gflops) {
  return PLOT_BOTTOM - (PLOT_BOTTOM - PLOT_TOP) * along_axis(gflops);
}

void cli_draw_roofline(const cli_summary *summary, FILE *out) {
  static const char *const ticks[] = {"0.1", "1", "10", "100", "1000"};
  open_chart(out, "roofline", HALF_WIDTH, CHART_HEIGHT);
  for (int i = 0; i <= POWERS; i++) {
    double value = pow(10, LEAST_POWER + i);
    draw_rule(out, roof_x(value), PLOT_TOP, roof_x(value), PLOT_BOTTOM);
    draw_rule(out, MARGIN, roof_y(value), HALF_WIDTH - 16, roof_y(value));
    draw_text(out, roof_x(value), PLOT_BOTTOM + 14, "middle", ticks[i]);
    draw_text(out, MARGIN - 8, roof_y(value) + 4, "end", ticks[i]);
  }
  draw_text(out, MARGIN, 10, "start", "GFLOP/s of one tile");
  draw_text(out, HALF_WIDTH - 16, CHART_HEIGHT - 4, "end", "FLOPs for each byte outside the tile");
  double peak = (double)summary->profile->flops_per_s / 1e9;
  double bandwidth = (double)summary->profile->bytes_per_s / 1e9;
  if (peak > 0 && bandwidth > 0)
    fprintf(out, "<path class=\"roof\" d=\"M%d %.1fL%.1f %.1fH%d\"/>\n", MARGIN,
            roof_y(bandwidth / 10), roof_x(peak / bandwidth), roof_y(peak), HALF_WIDTH - 16);
  for (int i = summary->top_count - 1; i >= 0; i--) {
    const stk_site_info *step = &summary->top_steps[i].total;
    if (!step->flops) continue;
    double x = roof_x((double)step->flops / (double)stk_max(step->bytes, 1));
    double y = roof_y(cli_ratio((double)step->flops * (double)step->count, (double)step->ns));
    fprintf(out, "<circle class=\"step\" cx=\"%.1f\" cy=\"%.1f\" r=\"8\">", x, y);
    print_tooltip(out, step, cli_format_time((double)step->ns).text);
    fprintf(out, "</circle><text class=\"rank\" x=\"%.1f\" y=\"%.1f\">%d</text>\n", x, y + 3.5,
            i + 1);
  }
  fputs("</svg>\n", out);
}

/* ---- Memory: a bar for each step, as wide as its time ---- */

void cli_draw_memory(const cli_summary *summary, FILE *out) {
  const stk_trace *trace = &summary->profile->trace;
  double peak = (double)summary->peak_bytes, x = MARGIN;
  open_chart(out, "memory", HALF_WIDTH, CHART_HEIGHT);
  for (int half = 0; half <= 2; half++) {
    double y = PLOT_BOTTOM - (PLOT_BOTTOM - PLOT_TOP) * half / 2.0;
    draw_rule(out, MARGIN, y, HALF_WIDTH - 4, y);
    draw_text(out, MARGIN - 4, y + 4, "end", cli_format_size(peak * half / 2).text);
  }
  for (const stk_site_info *step = trace->sites; step < trace->sites + trace->site_count; step++) {
    if (!cli_is_shown_step(summary, step) || !step->count) continue;
    double width = (HALF_WIDTH - MARGIN - 4) * cli_ratio((double)step->ns, summary->steps_ns);
    double height = (PLOT_BOTTOM - PLOT_TOP) * cli_ratio((double)step->live_bytes, peak);
    if (width > 0.05 || step->live_bytes == summary->peak_bytes)
      draw_bar(out, step, (double[]){x, PLOT_BOTTOM - height, width, height},
               cli_format_size((double)step->live_bytes).text);
    x += width;
  }
  draw_text(out, HALF_WIDTH - 4, PLOT_BOTTOM + 14, "end",
            "steps in order, each as wide as its time");
  fputs("</svg>\n", out);
}
