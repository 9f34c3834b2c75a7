#include "runtime/distributed/team.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "base/util.h"
#include "platform/spare_threads.h"
#include "runtime/queues/queue.h"

enum { NOBODY = -1 };

typedef struct {
  _Alignas(STK_CACHE_LINE) stk_host host;
  stk_spare_thread *thread;
  stk_status status;
  /* Only the member writes these. The first two hold between a meeting's two barriers. */
  _Atomic uint64_t purpose;
  void *_Atomic offer;
  atomic_bool ended;
  _Atomic uint64_t arrivals[STK_MAX_UNITS]; /* at barriers shared with each other member */
} member;

typedef struct stk_team {
  const stk_team_job *job;
  stk_host *outer;
  int64_t timeout_ms;
  atomic_int culprit;  /* the first member to fail */
  atomic_int visitors; /* members that may be reading offers */
  atomic_int sleepers;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  member members[];
} team;

int stk_team_size(const stk_host *host) { return host && host->team ? host->team->job->size : 1; }

const stk_share *stk_team_share(const stk_host *host) {
  return host && host->team ? &host->team->job->shares[host->member] : NULL;
}

stk_group stk_team_block(const stk_host *host, int count) {
  stk_group group = {.count = count, .position = stk_team_member(host) % count};
  for (int i = 0; i < count; i++) group.members[i] = stk_team_member(host) - group.position + i;
  return group;
}

/* A sleeper counts itself before its last look, and a waker changes the condition before it reads
 * the count, so one of the two sees the other. */
void stk_team_wake(stk_host *host) {
  team *t = host->team;
  if (!t->sleepers) return;
  pthread_mutex_lock(&t->lock);
  pthread_cond_broadcast(&t->changed);
  pthread_mutex_unlock(&t->lock);
}

static void own_up(stk_host *host) {
  int nobody = NOBODY;
  atomic_compare_exchange_strong(&host->team->culprit, &nobody, host->member);
  stk_team_wake(host);
}

static stk_status check_team(const team *t) {
  int culprit = t->culprit;
  return culprit == NOBODY ? STK_OK : stk_fail(STK_ABORTED, "%s %d failed", t->job->noun, culprit);
}

static stk_status poll_team(stk_host *host) {
  STK_TRY(check_team(host->team));
  return host->member ? STK_OK : stk_host_poll(host->team->outer);
}

/* Yielding while spinning leaves the core to input, or to another member that shares it. */
stk_status stk_team_wait(stk_host *host, bool (*ready)(void *context), void *context) {
  enum { SPIN_NS = 1000000 };
  team *t = host->team;
  for (int64_t start = 0; !ready(context);) {
    STK_TRY(poll_team(host));
    int64_t now = stk_now_ns();
    if (!start) start = now;
    if (now - start < SPIN_NS) {
      sched_yield();
      continue;
    }
    struct timespec deadline = stk_queue_deadline();
    pthread_mutex_lock(&t->lock);
    t->sleepers++;
    if (!ready(context) && t->culprit == NOBODY)
      pthread_cond_timedwait(&t->changed, &t->lock, &deadline);
    t->sleepers--;
    pthread_mutex_unlock(&t->lock);
  }
  return STK_OK;
}

typedef struct {
  const member *other;
  int self;
  uint64_t arrivals;
  int64_t deadline_ns;
} appointment;

static bool has_come(const appointment *a) { return a->other->arrivals[a->self] >= a->arrivals; }

static bool is_settled(void *context) {
  const appointment *a = context;
  return has_come(a) || a->other->ended || stk_now_ns() > a->deadline_ns;
}

static stk_status barrier(stk_host *host, const stk_group *group, int64_t deadline_ns) {
  team *t = host->team;
  member *self = &t->members[host->member];
  for (int i = 0; i < group->count; i++) self->arrivals[group->members[i]]++;
  stk_team_wake(host);
  for (int i = 0; i < group->count; i++) {
    int other = group->members[i];
    appointment a = {&t->members[other], host->member, self->arrivals[other], deadline_ns};
    STK_TRY(stk_team_wait(host, is_settled, &a));
    if (has_come(&a)) continue;
    STK_TRY(check_team(t));
    if (a.other->ended)
      return stk_fail(STK_INVALID_ARGUMENT,
                      "%s %d ended without coming here: all must take the same branches",
                      t->job->noun, other);
    return stk_fail(STK_DEADLINE_EXCEEDED,
                    "%s %d did not come within the collective_timeout of %" PRId64 " ms",
                    t->job->noun, other, t->timeout_ms);
  }
  return STK_OK;
}

