/* The processes of a job. They run their programs in step: before each collective, at the end of
 * each run and at exit, all tell each other what they are about to do. So one that has failed,
 * exited or strayed ends the run everywhere, and leaves no message under way. */
#ifndef STK_RUNTIME_PROCESSES_PROCESSES_H
#define STK_RUNTIME_PROCESSES_PROCESSES_H

#include "base/options.h"
#include "runtime/host/host.h"

/* The launcher's figures, unless the options stand this process alone. Loads nothing. */
stk_status stk_read_processes(const stk_config *config, int *count, int *index);

/* Brackets a run that was compiled for `count` processes; with `together`, all start at once. After
 * a successful beginning the same thread must give the run's outcome to the end, which returns it,
 * or another process's failure. */
stk_status stk_processes_begin_run(int count, bool together, stk_host *host);
stk_status stk_processes_end_run(stk_status outcome, stk_host *host);

/* Letters of one size between `count` consecutive processes, in memory that is the next errand's,
 * and lasts until that is reserved again. */
typedef struct {
  int count;
  int64_t bytes;
  /* Filled in by what follows: */
  int position;
  char *outbox, *inbox;
  char *circular; /* a letter for all */
  void *scratch;
  bool last_was_circular;
  stk_host *host;
} stk_post;

/* Within a run. The letters can then be written. */
stk_status stk_post_reserve(stk_post *post, int64_t scratch_bytes);

/* All the job's processes must come with the same `purpose`. */
stk_status stk_post_open(stk_post *post, uint64_t purpose, stk_host *host);

/* Sends each process its own letter, or the circular, and waits for one from each. */
stk_status stk_post_exchange(stk_post *post, bool circular);

static inline char *stk_letter_to(const stk_post *post, int position) {
  return post->outbox + position * post->bytes;
}

static inline const char *stk_letter_from(const stk_post *post, int position) {
  if (position != post->position) return post->inbox + position * post->bytes;
  return post->last_was_circular ? post->circular : stk_letter_to(post, position);
}

#endif
