/* A dataset's plan as bytes, so that another process can build it without Python. Numbers are
 * varints, and a text is its size and its bytes.
 *
 *   plan:     the format's version, dataset
 *   dataset:  kind, settings, function, a count of datasets; or since version 2, for one that
 *             has come before, an empty kind and how many were complete before it
 *   settings: a count of (name, dtype, a count of dimensions, a text of values or for each string)
 *   function: 0; or 1, how many parameters, a count of nodes, a count of results
 *   node:     op, settings, two functions, a count of operands, how many results
 *
 * Plans name stages, ops and settings, so these must not change their meanings. */
#ifndef STK_DATA_PLAN_PLAN_FORMAT_H
#define STK_DATA_PLAN_PLAN_FORMAT_H

#include "data/plan/dataset.h"

enum { STK_PLAN_VERSION = 2 };

/* The first *size bytes of *out, which the caller releases. Fails if the plan calls the host. */
stk_status stk_plan_encode(const stk_dataset *dataset, stk_chunk **out, int64_t *size);

/* Any bytes are safe to pass. Unless `files` is NULL, these names take the place of the plan's one
 * list of strings. */
stk_status stk_plan_decode(stk_bytes bytes, const char *const *files, int file_count,
                           stk_dataset **out);

#endif
