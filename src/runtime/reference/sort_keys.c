#include "runtime/reference/sort_keys.h"

#include <math.h>

#include "runtime/reference/scalar.h"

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
  const void *bytes = stk_node_bytes(value->node, STK_ATTR_VALUE).data;
  double x = stk_scalar_load(value->shape.dtype, bytes, 0).f;
  return !signbit(x) && (zero ? x == 0 : isnan(x));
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

/* Several keys come as: a < b or (a == b and the rest). */
int stk_find_sort_keys(const stk_region *comparator, stk_sort_key keys[STK_MOST_SORT_KEYS]) {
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

static uint64_t rank_of_float(float x, bool total_order) {
  uint32_t bits = stk_f32_bits(x);
  if (!total_order) bits = isnan(x) ? INT32_MAX : x == 0 ? 0 : bits;
  return bits ^ (-(bits >> 31) | UINT32_C(1) << 31);
}

static uint64_t rank_of(const stk_scalar_type *type, stk_scalar x, bool total_order) {
  uint64_t top = UINT64_C(1) << (type->bits - 1);
  if (type->kind != STK_KIND_FLOAT) return type->kind == STK_KIND_SIGNED ? x.u + top : x.u;
  if (type->dtype != STK_F64) return rank_of_float((float)x.f, total_order);
  if (!total_order) x.u = isnan(x.f) ? INT64_MAX : x.f == 0 ? 0 : x.u;
  return x.u ^ (-(x.u >> 63) | top);
}

void stk_rank_items(stk_sort_key key, const void *tensor, stk_sort_item *items, int64_t count) {
  stk_scalar_type type = stk_scalar_type_of(key.dtype);
  uint64_t flip = key.descending ? UINT64_MAX : 0;
  const float *floats = tensor;
  for (stk_sort_item *item = items; item < items + count; item++)
    item->rank =
        flip ^ (key.dtype == STK_F32 ? rank_of_float(floats[item->at], key.total_order)
                                     : rank_of(&type, stk_scalar_load(key.dtype, tensor, item->at),
                                               key.total_order));
}

static void insertion_sort(stk_sort_item *items, int64_t count) {
  for (int64_t i = 1; i < count; i++) {
    stk_sort_item item = items[i];
    int64_t at = i;
    for (; at > 0 && items[at - 1].rank > item.rank; at--) items[at] = items[at - 1];
    items[at] = item;
  }
}

/* Orders the items by the byte of their rank at `shift`. */
static void distribute(const stk_sort_item *from, stk_sort_item *to, int64_t count, int shift) {
  int64_t starts[256] = {0};
  for (int64_t i = 0; i < count; i++) starts[from[i].rank >> shift & 0xff]++;
  for (int64_t digit = 0, total = 0; digit < 256; digit++) {
    int64_t size = starts[digit];
    starts[digit] = total;
    total += size;
  }
  for (int64_t i = 0; i < count; i++) to[starts[from[i].rank >> shift & 0xff]++] = from[i];
}

void stk_sort_items(stk_sort_item *items, stk_sort_item *spare, int64_t count) {
  enum { FEW = 64 };
  if (count <= FEW) {
    insertion_sort(items, count);
    return;
  }
  uint64_t varying = 0;
  for (int64_t i = 1; i < count; i++) varying |= items[i].rank ^ items[0].rank;
  stk_sort_item *sorted = items;
  for (int shift = 0; shift < 64; shift += 8) {
    if (!(varying >> shift & 0xff)) continue;
    stk_sort_item *other = sorted == items ? spare : items;
    distribute(sorted, other, count, shift);
    sorted = other;
  }
  if (sorted != items) memcpy(items, sorted, (size_t)count * sizeof *items);
}
