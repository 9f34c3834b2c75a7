/* The process's recorder of where time goes. To put something on the timeline:
 *
 *   int64_t start = stk_trace_begin();
 *   ...
 *   stk_trace_end(start, "all_reduce", bytes);
 *
 * Each place that is measured is a site, with totals over the whole recording. Only the latest
 * spans are kept, so memory is bounded. Any thread may call, and nothing fails: what does not fit
 * is left out. The child of a fork starts with the recorder off. */
#ifndef STK_BASE_TRACE_H
#define STK_BASE_TRACE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/status.h"
#include "base/util.h"

enum { STK_MOST_SITES = 1 << 15, STK_MOST_SPANS = 1 << 16, STK_MOST_LANES = 256 };

typedef enum {
  STK_SITE_UNUSED,
  STK_SITE_PROGRAM, /* amount: ns of it that were spent waiting for data */
  STK_SITE_PASS,    /* through a plan's bands; amount: those that were timed; peak: the next */
  STK_SITE_STEP,
  STK_SITE_CONTROL, /* a step that only runs other steps */
  STK_SITE_STAGE,   /* count: elements; amount: bytes; parent: its input; detail: its kind */
  STK_SITE_QUEUE,   /* count: samples; amount: the sum of their depths; peak: the deepest */
  STK_SITE_WAIT,
  STK_SITE_COPY, /* amount: bytes; detail: their type */
  STK_SITE_COMPILE,
  STK_SITE_OTHER, /* amount: bytes */
  STK_SITE_KINDS
} stk_site_kind;

typedef struct {
  stk_site_kind kind;
  int parent; /* an index, or 0 */
  int64_t count, ns, amount, peak;
  int64_t first_ns, last_ns;        /* when its spans began and ended */
  int64_t flops, bytes, live_bytes; /* of one run of a step */
  char name[96], detail[160];       /* printable UTF-8; a step's detail is its source line */
} stk_site_info;

typedef struct {
  int site, lane;
  int64_t start_ns;
  int64_t value; /* its length in ns, or a queue's depth */
} stk_span;

typedef struct {
  char name[32];
} stk_lane;

/* A site's index, and the recording that it belongs to. 0, or one of another recording, is ignored
 * wherever it is passed. */
typedef uint64_t stk_site;

static inline int stk_site_index(stk_site site) { return (int)(uint32_t)site; }

extern atomic_bool stk_trace_is_on;

static inline bool stk_tracing(void) {
  return __builtin_expect(atomic_load_explicit(&stk_trace_is_on, memory_order_relaxed), 0);
}

/* The time, or 0 if nothing is being recorded. */
static inline int64_t stk_trace_begin(void) { return stk_tracing() ? stk_now_ns() : 0; }

/* Counts and draws a span that ends now. Texts are copied. */
void stk_trace_named(stk_site_kind kind, const char *name, const char *detail, int64_t start_ns,
                     int64_t amount);

static inline void stk_trace_end(int64_t start_ns, const char *name, int64_t bytes) {
  if (start_ns) stk_trace_named(STK_SITE_OTHER, name, "", start_ns, bytes);
}

/* How long this thread has spent in spans of STK_SITE_WAIT. */
int64_t stk_trace_waited_ns(void);

/* The one site with this description, made at first use. */
stk_site stk_trace_site(stk_site_kind kind, const char *name, const char *detail, stk_site parent);

/* New sites with consecutive numbers; returns the first. */
stk_site stk_trace_new_sites(const stk_site_info *sites, int count);

/* NULL unless it is of this recording. Its totals change atomically. */
stk_site_info *stk_trace_find(stk_site site);

void stk_trace_count(stk_site site, int64_t count, int64_t ns, int64_t amount);
void stk_trace_draw(stk_site site, int64_t start_ns, int64_t end_ns);
void stk_trace_depth(stk_site queue, int64_t depth);

/* The recorder runs from the first join to the last leave. */
stk_status stk_trace_join(void);
void stk_trace_leave(void);

typedef struct {
  stk_site_info *sites; /* the first is unused */
  stk_span *spans;      /* in the order in which they ended */
  stk_lane *lanes;      /* a lane is a thread */
  int site_count, span_count, lane_count;
  int64_t start_ns, length_ns; /* all other times count from start_ns */
  int64_t lost_spans, lost_sites;
} stk_trace;

/* Of all that has been recorded; call it before leaving. Free it also after a failure. */
stk_status stk_trace_copy(stk_trace *out);
void stk_trace_free(stk_trace *trace);

/* Room for the most that a trace can hold, zeroed. */
stk_status stk_trace_allocate(stk_trace *out);

#endif
