/* Goes through an Example or a SequenceExample whose keys are not known beforehand. */
#ifndef STK_CLI_RECORDS_WALK_H
#define STK_CLI_RECORDS_WALK_H

#include "io/records/example.h"

/* The fields of the message that hold its maps. */
enum { CLI_FEATURES = 1, CLI_FEATURE_LISTS = 2 };

typedef enum { CLI_OTHER, CLI_EXAMPLE, CLI_SEQUENCE_EXAMPLE } cli_record_type;

/* Stricter than the parser, which would take most other messages for an Example with no features.
 * The walks below are for records that it has recognised. */
cli_record_type cli_record_type_of(stk_bytes record);

typedef struct {
  stk_wire message, map;
  unsigned field;
} cli_entries;

static inline cli_entries cli_entries_of(stk_bytes record, unsigned field) {
  return (cli_entries){.message = stk_wire_of(record), .field = field};
}

/* The value is a Feature, or in CLI_FEATURE_LISTS a list of them. */
bool cli_next_entry(cli_entries *entries, stk_bytes *key, stk_bytes *value);

/* The next Feature of such a list. */
bool cli_next_step(stk_wire *steps, stk_bytes *feature);

#endif
