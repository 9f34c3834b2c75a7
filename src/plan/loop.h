/* Building and reshaping fused loops.
 *
 * An expression is a loop without stores that stands for a tensor not yet computed. Its axes are
 * any factorisation of the tensor's size, in row-major order and none of length 1, so a reshape
 * changes nothing. Expressions are immutable; the functions that return one give NULL when the
 * result has no such form, or when they were given NULL. */
#ifndef STK_PLAN_LOOP_H
#define STK_PLAN_LOOP_H

#include "plan/plan.h"

typedef const stk_loop *stk_expr;

static inline const stk_instr *stk_expr_value(stk_expr e) { return &e->instrs.items[e->result]; }
static inline stk_dtype stk_expr_dtype(stk_expr e) { return stk_expr_value(e)->dtype; }
static inline int64_t stk_loop_elements(const stk_loop *e) { return stk_product(e->dims, e->rank); }
static inline bool stk_instr_writes(const stk_instr *instr) {
  return instr->kind == STK_STORE || instr->kind == STK_FOLD;
}

/* `elements` of what an instruction without arguments gives, with a stride of 1 if it has one. */
stk_expr stk_expr_flat(stk_arena *arena, stk_instr leaf, int64_t elements);
stk_expr stk_expr_buffer(stk_arena *arena, stk_buffer *buffer);
stk_expr stk_expr_strided(stk_arena *arena, stk_buffer *buffer, int64_t offset, int rank,
                          const int64_t *dims, const int64_t *strides);

/* An operand of the op that gives the expression its value. */
stk_expr stk_expr_argument(stk_arena *arena, stk_expr e, int which);

/* The buffer, if the expression is all of one buffer in order. */
stk_buffer *stk_expr_as_buffer(stk_expr e);

/* Whether each of its loads is all of one buffer in order, and it has no index. */
bool stk_expr_is_flat(stk_expr e);

/* The access, with a stride for each axis of `shape`, if the expression is only a load. */
bool stk_expr_as_strided(stk_arena *arena, stk_expr e, stk_shape shape, int64_t *strides);

/* A tensor whose axes each walk an axis of another: a transpose, broadcast, slice or window. */
typedef struct {
  int rank;
  struct {
    int64_t size, step; /* a step of 0 repeats */
    int axis;
  } dims[2 * STK_MAX_RANK];
  int64_t starts[STK_MAX_RANK]; /* for each axis of the source */
} stk_view;

void stk_view_add(stk_view *view, int64_t size, int axis, int64_t step);
stk_expr stk_expr_view(stk_arena *arena, stk_expr e, stk_shape shape, const stk_view *view);

/* One loop with the instructions of all, each computed once. `results` gets their values. */
stk_loop *stk_loop_join(stk_arena *arena, const stk_expr *loops, int count, int *results);

/* Appends an instruction unless the loop has it already, and returns its number. A load of what
 * the loop has stored at the same index is the stored value. */
int stk_loop_add(stk_arena *arena, stk_loop *loop, stk_instr instr);

/* Drops the instructions that no write needs. */
void stk_loop_drop_unused(stk_arena *arena, stk_loop *loop);

/* Joins neighbouring axes that every access walks as one, and drops those of length 1. */
void stk_loop_collapse(stk_loop *loop);

/* Axis d becomes the former axis order[d]. */
void stk_loop_permute(stk_loop *loop, const int *order);

bool stk_access_equal(const stk_access *a, const stk_access *b, int rank);

/* The least and the greatest position that an access reaches. */
typedef struct {
  int64_t lowest, highest;
} stk_span;

/* Adds what the access covers along all its axes but `skipped`. */
static inline void stk_widen_span(stk_span *s, int rank, const int64_t *dims,
                                  const int64_t *strides, int skipped) {
  for (int d = 0; d < rank; d++)
    if (d != skipped) *(strides[d] < 0 ? &s->lowest : &s->highest) += (dims[d] - 1) * strides[d];
}

/* How many different elements an access reaches. */
int64_t stk_access_elements(const stk_loop *loop, const stk_access *access);

static inline bool stk_is_subnormal(stk_dtype dtype, uint64_t bits) {
  if (dtype == STK_F32) return (uint32_t)bits << 1 && !(bits >> 23 & 0xff);
  return dtype == STK_F64 && bits << 1 && !(bits >> 52 & 0x7ff);
}

/* The rough cycles that an instruction takes for a vector of elements. */
enum { STK_ONE_AT_A_TIME = 200 };
int stk_instr_cost(const stk_instr *instr);

#endif
