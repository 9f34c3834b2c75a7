/* A thread that does errands between processes, in the order in which they were given, while the
 * run goes on. Only the thread that began the run may call, and until all errands are claimed it
 * leaves the other processes to the courier. */
#ifndef STK_RUNTIME_PROCESSES_COURIER_H
#define STK_RUNTIME_PROCESSES_COURIER_H

#include "runtime/host/host.h"

enum { STK_MOST_ERRANDS = 16 };

/* Is given its number, and a host to poll while it waits. After a failure, later ones are skipped.
 */
typedef stk_status stk_errand(int number, stk_host *host);

/* The number of the next errand that will be given, and of the next to be claimed. They are equal
 * if none is under way. */
int stk_errands_given(void);
int stk_errands_claimed(void);

/* For a number below STK_MOST_ERRANDS. */
stk_status stk_give_errand(stk_errand *errand);

/* Waits for the oldest errand that is not claimed, of which there must be one. */
stk_status stk_claim_errand(stk_host *host);

/* Lets the errands of a run that has failed come to their end, as the other processes expect. */
void stk_dismiss_courier(stk_host *host);

#endif
