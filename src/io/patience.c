#include "io/patience.h"

#include "base/util.h"

static _Thread_local struct {
  bool (*should_stop)(void *context);
  void *context;
} watcher;

void stk_patience_set(bool (*should_stop)(void *context), void *context) {
  watcher.should_stop = should_stop;
  watcher.context = context;
}

stk_status stk_patience_check(void) {
  bool stop = watcher.should_stop && watcher.should_stop(watcher.context);
  return stop ? stk_fail(STK_CANCELLED, "interrupted") : STK_OK;
}

stk_status stk_patience_sleep(int64_t until_ns) {
  for (int64_t left = 0; (left = until_ns - stk_now_ns()) > 0;) {
    STK_TRY(stk_patience_check());
    nanosleep(&(struct timespec){.tv_nsec = stk_min(left, STK_PATIENCE_NS)}, NULL);
  }
  return STK_OK;
}
