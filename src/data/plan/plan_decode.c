#include "base/arena.h"
#include "base/util.h"
#include "data/plan/plan_format.h"
#include "io/wire.h"

enum { MOST_VALUES = 1 << 16, DEEPEST_FUNCTION = 64 };

typedef struct {
  stk_wire wire;
  stk_arena arena; /* what is needed only while decoding */
  const char *const *files;
  int file_count, lists_replaced;
  int version;
  stk_pins complete; /* the datasets so far */
} reader;

static stk_status malformed(void) { return stk_fail(STK_DATA_LOSS, "the dataset is malformed"); }

static stk_status get_up_to(reader *from, int64_t most, int64_t *out) {
  uint64_t number = 0;
  if (!stk_wire_varint(&from->wire, &number) || number > (uint64_t)most) return malformed();
  *out = (int64_t)number;
  return STK_OK;
}

static stk_status get_int(reader *from, int64_t most, int *out) {
  int64_t number = 0;
  STK_TRY(get_up_to(from, stk_min(most, INT32_MAX), &number));
  *out = (int)number;
  return STK_OK;
}

static int64_t bytes_left(const reader *from) { return from->wire.end - from->wire.at; }

/* Zeroed. Each item of a list takes at least a byte, which bounds what damage can ask for. */
static stk_status allocate(reader *from, int64_t count, size_t size, void **out) {
  *out = stk_arena_alloc(&from->arena, (size_t)count + 1, size);
  return *out ? STK_OK : stk_out_of_memory();
}

static stk_status get_list(reader *from, size_t size, int *count, void **items) {
  STK_TRY(get_int(from, bytes_left(from), count));
  return allocate(from, *count, size, items);
}

static stk_status get_bytes(reader *from, stk_bytes *out) {
  int64_t size = 0;
  STK_TRY(get_up_to(from, INT64_MAX, &size));
  return stk_wire_take(&from->wire, (uint64_t)size, out) ? STK_OK : malformed();
}

static stk_status get_text(reader *from, const char **out) {
  stk_bytes bytes = {0};
  void *text = NULL;
  STK_TRY(get_bytes(from, &bytes));
  STK_TRY(allocate(from, (int64_t)bytes.size, 1, &text));
  if (bytes.size) memcpy(text, bytes.data, bytes.size);
  *out = text;
  return STK_OK;
}

static stk_status get_ints(reader *from, int **items, int *count) {
  STK_TRY(get_list(from, sizeof **items, count, (void **)items));
  for (int i = 0; i < *count; i++) STK_TRY(get_int(from, INT32_MAX, &(*items)[i]));
  return STK_OK;
}

static stk_status get_shape(reader *from, stk_shape *out) {
  int dtype = 0;
  int64_t *dims = NULL;
  STK_TRY(get_int(from, STK_STRING, &dtype));
  STK_TRY(get_list(from, sizeof *dims, &out->rank, (void **)&dims));
  for (int i = 0; i < out->rank; i++) STK_TRY(get_up_to(from, INT64_MAX, &dims[i]));
  out->dtype = (stk_dtype)dtype;
  out->dims = dims;
  return stk_shape_is_valid(*out) ? STK_OK : malformed();
}

static stk_status get_setting(reader *from, stk_setting *out) {
  STK_TRY(get_text(from, &out->name));
  STK_TRY(get_shape(from, &out->shape));
  if (out->shape.dtype != STK_STRING) {
    stk_bytes values = {0};
    STK_TRY(get_bytes(from, &values));
    out->values = values.data;
    return (int64_t)values.size == stk_shape_bytes(out->shape) ? STK_OK : malformed();
  }
  int64_t count = stk_shape_elements(out->shape);
  if (count > bytes_left(from)) return malformed();
  stk_bytes *strings = NULL;
  STK_TRY(allocate(from, count, sizeof *strings, (void **)&strings));
  for (int64_t i = 0; i < count; i++) STK_TRY(get_bytes(from, &strings[i]));
  out->values = strings;
  return STK_OK;
}

static stk_setting *lone_list_of_strings(stk_setting *items, int count) {
  stk_setting *first = NULL;
  for (int i = 0; i < count; i++) {
    if (strcmp(items[i].name, "tensor.1") == 0) return NULL;
    if (strcmp(items[i].name, "tensor.0") == 0) first = &items[i];
  }
  return first && first->shape.dtype == STK_STRING && first->shape.rank == 1 ? first : NULL;
}

static stk_status replace_files(reader *from, stk_setting *list) {
  stk_bytes *names = NULL;
  STK_TRY(allocate(from, from->file_count, sizeof *names, (void **)&names));
  for (int i = 0; i < from->file_count; i++)
    names[i] = (stk_bytes){(const unsigned char *)from->files[i], strlen(from->files[i])};
  list->values = names;
  *(int64_t *)list->shape.dims = from->file_count;
  from->lists_replaced++;
  return STK_OK;
}

