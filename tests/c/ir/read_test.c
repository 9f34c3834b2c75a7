/* The reader and the verifier against damage. The sanitizers judge whatever they let through. */
#include "ir/read.h"

#include <stdlib.h>

#include "base/memory.h"
#include "ir/print.h"
#include "ir/sample.h"
#include "ir/verify.h"
#include "runtime/executable/executable.h"
#include "runtime/reference/reference.h"

enum { SMALL = 1 << 12, MAX_ARITY = 16 };

typedef struct {
  stk_host host;
  int polls_left;
} impatient_host;

static stk_status stop_long_loops(stk_host *host) {
  return ((impatient_host *)host)->polls_left-- > 0 ? STK_OK : stk_fail(STK_CANCELLED, "too long");
}

static bool is_small(const stk_region *region) {
  for (int i = 0; i < region->params.count; i++)
    if (stk_shape_bytes(region->params.items[i]->shape) > SMALL) return false;
  for (int i = 0; i < region->nodes.count; i++) {
    const stk_node *node = region->nodes.items[i];
    for (int r = 0; r < node->result_count; r++)
      if (stk_shape_bytes(node->results[r].shape) > SMALL) return false;
    for (int r = 0; r < node->regions.count; r++)
      if (!is_small(node->regions.items[r])) return false;
  }
  return true;
}

static bool lacks_lapack(stk_status status) {
  return status && strstr(stk_status_message(status), "install the package libopenblas0");
}

static void run_on_zeros(const stk_executable *executable, stk_device *device) {
  static const unsigned char zeros[SMALL];
  const stk_region *entry = stk_program_graph(stk_executable_program(executable))->main;
  if (!is_small(entry) || entry->params.count > MAX_ARITY || entry->results.count > MAX_ARITY)
    return;
  stk_device_buffer *args[MAX_ARITY] = {0}, *results[MAX_ARITY] = {0};
  for (int i = 0; i < entry->params.count; i++)
    assert_ok(stk_buffer_upload(device, entry->params.items[i]->shape, zeros, NULL, &args[i]));
  impatient_host host = {{.poll = stop_long_loops}, 2};
  stk_call call = {args, (size_t)entry->params.count, .results = results, .host = &host.host};
  stk_status status = stk_executable_run(executable, &call);
  if (stk_status_code(status) != STK_CANCELLED && !lacks_lapack(status)) assert_ok(status);
  stk_status_free(status);
  for (int i = 0; i < MAX_ARITY; i++) {
    stk_buffer_destroy(args[i]);
    stk_buffer_destroy(results[i]);
  }
}

/* The bytes are copied to a block of their exact size, so that a read past them is caught. */
static bool is_accepted(stk_bytes whole, size_t size, size_t position, unsigned flipped_bits) {
  unsigned char *bytes = stk_malloc(size);
  memcpy(bytes, whole.data, size);
  if (position < size) bytes[position] ^= (unsigned char)flipped_bits;
  stk_device device = stk_default_device();
  stk_executable *executable = NULL;
  stk_compile_options options = {.reference = position % 2};
  stk_status status =
      stk_executable_compile(&device, (stk_bytes){bytes, size}, options, &executable);
  stk_free(bytes);
  if (!status) run_on_zeros(executable, &device);
  stk_code code = stk_status_code(status);
  assert_true(code == STK_CODE_OK || code == STK_INVALID_ARGUMENT || code == STK_UNIMPLEMENTED);
  stk_status_free(status);
  stk_executable_destroy(executable);
  return code == STK_CODE_OK;
}

TEST(every_truncation_is_refused) {
  stk_bytes whole = sample_bytecode();
  assert_true(is_accepted(whole, whole.size, 0, 0));
  for (size_t size = 0; size < whole.size; size++) assert_false(is_accepted(whole, size, 0, 0));
}

static void damage_each_byte(stk_bytes whole) {
  size_t accepted = 0;
  for (size_t at = 0; at < whole.size; at++) {
    accepted += is_accepted(whole, whole.size, at, 2);
    accepted += is_accepted(whole, whole.size, at, (unsigned)(at * 37 % 255 + 1));
  }
  assert_in_range(accepted, 100, 2 * whole.size - 100);
}

TEST(damage_to_any_byte_is_refused_or_harmless) {
  damage_each_byte(sample_bytecode());
  damage_each_byte(numerics_bytecode());
}

TEST(any_allocation_of_the_numerical_ops_may_fail) {
  static _Alignas(16) char tensors[MAX_ARITY + 1][SMALL];
  void *results[MAX_ARITY];
  for (int i = 0; i < MAX_ARITY; i++) results[i] = tensors[i + 1];
  stk_graph *graph = NULL;
  assert_ok(stk_read_stablehlo(numerics_bytecode(), &graph));
  bool untouched = false;
  for (int64_t count = 0; !untouched; count++) {
    stk_fail_allocation_after(count);
    stk_status status =
        stk_evaluate_region(graph->main, (const void *[]){tensors[0]}, results, NULL);
    untouched = stk_fail_allocation_after(-1);
    if (!lacks_lapack(status))
      assert_int_equal(stk_status_code(status), untouched ? STK_CODE_OK : STK_RESOURCE_EXHAUSTED);
    stk_status_free(status);
  }
  stk_graph_destroy(graph);
}

