/* Places for results, for buffers that pass between bands, and for those within one. */
#include "base/memory.h"
#include "base/util.h"
#include "compiler/passes.h"
#include "plan/lifetime.h"

void stk_place_results(stk_draft *draft) {
  const stk_lifetime *lives = stk_find_lifetimes(draft->arena, draft->plan);
  for (int i = 0; i < draft->signature.region->results.count; i++) {
    stk_buffer *result = draft->results[i];
    int donor = draft->signature.donors ? draft->signature.donors[i] : -1;
    if (donor < 0) {
      result->place = (stk_place){.home = STK_IN_RESULT, .offset = i};
    } else if (result == draft->params[donor] ||
               stk_may_overwrite(draft->plan, lives, draft->params[donor], result)) {
      result->place = draft->params[donor]->place;
    } else if (stk_buffer_bytes(result) > 0) {
      stk_buffer *target = stk_new_buffer(draft, result->dtype, result->elements);
      target->place = draft->params[donor]->place;
      stk_steps copy = {0};
      STK_PUSH(draft->arena, copy, stk_new_copy_step(draft, result, target));
      stk_append_band(draft, copy, 0);
    }
  }
}

/* ---- Offsets in a region of memory that grows as needed ---- */

typedef struct {
  int64_t offset, bytes;
} range;

typedef struct {
  stk_arena *arena;
  STK_LIST(range) gaps; /* in order, and never adjacent */
  int64_t bytes;
} heap;

static void remove_gap(heap *h, int index) {
  h->gaps.count--;
  memmove(h->gaps.items + index, h->gaps.items + index + 1,
          (size_t)(h->gaps.count - index) * sizeof(range));
}

static range take(heap *h, int64_t bytes) {
  enum { PAGE = 4096, SKEW = 5 * STK_CACHE_LINE };
  /* Streams that lie a whole number of pages apart fight over the same cache sets. */
  bytes = stk_round_up(stk_max(bytes, 1), STK_CACHE_LINE) + (bytes && bytes % PAGE == 0 ? SKEW : 0);
  int best = -1;
  for (int i = 0; i < h->gaps.count; i++)
    if (h->gaps.items[i].bytes >= bytes &&
        (best < 0 || h->gaps.items[i].bytes < h->gaps.items[best].bytes))
      best = i;
  if (best < 0) {
    int64_t offset = h->bytes;
    const range *last = h->gaps.count ? &h->gaps.items[h->gaps.count - 1] : NULL;
    if (last && last->offset + last->bytes == h->bytes)
      offset = h->gaps.items[--h->gaps.count].offset;
    h->bytes = stk_min(offset + bytes, INT64_MAX / 4); /* such a program cannot run anyway */
    return (range){offset, bytes};
  }
  range *gap = &h->gaps.items[best];
  range taken = {gap->offset, bytes};
  *gap = (range){gap->offset + bytes, gap->bytes - bytes};
  if (gap->bytes == 0) remove_gap(h, best);
  return taken;
}

static void give_back(heap *h, range r) {
  if (r.bytes == 0) return;
  STK_PUSH(h->arena, h->gaps, r);
  range *gaps = h->gaps.items;
  int at = h->gaps.count - 1;
  for (; at > 0 && gaps[at - 1].offset > r.offset; at--) gaps[at] = gaps[at - 1];
  gaps[at] = r;
  for (int i = at; i >= at - 1 && i >= 0; i--) {
    if (i + 1 == h->gaps.count || gaps[i].offset + gaps[i].bytes != gaps[i + 1].offset) continue;
    gaps[i].bytes += gaps[i + 1].bytes;
    remove_gap(h, i + 1);
  }
}

/* ---- The plan ---- */

typedef STK_LIST(stk_buffer *) buffers;

typedef struct {
  stk_draft *draft;
  const stk_lifetime *lives;
  range *held; /* by buffer id; empty before it has a place and after it has given it up */
  heap workspace;
} planner;

static bool stays_in_band(const stk_lifetime *life) {
  return life->first.band == life->last.band && life->first.sliced;
}

/* Hands `heir` the memory of one of `dying` if it can, since that is still in the cache. */
static bool inherit(planner *p, stk_buffer *heir, const buffers *dying) {
  enum { CANDIDATES = 64 };
  for (int i = dying->count - 1; i >= 0 && i >= dying->count - CANDIDATES; i--) {
    const stk_buffer *old = dying->items[i];
    if (!p->held[old->id].bytes || stk_buffer_bytes(old) != stk_buffer_bytes(heir) ||
        old->place.home != heir->place.home ||
        !stk_may_overwrite(p->draft->plan, p->lives, old, heir))
      continue;
    p->held[heir->id] = p->held[old->id];
    p->held[old->id] = (range){0};
    return true;
  }
  return false;
}

