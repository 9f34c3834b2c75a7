#include "pipelines.h"

#include <stdio.h>
#include <stdlib.h>

#include "data/plan/plan_format.h"
#include "io/crc32c.h"

stk_dataset *fuzz_stored_plan(const char *name) {
  char path[64];
  snprintf(path, sizeof path, "plans/%s", name);
  fuzz_input plan = fuzz_stored(path);
  stk_dataset *dataset = NULL;
  FUZZ_CHECK_OK(stk_plan_decode(fuzz_bytes(plan), NULL, 0, &dataset));
  free(plan.data);
  return dataset;
}

void fuzz_put_examples(void) {
  enum { CHOICES = 2 };
  static fuzz_input file;
  if (!file.data) file = fuzz_stored("records/examples");
  fuzz_put_file("*", (stk_bytes){file.data + CHOICES, file.size - CHOICES});
}

void fuzz_touch(const stk_block *block, int64_t element) {
  for (const stk_column *column = block->columns; column < block->columns + block->width;
       column++) {
    stk_shape shape = stk_column_shape(column, element);
    FUZZ_CHECK(column->count == block->count && stk_shape_is_valid(shape));
    if (!stk_shape_elements(shape)) continue;
    const stk_bytes *values = stk_column_at(column, element);
    stk_crc32c_portable(values, (size_t)stk_shape_bytes(shape));
    for (int64_t i = 0; shape.dtype == STK_STRING && i < stk_shape_elements(shape); i++)
      stk_crc32c_portable(values[i].data, values[i].size);
  }
}

static int64_t worked_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

void fuzz_consume(stk_iterator *iterator, int count) {
  enum { FIRST_WAIT_NS = 1000000, ENOUGH_NS = 20000000 };
  int64_t limit = worked_ns() + ENOUGH_NS;
  for (int i = 0; i < count; i++) {
    for (int64_t wait = FIRST_WAIT_NS; !stk_iterator_wait(iterator, wait); wait *= 2)
      if (worked_ns() > limit) return;
    stk_element element;
    if (!fuzz_accepts(stk_iterator_next(iterator, &element))) continue;
    if (!element.block) return;
    fuzz_touch(element.block, element.index);
  }
}