static stk_status visit(const team *t, const stk_group *group, uint64_t purpose,
                        stk_meeting *meeting) {
  STK_TRY(check_team(t));
  void *offers[STK_MAX_UNITS];
  for (int i = 0; i < group->count; i++) {
    const member *other = &t->members[group->members[i]];
    if (other->purpose != purpose)
      return stk_fail(STK_INVALID_ARGUMENT,
                      "%s %d is at another collective or queue: all must take the same branches",
                      t->job->noun, group->members[i]);
    offers[i] = other->offer;
  }
  return meeting(offers, group);
}

/* A visitor counts itself before it looks for a failure, and a member that leaves early records the
 * failure before it reads the count. So nobody reads an offer whose owner has gone. */
stk_status stk_team_meet(stk_host *host, const stk_group *group, uint64_t purpose, void *offer,
                         stk_meeting *meeting) {
  if (group->count == 1) return meeting(&offer, group);
  team *t = host->team;
  t->members[host->member].purpose = purpose;
  t->members[host->member].offer = offer;
  stk_status status = barrier(host, group, stk_now_ns() + t->timeout_ms * 1000000);
  if (!status) {
    t->visitors++;
    status = visit(t, group, purpose, meeting);
    t->visitors--;
  }
  if (!status) status = barrier(host, group, INT64_MAX);
  if (!status) return STK_OK;
  own_up(host);
  while (t->visitors) nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
  return status;
}

/* The caller's thread may be pinned to the whole device already, so this pin is not a nested one.
 */
static void run_member(void *argument) {
  member *self = argument;
  const stk_team_job *job = self->host.team->job;
  const cpu_set_t *cores = &job->shares[self->host.member].cores;
  cpu_set_t before;
  bool pins = CPU_COUNT(cores) && sched_getaffinity(0, sizeof before, &before) == 0;
  if (pins) {
    stk_pin_thread(cores);
    sched_setaffinity(0, sizeof *cores, cores);
  }
  self->status = job->work(job->context, &self->host);
  if (pins) {
    sched_setaffinity(0, sizeof before, &before);
    stk_unpin_thread();
  }
  if (self->status) own_up(&self->host);
  self->ended = true;
  stk_team_wake(&self->host);
}

static bool all_have_ended(void *context) {
  const team *t = context;
  for (int i = 0; i < t->job->size; i++)
    if (!t->members[i].ended) return false;
  return true;
}

static void run_members(team *t) {
  member *first = t->members;
  for (member *m = first + 1; !first->status && m < first + t->job->size; m++)
    first->status = stk_spare_thread_start(run_member, m, &m->thread);
  if (!first->status) run_member(first);
  if (!first->status) first->status = stk_team_wait(&first->host, all_have_ended, t);
  if (first->status) own_up(&first->host);
  for (member *m = first + t->job->size - 1; m > first; m--)
    if (m->thread) stk_spare_thread_join(m->thread);
}

stk_status stk_team_run(const stk_team_job *job, stk_host *host) {
  size_t bytes = sizeof(team) + (size_t)job->size * sizeof(member);
  team *t = stk_malloc_aligned(bytes);
  if (!t) return stk_out_of_memory();
  memset(t, 0, bytes);
  t->job = job;
  t->outer = host;
  t->culprit = NOBODY;
  t->timeout_ms = stk_option_int(stk_applied_config(), STK_OPTION_COLLECTIVE_TIMEOUT);
  pthread_mutex_init(&t->lock, NULL);
  pthread_cond_init(&t->changed, NULL);
  for (int i = 0; i < job->size; i++)
    t->members[i].host = (stk_host){.poll = poll_team, .team = t, .member = i};
  run_members(t);
  int culprit = t->culprit;
  stk_status status = culprit == NOBODY ? STK_OK : t->members[culprit].status;
  for (int i = 0; i < job->size; i++) {
    stk_host_finish(&t->members[i].host);
    if (i != culprit) stk_status_free(t->members[i].status);
  }
  pthread_cond_destroy(&t->changed);
  pthread_mutex_destroy(&t->lock);
  stk_free(t);
  return job->size > 1 ? stk_annotate(status, "%s %d", job->noun, culprit) : status;
}
