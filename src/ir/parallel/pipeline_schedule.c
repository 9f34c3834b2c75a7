/* When each task of a pipeline runs, and how many of its values are alive at once.
 *
 * A task's micro-batch m has the tick `tick + m * period`. Nothing waits for a later tick, or
 * within a tick for a later task, so no wait lasts for ever. There is no barrier between ticks. */
#include "base/memory.h"
#include "base/util.h"
#include "ir/parallel/pipeline.h"
#include "ir/rules/rules.h"

/* Grouped gives the forward passes the even ticks and the backward passes the odd ones. Under
 * Interleaved a micro-batch moves on at every tick, so neighbours go opposite ways. */
static void set_ticks(stk_pipeline *p) {
  int stages = 1;
  bool trains = false;
  for (int t = 0; t < p->task_count; t++) {
    stages = (int)stk_max(stages, p->tasks[t].stage + 1);
    trains |= p->tasks[t].backward;
  }
  p->period = (trains ? 2 : 1) * (p->schedule == STK_SEQUENTIAL ? stages : 1);
  for (stk_pipeline_task *task = p->tasks; task < p->tasks + p->task_count; task++) {
    int step = task->backward ? 2 * stages - 1 - task->stage : task->stage;
    task->tick = trains && p->schedule == STK_GROUPED ? 2 * step - task->backward : step;
  }
}

static void add_wait(stk_arena *arena, stk_pipeline_task *task, stk_precedence wanted) {
  for (int i = 0; i < task->waits.count; i++) {
    stk_precedence *wait = &task->waits.items[i];
    if (wait->task != wanted.task) continue;
    wait->lag = (int)stk_min(wait->lag, wanted.lag);
    return;
  }
  STK_PUSH(arena, task->waits, wanted);
}

typedef void reading_visitor(stk_arena *arena, stk_pipeline *p, stk_ring *ring, int reader);

static void for_each_reading(stk_arena *arena, stk_pipeline *p, reading_visitor *visit) {
  for (int t = 0; t < p->task_count; t++)
    for (int i = 0; i < p->tasks[t].region->params.count; i++)
      if (p->tasks[t].params[i].kind == STK_PORT_PASSED)
        visit(arena, p, &p->rings.items[p->tasks[t].params[i].index], t);
}

/* Between units there are at least two slots, so that one is written while the other is read. */
static void deepen(stk_arena *arena, stk_pipeline *p, stk_ring *ring, int reader) {
  (void)arena;
  const stk_pipeline_task *from = &p->tasks[ring->writer], *to = &p->tasks[reader];
  int depth = (to->tick - from->tick) / p->period + 1;
  if (from->unit != to->unit && p->schedule != STK_SEQUENTIAL) depth = (int)stk_max(depth, 2);
  ring->depth = (int)stk_clamp(depth, ring->depth, p->micro_batches);
}

static void order(stk_arena *arena, stk_pipeline *p, stk_ring *ring, int reader) {
  stk_pipeline_task *from = &p->tasks[ring->writer], *to = &p->tasks[reader];
  if (from->unit == to->unit) return;
  add_wait(arena, to, (stk_precedence){ring->writer, 0});
  add_wait(arena, from, (stk_precedence){reader, ring->depth});
}

static stk_status lay_out(stk_pipeline *p) {
  const int64_t most_bytes = INT64_C(1) << 56;
  for (stk_pipeline_task *task = p->tasks; task < p->tasks + p->task_count; task++) {
    int64_t ports = task->region->params.count + task->region->results.count;
    task->offset = p->bytes;
    p->bytes += STK_CACHE_LINE + stk_round_up(ports * (int64_t)sizeof(void *), STK_CACHE_LINE);
  }
  for (int i = 0; i < p->rings.count; i++) {
    stk_ring *ring = &p->rings.items[i];
    STK_REQUIRE(stk_shape_bytes(ring->shape) <= (most_bytes - p->bytes) / ring->depth,
                "the values between its stages are too large");
    ring->slot_bytes = stk_round_up(stk_shape_bytes(ring->shape), STK_CACHE_LINE);
    ring->offset = p->bytes;
    p->bytes += ring->slot_bytes * ring->depth;
  }
  return STK_OK;
}

stk_status stk_schedule_pipeline(stk_arena *arena, stk_pipeline *p) {
  set_ticks(p);
  for (int t = 1; t < p->task_count; t++)
    STK_REQUIRE(p->tasks[t - 1].tick <= p->tasks[t].tick, "task %d is out of order", t);
  for (int i = 0; i < p->rings.count; i++) p->rings.items[i].depth = 1;
  for_each_reading(arena, p, deepen);
  for_each_reading(arena, p, order);
  for (int t = 0; p->schedule == STK_SEQUENTIAL && t < p->task_count; t++)
    add_wait(arena, &p->tasks[t], (stk_precedence){(t ? t : p->task_count) - 1, t == 0});
  return lay_out(p);
}