TEST(any_allocation_may_fail) {
  stk_bytes whole = sample_bytecode();
  for (int64_t count = 0;; count++) {
    stk_graph *graph = NULL;
    stk_fail_allocation_after(count);
    stk_status status = stk_read_stablehlo(whole, &graph);
    bool untouched = stk_fail_allocation_after(-1);
    assert_int_equal(stk_status_code(status), untouched ? STK_CODE_OK : STK_RESOURCE_EXHAUSTED);
    stk_status_free(status);
    stk_graph_destroy(graph);
    if (untouched) break;
  }
}

TEST(the_printed_graph_shows_what_was_read) {
  static const char *const fragments[] = {
      "\"sample\" (%0: float32[2,4], %1: int32[]) {\n",
      "%4: bool[3] = constant() value=[true, false, true]",
      "%1: float32[2,4] = tanh(%0) at \"model.py:12:4\"\n",
      "dimension=1 is_stable=0",
      "base_dilations=1,1 padding=0,0,0,0",
      "result 0 replaces parameter 0\n",
  };
  stk_graph *graph = NULL;
  assert_ok(stk_read_stablehlo(sample_bytecode(), &graph));
  char *text = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&text, &size);
  stk_graph_print(graph, out);
  fclose(out);
  for (size_t i = 0; i < sizeof fragments / sizeof *fragments; i++)
    if (!strstr(text, fragments[i])) fail_msg("%s is not in\n%s", fragments[i], text);
  free(text);
  stk_graph_destroy(graph);
}

static stk_node *first_node(const stk_graph *graph, stk_opcode op) {
  stk_node *const *node = graph->main->nodes.items;
  while ((*node)->op != op) node++;
  return *node;
}

TEST(a_wrong_attribute_is_named) {
  static const struct {
    stk_opcode op;
    stk_attr_key key;
    int64_t first_item;
    const char *message;
  } cases[] = {
      {STK_OP_TRANSPOSE, STK_ATTR_PERMUTATION, 0, "permutation repeats axis 0"},
      {STK_OP_SLICE, STK_ATTR_LIMIT_INDICES, 3, "the slice leaves axis 0"},
      {STK_OP_SLICE, STK_ATTR_STRIDES, 0, "strides has 0, outside 1 to"},
      {STK_OP_PAD, STK_ATTR_INTERIOR_PADDING, 1,
       "result 0 is float32[2,4], but must be float32[3,4]"},
      {STK_OP_PAD, STK_ATTR_EDGE_PADDING_LOW, INT64_MIN, "edge_padding_low has"},
      {STK_OP_GATHER, STK_ATTR_SLICE_SIZES, 0, "slice_sizes is wrong for axis 0"},
      {STK_OP_GATHER, STK_ATTR_START_INDEX_MAP, 2, "start_index_map has 2, outside 0 to 1"},
      {STK_OP_SCATTER, STK_ATTR_UPDATE_WINDOW_DIMS, 0, "is not windows of"},
      {STK_OP_CONVOLUTION, STK_ATTR_FEATURE_GROUP_COUNT, 2, "do not match the kernel"},
      {STK_OP_CONVOLUTION, STK_ATTR_RHS_DILATION, 2, "the windows do not give"},
      {STK_OP_DOT_GENERAL, STK_ATTR_LHS_CONTRACTING_DIMENSIONS, 0, "do not match"},
      {STK_OP_REDUCE, STK_ATTR_DIMENSIONS, 1, "but must be float32[1,2]"},
      {STK_OP_REDUCE_WINDOW, STK_ATTR_WINDOW_DIMENSIONS, 3, "but must be float32[0,2]"},
      {STK_OP_CONCATENATE, STK_ATTR_DIMENSION, 0, "operand 0 is float32[2,2]"},
      {STK_OP_COMPARE, STK_ATTR_COMPARISON_DIRECTION, 6, "comparison_direction has 6"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    stk_graph *graph = NULL;
    assert_ok(stk_read_stablehlo(sample_bytecode(), &graph));
    *(int64_t *)stk_node_ints(first_node(graph, cases[i].op), cases[i].key).items =
        cases[i].first_item;
    assert_fails(stk_verify(graph), STK_INVALID_ARGUMENT, cases[i].message);
    stk_graph_destroy(graph);
  }
}

TEST(values_stay_in_their_region_and_order) {
  stk_graph *graph = NULL;
  assert_ok(stk_read_stablehlo(sample_bytecode(), &graph));
  stk_region *body = first_node(graph, STK_OP_WHILE)->regions.items[1];
  stk_value *carried = body->results.items[1];
  body->results.items[1] = graph->main->params.items[0];
  assert_fails(stk_verify(graph), STK_INVALID_ARGUMENT, "outside its region");
  body->results.items[1] = carried;
  stk_node *sort = first_node(graph, STK_OP_SORT);
  sort->operands[0] = sort->results;
  assert_fails(stk_verify(graph), STK_INVALID_ARGUMENT, "before it is defined");
  stk_graph_destroy(graph);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_truncation_is_refused),
      cmocka_unit_test(damage_to_any_byte_is_refused_or_harmless),
      cmocka_unit_test(any_allocation_may_fail),
      cmocka_unit_test(any_allocation_of_the_numerical_ops_may_fail),
      cmocka_unit_test(the_printed_graph_shows_what_was_read),
      cmocka_unit_test(a_wrong_attribute_is_named),
      cmocka_unit_test(values_stay_in_their_region_and_order),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
