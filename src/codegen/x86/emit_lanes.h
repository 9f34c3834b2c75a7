/* Gives registers to a run of lane operations and encodes them. */
#ifndef STK_CODEGEN_X86_EMIT_LANES_H
#define STK_CODEGEN_X86_EMIT_LANES_H

#include "codegen/x86/lanes.h"

/* What the code around the operations keeps in registers. RAX is free for anyone. */
enum {
  COLUMN_REGISTER = RCX,
  POINTERS_REGISTER = RDI, /* the array of pointers that have no register of their own */
  TAIL_MASK = 7,           /* the AVX-512 mask register of the lanes inside the row */
  /* With 64-bit lanes, the masks of narrower elements in memory: inside the row, and all. */
  PACKED_TAIL_MASK = 6,
  PACKED_MASK = 5,
  TAIL_VECTOR = 2, /* the same as a vector, for AVX2 */
  FIRST_ACCUMULATOR = 3,
  SPILL_SLOTS = 64, /* vectors at RSP */
};

/* Where an instruction's access is, at the start of a row. */
typedef struct {
  int pointer;
  int reg; /* that holds the pointer, or -1 */
  int64_t offset;
} lane_address;

typedef struct {
  const stk_loop *loop;
  const lane_address *addresses; /* by instruction */
  int accumulators;
  int64_t column; /* of lane 0, besides COLUMN_REGISTER if `indexed` */
  bool indexed, tail;
} lane_context;

/* Empties `code`. Sets its `failed` if the operations cannot be encoded. */
void emit_lanes(x86_assembler *a, lane_code *code, const lane_context *context);

#endif
