/* Which steps could give back the most time, and why they are slow. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "cli/report/report.h"

static double compute_tiles(const stk_profile *profile) {
  return (double)stk_max(1, profile->cores - profile->io_tiles);
}

/* The time that the job waits for it. */
static double wall_ns(const stk_profile *profile, const stk_site_info *step) {
  return (double)step->ns / (step->peak ? (double)step->peak : compute_tiles(profile));
}

double cli_recoverable_ns(const stk_profile *profile, const stk_site_info *step) {
  double least_ns =
      (double)step->ns * cli_roofline_fraction(profile, step) / compute_tiles(profile);
  return fmax(0, wall_ns(profile, step) - least_ns);
}

/* Repeated layers are numbered, as dense_2 and Dense_0 are. */
static int compare_layers(const char *a, const char *b) {
  for (;; a++, b++) {
    a += strspn(a, "_0123456789");
    b += strspn(b, "_0123456789");
    if (*a != *b || !*a) return (unsigned char)*a - (unsigned char)*b;
  }
}

/* A source is a line, a layer or both: see ir/location.h. */
static size_t line_size(const char *source) {
  const char *colon = strrchr(source, ':');
  return colon ? (size_t)(colon - source) + 1 + strspn(colon + 1, "0123456789") : 0;
}

static int compare_sources(const char *a, const char *b) {
  size_t size = line_size(a), other = line_size(b);
  if (size != other) return size < other ? -1 : 1;
  int order = strncmp(a, b, size);
  return order ? order : compare_layers(a + size, b + size);
}

static int compare_steps(const void *first, const void *second) {
  const stk_site_info *a = first, *b = second;
  int order = strcmp(a->name, b->name);
  if (!order) order = compare_sources(a->detail, b->detail);
  if (!order) order = (a->flops > b->flops) - (a->flops < b->flops);
  if (!order) order = (a->bytes > b->bytes) - (a->bytes < b->bytes);
  return order ? order : (a->peak > b->peak) - (a->peak < b->peak);
}

static bool ranks_before(const stk_profile *profile, const stk_site_info *a,
                         const stk_site_info *b) {
  double gap = cli_recoverable_ns(profile, a) - cli_recoverable_ns(profile, b);
  return gap > 0 || (gap == 0 && a->ns > b->ns);
}

static void rank(cli_summary *s, const cli_step_group *group) {
  int place = s->top_count;
  for (; place > 0 && ranks_before(s->profile, &group->total, &s->top_steps[place - 1].total);
       place--)
    if (place < CLI_TOP_STEPS) s->top_steps[place] = s->top_steps[place - 1];
  if (place < CLI_TOP_STEPS) s->top_steps[place] = *group;
  s->top_count += s->top_count < CLI_TOP_STEPS;
}

static void count_step(cli_summary *s, const stk_site_info *step) {
  double ns = wall_ns(s->profile, step);
  s->steps_ns += (double)step->ns;
  s->steps_wall_ns += ns;
  s->peak_bytes = stk_max(s->peak_bytes, step->live_bytes);
  if (step->amount < STK_SLOW_CAUSES) s->cause_ns[step->amount] += ns;
  if (step->peak && (double)step->peak * 2 <= compute_tiles(s->profile)) s->few_tiles_ns += ns;
}

stk_status cli_rank_steps(cli_summary *s) {
  const stk_trace *trace = &s->profile->trace;
  stk_site_info *steps = stk_calloc((size_t)trace->site_count + 1, sizeof *steps);
  if (!steps) return stk_out_of_memory();
  size_t count = 0;
  for (const stk_site_info *site = trace->sites; site < trace->sites + trace->site_count; site++)
    if (cli_is_shown_step(s, site) && site->count) steps[count++] = *site;
  qsort(steps, count, sizeof *steps, compare_steps);
  for (size_t first = 0, end = 0; first < count; first = end) {
    cli_step_group group = {steps[first], 0};
    group.total.count = group.total.ns = 0;
    for (; end < count && compare_steps(&steps[first], &steps[end]) == 0; end++, group.repeats++) {
      count_step(s, &steps[end]);
      group.total.count = stk_min(group.total.count + steps[end].count, INT64_MAX / 8);
      group.total.ns = stk_min(group.total.ns + steps[end].ns, INT64_MAX / 8);
    }
    rank(s, &group);
  }
  stk_free(steps);
  return STK_OK;
}

/* Replicas run side by side, so their program's own time would count each moment several times. */
double cli_busy_share(const cli_summary *s) {
  if (!s->top_count) return 1;
  double ns = (double)(s->program->ns - s->program->amount);
  if (s->program->last_ns > s->program->first_ns)
    ns = fmin(ns, (double)(s->program->last_ns - s->program->first_ns));
  return fmin(1, cli_ratio(s->steps_ns, ns * compute_tiles(s->profile)));
}

double cli_stolen_share(const cli_summary *s) {
  const stk_profile *profile = s->profile;
  double tiles_ns = (double)profile->trace.length_ns * compute_tiles(profile);
  return fmin(1, cli_ratio((double)profile->stolen_ns, tiles_ns));
}

const stk_site_info *cli_top_step_with(const cli_summary *s, stk_slow_cause cause) {
  for (int i = 0; i < s->top_count; i++)
    if (s->top_steps[i].total.amount == cause) return &s->top_steps[i].total;
  return NULL;
}
