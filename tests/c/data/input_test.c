#include "stoker/input.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "check.h"
#include "io/records/example_writer.h"

enum { FILES = 2, ROWS = 50, RECORDS = FILES * ROWS };

static char folder[] = "/tmp/stoker-input-XXXXXX", pattern[64];

static const char *file_name(int file) {
  static char path[64];
  snprintf(path, sizeof path, "%s/part-%d", folder, file);
  return path;
}

static int write_files(void **state) {
  (void)state;
  assert_non_null(mkdtemp(folder));
  snprintf(pattern, sizeof pattern, "%s/part-*", folder);
  for (int file = 0; file < FILES; file++) {
    int64_t numbers[ROWS];
    for (int row = 0; row < ROWS; row++) numbers[row] = row * FILES + file;
    stk_record_writer *writer = NULL;
    stk_example_column column = {{(const unsigned char *)"n", 1}, STK_I64, 1, numbers};
    assert_ok(stk_record_writer_create(file_name(file), &writer));
    if (file)
      assert_ok(stk_record_writer_compress(writer, &(stk_deflate_options){STK_GZIP, 1, 15, 8, 0}));
    assert_ok(stk_write_examples(writer, &column, 1, ROWS));
    assert_ok(stk_record_writer_publish(writer, true));
    stk_record_writer_destroy(writer);
  }
  return 0;
}

static int remove_files(void **state) {
  (void)state;
  for (int file = 0; file < FILES; file++) unlink(file_name(file));
  return rmdir(folder);
}

static stk_status build(int shards, int shuffle, stk_input **input) {
  stk_input_feature features[] = {{"n", STK_I64, 1, NULL}, {"absent", STK_F32, 2, (float[]){3, 4}}};
  STK_TRY(stk_input_open((const char *[]){pattern}, 1, FILES, 0, input));
  STK_TRY(stk_input_shard(*input, shards, shards - 1));
  STK_TRY(stk_input_shuffle(*input, shuffle, 7));
  STK_TRY(stk_input_batch(*input, 8, false));
  return stk_input_parse(*input, features, 2);
}

static stk_status finish_epoch(stk_input *input, int64_t *numbers, int *count) {
  for (*count = 0;;) {
    const stk_input_tensor *batch = NULL;
    STK_TRY(stk_input_next(input, &batch));
    if (!batch) return STK_OK;
    assert_true(batch[1].dtype == STK_F32 && batch[1].rank == 2 && batch[1].dims[1] == 2);
    assert_true(((const float *)batch[1].data)[2 * batch[1].dims[0] - 1] == 4);
    for (int row = 0; row < batch[0].dims[0]; row++)
      numbers[(*count)++] = ((const int64_t *)batch[0].data)[row];
  }
}

TEST(files_take_turns_and_a_shard_keeps_its_share) {
  stk_input *input = NULL;
  int64_t numbers[RECORDS] = {0};
  int count = 0;
  assert_ok(build(3, 1, &input));
  assert_ok(finish_epoch(input, numbers, &count));
  assert_int_equal(count, 33);
  for (int i = 0; i < count; i++) assert_int_equal(numbers[i], 3 * i + 2);
  assert_fails(stk_input_batch(input, 2, false), STK_FAILED_PRECONDITION, "reading has begun");
  stk_input_close(input);
}

TEST(epochs_differ_and_a_saved_place_goes_on_alike) {
  stk_input *first = NULL, *second = NULL;
  int64_t numbers[2][RECORDS] = {{0}}, copy[RECORDS] = {0};
  int count = 0;
  const stk_input_tensor *batch = NULL;
  stk_bytes place;
  assert_ok(build(1, 30, &first));
  assert_ok(build(1, 30, &second));
  assert_ok(stk_input_next(first, &batch));
  assert_ok(stk_input_save(first, &place));
  assert_ok(stk_input_restore(second, place));
  for (int epoch = 0; epoch < 2; epoch++) {
    assert_ok(finish_epoch(first, numbers[epoch], &count));
    assert_ok(finish_epoch(second, copy, &count));
    assert_int_equal(count, epoch ? RECORDS : RECORDS - 8);
    assert_memory_equal(numbers[epoch], copy, (size_t)count * sizeof *copy);
  }
  assert_memory_not_equal(numbers[0], numbers[1] + 8, (RECORDS - 8) * sizeof *copy);
  stk_input_close(first);
  stk_input_close(second);
}

TEST(a_refused_step_changes_nothing) {
  stk_input *input = NULL;
  const stk_input_tensor *record = NULL;
  assert_fails(stk_input_open((const char *[]){"absent*"}, 1, 1, 0, &input), STK_NOT_FOUND,
               "absent*");
  assert_ok(stk_input_open((const char *[]){pattern}, 1, 1, 0, &input));
  assert_fails(stk_input_batch(input, 0, false), STK_INVALID_ARGUMENT, "batch_size");
  assert_fails(stk_input_shard(input, 2, 2), STK_INVALID_ARGUMENT, "2 shards");
  assert_fails(stk_input_parse(input, &(stk_input_feature){"n", STK_U8, 1, NULL}, 1),
               STK_INVALID_ARGUMENT, "feature 0");
  assert_ok(stk_input_next(input, &record));
  assert_true(record && record->dtype == STK_STRING && record->rank == 0);
  stk_input_close(input);
}

TEST(any_allocation_may_fail) {
  for (int64_t n = 0, untouched = 0; !untouched; n++) {
    stk_input *input = NULL;
    int64_t numbers[RECORDS];
    int count = 0;
    stk_fail_allocation_after(n);
    stk_status status = build(1, 30, &input);
    if (!status) status = finish_epoch(input, numbers, &count);
    stk_input_close(input);
    untouched = stk_fail_allocation_after(-1);
    assert_true(status ? stk_status_code(status) == STK_RESOURCE_EXHAUSTED : count == RECORDS);
    stk_status_free(status);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(files_take_turns_and_a_shard_keeps_its_share),
      cmocka_unit_test(epochs_differ_and_a_saved_place_goes_on_alike),
      cmocka_unit_test(a_refused_step_changes_nothing), cmocka_unit_test(any_allocation_may_fail)};
  return cmocka_run_group_tests(tests, write_files, remove_files);
}
