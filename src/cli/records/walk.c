#include "cli/records/walk.h"

#include "cli/cli.h"

#define DELIMITED(field) STK_WIRE_TAG(field, STK_WIRE_DELIMITED)

static bool next_item(stk_wire *wire, stk_bytes *item) {
  uint64_t tag = 0;
  return stk_wire_field(wire, &tag, item) && tag == DELIMITED(1);
}

bool cli_next_step(stk_wire *steps, stk_bytes *feature) { return next_item(steps, feature); }

static bool split_entry(stk_bytes entry, stk_bytes *key, stk_bytes *value) {
  *key = *value = (stk_bytes){entry.data, 0};
  bool has_value = false;
  for (stk_wire wire = stk_wire_of(entry); wire.at != wire.end;) {
    uint64_t tag = 0;
    stk_bytes field;
    if (!stk_wire_field(&wire, &tag, &field) || (tag != DELIMITED(1) && tag != DELIMITED(2)))
      return false;
    *(tag == DELIMITED(1) ? key : value) = field;
    has_value |= tag == DELIMITED(2);
  }
  return has_value || (cli_is_utf8(*key) && key->size && key->data[0] >= ' ');
}

bool cli_next_entry(cli_entries *entries, stk_bytes *key, stk_bytes *value) {
  stk_bytes part;
  while (entries->map.at == entries->map.end) {
    uint64_t tag = 0;
    if (!stk_wire_field(&entries->message, &tag, &part)) return false;
    if (tag == DELIMITED(entries->field)) entries->map = stk_wire_of(part);
  }
  return next_item(&entries->map, &part) && split_entry(part, key, value);
}

static bool is_feature(stk_bytes feature) {
  stk_list_kind kind = STK_LIST_NONE;
  stk_bytes list = {0};
  if (!stk_feature_open(feature, &kind, &list)) return false;
  return kind ? stk_list_decode(kind, list, NULL, 0) >= 0 : !feature.size;
}

static bool is_feature_list(stk_bytes list) {
  stk_bytes feature;
  for (stk_wire steps = stk_wire_of(list); steps.at != steps.end;)
    if (!next_item(&steps, &feature) || !is_feature(feature)) return false;
  return true;
}

static bool is_map_of(stk_bytes map, bool (*is_value)(stk_bytes value)) {
  stk_bytes entry, key, value;
  for (stk_wire wire = stk_wire_of(map); wire.at != wire.end;)
    if (!next_item(&wire, &entry) || !split_entry(entry, &key, &value) || !is_value(value))
      return false;
  return true;
}

cli_record_type cli_record_type_of(stk_bytes record) {
  cli_record_type type = CLI_EXAMPLE;
  for (stk_wire wire = stk_wire_of(record); wire.at != wire.end;) {
    uint64_t tag = 0;
    stk_bytes map;
    if (!stk_wire_field(&wire, &tag, &map)) return CLI_OTHER;
    if (tag == DELIMITED(CLI_FEATURE_LISTS) && is_map_of(map, is_feature_list))
      type = CLI_SEQUENCE_EXAMPLE;
    else if (tag != DELIMITED(CLI_FEATURES) || !is_map_of(map, is_feature))
      return CLI_OTHER;
  }
  return type;
}
