#include "data/iterator/iterator.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"
#include "io/records/example_writer.h"

enum { FILES = 5, ROWS = 3001, BATCH = 7, WIDE = 600 };

static char folder[] = "/tmp/stoker-test-XXXXXX";
static char paths[FILES][64];
static stk_bytes names[FILES];

static stk_bytes text(const char *string) {
  return (stk_bytes){(const unsigned char *)string, strlen(string)};
}

static int write_files(void **state __attribute__((unused))) {
  static int64_t ids[ROWS];
  static unsigned char padding[ROWS * WIDE];
  assert_non_null(mkdtemp(folder));
  for (int file = 0; file < FILES; file++) {
    snprintf(paths[file], sizeof paths[file], "%s/%d", folder, file);
    names[file] = text(paths[file]);
    for (int i = 0; i < ROWS; i++) ids[i] = file * ROWS + i;
    stk_example_column columns[] = {{text("id"), STK_I64, 1, ids},
                                    {text("padding"), STK_U8, WIDE, padding}};
    stk_record_writer *writer = NULL;
    assert_ok(stk_record_writer_create(paths[file], &writer));
    assert_ok(stk_write_examples(writer, columns, 2, ROWS));
    assert_ok(stk_record_writer_publish(writer, true));
    stk_record_writer_destroy(writer);
  }
  return 0;
}

static int remove_files(void **state __attribute__((unused))) {
  for (int file = 0; file < FILES; file++) unlink(paths[file]);
  return rmdir(folder);
}

/* Takes over the inputs and the function. */
static stk_dataset *stage(const char *kind, stk_dataset *input, stk_dataset *body,
                          stk_map_fn *function, stk_setting setting) {
  stk_settings *settings = NULL;
  stk_dataset *dataset = NULL;
  assert_ok(stk_settings_create(&setting, setting.name != NULL, &settings));
  assert_ok(stk_dataset_create(kind, (stk_dataset *[]){input, body}, !!input + !!body, settings,
                               function, &dataset));
  void *taken[] = {settings, input, body, function};
  for (int i = 0; i < 4; i++) stk_release(taken[i]);
  return dataset;
}

static stk_map_fn *parse_ids(void) {
  stk_bytes key = text("id");
  stk_setting items[] = {{"keys", {STK_STRING, 0, NULL}, &key}, STK_INT_SETTING("dtypes", STK_I64)};
  stk_settings *settings = NULL;
  stk_map_fn *function = NULL;
  assert_ok(stk_settings_create(items, 2, &settings));
  assert_ok(stk_map_fn_create(1, &function));
  assert_ok(stk_map_fn_add(function, "parse_example", settings, (stk_map_attachments){0},
                           (int[]){0}, 1, 1));
  assert_ok(stk_map_fn_finish(function, (int[]){1}, 1));
  stk_release(settings);
  return function;
}

static stk_dataset *pipeline(int64_t files) {
  stk_setting none = {0};
  stk_dataset *body = stage("records", stage("argument", NULL, NULL, NULL, none), NULL, NULL, none);
  stk_setting list = {"tensor.0", {STK_STRING, 1, &files}, names};
  stk_dataset *data = stage("slices", NULL, NULL, NULL, list);
  data = stage("interleave", data, body, NULL, STK_INT_SETTING("cycle_length", 3));
  data = stage("shuffle", data, NULL, NULL, STK_INT_SETTING("buffer_size", 2500));
  data = stage("batch", data, NULL, NULL, STK_INT_SETTING("batch_size", BATCH));
  data = stage("map", data, NULL, parse_ids(), none);
  data = stage("repeat", data, NULL, NULL, STK_INT_SETTING("count", 2));
  return stage("prefetch", data, NULL, NULL, none);
}

static stk_dataset *numbers(const char *name, int64_t value) {
  return stage("range", NULL, NULL, NULL, STK_INT_SETTING(name, value));
}

/* The same ids as pipeline(1), twice over, through the other kinds of stage. */
static stk_dataset *detour(void) {
  stk_setting none = {0};
  stk_dataset *rows = stage("unbatch", pipeline(1), NULL, NULL, none);
  rows = stage("cache", rows, NULL, NULL, none);
  stk_dataset *head = stage("select", stk_retain(rows), NULL, NULL, STK_INT_SETTING("stop", 1500));
  stk_dataset *tail = stage("select", rows, NULL, NULL, STK_INT_SETTING("first", 1500));
  stk_dataset *data = stage("concatenate", head, tail, NULL, none);
  data = stage(
      "choose",
      stage("draws", NULL, NULL, NULL, (stk_setting){"weights", {STK_F64, 0, NULL}, &(double){1}}),
      data, NULL, none);
  data = stage("zip", data, numbers("start", 0), NULL, none);
  data = stage("ignore_errors", data, NULL, NULL, none);
  return stage("batch", data, NULL, NULL, STK_INT_SETTING("batch_size", BATCH));
}

