/* From nodes to steps. Each value is an expression (plan/loop.h) that is computed only when a
 * step needs it in memory. A rule that returns NULL leaves its node to the reference evaluator, and
 * the helpers here pass NULL through, so a rule need not check each of them. */
#ifndef STK_COMPILER_LOWER_LOWERING_H
#define STK_COMPILER_LOWER_LOWERING_H

#include "base/util.h"
#include "compiler/passes.h"

/* A gather or scatter without its buffers. The step is NULL if the boxes have no such form. */
typedef struct {
  stk_indexed_step *step;
  stk_expr offsets;
} stk_boxes;

/* Whole rows that were added to a table of zeros. */
typedef struct {
  stk_boxes where;
  stk_expr updates;
} stk_scattered;

typedef struct {
  stk_expr expr;
  const stk_scattered *scattered; /* if that is how it was made */
  int user_count;                 /* nodes that use it, and one more if the region returns it */
  const stk_node *last_user;      /* NULL if it is returned */
} stk_lowered;

typedef struct {
  stk_buffer *table, *run;
  stk_expr offset;
} stk_loan;

typedef struct {
  stk_draft *draft;
  stk_arena *arena;
  const stk_kernels *kernels;
  stk_lowered *values;  /* by id */
  const stk_node *node; /* the one being lowered */
  stk_buffer *effects;
  int64_t problems;         /* the length of the first axis of the states that are turned, or 0 */
  STK_LIST(stk_loan) loans; /* the runs that are read in place */
} stk_lowering;

/* An expression with the shape in which to read it. */
typedef struct {
  stk_expr expr;
  stk_shape shape;
} stk_term;

static inline stk_term stk_operand(const stk_lowering *l, int index) {
  const stk_value *value = l->node->operands[index];
  return (stk_term){l->values[value->id].expr, value->shape};
}

/* The rule for an op. Only a concatenation or a padding may have an empty operand. */
typedef stk_expr stk_rule(stk_lowering *l);
stk_rule stk_lower_elementwise, stk_lower_sum, stk_lower_bitcast, stk_lower_reduce_precision;
stk_rule stk_lower_constant, stk_lower_iota, stk_lower_broadcast, stk_lower_reshape,
    stk_lower_transpose, stk_lower_reverse, stk_lower_slice, stk_lower_pad, stk_lower_concatenate;
stk_rule stk_lower_select_and_scatter, stk_lower_cholesky, stk_lower_triangular_solve;
stk_rule stk_lower_dot, stk_lower_convolution, stk_lower_fft;

/* A convolution, if it is of a kind and size that gains from Winograd's method. */
stk_rule stk_lower_winograd;

stk_rule stk_lower_gather, stk_lower_scatter, stk_lower_dynamic_slice, stk_lower_dynamic_update;

/* These return the last result, and set the others themselves. */
stk_rule stk_lower_sort, stk_lower_top_k, stk_lower_reduce, stk_lower_reduce_window,
    stk_lower_random_bits, stk_lower_custom_call;

/* These set their node's results themselves. */
void stk_lower_while(stk_lowering *l);
void stk_lower_case(stk_lowering *l);
void stk_lower_pipeline(stk_lowering *l);
void stk_lower_to_call(stk_lowering *l);

/* ---- arithmetic.c ---- */

/* Operands that the op lacks are NULL. */
stk_expr stk_apply(stk_lowering *l, stk_opcode op, stk_expr a, stk_expr b, stk_expr c);
stk_expr stk_compare(stk_lowering *l, stk_comparison comparison, stk_expr a, stk_expr b);
stk_expr stk_convert(stk_lowering *l, stk_expr e, stk_dtype dtype);
stk_expr stk_bitcast(stk_lowering *l, stk_expr e, stk_dtype dtype); /* to one of the same size */
stk_expr stk_splat(stk_lowering *l, stk_dtype dtype, uint64_t bits, int64_t elements);

/* A constant with the type and size of `like`. */
stk_expr stk_number(stk_lowering *l, stk_expr like, double value);
bool stk_is_constant(stk_expr e, uint64_t bits);
static inline stk_expr stk_constant_or_null(stk_expr e) {
  return stk_expr_value(e)->kind == STK_CONSTANT ? e : NULL;
}

/* The type that sums of `dtype` are computed in. */
stk_dtype stk_widened(stk_dtype dtype);

/* The op of a region that only applies it to its two parameters, either way round; otherwise
 * STK_OP_COUNT. On bool it is MAXIMUM for any kind of `or` and MINIMUM for any kind of `and`. */
stk_opcode stk_combiner_of(const stk_region *region);

/* ---- complex.c ---- */

typedef struct {
  stk_expr re, im;
} stk_parts;

static inline bool stk_is_complex(stk_dtype dtype) {
  return stk_dtype_kind_of(dtype) == STK_KIND_COMPLEX;
}
stk_parts stk_parts_of(stk_lowering *l, stk_expr e);

