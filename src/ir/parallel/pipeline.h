/* The custom call "stoker.pipeline" runs each of its regions, the tasks, once for every
 * micro-batch, on several units at once. Its backend_config is a list of numbers:
 *
 *   1 (the version), the stk_pipeline_schedule, the micro-batches, the units
 *   for each result: the operand that it starts as, or -1 for zeros
 *   for each task:   its stage, 1 if it is a backward pass, its unit, and then a kind and an index
 *                    (an stk_port) for each of its parameters and results
 *
 * Tasks are listed in the order in which one micro-batch goes through them. */
#ifndef STK_IR_PARALLEL_PIPELINE_H
#define STK_IR_PARALLEL_PIPELINE_H

#include "ir/graph.h"

typedef enum { STK_GROUPED, STK_INTERLEAVED, STK_SEQUENTIAL } stk_pipeline_schedule;

typedef enum {
  STK_PORT_OPERAND,     /* the same for every micro-batch */
  STK_PORT_OPERAND_ROW, /* a row for each */
  STK_PORT_PASSED,      /* goes from one task to later ones; numbered as they are made */
  STK_PORT_KEPT,        /* a result, which one task overwrites each time, and may read */
  STK_PORT_RESULT_ROW,
} stk_port_kind;

typedef struct {
  stk_port_kind kind;
  int index;
} stk_port;

/* A task may start micro-batch m once the other has finished m - lag. */
typedef struct {
  int task, lag;
} stk_precedence;

typedef struct {
  const stk_region *region;
  int stage, unit;
  bool backward;
  int tick; /* of micro-batch 0; each unit works in the order of the ticks */
  stk_port *params, *results;
  int *donors; /* for each result, the parameter that it overwrites or -1 */
  STK_LIST(stk_precedence) waits;
  int64_t offset; /* of a cache line for its progress, and then of room for its ports' addresses */
} stk_pipeline_task;

/* Micro-batch m's value is in slot m % depth. */
typedef struct {
  stk_shape shape;
  int writer, depth;
  int64_t offset, slot_bytes;
} stk_ring;

typedef struct stk_pipeline {
  stk_pipeline_schedule schedule;
  int micro_batches, units;
  int period; /* the ticks from one micro-batch to the next */
  int *starts;
  int task_count;
  stk_pipeline_task *tasks;
  STK_LIST(stk_ring) rings;
  int64_t bytes; /* of the memory that the offsets are in */
} stk_pipeline;

bool stk_is_pipeline(const stk_node *node);

/* Reads and checks the call, and works out its schedule. Only under stk_arena_try. */
stk_status stk_read_pipeline(stk_arena *arena, const stk_node *node, stk_pipeline **out);

/* Sets the ticks, the waits and the offsets of a pipeline whose ports are valid. */
stk_status stk_schedule_pipeline(stk_arena *arena, stk_pipeline *pipeline);

#endif
