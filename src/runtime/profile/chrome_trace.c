/* The Trace Event format, which Perfetto and chrome://tracing open. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "runtime/profile/profile.h"

static void print_text(FILE *out, const char *before, const char *text) {
  fputs(before, out);
  stk_print_json_text(out, stk_bytes_of(text));
}

/* Not with %f, whose decimal point is the host's locale's. */
static void print_microseconds(FILE *out, const char *key, int64_t ns) {
  fprintf(out, ",\"%s\":%" PRId64 ".%03d", key, ns / 1000, (int)(ns % 1000));
}

static void print_span(const stk_trace *trace, const stk_span *span, FILE *out) {
  const stk_site_info *site = &trace->sites[span->site];
  print_text(out, ",\n{\"name\":", site->name);
  fprintf(out, ",\"cat\":\"%s\",\"pid\":1", stk_site_kind_names[site->kind]);
  print_microseconds(out, "ts", span->start_ns);
  if (site->kind == STK_SITE_QUEUE) {
    fprintf(out, ",\"ph\":\"C\",\"id\":%d,\"args\":{\"depth\":%" PRId64 "}}", span->site,
            span->value);
    return;
  }
  fprintf(out, ",\"ph\":\"X\",\"tid\":%d", span->lane + 1);
  print_microseconds(out, "dur", span->value);
  if (stk_is_step(site)) {
    print_text(out, ",\"args\":{\"source\":", site->detail);
    fprintf(out, ",\"flops\":%" PRId64 ",\"bytes\":%" PRId64 "}", site->flops, site->bytes);
  }
  fputc('}', out);
}

void stk_print_chrome_trace(const stk_profile *profile, FILE *out) {
  const stk_trace *trace = &profile->trace;
  fputs(
      "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
      "{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":1,\"args\":{\"name\":\"Stoker\"}}",
      out);
  for (int i = 0; i < trace->lane_count; i++) {
    fprintf(out, ",\n{\"name\":\"thread_name\",\"ph\":\"M\",\"pid\":1,\"tid\":%d", i + 1);
    print_text(out, ",\"args\":{\"name\":", trace->lanes[i].name);
    fputs("}}", out);
  }
  for (int i = 0; i < trace->span_count; i++) print_span(trace, &trace->spans[i], out);
  fputs("\n]}\n", out);
}
