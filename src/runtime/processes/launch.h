/* What a launcher has put in the environment. */
#ifndef STK_RUNTIME_PROCESSES_LAUNCH_H
#define STK_RUNTIME_PROCESSES_LAUNCH_H

#include "base/status.h"

/* How the processes find each other. */
typedef enum {
  STK_WIRING_NONE, /* they cannot */
  STK_WIRING_OPEN_MPI,
  STK_WIRING_PMIX,
  STK_WIRING_PMI,
} stk_wiring;

typedef struct {
  int count, index; /* 1 and 0 without a launcher */
  stk_wiring wiring;
  const char *launcher; /* its name, or NULL */
  const char *remedy;   /* for STK_WIRING_NONE */
} stk_launch;

/* Loads nothing. Fails if the variables speak of a job, but not of this process's place in it. */
stk_status stk_read_launch(stk_launch *out);

/* Ends every message about a job that cannot be joined. */
#define STK_TO_STAND_ALONE                \
  "for independent runs, set the option " \
  "experimental.multi_replica_distribution.process_count to 1"

#endif
