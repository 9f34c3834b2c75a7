/* The one model by which the scheduler chooses: cycles of one tile, and bytes moved. */
#ifndef STK_PLAN_COST_H
#define STK_PLAN_COST_H

#include "plan/plan.h"

/* The machine that a plan is for, which need not be this one. */
typedef struct {
  int tiles;
  int64_t cache_bytes; /* of the level 2 cache, for each tile */
} stk_machine;

/* Cycles for one cache line. They hold within a factor of two on the CPUs of the last ten years. */
enum {
  STK_FETCH_CYCLES = 13, /* from beyond the level 2 cache, with nothing else to do meanwhile */
  STK_HIDDEN_CYCLES = 4, /* the same, during a product */
  STK_COPY_CYCLES = 3,   /* within the cache */
  STK_TRANSPOSE_CYCLES = 8,
};

static inline double stk_fetch_cycles(double bytes) { return bytes / 64 * STK_FETCH_CYCLES; }

/* What decides how some steps that are cut alike should be cut. */
typedef struct {
  int64_t strips;
  int64_t lone_strips; /* the finer cut of a step that stays alone; 0 for several steps */
  double cycles;
  double chunk_cycles;  /* paid again for each chunk */
  double largest_bytes; /* of the buffers that are sliced */
  double passed_bytes;  /* the traffic that is saved if a chunk stays in the cache */
  double totals_bytes;  /* of the buffers that are accumulated */
} stk_grain;

stk_grain stk_grain_of(const stk_step *step);

/* Of two sets of steps as one, where so many bytes pass from one to the other. */
stk_grain stk_joined_grain(stk_grain a, stk_grain b, double passed_bytes);

/* Whether copies of its totals for all the tiles would take too much memory. */
bool stk_has_too_many_totals(const stk_machine *machine, stk_grain grain);

typedef struct {
  int parts, ways;
  int64_t chunks;
  double cycles; /* from the band's start to its end */
} stk_cut;

stk_cut stk_best_cut(const stk_machine *machine, stk_grain grain);

#endif
