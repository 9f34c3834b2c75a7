/* The ways in which an expression becomes a loop that writes to memory. */
#include <math.h>
#include <stdlib.h>

#include "compiler/lower/lowering.h"

void stk_emit(stk_lowering *l, stk_step step) {
  stk_step *kept = stk_arena_copy(l->arena, &step, 1, sizeof step);
  kept->node = l->node;
  stk_describe_step(l->draft, kept);
  STK_PUSH(l->arena, l->draft->steps, kept);
}

uint64_t stk_identity(stk_opcode op, stk_dtype dtype) {
  if (stk_dtype_kind_of(dtype) == STK_KIND_FLOAT) {
    double wide = op == STK_OP_ADD        ? 0
                  : op == STK_OP_MULTIPLY ? 1
                  : op == STK_OP_MAXIMUM  ? -INFINITY
                                          : INFINITY;
    uint64_t bits = stk_f32_bits((float)wide);
    if (dtype == STK_F64) memcpy(&bits, &wide, sizeof bits);
    return bits;
  }
  if (op != STK_OP_AND && op != STK_OP_MINIMUM && op != STK_OP_MAXIMUM)
    return op == STK_OP_MULTIPLY;
  uint64_t ones = UINT64_MAX >> (64 - stk_dtype_bits(dtype));
  if (op == STK_OP_AND) return ones;
  uint64_t highest = stk_dtype_kind_of(dtype) == STK_KIND_SIGNED ? ones >> 1 : ones;
  return op == STK_OP_MINIMUM ? highest : ones & ~highest;
}

void stk_memory_order(const stk_loop *loop, int *order) {
  const int64_t *guide = NULL;
  for (int d = 0; d < loop->rank; d++) order[d] = d;
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    if (instr->kind != STK_LOAD ||
        stk_access_elements(loop, &instr->access) < stk_loop_elements(loop))
      continue;
    const int64_t *strides = instr->access.strides;
    bool in_order = true;
    for (int d = 1; d < loop->rank; d++) in_order &= llabs(strides[d - 1]) > llabs(strides[d]);
    if (in_order) return;
    if (!guide) guide = strides;
  }
  for (int d = 1; guide && d < loop->rank; d++) {
    /* Windows overlap, so strides can tie; the longer axis then goes inside. */
    for (int at = d; at > 0; at--) {
      int outer = order[at - 1], inner = order[at];
      int64_t gap = llabs(guide[outer]) - llabs(guide[inner]);
      if (gap > 0 || (gap == 0 && loop->dims[outer] <= loop->dims[inner])) break;
      order[at - 1] = inner;
      order[at] = outer;
    }
  }
}

/* An op of STK_OP_COUNT stores. */
static stk_instr write_of(const stk_lowering *l, stk_opcode op, stk_dtype dtype, int value,
                          stk_access target) {
  stk_instr write = {STK_STORE, dtype, .arg_count = 1, .args = {value}, .access = target};
  if (op != STK_OP_COUNT) {
    write.kind = STK_FOLD;
    write.op = op;
    write.kernel = l->kernels->map[op][dtype];
    write.bits = stk_identity(op, dtype);
  }
  return write;
}

static void emit_loop(stk_lowering *l, stk_loop *loop) {
  stk_step *step = stk_new_loop_step(l->draft, loop, l->node);
  STK_PUSH(l->arena, l->draft->steps, step);
}

stk_loop *stk_join_target(stk_lowering *l, stk_expr value, stk_expr target, int numbers[2]) {
  if (!value || !target) return NULL;
  stk_loop *loop = stk_loop_join(l->arena, (stk_expr[]){value, target}, 2, numbers);
  if (loop) return loop;
  value = stk_expr_buffer(l->arena, stk_copy(l, value));
  return stk_loop_join(l->arena, (stk_expr[]){value, target}, 2, numbers);
}

static void sort_by_target(const stk_loop *loop, const int64_t *strides, int *order) {
  for (int d = 0; d < loop->rank; d++) {
    int at = d;
    for (; at > 0 && strides[order[at - 1]] < strides[d]; at--) order[at] = order[at - 1];
    order[at] = d;
  }
}

