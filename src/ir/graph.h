/* The IR: static-shape StableHLO in SSA form, held in one arena. It departs from StableHLO so:
 *
 * - There are no tuples, symbols or terminators. A region lists its results, and `call` holds its
 *   callee as a region, which several calls may share.
 * - Regions are closed: they use only their own parameters and nodes. `while` carries outer values
 *   as state that its body returns unchanged. `case` takes (int32 index, values...) and hands the
 *   values to the chosen branch; `if` is a `case`.
 * - The operands of an elementwise op all have its result's dimensions, in `select` and `clamp`
 * too.
 * - Attributes that StableHLO lets default are present, at full length. Numbers, flags, enums and
 *   dimension numbers are lists of int64; `padding` is low, high for each axis in turn. An absent
 *   list is empty and an absent number is 0.
 * - Where a result's shape says it all, the attribute or operand that repeats it is left out: the
 *   `k` of `top_k`, the `shape` of `rng`.
 * - A `constant`'s `value` is its dense bytes, or a single element that fills it.
 *
 * The functions that add to a graph must run under stk_arena_try(&graph->arena, ...). They copy
 * the arrays that they are given, and check nothing: that is the verifier's job. */
#ifndef STK_IR_GRAPH_H
#define STK_IR_GRAPH_H

#include "base/arena.h"
#include "base/shape.h"
#include "ir/ops.h"

typedef struct stk_node stk_node;

typedef struct {
  stk_shape shape;
  stk_node *node; /* NULL for a parameter */
  int index;      /* among the node's results, or the region's parameters */
  int id;         /* unique in its region and below value_count: an index for side tables */
} stk_value;

typedef struct {
  STK_LIST(stk_value *) params;
  STK_LIST(stk_node *) nodes; /* each after the nodes whose results it uses */
  STK_LIST(stk_value *) results;
  int value_count;
} stk_region;

typedef struct {
  const int64_t *items;
  int count;
} stk_ints;

typedef struct {
  stk_attr_key key;
  stk_ints ints;   /* either these */
  stk_bytes bytes; /* or these, which a NUL follows */
} stk_attr;

struct stk_node {
  stk_opcode op;
  int operand_count, result_count;
  stk_value **operands;
  stk_value *results;
  STK_LIST(stk_region *) regions;
  STK_LIST(stk_attr) attrs;
  const char *location; /* see ir/location.h; or NULL; borrowed */
};

typedef struct {
  stk_arena arena;
  const char *name;
  stk_region *main;
  /* For each result of main, the donated parameter of equal size whose memory it takes, or -1.
   * NULL if there is none. No parameter is named twice. */
  int *result_donors;
} stk_graph;

/* An empty graph with an empty main region. */
stk_status stk_graph_create(stk_graph **out);
void stk_graph_destroy(stk_graph *graph);

stk_region *stk_region_new(stk_graph *graph);
stk_value *stk_region_add_param(stk_graph *graph, stk_region *region, stk_shape shape);
void stk_region_add_result(stk_graph *graph, stk_region *region, stk_value *value);
stk_node *stk_region_add_node(stk_graph *graph, stk_region *region, stk_opcode op,
                              stk_value *const *operands, int operand_count,
                              const stk_shape *result_shapes, int result_count);

/* Setting an attribute again replaces it. */
void stk_node_set_ints(stk_graph *graph, stk_node *node, stk_attr_key key, const int64_t *items,
                       int count);
void stk_node_set_int(stk_graph *graph, stk_node *node, stk_attr_key key, int64_t value);
void stk_node_set_bytes(stk_graph *graph, stk_node *node, stk_attr_key key, const void *data,
                        size_t size);

stk_ints stk_node_ints(const stk_node *node, stk_attr_key key);
int64_t stk_node_int(const stk_node *node, stk_attr_key key);
stk_bytes stk_node_bytes(const stk_node *node, stk_attr_key key);

/* Whether the node, or any node in its regions, acts beyond computing its results. */
bool stk_node_has_effects(const stk_node *node);

/* Whether it has effects, or a result that is not empty. */
bool stk_node_has_work(const stk_node *node);

/* Puts the op's name and source location before a failure's message. */
stk_status stk_node_blame(const stk_node *node, stk_status status);

static inline bool stk_ints_contain(stk_ints list, int64_t value) {
  for (int i = 0; i < list.count; i++)
    if (list.items[i] == value) return true;
  return false;
}

#endif