static void release(planner *p, heap *h, buffers *dying) {
  for (int i = 0; i < dying->count; i++) {
    give_back(h, p->held[dying->items[i]->id]);
    p->held[dying->items[i]->id] = (range){0};
  }
  dying->count = 0;
}

static void note_dying(planner *p, const stk_step *step, stk_moment now, buffers dying[2]) {
  const stk_plan *plan = p->draft->plan;
  for (int u = 0; u < step->uses.count; u++) {
    stk_buffer *buffer = step->uses.items[u].buffer;
    const stk_lifetime *life = &p->lives[buffer->id];
    bool kept_for_next_iteration =
        life->first.band < plan->hoisted_bands && now.band >= plan->hoisted_bands;
    if (life->last.band == now.band && life->last.step == now.step && !kept_for_next_iteration &&
        stk_in_own_memory(buffer))
      STK_PUSH(p->draft->arena, dying[stays_in_band(life) ? STK_IN_TILE : STK_IN_WORKSPACE],
               buffer);
  }
}

static void place_new(planner *p, const stk_band *band, stk_buffer *buffer, heap *tile,
                      const buffers dying[2]) {
  int64_t bytes = stk_buffer_bytes(buffer);
  if (stays_in_band(&p->lives[buffer->id])) {
    buffer->place = (stk_place){.home = STK_IN_TILE, .strip_bytes = bytes / band->strips};
    bytes = buffer->place.strip_bytes * stk_min(band->chunk_strips, band->strips);
  }
  stk_home home = buffer->place.home;
  if (!inherit(p, buffer, &dying[home]))
    p->held[buffer->id] = take(home == STK_IN_TILE ? tile : &p->workspace, bytes);
  buffer->place.offset = p->held[buffer->id].offset;
}

static void plan_band(planner *p, int index) {
  stk_arena *arena = p->draft->arena;
  stk_band *band = &p->draft->plan->bands.items[index];
  heap tile = {.arena = arena};
  buffers dying[2] = {{0}, {0}}; /* by home */
  int64_t scratch_bytes = 0;
  for (int s = 0; s < band->steps.count; s++) {
    const stk_step *step = band->steps.items[s];
    scratch_bytes = stk_max(scratch_bytes, step->scratch_bytes);
    note_dying(p, step, (stk_moment){index, s, false}, dying);
    for (int u = 0; u < step->uses.count; u++) {
      const stk_use *use = &step->uses.items[u];
      stk_moment first = p->lives[use->buffer->id].first;
      if (use->reach == STK_ACCUMULATED && band->parts > 1)
        STK_PUSH(arena, band->accumulators, *use);
      if (first.band == index && first.step == s && use->buffer->place.home == STK_IN_WORKSPACE &&
          !p->held[use->buffer->id].bytes)
        place_new(p, band, use->buffer, &tile, dying);
    }
    release(p, &tile, &dying[STK_IN_TILE]);
  }
  band->scratch_offset = tile.bytes;
  band->part_bytes = tile.bytes + stk_round_up(scratch_bytes, STK_CACHE_LINE);
  for (int i = 0; i < band->accumulators.count; i++) {
    stk_use *totals = &band->accumulators.items[i];
    totals->partial_offset = band->totals_bytes;
    band->totals_bytes += stk_round_up(stk_buffer_bytes(totals->buffer), STK_CACHE_LINE);
  }
  band->bytes = band->parts * band->part_bytes +
                (band->parts * band->ways - 1) * band->totals_bytes +
                (band->chunks > band->parts ? band->parts * STK_CACHE_LINE : 0);
  range parts = take(&p->workspace, band->bytes);
  band->offset = parts.offset;
  give_back(&p->workspace, parts);
  release(p, &p->workspace, &dying[STK_IN_WORKSPACE]);
}

void stk_plan_memory(stk_draft *draft) {
  planner p = {draft,
               stk_find_lifetimes(draft->arena, draft->plan),
               STK_NEW(draft->arena, range, draft->plan->buffers.count),
               {.arena = draft->arena}};
  if (draft->plan->loans) take(&p.workspace, draft->plan->loans * (int64_t)sizeof(void *));
  for (int b = 0; b < draft->plan->bands.count; b++) plan_band(&p, b);
  draft->plan->workspace_bytes = p.workspace.bytes;
}
