#include "runtime/host/noise.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/random.h>

#include "base/util.h"
#include "runtime/host/invocation.h"
#include "runtime/processes/processes.h"

static _Atomic uint64_t streams[STK_MAX_UNITS];
static atomic_bool is_seeded;

static void restart(uint64_t seed) {
  int count = 0, process = 0;
  stk_status_free(stk_read_processes(stk_applied_config(), &count, &process)); /* told elsewhere */
  seed = stk_splitmix(seed + STK_SPLITMIX_STEP);
  for (uint64_t i = 0; i < STK_MAX_UNITS; i++)
    streams[i] = stk_splitmix(seed + (uint64_t)process * STK_MAX_UNITS + i);
}

static void take_entropy(void) {
  for (int i = 0; !is_seeded && i < STK_MAX_UNITS; i++) {
    uint64_t bits = 0;
    streams[i] = getrandom(&bits, sizeof bits, 0) > 0 ? bits : (uint64_t)stk_now_ns();
  }
}

static void start(void) {
  take_entropy();
  pthread_atfork(NULL, NULL, take_entropy);
}

static void start_once(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
}

void stk_seed_noise(uint64_t seed) {
  is_seeded = true;
  start_once();
  restart(seed);
}

uint64_t stk_draw_noise(const stk_host *host) {
  start_once();
  return stk_splitmix(
      atomic_fetch_add(&streams[host ? host->member % STK_MAX_UNITS : 0], STK_SPLITMIX_STEP));
}

stk_status stk_serve_fresh_seed(const stk_invocation *in) {
  uint64_t bits = stk_draw_noise(in->host);
  memcpy(in->results[0], &bits, sizeof bits);
  return STK_OK;
}
