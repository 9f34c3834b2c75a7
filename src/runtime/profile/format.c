/* A profile as lines of fields with tabs between. A reader skips the kinds of line, the facts and
 * the last fields that it does not know, so adding those needs no new version. */
#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "runtime/profile/profile.h"

#define MAGIC "stoker-profile"
enum { VERSION = 1, LONGEST_LINE = 4096 };

const char *const stk_site_kind_names[STK_SITE_KINDS] = {"unused",  "program", "pass",  "step",
                                                         "control", "stage",   "queue", "wait",
                                                         "copy",    "compile", "other"};

static const struct {
  const char *name;
  size_t offset;
} facts[] = {{"length_ns", offsetof(stk_profile, trace.length_ns)},
             {"lost_spans", offsetof(stk_profile, trace.lost_spans)},
             {"lost_sites", offsetof(stk_profile, trace.lost_sites)},
             {"cores", offsetof(stk_profile, cores)},
             {"io_tiles", offsetof(stk_profile, io_tiles)},
             {"stolen_ns", offsetof(stk_profile, stolen_ns)},
             {"flops_per_s", offsetof(stk_profile, flops_per_s)},
             {"bytes_per_s", offsetof(stk_profile, bytes_per_s)}};

#define AT(field) offsetof(stk_site_info, field)
static const size_t site_numbers[] = {AT(count), AT(ns),       AT(amount),
                                      AT(peak),  AT(first_ns), AT(last_ns),
                                      AT(flops), AT(bytes),    AT(live_bytes)};

static int64_t *number_at(const void *object, size_t offset) {
  return (int64_t *)((char *)object + offset);
}

void stk_profile_print(const stk_profile *profile, FILE *out) {
  const stk_trace *trace = &profile->trace;
  fprintf(out, MAGIC "\t%d\n", VERSION);
  for (size_t i = 0; i < STK_COUNT_OF(facts); i++)
    fprintf(out, "fact\t%s\t%" PRId64 "\n", facts[i].name, *number_at(profile, facts[i].offset));
  for (int i = 0; i < trace->lane_count; i++) fprintf(out, "lane\t%s\n", trace->lanes[i].name);
  for (int i = 1; i < trace->site_count; i++) {
    const stk_site_info *site = &trace->sites[i];
    fprintf(out, "site\t%s\t%d\t%s\t%s", stk_site_kind_names[site->kind], site->parent, site->name,
            site->detail);
    for (size_t n = 0; n < STK_COUNT_OF(site_numbers); n++)
      fprintf(out, "\t%" PRId64, stk_max(0, *number_at(site, site_numbers[n])));
    fputc('\n', out);
  }
  for (const stk_span *span = trace->spans; span < trace->spans + trace->span_count; span++)
    fprintf(out, "span\t%d\t%d\t%" PRId64 "\t%" PRId64 "\n", span->site, span->lane, span->start_ns,
            span->value);
  fputs("end\n", out);
}

typedef struct {
  char *rest;
  bool bad;
} fields;

static const char *next_text(fields *line) {
  const char *text = strsep(&line->rest, "\t");
  line->bad |= !text;
  return text ? text : "";
}

/* From 0 to below `limit`. */
static int64_t next_below(fields *line, int64_t limit) {
  const char *text = next_text(line);
  char *end = NULL;
  int64_t number = strtoll(text, &end, 10);
  line->bad |= end == text || *end || number < 0 || number >= limit;
  return line->bad ? 0 : number;
}

/* Small enough that a few can be added. */
static int64_t next_number(fields *line) { return next_below(line, INT64_MAX / 8); }

static void read_fact(fields *line, stk_profile *profile) {
  const char *name = next_text(line);
  for (size_t i = 0; i < STK_COUNT_OF(facts); i++)
    if (strcmp(name, facts[i].name) == 0) *number_at(profile, facts[i].offset) = next_number(line);
}

static void read_lane(fields *line, stk_trace *trace) {
  line->bad = trace->lane_count == STK_MOST_LANES;
  if (line->bad) return;
  stk_copy_printable(trace->lanes[trace->lane_count++].name, sizeof(stk_lane), next_text(line));
}

static void read_site(fields *line, stk_trace *trace) {
  line->bad = trace->site_count == STK_MOST_SITES;
  if (line->bad) return;
  stk_site_info *site = &trace->sites[trace->site_count];
  const char *kind = next_text(line);
  while (site->kind < STK_SITE_OTHER && strcmp(kind, stk_site_kind_names[site->kind]) != 0)
    site->kind++;
  site->parent = (int)next_below(line, trace->site_count++);
  stk_copy_printable(site->name, sizeof site->name, next_text(line));
  stk_copy_printable(site->detail, sizeof site->detail, next_text(line));
  for (size_t n = 0; n < STK_COUNT_OF(site_numbers); n++)
    *number_at(site, site_numbers[n]) = next_number(line);
}

static void read_span(fields *line, stk_trace *trace) {
  line->bad = trace->span_count == STK_MOST_SPANS;
  if (line->bad) return;
  stk_span *span = &trace->spans[trace->span_count++];
  span->site = (int)next_below(line, trace->site_count);
  span->lane = (int)next_below(line, trace->lane_count);
  span->start_ns = next_number(line);
  span->value = next_number(line);
}

static stk_status read_header(FILE *in) {
  char text[64] = "";
  if (!fgets(text, sizeof text, in))
    return ferror(in) ? stk_fail_errno(errno, "cannot read it")
                      : stk_fail(STK_INVALID_ARGUMENT, "this is empty, not a Stoker profile");
  text[strcspn(text, "\n")] = 0;
  fields line = {text, false};
  bool is_ours = strcmp(next_text(&line), MAGIC) == 0;
  int64_t version = next_number(&line);
  if (!is_ours || !version) return stk_fail(STK_INVALID_ARGUMENT, "this is not a Stoker profile");
  if (version == VERSION) return STK_OK;
  return stk_fail(STK_UNIMPLEMENTED, "a newer Stoker wrote this profile, in format %" PRId64,
                  version);
}

static stk_status read_lines(FILE *in, stk_profile *out) {
  STK_TRY(read_header(in));
  STK_TRY(stk_trace_allocate(&out->trace));
  out->trace.site_count = 1;
  char text[LONGEST_LINE];
  for (int64_t number = 2; fgets(text, sizeof text, in); number++) {
    char *end = strchr(text, '\n');
    if (!end && feof(in)) break;
    if (end) *end = 0;
    fields line = {text, !end};
    const char *kind = end ? next_text(&line) : "";
    if (strcmp(kind, "end") == 0) return STK_OK;
    if (strcmp(kind, "fact") == 0) read_fact(&line, out);
    if (strcmp(kind, "lane") == 0) read_lane(&line, &out->trace);
    if (strcmp(kind, "site") == 0) read_site(&line, &out->trace);
    if (strcmp(kind, "span") == 0) read_span(&line, &out->trace);
    if (line.bad) return stk_fail(STK_DATA_LOSS, "line %" PRId64 " is damaged", number);
  }
  if (ferror(in)) return stk_fail_errno(errno, "cannot read it");
  out->cut_off = true;
  if (out->trace.span_count) return STK_OK;
  return stk_fail(STK_DATA_LOSS, "the profile is cut off before the end of its totals");
}

stk_status stk_profile_read(const char *path, stk_profile *out) {
  *out = (stk_profile){0};
  FILE *in = fopen(path, "re");
  if (!in) return stk_fail_errno(errno, "cannot open %s", path);
  stk_status status = read_lines(in, out);
  fclose(in);
  return stk_annotate(status, "%s", path);
}
