/* A stage runs one dataset for one iterator. Stages form a tree that only the driver touches
 * (scheduler.h).
 *
 * A stage's output is a stream of items, each an element or a failure. A failure stands in the
 * place of the elements that it lost, and the stream goes on after it. Nothing here waits: a stage
 * that lacks input keeps what it has, returns, and is asked again after some job has ended. */
#ifndef STK_DATA_ITERATOR_STAGE_H
#define STK_DATA_ITERATOR_STAGE_H

#include "data/columns/file_names.h"
#include "data/columns/gather.h"
#include "data/iterator/scheduler.h"
#include "data/plan/deal.h"
#include "data/plan/position.h"
#include "data/plan/sources.h"
#include "data/plan/stage_kind.h"

/* Summed over all the stages that one iterator has made from one dataset. */
typedef struct stk_stage_counters {
  const stk_dataset *dataset;
  int64_t elements, bytes, failures; /* produced */
  int64_t drive_ns;                  /* in `produce` and `work_ahead`, less the inputs' share */
  int64_t job_ns;
  int64_t waiting_ns;       /* from having nothing to give to having something */
  int64_t ignored;          /* failures that it skipped */
  uint64_t checked_writing; /* of the cache file that was last found fresh */
  struct stk_stage_counters *next;
} stk_stage_counters;

/* What the stages of one iterator share. */
typedef struct {
  stk_scheduler *scheduler;
  int tiles;
  const stk_order *orders; /* of the plan's datasets that draw, parents first */
  stk_deal deal;           /* as it began; borrows its pieces */
  bool began_in_0_1;       /* it goes on from a state of that release */
  _Atomic int64_t asked;   /* the items that the consumer has had or is waiting for */
  stk_file_names files;
  stk_stage_counters *counters;
  int64_t deadline_ns; /* of this drive: after it every stage seems to be waiting */
  bool overran;
  bool reads_remotely; /* so opening a file takes a round trip */
  int64_t inputs_ns;
  int64_t spare_bytes; /* what is left of the memory budget, for stages that choose their depth */
} stk_iteration;

/* Made at first use; NULL if memory ran out. */
stk_stage_counters *stk_iteration_counters(stk_iteration *iteration, const stk_dataset *dataset);

/* What a stage inherits from the one above, unless that changes it. */
typedef struct {
  stk_iteration *iteration;
  /* These two are not inherited. */
  int branch;           /* which input of the dataset above this is */
  uint64_t round;       /* how often that has opened it before; below a cache, its key's argument */
  stk_sources *sources; /* of the file cache above that is being written, or NULL */
  stk_dataset *shard;   /* to be opened in the place of its own input, further down; or NULL */
  stk_block *argument;  /* the element for which the nearest interleave opened this, or NULL */
  /* Those of an ignore_errors above, or NULL. A stage that would lose good elements along with a
   * bad one skips the bad one itself, with stk_stage_ignore. */
  stk_stage_counters *ignorer;
} stk_scope;

struct stk_stage {
  stk_block *block; /* what it has produced and is not yet consumed: elements from `at` on, */
  int64_t at;
  stk_status failure; /* or this */
  bool ended;
  int64_t consumed;    /* items, so the number of the next one */
  int64_t discard;     /* when resuming: items yet to be produced and dropped before that one */
  stk_mark *mark;      /* the latest from which the next item can be reached, or NULL */
  stk_mark *next_mark; /* takes its place from item next_mark_due on */
  int64_t next_mark_due;

  stk_dataset *dataset;
  stk_scope scope;
  stk_stage *input; /* made from the dataset's first input */
  stk_stage_counters *counters;
  int64_t waiting_since_ns;
  uint64_t picked_in; /* the latest round of stk_stage_pick */
  stk_stage *parent, *first_child, *next_sibling;
};

typedef enum { STK_READY, STK_WAITING, STK_FAILED, STK_ENDED } stk_stage_state;

/* The position is zero, or one that the root of an iterator with these orders once had. */
stk_status stk_stage_open_root(stk_iteration *iteration, stk_dataset *dataset,
                               stk_position position, stk_stage **out);

/* Opens the dataset's input number `branch`, which the stage closes with itself. The position is
 * zero, or one that this input once had in this round. */
stk_status stk_stage_open(stk_stage *stage, int branch, uint64_t round, stk_scope scope,
                          stk_position position, stk_stage **out);

/* Opens one of the dataset's inputs, at the position that the stage's mark has for it. */
stk_status stk_stage_open_input(stk_stage *stage, int index, stk_scope scope, stk_stage **out);

/* The same for all of them. The caller frees the array, also after a failure. */
stk_status stk_stage_open_inputs(stk_stage *stage, stk_scope scope, stk_stage ***out);

