/* What the input engine tells the recorder. Datasets that are built alike share their sites, so the
 * epochs of a pipeline add up. */
#ifndef STK_DATA_ITERATOR_TRACING_H
#define STK_DATA_ITERATOR_TRACING_H

#include "base/trace.h"
#include "data/plan/dataset.h"

/* Only while tracing. */
stk_site stk_dataset_site(stk_dataset *dataset);

/* Notes how many elements or blocks wait in a queue that follows the dataset. */
void stk_dataset_trace_depth(stk_dataset *dataset, const char *queue, int64_t depth);

#endif
