/* For ignore_errors: a batch without its bad row. */
#ifndef STK_DATA_STAGES_ELEMENTS_SALVAGE_H
#define STK_DATA_STAGES_ELEMENTS_SALVAGE_H

#include "data/plan/map_fn.h"

/* A sealed block of one element. NULL unless that is a batch of the culprit's rows, and has others.
 */
stk_status stk_block_without_row(stk_block *block, int64_t element, stk_culprit culprit,
                                 stk_block **out);

#endif
