/* Sorts whose comparator only compares keys, and top-k. */
#include "compiler/lower/lowering.h"

static const stk_node *made_by(const stk_value *value, stk_opcode op) {
  return value->node && value->node->op == op ? value->node : NULL;
}

static const stk_node *comparison(const stk_value *value, stk_comparison direction) {
  const stk_node *node = made_by(value, STK_OP_COMPARE);
  return node && stk_node_int(node, STK_ATTR_COMPARISON_DIRECTION) == direction ? node : NULL;
}

static bool is_total(const stk_node *compare) {
  return stk_node_int(compare, STK_ATTR_COMPARE_TYPE) == STK_COMPARE_TOTAL_ORDER;
}

/* Whether the value is a scalar constant: +0, or if not `zero`, a positive NaN. */
static bool is_constant(const stk_value *value, bool zero) {
  if (!made_by(value, STK_OP_CONSTANT) || value->shape.rank) return false;
  stk_dtype dtype = value->shape.dtype;
  uint64_t bits = 0;
  memcpy(&bits, stk_node_bytes(value->node, STK_ATTR_VALUE).data, stk_dtype_size(dtype));
  uint64_t infinity = dtype == STK_F16    ? 0x7c00
                      : dtype == STK_BF16 ? 0x7f80
                                          : stk_identity(STK_OP_MINIMUM, dtype);
  return zero ? bits == 0 : bits > infinity && !(bits >> (stk_dtype_bits(dtype) - 1));
}

/* The x in select(x != x, NaN, select(x == 0, 0, x)), which is how JAX sorts floats; or NULL. */
static const stk_value *standardised_float(const stk_value *value) {
  const stk_node *outer = made_by(value, STK_OP_SELECT);
  const stk_node *inner = outer ? made_by(outer->operands[2], STK_OP_SELECT) : NULL;
  if (!inner || stk_dtype_kind_of(value->shape.dtype) != STK_KIND_FLOAT) return NULL;
  const stk_value *x = inner->operands[2];
  const stk_node *is_nan = comparison(outer->operands[0], STK_NE);
  const stk_node *is_zero = comparison(inner->operands[0], STK_EQ);
  bool matches = is_nan && !is_total(is_nan) && is_nan->operands[0] == x &&
                 is_nan->operands[1] == x && is_constant(outer->operands[1], false) && is_zero &&
                 !is_total(is_zero) && is_zero->operands[0] == x &&
                 is_constant(is_zero->operands[1], true) && is_constant(inner->operands[1], true);
  return matches ? x : NULL;
}

static bool read_key(const stk_node *compare, stk_sort_key *key) {
  int64_t direction = stk_node_int(compare, STK_ATTR_COMPARISON_DIRECTION);
  const stk_value *x = standardised_float(compare->operands[0]);
  const stk_value *y = standardised_float(compare->operands[1]);
  bool standardised = x && y;
  if (!standardised) {
    x = compare->operands[0];
    y = compare->operands[1];
  }
  if (x->node || y->node || x->index != (y->index ^ 1)) return false;
  *key =
      (stk_sort_key){x->index / 2, x->shape.dtype, (direction == STK_GT) == (x->index < y->index),
                     is_total(compare) && !standardised};
  return (direction == STK_LT || direction == STK_GT) &&
         stk_dtype_kind_of(key->dtype) != STK_KIND_COMPLEX;
}

/* Finds the keys that the comparator orders by, the most significant first. Returns how many, or 0
 * if it does anything else. Several keys come as: a < b or (a == b and the rest). */
static int find_keys(const stk_region *comparator, stk_sort_key keys[STK_MOST_SORT_KEYS]) {
  const stk_value *rest = comparator->results.items[0];
  for (int i = 0; i < comparator->nodes.count; i++)
    if (stk_node_has_effects(comparator->nodes.items[i])) return 0;
  for (int count = 0; count < STK_MOST_SORT_KEYS; count++) {
    const stk_node *either = made_by(rest, STK_OP_OR);
    const stk_node *before = made_by(either ? either->operands[0] : rest, STK_OP_COMPARE);
    if (!before || !read_key(before, &keys[count])) return 0;
    if (!either) return count + 1;
    const stk_node *both = made_by(either->operands[1], STK_OP_AND);
    const stk_node *tied = both ? comparison(both->operands[0], STK_EQ) : NULL;
    if (!tied || tied->operands[0] != before->operands[0] ||
        tied->operands[1] != before->operands[1] || is_total(tied) != is_total(before))
      return 0;
    rest = both->operands[1];
  }
  return 0;
}

/* A step with the node's operands and results, and room for as many inputs as there are keys. */
static stk_lines_step *new_sort(stk_lowering *l, int axis) {
  const stk_node *node = l->node;
  stk_lines_step *s = stk_new_lines(l, axis, node->operand_count + STK_MOST_SORT_KEYS);
  for (int i = 0; i < node->operand_count; i++)
    s->inputs[s->input_count++] = stk_dense(l, stk_operand(l, i).expr);
  for (int i = 0; i < node->result_count; i++) {
    stk_shape shape = node->results[i].shape;
    s->outputs[i] = stk_new_buffer(l->draft, shape.dtype, stk_shape_elements(shape));
  }
  return s;
}

/* Half floats are ranked by a copy in float32. Returns whether there is a kernel for the key. */
static bool prepare_key(stk_lowering *l, stk_lines_step *s, stk_sort_key *key) {
  if (key->dtype != STK_F16 && key->dtype != STK_BF16)
    return l->kernels->compare[STK_LT][key->dtype] != NULL;
  stk_expr narrow = stk_expr_buffer(l->arena, s->inputs[key->operand]);
  key->dtype = STK_F32;
  key->operand = s->input_count;
  s->inputs[s->input_count++] = stk_dense(l, stk_convert(l, narrow, STK_F32));
  return true;
}

static stk_expr emit(stk_lowering *l, stk_step_kind kind, stk_lines_step *s, int64_t items) {
  stk_emit(l,
           (stk_step){
               .kind = kind, .lines = s, .scratch_bytes = items * (int64_t)sizeof(stk_sort_item)});
  stk_expr last = NULL;
  for (int i = 0; i < s->output_count; i++)
    last = l->values[l->node->results[i].id].expr = stk_expr_buffer(l->arena, s->outputs[i]);
  return last;
}

stk_expr stk_lower_sort(stk_lowering *l) {
  stk_lines_step *s = new_sort(l, (int)stk_node_int(l->node, STK_ATTR_DIMENSION));
  s->key_count = find_keys(l->node->regions.items[0], s->keys);
  for (int k = 0; k < s->key_count; k++)
    if (!prepare_key(l, s, &s->keys[k])) return NULL;
  return s->key_count ? emit(l, STK_STEP_SORT, s, 2 * s->length) : NULL;
}

stk_expr stk_lower_top_k(stk_lowering *l) {
  stk_shape result = l->node->results[0].shape;
  stk_lines_step *s = new_sort(l, result.rank - 1);
  if (!prepare_key(l, s, &(stk_sort_key){.dtype = result.dtype})) return NULL;
  return emit(l, STK_STEP_TOP_K, s, stk_selection_items(result.dims[result.rank - 1]));
}
