/* Stored pipelines, and how the targets run one. */
#ifndef STK_TESTS_FUZZ_PIPELINES_H
#define STK_TESTS_FUZZ_PIPELINES_H

#include "data/iterator/iterator.h"
#include "fuzz.h"

/* From inputs/plans/NAME. Release it. */
stk_dataset *fuzz_stored_plan(const char *name);

/* Makes every file name hold a few Examples. */
void fuzz_put_examples(void);

/* Takes up to `count` elements and failures, and reads each byte of them. It gives up on a pipeline
 * that works and gives nothing, as one may. One that waits for nothing hangs here too. */
void fuzz_consume(stk_iterator *iterator, int count);

void fuzz_touch(const stk_block *block, int64_t element);

#endif
