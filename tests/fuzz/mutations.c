/* Edits of an input. libFuzzer gets those that know how our formats hold numbers, beside its own.
 */
#include <inttypes.h>
#include <stdio.h>

#include "data/columns/random.h"
#include "fuzz.h"
#include "io/wire.h"

static size_t below(uint64_t *state, size_t limit) {
  return stk_random_bits(1, (*state)++) % limit;
}

/* A number next to a power of two, or the negative of one. */
static uint64_t edge_number(uint64_t *state) {
  static const int powers[] = {0, 1, 4, 16, 20, 31, 32, 40, 47, 59, 62, 63, 63};
  uint64_t number = (UINT64_C(1) << powers[below(state, STK_COUNT_OF(powers))]) - below(state, 3);
  return below(state, 4) ? number : -number;
}

static void replace(fuzz_input *input, size_t at, size_t old_size, const void *bytes, size_t size) {
  memmove(input->data + at + size, input->data + at + old_size, input->size - at - old_size);
  memmove(input->data + at, bytes, size);
  input->size += size - old_size;
}

/* Prefers a place that holds a small 64-bit word already. */
static void put_word(fuzz_input *input, size_t at, uint64_t number) {
  for (size_t next = at; next + sizeof number <= input->size; next++) {
    if (stk_load_u64(input->data + next) >> 8) continue;
    at = next;
    break;
  }
  memcpy(input->data + at, &number, (size_t)stk_min(sizeof number, (int64_t)(input->size - at)));
}

static void put_varint(fuzz_input *input, size_t at, uint64_t number) {
  unsigned char bytes[FUZZ_MOST_GROWTH];
  size_t old_size = 1;
  while (at + old_size < input->size && input->data[at + old_size - 1] >= 0x80) old_size++;
  replace(input, at, old_size, bytes, (size_t)(stk_put_varint(bytes, number) - bytes));
}

static bool is_digit(unsigned char byte) { return byte >= '0' && byte <= '9'; }

static void put_decimal(fuzz_input *input, size_t at, uint64_t number) {
  char text[FUZZ_MOST_GROWTH];
  while (at < input->size && !is_digit(input->data[at])) at++;
  size_t old_size = 0;
  while (at + old_size < input->size && is_digit(input->data[at + old_size])) old_size++;
  replace(input, at, old_size, text,
          (size_t)snprintf(text, sizeof text, "%" PRId64, (int64_t)number));
}

static void edit_number(fuzz_input *input, uint64_t *state) {
  static void (*const forms[])(fuzz_input *, size_t, uint64_t) = {put_word, put_varint,
                                                                  put_decimal};
  size_t form = below(state, STK_COUNT_OF(forms)), at = 1 + below(state, input->size - 1);
  forms[form](input, at, edge_number(state));
}

void fuzz_edit(fuzz_input *input, uint64_t *state) {
  static const unsigned char edges[] = {0, 1, 2, '0', '9', '\n', 0x7f, 0x80, 0xff};
  size_t at = 1 + below(state, input->size - 1), left = input->size - at;
  size_t size = 1 + below(state, (size_t)stk_min(8, (int64_t)left));
  unsigned char *here = input->data + at;
  switch (below(state, 10)) {
    case 0: *here = (unsigned char)below(state, 256); break;
    case 1: *here ^= (unsigned char)(1 << below(state, 8)); break;
    case 2: *here += (unsigned char)(below(state, 9) - 4); break;
    case 3: *here = edges[below(state, sizeof edges)]; break;
    case 4: memset(here, edges[below(state, sizeof edges)], size); break;
    case 5: memmove(here, input->data + below(state, input->size - size + 1), size); break;
    case 6: replace(input, at, 0, here, size); break;
    case 7: replace(input, at, below(state, 4) ? size : left, "", 0); break;
    default: edit_number(input, state);
  }
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room) __attribute__((weak));

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  uint64_t state = (uint64_t)seed << 8;
  if (size < 2 || size + FUZZ_MOST_GROWTH > room || below(&state, 4))
    return LLVMFuzzerMutate(data, size, room);
  fuzz_input input = {data, size};
  edit_number(&input, &state);
  return input.size;
}
