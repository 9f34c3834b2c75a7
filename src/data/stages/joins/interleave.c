/* Opens the second input, the body, once for each element of the first, and takes from these
 * datasets in turn. Settings: cycle_length, block_length, and open_ahead: how many datasets start
 * to read before the cycle has a place for them. With _is_parallel the user has asked that all read
 * ahead, generators too. */
#include "base/util.h"
#include "data/columns/gather.h"
#include "data/iterator/demand.h"
#include "data/iterator/stage.h"

/* The default is fixed, so that order is the same on every machine. */
enum { CYCLE_LENGTH = 8, OPEN_AHEAD = 2, LONGEST_CYCLE = 1 << 20 };

typedef struct {
  stk_stage *stage;    /* NULL while the place is free */
  stk_position source; /* where the input had its argument */
} place;

typedef struct {
  stk_stage stage;
  int64_t cycle_length, block_length, open_ahead;
  bool may_widen; /* the user has left open_ahead to us */
  place *cycle;
  int64_t occupied, turn, taken_in_turn;
  place *upcoming; /* a ring of opened datasets, in the input's order */
  int64_t first_upcoming, upcoming_count;
  stk_status open_failure; /* comes after them */
  bool resuming;           /* the mark's datasets are not all open again */
  uint64_t round;
  stk_gather gather;
} interleave_stage;

/* A mark's values: these, then for each place 0 if it is free, or 1 + the number of its argument.
 * Its positions: the input's at the oldest of those arguments, then one for each place. */
enum { MARK_TURN, MARK_TAKEN, MARK_NEXT_ARGUMENT, MARK_PLACES };

static stk_status plan(stk_dataset *dataset) {
  dataset->reads_argument = dataset->inputs[0]->reads_argument;
  STK_TRY(stk_dataset_require(dataset, "cycle_length", CYCLE_LENGTH, 1));
  STK_TRY(stk_dataset_require(dataset, "block_length", 1, 1));
  STK_TRY(stk_dataset_require(dataset, "open_ahead", OPEN_AHEAD, 0));
  if (stk_settings_int(dataset->settings, "cycle_length", 0) > LONGEST_CYCLE)
    return stk_fail(STK_INVALID_ARGUMENT, "cycle_length must be at most %d", LONGEST_CYCLE);
  return STK_OK;
}

static stk_status open_stage(stk_stage *stage) {
  interleave_stage *self = (interleave_stage *)stage;
  self->cycle_length = stk_stage_int(stage, "cycle_length", CYCLE_LENGTH);
  self->block_length = stk_stage_int(stage, "block_length", 1);
  self->may_widen = stk_stage_int(stage, "open_ahead", -1) < 0;
  self->open_ahead = stk_min(stk_stage_int(stage, "open_ahead", OPEN_AHEAD), self->cycle_length);
  self->cycle = stk_calloc((size_t)self->cycle_length, sizeof *self->cycle);
  self->upcoming = stk_calloc(2 * (size_t)self->cycle_length, sizeof *self->upcoming);
  self->turn = stk_mark_value(stage->mark, MARK_TURN);
  self->taken_in_turn = stk_mark_value(stage->mark, MARK_TAKEN);
  self->resuming = stage->mark != NULL;
  if ((uint64_t)self->turn >= (uint64_t)self->cycle_length ||
      (uint64_t)self->taken_in_turn >= (uint64_t)self->block_length)
    return stk_bad_mark();
  return self->cycle && self->upcoming ? STK_OK : stk_out_of_memory();
}

static place *upcoming(interleave_stage *self, int64_t index) {
  return &self->upcoming[(self->first_upcoming + index) % (2 * self->cycle_length)];
}

static void close_stage(stk_stage *stage) {
  interleave_stage *self = (interleave_stage *)stage;
  for (int64_t i = 0; self->occupied && i < self->cycle_length; i++)
    stk_release(self->cycle[i].source.mark);
  for (int64_t i = 0; i < self->upcoming_count; i++) stk_release(upcoming(self, i)->source.mark);
  stk_status_free(self->open_failure);
  stk_free(self->cycle);
  stk_free(self->upcoming);
}

