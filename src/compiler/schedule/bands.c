/* Groups steps into bands, so that data passes between them in a tile's cache.
 *
 * Every step gets a phase: the same as a predecessor's if both touch their common buffers share by
 * share, otherwise a later one. Bands are connected steps of one phase, so they can form no cycle.
 */
#include <stdlib.h>

#include "base/util.h"
#include "compiler/passes.h"

enum {
  CHUNK_BYTES = 256 << 10, /* of a band's largest buffer: a few such fit in a level 2 cache */
  PART_CYCLES = 8000,      /* less work than this is not worth handing to another tile */
};

/* What decides how finely a set of steps should, and may, be cut. */
typedef struct {
  int64_t strips, most_chunks, largest_bytes, cycles;
  bool lone; /* one step, which passes nothing on in the cache */
} grain;

typedef struct {
  struct vertex *other;
  bool sliced;
} edge;

typedef struct vertex {
  stk_step *step;
  STK_LIST(edge) before, after;
  struct group *group;
} vertex;

typedef struct group {
  struct group *merged_into;
  grain grain;
  int phase, rank; /* bands run in order of rank, then phase */
  bool hoisted;
  STK_LIST(vertex *) members;
} group;

typedef struct {
  stk_draft *draft;
  stk_arena *arena;
  int tiles;
  vertex *vertices;
  int count;
  STK_LIST(group *) groups;
} banding;

static grain grain_of(const stk_step *step) {
  grain g = {step->strips, step->most_chunks, 0, step->cycles, true};
  for (int u = 0; u < step->uses.count; u++)
    if (step->uses.items[u].reach == STK_SLICED)
      g.largest_bytes = stk_max(g.largest_bytes, stk_buffer_bytes(step->uses.items[u].buffer));
  return g;
}

static grain combined(grain a, grain b) {
  return (grain){stk_gcd(a.strips, b.strips), stk_min(a.most_chunks, b.most_chunks),
                 stk_max(a.largest_bytes, b.largest_bytes),
                 stk_min(a.cycles + b.cycles, INT64_MAX / 4), false};
}

static int64_t wanted_parts(grain g, int tiles) {
  return stk_clamp(g.cycles / PART_CYCLES, 1, tiles);
}

static int64_t chunk_count(grain g) {
  return stk_clamp(stk_ceil_div(g.largest_bytes, CHUNK_BYTES), 1, stk_min(g.strips, g.most_chunks));
}

/* The share of the work that falls to the busiest tile. */
static double busiest_share(int64_t strips, int64_t parts) {
  return (double)stk_ceil_div(strips, parts) / (double)strips;
}

/* Whether steps that are cut as `alone` lose little by being cut as `together`. */
static bool tolerates(grain alone, grain together, int tiles) {
  int64_t parts = wanted_parts(alone, tiles);
  return busiest_share(together.strips, parts) <= 1.15 * busiest_share(alone.strips, parts) &&
         (alone.lone || 2 * stk_min(together.strips, together.most_chunks) >= chunk_count(alone));
}

static group *group_of(const vertex *v) {
  group *g = v->group;
  while (g->merged_into) g = g->merged_into;
  return g;
}

static bool can_share_band(const banding *f, grain a, grain b) {
  grain both = combined(a, b);
  return tolerates(a, both, f->tiles) && tolerates(b, both, f->tiles);
}

/* Returns the merged group, which has the later of the two phases. */
static group *merge(banding *f, group *a, group *b) {
  if (a == b) return a;
  if (a->members.count < b->members.count) return merge(f, b, a);
  for (int i = 0; i < b->members.count; i++) STK_PUSH(f->arena, a->members, b->members.items[i]);
  a->grain = combined(a->grain, b->grain);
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
  STK_PUSH(f->arena, v->before, (edge){earlier.other, sliced});
  STK_PUSH(f->arena, earlier.other->after, (edge){v, sliced});
}

