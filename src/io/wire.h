/* Little-endian numbers and the protocol buffer wire format. */
#ifndef STK_IO_WIRE_H
#define STK_IO_WIRE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "stoker/dtype.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values are copied as files hold them");

static inline uint32_t stk_load_u32(const unsigned char *at) {
  uint32_t value;
  memcpy(&value, at, sizeof value);
  return value;
}

static inline uint64_t stk_load_u64(const unsigned char *at) {
  uint64_t value;
  memcpy(&value, at, sizeof value);
  return value;
}

typedef enum {
  STK_WIRE_VARINT = 0,
  STK_WIRE_FIXED64 = 1,
  STK_WIRE_DELIMITED = 2,
  STK_WIRE_FIXED32 = 5,
} stk_wire_type;

#define STK_WIRE_TAG(field, type) ((field) << 3 | (type))

/* What is left of a message. The readers return false if it is malformed. */
typedef struct {
  const unsigned char *at, *end;
} stk_wire;

static inline stk_wire stk_wire_of(stk_bytes bytes) {
  return (stk_wire){bytes.data, bytes.size ? bytes.data + bytes.size : bytes.data};
}

static inline bool stk_wire_varint(stk_wire *wire, uint64_t *out) {
  if (__builtin_expect(wire->at != wire->end && *wire->at < 0x80, 1)) {
    *out = *wire->at++;
    return true;
  }
  uint64_t value = 0;
  for (int shift = 0; shift < 70 && wire->at != wire->end; shift += 7) {
    unsigned byte = *wire->at++;
    value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) {
      *out = value;
      return true;
    }
  }
  return false;
}

static inline bool stk_wire_take(stk_wire *wire, uint64_t size, stk_bytes *out) {
  if (size > (uint64_t)(wire->end - wire->at)) return false;
  *out = (stk_bytes){wire->at, size};
  wire->at += size;
  return true;
}

/* The next field's tag and the bytes of its value, without the length of a delimited one. */
static inline __attribute__((always_inline)) bool stk_wire_field(stk_wire *wire, uint64_t *tag,
                                                                 stk_bytes *value) {
  uint64_t number = 0;
  if (!stk_wire_varint(wire, tag) || *tag < STK_WIRE_TAG(1, 0)) return false;
  if (__builtin_expect((*tag & 7) == STK_WIRE_DELIMITED, 1))
    return stk_wire_varint(wire, &number) && stk_wire_take(wire, number, value);
  if ((*tag & 7) == STK_WIRE_FIXED32) return stk_wire_take(wire, 4, value);
  if ((*tag & 7) == STK_WIRE_FIXED64) return stk_wire_take(wire, 8, value);
  const unsigned char *start = wire->at;
  if ((*tag & 7) != STK_WIRE_VARINT || !stk_wire_varint(wire, &number)) return false;
  *value = (stk_bytes){start, (size_t)(wire->at - start)};
  return true;
}

static inline size_t stk_varint_size(uint64_t value) {
  return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

/* Returns the end of what it wrote. */
static inline unsigned char *stk_put_varint(unsigned char *at, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *at++ = (unsigned char)(value | 0x80);
  *at = (unsigned char)value;
  return at + 1;
}

#endif
