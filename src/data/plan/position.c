#include "data/plan/position.h"

#include <string.h>

#include "base/memory.h"

static void destroy_mark(stk_ref *ref) {
  stk_mark *mark = (stk_mark *)ref;
  for (int64_t i = 0; i < mark->input_count; i++) stk_release(mark->inputs[i].mark);
  stk_free(mark);
}

stk_mark *stk_mark_new(int64_t item, int64_t value_count, int64_t input_count) {
  stk_mark *mark = stk_calloc(1, sizeof *mark + (size_t)input_count * sizeof(stk_position) +
                                     (size_t)value_count * sizeof(int64_t));
  if (!mark) return NULL;
  stk_ref_init(&mark->ref, destroy_mark);
  mark->item = item;
  mark->value_count = value_count;
  mark->input_count = input_count;
  mark->values = (int64_t *)(mark->inputs + input_count);
  return mark;
}

static const char bad_mark[] =
    "cannot resume: the data is not what it was when the state was saved";

stk_status stk_bad_mark(void) { return stk_fail(STK_FAILED_PRECONDITION, "%s", bad_mark); }

stk_status stk_bad_mark_because(stk_status cause) { return stk_annotate(cause, "%s", bad_mark); }

bool stk_is_bad_mark(stk_status status) {
  return strncmp(stk_status_message(status), bad_mark, sizeof bad_mark - 1) == 0;
}
