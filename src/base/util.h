/* Small arithmetic that every folder needs. */
#ifndef STK_BASE_UTIL_H
#define STK_BASE_UTIL_H

#include <stdint.h>
#include <time.h>

#define STK_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t stk_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t stk_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t stk_clamp(int64_t x, int64_t low, int64_t high) {
  return stk_max(low, stk_min(x, high));
}
static inline int64_t stk_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t stk_round_up(int64_t a, int64_t b) { return stk_ceil_div(a, b) * b; }

static inline int64_t stk_gcd(int64_t a, int64_t b) {
  while (b) {
    int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

/* A monotonic clock. */
static inline int64_t stk_now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

#endif
