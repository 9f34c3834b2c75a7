/* Configuring from C: options, pinning, and waiting for what runs. */
#include "runtime/device/device.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "check.h"
#include "runtime/executable/compile_gate.h"

static stk_status configure(const char *flags) {
  stk_config *config = NULL;
  STK_TRY(stk_config_create(&config));
  stk_status status = stk_config_set_flags(config, flags);
  if (!status) status = stk_configure(config);
  stk_config_destroy(config);
  return status;
}

TEST(every_default_is_a_value_of_its_option) {
  stk_config *config = NULL;
  assert_ok(stk_config_create(&config));
  for (stk_option option = 0; option < STK_OPTION_COUNT; option++) {
    const char *text = NULL;
    assert_ok(stk_config_set(config, stk_options[option].name, stk_options[option].fallback));
    assert_ok(stk_config_get(config, stk_options[option].name, &text));
    if (text) assert_string_equal(text, stk_options[option].fallback);
    for (stk_spelling spelling = STK_AS_PATH; spelling <= STK_AS_FLAG; spelling++) {
      stk_option found = 0;
      assert_ok(stk_option_find(stk_option_spell(option, spelling).text, spelling, &found));
      assert_int_equal(found, option);
    }
  }
  assert_fails(stk_config_set(config, "compiler.tiles", "0"), STK_INVALID_ARGUMENT, "from 1 to");
  assert_fails(stk_config_set(config, "selectunits", "0"), STK_INVALID_ARGUMENT, "'select_units'?");
  stk_config_destroy(config);
}

TEST(any_text_is_safe_as_flags) {
  static const char *const pieces[] = {"--",
                                       "-",
                                       "no",
                                       "=",
                                       " ",
                                       "\"",
                                       "'",
                                       "\\",
                                       ",",
                                       "[",
                                       "]",
                                       "1",
                                       "~",
                                       "\xc2",
                                       "\n",
                                       "--help",
                                       "--select_units",
                                       "--save_vertex_graph",
                                       "--selection_order="};
  unsigned seed = 1;
  int accepted = 0;
  stk_config *config = NULL;
  assert_ok(stk_config_create(&config));
  for (int round = 0; round < 3000; round++) {
    char text[256] = "";
    for (int i = rand_r(&seed) % 7; i >= 0; i--)
      snprintf(text + strlen(text), sizeof text - strlen(text), "%s",
               pieces[rand_r(&seed) % (sizeof pieces / sizeof *pieces)]);
    stk_status status = stk_config_set_flags(config, text);
    accepted += !status;
    if (status) assert_int_equal(stk_status_code(status), STK_INVALID_ARGUMENT);
    stk_status_free(status);
  }
  assert_in_range(accepted, 10, 1000);
  stk_config_destroy(config);
}

TEST(any_allocation_of_configuring_may_fail) {
  bool untouched = false;
  for (int64_t count = 0; !untouched; count++) {
    assert_ok(stk_configure(NULL));
    stk_fail_allocation_after(count);
    stk_status status = configure("--auto_select_units=1,1 --save_vertex_graph=a");
    untouched = stk_fail_allocation_after(-1);
    int devices = 0;
    assert_ok(stk_device_count(&devices));
    assert_int_equal(devices, status ? 1 : 2);
    if (status) assert_int_equal(stk_status_code(status), STK_RESOURCE_EXHAUSTED);
    stk_status_free(status);
  }
}

typedef struct {
  stk_task task;
  cpu_set_t cores;
  atomic_bool done;
} probe;

static void note_cores(stk_task *task) {
  probe *self = (probe *)task;
  sched_getaffinity(0, sizeof self->cores, &self->cores);
  atomic_store(&self->done, true);
}

/* The caller during a run, and the workers, may use just these cores. Those of a pool that starts
 * meanwhile keep them all. */
