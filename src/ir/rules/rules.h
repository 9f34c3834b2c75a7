/* The type rules that the op table names. Before a rule's check runs, the verifier has made sure
 * of the node's shapes, of its regions' insides, and of the counts that the table and the rule fix.
 * A check's failure leaves out the op's name and place. */
#ifndef STK_IR_RULES_RULES_H
#define STK_IR_RULES_RULES_H

#include "ir/graph.h"

typedef struct {
  stk_status (*check)(const stk_node *node);
  int results, regions; /* how many, or STK_VARIADIC */
  bool passes_tokens;   /* other ops have only bools and numbers */
} stk_type_rule;

#define STK_DECLARE_RULE(id, name, arity, traits, rule) extern const stk_type_rule stk_rule_##rule;
STK_OPS(STK_DECLARE_RULE)

/* The most that a stride, a dilation or a padding may be, so that sums of them cannot overflow. */
#define STK_MAX_STEP (INT64_C(1) << 40)

#define STK_REQUIRE(condition, ...) \
  if (!(condition)) return stk_fail(STK_INVALID_ARGUMENT, __VA_ARGS__)

/* Sets of stk_dtype_kind. */
enum {
  STK_BOOLS = 1 << STK_KIND_BOOL,
  STK_INTEGERS = 1 << STK_KIND_SIGNED | 1 << STK_KIND_UNSIGNED,
  STK_FLOATS = 1 << STK_KIND_FLOAT,
  STK_COMPLEXES = 1 << STK_KIND_COMPLEX,
  STK_NUMBERS = STK_INTEGERS | STK_FLOATS | STK_COMPLEXES,
};

typedef uint64_t stk_axis_set; /* a bit for each axis */

static inline bool stk_has_axis(stk_axis_set set, int axis) { return set >> axis & 1; }
static inline stk_shape stk_rule_in(const stk_node *node, int i) {
  return node->operands[i]->shape;
}
static inline stk_shape stk_rule_out(const stk_node *node, int i) { return node->results[i].shape; }
static inline stk_shape stk_scalar_of(stk_dtype dtype) { return (stk_shape){.dtype = dtype}; }
static inline stk_shape stk_retyped(stk_shape shape, stk_dtype dtype) {
  return (stk_shape){dtype, shape.rank, shape.dims};
}

stk_status stk_expect_kind(stk_shape shape, unsigned kinds);
stk_status stk_expect_operand(const stk_node *node, int i, stk_shape expected);
stk_status stk_expect_result(const stk_node *node, int i, stk_shape expected);

/* The attribute has `count` items, each from `low` to `high`. */
stk_status stk_expect_list(const stk_node *node, stk_attr_key key, int count, int64_t low,
                           int64_t high);

/* The attribute's one item, or 0 if it is absent, is from `low` to `high`. */
stk_status stk_expect_number(const stk_node *node, stk_attr_key key, int64_t low, int64_t high);

/* The attribute names axes below `rank`, each once and none that is in *set. Adds them to it. */
stk_status stk_expect_axes(const stk_node *node, stk_attr_key key, int rank, stk_axis_set *set);

/* The first `count` operands have the same dimensions. */
stk_status stk_expect_same_dims(const stk_node *node, int count);

/* The region folds two lists of scalars, typed as the first `count` operands, into one. */
stk_status stk_expect_fold(const stk_node *node, int region, int count);

/* The region takes a pair of scalars for each of the first `count` operands, and gives a bool. */
stk_status stk_expect_comparator(const stk_node *node, int region, int count);

/* The region takes an element of each operand, and gives one of the first result. */
stk_status stk_expect_mapping(const stk_node *node, int region);

/* `size` elements with `pitch` from each to the next, from the first to the last. */
stk_status stk_dilated_size(int64_t size, int64_t pitch, int64_t *out);

#endif
