/* Orders the bands. Any order that keeps their dependencies gives the same results, but a different
 * peak of memory. Each algorithm is a rule for picking among the bands that are ready. */
#include "base/util.h"
#include "compiler/passes.h"
#include "plan/lifetime.h"

/* As in the option's list of choices. */
typedef enum { CHOOSE_BEST, CLUSTERING, POST_ORDER, LOOK_AHEAD, SHORTEST_PATH } algorithm;

typedef struct {
  int64_t bytes;
  int bands, finished; /* that use it */
} shared_buffer;

typedef struct {
  STK_LIST(int) successors;
  STK_LIST(shared_buffer *) buffers;
  int waiting_for;
  int distance; /* the fewest bands from here to one without successors */
} task;

typedef struct {
  stk_draft *draft;
  task *tasks;
  int count;
  int *ready, ready_count; /* in the order in which they became so */
  int64_t live, peak;
} scheduler;

static void add_edge(scheduler *s, int from, int to) {
  if (from < 0 || from >= to) return;
  task *t = &s->tasks[from];
  if (t->successors.count && t->successors.items[t->successors.count - 1] == to) return;
  STK_PUSH(s->draft->arena, t->successors, to);
  s->tasks[to].waiting_for++;
}

typedef struct {
  int writer, user; /* one more than the last band that wrote it, and that used it at all */
  STK_LIST(int) readers;
  shared_buffer shared;
} history;

static void note_use(scheduler *s, history *h, const stk_use *use, const stk_lifetime *life,
                     int band) {
  add_edge(s, h->writer - 1, band);
  for (int i = 0; use->writes && i < h->readers.count; i++) add_edge(s, h->readers.items[i], band);
  if (use->writes) {
    h->writer = band + 1;
    h->readers.count = 0;
  } else {
    STK_PUSH(s->draft->arena, h->readers, band);
  }
  bool passes_between_bands = use->buffer->place.home == STK_IN_WORKSPACE &&
                              !use->buffer->is_result && life->first.band != life->last.band;
  if (h->user == band + 1 || !passes_between_bands) return;
  h->user = band + 1;
  h->shared.bytes = stk_buffer_bytes(use->buffer);
  h->shared.bands++;
  STK_PUSH(s->draft->arena, s->tasks[band].buffers, &h->shared);
}

static void build_tasks(scheduler *s) {
  const stk_draft *draft = s->draft;
  const stk_lifetime *lives = stk_find_lifetimes(draft->arena, draft->plan);
  history *histories = STK_NEW(draft->arena, history, draft->plan->buffers.count);
  for (int b = 0; b < s->count; b++) {
    const stk_steps *steps = &draft->plan->bands.items[b].steps;
    for (int i = 0; i < steps->count; i++)
      for (const stk_use *use = steps->items[i]->uses.items,
                         *end = use + steps->items[i]->uses.count;
           use < end; use++)
        note_use(s, &histories[use->buffer->id], use, &lives[use->buffer->id], b);
  }
  /* A result that could take its donor's memory must still come after the donor's readers. */
  for (int i = 0; draft->signature.donors && i < draft->signature.region->results.count; i++) {
    if (draft->signature.donors[i] < 0) continue;
    const history *donor = &histories[draft->params[draft->signature.donors[i]]->id];
    for (int k = 0; k < donor->readers.count; k++)
      add_edge(s, donor->readers.items[k], lives[draft->results[i]->id].first.band);
  }
  for (task *t = s->tasks + s->count - 1; t >= s->tasks; t--)
    for (int i = 0; i < t->successors.count; i++) {
      int distance = s->tasks[t->successors.items[i]].distance + 1;
      if (i == 0 || distance < t->distance) t->distance = distance;
    }
}

/* Successors that become ready are appended to the ready list. */
static void run(scheduler *s, int band) {
  const task *t = &s->tasks[band];
  for (int i = 0; i < t->buffers.count; i++)
    if (t->buffers.items[i]->finished++ == 0) s->live += t->buffers.items[i]->bytes;
  s->peak = stk_max(s->peak, s->live);
  for (int i = 0; i < t->buffers.count; i++)
    if (t->buffers.items[i]->finished == t->buffers.items[i]->bands)
      s->live -= t->buffers.items[i]->bytes;
  for (int i = t->successors.count - 1; i >= 0; i--)
    if (--s->tasks[t->successors.items[i]].waiting_for == 0)
      s->ready[s->ready_count++] = t->successors.items[i];
}

