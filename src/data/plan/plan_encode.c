#include "data/plan/plan_format.h"
#include "data/plan/stage_kind.h"
#include "io/wire.h"

/* Only counts while `data` is NULL. */
typedef struct {
  unsigned char *data;
  int64_t size;
  const stk_dataset **complete;
  int64_t complete_count;
} writer;

static void put(writer *to, int64_t number) {
  if (to->data) stk_put_varint(to->data + to->size, (uint64_t)number);
  to->size += (int64_t)stk_varint_size((uint64_t)number);
}

static void put_bytes(writer *to, const void *data, size_t size) {
  put(to, (int64_t)size);
  if (to->data && size) memcpy(to->data + to->size, data, size);
  to->size += (int64_t)size;
}

static void put_text(writer *to, const char *text) { put_bytes(to, text, strlen(text)); }

static void put_ints(writer *to, const int *items, int count) {
  put(to, count);
  for (int i = 0; i < count; i++) put(to, items[i]);
}

static void put_tensor(writer *to, stk_shape shape, const void *values) {
  put(to, shape.dtype);
  put(to, shape.rank);
  for (int i = 0; i < shape.rank; i++) put(to, shape.dims[i]);
  if (shape.dtype != STK_STRING) {
    put_bytes(to, values, (size_t)stk_shape_bytes(shape));
    return;
  }
  const stk_bytes *strings = values;
  for (int64_t i = 0, count = stk_shape_elements(shape); i < count; i++)
    put_bytes(to, strings[i].data, strings[i].size);
}

static void put_settings(writer *to, const stk_settings *settings) {
  const stk_bytes *names = stk_column_at(&settings->columns[0], 0);
  put(to, settings->width - 1);
  for (int i = 1; i < settings->width; i++) {
    const stk_column *setting = &settings->columns[i];
    put_bytes(to, names[i - 1].data, names[i - 1].size);
    put_tensor(to, stk_column_shape(setting, 0), stk_column_at(setting, 0));
  }
}

static void put_function(writer *to, const stk_map_fn *function) {
  put(to, function != NULL);
  if (!function) return;
  put(to, function->param_count);
  put(to, function->node_count);
  for (int i = 0; i < function->node_count; i++) {
    const stk_map_node *node = &function->nodes[i];
    put_text(to, node->op->name);
    put_settings(to, node->settings);
    put_function(to, node->attached.bodies[0]);
    put_function(to, node->attached.bodies[1]);
    put_ints(to, node->operands, node->operand_count);
    put(to, node->result_count);
  }
  put_ints(to, function->results, function->result_count);
}

static void put_dataset(writer *to, const stk_dataset *dataset) {
  /* Two uses of one dataset take turns, so they must come back as one. */
  for (int64_t i = 0; dataset->order_count && i < to->complete_count; i++) {
    if (to->complete[i] != dataset) continue;
    put_text(to, "");
    put(to, i);
    return;
  }
  put_text(to, dataset->kind->name);
  put_settings(to, dataset->settings);
  put_function(to, dataset->function);
  put(to, dataset->input_count);
  for (int i = 0; i < dataset->input_count; i++) put_dataset(to, dataset->inputs[i]);
  to->complete[to->complete_count++] = dataset;
}

static writer put_plan(writer to, const stk_dataset *dataset) {
  put(&to, STK_PLAN_VERSION);
  put_dataset(&to, dataset);
  return to;
}

stk_status stk_plan_encode(const stk_dataset *dataset, stk_chunk **out, int64_t *size) {
  *out = NULL;
  if (dataset->calls_host)
    return stk_fail(STK_INVALID_ARGUMENT,
                    "a dataset that calls Python, in a generator or a function, cannot be saved");
  writer to = {.complete =
                   (const stk_dataset **)stk_calloc((size_t)dataset->size, sizeof(stk_dataset *))};
  if (!to.complete) return stk_out_of_memory();
  *size = put_plan(to, dataset).size;
  *out = stk_chunk_new(*size);
  to.data = *out ? (unsigned char *)(*out)->data : NULL;
  if (*out) put_plan(to, dataset);
  stk_free((void *)to.complete);
  return *out ? STK_OK : stk_out_of_memory();
}
