/* Collects the elements that have one key, and stacks them once there are enough. At the end, what
 * is left goes out in the order of its keys. An element is an int64 key, an int64 size for a group
 * that it starts, and any scalars. Settings: drop_remainder, and _count if the cardinality is
 * known.
 */
#include <inttypes.h>

#include "base/util.h"
#include "data/iterator/stage.h"

enum { KEY, SIZE, MOST_GROUPS = 1 << 17, SLACK = 1 << 20 };

typedef struct {
  int64_t key, size;
  stk_position start; /* of its first element, in the input */
  stk_block *rows;    /* being built */
  int64_t bytes, pinned_bytes;
} group;

typedef struct {
  stk_stage stage;
  group **groups; /* sorted by key */
  int64_t count, capacity, flushed;
  stk_mark *resumed; /* the mark that it was opened at, or NULL */
} group_stage;

/* A mark's values: the input's next item, then the key and the first item of each open group,
 * sorted by key. Its position is the earliest of those items. */
enum { MARK_NEXT, MARK_GROUPS };

static stk_status plan(stk_dataset *dataset) {
  dataset->cardinality = stk_settings_int(dataset->settings, "_count", STK_UNKNOWN_CARDINALITY);
  return stk_dataset_require(dataset, "_count", 0, STK_UNKNOWN_CARDINALITY);
}

static stk_status open_stage(stk_stage *stage) {
  ((group_stage *)stage)->resumed = stk_retain(stage->mark);
  return STK_OK;
}

static void free_group(group *gone) {
  stk_release(gone->start.mark);
  stk_release(gone->rows);
  stk_free(gone);
}

static void close_stage(stk_stage *stage) {
  group_stage *self = (group_stage *)stage;
  for (int64_t i = self->flushed; i < self->count; i++) free_group(self->groups[i]);
  stk_free((void *)self->groups);
  stk_release(self->resumed);
}

static stk_mark *mark(stk_stage *stage) {
  group_stage *self = (group_stage *)stage;
  int64_t item = stk_stage_produced(stage), open = self->count - self->flushed;
  if (item - (stage->mark ? stage->mark->item : 0) < open / 8) return NULL;
  stk_mark *made = stk_mark_new(item, MARK_GROUPS + 2 * open, 1);
  if (!made) return NULL;
  stk_position oldest = {stage->input->mark, stage->input->consumed};
  made->values[MARK_NEXT] = oldest.item;
  for (int64_t i = 0; i < open; i++) {
    const group *at = self->groups[self->flushed + i];
    made->values[MARK_GROUPS + 2 * i] = at->key;
    made->values[MARK_GROUPS + 2 * i + 1] = at->start.item;
    if (at->start.item < oldest.item) oldest = at->start;
  }
  made->inputs[0] = stk_position_retain(oldest);
  return made;
}

static bool is_replaying(const group_stage *self) {
  return self->stage.input->consumed < stk_mark_value(self->resumed, MARK_NEXT);
}

/* Whether an element that is read again belongs to a group that the mark had open. */
static bool was_pending(const stk_mark *from, int64_t key, int64_t item) {
  for (int64_t low = 0, high = (from->value_count - MARK_GROUPS) / 2; low < high;) {
    int64_t middle = (low + high) / 2;
    const int64_t *pair = from->values + MARK_GROUPS + 2 * middle;
    if (pair[0] == key) return item >= pair[1];
    if (pair[0] < key)
      low = middle + 1;
    else
      high = middle;
  }
  return false;
}

/* Sets *index to the place of the key's group, which the input's next element may start. */
static stk_status find_group(group_stage *self, int64_t key, int64_t *index) {
  int64_t low = 0;
  for (int64_t high = self->count; low < high;) {
    int64_t middle = (low + high) / 2;
    if (self->groups[middle]->key < key)
      low = middle + 1;
    else
      high = middle;
  }
  *index = low;
  if (low < self->count && self->groups[low]->key == key) return STK_OK;
  const stk_stage *input = self->stage.input;
  int64_t size = *(const int64_t *)stk_column_at(&input->block->columns[SIZE], input->at);
  if (size < 1)
    return stk_fail(STK_INVALID_ARGUMENT, "the size of a window must be positive, not %" PRId64,
                    size);
  if (self->count == MOST_GROUPS)
    return stk_fail(STK_INVALID_ARGUMENT, "at most %d windows can be open at once", MOST_GROUPS);
  if (self->count == self->capacity) {
    void *more = stk_realloc((void *)self->groups, (size_t)(2 * self->count + 8) * sizeof(group *));
    if (!more) return stk_out_of_memory();
    self->groups = (group **)more;
    self->capacity = 2 * self->count + 8;
  }
  group *made = stk_malloc(sizeof *made);
  if (!made) return stk_out_of_memory();
  *made = (group){.key = key, .size = size, .start = stk_stage_position(input)};
  memmove((void *)(self->groups + low + 1), (void *)(self->groups + low),
          (size_t)(self->count++ - low) * sizeof(group *));
  self->groups[low] = made;
  return STK_OK;
}