bool stk_write_into(stk_lowering *l, stk_opcode op, stk_expr value, stk_expr target) {
  int numbers[2];
  stk_loop *loop = stk_join_target(l, value, target, numbers);
  if (!loop) return false;
  stk_instr write =
      write_of(l, op, stk_expr_dtype(target), numbers[0], loop->instrs.items[numbers[1]].access);
  int order[STK_LOOP_RANK];
  if (write.kind == STK_FOLD)
    stk_memory_order(loop, order);
  else
    sort_by_target(loop, write.access.strides, order);
  STK_PUSH(l->arena, loop->instrs, write);
  stk_loop_permute(loop, order);
  emit_loop(l, loop);
  return true;
}

bool stk_store(stk_lowering *l, stk_expr value, stk_expr target) {
  return stk_write_into(l, STK_OP_COUNT, value, target);
}

bool stk_store_all(stk_lowering *l, const stk_expr *values, const stk_expr *targets, int count) {
  stk_expr *all = STK_NEW(l->arena, stk_expr, 2 * count);
  int *numbers = STK_NEW(l->arena, int, 2 * count);
  for (int i = 0; i < count; i++) {
    all[i] = values[i];
    all[count + i] = targets[i];
  }
  stk_loop *loop = stk_loop_join(l->arena, all, 2 * count, numbers);
  if (!loop) return false;
  for (int i = 0; i < count; i++) {
    const stk_instr target = loop->instrs.items[numbers[count + i]];
    STK_PUSH(l->arena, loop->instrs,
             write_of(l, STK_OP_COUNT, target.dtype, numbers[i], target.access));
  }
  emit_loop(l, loop);
  return true;
}

stk_expr stk_write_anywhere(stk_lowering *l, stk_opcode op, stk_loop *loop, int value,
                            const int64_t *kept) {
  int order[STK_LOOP_RANK] = {0};
  stk_memory_order(loop, order);
  const int64_t *turned = stk_turned_order(l, (stk_shape){.rank = loop->rank, .dims = loop->dims});
  for (int d = 0; turned && kept[0] && d < loop->rank; d++) order[d] = (int)turned[d];
  stk_access target = {0};
  int64_t dims[STK_LOOP_RANK];
  int64_t elements = 1;
  for (int at = loop->rank - 1; at >= 0; at--) {
    int d = order[at];
    dims[d] = kept[d] ? loop->dims[d] : 1;
    target.strides[d] = kept[d] ? elements : 0;
    elements *= dims[d];
  }
  stk_dtype dtype = loop->instrs.items[value].dtype;
  target.buffer = stk_new_buffer(l->draft, dtype, elements);
  stk_expr written = stk_expr_strided(l->arena, target.buffer, 0, loop->rank, dims, target.strides);
  STK_PUSH(l->arena, loop->instrs, write_of(l, op, dtype, value, target));
  stk_loop_permute(loop, order);
  emit_loop(l, loop);
  return written;
}

stk_buffer *stk_copy(stk_lowering *l, stk_expr e) {
  if (!e) return NULL;
  stk_buffer *buffer = stk_new_buffer(l->draft, stk_expr_dtype(e), stk_loop_elements(e));
  if (stk_buffer_bytes(buffer) > 0) stk_store(l, e, stk_expr_buffer(l->arena, buffer));
  return buffer;
}

stk_buffer *stk_dense(stk_lowering *l, stk_expr e) {
  stk_buffer *buffer = e ? stk_expr_as_buffer(e) : NULL;
  return buffer ? buffer : stk_copy(l, e);
}

stk_expr stk_computed(stk_lowering *l, stk_expr e) {
  if (!e || stk_expr_value(e)->kind != STK_APPLY) return e;
  int value = 0;
  stk_loop *loop = stk_loop_join(l->arena, &e, 1, &value);
  return stk_write_anywhere(l, STK_OP_COUNT, loop, value, e->dims);
}

stk_lines_step *stk_new_lines(stk_lowering *l, int axis, int most_inputs) {
  stk_shape shape = l->node->operands[0]->shape;
  stk_lines_step *s = STK_NEW(l->arena, stk_lines_step, 1);
  *s = (stk_lines_step){.inputs = STK_NEW(l->arena, stk_buffer *, most_inputs),
                        .outputs = STK_NEW(l->arena, stk_buffer *, l->node->result_count),
                        .output_count = l->node->result_count,
                        .outer = stk_product(shape.dims, axis),
                        .length = shape.dims[axis],
                        .inner = stk_product(shape.dims + axis + 1, shape.rank - axis - 1)};
  return s;
}
