/* Reads tf.train.Example in place, in two steps: locate the wanted features, then decode each.
 *
 *   Example  { Features features = 1 }
 *   Features { repeated Entry { string key = 1; Feature value = 2 } = 1 }
 *   Feature  { BytesList = 1 | FloatList = 2 | Int64List = 3 }, each { repeated value = 1 }
 *
 * Unknown fields are skipped, the last entry of a key counts, the first list of a Feature counts,
 * and the runs of a list are joined. */
#ifndef STK_IO_RECORDS_EXAMPLE_H
#define STK_IO_RECORDS_EXAMPLE_H

#include "base/status.h"
#include "io/wire.h"

/* Numbered as Feature's fields. */
typedef enum { STK_LIST_NONE, STK_LIST_BYTES, STK_LIST_FLOAT, STK_LIST_INT64 } stk_list_kind;

/* STK_LIST_NONE for a type that no list holds. */
stk_list_kind stk_list_kind_of(stk_dtype dtype);

/* "bytes_list" and so on. */
const char *stk_list_kind_name(stk_list_kind kind);

/* A table of distinct keys. Immutable; it borrows their bytes. Free it with stk_free. */
typedef struct stk_feature_keys stk_feature_keys;
stk_status stk_feature_keys_create(const stk_bytes *keys, int count, stk_feature_keys **out);

/* Sets values[i] to the value of key i in the map that is `field` of the message (1 in an Example),
 * or to nothing if the key is absent. Returns false if the message is malformed. */
bool stk_example_locate(const stk_feature_keys *keys, stk_bytes message, unsigned field,
                        stk_bytes *values);

/* Finds a Feature's list. Returns false if the Feature is malformed. */
static inline bool stk_feature_open(stk_bytes feature, stk_list_kind *kind, stk_bytes *list) {
  *kind = STK_LIST_NONE;
  for (stk_wire wire = stk_wire_of(feature); wire.at != wire.end;) {
    uint64_t tag = 0;
    if (!stk_wire_field(&wire, &tag, list)) return false;
    if ((tag & 7) == STK_WIRE_DELIMITED && tag >> 3 <= STK_LIST_INT64) {
      *kind = (stk_list_kind)(tag >> 3);
      break;
    }
  }
  return true;
}

/* The short way for a Feature that stk_example_locate found, if it is a single value in the usual
 * encoding. Otherwise returns false, and the long way decides. */
static inline bool stk_feature_scalar(stk_bytes feature, stk_list_kind kind, void *value) {
  size_t size = feature.size - 4;
  if (size >= 0x7e) return false;
  uint32_t head = STK_WIRE_TAG(kind, STK_WIRE_DELIMITED) | (size + 2) << 8 |
                  STK_WIRE_TAG(1, STK_WIRE_DELIMITED) << 16 | size << 24;
  if (stk_load_u32(feature.data) != head) return false;
  if (kind == STK_LIST_BYTES) {
    *(stk_bytes *)value = (stk_bytes){feature.data + 4, size};
    return true;
  }
  if (kind == STK_LIST_FLOAT) {
    if (size == sizeof(float)) memcpy(value, feature.data + 4, sizeof(float));
    return size == sizeof(float);
  }
  if (size - 1 >= 8) return false;
  /* No branch depends on the varint's length. The load reaches back into the headers of the map and
   * the entry, which are always there. */
  unsigned unused = 64 - 8 * (unsigned)size;
  uint64_t x = stk_load_u64(feature.data + feature.size - 8) >> unused;
  if ((x & 0x8080808080808080U) != 0x0080808080808080U >> unused) return false;
  x = (x & 0x007f007f007f007fU) | (x & 0x7f007f007f007f00U) >> 1;
  x = (x & 0x00003fff00003fffU) | (x & 0x3fff00003fff0000U) >> 2;
  *(int64_t *)value = (int64_t)((x & 0x0fffffffU) | (x >> 32) << 28);
  return true;
}

/* The short way for a Feature that is one packed run of floats and nothing else. */
static inline bool stk_feature_floats(stk_bytes feature, stk_bytes *floats) {
  stk_wire wire = stk_wire_of(feature);
  for (unsigned field = STK_LIST_FLOAT; field; field--) { /* the list, then its field 1 */
    uint64_t size = 0;
    if (wire.at == wire.end || *wire.at++ != STK_WIRE_TAG(field, STK_WIRE_DELIMITED) ||
        !stk_wire_varint(&wire, &size) || size != (uint64_t)(wire.end - wire.at))
      return false;
  }
  *floats = (stk_bytes){wire.at, (size_t)(wire.end - wire.at)};
  return floats->size % sizeof(float) == 0;
}

/* The next Feature of a SequenceExample's FeatureList. When it returns false, the list is
 * malformed unless `steps` is used up. */
static inline bool stk_feature_list_next(stk_wire *steps, stk_bytes *feature) {
  uint64_t tag = 0;
  for (stk_wire wire = *steps; stk_wire_field(&wire, &tag, feature);) {
    *steps = wire;
    if (tag == STK_WIRE_TAG(1, STK_WIRE_DELIMITED)) return true;
  }
  return false;
}

/* Stores a list's first `room` values, as stk_bytes (which point into the list), float or int64_t.
 * Returns how many it has in all, or -1 if it is malformed. With no room, `values` may be NULL. */
int64_t stk_list_decode(stk_list_kind kind, stk_bytes list, void *values, int64_t room);

#endif
