/* Compiling, storing and running programs, with each call failing in turn. */
#include <inttypes.h>
#include <stdio.h>

#include "faults/sweep.h"
#include "runtime/calls/custom_ops.h"
#include "runtime/device/storage.h"
#include "runtime/executable/executable.h"

enum { MOST_RESULTS = 4, MOST_VALUES = 64 };

typedef struct {
  stk_bytes bytecode;
  bool on_reference;
  float results[MOST_RESULTS][MOST_VALUES];
} trial;

static stk_status compile_and_run(void *context, uint32_t *digest) {
  static stk_device device;
  trial *t = context;
  stk_executable *executable = NULL;
  stk_device_buffer *results[MOST_RESULTS] = {0};
  stk_host host = {0};
  stk_compile_options options = {.reference = t->on_reference};
  stk_storage_trim();
  STK_TRY(stk_executable_compile(&device, t->bytecode, options, &executable));
  stk_status status =
      stk_executable_run(executable, &(stk_call){.results = results, .host = &host});
  stk_host_finish(&host);
  for (int i = 0; i < MOST_RESULTS && results[i]; i++) {
    if (!status) status = stk_buffer_download(results[i], t->results[i], NULL);
    stk_buffer_destroy(results[i]);
  }
  fold_bytes(digest, t->results, sizeof t->results);
  stk_executable_destroy(executable);
  return status;
}

static void expect_no_buffers(void *context __attribute__((unused)),
                              uint32_t sound __attribute__((unused))) {
  assert_int_equal(stk_storage_read_stats().in_use, 0);
  remove_files("stored/*");
}

static void sweep_allocations(const char *name, stk_bytes bytecode) {
  trial trials[2] = {{.bytecode = bytecode}, {.bytecode = bytecode, .on_reference = true}};
  for (int i = 0; i < 2; i++)
    assert_true(
        sweep(&(workload){name, compile_and_run, expect_no_buffers, &trials[i]}, NO_MEMORY) > 10);
  assert_true(trials[0].results[0][0] != 0);
  for (int i = 0; i < MOST_RESULTS; i++)
    for (int k = 0; k < MOST_VALUES; k++)
      assert_float_equal(trials[0].results[i][k], trials[1].results[i][k], 1e-4);
}

TEST(any_allocation_of_layers_may_fail) {
  apply_flags("");
  sweep_allocations("layers", read_sample("layers.mlirbc"));
}

TEST(any_allocation_of_a_pipeline_or_of_replicas_may_fail) {
  apply_flags("--auto_select_units=2");
  sweep_allocations("pipelined", read_sample("pipelined.mlirbc"));
  sweep_allocations("replicated", read_sample("replicated.mlirbc"));
}

/* Threads are kept for later runs, so this must come before any other that has two units. */
TEST(a_unit_without_a_thread_fails_the_run_alone) {
  apply_flags("--auto_select_units=2");
  trial t = {.bytecode = read_sample("pipelined.mlirbc")};
  inject_fault(NO_THREAD, 0, true);
  stk_status status = compile_and_run(&t, &(uint32_t){0});
  end_fault();
  assert_fails(status, STK_RESOURCE_EXHAUSTED, "cannot start a thread");
  assert_ok(compile_and_run(&t, &(uint32_t){0}));
}

TEST(without_pages_for_machine_code_the_kernels_run) {
  trial t = {.bytecode = read_sample("layers.mlirbc")};
  uint32_t on_kernels = 0;
  apply_flags("--compiler.machine_code=false");
  assert_ok(compile_and_run(&t, &on_kernels));
  apply_flags("");
  for (int call = 0; call < 2; call++) {
    uint32_t digest = 0;
    inject_fault(NO_PAGES, call, true);
    stk_status status = compile_and_run(&t, &digest);
    end_fault();
    assert_ok(status);
    assert_int_equal(digest, on_kernels);
  }
}

TEST(any_allocation_around_a_custom_op_may_fail) {
  enum { DIGITS = 16 };
  uint64_t library = 0;
  char hash[DIGITS + 1];
  apply_flags("");
  assert_ok(stk_custom_op_open(SNAKE_LIBRARY, "snake", &library));
  snprintf(hash, sizeof hash, "%016" PRIx64, library);
  stk_bytes bytecode = read_sample("custom_op.mlirbc");
  for (void *at; (at = memmem(bytecode.data, bytecode.size, "0000000000000000 snake", DIGITS + 6));)
    memcpy(at, hash, DIGITS);
  sweep_allocations("custom op", bytecode);
}

TEST(any_call_that_stores_a_program_may_fail) {
  apply_flags(
      "--serialization_output_folder=stored --save_vertex_graph=stored "
      "--tensor_map_file_path=stored --save_interval_report=stored "
      "--allow_recompute --floating_point_behaviour.inv --use_ipu_model");
  workload work = {"stored", compile_and_run, expect_no_buffers,
                   &(trial){.bytecode = read_sample("layers.mlirbc")}};
  assert_true(sweep(&work, BROKEN_DISK) > 20);
  assert_true(sweep(&work, NO_MEMORY) > 10);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_unit_without_a_thread_fails_the_run_alone),
      cmocka_unit_test(any_allocation_of_layers_may_fail),
      cmocka_unit_test(any_allocation_of_a_pipeline_or_of_replicas_may_fail),
      cmocka_unit_test(without_pages_for_machine_code_the_kernels_run),
      cmocka_unit_test(any_allocation_around_a_custom_op_may_fail),
      cmocka_unit_test(any_call_that_stores_a_program_may_fail)};
  return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
