/* Groups steps into bands, so that data passes between them in a tile's cache.
 *
 * Every step gets a phase: the same as a predecessor's if both touch their common buffers share by
 * share, otherwise a later one. Bands are connected steps of one phase, so they can form no cycle.
 */
#include <stdlib.h>

#include "base/util.h"
#include "compiler/passes.h"

typedef struct {
  struct vertex *other;
  bool sliced;
  double bytes; /* of traffic, which is saved if the two share a band */
} edge;

typedef struct vertex {
  stk_step *step;
  STK_LIST(edge) before, after;
  struct group *group;
} vertex;

typedef struct group {
  struct group *merged_into;
  stk_grain grain;
  /* Later steps start afresh once it has all the totals that it may, or keeps too much waiting for
   * steps that it could not take in. */
  bool full;
  double waiting_bytes;
  int phase, rank; /* bands run in order of rank, then phase */
  bool hoisted;
  int weighed; /* the last of the weighings that counted it */
  STK_LIST(vertex *) members;
} group;

typedef struct {
  stk_draft *draft;
  stk_arena *arena;
  const stk_machine *machine;
  vertex *vertices;
  int count, weighings;
  STK_LIST(group *) groups;
} banding;

static group *group_of(const vertex *v) {
  group *g = v->group;
  while (g->merged_into) g = g->merged_into;
  return g;
}

static bool gains_by_sharing(const banding *f, stk_grain a, stk_grain b, double passed_bytes) {
  stk_grain both = stk_joined_grain(a, b, passed_bytes);
  if (a.totals_bytes && b.totals_bytes && stk_has_too_many_totals(f->machine, both)) return false;
  stk_cut first = stk_best_cut(f->machine, a), second = stk_best_cut(f->machine, b);
  return stk_best_cut(f->machine, both).cycles <=
         first.cycles + second.cycles +
             stk_fetch_cycles(passed_bytes) / (double)stk_max(first.parts, second.parts);
}

/* Returns the merged group, which has the later of the two phases. */
static group *merge(banding *f, group *a, group *b, double passed_bytes) {
  if (a == b) {
    a->grain.passed_bytes += passed_bytes;
    return a;
  }
  if (a->members.count < b->members.count) return merge(f, b, a, passed_bytes);
  for (int i = 0; i < b->members.count; i++) STK_PUSH(f->arena, a->members, b->members.items[i]);
  a->grain = stk_joined_grain(a->grain, b->grain, passed_bytes);
  a->phase = (int)stk_max(a->phase, b->phase);
  b->merged_into = a;
  return a;
}

/* ---- Dependencies ---- */

typedef struct {
  edge writer;
  STK_LIST(edge) readers; /* since the writer */
} history;

static void depend(banding *f, vertex *v, bool sliced, edge earlier) {
  if (!earlier.other || earlier.other == v) return;
  sliced &= earlier.sliced && earlier.other->step->hoisted == v->step->hoisted;
  STK_PUSH(f->arena, v->before, (edge){earlier.other, sliced, earlier.bytes});
  STK_PUSH(f->arena, earlier.other->after, (edge){v, sliced, earlier.bytes});
}

static void find_dependencies(banding *f) {
  history *histories = STK_NEW(f->arena, history, f->draft->plan->buffers.count);
  for (vertex *v = f->vertices; v < f->vertices + f->count; v++) {
    for (int u = 0; u < v->step->uses.count; u++) {
      const stk_use *use = &v->step->uses.items[u];
      history *h = &histories[use->buffer->id];
      edge self = {v, use->reach == STK_SLICED, 0};
      depend(f, v, self.sliced, h->writer);
      if (!use->writes) {
        STK_PUSH(f->arena, h->readers, self);
        continue;
      }
      for (int r = 0; r < h->readers.count; r++) depend(f, v, self.sliced, h->readers.items[r]);
      h->readers.count = 0;
      h->writer = self;
      h->writer.bytes = 2 * (double)stk_buffer_bytes(use->buffer);
    }
  }
}

/* ---- Phases ---- */

/* Joins `g` with every group that the edges lead to in `phase`, if all of them can be joined. */
static bool join_all(banding *f, group *g, const edge *edges, int count, int phase) {
  enum { MOST_EDGES = 64 }; /* keeps compile time linear */
  stk_grain total = g->grain;
  f->weighings++;
  for (int i = 0; i < count; i++) {
    const group *other = group_of(edges[i].other);
    if (other->phase == phase && other != g && !edges[i].sliced) return false;
  }
  for (int i = 0; i < count; i++) {
    group *other = group_of(edges[i].other);
    if (other->phase != phase || other == g || other->weighed == f->weighings) continue;
    other->weighed = f->weighings;
    double bytes = 0;
    for (int k = i; k < count && k < i + MOST_EDGES; k++)
      if (group_of(edges[k].other) == other) bytes += edges[k].bytes;
    stk_grain both = stk_joined_grain(total, other->grain, bytes);
    if (!gains_by_sharing(f, total, other->grain, bytes)) {
      other->full = other->grain.totals_bytes && stk_has_too_many_totals(f->machine, both);
      return false;
    }
    total = both;
  }
  for (int i = 0; i < count; i++)
    if (group_of(edges[i].other)->phase == phase)
      g = merge(f, g, group_of(edges[i].other), edges[i].bytes);
  return true;
}

