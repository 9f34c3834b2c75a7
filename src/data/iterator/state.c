#include "data/iterator/state.h"

#include <string.h>

#include "base/util.h"
#include "data/plan/dataset.h"
#include "io/crc32c.h"
#include "io/wire.h"

static const unsigned char magic[4] = {'S', 'T', 'K', 'I'};
enum { VERSION = 3, WITHOUT_DEAL = 2, HEAD = sizeof magic + 1, CHECKSUM = 4 };

/* Only counts while `data` is NULL. */
typedef struct {
  unsigned char *data;
  int64_t size;
} writer;

static void put(writer *to, uint64_t value) {
  if (to->data) stk_put_varint(to->data + to->size, value);
  to->size += (int64_t)stk_varint_size(value);
}

static void put_position(writer *to, stk_position position) {
  const stk_mark *mark = position.mark;
  put(to, (uint64_t)position.item);
  put(to, mark != NULL);
  if (!mark) return;
  put(to, (uint64_t)mark->item);
  put(to, (uint64_t)mark->value_count);
  put(to, (uint64_t)mark->input_count);
  for (int64_t i = 0; i < mark->value_count; i++) put(to, (uint64_t)mark->values[i]);
  for (int64_t i = 0; i < mark->input_count; i++) put_position(to, mark->inputs[i]);
}

static void put_deal(writer *to, const stk_deal *deal) {
  const int64_t numbers[] = {deal->records,    deal->hand,     deal->hands,      deal->ticket,
                             deal->first_pass, deal->end_pass, deal->piece_count};
  put(to, deal->source);
  put(to, deal->lineage);
  for (size_t i = 0; i < STK_COUNT_OF(numbers); i++) put(to, (uint64_t)numbers[i]);
  for (int64_t i = 0; i < deal->piece_count; i++) {
    put(to, (uint64_t)deal->pieces[i].pass);
    put(to, (uint64_t)deal->pieces[i].first);
    put(to, (uint64_t)deal->pieces[i].step);
    put(to, (uint64_t)deal->pieces[i].count);
  }
}

static void put_state(writer *to, const stk_state *state) {
  for (size_t i = 0; i < sizeof magic; i++) put(to, magic[i]);
  put(to, state->deal.source ? VERSION : WITHOUT_DEAL);
  put(to, state->outline);
  put(to, state->fingerprint);
  put(to, state->origin);
  put(to, state->began_in_0_1);
  put(to, (uint64_t)state->files.count);
  for (int i = 0; i < state->files.count; i++) put(to, state->files.groups[i]);
  put(to, (uint64_t)state->order_count);
  for (int64_t i = 0; i < state->order_count; i++) {
    put(to, state->orders[i].entropy);
    put(to, state->orders[i].turn);
    put(to, state->orders[i].next);
    put(to, state->orders[i].is_of_0_1);
  }
  put_position(to, state->position);
  if (state->deal.source) put_deal(to, &state->deal);
}

stk_status stk_state_encode(const stk_state *state, stk_chunk **out, int64_t *size) {
  writer to = {0};
  put_state(&to, state);
  *size = to.size + CHECKSUM;
  *out = stk_chunk_new(*size);
  if (!*out) return stk_out_of_memory();
  to = (writer){(unsigned char *)(*out)->data, 0};
  put_state(&to, state);
  uint32_t crc = stk_crc32c(to.data, (size_t)to.size);
  memcpy(to.data + to.size, &crc, CHECKSUM);
  return STK_OK;
}

typedef struct {
  stk_wire wire;
  bool malformed;
} reader;

static uint64_t get(reader *from) {
  uint64_t value = 0;
  if (!stk_wire_varint(&from->wire, &value)) from->malformed = true;
  return value;
}

static int64_t get_up_to(reader *from, int64_t most) {
  uint64_t value = get(from);
  from->malformed |= value > (uint64_t)most;
  return from->malformed ? 0 : (int64_t)value;
}

static int64_t get_count(reader *from) { return get_up_to(from, from->wire.end - from->wire.at); }

