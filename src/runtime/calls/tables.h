/* Host embeddings: matrices in the user's memory, whose rows programs read and update.
 *
 *   "stoker.table_lookup"  (indices) -> rows
 *   "stoker.table_update"  (indices, gradients, rate), which subtracts rate * gradients
 *
 * The backend_config is the table's key, followed by ",clip" if indices are clamped to the table;
 * otherwise one outside it fails the call, which then changes nothing. Any thread may call.
 * Replicas meet to update, in their order, so what each reads never depends on timing. */
#ifndef STK_RUNTIME_CALLS_TABLES_H
#define STK_RUNTIME_CALLS_TABLES_H

#include "base/shape.h"
#include "base/status.h"

typedef struct stk_table stk_table;

typedef struct {
  const char *key; /* unique, and without a comma */
  void *data;      /* borrowed until the table is destroyed */
  stk_dtype dtype;
  int64_t rows, width;
  int64_t accumulation; /* how many updates wait and are then applied together; 0 if read-only */
} stk_table_options;

stk_status stk_table_create(stk_table_options options, stk_table **out);

/* Waits for the calls that are using the table. Later ones fail. Accepts NULL. */
void stk_table_destroy(stk_table *table);

#endif