static void start_group(banding *f, vertex *v, int phase) {
  group *g = v->group = STK_NEW(f->arena, group, 1);
  *g = (group){.grain = stk_grain_of(v->step), .phase = phase, .hoisted = v->step->hoisted};
  STK_PUSH(f->arena, g->members, v);
  STK_PUSH(f->arena, f->groups, g);
}

static void place_early(banding *f, vertex *v) {
  enum { MOST_WAITING_BYTES = 128 << 20 };
  int phase = v->step->repeated && v > f->vertices ? group_of(v - 1)->phase : 0;
  for (int i = 0; i < v->before.count; i++)
    phase = (int)stk_max(phase, group_of(v->before.items[i].other)->phase);
  start_group(f, v, phase);
  bool open = true;
  for (const edge *e = v->before.items; e != STK_END(v->before); e++)
    open &= group_of(e->other)->phase != phase || !group_of(e->other)->full;
  if (open && join_all(f, v->group, v->before.items, v->before.count, phase)) return;
  v->group->phase++;
  for (const edge *e = v->before.items; e != STK_END(v->before); e++) {
    group *earlier = group_of(e->other);
    if (earlier->phase == phase) earlier->waiting_bytes += e->bytes / 2;
    earlier->full |= earlier->waiting_bytes > MOST_WAITING_BYTES;
  }
}

static int first_later_phase(const group *g, const edge *edges, int count) {
  int phase = INT32_MAX;
  for (int i = 0; i < count; i++)
    if (group_of(edges[i].other) != g) phase = (int)stk_min(phase, group_of(edges[i].other)->phase);
  return phase;
}

/* Whether moving the step later keeps no more bytes waiting in memory. */
static bool expands(const stk_step *step) {
  int64_t growth = 0;
  for (int u = 0; u < step->uses.count; u++) {
    const stk_use *use = &step->uses.items[u];
    if (use->reach == STK_SLICED && (use->writes || use->buffer->place.home == STK_IN_WORKSPACE))
      growth += (use->writes - use->reads) * stk_buffer_bytes(use->buffer);
  }
  return step->kind == STK_STEP_LOOP && growth >= 0;
}

/* A loop whose results only later bands want moves to the first of them. */
static void sink_step(banding *f, vertex *v) {
  group *from = group_of(v);
  if (from->members.count == 1 || !expands(v->step)) return;
  int phase = first_later_phase(NULL, v->after.items, v->after.count);
  if (phase == INT32_MAX || phase == from->phase) return;
  group *alone = STK_NEW(f->arena, group, 1);
  *alone = (group){.grain = stk_grain_of(v->step), .phase = from->phase, .hoisted = from->hoisted};
  STK_PUSH(f->arena, alone->members, v);
  if (!join_all(f, alone, v->after.items, v->after.count, phase)) return;
  v->group = alone;
  STK_PUSH(f->arena, f->groups, alone);
}

static void sink_group(banding *f, group *g) {
  STK_LIST(edge) leaving = {0};
  for (int m = 0; m < g->members.count; m++) {
    const vertex *v = g->members.items[m];
    for (int i = 0; group_of(v) == g && i < v->after.count; i++)
      if (group_of(v->after.items[i].other) != g) STK_PUSH(f->arena, leaving, v->after.items[i]);
  }
  if (leaving.count)
    join_all(f, g, leaving.items, leaving.count,
             first_later_phase(g, leaving.items, leaving.count));
}

static int by_phase(const void *a, const void *b) {
  const group *x = *(group *const *)a, *y = *(group *const *)b;
  return x->phase != y->phase ? x->phase - y->phase
                              : (int)(x->members.items[0] - y->members.items[0]);
}

static int by_rank(const void *a, const void *b) {
  const group *x = *(group *const *)a, *y = *(group *const *)b;
  if (x->hoisted != y->hoisted) return y->hoisted - x->hoisted;
  return x->rank != y->rank ? x->rank - y->rank : by_phase(a, b);
}

