/* Works out what will not be in the cache when a step needs it, and has the products fetch it while
 * they multiply: their own operands as they go, and near their end what the steps after them need.
 */
#include "base/util.h"
#include "compiler/passes.h"

typedef struct {
  const stk_draft *draft;
  const stk_band *band;
  int64_t cache_bytes;
  int64_t clock;    /* the bytes that have passed through the cache */
  int64_t *touched; /* by buffer: the clock when it last did */
  bool **cold;      /* by step and use */
} forecast;

static int64_t chunk_bytes(const stk_band *band, const stk_use *use) {
  int64_t bytes = stk_buffer_bytes(use->buffer);
  return use->reach == STK_SLICED ? bytes / band->strips * stk_min(band->chunk_strips, band->strips)
                                  : bytes;
}

/* Walks one chunk. What is not `repeated` from the chunk before is new to the cache. */
static void walk(forecast *f, bool repeated) {
  int64_t start = f->clock;
  for (int s = 0; s < f->band->steps.count; s++) {
    const stk_step *step = f->band->steps.items[s];
    for (int u = 0; u < step->uses.count; u++) {
      const stk_use *use = &step->uses.items[u];
      int64_t *touched = &f->touched[use->buffer->id], bytes = chunk_bytes(f->band, use);
      bool moved = use->reach == STK_SLICED && use->buffer->place.home != STK_IN_TILE;
      f->cold[s][u] = (*touched < start && (moved || !repeated)) ||
                      f->clock - *touched + bytes > f->cache_bytes;
      if (*touched < start || f->cold[s][u]) f->clock += stk_min(bytes, f->cache_bytes);
      *touched = f->clock - stk_min(bytes, f->cache_bytes);
    }
  }
}

static bool can_fetch(const stk_step *step) {
  return step->kind == STK_STEP_WINOGRAD ||
         (step->kind == STK_STEP_PRODUCT && stk_runs_by_panels(step->product));
}

/* Has step `s` fetch for those up to the next that can, as far as it has time and the cache room.
 */
static void fetch_for_later(forecast *f, int s) {
  const stk_band *band = f->band;
  stk_step *step = band->steps.items[s];
  int64_t room = stk_min(f->cache_bytes * 3 / 8, 2 * step->cycles / band->chunks);
  int end = band->steps.count + (band->chunks > band->parts ? s + 1 : 0);
  for (int at = s + 1; at < end; at++) {
    int later = at % band->steps.count;
    const stk_step *needy = band->steps.items[later];
    for (int u = 0; u < needy->uses.count; u++) {
      const stk_use *use = &needy->uses.items[u];
      bool whole = use->reach == STK_WHOLE && can_fetch(needy);
      int64_t bytes = chunk_bytes(band, use);
      if (!f->cold[later][u] || (use->reach != STK_SLICED && !whole) || bytes > room ||
          use->buffer->place.home == STK_IN_LOAN)
        continue;
      STK_PUSH(f->draft->arena, step->fetches, (stk_fetch){use->buffer, !whole, at != later});
      f->cold[later][u] = at != later && band->chunks < 4L * band->parts;
      room -= bytes;
    }
    if (can_fetch(needy)) break;
  }
}

static void mark_streams(const forecast *f, int s) {
  stk_step *step = f->band->steps.items[s];
  for (int u = 0; step->kind == STK_STEP_PRODUCT && u < step->uses.count; u++)
    for (int operand = STK_LHS; operand <= STK_OUT; operand++)
      if (step->product->buffers[operand] == step->uses.items[u].buffer)
        step->product->streams[operand] = f->cold[s][u];
}

static bool fits_in_caches(const stk_draft *draft) {
  double bytes = (double)draft->plan->workspace_bytes;
  for (int i = 0; i < draft->plan->buffers.count; i++) {
    const stk_buffer *buffer = draft->plan->buffers.items[i];
    if (!stk_in_own_memory(buffer)) bytes += (double)stk_buffer_bytes(buffer);
  }
  return bytes <= (double)draft->compiler->machine.cache_bytes;
}

void stk_plan_fetches(stk_draft *draft) {
  if (fits_in_caches(draft)) return;
  forecast f = {draft, .cache_bytes = draft->compiler->machine.cache_bytes * 3 / 4, .clock = 1,
                .touched = STK_NEW(draft->arena, int64_t, draft->plan->buffers.count)};
  for (int b = 0; b < draft->plan->bands.count; b++) {
    const stk_steps *steps = &(f.band = &draft->plan->bands.items[b])->steps;
    f.cold = STK_NEW(draft->arena, bool *, steps->count);
    for (int s = 0; s < steps->count; s++)
      f.cold[s] = STK_NEW(draft->arena, bool, steps->items[s]->uses.count);
    walk(&f, false);
    if (f.band->chunks > f.band->parts || draft->signature.repeats) walk(&f, true);
    for (int s = 0; s < steps->count; s++)
      if (can_fetch(steps->items[s])) fetch_for_later(&f, s);
    for (int s = 0; s < steps->count; s++) mark_streams(&f, s);
  }
}
