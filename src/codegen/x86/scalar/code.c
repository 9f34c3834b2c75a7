#include "codegen/x86/scalar/code.h"

static scalar *bucket_of(scalar_code *c, const scalar_op *op) {
  uint64_t hash = op->bits + (uint64_t)op->opcode + ((uint64_t)op->kind << 24);
  for (int i = 0; i < 4; i++) hash = (hash + (uint64_t)op->args[i]) * UINT64_C(0x9e3779b97f4a7c15);
  return &c->buckets[(hash >> 48) % SCALAR_BUCKETS];
}

static bool same_op(const scalar_op *x, const scalar_op *y) {
  return x->kind == y->kind && x->opcode == y->opcode && x->size == y->size &&
         x->dtype == y->dtype && x->immediate == y->immediate && x->bits == y->bits &&
         x->real == y->real && memcmp(x->args, y->args, sizeof x->args) == 0;
}

scalar scalar_add(scalar_code *c, scalar_op op) {
  if (c->ops.count == 0) STK_PUSH(c->arena, c->ops, (scalar_op){.kind = SCALAR_CONSTANT});
  /* Only a constant has one value; an operation that names no range may have any. */
  if (op.kind != SCALAR_CONSTANT && op.range.lowest == op.range.highest)
    op.range = scalar_range_of_type(STK_I64);
  if (op.kind < SCALAR_STACK) {
    scalar *bucket = bucket_of(c, &op);
    for (scalar v = *bucket; v; v = scalar_at(c, v)->same_hash)
      if (same_op(scalar_at(c, v), &op) && !scalar_at(c, v)->hidden) return v;
    op.same_hash = *bucket;
    *bucket = c->ops.count;
  }
  c->failed |= !x86_fits(op.offset);
  STK_PUSH(c->arena, c->ops, op);
  return c->ops.count - 1;
}

scalar scalar_number(scalar_code *c, int64_t value) {
  return scalar_add(c,
                    (scalar_op){SCALAR_CONSTANT, .bits = (uint64_t)value, .range = {value, value}});
}

scalar scalar_constant(scalar_code *c, stk_dtype dtype, uint64_t bits) {
  if (dtype == STK_F32) bits = bits << 32 | (uint32_t)bits;
  if (scalar_is_real(dtype))
    return scalar_add(c, (scalar_op){SCALAR_CONSTANT, .bits = bits, .real = true});
  int spare = 64 - 8 * (int)stk_dtype_size(dtype);
  bool has_sign = stk_dtype_kind_of(dtype) == STK_KIND_SIGNED;
  return scalar_number(
      c, has_sign ? (int64_t)(bits << spare) >> spare : (int64_t)(bits << spare >> spare));
}

void scalar_truncate(scalar_code *c, scalar first) {
  for (; c->ops.count > first; c->ops.count--) {
    const scalar_op *op = scalar_at(c, c->ops.count - 1);
    if (op->kind < SCALAR_STACK) *bucket_of(c, op) = op->same_hash;
  }
}

void scalar_hide(scalar_code *c, scalar first) {
  for (scalar v = first; v < c->ops.count; v++) scalar_at(c, v)->hidden = !scalar_is_constant(c, v);
}

scalar_range scalar_range_of_type(stk_dtype dtype) {
  int bits = dtype == STK_BOOL ? 1 : 8 * (int)stk_dtype_size(dtype);
  if (bits == 64) return (scalar_range){INT64_MIN, INT64_MAX};
  int64_t count = INT64_C(1) << bits;
  int64_t lowest = stk_dtype_kind_of(dtype) == STK_KIND_SIGNED ? -count / 2 : 0;
  return (scalar_range){lowest, lowest + count - 1};
}

scalar scalar_load(scalar_code *c, stk_dtype dtype, scalar base, int64_t offset) {
  return scalar_add(
      c, (scalar_op){SCALAR_LOAD, .dtype = dtype, .args = {base}, .offset = offset,
                     .real = scalar_is_real(dtype), .range = scalar_range_of_type(dtype)});
}

void scalar_store(scalar_code *c, stk_dtype dtype, scalar base, int64_t offset, scalar value) {
  scalar_add(c, (scalar_op){SCALAR_STORE, .dtype = dtype, .args = {base, value}, .offset = offset});
}

int scalar_new_label(scalar_code *c) {
  STK_PUSH(c->arena, c->labels, 0);
  return c->labels.count - 1;
}

void scalar_place_label(scalar_code *c, int label) {
  c->labels.items[label] = scalar_add(c, (scalar_op){SCALAR_LABEL, .label = label});
}

scalar scalar_param(scalar_code *c, stk_dtype dtype) {
  return scalar_add(c, (scalar_op){SCALAR_PARAM, .real = scalar_is_real(dtype),
                                   .range = scalar_range_of_type(dtype)});
}

void scalar_move(scalar_code *c, int label, int param, scalar value) {
  scalar_add(c, (scalar_op){SCALAR_MOVE, .label = label, .args = {value}, .immediate = param});
}

void scalar_jump(scalar_code *c, int label) {
  scalar_add(c, (scalar_op){SCALAR_JUMP, .label = label});
}
