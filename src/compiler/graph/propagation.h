/* Chooses the shardings that a program leaves open, from those that it declares. The choice never
 * changes a value: it only says which device gets which part of an argument or a result. */
#ifndef STK_COMPILER_GRAPH_PROPAGATION_H
#define STK_COMPILER_GRAPH_PROPAGATION_H

#include "ir/parallel/sharding.h"

/* Extends the open splits of the partitioning's parameters and results. */
stk_status stk_propagate_shardings(const stk_graph *graph, stk_partitioning *partitioning);

#endif
