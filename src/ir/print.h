/* The IR as text, for people. Values are numbered within their region, and a callee is written out
 * at each call. */
#ifndef STK_IR_PRINT_H
#define STK_IR_PRINT_H

#include <stdio.h>

#include "ir/graph.h"

/* The graph need not be valid. Whether the writes succeeded is for ferror to say. */
void stk_graph_print(const stk_graph *graph, FILE *out);

#endif
