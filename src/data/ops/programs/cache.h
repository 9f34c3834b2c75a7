/* The latest programs that an op has compiled. Any thread may use one. */
#ifndef STK_DATA_OPS_PROGRAMS_CACHE_H
#define STK_DATA_OPS_PROGRAMS_CACHE_H

#include <stdatomic.h>

#include "compiler/compile.h"
#include "data/plan/map_fn.h"

/* Give it back with stk_release. */
typedef struct {
  stk_ref ref;
  stk_program *program;
  size_t source_size;
  unsigned char source[]; /* the bytecode, if it was read from any */
} stk_map_program;

enum { STK_MAP_PROGRAM_SLOTS = 128 };

/* Starts as zeros. */
typedef struct {
  atomic_llong added;
  uint64_t hashes[STK_MAP_PROGRAM_SLOTS];
  stk_map_program *slots[STK_MAP_PROGRAM_SLOTS];
} stk_map_programs;

/* One with this hash that `suits`, or NULL. That is called under a lock, so it must be quick. */
stk_map_program *stk_map_programs_find(stk_map_programs *cache, uint64_t hash,
                                       bool (*suits)(const stk_map_program *, const void *),
                                       const void *context);

/* Compiles the graph, which it takes over, and keeps the program in place of the oldest. */
stk_status stk_map_programs_add(stk_map_programs *cache, uint64_t hash, stk_graph *graph,
                                stk_bytes source, stk_map_program **out);

void stk_map_programs_clear(stk_map_programs *cache);

static inline const stk_region *stk_map_program_signature(const stk_map_program *entry) {
  return stk_program_graph(entry->program)->main;
}

/* Runs it `times` times. After each, every address moves on by `count` of its step. The addresses
 * are those of the arguments and then of the results. */
stk_status stk_map_program_run(const stk_map_program *entry, char **addresses, const int64_t *steps,
                               int64_t count, int64_t times);

#endif
