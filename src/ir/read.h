/* From StableHLO's portable bytecode (the VHLO dialect) to the IR. */
#ifndef STK_IR_READ_H
#define STK_IR_READ_H

#include "ir/parallel/sharding.h"

/* The StableHLO release that producers should target. Earlier ones are read too. */
#define STK_STABLEHLO_VERSION 1, 27, 4

/* Any bytes are safe to pass. On success the caller owns *out, which is verified and holds no
 * pointer into `bytecode`. Damage is STK_INVALID_ARGUMENT; an op, type or version that we lack is
 * STK_UNIMPLEMENTED. Regions and calls may nest STK_MAX_NESTING deep. */
stk_status stk_read_stablehlo(stk_bytes bytecode, stk_graph **out);

/* The same for a program that runs on several devices. The graph works on whole tensors. */
stk_status stk_read_partitioned(stk_bytes bytecode, int devices, stk_graph **out,
                                stk_partitioning *partitioning);

#endif
