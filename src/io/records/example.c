#include "io/records/example.h"

#include "base/memory.h"
#include "base/util.h"

#define DELIMITED(field) STK_WIRE_TAG(field, STK_WIRE_DELIMITED)

stk_list_kind stk_list_kind_of(stk_dtype dtype) {
  if (dtype == STK_STRING) return STK_LIST_BYTES;
  if (dtype == STK_F32) return STK_LIST_FLOAT;
  return dtype == STK_I64 ? STK_LIST_INT64 : STK_LIST_NONE;
}

const char *stk_list_kind_name(stk_list_kind kind) {
  static const char *const names[] = {"no list", "bytes_list", "float_list", "int64_list"};
  return names[kind];
}

/* With the size, a key's two ends decide equality up to 16 bytes, without a call to memcmp. */
typedef struct {
  uint64_t head, tail;
} key_ends;

typedef struct {
  key_ends ends;
  stk_bytes key;
  int index; /* -1 in a free slot */
} key_slot;

struct stk_feature_keys {
  int count;
  uint64_t mask;
  key_slot slots[];
};

static inline key_ends ends_of(stk_bytes key) {
  const unsigned char *at = key.data;
  if (key.size >= 8) return (key_ends){stk_load_u64(at), stk_load_u64(at + key.size - 8)};
  if (key.size >= 4) return (key_ends){stk_load_u32(at), stk_load_u32(at + key.size - 4)};
  if (key.size) return (key_ends){at[0] | (unsigned)at[key.size / 2] << 8, at[key.size - 1]};
  return (key_ends){0, 0};
}

/* The key's slot, or the free one where it would go. */
static inline uint64_t find_slot(const stk_feature_keys *keys, stk_bytes key) {
  key_ends ends = ends_of(key);
  uint64_t hash = (ends.head * 0x9e3779b97f4a7c15U) ^ ends.tail;
  if (key.size > 16) hash += stk_load_u64(key.data + key.size / 2 - 4) * 31;
  hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93U >> 32;
  for (;; hash++) {
    const key_slot *slot = &keys->slots[hash & keys->mask];
    if (slot->index < 0 || (slot->ends.head == ends.head && slot->ends.tail == ends.tail &&
                            slot->key.size == key.size &&
                            (key.size <= 16 || memcmp(slot->key.data, key.data, key.size) == 0)))
      return hash & keys->mask;
  }
}

stk_status stk_feature_keys_create(const stk_bytes *keys, int count, stk_feature_keys **out) {
  size_t slots = 8;
  while (slots < 8 * (size_t)count) slots *= 2;
  stk_feature_keys *table = *out = stk_malloc(sizeof *table + slots * sizeof(key_slot));
  if (!table) return stk_out_of_memory();
  table->count = count;
  table->mask = slots - 1;
  for (size_t i = 0; i < slots; i++) table->slots[i] = (key_slot){.index = -1};
  for (int i = 0; i < count; i++)
    table->slots[find_slot(table, keys[i])] = (key_slot){ends_of(keys[i]), keys[i], i};
  return STK_OK;
}

static inline bool split_entry(stk_bytes entry, stk_bytes *key, stk_bytes *value) {
  for (stk_wire wire = stk_wire_of(entry); wire.at != wire.end;) {
    uint64_t tag = 0;
    stk_bytes part;
    if (!stk_wire_field(&wire, &tag, &part)) return false;
    if (tag == DELIMITED(1)) *key = part;
    if (tag == DELIMITED(2)) *value = part;
  }
  return true;
}

/* What every writer produces: a short key, then the value, and nothing else. */
static inline bool split_usual_entry(stk_bytes entry, stk_bytes *key, stk_bytes *value) {
  const unsigned char *at = entry.data;
  if (entry.size < 4 || at[0] != DELIMITED(1) || at[1] >= 0x80 || at[1] > entry.size - 4 ||
      at[2 + at[1]] != DELIMITED(2))
    return false;
  stk_wire wire = {at + 3 + at[1], at + entry.size};
  uint64_t size = 0;
  if (!stk_wire_varint(&wire, &size) || size != (uint64_t)(wire.end - wire.at)) return false;
  *key = (stk_bytes){at + 2, at[1]};
  *value = (stk_bytes){wire.at, size};
  return true;
}

static inline bool locate_in_map(const stk_feature_keys *keys, stk_bytes map, stk_bytes *values) {
  for (stk_wire wire = stk_wire_of(map); wire.at != wire.end;) {
    uint64_t tag = 0;
    stk_bytes entry;
    if (!stk_wire_field(&wire, &tag, &entry)) return false;
    if (tag != DELIMITED(1)) continue;
    stk_bytes key = {0};
    stk_bytes value = {0};
    if (!split_usual_entry(entry, &key, &value) && !split_entry(entry, &key, &value)) return false;
    int index = keys->slots[find_slot(keys, key)].index;
    if (index >= 0) values[index] = value;
  }
  return true;
}

bool stk_example_locate(const stk_feature_keys *keys, stk_bytes message, unsigned field,
                        stk_bytes *values) {
  memset(values, 0, (size_t)keys->count * sizeof *values);
  for (stk_wire wire = stk_wire_of(message); wire.at != wire.end;) {
    uint64_t tag = 0;
    stk_bytes map;
    if (!stk_wire_field(&wire, &tag, &map)) return false;
    if (tag == DELIMITED(field) && !locate_in_map(keys, map, values)) return false;
  }
  return true;
}

/* Each of these adds a run to the `count` values so far, and returns the new count or -1. */

static inline int64_t add_floats(stk_bytes run, float *values, int64_t room, int64_t count) {
  if (run.size % sizeof(float)) return -1;
  int64_t added = (int64_t)(run.size / sizeof(float));
  int64_t stored = stk_min(added, room - count);
  if (stored == 1)
    memcpy(values + count, run.data, sizeof(float));
  else if (stored > 0)
    memcpy(values + count, run.data, (size_t)stored * sizeof(float));
  return count + added;
}

static inline int64_t add_integers(stk_bytes run, int64_t *values, int64_t room, int64_t count) {
  for (stk_wire wire = stk_wire_of(run); wire.at != wire.end; count++) {
    uint64_t value = 0;
    if (!stk_wire_varint(&wire, &value)) return -1;
    if (count < room) values[count] = (int64_t)value;
  }
  return count;
}

int64_t stk_list_decode(stk_list_kind kind, stk_bytes list, void *values, int64_t room) {
  int64_t count = 0;
  for (stk_wire wire = stk_wire_of(list); wire.at != wire.end && count >= 0;) {
    uint64_t tag = 0;
    stk_bytes run;
    if (!stk_wire_field(&wire, &tag, &run)) return -1;
    if (tag >> 3 != 1) continue;
    bool packed = tag == DELIMITED(1);
    if (kind == STK_LIST_FLOAT && (packed || (tag & 7) == STK_WIRE_FIXED32)) {
      count = add_floats(run, values, room, count);
    } else if (kind == STK_LIST_INT64 && (packed || (tag & 7) == STK_WIRE_VARINT)) {
      count = add_integers(run, values, room, count);
    } else if (kind == STK_LIST_BYTES && packed) {
      if (count < room) ((stk_bytes *)values)[count] = run;
      count++;
    } else {
      return -1;
    }
  }
  return count;
}
