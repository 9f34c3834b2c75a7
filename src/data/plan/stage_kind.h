/* What defines a kind of stage: how its dataset is checked, and the functions that run it.
 * iterator/stage.h has what those functions work with. */
#ifndef STK_DATA_PLAN_STAGE_KIND_H
#define STK_DATA_PLAN_STAGE_KIND_H

#include "data/plan/dataset.h"
#include "data/plan/position.h"

typedef struct stk_stage stk_stage;

enum { STK_SOME_INPUTS = -1, STK_OPTIONAL_INPUT = -2 };

typedef struct stk_stage_kind {
  const char *name;
  size_t size; /* of the stage's state, which starts with a stk_stage and is zeroed */
  int inputs;
  bool has_function;
  bool reshuffles; /* it draws with stk_stage_random_key */
  bool freezes;    /* it gives the same stream each time, whatever its input draws */

  /* Checks the settings of a new dataset, and sets its cardinality if that is known. Optional. */
  stk_status (*plan)(stk_dataset *dataset);

  /* Optional. `input` is already open, unless opens_inputs is set. */
  stk_status (*open)(stk_stage *stage);
  bool opens_inputs;

  /* Does one of four things: sets *out to a sealed block that is not empty; returns a failure; sets
   * `ended`; or none of these, if it is waiting for an input or a job. */
  stk_status (*produce)(stk_stage *stage, stk_block **out);

  /* Starts work ahead of demand, as far as its bounds allow. Called after each drive. Optional. */
  void (*work_ahead)(stk_stage *stage);

  /* Called after `produce` has given a block: a mark for the item after it, or for an earlier or a
   * later one; or NULL. `open` finds it in `mark`, and `input` is opened at its first position.
   * Optional: a stage without marks resumes by running from its start. */
  stk_mark *(*mark)(stk_stage *stage);

  /* How many more items it must take from an input to produce `wanted` more: at least one, if it
   * wants any and is waiting for that input. Optional; see demand.c. */
  int64_t (*needs)(const stk_stage *stage, const stk_stage *input, int64_t wanted);

  /* Also after `open` has failed. The stages below are closed afterwards. Optional. */
  void (*close)(stk_stage *stage);
} stk_stage_kind;

#define STK_DECLARE_STAGE(name) extern const stk_stage_kind stk_##name##_stage;
STK_STAGES(STK_DECLARE_STAGE)

#endif
