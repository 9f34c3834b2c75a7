#include "runtime/calls/tables.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "base/util.h"
#include "ir/parallel/collectives.h"
#include "runtime/distributed/team.h"
#include "runtime/host/invocation.h"
#include "runtime/reference/scalar.h"

struct stk_table {
  stk_table *next;
  stk_table_options options;
  char *key;
  size_t row_bytes;
  atomic_int users;
  pthread_mutex_t lock; /* guards the rows, and what follows */
  /* The updates that wait: for each index, its row's number and what to add to that row. */
  int64_t *waiting_rows;
  char *waiting_changes;
  int64_t waiting, capacity, waiting_updates;
};

static stk_table *tables;
static pthread_mutex_t tables_lock = PTHREAD_MUTEX_INITIALIZER;

stk_status stk_table_create(stk_table_options options, stk_table **out) {
  *out = NULL;
  stk_table *table = stk_calloc(1, sizeof *table);
  char *key = stk_strdup(options.key);
  if (!table || !key) {
    stk_free(table);
    stk_free(key);
    return stk_out_of_memory();
  }
  table->options = options;
  table->key = key;
  table->row_bytes = (size_t)options.width * stk_dtype_size(options.dtype);
  pthread_mutex_init(&table->lock, NULL);
  pthread_mutex_lock(&tables_lock);
  table->next = tables;
  *out = tables = table;
  pthread_mutex_unlock(&tables_lock);
  return STK_OK;
}

void stk_table_destroy(stk_table *table) {
  if (!table) return;
  pthread_mutex_lock(&tables_lock);
  stk_table **link = &tables;
  while (*link != table) link = &(*link)->next;
  *link = table->next;
  pthread_mutex_unlock(&tables_lock);
  while (atomic_load(&table->users)) sched_yield();
  pthread_mutex_destroy(&table->lock);
  stk_free(table->waiting_rows);
  stk_free(table->waiting_changes);
  stk_free(table->key);
  stk_free(table);
}

static int64_t index_count(const stk_invocation *in) {
  return stk_shape_elements(in->node->operands[0]->shape);
}

static int64_t index_at(const stk_invocation *in, int64_t i) {
  stk_dtype dtype = in->node->operands[0]->shape.dtype;
  if (dtype == STK_I32) return ((const int32_t *)in->operands[0])[i];
  return stk_load_index(dtype, in->operands[0], i);
}

static int64_t row_number(const stk_table *table, const stk_invocation *in, int64_t i) {
  return stk_max(0, stk_min(index_at(in, i), table->options.rows - 1));
}

static char *row_at(const stk_table *table, int64_t number) {
  return (char *)table->options.data + (size_t)number * table->row_bytes;
}

/* The row of index i. Rows are scattered, so a later one is fetched meanwhile. */
static char *next_row(const stk_table *table, const stk_invocation *in, int64_t i, int64_t count) {
  enum { AHEAD = 8 };
  if (i + AHEAD < count) __builtin_prefetch(row_at(table, row_number(table, in, i + AHEAD)));
  return row_at(table, row_number(table, in, i));
}

static stk_status check_call(const stk_table *table, const stk_invocation *in, stk_shape rows) {
  if (rows.dtype != table->options.dtype || rows.dims[rows.rank - 1] != table->options.width)
    return stk_fail(STK_INVALID_ARGUMENT, "the host embedding has no rows that make a %s",
                    stk_shape_format(rows).text);
  int64_t count = stk_target_has_option(in->node, "clip") ? 0 : index_count(in);
  for (int64_t i = 0; i < count; i++)
    if (index_at(in, i) != row_number(table, in, i))
      return stk_fail(STK_OUT_OF_RANGE,
                      "the index %" PRId64 " is outside a host embedding of %" PRId64 " rows",
                      index_at(in, i), table->options.rows);
  return STK_OK;
}

static stk_status look_up(stk_table *table, const stk_invocation *in) {
  STK_TRY(check_call(table, in, in->node->results[0].shape));
  char *out = in->results[0];
  for (int64_t i = 0, count = index_count(in); i < count; i++, out += table->row_bytes)
    memcpy(out, next_row(table, in, i, count), table->row_bytes);
  return STK_OK;
}

