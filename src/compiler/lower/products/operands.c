/* The types in which a product's operands lie in memory, and the kernels that read them. Narrow
 * operands stay narrow, and a conversion on the way to a product is left to its kernels. */
#include "compiler/lower/lowering.h"

static bool is_short_integer(stk_dtype dtype) {
  return dtype == STK_BOOL || dtype == STK_I8 || dtype == STK_U8 || dtype == STK_I16;
}

static stk_expr readable_integers(stk_lowering *l, stk_expr e, stk_dtype dtype) {
  const stk_instr *value = stk_expr_value(e);
  if (is_short_integer(value->dtype)) return e;
  bool widened = value->kind == STK_APPLY && value->op == STK_OP_CONVERT &&
                 (value->dtype == STK_I32 || value->dtype == STK_U32) &&
                 is_short_integer(e->instrs.items[value->args[0]].dtype);
  return widened ? stk_expr_argument(l->arena, e, 0) : stk_convert(l, e, dtype);
}

/* The load that `e` only converts, or NULL. */
static stk_expr converted_load(stk_lowering *l, stk_expr e) {
  const stk_instr *first = e->instrs.items;
  if (e->instrs.count != 2 || first->kind != STK_LOAD || e->result != 1 ||
      first[1].kind != STK_APPLY || first[1].op != STK_OP_CONVERT)
    return NULL;
  return stk_expr_strided(l->arena, first->access.buffer, first->access.offset, e->rank, e->dims,
                          first->access.strides);
}

stk_expr stk_readable(stk_lowering *l, stk_expr e, stk_dtype dtype) {
  const stk_product_kernels *kernels = l->kernels->product[dtype];
  if (!kernels) return stk_convert(l, e, dtype);
  if (stk_dtype_kind_of(dtype) != STK_KIND_FLOAT) return readable_integers(l, e, dtype);
  stk_expr load = converted_load(l, e);
  stk_dtype type = stk_expr_dtype(e);
  if (load && kernels->reading[stk_expr_dtype(load)].pack &&
      (type == dtype || (stk_expr_dtype(load) == STK_I8 && stk_widened(type) == dtype)))
    return load;
  return kernels->reading[type].pack ? e : stk_convert(l, e, dtype);
}

bool stk_product_operand(stk_lowering *l, stk_term term, stk_product_sum *sum, int operand,
                         int64_t *strides) {
  if (!term.expr) return false;
  stk_expr e = stk_expr_dtype(term.expr) == STK_BF16 ? converted_load(l, term.expr) : NULL;
  bool rounds = e && stk_expr_dtype(e) == STK_F32;
  if (!rounds) e = stk_computed(l, term.expr);
  if (!e) return false;
  if (stk_expr_as_strided(l->arena, e, term.shape, strides)) {
    sum->buffers[operand] = stk_expr_value(e)->access.buffer;
    sum->offsets[operand] = stk_expr_value(e)->access.offset;
    sum->rounds[operand] = rounds;
  } else {
    sum->buffers[operand] = stk_dense(l, term.expr);
    stk_dense_strides(term.shape.dims, term.shape.rank, strides);
  }
  return true;
}

stk_expr stk_as_summed(stk_lowering *l, const stk_product_sum *sum, int operand, stk_expr loaded) {
  if (sum->rounds[operand]) loaded = stk_convert(l, loaded, STK_BF16);
  return stk_convert(l, loaded, sum->buffers[STK_OUT]->dtype);
}

static bool can_group(const stk_grouped_kernels *kernels, const stk_product_sum *sum) {
  bool can = kernels != NULL;
  for (int side = STK_LHS; side <= STK_RHS; side++) {
    stk_dtype stored = sum->buffers[side]->dtype;
    can = can && kernels->pack[side][stored] && (stored != STK_F32 || sum->rounds[side]);
  }
  return can;
}

static bool choose_grouped(const stk_lowering *l, const stk_product_sum *sum, stk_product_step *p) {
  static const stk_dtype fastest_first[] = {STK_I8, STK_I16, STK_BF16};
  const stk_axes *depth = &p->axes[STK_DEPTH];
  for (size_t i = 0; i < STK_COUNT_OF(fastest_first); i++) {
    stk_dtype type = fastest_first[i];
    const stk_grouped_kernels *kernels = l->kernels->grouped[type];
    if ((type == STK_BF16) != (p->dtype == STK_F32) || !can_group(kernels, sum)) continue;
    p->group = kernels->group;
    p->by_panel = kernels->by_panel;
    for (int side = STK_LHS; side <= STK_RHS; side++)
      p->reading[side].pack = kernels->pack[side][p->buffers[side]->dtype];
    p->as_is[STK_LHS] = kernels->reads_lhs_as_is && p->buffers[STK_LHS]->dtype == type &&
                        depth->strides[STK_LHS][depth->rank - 1] == 1 &&
                        depth->dims[depth->rank - 1] % p->group == 0;
    return true;
  }
  return false;
}

void stk_choose_product_kernels(stk_lowering *l, const stk_product_sum *sum, stk_product_step *p) {
  if (stk_runs_by_panels(p) && choose_grouped(l, sum, p)) return;
  const stk_product_kernels *kernels = l->kernels->product[p->dtype];
  p->group = 1;
  p->by_panel = kernels->by_panel;
  for (int side = STK_LHS; side <= STK_RHS; side++) {
    if (side == STK_RHS && p->form == STK_RHS_BY_DEPTH) break; /* it is a wide copy already */
    stk_dtype stored = p->buffers[side]->dtype;
    p->reading[side] = sum->rounds[side] ? kernels->rounding : kernels->reading[stored];
    p->as_is[side] = stored == p->dtype && !sum->rounds[side];
    bool must_be_wide =
        p->form == STK_RHS_BY_LANE || (p->form == STK_RHS_BY_ROW && side == STK_LHS);
    if (p->as_is[side] || (p->reading[side].pack && !must_be_wide)) continue;
    p->buffers[side] =
        stk_dense(l, stk_as_summed(l, sum, side, stk_expr_buffer(l->arena, p->buffers[side])));
    p->reading[side] = kernels->reading[p->dtype];
    p->as_is[side] = true;
  }
}
