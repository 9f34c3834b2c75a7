/* A dataset as the input of a device: on its I/O tiles, and behind an infeed. */
#ifndef STK_DATA_FEED_SOURCE_H
#define STK_DATA_FEED_SOURCE_H

#include "data/iterator/iterator.h"
#include "runtime/device/device.h"
#include "runtime/queues/infeed.h"

enum { STK_DEFAULT_FEED_DEPTH = 3 };

typedef struct {
  stk_dataset *dataset;
  stk_device device;
  int depth;             /* elements to keep ready; 0 adds no stage to the dataset */
  int64_t element_bytes; /* 0 if unknown */
  stk_bytes state;       /* where to go on; with no data, a new epoch starts */
} stk_feed_request;

/* False if the input is meant for I/O tiles, but its staged elements exceed their budget. */
bool stk_feed_fits_budget(const stk_feed_request *request);

/* An iterator that follows the options for feeds. Over the budget, it runs on the compute tiles. */
stk_status stk_feed_iterator_create(const stk_feed_request *request, stk_iterator **out);

/* The same as a source, whose elements must have `width` tensors. */
stk_status stk_dataset_source_create(const stk_feed_request *request, int width,
                                     stk_feed_source **out);

#endif