/* What stk_apply, stk_compare and stk_convert try for complex numbers. */
stk_expr stk_apply_by_parts(stk_lowering *l, stk_opcode op, stk_expr a, stk_expr b, stk_expr c);
stk_expr stk_compare_by_parts(stk_lowering *l, stk_comparison comparison, stk_expr a, stk_expr b);
stk_expr stk_convert_by_parts(stk_lowering *l, stk_expr e, stk_dtype dtype);

/* ---- bodies.c, about the current reduction. A list has an expression for each result. ---- */

stk_expr *stk_body_operands(stk_lowering *l);
stk_expr *stk_initial_values(stk_lowering *l); /* each as large as its result */
stk_expr *stk_apply_body(stk_lowering *l, const stk_expr *a, const stk_expr *b);

/* These return the last result, and set the others themselves. */
stk_expr stk_set_results(stk_lowering *l, const stk_expr *results);
stk_expr stk_reduce_by_body(stk_lowering *l, const bool *reduced);
stk_expr stk_scan_by_body(stk_lowering *l, int axis);

/* ---- positions.c ---- */

/* Whether an STK_INDEX instruction can have this type. */
bool stk_holds_positions(stk_dtype dtype);

/* The instruction's value as a position or a constant; NULL if it is neither. */
stk_expr stk_apply_to_positions(stk_lowering *l, const stk_instr *instr, const stk_expr *operands);

/* ---- shapes.c ---- */

stk_expr stk_see(stk_lowering *l, stk_term term, const stk_view *view);

/* Axis i of the term becomes axis axes[i] of `shape`. */
stk_expr stk_broadcast(stk_lowering *l, stk_term term, const int64_t *axes, stk_shape shape);
stk_expr stk_filled(stk_lowering *l, stk_expr scalar, int64_t elements);

/* Axis i of the result is axis order[i] of the term. */
stk_term stk_transposed(stk_lowering *l, stk_term term, const int64_t *order);
stk_expr stk_iota(stk_lowering *l, stk_shape shape, int axis);

/* Adds edges, none negative, and lays the result out in memory in `order` (NULL for row-major). */
stk_term stk_pad_edges(stk_lowering *l, stk_term term, stk_expr scalar, const int64_t *low,
                       const int64_t *high, const int64_t *order);

/* The strides of a tensor whose axes lie in `order`, outermost first (NULL for row-major). */
void stk_strides_in_order(stk_shape shape, const int64_t *order, int64_t *strides);

/* Gives the shape a copy of its axes, and returns that for the caller to change. */
int64_t *stk_reshaped(stk_lowering *l, stk_shape *shape);

/* ---- materialise.c ---- */

void stk_emit(stk_lowering *l, stk_step step);

/* Writes `value` to where `target`, a load, would read. */
bool stk_store(stk_lowering *l, stk_expr value, stk_expr target);

/* As stk_store for each value, in one loop. The targets have one layout. */
bool stk_store_all(stk_lowering *l, const stk_expr *values, const stk_expr *targets, int count);

/* As stk_store, but unless `op` is STK_OP_COUNT it reduces over the axes along which the target
 * repeats. */
bool stk_write_into(stk_lowering *l, stk_opcode op, stk_expr value, stk_expr target);

/* The same for instruction `value` and a new buffer, which has the axes where `kept` is not 0, in
 * the order in which the loop can best walk them. */
stk_expr stk_write_anywhere(stk_lowering *l, stk_opcode op, stk_loop *loop, int value,
                            const int64_t *kept);

/* Joins a value and a target, whose load is left unused. A row-major buffer suits any axes. */
stk_loop *stk_join_target(stk_lowering *l, stk_expr value, stk_expr target, int numbers[2]);

/* The axes from outermost to innermost, as the inputs that span the loop lie in memory. */
void stk_memory_order(const stk_loop *loop, int *order);

uint64_t stk_identity(stk_opcode op, stk_dtype dtype);

/* The value in a new row-major buffer, which the caller may overwrite. */
stk_buffer *stk_copy(stk_lowering *l, stk_expr e);

/* The value in a row-major buffer, which it may be in already. */
stk_buffer *stk_dense(stk_lowering *l, stk_expr e);

/* The value without arithmetic left to do, laid out in whichever order is cheapest. */
stk_expr stk_computed(stk_lowering *l, stk_expr e);

/* For the current node's first operand, along one axis. It has no buffers yet. */
stk_lines_step *stk_new_lines(stk_lowering *l, int axis, int most_inputs);

/* ---- folds.c ---- */

/* Reduces the term over the axes whose flag is set. */
stk_expr stk_fold(stk_lowering *l, stk_opcode op, stk_term term, const bool *reduced);

/* As stk_store, but reduces with `op` over the axes along which the target repeats. */
bool stk_fold_into(stk_lowering *l, stk_opcode op, stk_expr value, stk_expr target);

/* ---- indexing.c. Both take over the step. ---- */

stk_expr stk_gather_boxes(stk_lowering *l, stk_boxes where, stk_expr table);

/* An op of STK_OP_COUNT replaces. */
stk_expr stk_scatter_boxes(stk_lowering *l, stk_boxes where, stk_opcode op, stk_expr table,
                           stk_expr updates);

/* ---- loans.c ---- */