static void undo(scheduler *s, int band) {
  const task *t = &s->tasks[band];
  for (int i = 0; i < t->buffers.count; i++) t->buffers.items[i]->finished--;
  for (int i = 0; i < t->successors.count; i++) s->tasks[t->successors.items[i]].waiting_for++;
}

/* The least memory alive along a chain that starts with `band`, each making the next ready. */
static int64_t lowest_ahead(scheduler s, int band, int64_t depth) {
  int ready_before = s.ready_count;
  run(&s, band);
  int64_t lowest = s.live;
  if (depth > 1 && s.ready_count > ready_before) {
    int next = s.ready[--s.ready_count];
    lowest = stk_min(lowest, lowest_ahead(s, next, depth - 1));
  }
  undo(&s, band);
  return lowest;
}

/* A position in the ready list. */
static int pick(scheduler *s, algorithm how) {
  enum { SHORTEST_PATH_WIDTH = 256 };
  const stk_compiler *compiler = s->draft->compiler;
  int64_t depth = stk_compiler_option(compiler, STK_OPTION_LOOK_AHEAD_DEPTH);
  int64_t width = how == LOOK_AHEAD ? stk_compiler_option(compiler, STK_OPTION_LOOK_AHEAD_WIDTH)
                  : how == SHORTEST_PATH ? SHORTEST_PATH_WIDTH
                                         : 0;
  int best = s->ready_count - 1;
  int64_t least = INT64_MAX;
  for (int at = s->ready_count - 1; at >= 0 && at >= s->ready_count - width; at--) {
    int64_t cost =
        how == LOOK_AHEAD ? lowest_ahead(*s, s->ready[at], depth) : s->tasks[s->ready[at]].distance;
    if (cost >= least) continue;
    least = cost;
    best = at;
  }
  return best;
}

/* Returns the peak. Hoisted bands stay first. */
static int64_t schedule(scheduler s, algorithm how, int *order) {
  int fixed = how == POST_ORDER ? s.count : s.draft->plan->hoisted_bands;
  for (int turn = 0; turn < fixed; turn++) run(&s, order[turn] = turn);
  s.ready_count = 0;
  for (int band = s.count - 1; band >= fixed; band--)
    if (s.tasks[band].waiting_for == 0) s.ready[s.ready_count++] = band;
  for (int turn = fixed; turn < s.count; turn++) {
    int at = pick(&s, how);
    order[turn] = s.ready[at];
    memmove(s.ready + at, s.ready + at + 1, (size_t)(--s.ready_count - at) * sizeof *s.ready);
    run(&s, order[turn]);
  }
  for (int band = 0; band < s.count; band++) undo(&s, band);
  return s.peak;
}

/* The program's own order tends to use data while it is still cached, so another must clearly win.
 */
static algorithm best_algorithm(const scheduler *s, int *order) {
  enum { SMALL_PEAK = 1 << 20 };
  algorithm best = POST_ORDER;
  int64_t to_beat = schedule(*s, POST_ORDER, order) / 16 * 15;
  if (to_beat < SMALL_PEAK) return best;
  for (algorithm how = CLUSTERING; how <= SHORTEST_PATH; how++) {
    int64_t peak = schedule(*s, how, order);
    if (peak >= to_beat) continue;
    to_beat = peak;
    best = how;
  }
  return best;
}

void stk_order_bands(stk_draft *draft) {
  stk_plan *plan = draft->plan;
  algorithm how = (algorithm)stk_compiler_option(draft->compiler, STK_OPTION_SCHEDULER);
  if (plan->bands.count < 3 || how == POST_ORDER ||
      stk_compiler_option(draft->compiler, STK_OPTION_FALLBACK_SCHEDULER))
    return;
  scheduler s = {draft, STK_NEW(draft->arena, task, plan->bands.count), plan->bands.count,
                 .ready = STK_NEW(draft->arena, int, plan->bands.count)};
  build_tasks(&s);
  int *order = STK_NEW(draft->arena, int, s.count);
  schedule(s, how == CHOOSE_BEST ? best_algorithm(&s, order) : how, order);
  const stk_band *given =
      stk_arena_copy(draft->arena, plan->bands.items, (size_t)s.count, sizeof *given);
  for (int turn = 0; turn < s.count; turn++) plan->bands.items[turn] = given[order[turn]];
}
