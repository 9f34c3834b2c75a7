/* Every stage and map op, through a save and a restore, with each call failing in turn. */
#include <stdio.h>

#include "base/util.h"
#include "data/iterator/iterator.h"
#include "data/plan/plan_format.h"
#include "faults/sweep.h"

typedef struct {
  stk_bytes plan;
  stk_dataset *dataset; /* the last run's */
} trial;

static void fold_element(uint32_t *digest, stk_element element) {
  for (int i = 0; i < element.block->width; i++) {
    const stk_column *column = &element.block->columns[i];
    stk_shape shape = stk_column_shape(column, element.index);
    const stk_bytes *strings = stk_column_at(column, element.index);
    fold_bytes(digest, shape.dims, (size_t)shape.rank * sizeof *shape.dims);
    if (shape.dtype != STK_STRING) fold_bytes(digest, strings, (size_t)stk_shape_bytes(shape));
    for (int64_t k = 0; shape.dtype == STK_STRING && k < stk_shape_elements(shape); k++)
      fold_bytes(digest, strings[k].data, strings[k].size);
  }
}

/* Goes on past failures, as a caller may, and returns the first. */
static stk_status take(stk_iterator *iterator, int count, uint32_t *digest) {
  stk_status first = STK_OK;
  for (int i = 0; i < count; i++) {
    stk_element element;
    stk_status status = stk_iterator_next(iterator, &element);
    if (!status && !element.block) break;
    if (!status) fold_element(digest, element);
    if (first)
      stk_status_free(status);
    else
      first = status;
  }
  return first;
}

static stk_status resume(stk_dataset *dataset, stk_pool *pool, stk_iterator **iterator) {
  stk_chunk *state = NULL;
  int64_t size = 0;
  STK_TRY(stk_iterator_save(*iterator, &state, &size));
  stk_iterator_destroy(*iterator);
  stk_bytes bytes = {(unsigned char *)state->data, (size_t)size};
  stk_status status = stk_iterator_restore(dataset, bytes, pool, iterator);
  stk_release(state);
  return status;
}

enum { TILES = 3, MORE_THAN_ANY_HAS = 40 };

static stk_status iterate(void *context, uint32_t *digest) {
  trial *t = context;
  stk_pool *pool = NULL;
  stk_iterator *iterator = NULL;
  STK_TRY(stk_plan_decode(t->plan, NULL, 0, &t->dataset));
  stk_status status = stk_pool_create(TILES, &pool);
  if (!status) status = stk_iterator_create(t->dataset, STK_TRIAL, pool, &iterator);
  for (int count = 1; !status && count < 4; count += 2) {
    status = take(iterator, count, digest);
    if (!status) status = resume(t->dataset, pool, &iterator);
  }
  if (!status) status = take(iterator, MORE_THAN_ANY_HAS, digest);
  stk_iterator_destroy(iterator);
  stk_pool_destroy(pool);
  return status;
}

/* Caches of elements and of compiled formulas outlive the fault, and must hold nothing of it. */
static void iterate_again(void *context, uint32_t sound) {
  trial *t = context;
  if (!t->dataset) return;
  stk_iterator *iterator = NULL;
  uint32_t digest = 0;
  assert_ok(stk_iterator_create(t->dataset, STK_TRIAL, stk_shared_pool(), &iterator));
  assert_ok(take(iterator, MORE_THAN_ANY_HAS, &digest));
  assert_int_equal(digest, sound);
  stk_iterator_destroy(iterator);
  stk_release(t->dataset);
  t->dataset = NULL;
  remove_files("*.stoker-cache");
}

static int sweep_sample(const char *name, fault_kind kind) {
  char file[64];
  snprintf(file, sizeof file, "%s.plan", name);
  return sweep(&(workload){name, iterate, iterate_again, &(trial){.plan = read_sample(file)}},
               kind);
}

static const char *const readers[] = {"cached_in_memory", "cached_in_a_file", "mixed",
                                      "worded",           "listed",           "decoded"};

TEST(any_allocation_may_fail) {
  static const char *const others[] = {"padded",   "ignoring", "nested", "arranged",
                                       "selected", "branched", "shared"};
  for (size_t i = 0; i < STK_COUNT_OF(readers); i++)
    assert_true(sweep_sample(readers[i], NO_MEMORY) > 50);
  for (size_t i = 0; i < STK_COUNT_OF(others); i++)
    assert_true(sweep_sample(others[i], NO_MEMORY) > 50);
}

TEST(any_allocation_for_images_may_fail) {
#if !defined(STK_HAVE_JPEG) || !defined(STK_HAVE_PNG)
  skip();
#endif
  assert_true(sweep_sample("pictured", NO_MEMORY) > 50);
}

TEST(any_call_on_a_file_may_fail_or_fall_short) {
  for (size_t i = 0; i < STK_COUNT_OF(readers); i++) {
    assert_true(sweep_sample(readers[i], BROKEN_DISK) > 4);
    assert_true(sweep_sample(readers[i], SHORT_COUNTS) > 2);
  }
}

TEST(any_thread_may_fail_to_start) {
  assert_true(sweep_sample("cached_in_a_file", NO_THREAD) > 1);
  assert_true(sweep_sample("decoded", NO_THREAD) > 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(any_allocation_may_fail),
                                     cmocka_unit_test(any_allocation_for_images_may_fail),
                                     cmocka_unit_test(any_call_on_a_file_may_fail_or_fall_short),
                                     cmocka_unit_test(any_thread_may_fail_to_start)};
  return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
