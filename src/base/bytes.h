/* Comparing and hashing bytes. */
#ifndef STK_BASE_BYTES_H
#define STK_BASE_BYTES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "stoker/dtype.h"

/* Borrows the text, without its NUL. */
static inline stk_bytes stk_bytes_of(const char *text) {
  return (stk_bytes){(const unsigned char *)text, strlen(text)};
}

static inline bool stk_bytes_start_with(stk_bytes bytes, const char *text) {
  size_t size = strlen(text);
  return bytes.size >= size && (!size || memcmp(bytes.data, text, size) == 0);
}

static inline bool stk_bytes_are(stk_bytes bytes, const char *text) {
  return bytes.size == strlen(text) && stk_bytes_start_with(bytes, text);
}

/* FNV-1a. Stored programs hold its results, so it cannot change. */
#define STK_FNV_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t stk_fnv_add(uint64_t hash, uint64_t word) {
  return (hash ^ word) * UINT64_C(0x100000001b3);
}

static inline uint64_t stk_fnv_add_bytes(uint64_t hash, stk_bytes bytes) {
  for (size_t i = 0; i < bytes.size; i++) hash = stk_fnv_add(hash, bytes.data[i]);
  return hash;
}

#endif
