/* The passes, in the order in which stk_make_plan runs them. All allocate from the graph's arena,
 * under stk_arena_try. */
#ifndef STK_COMPILER_PASSES_H
#define STK_COMPILER_PASSES_H

#include "compiler/compile.h"
#include "plan/cost.h"
#include "plan/loop.h"

typedef struct {
  stk_graph *graph;
  stk_arena *arena;
  const stk_kernels *kernels;
  stk_compile_options options;
  stk_machine machine;
  stk_status *fault; /* the first that the verifier found */
} stk_compiler;

/* Without a configuration every option is off. */
static inline int64_t stk_compiler_option(const stk_compiler *compiler, stk_option option) {
  return compiler->options.config ? stk_option_int(compiler->options.config, option) : 0;
}

/* A region, and how it will be called. */
typedef struct {
  const stk_region *region;
  const int *donors; /* for each result, the parameter that it overwrites or -1; may be NULL */
  /* For each parameter NULL, or its value: a constant, or arithmetic on stand-ins for other
   * parameters, which have only a place. May be NULL. */
  const stk_expr *known;
  bool repeats; /* it is a loop's body */
  /* As in lower/turned.c. The flags, for parameters and for results, may be NULL. */
  int64_t problems;
  const bool *turned, *turned_results;
} stk_signature;

/* A plan in the making. */
typedef struct {
  const stk_compiler *compiler;
  stk_arena *arena;
  stk_signature signature;
  stk_plan *plan;
  stk_steps steps; /* in an order that gives the right results, until they are put in bands */
  stk_buffer **params, **results;
} stk_draft;

/* A copy of the region with calls inlined, and without repeated or unused work. */
stk_status stk_simplify(const stk_compiler *compiler, const stk_region *region, stk_region **out);

void stk_drop_unused_nodes(stk_arena *arena, stk_region *region);

/* Merges independent matrix products, or gathers, that have an operand in common. */
void stk_combine_siblings(stk_graph *graph, stk_region *region, stk_opcode op);

/* Merges calls of a collective's target while their operands stay within `limit` bytes. */
void stk_fill_buckets(stk_graph *graph, stk_region *region, const char *target, int64_t limit);

/* Starts parts of a sum between processes, of at least `least_bytes` each, before the rest. */
void stk_start_sums_early(stk_graph *graph, stk_region *region, int64_t least_bytes);

stk_plan *stk_make_plan(const stk_compiler *compiler, stk_signature signature);

/* Turns the region's nodes into steps, fusing elementwise work into whatever uses it. */
void stk_lower(stk_draft *draft);

/* Chooses each product's split and form, and adds the steps that pack operands beforehand. */
void stk_plan_products(stk_draft *draft);

/* Repeats steps late instead of keeping their results across the peak of memory. */
void stk_recompute(stk_draft *draft);

/* Lets a product add to a tensor that would otherwise be added to its result. */
void stk_fuse_addends(stk_draft *draft);

/* Updates a buffer where it lies instead of copying it first, if nothing needs it afterwards. */
void stk_elide_copies(stk_draft *draft);

/* Drops the steps, and the stores, whose results nothing reads. `read` has a flag for each buffer,
 * set if later steps read it, and gains those that these steps read. */
void stk_drop_dead_steps(stk_draft *draft, stk_steps *steps, bool *read);

/* Marks the steps of a loop's body that read nothing that changes. */
void stk_hoist_invariants(stk_draft *draft);

void stk_form_bands(stk_draft *draft);

/* Makes one loop of several in a band that walk the same data. */
void stk_merge_loops(stk_draft *draft, stk_band *band);

/* Reorders the bands to keep less memory alive. */
void stk_order_bands(stk_draft *draft);

/* Lets each result be computed where the caller wants it, or else copies it there at the end. */
void stk_place_results(stk_draft *draft);

/* Chooses a loop's blocks and their places in its scratch memory. */
void stk_block_loop(stk_arena *arena, const stk_band *band, stk_step *step);

void stk_block_product_step(const stk_draft *draft, const stk_band *band, stk_step *step);

/* Gives every other buffer a place, sharing memory between those whose lives do not meet. */
void stk_plan_memory(stk_draft *draft);

/* Notes where a loop overwrites its own input, once buffers have their places. */
void stk_guard_overwrites(stk_arena *arena, stk_step *step);

/* ---- Shared by the passes ---- */

bool stk_same_attrs(const stk_node *a, const stk_node *b);

stk_buffer *stk_new_buffer(stk_draft *draft, stk_dtype dtype, int64_t elements);

/* A step that runs a loop with stores, which it takes over. */
stk_step *stk_new_loop_step(stk_draft *draft, stk_loop *loop, const stk_node *node);
stk_step *stk_new_copy_step(stk_draft *draft, stk_buffer *from, stk_buffer *to);

/* Works out a step's uses, extent and costs, and follows its buffers' replacements. */
void stk_describe_step(const stk_draft *draft, stk_step *step);

/* The part of that for a product or a packing: its extent, strips and cycles. */
void stk_cost_product(const stk_draft *draft, stk_step *step);

/* Whether the buffer is the same on every trip of the loop whose body this is. */
bool stk_is_invariant(const stk_draft *draft, const stk_buffer *buffer);

/* Adds a band of steps to the end of the plan, cut as is best if so many bytes pass between them.
 */
void stk_append_band(stk_draft *draft, stk_steps steps, double passed_bytes);

static inline stk_buffer *stk_current_buffer(stk_buffer *buffer) {
  while (buffer->replacement) buffer = buffer->replacement;
  return buffer;
}

#endif
