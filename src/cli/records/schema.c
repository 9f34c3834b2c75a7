#include "cli/records/schema.h"

#include <stdlib.h>

#include "base/util.h"
#include "io/crc32c.h"

enum { MOST_FEATURES = 1 << 20 };

static int *slot_of(const cli_schema *schema, unsigned field, stk_bytes key) {
  for (unsigned hash = stk_crc32c(key.data, key.size) + field;; hash++) {
    int *slot = &schema->slots[hash & (schema->slot_count - 1)];
    if (!*slot) return slot;
    const cli_feature *feature = &schema->features.items[*slot - 1];
    if (feature->field == field && feature->key.size == key.size &&
        memcmp(feature->key.data, key.data, key.size) == 0)
      return slot;
  }
}

static void make_room(cli_schema *schema) {
  if (2 * (unsigned)schema->features.count < schema->slot_count) return;
  schema->slot_count = schema->slot_count ? 2 * schema->slot_count : 64;
  schema->slots = STK_NEW(&schema->arena, int, schema->slot_count);
  for (int i = 0; i < schema->features.count; i++)
    *slot_of(schema, schema->features.items[i].field, schema->features.items[i].key) = i + 1;
}

static int index_of(cli_schema *schema, unsigned field, stk_bytes key) {
  make_room(schema);
  int *slot = slot_of(schema, field, key);
  if (!*slot) {
    key.data = memcpy(STK_NEW(&schema->arena, char, key.size + 1), key.data, key.size);
    STK_PUSH(
        &schema->arena, schema->features,
        (cli_feature){.key = key, .field = field, .least = INT64_MAX, .least_steps = INT64_MAX});
    *slot = schema->features.count;
  }
  return *slot - 1;
}

static bool count_list(cli_feature *feature, stk_bytes value) {
  stk_list_kind kind = STK_LIST_NONE;
  stk_bytes list = {0};
  stk_feature_open(value, &kind, &list);
  feature->kinds |= 1U << kind;
  if (!kind) return false;
  int64_t length = stk_list_decode(kind, list, NULL, 0);
  feature->least = stk_min(feature->least, length);
  feature->most = stk_max(feature->most, length);
  return true;
}

static void count_value(cli_feature *feature) {
  if (feature->field == CLI_FEATURES) {
    feature->records += count_list(feature, feature->value);
    return;
  }
  int64_t count = 0;
  stk_bytes step;
  for (stk_wire steps = stk_wire_of(feature->value); cli_next_step(&steps, &step); count++)
    count_list(feature, step);
  feature->least_steps = stk_min(feature->least_steps, count);
  feature->most_steps = stk_max(feature->most_steps, count);
  feature->records++;
}

typedef struct {
  cli_schema *schema;
  stk_bytes record;
} addition;

/* In two passes, since only the last entry of a key counts. */
static stk_status add_features(void *context) {
  cli_schema *schema = ((addition *)context)->schema;
  schema->in_record.count = 0;
  for (unsigned field = CLI_FEATURES; field <= CLI_FEATURE_LISTS; field++) {
    cli_entries entries = cli_entries_of(((addition *)context)->record, field);
    for (stk_bytes key, value; cli_next_entry(&entries, &key, &value);) {
      int index = index_of(schema, field, key);
      if (index == MOST_FEATURES)
        return stk_fail(STK_RESOURCE_EXHAUSTED, "there are over %d different keys", MOST_FEATURES);
      cli_feature *feature = &schema->features.items[index];
      if (feature->seen_in != schema->records) STK_PUSH(&schema->arena, schema->in_record, index);
      feature->seen_in = schema->records;
      feature->value = value;
    }
  }
  for (int i = 0; i < schema->in_record.count; i++)
    count_value(&schema->features.items[schema->in_record.items[i]]);
  return STK_OK;
}

stk_status cli_schema_add(void *context, stk_bytes record) {
  cli_schema *schema = context;
  cli_record_type type = cli_record_type_of(record);
  schema->records++;
  schema->bytes += (int64_t)record.size;
  schema->of_type[type]++;
  if (type == CLI_OTHER) return STK_OK;
  return stk_arena_try(&schema->arena, add_features, &(addition){schema, record});
}

static int compare_features(const void *first, const void *second) {
  const cli_feature *a = first, *b = second;
  if (a->field != b->field) return a->field < b->field ? -1 : 1;
  return memcmp(a->key.data, b->key.data,
                (a->key.size < b->key.size ? a->key.size : b->key.size) + 1);
}

void cli_schema_sort(cli_schema *schema) {
  cli_feature *features = schema->features.items;
  for (int i = 0; i < schema->features.count; i++)
    features[i].least = stk_min(features[i].least, features[i].most);
  if (features) qsort(features, (size_t)schema->features.count, sizeof *features, compare_features);
}

stk_list_kind cli_feature_kind(const cli_feature *feature) {
  for (stk_list_kind kind = STK_LIST_BYTES; kind <= STK_LIST_INT64; kind++)
    if ((feature->kinds & ~(1U << STK_LIST_NONE)) == 1U << kind) return kind;
  return STK_LIST_NONE;
}
