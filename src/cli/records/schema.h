/* What a run of records shows of their features. */
#ifndef STK_CLI_RECORDS_SCHEMA_H
#define STK_CLI_RECORDS_SCHEMA_H

#include "base/arena.h"
#include "cli/records/walk.h"

typedef struct {
  stk_bytes key; /* a NUL follows it */
  unsigned field;
  unsigned kinds;                  /* a bit for each stk_list_kind seen, STK_LIST_NONE too */
  int64_t records;                 /* that give it a list, or for a feature list that have it */
  int64_t least, most;             /* values in a list */
  int64_t least_steps, most_steps; /* of a feature list */
  int64_t seen_in;                 /* the last record that had the key, counted from 1, */
  stk_bytes value;                 /* and its last value there */
} cli_feature;

/* A zeroed schema is empty. Free it with stk_arena_free. */
typedef struct {
  stk_arena arena;
  STK_LIST(cli_feature) features;
  STK_LIST(int) in_record;
  int *slots; /* a hash table of indices, counted from 1 */
  unsigned slot_count;
  int64_t records, bytes;
  int64_t of_type[CLI_SEQUENCE_EXAMPLE + 1];
} cli_schema;

/* For cli_scan_records; the context is the schema. */
stk_status cli_schema_add(void *context, stk_bytes record);

/* By field and key. No record can be added afterwards. */
void cli_schema_sort(cli_schema *schema);

/* STK_LIST_NONE if it was never given one, or more than one. */
stk_list_kind cli_feature_kind(const cli_feature *feature);

static inline bool cli_feature_is_fixed(const cli_feature *feature) {
  bool has_void_steps = feature->field == CLI_FEATURE_LISTS && feature->kinds & 1U << STK_LIST_NONE;
  return feature->least == feature->most && feature->least > 0 && !has_void_steps;
}

static inline bool cli_feature_is_always_there(const cli_schema *schema,
                                               const cli_feature *feature) {
  return feature->records == schema->records - schema->of_type[CLI_OTHER];
}

#endif
