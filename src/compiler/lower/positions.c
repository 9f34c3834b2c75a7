/* Arithmetic on iotas stays a position, which costs nothing, for as long as it is linear and small.
 * Random number generators count their elements so, in 64 bits, and then fit into 32. */
#include "compiler/lower/lowering.h"

static bool is_position(stk_expr e) { return e && stk_expr_value(e)->kind == STK_INDEX; }

bool stk_holds_positions(stk_dtype dtype) {
  return dtype == STK_I32 || dtype == STK_U32 || dtype == STK_I64 || dtype == STK_U64;
}

/* Whether every position lies in [0, 2^31), where all those types agree. */
static bool is_small(const stk_loop *loop, const stk_access *access) {
  double lowest = (double)access->offset, highest = lowest;
  for (int d = 0; d < loop->rank; d++)
    *(access->strides[d] < 0 ? &lowest : &highest) +=
        (double)access->strides[d] * (double)(loop->dims[d] - 1);
  return lowest >= 0 && highest <= INT32_MAX;
}

static bool is_small_position(stk_expr e) {
  return is_position(e) && is_small(e, &stk_expr_value(e)->access);
}

static stk_expr position_at(stk_lowering *l, const stk_loop *axes, stk_dtype dtype,
                            stk_access access) {
  if (!is_small(axes, &access)) return NULL;
  stk_loop *loop = stk_arena_copy(l->arena, axes, 1, sizeof *axes);
  loop->instrs.count = loop->instrs.capacity = 0;
  loop->result = stk_loop_add(l->arena, loop, (stk_instr){STK_INDEX, dtype, .access = access});
  stk_loop_collapse(loop);
  return loop;
}

static stk_expr sum_of_positions(stk_lowering *l, stk_dtype dtype, const stk_expr *operands) {
  int terms[2];
  const stk_loop *both = stk_loop_join(l->arena, operands, 2, terms);
  if (!both) return NULL;
  stk_access sum = both->instrs.items[terms[0]].access;
  const stk_access *other = &both->instrs.items[terms[1]].access;
  sum.offset += other->offset;
  for (int d = 0; d < both->rank; d++) sum.strides[d] += other->strides[d];
  return position_at(l, both, dtype, sum);
}

stk_expr stk_apply_to_positions(stk_lowering *l, const stk_instr *instr, const stk_expr *operands) {
  bool commutes = instr->op == STK_OP_ADD || instr->op == STK_OP_MULTIPLY;
  int side = commutes && !is_position(operands[0]);
  stk_expr x = operands[side];
  if (!stk_holds_positions(instr->dtype) || !is_small_position(x)) return NULL;
  stk_access access = stk_expr_value(x)->access;
  if (instr->op == STK_OP_CONVERT) return position_at(l, x, instr->dtype, access);
  if (instr->arg_count != 2) return NULL;
  if (instr->op == STK_OP_ADD && is_small_position(operands[!side]))
    return sum_of_positions(l, instr->dtype, operands);
  const stk_instr *constant = stk_expr_value(operands[!side]);
  if (constant->kind != STK_CONSTANT || constant->bits > INT32_MAX) return NULL;
  int64_t number = (int64_t)constant->bits;
  if (instr->op == STK_OP_SHIFT_RIGHT_LOGICAL && number >= 31)
    return stk_splat(l, instr->dtype, 0, stk_loop_elements(x));
  if (!commutes) return NULL;
  access.offset = instr->op == STK_OP_ADD ? access.offset + number : access.offset * number;
  for (int d = 0; instr->op == STK_OP_MULTIPLY && d < x->rank; d++) access.strides[d] *= number;
  return position_at(l, x, instr->dtype, access);
}
