/* Runs a piece of work once for each call in it that can fail. */
#ifndef STK_TESTS_FAULTS_SWEEP_H
#define STK_TESTS_FAULTS_SWEEP_H

#include "check.h"
#include "stoker/dtype.h"

typedef struct {
  const char *name;
  /* Folds all that it computes into *digest. */
  stk_status (*run)(void *context, uint32_t *digest);
  /* Follows each run, without faults, to check and clear what that left. Optional. */
  void (*review)(void *context, uint32_t sound_digest);
  void *context;
} workload;

/* Each call fails alone, and then with all that follow it. Every run must give the fault's error or
 * the sound digest, and leave no descriptor and no draft. Returns how many runs met a fault. */
int sweep(const workload *work, fault_kind kind);

/* A group's setup and teardown: a new working folder with the files that the samples read. */
int enter_folder(void **state);
int leave_folder(void **state);

/* Returns how many there were. */
int remove_files(const char *pattern);

/* A file of samples/, valid until the next call. */
stk_bytes read_sample(const char *name);

void fold_bytes(uint32_t *digest, const void *data, size_t size);
void apply_flags(const char *flags);

#endif
