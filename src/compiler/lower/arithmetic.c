/* Elementwise ops, as instructions appended to their operands' expressions. */
#include "compiler/lower/lowering.h"

stk_expr stk_splat(stk_lowering *l, stk_dtype dtype, uint64_t bits, int64_t elements) {
  return stk_expr_flat(l->arena, (stk_instr){STK_CONSTANT, dtype, .bits = bits}, elements);
}

bool stk_is_constant(stk_expr e, uint64_t bits) {
  return e && stk_expr_value(e)->kind == STK_CONSTANT && stk_expr_value(e)->bits == bits;
}

/* The kernels of costly ops count on subnormals being read as zero, as they are in a run. */
static stk_expr fold_constants(stk_lowering *l, const stk_instr *instr, const stk_expr *operands) {
  _Alignas(8) unsigned char elements[4][8] = {{0}};
  if (stk_dtype_size(instr->dtype) > sizeof elements[0]) return NULL;
  for (int i = 0; i < instr->arg_count; i++) {
    if (stk_expr_value(operands[i])->kind != STK_CONSTANT) return NULL;
    memcpy(elements[i], &stk_expr_value(operands[i])->bits, sizeof elements[i]);
    if (stk_is_subnormal(stk_expr_dtype(operands[i]), stk_expr_value(operands[i])->bits) &&
        stk_instr_cost(instr) > 1)
      return NULL;
  }
  instr->kernel(1, elements[0], elements[1], elements[2], elements[3]);
  uint64_t bits = 0;
  memcpy(&bits, elements[3], sizeof bits);
  return stk_splat(l, instr->dtype, bits, stk_loop_elements(operands[0]));
}

/* The second operand with which an op on `dtype` changes nothing. */
static bool has_neutral(const stk_instr *instr, stk_dtype dtype, uint64_t *neutral) {
  if (stk_is_complex(dtype)) return false;
  switch (instr->op) {
    case STK_OP_MULTIPLY:
    case STK_OP_DIVIDE: *neutral = stk_identity(STK_OP_MULTIPLY, dtype); return true;
    case STK_OP_AND: *neutral = true; return dtype == STK_BOOL;
    case STK_OP_COMPARE: return dtype == STK_BOOL && instr->comparison == STK_NE;
    case STK_OP_ADD: return stk_dtype_kind_of(dtype) != STK_KIND_FLOAT; /* -0 + 0 is 0 */
    default: return instr->op == STK_OP_SUBTRACT || instr->op == STK_OP_OR;
  }
}

/* The operand that the instruction passes on unchanged, if there is one. */
static stk_expr pass_through(const stk_instr *instr, const stk_expr *operands) {
  stk_opcode op = instr->op;
  if (op == STK_OP_SELECT && stk_expr_value(operands[0])->kind == STK_CONSTANT)
    return operands[stk_is_constant(operands[0], 0) ? 2 : 1];
  uint64_t neutral = 0;
  if (!has_neutral(instr, stk_expr_dtype(operands[0]), &neutral)) return NULL;
  if (stk_is_constant(operands[1], neutral)) return operands[0];
  bool commutes = op != STK_OP_DIVIDE && op != STK_OP_SUBTRACT;
  return commutes && stk_is_constant(operands[0], neutral) ? operands[1] : NULL;
}

static stk_expr append(stk_lowering *l, stk_instr instr, stk_expr *operands) {
  instr.kind = STK_APPLY;
  if (!instr.kernel) return NULL;
  stk_expr simpler = fold_constants(l, &instr, operands);
  if (!simpler) simpler = pass_through(&instr, operands);
  if (!simpler) simpler = stk_apply_to_positions(l, &instr, operands);
  if (simpler) return simpler;
  stk_loop *loop = NULL;
  /* Operands whose axes cannot be matched are made row-major, which matches anything. */
  for (int i = instr.arg_count - 1;
       !(loop = stk_loop_join(l->arena, operands, instr.arg_count, instr.args)); i--)
    operands[i] = stk_expr_buffer(l->arena, stk_dense(l, operands[i]));
  loop->result = stk_loop_add(l->arena, loop, instr);
  return loop;
}

static bool is_half(stk_dtype dtype) { return dtype == STK_F16 || dtype == STK_BF16; }

stk_dtype stk_widened(stk_dtype dtype) {
  if (is_half(dtype)) return STK_F32;
  bool narrow = dtype == STK_I8 || dtype == STK_I16 || dtype == STK_U8 || dtype == STK_U16;
  return narrow ? STK_I32 : dtype;
}

