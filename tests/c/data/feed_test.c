/* Datasets behind infeeds: where they run, how far ahead, and what failures leave behind. */
#include <semaphore.h>

#include "base/options.h"
#include "check.h"
#include "data/feed_source.h"
#include "data/plan/plan_format.h"
#include "runtime/queues/outfeed.h"

enum { MILLISECOND = 1000000, MINUTE_IN_MS = 60000, BATCH = 1 << 17 };

/* Takes over the input. */
static stk_dataset *stage(const char *kind, stk_dataset *input, stk_setting setting) {
  stk_settings *settings = NULL;
  stk_dataset *dataset = NULL;
  assert_ok(stk_settings_create(&setting, 1, &settings));
  assert_ok(stk_dataset_create(kind, &input, input != NULL, settings, NULL, &dataset));
  stk_release(settings);
  stk_release(input);
  return dataset;
}

static stk_dataset *range(int64_t stop) {
  return stage("range", NULL, STK_INT_SETTING("stop", stop));
}

static void configure(const char *flags) {
  stk_config *config = NULL;
  assert_ok(stk_config_create(&config));
  assert_ok(stk_config_set_flags(config, flags));
  assert_ok(stk_configure(config));
  stk_config_destroy(config);
}

typedef struct {
  stk_task task;
  sem_t started, may_end, ended;
} blocker;

static void block(stk_task *task) {
  blocker *self = (blocker *)task;
  sem_post(&self->started);
  sem_wait(&self->may_end);
  sem_post(&self->ended);
}

/* Whether an element of 1000 bytes, at depth 10, has to wait for the one I/O tile. */
static bool needs_the_io_tile(const char *flags) {
  configure(flags);
  stk_feed_request request = {range(5), .depth = 10, .element_bytes = 1000};
  static blocker busy;
  busy.task.run = block;
  sem_t *semaphores[] = {&busy.started, &busy.may_end, &busy.ended};
  for (int i = 0; i < 3; i++) sem_init(semaphores[i], 0, 0);
  assert_ok(stk_pool_submit(stk_device_io_pool(&request.device), &busy.task));
  sem_wait(&busy.started);
  stk_iterator *iterator = NULL;
  assert_ok(stk_feed_iterator_create(&request, &iterator));
  bool stalls = true;
  for (int attempt = 0; stalls && attempt < 40; attempt++)
    stalls = !stk_iterator_wait(iterator, 10L * MILLISECOND);
  sem_post(&busy.may_end);
  sem_wait(&busy.ended);
  assert_true(stk_iterator_wait(iterator, (int64_t)MINUTE_IN_MS * MILLISECOND));
  stk_iterator_destroy(iterator);
  stk_release(request.dataset);
  return stalls;
}

#define ONE_TILE "--io_tiles.num_io_tiles=1 "

TEST(input_runs_on_the_io_tiles_within_their_budget) {
  assert_true(needs_the_io_tile(ONE_TILE));
  assert_false(needs_the_io_tile(ONE_TILE "--io_tiles.place_ops_on_io_tiles=false"));
  assert_false(needs_the_io_tile(ONE_TILE "--io_tiles.staging_bytes=10000"));
  assert_true(needs_the_io_tile(
      ONE_TILE "--io_tiles.staging_bytes=10000 --io_tiles.available_memory_proportion=1"));
}

static int threads_with(const char *flags) {
  configure(flags);
  stk_feed_request request = {range(5), .depth = 1};
  stk_iterator *iterator = NULL;
  assert_ok(stk_feed_iterator_create(&request, &iterator));
  int threads = stk_iterator_threads(iterator);
  stk_iterator_destroy(iterator);
  stk_release(request.dataset);
  return threads;
}

TEST(threads_are_capped) {
  assert_int_equal(threads_with("--io_tiles.num_io_tiles=3"), 3);
  assert_int_equal(threads_with("--io_tiles.num_io_tiles=3 --max_infeed_threads=2"), 2);
}

/* How many batches of a megabyte are made before any is taken. A pause in that is no end until
 * there are `least`, so that a busy machine changes nothing. */
static int64_t made_ahead(const char *flags, int depth, int64_t least) {
  configure(flags);
  stk_dataset *batches = stage("batch", range(INT32_MAX), STK_INT_SETTING("batch_size", BATCH));
  stk_iterator *iterator = NULL;
  assert_ok(stk_feed_iterator_create(&(stk_feed_request){batches, .depth = depth}, &iterator));
  assert_true(stk_iterator_wait(iterator, (int64_t)MINUTE_IN_MS * MILLISECOND));
  int64_t made = 0;
  for (int64_t before = -1, naps = 0; made != before || (made < least && naps < 300); naps++) {
    nanosleep(&(struct timespec){.tv_nsec = 200L * MILLISECOND}, NULL);
    before = made;
    made = stk_iterator_counters(iterator, batches).elements;
  }
  stk_iterator_destroy(iterator);
  stk_release(batches);
  return made;
}

