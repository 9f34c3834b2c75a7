/* Many threads at once on what they may share. `make test-threads` looks for races in this. */
#include <pthread.h>
#include <stdatomic.h>

#include "base/util.h"
#include "data/feed_source.h"
#include "data/plan/plan_format.h"
#include "faults/sweep.h"
#include "runtime/executable/executable.h"
#include "runtime/queues/outfeed.h"

enum { THREADS = 64 };

typedef struct {
  stk_status (*work)(void *shared, uint32_t *digest);
  void *shared;
  pthread_barrier_t *gate;
  pthread_t thread;
  stk_status status;
  uint32_t digest;
} member;

static void *join_in(void *argument) {
  member *self = argument;
  pthread_barrier_wait(self->gate);
  self->status = self->work(self->shared, &self->digest);
  return NULL;
}

/* Returns the digest that all agree on. */
static uint32_t in_a_crowd(stk_status (*work)(void *shared, uint32_t *digest), void *shared) {
  member crowd[THREADS];
  pthread_barrier_t gate;
  pthread_barrier_init(&gate, NULL, THREADS);
  for (member *m = crowd; m < crowd + THREADS; m++) {
    *m = (member){.work = work, .shared = shared, .gate = &gate};
    assert_int_equal(pthread_create(&m->thread, NULL, join_in, m), 0);
  }
  for (member *m = crowd; m < crowd + THREADS; m++) pthread_join(m->thread, NULL);
  for (member *m = crowd; m < crowd + THREADS; m++) {
    assert_ok(m->status);
    assert_int_equal(m->digest, crowd->digest);
  }
  pthread_barrier_destroy(&gate);
  return crowd->digest;
}

static stk_status iterate(void *dataset, uint32_t *digest) {
  stk_iterator *iterator = NULL;
  stk_element element;
  stk_status status = stk_iterator_create(dataset, STK_TRIAL, stk_shared_pool(), &iterator);
  while (!status && !(status = stk_iterator_next(iterator, &element)) && element.block) {
    const stk_column *column = &element.block->columns[0];
    fold_bytes(digest, stk_column_at(column, element.index),
               (size_t)stk_column_bytes(column, element.index, 1));
  }
  stk_iterator_destroy(iterator);
  return status;
}

static stk_dataset *sample_dataset(const char *name) {
  stk_dataset *dataset = NULL;
  assert_ok(stk_plan_decode(read_sample(name), NULL, 0, &dataset));
  return dataset;
}

TEST(threads_fill_the_caches_of_one_dataset) {
  static const char *const names[] = {"cached_in_memory.plan", "cached_in_a_file.plan",
                                      "branched.plan", "decoded.plan", "worded.plan"};
  for (size_t i = 0; i < STK_COUNT_OF(names); i++) {
    stk_dataset *shared = sample_dataset(names[i]), *own = sample_dataset(names[i]);
    uint32_t alone = 0;
    assert_ok(iterate(own, &alone));
    remove_files("*.stoker-cache");
    assert_int_equal(in_a_crowd(iterate, shared), alone);
    stk_release(shared);
    stk_release(own);
  }
}

static stk_device device;

static stk_status run(void *executable, uint32_t *digest) {
  stk_device_buffer *results[4] = {0};
  stk_host host = {0};
  stk_status status =
      stk_executable_run(executable, &(stk_call){.results = results, .host = &host});
  stk_host_finish(&host);
  for (stk_device_buffer **result = results; *result; result++) {
    float values[64] = {0};
    if (!status) status = stk_buffer_download(*result, values, NULL);
    fold_bytes(digest, values, sizeof values);
    stk_buffer_destroy(*result);
  }
  return status;
}

static stk_status compile_and_run(void *bytecode, uint32_t *digest) {
  stk_executable *executable = NULL;
  STK_TRY(stk_executable_compile(&device, *(stk_bytes *)bytecode, (stk_compile_options){0},
                                 &executable));
  stk_status status = run(executable, digest);
  stk_executable_destroy(executable);
  return status;
}

static void crowd_program(const char *name, const char *flags) {
  stk_bytes bytecode = read_sample(name);
  stk_executable *executable = NULL;
  uint32_t alone = 0;
  apply_flags(flags);
  assert_ok(stk_executable_compile(&device, bytecode, (stk_compile_options){0}, &executable));
  assert_ok(run(executable, &alone));
  assert_int_equal(in_a_crowd(run, executable), alone);
  assert_int_equal(in_a_crowd(compile_and_run, &bytecode), alone);
  stk_executable_destroy(executable);
}

TEST(threads_compile_and_run_the_same_programs) {
  crowd_program("layers.mlirbc", "--max_compilation_threads=3 --executable_cache_path=.");
  crowd_program("layers.mlirbc", "--profile_directory=. --compiler.machine_code=false");
  crowd_program("pipelined.mlirbc", "--auto_select_units=2");
  crowd_program("replicated.mlirbc", "--auto_select_units=2");
}

enum { SHARE = 50 };

typedef struct {
  stk_infeed *infeed;
  stk_outfeed *outfeed;
  _Atomic int64_t total;
} queues;

typedef struct {
  stk_outfeed *outfeed;
  stk_host host;
} writer;

static stk_status pass_on(void *context, const stk_feed_tensor *tensors,
                          stk_ref *owner __attribute__((unused))) {
  writer *to = context;
  return stk_outfeed_put(to->outfeed, &to->host, &tensors->data);
}

static stk_status relay(void *context, uint32_t *digest __attribute__((unused))) {
  queues *shared = context;
  writer to = {.outfeed = shared->outfeed};
  stk_status status = STK_OK;
  for (int i = 0; !status && i < SHARE; i++)
    status = stk_infeed_take(shared->infeed, NULL, pass_on, &to);
  stk_host_finish(&to.host);
  stk_chunk *column = NULL;
  int64_t count = 0;
  if (!status) status = stk_outfeed_drain(shared->outfeed, true, NULL, &column, &count);
  for (int64_t i = 0; i < count; i++) shared->total += ((int64_t *)column->data)[i];
  stk_release(column);
  return status;
}

TEST(threads_relay_each_element_once_from_an_infeed_to_an_outfeed) {
  enum { COUNT = THREADS * SHARE };
  stk_settings *settings = NULL;
  stk_feed_request request = {.depth = 2};
  stk_feed_source *source = NULL;
  queues shared = {0};
  apply_flags("--io_tiles.num_io_tiles=1");
  assert_ok(stk_settings_create(&STK_INT_SETTING("stop", COUNT), 1, &settings));
  assert_ok(stk_dataset_create("range", NULL, 0, settings, NULL, &request.dataset));
  assert_ok(stk_dataset_source_create(&request, 1, &source));
  assert_ok(stk_infeed_create(1, &shared.infeed));
  assert_ok(stk_infeed_restart(shared.infeed, source, NULL));
  assert_ok(stk_outfeed_create(STK_KEEP_ALL, &(int64_t){8}, 1, &shared.outfeed));
  in_a_crowd(relay, &shared);
  assert_int_equal(shared.total, COUNT * (COUNT - 1) / 2);
  stk_queue_close((stk_queue *)shared.infeed);
  stk_queue_close((stk_queue *)shared.outfeed);
  stk_release(request.dataset);
  stk_release(settings);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(threads_fill_the_caches_of_one_dataset),
      cmocka_unit_test(threads_compile_and_run_the_same_programs),
      cmocka_unit_test(threads_relay_each_element_once_from_an_infeed_to_an_outfeed)};
  return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