stk_expr stk_convert(stk_lowering *l, stk_expr e, stk_dtype dtype) {
  if (!e || stk_expr_dtype(e) == dtype) return e;
  stk_dtype from = stk_expr_dtype(e);
  if (stk_is_complex(from) || stk_is_complex(dtype)) return stk_convert_by_parts(l, e, dtype);
  stk_map_kernel kernel = l->kernels->convert[from][dtype];
  /* From float64 that rounds twice, as XLA:CPU does. */
  if (!kernel && from != STK_F32 && dtype != STK_F32 && (is_half(from) || is_half(dtype)))
    return stk_convert(l, stk_convert(l, e, STK_F32), dtype);
  return append(
      l, (stk_instr){.dtype = dtype, .op = STK_OP_CONVERT, .arg_count = 1, .kernel = kernel}, &e);
}

stk_expr stk_number(stk_lowering *l, stk_expr like, double value) {
  if (!like) return NULL;
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return stk_convert(l, stk_splat(l, STK_F64, bits, stk_loop_elements(like)), stk_expr_dtype(like));
}

stk_expr stk_compare(stk_lowering *l, stk_comparison comparison, stk_expr a, stk_expr b) {
  if (!a || !b) return NULL;
  if (comparison == STK_GT) return stk_compare(l, STK_LT, b, a);
  if (comparison == STK_GE) return stk_compare(l, STK_LE, b, a);
  if (stk_is_complex(stk_expr_dtype(a))) return stk_compare_by_parts(l, comparison, a, b);
  if (is_half(stk_expr_dtype(a)))
    return stk_compare(l, comparison, stk_convert(l, a, STK_F32), stk_convert(l, b, STK_F32));
  stk_instr instr = {.dtype = STK_BOOL,
                     .op = STK_OP_COMPARE,
                     .comparison = comparison,
                     .arg_count = 2,
                     .kernel = l->kernels->compare[comparison][stk_expr_dtype(a)]};
  return append(l, instr, (stk_expr[]){a, b});
}

stk_expr stk_apply(stk_lowering *l, stk_opcode op, stk_expr a, stk_expr b, stk_expr c) {
  stk_expr operands[] = {a, b, c};
  int count = stk_ops[op].arity == 3 ? 3 : stk_ops[op].arity == 2 ? 2 : 1;
  if (!a || (count > 1 && !b) || (count > 2 && !c)) return NULL;
  stk_dtype dtype = stk_expr_dtype(operands[count - 1]);
  stk_expr by_parts = stk_is_complex(dtype) ? stk_apply_by_parts(l, op, a, b, c) : NULL;
  if (by_parts) return by_parts;
  stk_dtype result = op == STK_OP_IS_FINITE ? STK_BOOL
                     : op == STK_OP_COMPLEX ? stk_complex_dtype(dtype)
                     : op == STK_OP_ABS || op == STK_OP_REAL || op == STK_OP_IMAG
                         ? stk_real_dtype(dtype)
                         : dtype;
  stk_map_kernel kernel = l->kernels->map[op][dtype];
  if (!kernel && is_half(dtype)) {
    stk_expr wide = stk_apply(l, op, stk_convert(l, a, STK_F32), stk_convert(l, b, STK_F32), NULL);
    return stk_convert(l, wide, result);
  }
  return append(l, (stk_instr){.dtype = result, .op = op, .arg_count = count, .kernel = kernel},
                operands);
}

/* One over a divisor that is a constant or a broadcast, which takes fewer divisions; else NULL. */
static stk_expr reciprocal_of_repeated(stk_lowering *l, const stk_value *divisor) {
  stk_expr e = l->values[divisor->id].expr;
  if (stk_expr_value(e)->kind == STK_CONSTANT)
    return stk_apply(l, STK_OP_DIVIDE, stk_number(l, e, 1), e, NULL);
  const stk_node *node = divisor->node;
  if (!node || node->op != STK_OP_BROADCAST_IN_DIM) return NULL;
  stk_term few = {l->values[node->operands[0]->id].expr, node->operands[0]->shape};
  few.expr = stk_apply(l, STK_OP_DIVIDE, stk_number(l, few.expr, 1), few.expr, NULL);
  return stk_broadcast(l, few, stk_node_ints(node, STK_ATTR_BROADCAST_DIMENSIONS).items,
                       divisor->shape);
}

stk_expr stk_bitcast(stk_lowering *l, stk_expr e, stk_dtype dtype) {
  const stk_map_kernel *kernels = l->kernels->map[STK_OP_BITCAST_CONVERT];
  if (!e || stk_dtype_bits(dtype) != stk_dtype_bits(stk_expr_dtype(e)) ||
      !kernels[stk_expr_dtype(e)])
    return NULL;
  stk_instr instr = {
      .dtype = dtype, .op = STK_OP_BITCAST_CONVERT, .arg_count = 1, .kernel = kernels[dtype]};
  return append(l, instr, &e);
}

