/* What a running program may ask of the world outside it. A host serves one run at a time, and a
 * zeroed one is valid. */
#ifndef STK_RUNTIME_HOST_HOST_H
#define STK_RUNTIME_HOST_HOST_H

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

/* Something that a run keeps until it ends. */
typedef struct {
  const void *key;
  void *object;
  void (*release)(void *object);
} stk_hold;

typedef struct stk_host {
  /* Called on each iteration of a loop, and while waiting. A failure ends the run. Or NULL. */
  stk_status (*poll)(struct stk_host *host);
  bool interrupted; /* the interrupt check ended the run */
  int64_t next_check_ns;
  stk_hold *holds;
  int hold_count;
  struct stk_team
      *team; /* NULL unless the run is a member of one: see runtime/distributed/team.h */
  int member;
  bool is_replica; /* the members run one program */
  bool sits_out;   /* an infeed had no element for this replica, and repeated the first one's */
  const struct stk_mesh_program *mesh; /* whose manual regions the run may call, or NULL */
  int device;                          /* that the run is on */
  uint64_t *rounding; /* the run's own stream for stochastic rounding, or NULL for the process's */
} stk_host;

/* Gives the process a function that says whether the calling thread should stop what it runs. */
void stk_set_interrupt_check(bool (*check)(void));

/* Where the process's stream for stochastic rounding stands. */
uint64_t stk_rounding_position(void);

/* A host whose poll asks the interrupt check ten times a second. */
stk_host stk_interruptible_host(void);

static inline stk_status stk_host_poll(stk_host *host) {
  return host && host->poll ? host->poll(host) : STK_OK;
}

/* Takes over the object, also on failure, and releases the one that had its key. */
stk_status stk_host_hold(stk_host *host, stk_hold hold);
bool stk_host_holds(const stk_host *host, const void *key);

/* Call it after each run. Releases all that is held. */
void stk_host_finish(stk_host *host);

#endif