static stk_status get_settings(reader *from, bool of_slices, stk_settings **out) {
  stk_setting *items = NULL;
  int count = 0;
  STK_TRY(get_list(from, sizeof *items, &count, (void **)&items));
  for (int i = 0; i < count; i++) STK_TRY(get_setting(from, &items[i]));
  stk_setting *list = from->files && of_slices ? lone_list_of_strings(items, count) : NULL;
  if (list) STK_TRY(replace_files(from, list));
  return stk_settings_create(items, count, out);
}

static stk_status get_function(reader *from, int depth, stk_map_fn **out);

static stk_status get_node(reader *from, int depth, stk_map_fn *function) {
  const char *op = NULL;
  stk_settings *settings = NULL;
  stk_map_attachments attached = {0};
  int *operands = NULL;
  int operand_count = 0, result_count = 0;
  const unsigned char *start = from->wire.at;
  STK_TRY(get_text(from, &op));
  STK_TRY(get_settings(from, false, &settings));
  stk_status status = get_function(from, depth + 1, &attached.bodies[0]);
  if (!status) status = get_function(from, depth + 1, &attached.bodies[1]);
  if (!status) status = get_ints(from, &operands, &operand_count);
  /* An op has a few results, or its settings or bodies describe each. */
  if (!status) status = get_int(from, from->wire.at - start, &result_count);
  if (!status)
    status =
        stk_map_fn_add(function, op, settings, attached, operands, operand_count, result_count);
  stk_release(settings);
  stk_release(attached.bodies[0]);
  stk_release(attached.bodies[1]);
  return status;
}

/* The caller releases *out, also after a failure. */
static stk_status get_function(reader *from, int depth, stk_map_fn **out) {
  int present = 0, params = 0, nodes = 0, result_count = 0;
  int *results = NULL;
  STK_TRY(get_int(from, depth < DEEPEST_FUNCTION, &present));
  if (!present) return STK_OK;
  STK_TRY(get_int(from, MOST_VALUES, &params));
  STK_TRY(get_int(from, bytes_left(from), &nodes));
  STK_TRY(stk_map_fn_create(params, out));
  for (int i = 0; i < nodes; i++) STK_TRY(get_node(from, depth, *out));
  STK_TRY(get_ints(from, &results, &result_count));
  return stk_map_fn_finish(*out, results, result_count);
}

static stk_status get_earlier_dataset(reader *from, stk_dataset **out) {
  int64_t number = 0;
  if (!from->complete.count) return malformed();
  STK_TRY(get_up_to(from, from->complete.count - 1, &number));
  *out = stk_retain(from->complete.items[number]);
  return STK_OK;
}

/* The caller releases *out, also after a failure. */
static stk_status get_dataset(reader *from, int depth, stk_dataset **out) {
  const char *kind = NULL;
  stk_settings *settings = NULL;
  stk_map_fn *function = NULL;
  stk_dataset **inputs = NULL;
  int count = 0;
  if (depth > STK_DEEPEST_PLAN) return malformed();
  STK_TRY(get_text(from, &kind));
  if (!*kind) return get_earlier_dataset(from, out);
  STK_TRY(get_settings(from, strcmp(kind, "slices") == 0, &settings));
  stk_status status = get_function(from, 0, &function);
  if (!status) status = get_list(from, sizeof(stk_dataset *), &count, (void **)&inputs);
  for (int i = 0; !status && i < count; i++) status = get_dataset(from, depth + 1, &inputs[i]);
  if (!status) status = stk_dataset_create(kind, inputs, count, settings, function, out);
  if (!status) (*out)->is_of_0_1 = from->version == 1;
  if (!status) status = stk_pins_add(&from->complete, *out);
  for (int i = 0; inputs && inputs[i]; i++) stk_release(inputs[i]);
  stk_release(function);
  stk_release(settings);
  return status;
}

static stk_status get_plan(reader *from, stk_dataset **out) {
  STK_TRY(get_int(from, INT32_MAX, &from->version));
  if (!from->version || from->version > STK_PLAN_VERSION)
    return stk_fail(STK_UNIMPLEMENTED,
                    "the dataset has version %d, and this release reads up to %d", from->version,
                    STK_PLAN_VERSION);
  STK_TRY(get_dataset(from, 0, out));
  if (bytes_left(from)) return malformed();
  if (from->files && from->lists_replaced != 1)
    return stk_fail(STK_INVALID_ARGUMENT,
                    "other files can replace only a single list of names, and the dataset has %d",
                    from->lists_replaced);
  return STK_OK;
}

stk_status stk_plan_decode(stk_bytes bytes, const char *const *files, int file_count,
                           stk_dataset **out) {
  *out = NULL;
  reader from = {.wire = stk_wire_of(bytes), .files = files, .file_count = file_count};
  stk_status status = get_plan(&from, out);
  stk_arena_free(&from.arena);
  stk_pins_free(&from.complete);
  if (status) {
    stk_release(*out);
    *out = NULL;
  }
  return status;
}
