/* Checkpointing. The steps before the peak of memory, the forward pass, are cut into segments where
 * little crosses. What later steps need from inside a segment is computed again, from what crossed
 * into it, just before they need it. */
#include <math.h>

#include "base/util.h"
#include "compiler/passes.h"

typedef struct {
  STK_LIST(int) writers;
  int last_forward_read, last_read;
  bool kept;
  stk_buffer *again; /* its recomputed twin */
} history;

typedef struct {
  stk_draft *draft;
  stk_steps given;
  history *buffers; /* by id, for the buffers that there were at the start */
  int buffer_count;
  int peak;      /* the last step of the forward pass */
  int *segments; /* of each forward step */
} recomputation;

/* A copy of the others would share its list of buffers with the original. */
static bool is_repeatable(const stk_step *step) {
  return !stk_step_is_call(step) && step->kind != STK_STEP_SORT && step->kind != STK_STEP_TOP_K &&
         step->kind != STK_STEP_SCAN;
}

static void trace_buffers(recomputation *r) {
  for (int s = 0; s < r->given.count; s++) {
    const stk_step *step = r->given.items[s];
    for (int u = 0; u < step->uses.count; u++) {
      const stk_use *use = &step->uses.items[u];
      history *h = &r->buffers[use->buffer->id];
      if (use->writes) STK_PUSH(r->draft->arena, h->writers, s);
      if (use->reads) h->last_read = s;
      if (use->reads && s <= r->peak) h->last_forward_read = s;
      h->kept |= use->buffer->is_result || use->buffer->place.home != STK_IN_WORKSPACE ||
                 (use->writes && (!is_repeatable(step) || s > r->peak));
    }
  }
}

/* For each step, the bytes that it or an earlier one wrote and a later one reads. */
static int64_t *bytes_crossing(const recomputation *r, bool forward_only) {
  int64_t *bytes = STK_NEW(r->draft->arena, int64_t, r->given.count + 1);
  for (int id = 0; id < r->buffer_count; id++) {
    const history *h = &r->buffers[id];
    const stk_buffer *buffer = r->draft->plan->buffers.items[id];
    int end = forward_only ? h->last_forward_read : h->last_read;
    if (h->writers.count == 0 || end <= h->writers.items[0] || buffer->is_result) continue;
    bytes[h->writers.items[0]] += stk_buffer_bytes(buffer);
    bytes[end] -= stk_buffer_bytes(buffer);
  }
  for (int s = 1; s < r->given.count; s++) bytes[s] += bytes[s - 1];
  return bytes;
}

/* With n segments the peak is about n * crossing + saved / n, which is least at the square root. */
static void cut_segments(recomputation *r, const int64_t *live) {
  const int64_t *crossing = bytes_crossing(r, true);
  int64_t narrowest = INT64_MAX;
  for (int s = r->peak / 4; s <= r->peak * 3 / 4; s++) narrowest = stk_min(narrowest, crossing[s]);
  int64_t count = (int64_t)sqrt((double)live[r->peak] / (double)stk_max(1, narrowest));
  int64_t share = live[r->peak] / stk_clamp(count, 2, 64);
  for (int start = 0, segment = 0; start <= r->peak; segment++) {
    int64_t before = start ? live[start - 1] - crossing[start - 1] : 0;
    int cut = -1;
    int s = start;
    for (; s < r->peak && (cut < 0 || live[s] - crossing[s] - before < share * 3 / 2); s++)
      if (live[s] - crossing[s] - before >= share / 2 && (cut < 0 || crossing[s] <= crossing[cut]))
        cut = s;
    if (cut < 0) cut = r->peak;
    while (start <= cut) r->segments[start++] = segment;
  }
}

/* Small buffers, such as statistics, cost little to keep and much to compute. */
static void choose_kept(recomputation *r, int64_t peak_bytes) {
  enum { SMALL_SHARE = 4096 };
  for (int id = 0; id < r->buffer_count; id++) {
    history *h = &r->buffers[id];
    if (h->kept || h->writers.count == 0) {
      h->kept = true;
      continue;
    }
    int segment = r->segments[h->writers.items[0]];
    int last_writer = h->writers.items[h->writers.count - 1];
    h->kept = segment == r->segments[r->peak] ||
              segment != r->segments[stk_max(last_writer, h->last_forward_read)] ||
              stk_buffer_bytes(r->draft->plan->buffers.items[id]) * SMALL_SHARE < peak_bytes;
  }
}

static stk_step *copy_of(stk_arena *arena, const stk_step *step) {
  stk_step *copy = stk_arena_copy(arena, step, 1, sizeof *step);
  copy->uses.items =
      stk_arena_copy(arena, step->uses.items, (size_t)step->uses.capacity, sizeof(stk_use));
  copy->repeated = true;
  copy->details = stk_arena_copy(arena, step->details, 1, stk_step_kinds[step->kind].details_bytes);
  if (step->kind == STK_STEP_LOOP) {
    stk_loop *loop = &copy->loop->loop;
    loop->instrs.items =
        stk_arena_copy(arena, loop->instrs.items, (size_t)loop->instrs.capacity, sizeof(stk_instr));
  }
  return copy;
}

/* Appends a step, after those that recompute its inputs, and makes it use the twins. */
static void append(recomputation *r, stk_step *step);

static void recompute(recomputation *r, const stk_buffer *buffer) {
  history *h = &r->buffers[buffer->id];
  if (h->kept || h->again) return;
  h->again = stk_new_buffer(r->draft, buffer->dtype, buffer->elements);
  h->again->written_once = buffer->written_once;
  for (int i = 0; i < h->writers.count; i++)
    append(r, copy_of(r->draft->arena, r->given.items[h->writers.items[i]]));
}

static void append(recomputation *r, stk_step *step) {
  int count = step->uses.count;
  stk_use *uses = stk_arena_copy(r->draft->arena, step->uses.items, (size_t)count, sizeof *uses);
  for (int u = 0; u < count; u++) recompute(r, uses[u].buffer);
  for (int u = 0; u < count; u++)
    uses[u].buffer->replacement = r->buffers[uses[u].buffer->id].again;
  stk_describe_step(r->draft, step);
  for (int u = 0; u < count; u++) uses[u].buffer->replacement = NULL;
  STK_PUSH(r->draft->arena, r->draft->steps, step);
}

void stk_recompute(stk_draft *draft) {
  enum { MOST_SEGMENT_STEPS = 2000 }; /* recomputing recurses through a segment */
  int buffer_count = draft->plan->buffers.count;
  recomputation r = {draft,
                     draft->steps,
                     STK_NEW(draft->arena, history, buffer_count),
                     buffer_count,
                     0,
                     STK_NEW(draft->arena, int, draft->steps.count)};
  if (r.given.count == 0) return;
  trace_buffers(&r);
  const int64_t *live = bytes_crossing(&r, false);
  for (int s = 0; s < r.given.count; s++)
    if (live[s] > live[r.peak]) r.peak = s;
  memset(r.buffers, 0, (size_t)buffer_count * sizeof *r.buffers);
  trace_buffers(&r);
  cut_segments(&r, live);
  for (int s = 0; s <= r.peak; s++) r.segments[s] += s / MOST_SEGMENT_STEPS;
  choose_kept(&r, live[r.peak]);
  draft->steps = (stk_steps){0};
  for (int s = 0; s <= r.peak; s++) STK_PUSH(draft->arena, draft->steps, r.given.items[s]);
  for (int s = r.peak + 1; s < r.given.count; s++) append(&r, r.given.items[s]);
}