static void add_floats(float *restrict row, float scale, const float *restrict change,
                       int64_t width) {
  enum { LANES = 8 };
  int64_t k = 0;
  for (; k + LANES <= width; k += LANES)
    for (int lane = 0; lane < LANES; lane++) row[k + lane] += scale * change[k + lane];
  for (; k < width; k++) row[k] += scale * change[k];
}

static void add_to_row(const stk_table *table, void *row, double scale, const void *change) {
  stk_dtype dtype = table->options.dtype;
  if (dtype == STK_F32) {
    add_floats(row, (float)scale, change, table->options.width);
    return;
  }
  for (int64_t k = 0; k < table->options.width; k++) {
    double sum = stk_scalar_load(dtype, row, k).f + scale * stk_scalar_load(dtype, change, k).f;
    stk_scalar_store(dtype, row, k, (stk_scalar){.f = sum});
  }
}

static stk_status make_room(stk_table *table, int64_t count) {
  if (table->waiting + count <= table->capacity) return STK_OK;
  size_t capacity = 2 * (size_t)(table->waiting + count);
  int64_t *rows = stk_realloc(table->waiting_rows, capacity * sizeof *rows);
  if (!rows) return stk_out_of_memory();
  table->waiting_rows = rows;
  char *changes = stk_realloc(table->waiting_changes, capacity * table->row_bytes);
  if (!changes) return stk_out_of_memory();
  table->waiting_changes = changes;
  table->capacity = (int64_t)capacity;
  return STK_OK;
}

static void apply_waiting(stk_table *table) {
  for (int64_t i = 0; i < table->waiting; i++)
    add_to_row(table, row_at(table, table->waiting_rows[i]), 1,
               table->waiting_changes + (size_t)i * table->row_bytes);
  table->waiting = table->waiting_updates = 0;
}

/* The new row of changes for index i, which is zero. */
static char *wait_for_row(stk_table *table, const stk_invocation *in, int64_t i) {
  table->waiting_rows[table->waiting] = row_number(table, in, i);
  char *changes = table->waiting_changes + (size_t)table->waiting++ * table->row_bytes;
  return memset(changes, 0, table->row_bytes);
}

static stk_status update(stk_table *table, const stk_invocation *in) {
  if (!table->options.accumulation)
    return stk_fail(STK_FAILED_PRECONDITION, "the host embedding is frozen");
  STK_TRY(check_call(table, in, in->node->operands[1]->shape));
  int64_t count = in->host && in->host->sits_out ? 0 : index_count(in);
  bool waits = table->waiting_updates + 1 < table->options.accumulation;
  if (waits)
    STK_TRY(make_room(table, count));
  else
    apply_waiting(table);
  double rate = stk_scalar_load(in->node->operands[2]->shape.dtype, in->operands[2], 0).f;
  const char *gradient = in->operands[1];
  for (int64_t i = 0; i < count; i++, gradient += table->row_bytes)
    add_to_row(table, waits ? wait_for_row(table, in, i) : next_row(table, in, i, count), -rate,
               gradient);
  table->waiting_updates += waits;
  return STK_OK;
}

static stk_status with_table(const stk_invocation *in,
                             stk_status (*act)(stk_table *table, const stk_invocation *in)) {
  pthread_mutex_lock(&tables_lock);
  stk_table *table = tables;
  while (table && !stk_target_has_option(in->node, table->key)) table = table->next;
  if (table) atomic_fetch_add(&table->users, 1);
  pthread_mutex_unlock(&tables_lock);
  if (!table) return stk_fail(STK_FAILED_PRECONDITION, "the host embedding is not open");
  pthread_mutex_lock(&table->lock);
  stk_status status = act(table, in);
  pthread_mutex_unlock(&table->lock);
  atomic_fetch_sub(&table->users, 1);
  return status;
}

stk_status stk_serve_table_lookup(const stk_invocation *in) { return with_table(in, look_up); }

static stk_status update_in_turn(void *const *offers, const stk_group *group) {
  for (int i = 0; !group->position && i < group->count; i++) STK_TRY(with_table(offers[i], update));
  return STK_OK;
}

stk_status stk_serve_table_update(const stk_invocation *in) {
  if (!in->host || !in->host->is_replica) return with_table(in, update);
  stk_group all = stk_team_block(in->host, stk_team_size(in->host));
  return stk_team_meet(in->host, &all, stk_collective_signature(in->node), (void *)in,
                       update_in_turn);
}
