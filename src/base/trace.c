#include "base/trace.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

enum { INDEX_SLOTS = 2 * STK_MOST_SITES };

atomic_bool stk_trace_is_on;

/* Its arrays are never freed, so a thread that records just after the end does no harm. */
static stk_trace live;
static _Atomic uint32_t recording;
static _Atomic int64_t spans_drawn;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the counts in `live`, and: */
static int members;
static uint16_t site_by_hash[INDEX_SLOTS];
static bool lane_taken[STK_MOST_LANES];
static const char *lane_roles[STK_MOST_LANES];

static pthread_key_t lane_key;
static _Thread_local int own_lane = -1;
static _Thread_local int64_t waited_ns;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

static void stop_after_fork(void) {
  stk_trace_is_on = false;
  members = 0;
  drop_lock();
}

static void give_back_lane(void *taken) {
  take_lock();
  *(bool *)taken = false;
  drop_lock();
}

static bool has_lane_key;

static void watch_threads(void) {
  has_lane_key = pthread_key_create(&lane_key, give_back_lane) == 0;
  pthread_atfork(take_lock, drop_lock, stop_after_fork);
}

static const char *role_of_thread(void) {
  char name[16] = "";
  pthread_getname_np(pthread_self(), name, sizeof name);
  if (strcmp(name, "stoker-tile") == 0) return "tile";
  return strcmp(name, "stoker-wait") == 0 ? "blocking input" : "caller";
}

/* A thread that has ended leaves its lane to the next of its kind. */
static int take_lane(void) {
  const char *role = role_of_thread();
  take_lock();
  int lane = 0, namesakes = 0;
  for (; lane < live.lane_count && (lane_taken[lane] || lane_roles[lane] != role); lane++)
    namesakes += lane_roles[lane] == role;
  if (lane == STK_MOST_LANES) lane--;
  if (lane == live.lane_count) {
    snprintf(live.lanes[live.lane_count++].name, sizeof live.lanes->name, "%s %d", role,
             namesakes + 1);
    lane_roles[lane] = role;
  }
  lane_taken[lane] = true;
  if (has_lane_key) pthread_setspecific(lane_key, &lane_taken[lane]);
  drop_lock();
  return lane;
}

static stk_site site_at(int index) {
  return index ? (uint64_t)recording << 32 | (uint32_t)index : 0;
}

stk_site_info *stk_trace_find(stk_site site) {
  return site && site >> 32 == recording ? &live.sites[stk_site_index(site)] : NULL;
}

static int append_sites(const stk_site_info *sites, int count) {
  if (!members) return 0;
  if (count > STK_MOST_SITES - live.site_count) {
    live.lost_sites += count;
    return 0;
  }
  memcpy(live.sites + live.site_count, sites, (size_t)count * sizeof *sites);
  live.site_count += count;
  return live.site_count - count;
}

stk_site stk_trace_new_sites(const stk_site_info *sites, int count) {
  take_lock();
  stk_site first = site_at(append_sites(sites, count));
  drop_lock();
  return first;
}

static bool describes_same(const stk_site_info *a, const stk_site_info *b) {
  return a->kind == b->kind && a->parent == b->parent && strcmp(a->name, b->name) == 0 &&
         strcmp(a->detail, b->detail) == 0;
}

stk_site stk_trace_site(stk_site_kind kind, const char *name, const char *detail, stk_site parent) {
  stk_site_info wanted = {.kind = kind, .parent = stk_site_index(parent)};
  stk_copy_printable(wanted.name, sizeof wanted.name, name);
  stk_copy_printable(wanted.detail, sizeof wanted.detail, detail);
  uint32_t slot = (uint32_t)wanted.parent;
  for (const char *at = wanted.name; *at; at++) slot = slot * 31 + (unsigned char)*at;
  take_lock();
  uint16_t *index = &site_by_hash[slot % INDEX_SLOTS];
  while (*index && !describes_same(&live.sites[*index], &wanted))
    index = &site_by_hash[++slot % INDEX_SLOTS];
  if (!*index) *index = (uint16_t)append_sites(&wanted, 1);
  stk_site site = site_at(*index);
  drop_lock();
  return site;
}

void stk_trace_count(stk_site site, int64_t count, int64_t ns, int64_t amount) {
  stk_site_info *info = stk_trace_find(site);
  if (!info) return;
  if (count) __atomic_fetch_add(&info->count, count, __ATOMIC_RELAXED);
  if (ns) __atomic_fetch_add(&info->ns, ns, __ATOMIC_RELAXED);
  if (amount) __atomic_fetch_add(&info->amount, amount, __ATOMIC_RELAXED);
}

