#include "runtime/executable/compile_gate.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t room = PTHREAD_COND_INITIALIZER;
static int inside;

static void reset_in_child(void) {
  pthread_mutex_init(&lock, NULL);
  pthread_cond_init(&room, NULL);
  inside = 0;
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, reset_in_child); }

void stk_compile_gate_enter(const stk_config *config) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  int64_t most = stk_option_int(config, STK_OPTION_COMPILE_THREADS);
  pthread_mutex_lock(&lock);
  while (most > 0 && inside >= most) pthread_cond_wait(&room, &lock);
  inside++;
  pthread_mutex_unlock(&lock);
}

void stk_compile_gate_leave(void) {
  pthread_mutex_lock(&lock);
  inside--;
  pthread_cond_broadcast(&room);
  pthread_mutex_unlock(&lock);
}
