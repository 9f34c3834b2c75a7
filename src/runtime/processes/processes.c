#include "runtime/processes/processes.h"

#include <inttypes.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/util.h"
#include "runtime/processes/courier.h"
#include "runtime/processes/mpi.h"

/* Purposes other than a collective's signature. */
enum { STARTING, ENDING, FAILING, EXITING, COLLECTIVE_BIT };

/* Small enough for MPI's quickest path. */
typedef struct {
  uint64_t purpose;
  int32_t code;
  char message[228];
} notice;

/* It belongs to the thread that has set `busy`, which lends all but the memories to the courier. */
static struct {
  atomic_bool busy;
  pid_t owner; /* 0 until MPI has started */
  int count, index;
  bool run_is_over;  /* in every process, so the end needs no notice */
  bool someone_left; /* and all know it */
  stk_status lost;   /* messages may still be under way, so their memory is never used again */
  notice *notices;
  stk_mpi_request *requests; /* two for each process */
  char *memories[STK_MOST_ERRANDS];
  int64_t capacities[STK_MOST_ERRANDS];
} job;

stk_status stk_read_processes(const stk_config *config, int *count, int *index) {
  int64_t wanted = stk_option_int(config, STK_OPTION_PROCESS_COUNT);
  int64_t wanted_index = stk_option_int(config, STK_OPTION_PROCESS_INDEX);
  stk_launch launch = {.count = 1};
  if (wanted != 1) STK_TRY(stk_read_launch(&launch));
  *count = launch.count;
  *index = launch.index;
  if (wanted && wanted != *count)
    return stk_fail(STK_FAILED_PRECONDITION,
                    "process_count is %" PRId64
                    ", but %d were launched: start the job with "
                    "`mpirun -n %" PRId64 "`, from the package openmpi-bin or mpich",
                    wanted, *count, wanted);
  if (wanted_index && wanted_index != *index)
    return stk_fail(STK_INVALID_ARGUMENT, "process_index is %" PRId64 ", but this is process %d",
                    wanted_index, *index);
  return STK_OK;
}

static stk_status await(stk_mpi_request *request, int process, int64_t start_ns, int64_t timeout_ms,
                        stk_host *host) {
  enum { SPIN_NS = 20000000, NAP_NS = 100000 };
  for (bool done = false;;) {
    STK_TRY(stk_annotate(stk_mpi_test(request, &done), "process %d", process));
    if (done) return STK_OK;
    STK_TRY(stk_host_poll(host));
    int64_t waited = stk_now_ns() - start_ns;
    if (waited / 1000000 > timeout_ms)
      return stk_fail(STK_DEADLINE_EXCEEDED,
                      "process %d did not answer within the collective_timeout of %" PRId64 " ms",
                      process, timeout_ms);
    if (waited < SPIN_NS)
      sched_yield();
    else
      nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
  }
}

/* One message to and from each of the other processes in a range. */
typedef struct {
  int first, count;
  const char *from;
  char *to;
  int64_t from_stride, to_stride;
  int bytes;
} swap;

static stk_status try_swap(const swap *s, int64_t timeout_ms, stk_host *host) {
  for (int i = 0; i < s->count; i++) {
    if (s->first + i == job.index) continue;
    stk_mpi_request *pair = job.requests + 2 * (size_t)i;
    STK_TRY(stk_mpi_receive(s->to + i * s->to_stride, s->bytes, s->first + i, pair));
    STK_TRY(stk_mpi_send(s->from + i * s->from_stride, s->bytes, s->first + i, pair + 1));
  }
  int64_t start = stk_now_ns();
  for (int i = 0; i < 2 * s->count; i++)
    if (s->first + i / 2 != job.index)
      STK_TRY(await(&job.requests[i], s->first + i / 2, start, timeout_ms, host));
  return STK_OK;
}

static stk_status run_swap(const swap *s, bool patient, stk_host *host) {
  int64_t timeout_ms =
      patient ? INT64_MAX : stk_option_int(stk_applied_config(), STK_OPTION_COLLECTIVE_TIMEOUT);
  stk_status status = try_swap(s, timeout_ms, host);
  if (status) job.lost = stk_status_clone(status);
  return status;
}

static stk_status judge(const notice *own) {
  for (int p = 0; p < job.count; p++) job.someone_left |= job.notices[p].purpose == EXITING;
  for (int p = 0; p < job.count; p++) {
    const notice *other = &job.notices[p];
    if (other->purpose == EXITING) return stk_fail(STK_UNAVAILABLE, "process %d has exited", p);
    if (other->purpose == FAILING)
      return stk_fail((stk_code)other->code, "process %d: %.*s", p, (int)sizeof other->message,
                      other->message);
  }
  for (int p = 0; p < job.count; p++)
    if (job.notices[p].purpose != own->purpose)
      return stk_fail(STK_INVALID_ARGUMENT,
                      "process %d is at another collective: all must run the same programs, with "
                      "as many replicas, and take the same branches",
                      p);
  return STK_OK;
}

