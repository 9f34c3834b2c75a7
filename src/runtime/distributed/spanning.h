/* The collectives whose groups span processes. All the replicas of a process meet, each offering
 * its step, and the first acts for them all. Totals are folded within each process and then over
 * the processes in turn, so they never depend on timing or on the MPI library. */
#ifndef STK_RUNTIME_DISTRIBUTED_SPANNING_H
#define STK_RUNTIME_DISTRIBUTED_SPANNING_H

#include "runtime/distributed/team.h"
#include "runtime/host/invocation.h"

stk_meeting stk_spanning_all_reduce, stk_spanning_all_gather, stk_spanning_reduce_scatter;

/* The halves of an all_reduce, between which the courier carries it. */
stk_meeting stk_spanning_start_sum, stk_spanning_finish_sum;

#endif
