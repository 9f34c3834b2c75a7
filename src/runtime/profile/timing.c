#include "runtime/profile/timing.h"

#include "runtime/profile/sites.h"

/* A span is taken to cost this, and to be allowed one part in OVERHEAD_PARTS of the time. */
enum { SPAN_NS = 250, OVERHEAD_PARTS = 100 };

static stk_site load_site(const uint64_t *site) { return __atomic_load_n(site, __ATOMIC_ACQUIRE); }

stk_stopwatch stk_time_program(const stk_program *program) {
  if (!stk_trace_find(load_site(&program->site))) stk_make_sites(program);
  return stk_stopwatch_start(true);
}

void stk_program_timed(const stk_program *program, stk_stopwatch watch) {
  int64_t now = stk_now_ns();
  stk_site site = load_site(&program->site);
  stk_trace_count(site, 1, now - watch.start_ns, stk_trace_waited_ns() - watch.waited_ns);
  stk_trace_draw(site, watch.start_ns, now);
}

static stk_site_info *pass_of(const stk_band *first) {
  stk_site steps = load_site(&first->site);
  return steps ? stk_trace_find(steps - 1) : NULL;
}

int64_t stk_time_pass(const stk_band *first) {
  stk_site_info *pass = pass_of(first);
  if (!pass) return 0;
  int64_t number = __atomic_fetch_add(&pass->count, 1, __ATOMIC_RELAXED);
  return number < __atomic_load_n(&pass->peak, __ATOMIC_RELAXED) ? 0 : stk_now_ns();
}

void stk_pass_timed(const stk_band *first, int band_count, int64_t start_ns) {
  stk_site_info *pass = pass_of(first);
  if (!pass) return;
  int64_t spans = 2;
  for (const stk_band *band = first; band < first + band_count; band++) {
    spans += band->steps.count * band->chunks;
  }
  int64_t skipped = spans * SPAN_NS * OVERHEAD_PARTS / (stk_now_ns() - start_ns + 1);
  __atomic_fetch_add(&pass->amount, 1, __ATOMIC_RELAXED);
  __atomic_store_n(&pass->peak, __atomic_load_n(&pass->count, __ATOMIC_RELAXED) + skipped,
                   __ATOMIC_RELAXED);
}

void stk_step_timed(const stk_band *band, int step, stk_stopwatch *watch) {
  stk_stopwatch next = stk_stopwatch_start(true);
  stk_site steps = load_site(&band->site);
  if (steps) {
    int64_t waited = next.waited_ns - watch->waited_ns;
    stk_trace_count(steps + step, 0, next.start_ns - watch->start_ns - waited, 0);
    stk_trace_draw(steps + step, watch->start_ns, next.start_ns);
  }
  *watch = next;
}
