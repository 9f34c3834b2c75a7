/* Work that runs side by side: a team's members each have a thread and a share of a device, may
 * wait for each other, and fail together. There may be more members than cores. */
#ifndef STK_RUNTIME_DISTRIBUTED_TEAM_H
#define STK_RUNTIME_DISTRIBUTED_TEAM_H

#include "runtime/device/device.h"

/* `host` is the member's own, with `team` and `member` set. Its poll fails once any member has. */
typedef stk_status stk_team_work(void *context, stk_host *host);

typedef struct {
  int size;                /* from 1 to STK_MAX_UNITS */
  const stk_share *shares; /* one for each member */
  const char *noun;        /* what messages call a member, such as "replica" */
  stk_team_work *work;
  void *context;
} stk_team_job;

/* Returns when all members have, with the first failure. Member 0 runs on the calling thread and
 * alone polls `host`, which may be NULL. A member may run a team of its own. */
stk_status stk_team_run(const stk_team_job *job, stk_host *host);

/* Outside a team, or with no host, these answer as for a team of one, which has no share. */
int stk_team_size(const stk_host *host);
static inline int stk_team_member(const stk_host *host) { return host ? host->member : 0; }
const stk_share *stk_team_share(const stk_host *host);

/* Spins, then sleeps, until `ready`, which should read only sequentially consistent atomics. Fails
 * within 20 ms of the team's failure. Whoever makes a condition true calls stk_team_wake. */
stk_status stk_team_wait(stk_host *host, bool (*ready)(void *context), void *context);
void stk_team_wake(stk_host *host);

/* Some of a team's members, each at most once. */
typedef struct {
  int count;
  int position; /* the caller's */
  int members[STK_MAX_UNITS];
} stk_group;

/* The `count` consecutive members that hold the caller. */
stk_group stk_team_block(const stk_host *host, int count);

/* offers[i] is what the group's member i brought. */
typedef stk_status stk_meeting(void *const *offers, const stk_group *group);

/* Waits for the group, runs `meeting` on all its threads at once, and waits until all are through.
 * No member's offer is in use once its call has returned, even with a failure. It is a failure if
 * a member comes with another `purpose`, ends instead, or is later than collective_timeout. */
stk_status stk_team_meet(stk_host *host, const stk_group *group, uint64_t purpose, void *offer,
                         stk_meeting *meeting);

#endif
