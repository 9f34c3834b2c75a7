/* Parses a tensor of Examples, of any shape, straight into one result for each feature.
 * Settings: keys, dtypes, and for feature i shape.i and, if it may be absent, default.i. */
#include <inttypes.h>

#include "base/util.h"
#include "data/map_fn.h"
#include "io/example.h"

/* Shuffled records lie anywhere, so the processor cannot guess which comes next. */
enum { PREFETCH_RECORDS = 4, PREFETCH_BYTES = 1024 };

typedef struct {
  stk_bytes key;
  stk_list_kind kind;
  stk_shape shape;
  int64_t values, bytes; /* a record */
  const void *fallback;  /* or NULL */
} feature;

typedef struct {
  stk_feature_keys *keys;
  int count;
  feature features[];
} parser;

static void free_parser(void *state) {
  stk_free(((parser *)state)->keys);
  stk_free(state);
}

static stk_status about(const feature *wanted, stk_status status) {
  return stk_annotate(status, "feature \"%.*s\"", (int)wanted->key.size, wanted->key.data);
}

static stk_status describe(const stk_settings *settings, int index, stk_dtype dtype, feature *out) {
  int64_t rank = 0;
  const int64_t *dims =
      stk_setting_values(stk_settings_find_nth(settings, "shape", index), STK_I64, &rank);
  out->shape = (stk_shape){dtype, (int)stk_min(rank, STK_MAX_RANK), dims};
  out->kind = stk_list_kind_of(dtype);
  if (!out->kind || rank > STK_ELEMENT_RANK || !stk_shape_is_valid(out->shape))
    return stk_fail(STK_INVALID_ARGUMENT, "cannot be %s", stk_shape_format(out->shape).text);
  out->values = stk_shape_elements(out->shape);
  out->bytes = stk_shape_bytes(out->shape);
  const stk_column *fallback = stk_settings_find_nth(settings, "default", index);
  int64_t count = 0;
  out->fallback = stk_setting_values(fallback, dtype, &count);
  if (fallback && (!out->fallback || count != out->values))
    return stk_fail(STK_INVALID_ARGUMENT, "its default does not fit %s",
                    stk_shape_format(out->shape).text);
  return STK_OK;
}

static stk_status prepare(stk_map_node *node) {
  const stk_settings *settings = node->settings;
  int64_t count = 0;
  int64_t dtype_count = 0;
  const stk_bytes *keys =
      stk_setting_values(stk_settings_find(settings, "keys"), STK_STRING, &count);
  const int64_t *dtypes =
      stk_setting_values(stk_settings_find(settings, "dtypes"), STK_I64, &dtype_count);
  if (count != node->result_count || dtype_count != count)
    return stk_fail(STK_INVALID_ARGUMENT, "needs a key and a type for each result");
  parser *self = node->state = stk_calloc(1, sizeof *self + (size_t)count * sizeof(feature));
  if (!self) return stk_out_of_memory();
  self->count = (int)count;
  for (int i = 0; i < count; i++) {
    feature *wanted = &self->features[i];
    wanted->key = keys[i];
    STK_TRY(about(wanted, describe(settings, i, (stk_dtype)dtypes[i], wanted)));
  }
  return stk_feature_keys_create(keys, self->count, &self->keys);
}

