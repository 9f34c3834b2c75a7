/* The public face of the engine: builds a plan step by step, and runs it. */
#include "stoker/input.h"

#include <inttypes.h>

#include "data/iterator/iterator.h"
#include "io/files.h"
#include "io/records/example.h"

struct stk_input {
  stk_dataset *plan;
  stk_iterator *iterator;
  bool at_end;
  stk_input_tensor *tensors;
  stk_chunk *state;
};

void stk_input_close(stk_input *input) {
  if (!input) return;
  stk_iterator_destroy(input->iterator);
  stk_release(input->plan);
  stk_release(input->state);
  stk_free(input->tensors);
  stk_free(input);
}

/* Puts a stage on top of *plan, if there is one. */
static stk_status extend(stk_dataset **plan, const char *kind, stk_dataset *second,
                         stk_map_fn *function, const stk_setting *items, int count) {
  stk_settings *settings = NULL;
  stk_dataset *inputs[] = {*plan, second}, *longer = NULL;
  STK_TRY(stk_settings_create(items, count, &settings));
  stk_status status = stk_dataset_create(kind, inputs, (*plan != NULL) + (second != NULL), settings,
                                         function, &longer);
  stk_release(settings);
  if (status) return status;
  stk_release(*plan);
  *plan = longer;
  return STK_OK;
}

static stk_status add_step(stk_input *input, const char *kind, stk_map_fn *function,
                           const stk_setting *items, int count) {
  if (input->iterator)
    return stk_fail(STK_FAILED_PRECONDITION, "no step can be added once reading has begun");
  return extend(&input->plan, kind, NULL, function, items, count);
}

static stk_status plan_names(const stk_path_list *files, stk_dataset **plan) {
  int64_t count = files->paths.count;
  stk_bytes *names = stk_calloc((size_t)count, sizeof *names);
  if (!names) return stk_out_of_memory();
  for (int i = 0; i < count; i++)
    names[i] =
        (stk_bytes){(const unsigned char *)files->paths.items[i], strlen(files->paths.items[i])};
  stk_setting tensor = {"tensor.0", {STK_STRING, 1, &count}, names};
  stk_status status = extend(plan, "slices", NULL, NULL, &tensor, 1);
  stk_free(names);
  return status;
}

static stk_status plan_reading(int parallel_reads, int64_t max_record_bytes, stk_dataset **plan) {
  stk_setting limit = STK_INT_SETTING("max_record_bytes", max_record_bytes);
  if (parallel_reads == 1)
    return extend(plan, "records", NULL, NULL, &limit, max_record_bytes != 0);
  stk_dataset *body = NULL;
  stk_status status = extend(&body, "argument", NULL, NULL, NULL, 0);
  if (!status) status = extend(&body, "records", NULL, NULL, &limit, max_record_bytes != 0);
  if (!status)
    status =
        extend(plan, "interleave", body, NULL, &STK_INT_SETTING("cycle_length", parallel_reads), 1);
  stk_release(body);
  return status;
}

stk_status stk_input_open(const char *const *patterns, int pattern_count, int parallel_reads,
                          int64_t max_record_bytes, stk_input **out) {
  *out = NULL;
  if (pattern_count < 1 || parallel_reads < 1)
    return stk_fail(STK_INVALID_ARGUMENT, "pattern_count and parallel_reads must be positive");
  stk_input *input = stk_calloc(1, sizeof *input);
  if (!input) return stk_out_of_memory();
  stk_path_list files = {0};
  stk_status status = STK_OK;
  for (int i = 0; !status && i < pattern_count; i++) status = stk_file_find(patterns[i], &files);
  stk_path_list_sort(&files, 0);
  if (!status) status = plan_names(&files, &input->plan);
  if (!status) status = plan_reading(parallel_reads, max_record_bytes, &input->plan);
  stk_arena_free(&files.arena);
  if (status)
    stk_input_close(input);
  else
    *out = input;
  return status;
}

stk_status stk_input_shard(stk_input *input, int64_t count, int64_t index) {
  if (index < 0 || index >= count)
    return stk_fail(STK_INVALID_ARGUMENT, "index %" PRId64 " is not one of %" PRId64 " shards",
                    index, count);
  stk_setting items[] = {STK_INT_SETTING("first", index), STK_INT_SETTING("step", count)};
  return add_step(input, "select", NULL, items, 2);
}

stk_status stk_input_shuffle(stk_input *input, int64_t buffer_size, int64_t seed) {
  stk_setting items[] = {STK_INT_SETTING("buffer_size", buffer_size),
                         STK_INT_SETTING("seed", seed & INT64_MAX),
                         STK_INT_SETTING("reshuffle", 1)};
  return add_step(input, "shuffle", NULL, items, 3);
}

stk_status stk_input_batch(stk_input *input, int64_t batch_size, bool drop_remainder) {
  stk_setting items[] = {STK_INT_SETTING("batch_size", batch_size),
                         STK_INT_SETTING("drop_remainder", drop_remainder)};
  return add_step(input, "batch", NULL, items, 2);
}