stk_place stk_new_loan_place(stk_plan *plan);

/* The current dynamic slice or update, which is a run that starts `offset` into its table, without
 * a copy; NULL if it needs one. */
stk_expr stk_read_in_place(stk_lowering *l, stk_expr offset, int64_t elements);
stk_expr stk_write_in_place(stk_lowering *l, stk_expr offset, stk_expr update);

/* ---- turned.c ---- */

/* A flag for each state of the current while node, or NULL for none. */
const bool *stk_states_to_turn(const stk_lowering *l, int64_t *problems);

/* Moves a first axis of length `problems` to the end, or back. */
stk_expr stk_turn(stk_lowering *l, stk_expr e, int64_t problems);
stk_expr stk_turn_back(stk_lowering *l, stk_expr e, int64_t problems);

/* Whether a new tensor should be laid out as the turned states are; and that order, or NULL. */
bool stk_should_turn(const stk_lowering *l, stk_shape shape);
const int64_t *stk_turned_order(const stk_lowering *l, stk_shape shape);

/* Whether a term lies as the turned states do, or would if it were computed. */
bool stk_is_turned(const stk_lowering *l, stk_term term);

/* ---- calls.c and branches.c ---- */

/* For the current node. It has no buffers yet. */
stk_call_step *stk_new_call(stk_lowering *l);

/* A call's scratch memory starts with the addresses of its operands and results. */
int64_t stk_address_table_bytes(const stk_call_step *call);

/* The parameter that some branch of a case returns, whole or updated in part, as that result; or
 * -1. */
int stk_source_in_branches(const stk_node *node, int result);

/* ---- stacks.c, about the current while node ---- */

/* `stacks` has the buffer of each state that the loop overwrites, and NULL for the rest. Sets
 * `derived` for those that follow from others, and returns a body that leaves them out. */
const stk_region *stk_derive_stacks(stk_lowering *l, stk_buffer *const *stacks, stk_expr *derived);

/* An invariant state as cheap arithmetic on others, in the form of a signature's `known`; or NULL.
 */
stk_expr stk_from_other_states(stk_lowering *l, int state);

/* ---- trip_count.c, about the current while node ---- */

bool stk_state_is_invariant(const stk_node *loop, int state);

typedef struct {
  int state;     /* the number of the state that counts */
  int64_t trips; /* negative if not known */
} stk_loop_counter;

stk_loop_counter stk_find_counter(const stk_lowering *l);

/* Whether the loop writes all of a state and reads none, as a scan does with its outputs. */
bool stk_loop_overwrites(const stk_lowering *l, const stk_loop_counter *counter, int state);

/* ---- reductions.c ---- */

/* Combines totals that began at the op's identity with the scalar that they should begin at. */
stk_expr stk_with_initial_value(stk_lowering *l, stk_opcode op, stk_expr totals, stk_expr initial);

/* ---- linear_sums.c ---- */

/* The current node's sum, taken term by term if that saves a pass over its operand; else NULL. */
stk_expr stk_sum_by_terms(stk_lowering *l, const bool *reduced);

/* ---- product.c ---- */

typedef struct {
  stk_axis_role role;
  int64_t size;
  int64_t strides[3]; /* by STK_LHS, STK_RHS, STK_OUT */
} stk_product_axis;

typedef struct {
  stk_buffer *buffers[3];
  int64_t offsets[3];
  bool rounds[2]; /* the operand is float32 in memory, and counts as converted to bfloat16 */
  int rank;
  stk_product_axis axes[3 * STK_MAX_RANK];
} stk_product_sum;

/* The type in which to compute the current node's products; STK_DTYPE_COUNT if there is none. */
stk_dtype stk_product_dtype(const stk_lowering *l);

/* Whether a product with so many columns would leave most of a vector empty. */
bool stk_columns_are_few(const stk_lowering *l, stk_dtype dtype, int64_t cols);
bool stk_emit_product(stk_lowering *l, const stk_product_sum *sum);

/* ---- operands.c, about a product's ---- */

/* The operand of sums of `dtype` in a narrower type, if it has one that some kernel can read. */
stk_expr stk_readable(stk_lowering *l, stk_expr e, stk_dtype dtype);

/* Puts an operand in memory, and gives its buffer and offset to `sum` and a stride for each axis.
 */
bool stk_product_operand(stk_lowering *l, stk_term term, stk_product_sum *sum, int operand,
                         int64_t *strides);

/* What was loaded from the operand's buffer, in the type of the sums. */
stk_expr stk_as_summed(stk_lowering *l, const stk_product_sum *sum, int operand, stk_expr loaded);

/* Gives a step that has its form the kernels for its operands, and widens those that none reads. */
void stk_choose_product_kernels(stk_lowering *l, const stk_product_sum *sum, stk_product_step *p);

/* ---- convolution.c ---- */

/* As stk_product_operand, in the type of the sums and, unless it is negative, with `innermost`
 * adjacent. */
bool stk_place_conv_operand(stk_lowering *l, int side, int64_t innermost, stk_product_sum *sum,
                            int64_t *strides);

#endif