static inline stk_status decode(const feature *wanted, stk_bytes found, char *to) {
  if (wanted->values == 1 && stk_feature_scalar(found, wanted->kind, to)) return STK_OK;
  stk_list_kind kind = STK_LIST_NONE;
  stk_bytes list = {0};
  if (!stk_feature_open(found, &kind, &list)) return stk_fail(STK_INVALID_ARGUMENT, "is malformed");
  if (kind == wanted->kind) {
    int64_t count = stk_list_decode(kind, list, to, wanted->values);
    if (count == wanted->values) return STK_OK;
    if (count < 0) return stk_fail(STK_INVALID_ARGUMENT, "is malformed");
    return stk_fail(STK_INVALID_ARGUMENT, "expected %" PRId64 " values for %s, found %" PRId64,
                    wanted->values, stk_shape_format(wanted->shape).text, count);
  }
  if (kind != STK_LIST_NONE)
    return stk_fail(STK_INVALID_ARGUMENT, "expected %s for %s, found %s",
                    stk_list_kind_name(wanted->kind), stk_shape_format(wanted->shape).text,
                    stk_list_kind_name(kind));
  if (!wanted->fallback)
    return stk_fail(STK_INVALID_ARGUMENT, "is missing, and has no default_value");
  memcpy(to, wanted->fallback, (size_t)wanted->bytes);
  return STK_OK;
}

static inline void prefetch(stk_bytes record) {
  size_t size = record.size < PREFETCH_BYTES ? record.size : PREFETCH_BYTES;
  for (size_t at = 0; at < size; at += STK_CACHE_LINE) __builtin_prefetch(record.data + at);
}

/* Scratch, for each feature. */
typedef struct {
  stk_bytes *found;
  char **to;
} cursors;

/* On failure *done is the number of the bad record. */
static stk_status parse_records(const parser *self, const stk_bytes *records, int64_t count,
                                cursors at, int64_t *done) {
  for (int64_t row = 0; row < count; row++) {
    *done = row;
    if (row + PREFETCH_RECORDS < count) prefetch(records[row + PREFETCH_RECORDS]);
    if (!stk_example_locate(self->keys, records[row], 1, at.found))
      return stk_fail(STK_INVALID_ARGUMENT, "the record is not a well-formed Example");
    for (int i = 0; i < self->count; i++) {
      const feature *wanted = &self->features[i];
      stk_status status = decode(wanted, at.found[i], at.to[i] + row * wanted->bytes);
      if (status) return about(wanted, status);
    }
  }
  return STK_OK;
}

static stk_status parse_run(const stk_map_call *call, int64_t first, int64_t count, cursors at) {
  const parser *self = call->node->state;
  stk_shape outer = stk_column_shape(call->operands[0], first);
  int64_t dims[2 * STK_ELEMENT_RANK];
  memcpy(dims, outer.dims, (size_t)outer.rank * sizeof *dims);
  call->culprit->element = first;
  for (int i = 0; i < self->count; i++) {
    stk_shape shape = self->features[i].shape;
    for (int axis = 0; axis < shape.rank; axis++) dims[outer.rank + axis] = shape.dims[axis];
    void *values = NULL;
    STK_TRY(stk_column_extend(&call->results[i],
                              (stk_shape){shape.dtype, outer.rank + shape.rank, dims}, count,
                              &values));
    at.to[i] = values;
  }
  int64_t rows = stk_shape_elements(outer);
  int64_t done = 0;
  stk_status status =
      parse_records(self, stk_column_at(call->operands[0], first), count * rows, at, &done);
  if (status) *call->culprit = (stk_culprit){first + done / rows, done % rows, rows};
  return status;
}

static stk_status run(const stk_map_call *call) {
  if (call->operands[0]->dtype != STK_STRING)
    return stk_fail(STK_INVALID_ARGUMENT, "takes strings");
  size_t features = (size_t)call->node->result_count;
  cursors at = {stk_calloc(features, sizeof *at.found),
                (char **)stk_calloc(features, sizeof *at.to)};
  stk_status status = at.found && at.to ? STK_OK : stk_out_of_memory();
  for (int64_t first = 0, count = 0; first < call->count && !status; first += count) {
    count = stk_column_run(call->operands[0], first);
    status = parse_run(call, first, count, at);
  }
  stk_free(at.found);
  stk_free((void *)at.to);
  return status;
}

const stk_map_op stk_parse_example_op = {"parse_example", 1,           STK_ANY_COUNT,
                                         prepare,         free_parser, run};
