#include "ir/custom_call.h"

#include "check.h"
#include "ir/targets.h"

static const char config[] = "1 00ff scale 1 2 1 0 0 -1 1\nalpha=2";

typedef struct {
  stk_graph *graph;
  const char *text;
  size_t size;
} sample;

/* Two operands and one result, of one type. */
static stk_status add_call(void *context) {
  const sample *s = context;
  stk_shape shape = {.dtype = STK_F32};
  stk_value *x = stk_region_add_param(s->graph, s->graph->main, shape);
  stk_node *node = stk_region_add_node(s->graph, s->graph->main, STK_OP_CUSTOM_CALL,
                                       (stk_value *[]){x, x}, 2, &shape, 1);
  const char *target = "stoker.custom_op";
  stk_node_set_bytes(s->graph, node, STK_ATTR_CALL_TARGET_NAME, target, strlen(target));
  stk_node_set_bytes(s->graph, node, STK_ATTR_BACKEND_CONFIG, s->text, s->size);
  return STK_OK;
}

static stk_graph *graph_with(const char *text, size_t size) {
  sample s = {NULL, text, size};
  assert_null(stk_graph_create(&s.graph));
  assert_null(stk_arena_try(&s.graph->arena, add_call, &s));
  return s.graph;
}

static bool is_accepted(const char *text, size_t size) {
  stk_graph *graph = graph_with(text, size);
  stk_status status = stk_check_target(graph->main->nodes.items[0]);
  bool accepted = !status;
  stk_status_free(status);
  stk_graph_destroy(graph);
  return accepted;
}

/* Saved programs hold this text, so it must keep its meaning. */
static void reads_version_one(void **state) {
  (void)state;
  stk_graph *graph = graph_with(config, strlen(config));
  stk_custom_call call = {0};
  assert_true(stk_custom_call_read(graph->main->nodes.items[0], &call));
  assert_int_equal(call.library, 255);
  assert_string_equal(call.name, "scale");
  assert_true(call.hashable && call.aligned[0] && !call.aligned[1]);
  assert_true(call.aliases[0] == 0 && call.aliases[1] == -1 && call.gradient_of[0] == 1);
  assert_string_equal((const char *)call.attributes.data, "alpha=2");
  stk_graph_destroy(graph);
}

static void refuses_damage(void **state) {
  (void)state;
  for (size_t size = 0; size <= strlen(config); size++)
    assert_int_equal(is_accepted(config, size), size > strcspn(config, "\n"));
  const char *wrong[] = {"2 ff scale 1 2 1 0 0 -1 1\n", "1 ff scale 1 2 1 1 0 -1 1\n",
                         "1 ff scale 1 2 1 0 0 0 1\n", "1 ff scale 1 2 1 0 0 -1 2\n", NULL};
  for (const char **text = wrong; *text; text++) assert_false(is_accepted(*text, strlen(*text)));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(reads_version_one),
                                     cmocka_unit_test(refuses_damage)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
