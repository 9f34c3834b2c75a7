/* How long a plan would take on as many cores as it has tiles, found with one core. */
#ifndef STK_PLAN_SIMULATION_H
#define STK_PLAN_SIMULATION_H

#include "plan/plan.h"

/* What is assumed of that machine. */
enum { STK_HANDOVER_NS = 2000, STK_CLAIM_NS = 100, STK_TILE_MB_PER_S = 6400 };

/* Seconds, which add up to the run's. */
typedef struct {
  double working;   /* the chunks' measured times, shared evenly among all the tiles */
  double idle;      /* of tiles that a band had no chunk for, or that waited for its last */
  double memory;    /* that bands took longer for want of bandwidth */
  double handovers; /* to start tiles and hear from them, and to claim chunks */
} stk_simulation;

static inline double stk_simulated_seconds(stk_simulation s) {
  return s.working + s.idle + s.memory + s.handovers;
}

typedef stk_status stk_simulator(const stk_program *program, int tiles, stk_simulation *out);

#endif
