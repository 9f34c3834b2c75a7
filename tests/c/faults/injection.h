/* Makes the library's calls fail. The linker sends them through injection.c; see build.cmake. */
#ifndef STK_TESTS_FAULTS_INJECTION_H
#define STK_TESTS_FAULTS_INJECTION_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
  NO_FAULT,
  NO_MEMORY,    /* base/memory.h */
  NO_PAGES,     /* mmap and mprotect */
  NO_THREAD,    /* pthread_create */
  BROKEN_DISK,  /* open, read, write and rename; a write first takes half of its bytes */
  SHORT_COUNTS, /* read and write are interrupted, then move a few bytes: no error */
  SUDDEN_DEATH, /* SIGKILL, in the calls of BROKEN_DISK */
} fault_kind;

/* The call after the next `count` of its kind fails, on any thread; if `lasting`, all later too. */
void inject_fault(fault_kind kind, int64_t count, bool lasting);

/* Returns whether any call has failed. */
bool end_fault(void);

/* Fails one allocation; a negative count disarms. Returns whether nothing had failed until now. */
static inline bool stk_fail_allocation_after(int64_t count) {
  bool untouched = !end_fault();
  if (count >= 0) inject_fault(NO_MEMORY, count, false);
  return untouched;
}

#endif
