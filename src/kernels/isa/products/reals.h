/* Vectors of the element type REAL, of LANE_BYTES and with the dtype OWN_TYPE, for the matrix
 * kernels. */
#ifndef STK_KERNELS_ISA_PRODUCTS_REALS_H
#define STK_KERNELS_ISA_PRODUCTS_REALS_H

#include "base/memory.h"
#include "base/util.h"
#include "kernels/isa/vector.h"

typedef REAL real;
typedef real reals __attribute__((vector_size(VECTOR_BYTES)));

enum {
  WORDS = LANE_BYTES / 4,
  LANES = WORD_LANES / WORDS,
  /* Totals take three quarters of the registers; the rest hold a row of b and an element of a. */
  TOTALS_REGISTERS = VECTOR_REGISTERS * 3 / 4,
};

INLINE reals load(const void *from) { return (reals)load_words(from); }

INLINE reals load_first(const void *from, int64_t count) {
  return (reals)load_first_words(from, count * WORDS);
}

INLINE void write_total(real *to, reals total, int64_t count, bool accumulate) {
  if (count >= LANES) {
    store_words(to, (words)(accumulate ? total + load(to) : total));
  } else {
    store_first_words(to, (words)(accumulate ? total + load_first(to, count) : total),
                      count * WORDS);
  }
}

/* Asks for a line in the level 2 cache. It may lie outside any object, so no pointer is formed
 * by arithmetic. */
INLINE void fetch_later(const void *base, int64_t bytes) {
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)bytes), 0, 2);
}

#endif
