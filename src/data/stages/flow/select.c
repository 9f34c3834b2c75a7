/* Keeps elements by their numbers, for take, skip and shard. Failures pass, and have no number.
 * Settings: first (none if negative), step, and stop (no limit if negative).
 *
 * _agreement numbers a shard that all the processes of a job take together. It goes beneath the
 * shuffles that come just before it, whose orders then do not matter; the processes agree on those
 * that lie deeper. The attachment is the shard in that lower place. */
#include "base/util.h"
#include "data/iterator/demand.h"
#include "data/plan/orders.h"

typedef struct {
  stk_stage stage;
  int64_t first, step, stop;
  int64_t seen;
  stk_gather gather;
} select_stage;

static int64_t or_endless(int64_t number) { return number < 0 ? INT64_MAX : number; }

/* Whether what it does to an element is independent of the element's position. */
static bool is_indifferent(const stk_dataset *dataset) {
  const stk_stage_kind *kind = dataset->kind;
  return kind == &stk_shuffle_stage || kind == &stk_prefetch_stage || kind == &stk_options_stage ||
         (kind == &stk_map_stage && !(dataset->function->traits & STK_MAP_RANDOM));
}

static stk_status plan_agreement(stk_dataset *dataset) {
  int64_t number = stk_settings_int(dataset->settings, "_agreement", -1);
  if (number < 0) return STK_OK;
  stk_dataset *lowest = dataset->inputs[0], *lowered = NULL;
  for (const stk_dataset *at = lowest; is_indifferent(at); at = at->inputs[0])
    if (at->kind == &stk_shuffle_stage) lowest = at->inputs[0];
  if (lowest == dataset->inputs[0]) return stk_orders_agree(lowest, (uint64_t)number);
  STK_TRY(stk_dataset_create("select", &lowest, 1, dataset->settings, NULL, &lowered));
  dataset->attachment = &lowered->ref;
  return STK_OK;
}

static stk_status plan(stk_dataset *dataset) {
  const stk_settings *settings = dataset->settings;
  STK_TRY(stk_dataset_require(dataset, "step", 1, 1));
  STK_TRY(plan_agreement(dataset));
  if (stk_settings_find(settings, "first.argument") || stk_settings_find(settings, "stop.argument"))
    return STK_OK;
  int64_t first = or_endless(stk_settings_int(settings, "first", 0));
  int64_t stop = stk_settings_int(settings, "stop", -1);
  int64_t count = dataset->inputs[0]->cardinality;
  if (stop == 0 || (stop > 0 && count != STK_UNKNOWN_CARDINALITY))
    count = stk_min(stop, or_endless(count));
  if (count >= 0)
    count = count > first ? (count - first - 1) / stk_settings_int(settings, "step", 1) + 1 : 0;
  dataset->cardinality = count;
  return STK_OK;
}

static stk_status open_stage(stk_stage *stage) {
  select_stage *self = (select_stage *)stage;
  self->first = or_endless(stk_stage_int(stage, "first", 0));
  self->step = stk_max(stk_stage_int(stage, "step", 1), 1);
  self->stop = or_endless(stk_stage_int(stage, "stop", -1));
  self->seen = stk_mark_value(stage->mark, 0);
  if (self->seen < 0) return stk_bad_mark();
  stk_scope scope = stage->scope;
  if (stage->dataset->attachment && !scope.iteration->began_in_0_1) {
    scope.shard = (stk_dataset *)stage->dataset->attachment;
    self->first = 0;
    self->step = 1;
  }
  return stk_stage_open_input(stage, 0, scope, &stage->input);
}

/* Of the elements that come next, how many it passes over. */
static int64_t count_unwanted(const select_stage *self) {
  int64_t past = self->seen - self->first;
  return past < 0 ? -past : (self->step - past % self->step) % self->step;
}

static int64_t needs(const stk_stage *stage, const stk_stage *input, int64_t wanted) {
  (void)input;
  const select_stage *self = (const select_stage *)stage;
  if (wanted <= 0) return wanted;
  __int128 count = count_unwanted(self) + (__int128)(wanted - 1) * self->step + 1;
  return stk_min(count > STK_ANY_DEMAND ? STK_ANY_DEMAND : (int64_t)count, self->stop - self->seen);
}

static stk_mark *mark(stk_stage *stage) {
  return stk_stage_mark_values(stage, &((select_stage *)stage)->seen, 1);
}

/* Consumes `count` elements, of which the first is kept. */
static stk_status take_every_step(select_stage *self, int64_t count, stk_block **out) {
  stk_stage *input = self->stage.input;
  if (self->step == 1) return stk_stage_take(input, count, out);
  stk_status status = stk_pins_add(&self->gather.sources, input->block);
  for (int64_t i = 0; !status && i <= (count - 1) / self->step; i++)
    stk_gather_pick(&self->gather, input->block, input->at + i * self->step);
  stk_stage_advance(input, count);
  /* A few strings should not keep a whole block alive. */
  return status ? status : stk_gather_finish(&self->gather, self->step >= 4, out);
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  select_stage *self = (select_stage *)stage;
  stk_stage *input = stage->input;
  while (self->seen < self->stop) {
    stk_stage_state state = stk_stage_poll(input);
    if (state != STK_READY)
      return state == STK_WAITING ? STK_OK : stk_stage_forward(stage, input, out);
    int64_t count = stk_min(stk_stage_available(input), self->stop - self->seen);
    int64_t unwanted = count_unwanted(self);
    if (unwanted || self->step > 1)
      count = stk_min(count, unwanted ? unwanted : STK_BLOCK_ELEMENTS);
    self->seen += count;
    if (!unwanted) return take_every_step(self, count, out);
    stk_stage_advance(input, count);
  }
  stk_stage_close(&stage->input);
  stage->ended = true;
  return STK_OK;
}

const stk_stage_kind stk_select_stage = {.name = "select",
                                         .size = sizeof(select_stage),
                                         .inputs = 1,
                                         .opens_inputs = true,
                                         .plan = plan,
                                         .open = open_stage,
                                         .produce = produce,
                                         .needs = needs,
                                         .mark = mark};