/* Integers that compare as the floats do in the total order. */
static stk_expr in_total_order(stk_lowering *l, stk_expr e) {
  if (!e) return NULL;
  stk_dtype from = stk_expr_dtype(e);
  if (from != STK_F32 && from != STK_F64 && !is_half(from)) return NULL;
  stk_dtype dtype = from == STK_F32 ? STK_I32 : from == STK_F64 ? STK_I64 : STK_I16;
  stk_expr bits = stk_bitcast(l, e, dtype);
  stk_expr magnitude =
      stk_splat(l, dtype, stk_identity(STK_OP_MINIMUM, dtype), stk_loop_elements(e));
  return stk_apply(l, STK_OP_SELECT, stk_compare(l, STK_LT, bits, stk_number(l, bits, 0)),
                   stk_apply(l, STK_OP_XOR, bits, magnitude, NULL), bits);
}

stk_expr stk_lower_elementwise(stk_lowering *l) {
  const stk_node *node = l->node;
  stk_expr x[3] = {NULL, NULL, NULL};
  for (int i = 0; i < node->operand_count; i++) x[i] = stk_operand(l, i).expr;
  switch (node->op) {
    case STK_OP_CONVERT: return stk_convert(l, x[0], node->results[0].shape.dtype);
    case STK_OP_COMPARE:
      if (stk_node_int(node, STK_ATTR_COMPARE_TYPE) == STK_COMPARE_TOTAL_ORDER)
        for (int i = 0; i < 2; i++) x[i] = in_total_order(l, x[i]);
      return stk_compare(l, (stk_comparison)stk_node_int(node, STK_ATTR_COMPARISON_DIRECTION), x[0],
                         x[1]);
    case STK_OP_REDUCE_PRECISION: return stk_lower_reduce_precision(l);
    case STK_OP_CLAMP:
      return stk_apply(l, STK_OP_MINIMUM, stk_apply(l, STK_OP_MAXIMUM, x[1], x[0], NULL), x[2],
                       NULL);
    case STK_OP_DIVIDE: {
      bool allowed = stk_compiler_option(l->draft->compiler, STK_OPTION_FAST_MATH) &&
                     stk_dtype_kind_of(node->results[0].shape.dtype) == STK_KIND_FLOAT;
      stk_expr reciprocal = allowed ? reciprocal_of_repeated(l, node->operands[1]) : NULL;
      if (reciprocal) return stk_apply(l, STK_OP_MULTIPLY, x[0], reciprocal, NULL);
      break;
    }
    case STK_OP_REMAINDER: { /* floor division has both this and the quotient, which they share */
      stk_dtype_kind kind = stk_dtype_kind_of(node->results[0].shape.dtype);
      if (kind == STK_KIND_FLOAT || !x[1] || stk_constant_or_null(x[1]) ||
          stk_loop_elements(x[1]) == 1)
        break;
      stk_expr quotient = stk_apply(l, STK_OP_DIVIDE, x[0], x[1], NULL);
      stk_expr whole = stk_apply(l, STK_OP_MULTIPLY, quotient, x[1], NULL);
      stk_expr rest = stk_apply(l, STK_OP_SUBTRACT, x[0], whole, NULL);
      if (rest) return rest;
      break;
    }
    case STK_OP_POWER:
      if (node->results[0].shape.dtype == STK_F32 && stk_is_constant(x[1], stk_f32_bits(2)))
        return stk_apply(l, STK_OP_MULTIPLY, x[0], x[0], NULL);
      break;
    default: break;
  }
  return stk_apply(l, node->op, x[0], x[1], x[2]);
}

stk_opcode stk_combiner_of(const stk_region *region) {
  if (region->nodes.count != 1 || region->params.count != 2) return STK_OP_COUNT;
  const stk_node *node = region->nodes.items[0];
  if (node->operand_count != 2 || node->operands[0] == node->operands[1] ||
      region->results.items[0] != &node->results[0])
    return STK_OP_COUNT;
  bool on_bool = node->results[0].shape.dtype == STK_BOOL;
  switch (node->op) {
    case STK_OP_ADD:
    case STK_OP_OR:
    case STK_OP_MAXIMUM: return on_bool ? STK_OP_MAXIMUM : node->op;
    case STK_OP_MULTIPLY:
    case STK_OP_AND:
    case STK_OP_MINIMUM: return on_bool ? STK_OP_MINIMUM : node->op;
    case STK_OP_XOR: return node->op;
    default: return STK_OP_COUNT;
  }
}