/* Sets *stage to NULL, which it may already be. */
void stk_stage_close(stk_stage **stage);

/* For the whole tree. */
void stk_stage_work_ahead(stk_stage *stage);

static inline stk_stage_state stk_stage_state_of(const stk_stage *stage) {
  if (stage->block) return STK_READY;
  if (stage->failure) return STK_FAILED;
  return stage->ended ? STK_ENDED : STK_WAITING;
}

/* The slow half of stk_stage_poll. */
void stk_stage_refill(stk_stage *stage);

/* What comes next, without consuming it. When READY, that is `block` from `at` on. */
static inline stk_stage_state stk_stage_poll(stk_stage *stage) {
  if (!stage->block) stk_stage_refill(stage);
  return stk_stage_state_of(stage);
}

/* When READY: */

static inline int64_t stk_stage_available(const stk_stage *stage) {
  return stage->block->count - stage->at;
}

/* Consumes elements. After the last, the block is gone unless the caller has retained it. */
static inline void stk_stage_advance(stk_stage *stage, int64_t count) {
  stage->consumed += count;
  stage->at += count;
  if (stage->at < stage->block->count) return;
  stk_release(stage->block);
  stage->block = NULL;
  stage->at = 0;
}

/* Consumes elements, as a block. */
stk_status stk_stage_take(stk_stage *stage, int64_t count, stk_block **out);

/* Consumes one element, into a gather. `round` is not 0, and differs each time the gather is used.
 */
static inline stk_status stk_stage_pick(stk_stage *stage, stk_gather *gather, uint64_t round) {
  if (stage->picked_in != round || stage->at == 0) {
    STK_TRY(stk_pins_add(&gather->sources, stage->block));
    stage->picked_in = round;
  }
  stk_gather_pick(gather, stage->block, stage->at);
  stk_stage_advance(stage, 1);
  return STK_OK;
}

/* When FAILED: consumes the failure. */
stk_status stk_stage_take_failure(stk_stage *stage);

/* For `produce`: passes on whatever `input` has next, be it elements, a failure or the end. It
 * polls, so an input that was waiting a moment ago may turn out to have any of these. */
stk_status stk_stage_forward(stk_stage *stage, stk_stage *input, stk_block **out);

/* For `plan`: fails unless the setting, or `fallback` in its absence, is at least `least`. */
stk_status stk_dataset_require(const stk_dataset *dataset, const char *name, int64_t fallback,
                               int64_t least);

/* Is `plan` for a stage that has as many elements as its input. */
stk_status stk_dataset_plan_like_input(stk_dataset *dataset);

/* An integer setting. If there is a setting NAME.argument instead, the int64 that the interleave's
 * argument has in that column. */
int64_t stk_stage_int(const stk_stage *stage, const char *name, int64_t fallback);

/* The components of the interleave's argument that the setting `columns` lists, or all. */
stk_status stk_stage_argument(const stk_stage *stage, stk_block **out);

/* Counts and frees a failure. The scope must have an ignorer. */
void stk_stage_ignore(stk_stage *stage, stk_status failure);

/* Polls `input`, past its failures if the stage's scope has an ignorer. */
stk_stage_state stk_stage_poll_sound(stk_stage *stage, stk_stage *input);

/* Positions. */

/* Of the next item to be consumed. The caller releases its mark. */
static inline stk_position stk_stage_position(const stk_stage *stage) {
  return (stk_position){stk_retain(stage->mark), stage->consumed};
}

/* The number of the next item that `produce` gives. */
static inline int64_t stk_stage_produced(const stk_stage *stage) {
  return stage->consumed - stage->discard + (stage->block ? stk_stage_available(stage) : 0);
}

/* Whether it has a failure that the run which is being resumed is unlikely to have had. */
bool stk_stage_failure_is_new(const stk_stage *stage);

/* What to report for such a failure, which it consumes. */
stk_status stk_cannot_resume(stk_status cause);

/* For `mark`: the next item, these values, and the position of `input` if that is open. */
stk_mark *stk_stage_mark_values(stk_stage *stage, const int64_t *values, int count);

/* For `mark`: the next item, and the positions of a stage for each of the dataset's inputs. */
stk_mark *stk_stage_mark_inputs(stk_stage *stage, stk_stage *const *inputs);

/* Is `open` for a source that makes any item from its number, `consumed`, and so needs no marks. */
stk_status stk_stage_open_anywhere(stk_stage *stage);

/* Is `mark` for a stage that keeps nothing from one block to the next. */
stk_mark *stk_stage_mark_input(stk_stage *stage);

/* Is `mark` for a stage that gives one item for each that it takes, however far it reads ahead. */
stk_mark *stk_stage_mark_one_to_one(stk_stage *stage);

#endif
