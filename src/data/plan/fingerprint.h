/* Tells plans apart, in any process. Safe from any thread. */
#ifndef STK_DATA_PLAN_FINGERPRINT_H
#define STK_DATA_PLAN_FINGERPRINT_H

#include "data/plan/dataset.h"

/* Covers the stages and their settings, which give a position its meaning; but not their functions,
 * the contents of files, settings that only tune, or those whose name starts with "_". Saved state
 * holds this value, so it must never change. */
uint64_t stk_dataset_outline(stk_dataset *dataset);

/* The setting `function` stands for a function of the host's. It is a text with a part for each of
 * these, and a NUL between two. */
typedef enum {
  STK_HOST_SOURCE, /* all that the fingerprints of 0.1.0 cover */
  STK_HOST_VALUES, /* that it reads: arguments, closures and globals */
  STK_HOST_LIVE,   /* values that may well differ in the next run, as a random generator's do */
} stk_host_part;

/* Covers the outline, the functions as they were traced, and the host's up to this part; beyond the
 * source, also the global seeds. A release may trace the same code into other ops, and constants
 * that tracing computes may round differently on another CPU. So unequal fingerprints prove that
 * two plans differ only if they have the same origin. */
uint64_t stk_dataset_fingerprint(stk_dataset *dataset, stk_host_part part);

/* Stands for this release, on this instruction set. */
uint64_t stk_fingerprint_origin(void);

/* Mixes the types, shapes and values of a block's first element into `hash`. */
uint64_t stk_element_fingerprint(uint64_t hash, const stk_block *block);

#endif
