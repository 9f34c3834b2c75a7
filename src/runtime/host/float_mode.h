/* Programs run with subnormal floats flushed to zero, as on XLA:CPU: many CPUs are a hundred times
 * slower on them, and training makes them all the time. The mode belongs to the thread. */
#ifndef STK_RUNTIME_HOST_FLOAT_MODE_H
#define STK_RUNTIME_HOST_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

#define STK_FLUSH_BITS 0x8040U /* flush results, and read operands, as zero */
static inline uint64_t stk_float_mode(void) { return _mm_getcsr(); }
static inline void stk_set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }

#elif defined(__aarch64__)

#define STK_FLUSH_BITS (1U << 24)
static inline uint64_t stk_float_mode(void) {
  uint64_t mode = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static inline void stk_set_float_mode(uint64_t mode) {
  __asm__ volatile("msr fpcr, %0" ::"r"(mode));
}

#else

#define STK_FLUSH_BITS 0U
static inline uint64_t stk_float_mode(void) { return 0; }
static inline void stk_set_float_mode(uint64_t mode) { (void)mode; }

#endif

/* Returns the mode to restore. */
static inline uint64_t stk_flush_subnormals(void) {
  uint64_t before = stk_float_mode();
  stk_set_float_mode(before | STK_FLUSH_BITS);
  return before;
}

/* For the host's own code, called in the middle of a program. Returns the mode to restore. */
static inline uint64_t stk_keep_subnormals(void) {
  uint64_t before = stk_float_mode();
  stk_set_float_mode(before & ~(uint64_t)STK_FLUSH_BITS);
  return before;
}

#endif
