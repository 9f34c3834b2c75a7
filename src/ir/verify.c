/* The structure of a graph. What each op demands of its types is in rules/. */
#include "ir/verify.h"

#include "base/memory.h"
#include "ir/rules/rules.h"

#define AS_RULE(id, name, arity, traits, rule) [STK_OP_##id] = &stk_rule_##rule,
static const stk_type_rule *const rules[STK_OP_COUNT] = {STK_OPS(AS_RULE)};

typedef struct {
  const stk_region *region;
  const stk_value **defined; /* by id */
  int depth;
  int64_t *size; /* of the graph so far */
} scope;

stk_status stk_nesting_failure(void) {
  return stk_fail(STK_INVALID_ARGUMENT, "regions and calls nest deeper than the limit of %d",
                  STK_MAX_NESTING);
}

static bool has_valid_id(const scope *in, const stk_value *value) {
  return value && value->id >= 0 && value->id < in->region->value_count;
}

static stk_status define(const scope *in, const stk_value *value, const stk_node *node, int index) {
  STK_REQUIRE(has_valid_id(in, value) && !in->defined[value->id] && value->node == node &&
                  value->index == index,
              "a value is misnumbered");
  stk_shape shape = value->shape;
  STK_REQUIRE((unsigned)shape.dtype < STK_DTYPE_COUNT && shape.dtype != STK_STRING &&
                  (shape.dtype != STK_TOKEN || shape.rank == 0) && stk_shape_is_valid(shape),
              "%s is not a valid type", stk_shape_format(shape).text);
  in->defined[value->id] = value;
  return STK_OK;
}

static stk_status use(const scope *in, const stk_value *value) {
  STK_REQUIRE(has_valid_id(in, value) && in->defined[value->id] == value,
              "a value is used outside its region, or before it is defined");
  return STK_OK;
}

static stk_status expect_count(const char *what, int count, int expected) {
  STK_REQUIRE(expected == STK_VARIADIC || count == expected, "it has %d %s, but must have %d",
              count, what, expected);
  return STK_OK;
}

static stk_status verify_node(const scope *in, const stk_node *node) {
  const stk_type_rule *rule = rules[node->op];
  unsigned kinds = rule->passes_tokens ? ~0U : STK_BOOLS | STK_NUMBERS;
  STK_TRY(expect_count("operands", node->operand_count, stk_ops[node->op].arity));
  STK_TRY(expect_count("results", node->result_count, rule->results));
  STK_TRY(expect_count("regions", node->regions.count, rule->regions));
  for (int i = 0; i < node->operand_count; i++) {
    STK_TRY(use(in, node->operands[i]));
    STK_TRY(stk_expect_kind(stk_rule_in(node, i), kinds));
  }
  for (int i = 0; i < node->result_count; i++) {
    STK_TRY(define(in, &node->results[i], node, i));
    STK_TRY(stk_expect_kind(stk_rule_out(node, i), kinds));
  }
  if (stk_ops[node->op].traits & STK_ELEMENTWISE)
    STK_TRY(stk_expect_same_dims(node, node->operand_count));
  return rule->check(node);
}

static stk_status verify_region(const stk_region *region, int depth, int64_t *size);

static stk_status verify_scope(const scope *in) {
  const stk_region *region = in->region;
  for (int i = 0; i < region->params.count; i++)
    STK_TRY(define(in, region->params.items[i], NULL, i));
  for (int i = 0; i < region->nodes.count; i++) {
    const stk_node *node = region->nodes.items[i];
    STK_REQUIRE((unsigned)node->op < STK_OP_COUNT, "an op is unknown");
    *in->size += node->operand_count;
    for (int r = 0; r < node->regions.count; r++)
      STK_TRY(verify_region(node->regions.items[r], in->depth + 1, in->size));
    stk_status status = verify_node(in, node);
    if (status) return stk_node_blame(node, status);
  }
  for (int i = 0; i < region->results.count; i++) STK_TRY(use(in, region->results.items[i]));
  return STK_OK;
}

/* A callee is visited at each call, as whoever inlines or runs it will do. */
static stk_status verify_region(const stk_region *region, int depth, int64_t *size) {
  if (depth > STK_MAX_NESTING) return stk_nesting_failure();
  *size += INT64_C(1) + region->nodes.count + region->value_count + region->results.count;
  STK_REQUIRE(*size <= STK_MAX_GRAPH_SIZE,
              "with its calls expanded, the program has more than %d ops, operands and results",
              STK_MAX_GRAPH_SIZE);
  scope in = {region, stk_calloc((size_t)region->value_count, sizeof(stk_value *)), depth, size};
  stk_status status = in.defined ? verify_scope(&in) : stk_out_of_memory();
  stk_free(in.defined);
  return status;
}

static stk_status verify_donors(const stk_graph *graph, bool *donated) {
  const stk_region *entry = graph->main;
  for (int i = 0; i < entry->results.count; i++) {
    int donor = graph->result_donors[i];
    if (donor == -1) continue;
    STK_REQUIRE(donor >= 0 && donor < entry->params.count && !donated[donor],
                "the donor of result %d is missing or taken", i);
    stk_shape given = entry->params.items[donor]->shape;
    stk_shape wanted = entry->results.items[i]->shape;
    STK_REQUIRE(stk_shape_bytes(given) == stk_shape_bytes(wanted), "%s cannot be donated to %s",
                stk_shape_format(given).text, stk_shape_format(wanted).text);
    donated[donor] = true;
  }
  return STK_OK;
}

stk_status stk_verify(const stk_graph *graph) {
  int64_t size = 0;
  STK_TRY(verify_region(graph->main, 1, &size));
  if (!graph->result_donors) return STK_OK;
  bool *donated = stk_calloc((size_t)graph->main->params.count, sizeof *donated);
  stk_status status = donated ? verify_donors(graph, donated) : stk_out_of_memory();
  stk_free(donated);
  return status;
}
