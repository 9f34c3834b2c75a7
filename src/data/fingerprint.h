/* Tells plans apart, in any process. Saved state and caches hold these values, so they must never
 * change. */
#ifndef STK_DATA_FINGERPRINT_H
#define STK_DATA_FINGERPRINT_H

#include "data/dataset.h"

/* Covers the stages, their functions and their constants, but not the contents of files, settings
 * that only tune, or those whose name starts with "_". Safe from any thread. */
uint64_t stk_dataset_fingerprint(stk_dataset *dataset);

/* Mixes the types, shapes and values of a block's first element into `hash`. */
uint64_t stk_element_fingerprint(uint64_t hash, const stk_block *block);

#endif
