/* A dataset is an immutable plan: a kind of stage, its settings, and the plans of its inputs. Any
 * number of iterators and larger plans may share one. Give it back with stk_release. */
#ifndef STK_DATA_PLAN_DATASET_H
#define STK_DATA_PLAN_DATASET_H

#include "data/columns/settings.h"
#include "data/plan/map_fn.h"

/* Every kind of stage. `name` is defined, with its settings, as stk_name_stage in a file name.c
 * under data/stages. */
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
  X(global_shuffle)   \
  X(group)            \
  X(ignore_errors)    \
  X(interleave)       \
  X(map)              \
  X(options)          \
  X(prefetch)         \
  X(range)            \
  X(records)          \
  X(repeat)           \
  X(scan)             \
  X(select)           \
  X(shuffle)          \
  X(slices)           \
  X(unbatch)          \
  X(unique)           \
  X(zip)

enum { STK_AUTOTUNE = -1 };
enum { STK_DEEPEST_PLAN = 1000 };    /* stages call their inputs recursively */
enum { STK_LARGEST_PLAN = 1 << 20 }; /* stages, each counted as often as it is used */
enum { STK_INFINITE_CARDINALITY = -1, STK_UNKNOWN_CARDINALITY = -2 };

/* With its seed, this decides what a dataset draws in one place of an iterator. See orders.h. */
typedef struct {
  uint64_t entropy, turn;
  uint64_t next; /* the dataset's next turn, once the iterator had taken all of its own */
  bool is_of_0_1;
} stk_order;

/* What a dataset remembers from one iterator to the next. orders.c owns it. */
typedef struct {
  uint64_t entropy; /* stands in for a seed: the setting _entropy, or a restored or agreed one */
  uint64_t next;
  uint64_t pipeline, body_entry;
  bool were_used;
  atomic_bool are_agreed;
  stk_order *frozen; /* of a cache: those of its first use */
} stk_turns;

typedef struct stk_dataset {
  stk_ref ref;
  const struct stk_stage_kind *kind;
  stk_settings *settings;
  stk_map_fn *function; /* or NULL */
  int64_t cardinality;
  bool draws;     /* random numbers, itself */
  bool is_of_0_1; /* that release saved it; set before it is shared */
  /* Of it and all its inputs: */
  int depth;
  int64_t size, order_count; /* the uses of datasets, and of those that draw */
  uint64_t seeding;          /* stands for global seeds and for agreed shards; 0 without them */
  bool unrepeatable;         /* it has a generator, so two passes with the same orders may differ */
  bool calls_host, reads_files;
  bool reads_argument;                  /* of an interleave that it is not itself part of */
  int64_t thread_budget, memory_budget; /* from the latest options; 0 for the default */
  stk_ref *attachment; /* a cache's contents, a generator or a shard; set before it is shared */
  /* All that changes: */
  stk_turns turns;
  _Atomic uint64_t outline, fingerprints[3]; /* 0 until they are needed */
  _Atomic uint64_t site;                     /* the profiler's */
  int input_count;
  struct stk_dataset *inputs[];
} stk_dataset;

/* Checks the settings, and retains all that it is given. */
stk_status stk_dataset_create(const char *kind, stk_dataset *const *inputs, int input_count,
                              stk_settings *settings, stk_map_fn *function, stk_dataset **out);

#endif
