/* Gives elements one shape, so that they can be stacked. */
#ifndef STK_DATA_COLUMNS_PADDING_H
#define STK_DATA_COLUMNS_PADDING_H

#include "data/columns/settings.h"

/* Settings, for each component N: padding.N, a scalar, and shape.N, with -1 for the longest;
 * without it, all axes are padded to the longest. On failure *culprit is the element at fault. */
stk_status stk_block_pad(stk_block *rows, stk_settings *settings, stk_block **out,
                         int64_t *culprit);

#endif
