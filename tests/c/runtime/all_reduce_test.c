/* Members with several tiles each, which a small machine cannot give to replicas. */
#include "check.h"
#include "runtime/distributed/team.h"
#include "runtime/reference/reference.h"

enum { SIZE = 3, LENGTH = 200003 };

typedef struct {
  stk_graph *graph;
  stk_node *node;
  int32_t given[SIZE][LENGTH], totals[SIZE][LENGTH];
} trial;

static stk_status build(void *context) {
  static const char target[] = "stoker.all_reduce";
  trial *t = context;
  stk_shape shape = {STK_I32, 1, (int64_t[]){LENGTH}};
  stk_value *x = stk_region_add_param(t->graph, t->graph->main, shape);
  t->node = stk_region_add_node(t->graph, t->graph->main, STK_OP_CUSTOM_CALL, &x, 1, &shape, 1);
  stk_node_set_bytes(t->graph, t->node, STK_ATTR_CALL_TARGET_NAME, target, strlen(target));
  stk_node_set_bytes(t->graph, t->node, STK_ATTR_BACKEND_CONFIG, "add", 3);
  return STK_OK;
}

static stk_status reduce(void *context, stk_host *host) {
  trial *t = context;
  return stk_evaluate_node(t->node, (const void *[]){t->given[host->member]},
                           (void *[]){t->totals[host->member]}, host);
}

TEST(members_with_unequal_tiles_cover_every_element) {
  static trial t;
  stk_share shares[SIZE] = {0};
  for (int m = 0; m < SIZE; m++) {
    assert_ok(stk_pool_create(SIZE - m, &shares[m].pool));
    for (int i = 0; i < LENGTH; i++) t.given[m][i] = (i + 1) << m;
  }
  assert_ok(stk_graph_create(&t.graph));
  assert_ok(stk_arena_try(&t.graph->arena, build, &t));
  assert_ok(stk_team_run(&(stk_team_job){SIZE, shares, "replica", reduce, &t}, NULL));
  for (int m = 0; m < SIZE; m++) {
    for (int i = 0; i < LENGTH; i++) assert_int_equal(t.totals[m][i], 7 * (i + 1));
    stk_pool_destroy(shares[m].pool);
  }
  stk_graph_destroy(t.graph);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(members_with_unequal_tiles_cover_every_element),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