/* A rare key must not keep a block of the input alive for each of its elements. */
static stk_status add_row(group *to, stk_block *from, int64_t at) {
  if (!to->rows) STK_TRY(stk_block_create(from->width, stk_min(to->size, 64), &to->rows));
  int64_t pins = to->rows->pins.count;
  STK_TRY(stk_block_append(to->rows, from, at, 1));
  to->bytes += from->bytes / from->count;
  if (to->rows->pins.count > pins) to->pinned_bytes += from->ref.footprint;
  if (to->pinned_bytes < SLACK + 16 * to->bytes) return STK_OK;
  to->pinned_bytes = 0;
  return stk_block_own_strings(to->rows);
}

static stk_status stack(stk_block *rows, stk_block *out) {
  for (int i = 0; i < rows->width; i++) {
    const stk_column *column = &rows->columns[i];
    if (column->rank) return stk_fail(STK_INVALID_ARGUMENT, "a group holds only scalars");
    STK_TRY(stk_column_view(column, 0, (stk_shape){column->dtype, 1, &rows->count}, 1,
                            &out->columns[i]));
  }
  const stk_column *origins = &rows->columns[rows->width];
  int64_t bytes = stk_column_bytes(origins, 0, rows->count);
  STK_TRY(stk_column_view(origins, 0, stk_origins_shape(&bytes), 1, &out->columns[out->width]));
  return stk_block_pin_strings(out, rows);
}

/* Frees the group. */
static stk_status emit(group *full, stk_block **out) {
  stk_status status = stk_block_seal(&full->rows, full->rows->count, STK_OK);
  if (!status) status = stk_block_create(full->rows->width, 0, out);
  if (!status) status = stk_block_seal(out, 1, stack(full->rows, *out));
  free_group(full);
  return status;
}

/* Of the input's next element, which the caller then consumes. */
static stk_status take_in(group_stage *self, stk_block **out) {
  const stk_stage *input = self->stage.input;
  for (int i = KEY; i <= SIZE; i++)
    if (input->block->width <= i || input->block->columns[i].dtype != STK_I64 ||
        input->block->columns[i].rank)
      return stk_fail(STK_INVALID_ARGUMENT, "a key and a window's size are one int64 each");
  int64_t key = *(const int64_t *)stk_column_at(&input->block->columns[KEY], input->at), index = 0;
  if (is_replaying(self) && !was_pending(self->resumed, key, input->consumed)) return STK_OK;
  STK_TRY(find_group(self, key, &index));
  group *found = self->groups[index];
  stk_status status = add_row(found, input->block, input->at);
  if (!status && found->rows->count < found->size) return STK_OK;
  memmove((void *)(self->groups + index), (void *)(self->groups + index + 1),
          (size_t)(--self->count - index) * sizeof(group *));
  if (!status && is_replaying(self)) status = stk_bad_mark();
  if (!status) return emit(found, out);
  free_group(found);
  return status;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  group_stage *self = (group_stage *)stage;
  stk_stage *input = stage->input;
  for (stk_stage_state state; (state = stk_stage_poll(input)) != STK_ENDED;) {
    if (state == STK_WAITING) return STK_OK;
    if (state == STK_FAILED) {
      if (!is_replaying(self)) return stk_stage_take_failure(input);
      if (stk_stage_failure_is_new(input)) return stk_cannot_resume(stk_stage_take_failure(input));
      stk_status_free(stk_stage_take_failure(input));
      continue;
    }
    stk_status status = take_in(self, out);
    stk_stage_advance(input, 1);
    if (status || *out) return status;
  }
  stage->ended = is_replaying(self) || self->flushed == self->count ||
                 stk_stage_int(stage, "drop_remainder", 0);
  if (is_replaying(self)) return stk_bad_mark();
  return stage->ended ? STK_OK : emit(self->groups[self->flushed++], out);
}

const stk_stage_kind stk_group_stage = {.name = "group",
                                        .size = sizeof(group_stage),
                                        .inputs = 1,
                                        .plan = plan,
                                        .open = open_stage,
                                        .produce = produce,
                                        .mark = mark,
                                        .close = close_stage};
