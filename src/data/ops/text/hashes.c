/* The hashes by which TensorFlow puts strings into buckets. Trained models depend on every bit.
 * Settings: buckets, kind, and for SIPHASH two integers as its key. */
#include "data/ops/text/each_string.h"

typedef enum { FARMHASH, SIPHASH, MURMUR } hash_kind;

static inline uint64_t load(const unsigned char *at, size_t bytes) {
  uint64_t value = 0;
  if (bytes) memcpy(&value, at, bytes);
  return value;
}

static inline uint64_t word(const unsigned char *at) { return load(at, 8); }
static inline uint64_t turn(uint64_t x, int right) { return x >> right | x << (64 - right); }
static inline uint64_t fold(uint64_t x) { return x ^ x >> 47; }

static const uint64_t K0 = 0xc3a5c85c97cb3127U, K1 = 0xb492b66fbe98f273U, K2 = 0x9ae16a3b2f90404fU;

static uint64_t mix(uint64_t u, uint64_t v, uint64_t factor) {
  return fold((v ^ fold((u ^ v) * factor)) * factor) * factor;
}

/* FarmHash's Fingerprint64, of up to 64 bytes. */
static uint64_t farm_short(const unsigned char *s, size_t size) {
  if (!size) return K2;
  const unsigned char *end = s + size;
  uint64_t m = K2 + 2 * size;
  if (size < 4)
    return fold((s[0] + 256U * s[size / 2]) * K2 ^ (size + 4 * (size_t)end[-1]) * K0) * K2;
  if (size < 8) return mix(size + (load(s, 4) << 3), load(end - 4, 4), m);
  if (size <= 16) {
    uint64_t a = word(s) + K2, b = word(end - 8);
    return mix(turn(b, 37) * m + a, (turn(a, 25) + b) * m, m);
  }
  uint64_t a = word(s) * (size <= 32 ? K1 : K2), b = word(s + 8), c = word(end - 8) * m;
  uint64_t y = turn(a + b, 43) + turn(c, 30) + word(end - 16) * K2;
  uint64_t z = mix(y, a + turn(b + K2, 18) + c, m);
  if (size <= 32) return z;
  uint64_t e = word(s + 16) * m, f = word(s + 24), g = (y + word(end - 32)) * m;
  return mix(turn(e + f, 43) + turn(g, 30) + (z + word(end - 24)) * m, e + turn(f + a, 18) + g, m);
}

typedef struct {
  uint64_t x, y, z, v[2], w[2];
} farm_state;

static void absorb_half(const unsigned char *s, uint64_t a, uint64_t b, uint64_t *out) {
  a += word(s);
  uint64_t sum = a + word(s + 8) + word(s + 16);
  out[0] = sum + word(s + 24);
  out[1] = turn(b + a + word(s + 24), 21) + turn(sum, 44) + a;
}

static void absorb(farm_state *h, const unsigned char *s, uint64_t factor, uint64_t weight) {
  uint64_t x = turn(h->x + h->y + h->v[0] + word(s + 8), 37) * factor ^ h->w[1] * weight;
  h->y = turn(h->y + h->v[1] + word(s + 48), 42) * factor + h->v[0] * weight + word(s + 40);
  h->x = turn(h->z + h->w[0], 33) * factor;
  h->z = x;
  absorb_half(s, h->v[1] * factor, x + h->w[0], h->v);
  absorb_half(s + 32, h->x + h->w[1], h->y + word(s + 16), h->w);
}

static uint64_t farmhash(stk_bytes text) {
  if (text.size <= 64) return farm_short(text.data, text.size);
  farm_state h = {.x = 81 * K2 + word(text.data), .y = 81 * K1 + 113};
  h.z = fold(h.y * K2 + 113) * K2;
  for (size_t at = 0; at + 64 < text.size; at += 64) absorb(&h, text.data + at, K1, 1);
  uint64_t m = K1 + 2 * (h.z & 0xff);
  h.w[0] += (text.size - 1) % 64;
  h.v[0] += h.w[0];
  h.w[0] += h.v[0];
  absorb(&h, text.data + text.size - 64, m, 9);
  return mix(mix(h.v[0], h.w[0], m) + fold(h.y) * K0 + h.z, mix(h.v[1], h.w[1], m) + h.x, m);
}

static void sip_rounds(uint64_t *v, int rounds) {
  while (rounds--) {
    v[0] += v[1], v[1] = turn(v[1], 64 - 13) ^ v[0], v[0] = turn(v[0], 32);
    v[2] += v[3], v[3] = turn(v[3], 64 - 16) ^ v[2];
    v[0] += v[3], v[3] = turn(v[3], 64 - 21) ^ v[0];
    v[2] += v[1], v[1] = turn(v[1], 64 - 17) ^ v[2], v[2] = turn(v[2], 32);
  }
}

/* SipHash-2-4. */
static uint64_t siphash(stk_bytes text, const uint64_t *key) {
  uint64_t v[] = {key[0] ^ 0x736f6d6570736575U, key[1] ^ 0x646f72616e646f6dU,
                  key[0] ^ 0x6c7967656e657261U, key[1] ^ 0x7465646279746573U};
  for (size_t at = 0; at <= text.size; at += 8) {
    size_t left = text.size - at;
    uint64_t part = left >= 8 ? word(text.data + at) : text.size << 56;
    if (left && left < 8) part |= load(text.data + at, left);
    v[3] ^= part;
    sip_rounds(v, 2);
    v[0] ^= part;
  }
  v[2] ^= 0xff;
  sip_rounds(v, 4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* MurmurHash64A, with TensorFlow's seed. */
static uint64_t murmur(stk_bytes text) {
  const uint64_t m = 0xc6a4a7935bd1e995U;
  uint64_t hash = 0xDECAFCAFFEU ^ text.size * m;
  size_t at = 0;
  for (; at + 8 <= text.size; at += 8) hash = (hash ^ fold(word(text.data + at) * m) * m) * m;
  if (at < text.size) hash = (hash ^ load(text.data + at, text.size - at)) * m;
  return fold(fold(hash) * m);
}

static stk_status hash_strings(stk_map_run run) {
  STK_TRY(stk_run_expect(run, 0, STK_STRING));
  int64_t kind = stk_run_int(run, "kind", FARMHASH), buckets = stk_run_int(run, "buckets", 0);
  stk_sizes key;
  STK_TRY(stk_run_setting(run, "key", &key));
  if (buckets < 1) return STK_INVALID("num_buckets must be positive");
  if (kind == SIPHASH && key.count != 2) return STK_INVALID("a key has two integers");
  stk_shape shape = stk_run_shape(run, 0);
  shape.dtype = STK_I64;
  void *result = NULL;
  STK_TRY(stk_column_extend(run.call->results, shape, run.count, &result));
  uint64_t *to = result;
  for (int64_t element = 0, rows = stk_shape_elements(shape); element < run.count; element++) {
    const stk_bytes *texts = stk_run_at(run, 0, element);
    for (int64_t i = 0; i < rows; i++) {
      uint64_t hash = kind == FARMHASH  ? farmhash(texts[i])
                      : kind == SIPHASH ? siphash(texts[i], (const uint64_t *)key.items)
                                        : murmur(texts[i]);
      *to++ = hash % (uint64_t)buckets;
    }
  }
  return STK_OK;
}

STK_DEFINE_RUN_OP(hash_strings, 1, 1, STK_NO_CONTROLS);
