/* The random numbers of ops that have no seed of their own. Each replica of each process has a
 * stream, and all follow from one seed: the system's entropy, until a program sets it. */
#ifndef STK_RUNTIME_HOST_NOISE_H
#define STK_RUNTIME_HOST_NOISE_H

#include "runtime/host/host.h"

/* Restarts every stream. */
void stk_seed_noise(uint64_t seed);

/* The next 64 bits of the stream that belongs to the host, which may be NULL. */
uint64_t stk_draw_noise(const stk_host *host);

/* SplitMix64: its state grows by STK_SPLITMIX_STEP for each number, and this makes the number. */
#define STK_SPLITMIX_STEP UINT64_C(0x9e3779b97f4a7c15)
static inline uint64_t stk_splitmix(uint64_t x) {
  x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
  return x ^ x >> 31;
}

#endif