typedef struct {
  int64_t rows, sum, failures;
  uint64_t order;
} summary;

static summary drain(stk_iterator *iterator, int64_t most_batches) {
  summary seen = {0};
  for (int64_t batch = 0; batch < most_batches; batch++) {
    stk_element element;
    stk_status status = stk_iterator_next(iterator, &element);
    if (status) {
      assert_fails(status, STK_RESOURCE_EXHAUSTED, "out of memory");
      seen.failures++;
      continue;
    }
    if (!element.block) break;
    const stk_column *column = &element.block->columns[0];
    const int64_t *ids = stk_column_at(column, element.index);
    for (int64_t i = 0; i < stk_column_shape(column, element.index).dims[0]; i++, seen.rows++) {
      seen.sum += ids[i];
      seen.order = seen.order * 1000003 + (uint64_t)ids[i];
    }
  }
  return seen;
}

TEST(every_record_comes_once_in_one_order_at_any_tile_count) {
  stk_dataset *dataset = pipeline(FILES);
  int64_t total = FILES * ROWS;
  uint64_t order = 0;
  for (int tiles = 1; tiles <= 9; tiles += 2) {
    stk_pool *pool = NULL;
    stk_iterator *iterator = NULL;
    assert_ok(stk_pool_create(tiles, &pool));
    assert_ok(stk_iterator_create(dataset, STK_TRIAL, pool, &iterator));
    summary seen = drain(iterator, INT64_MAX);
    assert_int_equal(seen.rows, 2 * total);
    assert_int_equal(seen.sum, total * (total - 1));
    if (tiles > 1) assert_int_equal(seen.order, order);
    order = seen.order;
    assert_int_equal(stk_iterator_counters(iterator, dataset).elements,
                     2 * ((total + BATCH - 1) / BATCH));
    stk_iterator_destroy(iterator);
    stk_pool_destroy(pool);
  }
  stk_release(dataset);
}

TEST(stops_with_work_in_flight) {
  stk_dataset *dataset = pipeline(FILES);
  for (int batches = 0; batches < 2000; batches += 1 + batches) {
    stk_iterator *iterator = NULL;
    assert_ok(stk_iterator_create(dataset, STK_TRIAL, stk_shared_pool(), &iterator));
    assert_int_equal(drain(iterator, batches).rows, batches * BATCH);
    stk_iterator_destroy(iterator);
  }
  stk_release(dataset);
}

TEST(resumes_anywhere_on_a_plan_that_was_built_alike) {
  for (int batches = 0; batches < 4400; batches += 1 + batches) {
    stk_dataset *datasets[2];
    for (int i = 0; i < 2; i++)
      datasets[i] = batches % 4 == 3 && batches < 600 ? detour() : pipeline(FILES);
    stk_iterator *original = NULL;
    stk_iterator *resumed = NULL;
    stk_chunk *saved = NULL;
    int64_t size = 0;
    assert_ok(stk_iterator_create(datasets[0], STK_NEXT_ITERATION, stk_shared_pool(), &original));
    drain(original, batches);
    assert_ok(stk_iterator_save(original, &saved, &size));
    stk_bytes bytes = {(unsigned char *)saved->data, (size_t)size};
    assert_ok(stk_iterator_restore(datasets[1], bytes, stk_shared_pool(), &resumed));
    assert_int_equal(drain(resumed, INT64_MAX).order, drain(original, INT64_MAX).order);
    stk_iterator_destroy(original);
    stk_iterator_destroy(resumed);
    stk_release(saved);
    for (int i = 0; i < 2; i++) stk_release(datasets[i]);
  }
}

static void fail_each_allocation(stk_dataset *dataset) {
  bool untouched = false;
  for (int64_t count = 0; !untouched; count += 1 + count / 100) {
    stk_iterator *iterator = NULL;
    stk_fail_allocation_after(count);
    stk_status status = stk_iterator_create(dataset, STK_TRIAL, stk_shared_pool(), &iterator);
    if (status) {
      assert_fails(status, STK_RESOURCE_EXHAUSTED, "out of memory");
      continue;
    }
    summary seen = drain(iterator, INT64_MAX);
    stk_iterator_destroy(iterator);
    untouched = stk_fail_allocation_after(-1);
    assert_true(seen.failures == 1 || seen.rows == 2 * ROWS);
  }
  stk_release(dataset);
}

TEST(a_failed_allocation_is_reported_or_harmless) {
  fail_each_allocation(pipeline(1));
  fail_each_allocation(detour());
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_record_comes_once_in_one_order_at_any_tile_count),
      cmocka_unit_test(resumes_anywhere_on_a_plan_that_was_built_alike),
      cmocka_unit_test(stops_with_work_in_flight),
      cmocka_unit_test(a_failed_allocation_is_reported_or_harmless)};
  return cmocka_run_group_tests(tests, write_files, remove_files);
}
