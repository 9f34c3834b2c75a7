/* What both kinds of cache need: an input whose stream is the same each time that it is opened. */
#ifndef STK_DATA_STAGES_CACHES_FROZEN_H
#define STK_DATA_STAGES_CACHES_FROZEN_H

#include "data/iterator/stage.h"

/* With the plan, these two decide the stream. */
typedef struct {
  uint64_t entropy;  /* stands for all the draws below */
  uint64_t argument; /* 0 unless the stream depends on an interleave's argument */
} stk_frozen_key;

stk_frozen_key stk_frozen_key_of(const stk_stage *stage);

/* Opens `input`, cut off from any ignore_errors above. */
stk_status stk_frozen_open(stk_stage *stage, stk_frozen_key key, stk_sources *sources,
                           stk_position position);

#endif