static void find_dependencies(banding *f) {
  history *histories = STK_NEW(f->arena, history, f->draft->plan->buffers.count);
  for (vertex *v = f->vertices; v < f->vertices + f->count; v++) {
    for (int u = 0; u < v->step->uses.count; u++) {
      const stk_use *use = &v->step->uses.items[u];
      history *h = &histories[use->buffer->id];
      edge self = {v, use->reach == STK_SLICED};
      depend(f, v, self.sliced, h->writer);
      if (!use->writes) {
        STK_PUSH(f->arena, h->readers, self);
        continue;
      }
      for (int r = 0; r < h->readers.count; r++) depend(f, v, self.sliced, h->readers.items[r]);
      h->readers.count = 0;
      h->writer = self;
    }
  }
}

/* ---- Phases ---- */

/* Joins `g` with every group that the edges lead to in `phase`, if all of them can be joined. */
static bool join_all(banding *f, group *g, const edge *edges, int count, int phase) {
  grain total = g->grain;
  const group *previous = g;
  for (int i = 0; i < count; i++) {
    const group *other = group_of(edges[i].other);
    if (other->phase != phase || other == g) continue;
    if (!edges[i].sliced) return false;
    if (other == previous) continue;
    if (!can_share_band(f, total, other->grain)) return false;
    total = combined(total, other->grain);
    previous = other;
  }
  for (int i = 0; i < count; i++)
    if (group_of(edges[i].other)->phase == phase) g = merge(f, g, group_of(edges[i].other));
  return true;
}

static void start_group(banding *f, vertex *v, int phase) {
  group *g = v->group = STK_NEW(f->arena, group, 1);
  *g = (group){.grain = grain_of(v->step), .phase = phase, .hoisted = v->step->hoisted};
  STK_PUSH(f->arena, g->members, v);
  STK_PUSH(f->arena, f->groups, g);
}

static void place_early(banding *f, vertex *v) {
  int phase = v->step->repeated && v > f->vertices ? group_of(v - 1)->phase : 0;
  for (int i = 0; i < v->before.count; i++)
    phase = (int)stk_max(phase, group_of(v->before.items[i].other)->phase);
  start_group(f, v, phase);
  if (!join_all(f, v->group, v->before.items, v->before.count, phase)) v->group->phase++;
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
  *alone = (group){.grain = grain_of(v->step), .phase = from->phase, .hoisted = from->hoisted};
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
        if (a->phase == b->phase && a->hoisted == b->hoisted &&
            can_share_band(f, a->grain, b->grain))
          merge(f, a, b);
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

void stk_append_band(stk_draft *draft, stk_steps steps) {
  enum { GRANULE = 16 }; /* keeps the chunks of a flat loop on cache lines */
  grain g = grain_of(steps.items[0]);
  for (int i = 1; i < steps.count; i++) g = combined(g, grain_of(steps.items[i]));
  if (steps.count == 1) g.strips = steps.items[0]->extent;
  int64_t parts = stk_min(wanted_parts(g, draft->compiler->options.tiles), g.strips);
  int64_t chunks = steps.count == 1 ? parts : stk_round_up(chunk_count(g), parts);
  stk_band band = {.steps = steps, .strips = g.strips, .parts = (int)parts};
  band.granule = g.strips >= 4 * GRANULE * chunks ? GRANULE : 1;
  band.chunk_strips = stk_ceil_div(stk_ceil_div(g.strips, band.granule), chunks) * band.granule;
  STK_PUSH(draft->arena, draft->plan->bands, band);
}

void stk_form_bands(stk_draft *draft) {
  banding f = {draft,
               draft->arena,
               draft->compiler->options.tiles,
               STK_NEW(draft->arena, vertex, draft->steps.count),
               draft->steps.count,
               {0}};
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
    stk_append_band(draft, steps);
    draft->plan->hoisted_bands += g->hoisted;
  }
}
