/* Storage, transfers, and buffers through an executable. */
#include "base/memory.h"
#include "ir/sample.h"
#include "runtime/device/transfer.h"
#include "runtime/executable/executable.h"

static stk_storage *create(size_t size) {
  stk_storage *storage = NULL;
  assert_ok(stk_storage_create(size, &storage));
  assert_int_equal((uintptr_t)stk_storage_data(storage) % STK_CACHE_LINE, 0);
  return storage;
}

TEST(a_released_block_is_reused) {
  for (size_t size = 0; size < 100000; size += size / 7 + 1) {
    stk_storage_release(create(size));
    int64_t allocations = stk_storage_read_stats().heap_allocations;
    stk_storage *again = create(size);
    memset(stk_storage_data(again), 1, size);
    stk_storage_release(again);
    assert_int_equal(stk_storage_read_stats().heap_allocations, allocations);
  }
}

TEST(the_cache_is_bounded_and_forgets) {
  for (size_t megabytes = 1; megabytes < 64; megabytes += 3) {
    stk_storage_release(create(megabytes << 20));
    stk_storage_stats stats = stk_storage_read_stats();
    assert_in_range(stats.cached, 1, stats.peak_in_use * 3 / 2 + (64 << 20));
  }
  for (int i = 0; i < 300000; i++) stk_storage_release(create(1));
  assert_int_equal(stk_storage_read_stats().cached, STK_CACHE_LINE);
}

/* Into each order of axes, from a source that runs backwards along one and skips along another. */
TEST(a_transfer_matches_a_plain_loop) {
  enum { A = 35, B = 67, C = 130, COUNT = A * B * C };
  static const int64_t dims[] = {A, B, C};
  static const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
  static int32_t from[2 * COUNT], to[COUNT];
  for (int i = 0; i < 2 * COUNT; i++) from[i] = i;
  stk_pool *pool = NULL;
  assert_ok(stk_pool_create(3, &pool));
  for (int trial = 0; trial < 12; trial++) {
    int64_t skip = trial % 2 + 1;
    int64_t from_strides[] = {-4 * skip * B * C, 4 * skip * C, 4 * skip}, to_strides[3];
    int64_t first = skip * (A - 1) * B * C;
    for (int64_t i = 2, stride = 4; i >= 0; stride *= dims[orders[trial / 2][i--]])
      to_strides[orders[trial / 2][i]] = stride;
    stk_transfer(pool, (stk_shape){STK_I32, 3, dims}, to, to_strides, from + first, from_strides);
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) {
      int64_t a = i / (B * C), b = i / C % B, c = i % C;
      wrong += to[(a * to_strides[0] + b * to_strides[1] + c * to_strides[2]) / 4] !=
               first + (a * from_strides[0] + b * from_strides[1] + c * from_strides[2]) / 4;
    }
    assert_int_equal(wrong, 0);
  }
  stk_pool_destroy(pool);
}

static const float sample_input[8] = {1, 2, 3, 4, 5, 6, 7, 8};

typedef struct {
  stk_device device;
  stk_executable *executable;
  stk_device_buffer *args[2], *results[4];
  stk_call call;
} sample_run;

static void set_up(sample_run *run) {
  *run = (sample_run){stk_default_device(), .call = {run->args, 2, .results = run->results}};
  assert_ok(stk_executable_compile(&run->device, sample_bytecode(), (stk_compile_options){0},
                                   &run->executable));
  stk_shape matrix = {STK_F32, 2, (int64_t[]){2, 4}};
  assert_ok(stk_buffer_upload(&run->device, matrix, sample_input, NULL, &run->args[0]));
  assert_ok(stk_buffer_upload(&run->device, (stk_shape){.dtype = STK_I32}, &(int32_t){1}, NULL,
                              &run->args[1]));
}

static void tear_down(sample_run *run) {
  for (int i = 0; i < 2; i++) stk_buffer_destroy(run->args[i]);
  for (int i = 0; i < 4; i++) stk_buffer_destroy(run->results[i]);
  stk_executable_destroy(run->executable);
  assert_int_equal(stk_storage_read_stats().in_use, 0);
}

static void assert_holds(stk_device_buffer *buffer, const float *expected) {
  float values[8];
  assert_ok(stk_buffer_download(buffer, values, NULL));
  assert_memory_equal(values, expected, sizeof values);
}

TEST(a_kept_argument_is_not_donated) {
  sample_run run;
  set_up(&run);
  run.call.kept = (stk_ints){(int64_t[]){0}, 1};
  assert_ok(stk_executable_run(run.executable, &run.call));
  assert_holds(run.args[0], sample_input);
  assert_holds(run.results[0], (float[]){4, 3, 2, 1, 8, 7, 6, 5});
  tear_down(&run);
}

TEST(wrong_arguments_are_named_and_nothing_is_donated) {
  sample_run run;
  set_up(&run);
  stk_call call = {(stk_device_buffer *[]){run.args[0], run.args[0]}, 2, .results = run.results};
  assert_fails(stk_executable_run(run.executable, &call), STK_INVALID_ARGUMENT,
               "argument 1 is float32[2,4], but the program takes int32[]");
  call.arg_count = 1;
  assert_fails(stk_executable_run(run.executable, &call), STK_INVALID_ARGUMENT,
               "takes 2 arguments");
  stk_buffer_delete(run.args[1]);
  assert_fails(stk_executable_run(run.executable, &run.call), STK_INVALID_ARGUMENT, "deleted");
  assert_holds(run.args[0], sample_input);
  tear_down(&run);
}

TEST(any_allocation_of_a_run_may_fail) {
  bool untouched = false;
  for (int64_t count = 0; !untouched; count++) {
    sample_run run;
    set_up(&run);
    stk_storage_trim();
    stk_fail_allocation_after(count);
    stk_status status = stk_executable_run(run.executable, &run.call);
    untouched = stk_fail_allocation_after(-1);
    if (status) assert_int_equal(stk_status_code(status), STK_RESOURCE_EXHAUSTED);
    if (untouched) assert_ok(status);
    if (!stk_buffer_is_deleted(run.args[0])) assert_holds(run.args[0], sample_input);
    stk_status_free(status);
    tear_down(&run);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_released_block_is_reused),
      cmocka_unit_test(the_cache_is_bounded_and_forgets),
      cmocka_unit_test(a_transfer_matches_a_plain_loop),
      cmocka_unit_test(a_kept_argument_is_not_donated),
      cmocka_unit_test(wrong_arguments_are_named_and_nothing_is_donated),
      cmocka_unit_test(any_allocation_of_a_run_may_fail),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
