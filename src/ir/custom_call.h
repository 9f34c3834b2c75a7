/* The backend_config of "stoker.custom_op". It is part of saved programs: a line of words,
 *
 *   1 LIBRARY NAME hashable forward_input_count (aligned alias)... gradient_of...
 *
 * with a pair for each operand and a number for each result, then the attributes. LIBRARY is the
 * hash of the library's file in hexadecimal, and the leading 1 is the version. */
#ifndef STK_IR_CUSTOM_CALL_H
#define STK_IR_CUSTOM_CALL_H

#include "ir/graph.h"
#include "stoker/custom_op.h"

enum { STK_OP_NAME_BYTES = 128 };

typedef struct {
  uint64_t library;
  char name[STK_OP_NAME_BYTES];
  int hashable, forward_input_count;
  int aligned[STK_OP_MOST_TENSORS], aliases[STK_OP_MOST_TENSORS]; /* by operand */
  int gradient_of[STK_OP_MOST_TENSORS];                           /* by result */
  stk_bytes attributes;
} stk_custom_call;

/* False if the node is another op, or is malformed. */
bool stk_custom_call_read(const stk_node *node, stk_custom_call *out);

/* Fails, with the op's name, if the region calls a custom op that is not hashable. */
stk_status stk_require_hashable(const stk_region *region);

#endif