typedef struct {
  stk_arena arena;
  const stk_input_feature *features;
  int count;
  stk_settings *settings;
  int *results;
} parse_spec;

static stk_status describe_features(void *context) {
  static const int64_t one = 1;
  parse_spec *spec = context;
  stk_arena *arena = &spec->arena;
  stk_bytes *keys = STK_NEW(arena, stk_bytes, spec->count);
  int64_t *dtypes = STK_NEW(arena, int64_t, spec->count), count = spec->count;
  spec->results = STK_NEW(arena, int, spec->count);
  STK_LIST(stk_setting) items = {0};
  for (int i = 0; i < spec->count; i++) {
    const stk_input_feature *feature = &spec->features[i];
    stk_shape shape = {feature->dtype, 1, &feature->length};
    if (!feature->key || !stk_list_kind_of(feature->dtype) || !stk_shape_is_valid(shape))
      return stk_fail(
          STK_INVALID_ARGUMENT,
          "feature %d needs a key, a length from 0 up, and STK_F32, STK_I64 or STK_STRING", i);
    keys[i] = (stk_bytes){(const unsigned char *)feature->key, strlen(feature->key)};
    dtypes[i] = feature->dtype;
    spec->results[i] = i + 1;
    STK_PUSH(arena, items,
             (stk_setting){
                 stk_arena_format(arena, "shape.%d", i), {STK_I64, 1, &one}, &feature->length});
    if (feature->fallback)
      STK_PUSH(arena, items,
               (stk_setting){stk_arena_format(arena, "default.%d", i), shape, feature->fallback});
  }
  STK_PUSH(arena, items, (stk_setting){"keys", {STK_STRING, 1, &count}, keys});
  STK_PUSH(arena, items, (stk_setting){"dtypes", {STK_I64, 1, &count}, dtypes});
  return stk_settings_create(items.items, items.count, &spec->settings);
}

stk_status stk_input_parse(stk_input *input, const stk_input_feature *features, int count) {
  if (count < 1) return stk_fail(STK_INVALID_ARGUMENT, "there must be a feature to parse");
  parse_spec spec = {.features = features, .count = count};
  stk_map_fn *function = NULL;
  stk_status status = stk_arena_try(&spec.arena, describe_features, &spec);
  if (!status) status = stk_map_fn_create(1, &function);
  if (!status)
    status = stk_map_fn_add(function, "parse_example", spec.settings, (stk_map_attachments){0},
                            &(int){0}, 1, count);
  if (!status) status = stk_map_fn_finish(function, spec.results, count);
  if (!status) status = add_step(input, "map", function, NULL, 0);
  stk_release(function);
  stk_release(spec.settings);
  stk_arena_free(&spec.arena);
  return status;
}

static void replace_iterator(stk_input *input, stk_iterator *iterator) {
  stk_iterator_destroy(input->iterator);
  input->iterator = iterator;
  input->at_end = false;
}

static stk_status ensure_epoch(stk_input *input) {
  if (input->iterator && !input->at_end) return STK_OK;
  stk_iterator *iterator = NULL;
  STK_TRY(stk_iterator_create(input->plan, STK_NEXT_ITERATION, stk_shared_pool(), &iterator));
  replace_iterator(input, iterator);
  return STK_OK;
}

stk_status stk_input_next(stk_input *input, const stk_input_tensor **tensors) {
  *tensors = NULL;
  stk_element element;
  STK_TRY(ensure_epoch(input));
  STK_TRY(stk_iterator_next(input->iterator, &element));
  input->at_end = !element.block;
  if (!element.block) return STK_OK;
  if (!input->tensors)
    input->tensors = stk_calloc((size_t)element.block->width, sizeof *input->tensors);
  if (!input->tensors) return stk_out_of_memory();
  for (int i = 0; i < element.block->width; i++) {
    const stk_column *column = &element.block->columns[i];
    stk_shape shape = stk_column_shape(column, element.index);
    input->tensors[i] = (stk_input_tensor){shape.dtype, shape.rank, shape.dims,
                                           stk_column_at(column, element.index)};
  }
  *tensors = input->tensors;
  return STK_OK;
}

stk_status stk_input_save(stk_input *input, stk_bytes *state) {
  *state = (stk_bytes){0};
  stk_release(input->state);
  input->state = NULL;
  int64_t size = 0;
  STK_TRY(ensure_epoch(input));
  STK_TRY(stk_iterator_save(input->iterator, &input->state, &size));
  *state = (stk_bytes){(const unsigned char *)input->state->data, (size_t)size};
  return STK_OK;
}

stk_status stk_input_restore(stk_input *input, stk_bytes state) {
  stk_iterator *iterator = NULL;
  STK_TRY(stk_iterator_restore(input->plan, state, stk_shared_pool(), &iterator));
  replace_iterator(input, iterator);
  return STK_OK;
}
