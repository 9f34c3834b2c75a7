/* The counter-based generators of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"
 * (2011), with their words dealt out to the result as XLA deals them. The state is a 64-bit key,
 * then the counter. */
#include <math.h>

#include "base/util.h"
#include "runtime/host/noise.h"
#include "runtime/reference/evaluation.h"
#include "runtime/reference/reference.h"
#include "runtime/reference/scalar.h"

enum { ALGORITHM_THREEFRY = 1 }; /* the default is Philox */

typedef struct {
  uint64_t key, low, high;
} generator;

/* Threefry-2x32, 20 rounds. */
static uint64_t threefry(uint64_t key, uint64_t counter) {
  static const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  uint32_t keys[3] = {(uint32_t)key, (uint32_t)(key >> 32), 0x1BD11BDA};
  keys[2] ^= keys[0] ^ keys[1];
  uint32_t x = (uint32_t)counter + keys[0], y = (uint32_t)(counter >> 32) + keys[1];
  for (uint32_t round = 1; round <= 20; round++) {
    int by = rotations[(round - 1) % 8];
    x += y;
    y = (y << by | y >> (32 - by)) ^ x;
    if (round % 4) continue;
    x += keys[round / 4 % 3];
    y += keys[(round / 4 + 1) % 3] + round / 4;
  }
  return (uint64_t)y << 32 | x;
}

/* Philox-4x32, 10 rounds. Advances the counter. */
static void philox(generator *state, uint32_t words[4]) {
  uint32_t key0 = (uint32_t)state->key, key1 = (uint32_t)(state->key >> 32);
  uint64_t counter[2] = {state->low, state->high};
  memcpy(words, counter, sizeof counter);
  for (int round = 0; round < 10; round++, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    uint64_t first = words[0] * UINT64_C(0xD2511F53), second = words[2] * UINT64_C(0xCD9E8D57);
    words[0] = (uint32_t)(second >> 32) ^ words[1] ^ key0;
    words[1] = (uint32_t)second;
    words[2] = (uint32_t)(first >> 32) ^ words[3] ^ key1;
    words[3] = (uint32_t)first;
  }
  if (++state->low == 0) state->high++;
}

/* An element of up to 32 bits takes the low bits of one word. */
static void store_bits(stk_dtype dtype, void *tensor, int64_t at, uint64_t bits) {
  size_t size = stk_dtype_size(dtype);
  bits = stk_low_bits(bits, stk_dtype_bits(dtype));
  memcpy((char *)tensor + (size_t)at * size, &bits, size);
}

static void fill_by_philox(generator *state, stk_shape shape, void *tensor) {
  bool wide = stk_dtype_bits(shape.dtype) == 64;
  uint32_t words[4] = {0};
  for (int64_t at = 0, count = stk_shape_elements(shape); at < count; at++) {
    int64_t word = (wide ? 2 * at : at) % 4;
    if (word == 0) philox(state, words);
    store_bits(shape.dtype, tensor, at, words[word] | (wide ? (uint64_t)words[word + 1] << 32 : 0));
  }
}

/* The first axis of even size, or else the first of the longest. */
static int axis_to_halve(stk_shape shape) {
  int longest = 0;
  for (int i = 0; i < shape.rank; i++) {
    if (shape.dims[i] % 2 == 0) return i;
    if (shape.dims[i] > shape.dims[longest]) longest = i;
  }
  return longest;
}

/* Narrow elements that are neighbours along one axis share the two words of one counter. */
static void fill_by_threefry(generator *state, stk_shape shape, void *tensor) {
  int64_t count = stk_shape_elements(shape);
  if (stk_dtype_bits(shape.dtype) == 64 || count <= 1) {
    for (int64_t at = 0; at < count; at++)
      store_bits(shape.dtype, tensor, at, threefry(state->key, state->low++));
    return;
  }
  int axis = axis_to_halve(shape);
  int64_t length = shape.dims[axis];
  int64_t inner = stk_product(shape.dims + axis + 1, shape.rank - axis - 1);
  for (int64_t block = 0; block < count; block += length * inner)
    for (int64_t row = 0; row < length; row += 2)
      for (int64_t at = block + row * inner, end = at + inner; at < end; at++) {
        uint64_t bits = threefry(state->key, state->low++);
        store_bits(shape.dtype, tensor, at, bits);
        if (row + 1 < length) store_bits(shape.dtype, tensor, at + inner, bits >> 32);
      }
}

stk_status stk_eval_rng_bit_generator(const stk_evaluation *eval) {
  stk_shape output = stk_result_shape(eval, 1);
  size_t state_bytes = (size_t)stk_shape_bytes(stk_operand_shape(eval, 0));
  if (state_bytes != 2 * sizeof(uint64_t) && state_bytes != sizeof(generator))
    return stk_fail(STK_INVALID_ARGUMENT, "the state must have 128 or 192 bits, but is %s",
                    stk_shape_format(stk_operand_shape(eval, 0)).text);
  if (stk_dtype_bits(output.dtype) < 1 || stk_dtype_bits(output.dtype) > 64)
    return stk_fail(STK_UNIMPLEMENTED, "cannot generate %s", stk_dtype_name(output.dtype));
  generator state = {0};
  memcpy(&state, eval->operands[0], state_bytes);
  if (state_bytes < sizeof state) state.high = state.key;
  if (stk_node_int(eval->node, STK_ATTR_RNG_ALGORITHM) == ALGORITHM_THREEFRY)
    fill_by_threefry(&state, output, eval->results[1]);
  else
    fill_by_philox(&state, output, eval->results[1]);
  memcpy(eval->results[0], &state, state_bytes);
  return STK_OK;
}

static double unit_interval(uint64_t bits) { return (double)(bits >> 11) * 0x1p-53; }

static stk_scalar draw(bool normal, const stk_scalar_type *type, stk_scalar a, stk_scalar b,
                       const uint64_t bits[2]) {
  if (type->kind != STK_KIND_FLOAT)
    return (stk_scalar){.u = a.u + (uint64_t)((unsigned __int128)bits[0] * (b.u - a.u) >> 64)};
  double unit = unit_interval(bits[0]);
  if (normal)
    return (stk_scalar){.f = a.f + b.f * sqrt(-2 * log1p(-unit)) *
                                       cos(2 * M_PI * unit_interval(bits[1]))};
  stk_scalar rounded;
  stk_scalar_store(type->dtype, &rounded, 0, (stk_scalar){.f = a.f * (1 - unit) + b.f * unit});
  stk_scalar x = stk_scalar_load(type->dtype, &rounded, 0);
  return x.f == b.f ? a : x; /* rounding must not reach the open end */
}

stk_status stk_eval_rng(const stk_evaluation *eval) {
  stk_shape shape = stk_result_shape(eval, 0);
  stk_scalar_type type = stk_scalar_type_of(shape.dtype);
  bool normal = stk_node_int(eval->node, STK_ATTR_RNG_DISTRIBUTION) == STK_NORMAL;
  stk_scalar a = stk_scalar_load(shape.dtype, eval->operands[0], 0);
  stk_scalar b = stk_scalar_load(shape.dtype, eval->operands[1], 0);
  int64_t count = stk_shape_elements(shape);
  generator state = {.key = stk_draw_noise(eval->evaluator->host)};
  for (int64_t at = 0; at < count; at++) {
    uint32_t words[4];
    uint64_t bits[2];
    philox(&state, words);
    memcpy(bits, words, sizeof bits);
    stk_scalar_store(shape.dtype, eval->results[0], at, draw(normal, &type, a, b, bits));
  }
  return STK_OK;
}
