/* Parses a tensor of Examples, of any shape, straight into one result for each feature.
 * Settings: keys, dtypes, and for feature i shape.i and, if it may be absent, default.i. A feature
 * whose entry in `boxed` is 1 has any number of values, and becomes a box (lists.c). With
 * `sequences`, the keys are those of a SequenceExample's feature lists, which are all boxed; an
 * entry of 2 then means that the list must be there. */
#include <inttypes.h>

#include "base/util.h"
#include "data/plan/map_fn.h"
#include "io/records/example.h"

/* Shuffled records lie anywhere, so the processor cannot guess which comes next. */
enum { PREFETCH_RECORDS = 4, PREFETCH_BYTES = 1024 };

enum { DENSE, BOXED, REQUIRED_BOX };

typedef struct {
  stk_bytes key;
  int64_t form;
  stk_list_kind kind;
  stk_shape shape;
  int64_t values, bytes; /* a record */
  const void *fallback;  /* or NULL */
} feature;

typedef struct {
  stk_feature_keys *keys;
  bool sequences;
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
  if (out->form != DENSE) out->shape = (stk_shape){STK_STRING, 0, NULL};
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
  int64_t form_count = 0;
  const int64_t *forms =
      stk_setting_values(stk_settings_find(settings, "boxed"), STK_I64, &form_count);
  if (count != node->result_count || dtype_count != count || (forms && form_count != count))
    return stk_fail(STK_INVALID_ARGUMENT, "needs a key and a type for each result");
  parser *self = node->state = stk_calloc(1, sizeof *self + (size_t)count * sizeof(feature));
  if (!self) return stk_out_of_memory();
  self->count = (int)count;
  self->sequences = stk_settings_int(settings, "sequences", 0);
  for (int i = 0; i < count; i++) {
    feature *wanted = &self->features[i];
    wanted->key = keys[i];
    wanted->form = forms ? forms[i] : DENSE;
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

static stk_status check_list(const feature *wanted, stk_bytes found) {
  stk_list_kind kind = STK_LIST_NONE;
  stk_bytes list = {0};
  if (!stk_feature_open(found, &kind, &list)) return stk_fail(STK_INVALID_ARGUMENT, "is malformed");
  if (kind == STK_LIST_NONE) return STK_OK;
  if (kind != wanted->kind)
    return stk_fail(STK_INVALID_ARGUMENT, "expected %s, found %s", stk_list_kind_name(wanted->kind),
                    stk_list_kind_name(kind));
  if (stk_list_decode(kind, list, NULL, 0) < 0)
    return stk_fail(STK_INVALID_ARGUMENT, "is malformed");
  return STK_OK;
}

/* A box is checked here, where a failure can still name its record. */
static inline stk_status box(const parser *self, const feature *wanted, stk_bytes found, char *to) {
  *(stk_bytes *)to = found;
  stk_bytes floats;
  if (!self->sequences)
    return wanted->kind == STK_LIST_FLOAT && stk_feature_floats(found, &floats)
               ? STK_OK
               : check_list(wanted, found);
  if (wanted->form == REQUIRED_BOX && !found.data)
    return stk_fail(STK_INVALID_ARGUMENT, "is missing, and allow_missing is not set");
  stk_wire steps = stk_wire_of(found);
  stk_bytes step;
  for (int64_t i = 0; stk_feature_list_next(&steps, &step); i++)
    STK_TRY(stk_annotate(check_list(wanted, step), "step %" PRId64, i));
  return steps.at == steps.end ? STK_OK : stk_fail(STK_INVALID_ARGUMENT, "is malformed");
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
    if (!stk_example_locate(self->keys, records[row], self->sequences ? 2 : 1, at.found))
      return stk_fail(STK_INVALID_ARGUMENT, "the record is not a well-formed Example");
    for (int i = 0; i < self->count; i++) {
      const feature *wanted = &self->features[i];
      char *to = at.to[i] + row * wanted->bytes;
      stk_status status = wanted->form == DENSE ? decode(wanted, at.found[i], to)
                                                : box(self, wanted, at.found[i], to);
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

const stk_map_op stk_parse_example_op = {
    "parse_example", 1, STK_ANY_COUNT, prepare, free_parser, run, 0};