/* Leaves only the groups that still stand, in order of phase. */
static void sort_groups(banding *f) {
  int kept = 0;
  for (int i = 0; i < f->groups.count; i++)
    if (!f->groups.items[i]->merged_into) f->groups.items[kept++] = f->groups.items[i];
  f->groups.count = kept;
  if (kept) qsort((void *)f->groups.items, (size_t)kept, sizeof(group *), by_phase);
}

/* Bands of one phase that read the same buffer become one, which reads it once. */
static void join_siblings(banding *f) {
  const vertex **last_reader = STK_NEW(f->arena, const vertex *, f->draft->plan->buffers.count);
  for (int i = 0; i < f->groups.count; i++) {
    for (int m = 0, count = f->groups.items[i]->members.count; m < count; m++) {
      const vertex *v = f->groups.items[i]->members.items[m];
      for (int u = 0; group_of(v)->phase == f->groups.items[i]->phase && u < v->step->uses.count;
           u++) {
        const stk_use *use = &v->step->uses.items[u];
        if (use->writes || use->reach != STK_SLICED) continue;
        const vertex *sibling = last_reader[use->buffer->id];
        last_reader[use->buffer->id] = v;
        group *a = group_of(v), *b = sibling ? group_of(sibling) : a;
        double bytes = (double)stk_buffer_bytes(use->buffer);
        if (a != b && a->phase == b->phase && a->hoisted == b->hoisted &&
            gains_by_sharing(f, a->grain, b->grain, bytes))
          merge(f, a, b, bytes);
      }
    }
  }
}

/* Bands run in about the order of the program, which keeps fewer buffers alive than the order of
 * phases: each where its last step stood, or sooner if another needs it. */
static void order_groups(banding *f) {
  for (int i = 0; i < f->groups.count; i++) f->groups.items[i]->members.count = 0;
  for (vertex *v = f->vertices; v < f->vertices + f->count; v++) {
    group *g = v->group = group_of(v);
    STK_PUSH(f->arena, g->members, v);
    g->rank = (int)(v - f->vertices);
  }
  for (int i = f->groups.count - 1; i >= 0; i--) {
    group *g = f->groups.items[i];
    for (int m = 0; m < g->members.count; m++) {
      const vertex *v = g->members.items[m];
      for (int e = 0; e < v->after.count; e++)
        g->rank = (int)stk_min(g->rank, v->after.items[e].other->group->rank);
    }
  }
  if (f->groups.count)
    qsort((void *)f->groups.items, (size_t)f->groups.count, sizeof(group *), by_rank);
}

void stk_append_band(stk_draft *draft, stk_steps steps, double passed_bytes) {
  enum { GRANULE = 16 }; /* keeps the chunks of a flat loop on cache lines */
  stk_grain g = stk_grain_of(steps.items[0]);
  for (int i = 1; i < steps.count; i++) g = stk_joined_grain(g, stk_grain_of(steps.items[i]), 0);
  g.passed_bytes = steps.count > 1 ? passed_bytes : 0;
  stk_cut cut = stk_best_cut(&draft->compiler->machine, g);
  stk_band band = {steps, g.lone_strips ? g.lone_strips : g.strips, cut.chunks, .parts = cut.parts,
                   .ways = cut.ways};
  band.granule = band.strips >= 4 * GRANULE * cut.chunks ? GRANULE : 1;
  band.chunk_strips =
      stk_ceil_div(stk_ceil_div(band.strips, band.granule), cut.chunks) * band.granule;
  STK_PUSH(draft->arena, draft->plan->bands, band);
}

void stk_form_bands(stk_draft *draft) {
  banding f = {draft, draft->arena, &draft->compiler->machine,
               STK_NEW(draft->arena, vertex, draft->steps.count), .count = draft->steps.count};
  if (f.count == 0) return;
  for (int i = 0; i < f.count; i++) f.vertices[i].step = draft->steps.items[i];
  find_dependencies(&f);
  for (int i = 0; i < f.count; i++) place_early(&f, &f.vertices[i]);
  sort_groups(&f);
  for (int i = f.groups.count - 1; i >= 0; i--)
    if (!f.groups.items[i]->merged_into) sink_group(&f, f.groups.items[i]);
  for (int i = f.count - 1; i >= 0; i--) sink_step(&f, &f.vertices[i]);
  sort_groups(&f);
  join_siblings(&f);
  sort_groups(&f);
  order_groups(&f);
  for (int i = 0; i < f.groups.count; i++) {
    const group *g = f.groups.items[i];
    stk_steps steps = {0};
    for (int m = 0; m < g->members.count; m++) STK_PUSH(f.arena, steps, g->members.items[m]->step);
    if (steps.count == 0) continue;
    stk_append_band(draft, steps, g->grain.passed_bytes);
    draft->plan->hoisted_bands += g->hoisted;
  }
}
