/* A dataset is an immutable plan: a kind of stage, its settings, and the plans of its inputs. Any
 * number of iterators and larger plans may share one. Give it back with stk_release. */
#ifndef STK_DATA_DATASET_H
#define STK_DATA_DATASET_H

#include "data/map_fn.h"
#include "data/settings.h"

/* Every kind of stage. `name` is defined, with its settings, as stk_name_stage in stages/name.c. */
#define STK_STAGES(X) \
  X(argument)         \
  X(batch)            \
  X(cache)            \
  X(capture)          \
  X(choose)           \
  X(concatenate)      \
  X(counted)          \
  X(draws)            \
  X(file_cache)       \
  X(filter)           \
  X(generator)        \
  X(ignore_errors)    \
  X(interleave)       \
  X(map)              \
  X(options)          \
  X(prefetch)         \
  X(range)            \
  X(records)          \
  X(repeat)           \
  X(select)           \
  X(shuffle)          \
  X(slices)           \
  X(unbatch)          \
  X(zip)

enum { STK_AUTOTUNE = -1 };
enum { STK_DEEPEST_PLAN = 1000 }; /* stages call their inputs recursively */
enum { STK_INFINITE_CARDINALITY = -1, STK_UNKNOWN_CARDINALITY = -2 };

typedef struct stk_dataset {
  stk_ref ref;
  const struct stk_stage_kind *kind;
  stk_settings *settings;
  stk_map_fn *function; /* or NULL */
  int64_t cardinality;
  int depth;
  bool unrepeatable;                    /* two passes with one epoch may differ */
  bool reads_argument;                  /* of an interleave that it is not itself part of */
  int64_t thread_budget, memory_budget; /* from the latest options; 0 for the default */
  stk_ref *attachment; /* a cache's contents, or a generator; set before it is shared */
  /* All that changes: */
  _Atomic uint64_t next_epoch; /* iterations so far, if order depends on them */
  _Atomic uint64_t entropy;    /* stands in for a seed: the setting _entropy, or a restored one */
  _Atomic uint64_t outline, fingerprint; /* 0 until they are needed */
  _Atomic uint64_t site;                 /* the profiler's */
  int input_count;
  struct stk_dataset *inputs[];
} stk_dataset;

/* Checks the settings, and retains all that it is given. */
stk_status stk_dataset_create(const char *kind, stk_dataset *const *inputs, int input_count,
                              stk_settings *settings, stk_map_fn *function, stk_dataset **out);

/* The number for a new iteration, which no stage of this plan that reshuffles has had before, even
 * as part of another plan. With the seeds, it decides every random order. */
uint64_t stk_dataset_draw_epoch(stk_dataset *dataset);

/* Makes later draws follow this epoch. */
void stk_dataset_use_up_epoch(stk_dataset *dataset, uint64_t epoch);

#endif
