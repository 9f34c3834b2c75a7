#include "data/iterator/demand.h"

#include "base/util.h"

static int64_t bounded(__int128 count) {
  return count < -STK_ANY_DEMAND  ? -STK_ANY_DEMAND
         : count > STK_ANY_DEMAND ? STK_ANY_DEMAND
                                  : (int64_t)count;
}

/* For a stage that gives an item for each that it takes, and keeps `ahead` of them. */
static int64_t keeping(const stk_stage *stage, int64_t wanted, int64_t ahead) {
  if (ahead < 0 || wanted == STK_ANY_DEMAND) return STK_ANY_DEMAND;
  return bounded((__int128)wanted + ahead - stage->input->consumed + stk_stage_produced(stage));
}

/* The remainder is the rows of the unfinished batch. It counts failures too, so it may be off, but
 * by less than one batch. */
static int64_t for_batches(const stk_stage *stage, int64_t wanted) {
  int64_t size = stk_stage_int(stage, "batch_size", 1);
  return bounded((__int128)wanted * size - stage->input->consumed % size);
}

static int64_t from_input(const stk_stage *stage, const stk_stage *input, int64_t wanted) {
  const stk_stage_kind *kind = stage->dataset->kind;
  if (kind->needs) return bounded(kind->needs(stage, input, wanted));
  if (kind == &stk_prefetch_stage)
    return keeping(stage, wanted, stk_stage_int(stage, "buffer_size", STK_AUTOTUNE));
  if (kind == &stk_map_stage) return keeping(stage, wanted, stk_stage_int(stage, "_ahead", 0));
  if (wanted == STK_ANY_DEMAND) return wanted;
  if (kind == &stk_batch_stage) return for_batches(stage, wanted);
  if (wanted <= 0) return wanted;
  bool one_may_do = kind == &stk_unbatch_stage || kind == &stk_records_stage ||
                    (kind == &stk_filter_stage && stk_stage_int(stage, "stops", 0));
  return one_may_do ? 1 : wanted;
}

int64_t stk_stage_demand(const stk_stage *stage) {
  int64_t needed = stage->parent ? from_input(stage->parent, stage, stk_stage_demand(stage->parent))
                                 : bounded(stage->scope.iteration->asked - stage->consumed);
  if (needed == STK_ANY_DEMAND) return needed;
  int64_t ready = stage->block ? stk_stage_available(stage) : stage->failure != STK_OK;
  return bounded((__int128)needed + stage->discard - ready);
}
