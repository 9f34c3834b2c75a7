/* Random numbers by counter: any draw can be recomputed from its key and its number alone, which is
 * what makes order independent of threads and lets saved state be small. Stored state depends on
 * these values, so they must never change. */
#ifndef STK_DATA_COLUMNS_RANDOM_H
#define STK_DATA_COLUMNS_RANDOM_H

#include <stdint.h>

/* SplitMix64's output number `counter`. Also derives one key from another. */
static inline uint64_t stk_random_bits(uint64_t key, uint64_t counter) {
  uint64_t x = key + (counter + 1) * 0x9e3779b97f4a7c15U;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
  x = (x ^ x >> 27) * 0x94d049bb133111ebU;
  return x ^ x >> 31;
}

static inline int64_t stk_random_below(uint64_t key, uint64_t counter, int64_t bound) {
  return (int64_t)((unsigned __int128)stk_random_bits(key, counter) * (uint64_t)bound >> 64);
}

#endif