/* All processes see the same notices, so either all go on or none does. */
static stk_status agree(uint64_t purpose, stk_status failure, stk_host *host) {
  notice *own = &job.notices[job.index];
  *own = (notice){.purpose = purpose, .code = (int32_t)stk_status_code(failure)};
  if (failure) snprintf(own->message, sizeof own->message, "%s", stk_status_message(failure));
  swap s = {0, job.count, (const char *)own, (char *)job.notices, 0, sizeof *own, sizeof *own};
  stk_status status = run_swap(&s, purpose == EXITING, host);
  if (!status) status = judge(own);
  job.run_is_over = status != STK_OK;
  return status;
}

/* Finalising waits for all, so it is left out once a process may be gone. The launcher then ends
 * the others. */
static void leave_job(void) {
  if (job.owner != getpid() || atomic_exchange(&job.busy, true) || !stk_mpi_is_running()) return;
  if (!job.lost && !job.someone_left) stk_status_free(agree(EXITING, STK_OK, NULL));
  if (!job.lost) stk_mpi_stop();
}

static stk_status join_job(void) {
  if (!job.notices) job.notices = stk_calloc((size_t)job.count, sizeof(notice));
  if (!job.requests) job.requests = stk_calloc(2 * (size_t)job.count, sizeof(stk_mpi_request));
  if (!job.notices || !job.requests) return stk_out_of_memory();
  stk_launch launch;
  STK_TRY(stk_read_launch(&launch));
  STK_TRY(stk_mpi_start(launch, stk_option_text(stk_applied_config(), STK_OPTION_MPI_LIBRARY)));
  job.owner = getpid();
  return atexit(leave_job) ? stk_out_of_memory() : STK_OK;
}

static stk_status begin(int count, bool together, stk_host *host) {
  int launched = 0, index = 0;
  STK_TRY(stk_read_processes(stk_applied_config(), &launched, &index));
  if (count != launched)
    return stk_fail(STK_FAILED_PRECONDITION, "the program is for %d processes, but there are %d",
                    count, launched);
  if (!job.owner) {
    job.count = count;
    job.index = index;
    STK_TRY(join_job());
  }
  if (job.owner != getpid() || !stk_mpi_is_running())
    return stk_fail(STK_FAILED_PRECONDITION, "MPI cannot be used after a fork or its finalisation");
  if (job.lost || job.someone_left)
    return stk_fail(STK_FAILED_PRECONDITION, "the job must be started again: %s",
                    job.lost ? stk_status_message(job.lost) : "a process has exited");
  job.run_is_over = false;
  return together ? agree(STARTING, STK_OK, host) : STK_OK;
}

stk_status stk_processes_begin_run(int count, bool together, stk_host *host) {
  if (atomic_exchange(&job.busy, true))
    return stk_fail(STK_FAILED_PRECONDITION, "only one program at a time may span processes");
  stk_status status = begin(count, together, host);
  if (status) job.busy = false;
  return status;
}

stk_status stk_processes_end_run(stk_status outcome, stk_host *host) {
  bool interrupted = host && host->interrupted;
  stk_dismiss_courier(host);
  stk_status others =
      job.run_is_over || job.lost ? STK_OK : agree(outcome ? FAILING : ENDING, outcome, host);
  if (interrupted) host->interrupted = true;
  job.busy = false;
  if (!outcome) return others;
  stk_status_free(others);
  return outcome;
}

stk_status stk_post_reserve(stk_post *post, int64_t scratch_bytes) {
  if (!job.busy || !job.owner)
    return stk_fail(STK_FAILED_PRECONDITION, "this run does not span processes");
  int at = stk_errands_given();
  if (at == STK_MOST_ERRANDS)
    return stk_fail(STK_RESOURCE_EXHAUSTED, "over %d sums are under way", STK_MOST_ERRANDS);
  int64_t box = stk_round_up(post->count * post->bytes, STK_CACHE_LINE);
  int64_t letter = stk_round_up(post->bytes, STK_CACHE_LINE);
  int64_t bytes = 2 * box + letter + scratch_bytes;
  if (bytes > job.capacities[at]) {
    stk_free(job.memories[at]);
    job.memories[at] = stk_malloc_aligned((size_t)bytes);
    job.capacities[at] = job.memories[at] ? bytes : 0;
    if (!job.memories[at]) return stk_out_of_memory();
    memset(job.memories[at], 0, (size_t)bytes); /* the padding is sent too */
  }
  post->position = job.index % post->count;
  post->outbox = job.memories[at];
  post->inbox = post->outbox + box;
  post->circular = post->inbox + box;
  post->scratch = post->circular + letter;
  return STK_OK;
}

stk_status stk_post_open(stk_post *post, uint64_t purpose, stk_host *host) {
  post->host = host;
  return agree(purpose | COLLECTIVE_BIT, STK_OK, host);
}

stk_status stk_post_exchange(stk_post *post, bool circular) {
  enum { LONGEST_MESSAGE = 1 << 30 };
  post->last_was_circular = circular;
  for (int64_t at = 0; at < post->bytes; at += LONGEST_MESSAGE) {
    swap s = {.first = job.index - post->position,
              .count = post->count,
              .from = (circular ? post->circular : post->outbox) + at,
              .to = post->inbox + at,
              .from_stride = circular ? 0 : post->bytes,
              .to_stride = post->bytes,
              .bytes = (int)stk_min(post->bytes - at, LONGEST_MESSAGE)};
    STK_TRY(run_swap(&s, false, post->host));
  }
  return STK_OK;
}
