#include "data/plan/deal.h"

#include "base/util.h"
#include "data/columns/random.h"
#include "data/plan/fingerprint.h"
#include "data/plan/stage_kind.h"

enum { MOST_PIECES = 1 << 20 };

stk_deal stk_deal_of_shuffle(const stk_dataset *shuffle) {
  return (stk_deal){.records = shuffle->inputs[1]->cardinality - shuffle->inputs[0]->cardinality,
                    .hand = stk_settings_int(shuffle->settings, "first", 0),
                    .hands = stk_settings_int(shuffle->settings, "step", 1)};
}

static bool keeps_order(const stk_dataset *dataset) {
  const stk_stage_kind *kind = dataset->kind;
  if (kind == &stk_filter_stage) return !stk_settings_int(dataset->settings, "stops", 0);
  return kind == &stk_map_stage || kind == &stk_batch_stage || kind == &stk_prefetch_stage ||
         kind == &stk_options_stage || kind == &stk_ignore_errors_stage;
}

stk_deal stk_deal_of_plan(const stk_dataset *dataset) {
  const stk_dataset *repeat = NULL;
  for (; dataset->kind != &stk_global_shuffle_stage; dataset = dataset->inputs[0]) {
    if (dataset->kind == &stk_repeat_stage && !repeat)
      repeat = dataset;
    else if (!keeps_order(dataset))
      return (stk_deal){0};
  }
  const int64_t traits[] = {repeat ? stk_settings_int(repeat->settings, "count", -1) : 1,
                            stk_settings_int(dataset->settings, "seed", -1),
                            stk_settings_int(dataset->settings, "reshuffle", 1)};
  stk_deal deal = stk_deal_of_shuffle(dataset);
  deal.source = stk_random_bits(stk_dataset_outline(dataset->inputs[0]),
                                stk_dataset_outline(dataset->inputs[1]));
  for (size_t i = 0; i < STK_COUNT_OF(traits); i++)
    deal.source = stk_random_bits(deal.source, (uint64_t)traits[i]) | 1;
  return deal;
}

static stk_piece whole_hand(const stk_deal *deal, int64_t pass) {
  int64_t count =
      deal->records > deal->hand ? (deal->records - deal->hand - 1) / deal->hands + 1 : 0;
  return (stk_piece){pass, deal->hand, deal->hands, count};
}

