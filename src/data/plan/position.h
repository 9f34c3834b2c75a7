/* Places in a stage's stream, for resuming it.
 *
 * Take range(1000).repeat().batch(10), saved after 254 batches. Its position is item 254. That
 * could be reached by running from the start and dropping 254 batches, since a stream depends only
 * on its plan and its seeds. A mark is the short cut. If the batch stage's latest is for item 250:
 *
 *   batch    item 254, from the mark {item 250, input at item 2500}
 *   repeat   item 2500, from the mark {item 2000, values: round 2, input at item 0}
 *   range    item 0, with no mark, since it can start anywhere
 *
 * To resume, each stage opens at its mark, and drops the items from there to its position: 500
 * numbers in repeat, and then 4 batches. So a mark holds what a stage needs to start at one of its
 * items, the positions of its inputs included, and never any data.
 *
 * Saved state holds marks, so what a kind of stage keeps in them must not change its meaning. */
#ifndef STK_DATA_PLAN_POSITION_H
#define STK_DATA_PLAN_POSITION_H

#include <stdbool.h>

#include "base/status.h"
#include "io/memory/ref.h"

typedef struct stk_mark stk_mark;

/* Item number `item`, reached from `mark`, or from the start if that is NULL. */
typedef struct {
  stk_mark *mark;
  int64_t item;
} stk_position;

/* Immutable once its maker has filled it. Give it back with stk_release. */
struct stk_mark {
  stk_ref ref;
  int64_t item; /* the first that the stage gives when it starts from here */
  int64_t value_count, input_count;
  int64_t *values;
  stk_position inputs[]; /* it owns their marks */
};

/* With zeroed values and inputs; NULL if memory ran out. */
stk_mark *stk_mark_new(int64_t item, int64_t value_count, int64_t input_count);

/* These two give zeroes for what a mark lacks, and for no mark. */
static inline int64_t stk_mark_value(const stk_mark *mark, int64_t index) {
  return mark && index < mark->value_count ? mark->values[index] : 0;
}

static inline stk_position stk_mark_input(const stk_mark *mark, int64_t index) {
  return mark && index < mark->input_count ? mark->inputs[index] : (stk_position){0};
}

static inline stk_position stk_position_retain(stk_position position) {
  stk_retain(position.mark);
  return position;
}

/* For a position that the stream does not have. */
stk_status stk_bad_mark(void);
stk_status stk_bad_mark_because(stk_status cause); /* consumes it */
bool stk_is_bad_mark(stk_status status);

#endif