static void assert_runs_on(const cpu_set_t *expected, const cpu_set_t *all) {
  const stk_device device = stk_default_device();
  stk_attachment attachment;
  probe caller = {0}, worker = {.task.run = note_cores}, stranger = worker;
  stk_pool *other = NULL;
  assert_ok(stk_pool_create(2, &other));
  assert_ok(stk_device_enter(&device, NULL, &attachment));
  note_cores(&caller.task);
  assert_ok(stk_pool_submit(attachment.pool, &worker.task));
  assert_ok(stk_pool_submit(other, &stranger.task));
  while (!atomic_load(&worker.done) || !atomic_load(&stranger.done)) usleep(100);
  stk_device_leave(&attachment);
  assert_true(CPU_EQUAL(&caller.cores, expected));
  assert_true(CPU_EQUAL(&worker.cores, expected));
  assert_true(CPU_EQUAL(&stranger.cores, all));
  stk_pool_destroy(other);
}

TEST(only_explicit_selection_pins) {
  char folder[] = "/tmp/stoker-locks-XXXXXX", text[128];
  assert_non_null(mkdtemp(folder));
  cpu_set_t all;
  sched_getaffinity(0, sizeof all, &all);
  snprintf(text, sizeof text, "--select_units=1 --machine_units=2 --device_lock_path=%s", folder);
  assert_ok(configure(text));
  stk_device_layout layout;
  assert_ok(stk_device_describe(&(stk_device){0}, &layout, &(bool){false}));
  assert_true(CPU_COUNT(&all) == 1 || CPU_COUNT(&layout.compute_cores) < CPU_COUNT(&all));
  assert_runs_on(&layout.compute_cores, &all);
  assert_ok(configure("--auto_select_units=1,1"));
  assert_runs_on(&all, &all);
  for (int core = 0; core < CPU_SETSIZE; core++) {
    snprintf(text, sizeof text, "%s/core-%d", folder, core);
    assert_int_equal(unlink(text) == 0, CPU_ISSET(core, &layout.compute_cores) != 0);
  }
  rmdir(folder);
}

static void *reset(void *done) {
  stk_status_free(stk_configure(NULL));
  atomic_store((atomic_bool *)done, true);
  return NULL;
}

static void *compile(void *done) {
  stk_compile_gate_enter(stk_applied_config());
  atomic_store((atomic_bool *)done, true);
  stk_compile_gate_leave();
  return NULL;
}

static void assert_held_up(pthread_t *thread, void *(*work)(void *done), atomic_bool *done) {
  assert_int_equal(pthread_create(thread, NULL, work, done), 0);
  usleep(30000);
  assert_false(atomic_load(done));
}

TEST(configuring_waits_for_a_running_program) {
  stk_attachment attachment;
  pthread_t thread;
  atomic_bool done = false;
  assert_ok(stk_device_enter(&(stk_device){0}, NULL, &attachment));
  assert_fails(stk_configure(NULL), STK_FAILED_PRECONDITION, "running program");
  assert_held_up(&thread, reset, &done);
  stk_device_leave(&attachment);
  pthread_join(thread, NULL);
  assert_fails(stk_device_enter(&(stk_device){1}, NULL, &attachment), STK_FAILED_PRECONDITION,
               "no device 1");
}

TEST(compilations_wait_at_their_cap) {
  pthread_t thread;
  atomic_bool done = false;
  assert_ok(configure("--max_compilation_threads=2"));
  for (int i = 0; i < 2; i++) stk_compile_gate_enter(stk_applied_config());
  assert_held_up(&thread, compile, &done);
  stk_compile_gate_leave();
  pthread_join(thread, NULL);
  stk_compile_gate_leave();
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_default_is_a_value_of_its_option),
      cmocka_unit_test(any_text_is_safe_as_flags),
      cmocka_unit_test(any_allocation_of_configuring_may_fail),
      cmocka_unit_test(only_explicit_selection_pins),
      cmocka_unit_test(configuring_waits_for_a_running_program),
      cmocka_unit_test(compilations_wait_at_their_cap),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