/* The first piece of this pass, or of a later one. */
static int64_t find_pass(const stk_deal *deal, int64_t pass) {
  int64_t low = 0, high = deal->piece_count;
  while (low < high) {
    int64_t middle = (low + high) / 2;
    if (deal->pieces[middle].pass < pass)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

int64_t stk_deal_count(const stk_deal *deal, int64_t pass) {
  if (pass >= deal->end_pass) return whole_hand(deal, pass).count;
  int64_t count = 0;
  for (int64_t i = find_pass(deal, pass); i < deal->piece_count && deal->pieces[i].pass == pass;
       i++)
    count += deal->pieces[i].count;
  return count;
}

static stk_piece rest_of(stk_piece piece, int64_t used) {
  return (stk_piece){piece.pass, piece.first + used * piece.step, piece.step, piece.count - used};
}

stk_piece stk_deal_piece(const stk_deal *deal, int64_t pass, int64_t item) {
  if (pass >= deal->end_pass) return rest_of(whole_hand(deal, pass), item);
  const stk_piece *piece = deal->pieces + find_pass(deal, pass);
  for (; item >= piece->count; piece++) item -= piece->count;
  return rest_of(*piece, item);
}

bool stk_deal_is_sound(const stk_deal *deal) {
  if (deal->first_pass > deal->end_pass || deal->hand >= stk_max(deal->hands, 1)) return false;
  if (deal->ticket && !deal->records) return false;
  int64_t pass = deal->first_pass, in_pass = 0;
  for (int64_t i = 0; i < deal->piece_count; i++) {
    const stk_piece *at = &deal->pieces[i];
    in_pass = (at->pass == pass ? in_pass : 0) + at->count;
    if (at->pass < pass || at->pass >= deal->end_pass || !at->step || !at->count ||
        in_pass > deal->records ||
        at->first + (__int128)(at->count - 1) * at->step >= deal->records)
      return false;
    pass = at->pass;
  }
  return true;
}

static int64_t current_pass(const stk_deal *deal) {
  return deal->ticket ? (deal->ticket - 1) / deal->records : deal->first_pass;
}

static stk_status add_what_is_left(const stk_deal *deal, int64_t pass, stk_deal *joined,
                                   int64_t *capacity) {
  if (pass < current_pass(deal)) return STK_OK;
  int64_t item =
      pass == current_pass(deal) && deal->ticket ? (deal->ticket - 1) % deal->records + 1 : 0;
  for (int64_t count = stk_deal_count(deal, pass); item < count;) {
    if (joined->piece_count == *capacity) {
      *capacity = 2 * *capacity + 16;
      stk_piece *pieces = stk_realloc(joined->pieces, (size_t)*capacity * sizeof *pieces);
      if (!pieces) return stk_out_of_memory();
      joined->pieces = pieces;
    }
    stk_piece piece = joined->pieces[joined->piece_count++] = stk_deal_piece(deal, pass, item);
    item += piece.count;
  }
  return STK_OK;
}

stk_status stk_deal_join(const stk_deal *const *deals, int64_t count, stk_deal *out) {
  *out = (stk_deal){.source = deals[0]->source,
                    .lineage = deals[0]->lineage,
                    .records = deals[0]->records,
                    .first_pass = INT64_MAX};
  for (int64_t i = 0; i < count; i++) {
    out->first_pass = stk_min(out->first_pass, current_pass(deals[i]));
    out->end_pass = stk_max(out->end_pass, stk_max(deals[i]->end_pass, current_pass(deals[i]) + 1));
    out->lineage = stk_random_bits(out->lineage, (uint64_t)deals[i]->ticket);
  }
  if (out->end_pass - out->first_pass > MOST_PIECES / count)
    return stk_fail(STK_OUT_OF_RANGE, "the processes are too many epochs apart");
  int64_t capacity = 0;
  for (int64_t pass = out->first_pass; pass < out->end_pass; pass++)
    for (int64_t i = 0; i < count; i++) STK_TRY(add_what_is_left(deals[i], pass, out, &capacity));
  return STK_OK;
}

void stk_deal_again(stk_deal *deal, int64_t hand, int64_t hands) {
  int64_t kept = 0;
  for (int64_t i = 0; i < deal->piece_count;) {
    int64_t end = i, total = 0;
    while (end < deal->piece_count && deal->pieces[end].pass == deal->pieces[i].pass)
      total += deal->pieces[end++].count;

    int64_t from = (int64_t)((__int128)total * hand / hands);
    int64_t to = (int64_t)((__int128)total * (hand + 1) / hands);
    for (; i < end; i++) {
      stk_piece piece = deal->pieces[i];
      int64_t first = stk_max(from, 0), count = stk_min(to, piece.count) - first;
      from -= piece.count;
      to -= piece.count;
      if (count <= 0) continue;
      deal->pieces[kept] = rest_of(piece, first);
      deal->pieces[kept++].count = count;
    }
  }
  deal->piece_count = kept;
  deal->hand = hand;
  deal->hands = hands;
}

stk_status stk_deal_start(const stk_dataset *dataset, int64_t pass, stk_position *out) {
  *out = (stk_position){0};
  if (dataset->kind == &stk_global_shuffle_stage) return STK_OK;
  bool repeats = dataset->kind == &stk_repeat_stage;
  out->mark = stk_mark_new(0, repeats, 1);
  if (!out->mark) return stk_out_of_memory();
  if (repeats) out->mark->values[0] = pass + 1; /* the passes that it has begun */
  return stk_deal_start(dataset->inputs[0], pass, &out->mark->inputs[0]);
}