TEST(the_depth_sets_how_far_it_reads_ahead) {
  assert_in_range(made_ahead("", 1, 1), 1, 7);
  assert_in_range(made_ahead("", 16, 16), 16, 22);
  assert_in_range(made_ahead("--optimizations.prefetch_data_streams=false", 16, 1), 1, 6);
}

typedef struct {
  stk_outfeed *outfeed;
  stk_host host;
} relay;

static stk_status pass_on(void *context, const stk_feed_tensor *tensors, stk_ref *owner) {
  (void)owner;
  relay *to = context;
  return stk_outfeed_put(to->outfeed, &to->host, &tensors->data);
}

static stk_status relay_numbers(stk_bytes plan, int64_t count, stk_chunk **column) {
  stk_feed_request request = {.depth = 2};
  stk_feed_source *source = NULL;
  stk_infeed *infeed = NULL;
  relay to = {0};
  stk_status status = stk_plan_decode(plan, NULL, 0, &request.dataset);
  if (!status) status = stk_infeed_create(1, &infeed);
  if (!status) status = stk_outfeed_create(STK_KEEP_ALL, &(int64_t){8}, 1, &to.outfeed);
  if (!status) status = stk_dataset_source_create(&request, 1, &source);
  if (!status) status = stk_infeed_restart(infeed, source, NULL);
  for (int64_t i = 0; !status && i < count; i++)
    status = stk_infeed_take(infeed, NULL, pass_on, &to);
  stk_host_finish(&to.host);
  if (!status) status = stk_outfeed_drain(to.outfeed, true, NULL, column, &count);
  stk_queue_close((stk_queue *)infeed);
  stk_queue_close((stk_queue *)to.outfeed);
  stk_release(request.dataset);
  return status;
}

/* Takes over the dataset. */
static stk_bytes plan_of(stk_dataset *dataset, stk_chunk **memory) {
  int64_t size = 0;
  assert_ok(stk_plan_encode(dataset, memory, &size));
  stk_release(dataset);
  return (stk_bytes){(unsigned char *)(*memory)->data, (size_t)size};
}

TEST(any_allocation_may_fail) {
  enum { COUNT = 3000 };
  configure("");
  stk_chunk *memory = NULL;
  stk_bytes plan = plan_of(range(COUNT), &memory);
  bool untouched = false;
  for (int64_t successes = 0; !untouched; successes++) {
    stk_chunk *column = NULL;
    stk_fail_allocation_after(successes);
    stk_status status = relay_numbers(plan, COUNT, &column);
    untouched = stk_fail_allocation_after(-1);
    assert_int_equal(stk_status_code(status), column ? STK_CODE_OK : STK_RESOURCE_EXHAUSTED);
    for (int64_t i = 0; column && i < COUNT; i++) assert_int_equal(((int64_t *)column->data)[i], i);
    assert_true(column || !untouched);
    stk_status_free(status);
    stk_release(column);
  }
  assert_fails(relay_numbers(plan, COUNT + 1, NULL), STK_OUT_OF_RANGE, "after 3000 elements");
  stk_release(memory);
}

TEST(a_damaged_plan_is_refused_or_harmless) {
  stk_bytes names[] = {{(const unsigned char *)"a", 1}, {(const unsigned char *)"bc", 2}};
  stk_setting list = {"tensor.0", {STK_STRING, 1, &(int64_t){2}}, names};
  stk_chunk *memory = NULL;
  stk_bytes plan = plan_of(
      stage("batch", stage("slices", NULL, list), STK_INT_SETTING("batch_size", 1)), &memory);
  stk_dataset *dataset = NULL;
  assert_ok(stk_plan_decode(plan, (const char *[]){"x", "y", "z"}, 3, &dataset));
  assert_int_equal(dataset->cardinality, 3);
  stk_release(dataset);
  for (size_t at = 0; at < plan.size; at++) {
    assert_fails(stk_plan_decode((stk_bytes){plan.data, at}, NULL, 0, &dataset), STK_DATA_LOSS, "");
    char original = memory->data[at];
    for (int value = 0; value < 256; value++) {
      memory->data[at] = (char)value;
      stk_status status = stk_plan_decode(plan, NULL, 0, &dataset);
      assert_true(!status != !dataset);
      stk_status_free(status);
      stk_release(dataset);
    }
    memory->data[at] = original;
  }
  stk_release(memory);
}

TEST(a_saved_op_cannot_claim_results_that_nothing_describes) {
  static const unsigned char plan[] =
      "\1\3map\0\1\1\1\11call_host\0\0\0\1\0\xff\xff\3\1\1\1\5range\0\0\0";
  stk_dataset *dataset = NULL;
  assert_fails(stk_plan_decode((stk_bytes){plan, sizeof plan - 1}, NULL, 0, &dataset),
               STK_DATA_LOSS, "malformed");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_saved_op_cannot_claim_results_that_nothing_describes),
      cmocka_unit_test(input_runs_on_the_io_tiles_within_their_budget),
      cmocka_unit_test(threads_are_capped),
      cmocka_unit_test(the_depth_sets_how_far_it_reads_ahead),
      cmocka_unit_test(any_allocation_may_fail),
      cmocka_unit_test(a_damaged_plan_is_refused_or_harmless),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