static stk_status open_body(stk_stage *stage, stk_position position, place *out) {
  stk_scope scope = stage->scope;
  stk_position source = {stage->input->mark, stage->input->consumed};
  STK_TRY(stk_stage_take(stage->input, 1, &scope.argument));
  *out = (place){0};
  stk_status status = stk_stage_open(stage, 1, (uint64_t)source.item, scope, position, &out->stage);
  stk_release(scope.argument);
  if (!status) out->source = stk_position_retain(source);
  return status;
}

static void open_upcoming(interleave_stage *self) {
  /* Files of one size end together, and remote successors must all be under way by then. */
  int64_t ahead = self->may_widen && self->stage.scope.iteration->reads_remotely
                      ? self->cycle_length
                      : self->open_ahead;
  while (self->occupied + self->upcoming_count < self->cycle_length + ahead && !self->resuming &&
         !self->open_failure && stk_stage_poll(self->stage.input) == STK_READY) {
    self->open_failure =
        open_body(&self->stage, (stk_position){0}, upcoming(self, self->upcoming_count));
    if (!self->open_failure) self->upcoming_count++;
  }
}

static stk_mark *mark(stk_stage *stage) {
  interleave_stage *self = (interleave_stage *)stage;
  int64_t item = stk_stage_produced(stage);
  bool worthwhile = item - (stage->mark ? stage->mark->item : 0) >= self->cycle_length / 8;
  if (self->open_failure || !worthwhile) return NULL;
  stk_mark *made = stk_mark_new(item, MARK_PLACES + self->cycle_length, 1 + self->cycle_length);
  if (!made) return NULL;
  stk_position oldest = {stage->input->mark, stage->input->consumed};
  if (self->upcoming_count) oldest = upcoming(self, 0)->source;
  made->values[MARK_TURN] = self->turn;
  made->values[MARK_TAKEN] = self->taken_in_turn;
  made->values[MARK_NEXT_ARGUMENT] = oldest.item;
  for (int64_t i = 0; i < self->cycle_length; i++) {
    const place *at = &self->cycle[i];
    if (!at->stage) continue;
    made->values[MARK_PLACES + i] = 1 + at->source.item;
    made->inputs[1 + i] = stk_stage_position(at->stage);
    if (at->source.item < oldest.item) oldest = at->source;
  }
  made->inputs[0] = stk_position_retain(oldest);
  return made;
}

/* Reads the input as far as the mark had, and opens the datasets that were in the cycle. */
static stk_status resume(interleave_stage *self) {
  stk_stage *input = self->stage.input;
  const stk_mark *from = self->stage.mark;
  while (input->consumed < stk_mark_value(from, MARK_NEXT_ARGUMENT)) {
    stk_stage_state state = stk_stage_poll(input);
    if (state == STK_WAITING) return STK_OK;
    int64_t i = 0;
    while (i < self->cycle_length && stk_mark_value(from, MARK_PLACES + i) != 1 + input->consumed)
      i++;
    bool wanted = i < self->cycle_length;
    if (state == STK_ENDED) return stk_bad_mark();
    if (state == STK_FAILED && (wanted || stk_stage_failure_is_new(input)))
      return stk_cannot_resume(stk_stage_take_failure(input));
    if (wanted) {
      STK_TRY(open_body(&self->stage, stk_mark_input(from, 1 + i), &self->cycle[i]));
      self->occupied++;
    } else if (state == STK_READY) {
      stk_stage_advance(input, 1);
    } else {
      stk_status_free(stk_stage_take_failure(input));
    }
  }
  self->resuming = false;
  return STK_OK;
}

/* Polling is what sets a dataset going. */
static void work_ahead(stk_stage *stage) {
  interleave_stage *self = (interleave_stage *)stage;
  open_upcoming(self);
  for (stk_stage *child = stage->first_child; child; child = child->next_sibling)
    if (child != stage->input) stk_stage_poll(child);
}

