/* The machine's limits on all its cores: float32 multiply-adds, and reading memory. */
#define _GNU_SOURCE 1 /* NOLINT(bugprone-reserved-identifier) */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef __AVX512F__
typedef float vector __attribute__((vector_size(64)));
#elif defined __AVX__
typedef float vector __attribute__((vector_size(32)));
#else
typedef float vector __attribute__((vector_size(16)));
#endif
enum { LANES = sizeof(vector) / sizeof(float), CHAINS = 12, TRIPS = 20000000, BYTES = 1 << 30 };
static volatile float seed = 1, sink;
static int cores;

static void *multiply(void *unused) {
  vector totals[CHAINS], factor = (vector){0} + 0.5F * seed;
  for (int i = 0; i < CHAINS; i++) totals[i] = (vector){0} + seed * (float)i;
  for (int trip = 0; trip < TRIPS; trip++) {
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++) totals[i] = totals[i] * factor + factor;
  }
  for (int i = 0; i < CHAINS; i++) sink = totals[i][0];
  return unused;
}

static size_t quarter_of_share(void) { return BYTES / sizeof(vector) / (size_t)cores / 4; }

static void *read_share(void *share) {
  const vector *from = share;
  size_t count = quarter_of_share();
  vector total = {0};
  for (size_t i = 0; i < count; i++)
    total += from[i] + from[count + i] + from[2 * count + i] + from[3 * count + i];
  for (int i = 0; i < LANES; i++) sink = total[i];
  return NULL;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* The best of a few rounds. */
static double seconds_on_all_cores(void *(*work)(void *share), vector *memory) {
  double best = 1e9;
  const int count = cores;
  for (int round = 0; round < 5; round++) {
    pthread_t threads[CPU_SETSIZE];
    double start = now();
    for (int i = 1; i < count; i++)
      if (pthread_create(&threads[i], NULL, work, memory + 4 * quarter_of_share() * i)) abort();
    work(memory);
    for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
    double seconds = now() - start;
    if (seconds < best) best = seconds;
  }
  return best;
}

int main(void) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  cores = CPU_COUNT(&allowed);
  vector *memory = aligned_alloc(64, BYTES);
  if (!memory) return 1;
  memset(memory, 0x3c, BYTES);
  printf("{\"gflops\": %.1f, \"read_gb_per_s\": %.1f}\n",
         2e-9 * LANES * CHAINS * TRIPS * cores / seconds_on_all_cores(multiply, memory),
         1e-9 * BYTES / seconds_on_all_cores(read_share, memory));
  free(memory);
  return 0;
}