static void append_span(stk_site site, int64_t start_ns, int64_t value) {
  if (own_lane < 0) own_lane = take_lane();
  int64_t slot = atomic_fetch_add_explicit(&spans_drawn, 1, memory_order_relaxed);
  live.spans[slot % STK_MOST_SPANS] = (stk_span){stk_site_index(site), own_lane, start_ns, value};
}

void stk_trace_draw(stk_site site, int64_t start_ns, int64_t end_ns) {
  stk_site_info *info = stk_trace_find(site);
  if (!info) return;
  if (!__atomic_load_n(&info->first_ns, __ATOMIC_RELAXED))
    __atomic_store_n(&info->first_ns, start_ns, __ATOMIC_RELAXED);
  __atomic_store_n(&info->last_ns, end_ns, __ATOMIC_RELAXED);
  append_span(site, start_ns, end_ns - start_ns);
}

void stk_trace_depth(stk_site queue, int64_t depth) {
  stk_site_info *info = stk_trace_find(queue);
  if (!info) return;
  stk_trace_count(queue, 1, 0, depth);
  if (depth > __atomic_load_n(&info->peak, __ATOMIC_RELAXED))
    __atomic_store_n(&info->peak, depth, __ATOMIC_RELAXED);
  append_span(queue, stk_now_ns(), depth);
}

void stk_trace_named(stk_site_kind kind, const char *name, const char *detail, int64_t start_ns,
                     int64_t amount) {
  if (!start_ns) return;
  int64_t end_ns = stk_now_ns();
  if (kind == STK_SITE_WAIT) waited_ns += end_ns - start_ns;
  stk_site site = stk_trace_site(kind, name, detail, 0);
  stk_trace_count(site, 1, end_ns - start_ns, amount);
  stk_trace_draw(site, start_ns, end_ns);
}

int64_t stk_trace_waited_ns(void) { return waited_ns; }

stk_status stk_trace_allocate(stk_trace *out) {
  *out = (stk_trace){.sites = stk_calloc(STK_MOST_SITES, sizeof *out->sites),
                     .spans = stk_calloc(STK_MOST_SPANS, sizeof *out->spans),
                     .lanes = stk_calloc(STK_MOST_LANES, sizeof *out->lanes)};
  if (out->sites && out->spans && out->lanes) return STK_OK;
  stk_trace_free(out);
  return stk_out_of_memory();
}

void stk_trace_free(stk_trace *trace) {
  stk_free(trace->sites);
  stk_free(trace->spans);
  stk_free(trace->lanes);
  *trace = (stk_trace){0};
}

stk_status stk_trace_join(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_threads);
  take_lock();
  stk_status status = live.sites ? STK_OK : stk_trace_allocate(&live);
  if (!status && members++ == 0) {
    recording++;
    memset(site_by_hash, 0, sizeof site_by_hash);
    spans_drawn = live.lost_sites = 0;
    live.site_count = 1;
    live.start_ns = stk_now_ns();
    stk_trace_is_on = true;
  }
  drop_lock();
  return status;
}

void stk_trace_leave(void) {
  take_lock();
  if (members && --members == 0) stk_trace_is_on = false;
  drop_lock();
}

/* Other threads may still be drawing, so a span is believed only if it makes sense. */
static void copy_spans(stk_trace *out) {
  int64_t end = spans_drawn;
  out->lost_spans = stk_max(0, end - STK_MOST_SPANS);
  for (int64_t i = out->lost_spans; i < end; i++) {
    stk_span span = live.spans[i % STK_MOST_SPANS];
    span.start_ns -= out->start_ns;
    if (span.start_ns >= 0 && span.site < out->site_count) out->spans[out->span_count++] = span;
  }
}

stk_status stk_trace_copy(stk_trace *out) {
  STK_TRY(stk_trace_allocate(out));
  take_lock();
  out->start_ns = live.start_ns;
  out->length_ns = stk_now_ns() - live.start_ns;
  out->lost_sites = live.lost_sites;
  for (; out->lane_count < live.lane_count; out->lane_count++)
    out->lanes[out->lane_count] = live.lanes[out->lane_count];
  for (; out->site_count < live.site_count; out->site_count++) {
    stk_site_info *site = &out->sites[out->site_count];
    *site = live.sites[out->site_count];
    site->first_ns = stk_max(0, site->first_ns - out->start_ns);
    site->last_ns = stk_max(0, site->last_ns - out->start_ns);
  }
  copy_spans(out);
  drop_lock();
  return STK_OK;
}