static int64_t needs(const stk_stage *stage, const stk_stage *input, int64_t wanted) {
  const interleave_stage *self = (const interleave_stage *)stage;
  const stk_stage *current = self->cycle[self->turn].stage;
  if (wanted == STK_ANY_DEMAND || stk_stage_int(stage, "_is_parallel", 0)) return STK_ANY_DEMAND;
  wanted -= self->gather.count;
  if (input == stage->input)
    return self->resuming || (wanted > 0 && !current && !self->upcoming_count);
  if (input != current) return 0;
  return self->cycle_length == 1 ? wanted
                                 : stk_min(wanted, self->block_length - self->taken_in_turn);
}

static void end_turn(interleave_stage *self) {
  self->taken_in_turn = 0;
  if (++self->turn == self->cycle_length) self->turn = 0;
}

static void count_taken(interleave_stage *self) {
  if (++self->taken_in_turn == self->block_length) end_turn(self);
}

/* READY if the place is filled. When FAILED, the failure is open_failure. */
static stk_stage_state fill_place(interleave_stage *self, place *free_place) {
  stk_stage *input = self->stage.input;
  if (!self->upcoming_count) open_upcoming(self);
  if (self->upcoming_count) {
    *free_place = *upcoming(self, 0);
    self->first_upcoming++;
    self->upcoming_count--;
    self->occupied++;
    return STK_READY;
  }
  if (!self->open_failure && input->failure) self->open_failure = stk_stage_take_failure(input);
  if (self->open_failure) return STK_FAILED;
  return input->ended ? STK_ENDED : STK_WAITING;
}

/* Goes round until the dataset whose turn it is has something, or is waiting. */
static stk_stage_state find_turn(interleave_stage *self) {
  for (;;) {
    place *current = &self->cycle[self->turn];
    stk_stage_state state = current->stage ? STK_READY : fill_place(self, current);
    if (state == STK_READY) state = stk_stage_poll(current->stage);
    if (state != STK_ENDED || !self->occupied) return state;
    if (current->stage) self->occupied--;
    stk_stage_close(&current->stage);
    stk_release(current->source.mark);
    *current = (place){0};
    end_turn(self);
  }
}

static stk_status take_failure(interleave_stage *self) {
  stk_stage *current = self->cycle[self->turn].stage;
  if (current) {
    count_taken(self);
    return stk_stage_take_failure(current);
  }
  stk_status failure = self->open_failure;
  self->open_failure = STK_OK;
  return failure;
}

static stk_status pick_in_turn(interleave_stage *self, int64_t quota) {
  self->round++;
  while (self->gather.count < quota) {
    place *current = &self->cycle[self->turn];
    if (!current->stage || !current->stage->block) {
      if (find_turn(self) != STK_READY) break;
      current = &self->cycle[self->turn];
    }
    stk_stage *from = current->stage;
    STK_TRY(stk_stage_pick(from, &self->gather, self->round));
    count_taken(self);
  }
  return STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  interleave_stage *self = (interleave_stage *)stage;
  if (self->resuming) {
    stk_status failure = resume(self);
    stage->ended = failure != STK_OK;
    if (self->resuming) return failure;
  }
  stk_stage_state state = find_turn(self);
  stage->ended = state == STK_ENDED;
  if (state != STK_READY) return state == STK_FAILED ? take_failure(self) : STK_OK;
  stk_stage *current = self->cycle[self->turn].stage;
  int64_t quota = stk_block_quota(current->block);
  /* A turn as long as a block, as when the elements are batches, passes without a copy. */
  int64_t run = stk_min(stk_stage_available(current), self->block_length - self->taken_in_turn);
  if (self->cycle_length == 1) run = stk_stage_available(current);
  if (self->cycle_length == 1 && 4 * run >= quota) return stk_stage_take(current, run, out);
  if (4 * run >= quota) {
    self->taken_in_turn += run - 1;
    count_taken(self);
    return stk_stage_take(current, run, out);
  }
  stk_status status = pick_in_turn(self, quota);
  if (!status) return stk_gather_finish(&self->gather, false, out);
  stk_gather_clear(&self->gather);
  return status;
}

const stk_stage_kind stk_interleave_stage = {.name = "interleave",
                                             .size = sizeof(interleave_stage),
                                             .inputs = 2,
                                             .plan = plan,
                                             .open = open_stage,
                                             .produce = produce,
                                             .work_ahead = work_ahead,
                                             .needs = needs,
                                             .mark = mark,
                                             .close = close_stage};
