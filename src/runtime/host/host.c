#include "runtime/host/host.h"

#include <stdatomic.h>
#include <time.h>

#include "base/memory.h"
#include "runtime/host/float_mode.h"

enum { CHECK_EVERY_NS = 100000000 };

static bool (*_Atomic interrupt_check)(void);

void stk_set_interrupt_check(bool (*check)(void)) { atomic_store(&interrupt_check, check); }

/* Good to a few milliseconds, and read in a few nanoseconds. */
static int64_t coarse_now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static stk_status poll_for_interrupt(stk_host *host) {
  int64_t now = coarse_now_ns();
  if (now < host->next_check_ns) return STK_OK;
  bool first = host->next_check_ns == 0;
  host->next_check_ns = now + CHECK_EVERY_NS;
  bool (*check)(void) = atomic_load(&interrupt_check);
  if (first || !check) return STK_OK;
  uint64_t mode = stk_keep_subnormals();
  host->interrupted = check();
  stk_set_float_mode(mode);
  return host->interrupted ? stk_fail(STK_CANCELLED, "interrupted") : STK_OK;
}

stk_host stk_interruptible_host(void) { return (stk_host){.poll = poll_for_interrupt}; }

static stk_hold *find_hold(const stk_host *host, const void *key) {
  for (int i = 0; i < host->hold_count; i++)
    if (host->holds[i].key == key) return &host->holds[i];
  return NULL;
}

bool stk_host_holds(const stk_host *host, const void *key) { return find_hold(host, key) != NULL; }

stk_status stk_host_hold(stk_host *host, stk_hold hold) {
  stk_hold *earlier = find_hold(host, hold.key);
  if (earlier) {
    earlier->release(earlier->object);
    *earlier = hold;
    return STK_OK;
  }
  stk_hold *holds = stk_realloc(host->holds, (size_t)(host->hold_count + 1) * sizeof *holds);
  if (!holds) {
    hold.release(hold.object);
    return stk_out_of_memory();
  }
  host->holds = holds;
  holds[host->hold_count++] = hold;
  return STK_OK;
}

void stk_host_finish(stk_host *host) {
  for (int i = 0; i < host->hold_count; i++) host->holds[i].release(host->holds[i].object);
  stk_free(host->holds);
  host->holds = NULL;
  host->hold_count = 0;
}