static stk_status get_position(reader *from, int depth, stk_position *out) {
  out->item = get_up_to(from, INT64_MAX / 2);
  if (!get_up_to(from, depth <= STK_DEEPEST_PLAN)) return STK_OK;
  int64_t item = get_up_to(from, out->item);
  int64_t value_count = get_count(from);
  stk_mark *mark = out->mark = stk_mark_new(item, value_count, get_count(from));
  if (!mark) return stk_out_of_memory();
  for (int64_t i = 0; i < mark->value_count; i++) mark->values[i] = (int64_t)get(from);
  for (int64_t i = 0; i < mark->input_count; i++)
    STK_TRY(get_position(from, depth + 1, &mark->inputs[i]));
  return STK_OK;
}

static stk_status check_frame(stk_bytes bytes) {
  if (bytes.size < HEAD + CHECKSUM || memcmp(bytes.data, magic, sizeof magic) != 0)
    return stk_fail(STK_INVALID_ARGUMENT, "these bytes are not an iterator's state");
  if (stk_crc32c(bytes.data, bytes.size - CHECKSUM) !=
      stk_load_u32(bytes.data + bytes.size - CHECKSUM))
    return stk_fail(STK_DATA_LOSS, "the iterator's state fails its checksum: it is cut or damaged");
  if (!bytes.data[sizeof magic] || bytes.data[sizeof magic] > VERSION)
    return stk_fail(STK_UNIMPLEMENTED,
                    "the iterator's state has version %d, and this release reads up to %d",
                    bytes.data[sizeof magic], VERSION);
  return STK_OK;
}

static stk_status get_orders(reader *from, stk_state *out) {
  out->order_count = get_count(from);
  out->orders = stk_calloc((size_t)out->order_count, sizeof *out->orders);
  if (!out->orders) return stk_out_of_memory();
  for (int64_t i = 0; i < out->order_count; i++) {
    out->orders[i].entropy = get(from);
    if (out->version == 1) continue;
    out->orders[i].turn = get(from);
    out->orders[i].next = get(from);
    out->orders[i].is_of_0_1 = get_up_to(from, 1);
  }
  return STK_OK;
}

static stk_status get_deal(reader *from, stk_deal *out) {
  const int64_t most = INT64_MAX / 4;
  int64_t *const numbers[] = {&out->records, &out->hand,       &out->hands,
                              &out->ticket,  &out->first_pass, &out->end_pass};
  out->source = get(from);
  out->lineage = get(from);
  for (size_t i = 0; i < STK_COUNT_OF(numbers); i++) *numbers[i] = get_up_to(from, most);
  out->piece_count = get_count(from);
  out->pieces = stk_calloc((size_t)out->piece_count, sizeof *out->pieces);
  if (!out->pieces) return stk_out_of_memory();
  for (int64_t i = 0; i < out->piece_count; i++) {
    out->pieces[i].pass = get_up_to(from, most);
    out->pieces[i].first = get_up_to(from, most);
    out->pieces[i].step = get_up_to(from, most);
    out->pieces[i].count = get_up_to(from, most);
  }
  from->malformed |= !out->source || !stk_deal_is_sound(out);
  return STK_OK;
}

stk_status stk_state_decode(stk_bytes bytes, stk_state *out) {
  *out = (stk_state){0};
  STK_TRY(check_frame(bytes));
  reader from = {{bytes.data + HEAD, bytes.data + bytes.size - CHECKSUM}, false};
  out->version = bytes.data[sizeof magic];
  out->outline = get(&from);
  out->fingerprint = get(&from);
  out->origin = get(&from);
  if (out->version == 1) {
    out->epoch_of_0_1 = get(&from);
  } else {
    out->began_in_0_1 = get_up_to(&from, 1);
    out->files.count = (int)get_up_to(&from, STK_FILE_GROUPS);
    for (int i = 0; i < out->files.count; i++) out->files.groups[i] = get(&from);
  }
  STK_TRY(get_orders(&from, out));
  STK_TRY(get_position(&from, 0, &out->position));
  if (out->version > WITHOUT_DEAL) STK_TRY(get_deal(&from, &out->deal));
  if (!from.malformed && from.wire.at == from.wire.end) return STK_OK;
  return stk_fail(STK_DATA_LOSS, "the iterator's state is malformed");
}

void stk_state_free(stk_state *state) {
  stk_free(state->orders);
  stk_free(state->deal.pieces);
  stk_release(state->position.mark);
  *state = (stk_state){0};
}
