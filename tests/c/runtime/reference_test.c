/* The evaluator's contracts on memory and interruption. Its values are tested against XLA:CPU, in
 * tests/python/device. */
#include "runtime/reference/reference.h"

#include "base/memory.h"
#include "check.h"

enum { LENGTH = 9 };
static const int64_t length = LENGTH;
static const stk_shape vector = {STK_I32, 1, &length}, scalar = {STK_I32, 0, NULL},
                       flag = {STK_BOOL, 0, NULL};

static stk_node *add_binary(stk_graph *graph, stk_region *region, stk_opcode op, stk_value *x,
                            stk_value *y, stk_shape result) {
  return stk_region_add_node(graph, region, op, (stk_value *[]){x, y}, 2, &result, 1);
}

static stk_value *add_less(stk_graph *graph, stk_region *region, stk_value *x, stk_value *y) {
  stk_node *node = add_binary(graph, region, STK_OP_COMPARE, x, y, flag);
  stk_node_set_int(graph, node, STK_ATTR_COMPARISON_DIRECTION, STK_LT);
  return node->results;
}

static stk_region *new_region(stk_graph *graph, stk_node *owner, const stk_shape *params,
                              int count) {
  stk_region *region = owner ? stk_region_new(graph) : graph->main;
  for (int i = 0; i < count; i++) stk_region_add_param(graph, region, params[i]);
  if (owner) STK_PUSH(&graph->arena, owner->regions, region);
  return region;
}

/* while (n < limit) (a, b, n) = (b, a, n + dot(sort_descending(a), b)) */
static stk_status build_loop(void *context) {
  stk_graph *graph = context;
  const stk_shape state[] = {vector, vector, scalar, scalar};
  stk_region *top = new_region(graph, NULL, state, 4);
  stk_node *loop = stk_region_add_node(graph, top, STK_OP_WHILE, top->params.items, 4, state, 4);
  for (int i = 0; i < 4; i++) stk_region_add_result(graph, top, &loop->results[i]);

  stk_region *test = new_region(graph, loop, state, 4);
  stk_region_add_result(graph, test,
                        add_less(graph, test, test->params.items[2], test->params.items[3]));

  stk_region *body = new_region(graph, loop, state, 4);
  stk_value **in = body->params.items;
  stk_node *sort = stk_region_add_node(graph, body, STK_OP_SORT, in, 1, &vector, 1);
  stk_region *order = new_region(graph, sort, state + 2, 2);
  stk_region_add_result(graph, order,
                        add_less(graph, order, order->params.items[1], order->params.items[0]));
  stk_node *dot = add_binary(graph, body, STK_OP_DOT_GENERAL, sort->results, in[1], scalar);
  stk_node_set_int(graph, dot, STK_ATTR_LHS_CONTRACTING_DIMENSIONS, 0);
  stk_node_set_int(graph, dot, STK_ATTR_RHS_CONTRACTING_DIMENSIONS, 0);
  stk_node *sum = add_binary(graph, body, STK_OP_ADD, in[2], dot->results, scalar);
  stk_value *out[] = {in[1], in[0], sum->results, in[3]};
  for (int i = 0; i < 4; i++) stk_region_add_result(graph, body, out[i]);
  return STK_OK;
}

typedef struct {
  int32_t a[LENGTH], b[LENGTH], n, limit;
} loop_state;

static stk_graph *new_graph(stk_status (*build)(void *graph)) {
  stk_graph *graph = NULL;
  assert_ok(stk_graph_create(&graph));
  assert_ok(stk_arena_try(&graph->arena, build, graph));
  return graph;
}

static stk_status run_in_place(const stk_graph *graph, loop_state *s, stk_host *host) {
  void *tensors[] = {s->a, s->b, &s->n, &s->limit};
  return stk_evaluate_region(graph->main, (const void *const *)tensors, tensors, host);
}

TEST(every_allocation_may_fail_and_state_may_swap_in_place) {
  stk_graph *graph = new_graph(build_loop);
  int failures = 0;
  for (;; failures++) {
    loop_state s = {.a = {1, 2, 3}, .b = {10, 0, 20}, .limit = 100};
    stk_fail_allocation_after(failures);
    stk_status status = run_in_place(graph, &s, NULL);
    if (!stk_fail_allocation_after(-1)) {
      assert_fails(status, STK_RESOURCE_EXHAUSTED, "memory");
      continue;
    }
    assert_ok(status);
    loop_state expected = {.a = {10, 0, 20}, .b = {1, 2, 3}, .n = 50 + 40 + 50, .limit = 100};
    assert_memory_equal(&s, &expected, sizeof s);
    break;
  }
  assert_true(failures > 10);
  stk_graph_destroy(graph);
}

static stk_status interrupt(stk_host *host) {
  (void)host;
  return stk_fail(STK_CANCELLED, "interrupted");
}

TEST(the_host_can_end_an_endless_loop) {
  stk_graph *graph = new_graph(build_loop);
  loop_state s = {.limit = 1};
  assert_fails(run_in_place(graph, &s, &(stk_host){.poll = interrupt}), STK_CANCELLED,
               "interrupted");
  stk_graph_destroy(graph);
}

static stk_status build_custom_call(void *context) {
  stk_graph *graph = context;
  stk_node *call = stk_region_add_node(graph, graph->main, STK_OP_CUSTOM_CALL, NULL, 0, NULL, 0);
  stk_node_set_bytes(graph, call, STK_ATTR_CALL_TARGET_NAME, "mystery", 7);
  stk_node_set_int(graph, call, STK_ATTR_HAS_SIDE_EFFECT, 1);
  call->location = "model.py:3:1";
  return STK_OK;
}

TEST(an_unknown_custom_call_is_named_and_located) {
  stk_graph *graph = new_graph(build_custom_call);
  assert_fails(stk_evaluate_node(graph->main->nodes.items[0], NULL, NULL, NULL), STK_UNIMPLEMENTED,
               "custom_call at model.py:3:1: the target mystery");
  stk_graph_destroy(graph);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_allocation_may_fail_and_state_may_swap_in_place),
      cmocka_unit_test(the_host_can_end_an_endless_loop),
      cmocka_unit_test(an_unknown_custom_call_is_named_and_located),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
