#include "data/plan/orders.h"

#include <pthread.h>
#include <unistd.h>

#include "base/util.h"
#include "data/columns/random.h"

/* The rounds of a loop that has no known end. Numbers wrap around, and multiples of this one land
 * nowhere near each other. */
#define ENDLESS UINT64_C(0xd1342543de82ef95)

enum { PLACE_BITS = 24 };
_Static_assert(STK_LARGEST_PLAN <= 1 << PLACE_BITS, "a place fits below a pipeline's number");

/* Guards the `turns` of all datasets. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t fork_offset; /* sets the unseeded passes of a forked child apart */
static uint64_t bodies_entered;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

static void enter_child(void) {
  fork_offset = stk_random_bits((uint64_t)stk_now_ns(), (uint64_t)getpid());
  unlock();
}

static void watch_forks(void) { pthread_atfork(lock, unlock, enter_child); }

static uint64_t setting(const stk_dataset *dataset, const char *name, int64_t fallback) {
  return (uint64_t)stk_settings_int(dataset->settings, name, fallback);
}

void stk_orders_prepare(stk_dataset *dataset) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  dataset->turns.entropy = setting(dataset, "_entropy", 0);
  dataset->turns.next = setting(dataset, "_first_turn", 0);
}

static bool has(const stk_dataset *dataset, const char *name) {
  return stk_settings_find(dataset->settings, name) != NULL;
}

static bool is_unseeded(const stk_dataset *dataset) {
  return has(dataset, "_entropy") && !has(dataset, "_global");
}

stk_renewal stk_renewal_of(const stk_dataset *dataset) {
  if (dataset->is_of_0_1) return STK_EACH_EPOCH;
  if (dataset->function) return has(dataset, "_global") ? STK_EACH_EPOCH : STK_EACH_PASS;
  bool is_inner = has(dataset, "_made_in"), per_pipeline = has(dataset, "_per_pipeline");
  if (setting(dataset, "reshuffle", 1) && !per_pipeline)
    return is_inner && !is_unseeded(dataset) ? STK_WITHIN_BODY : STK_EACH_PASS;
  if (is_inner && is_unseeded(dataset)) return STK_EACH_BODY;
  return per_pipeline ? STK_EACH_PIPELINE : STK_NEVER;
}

uint64_t stk_rounds_of(const stk_dataset *dataset, int branch) {
  int64_t rounds = 1;
  if (dataset->kind == &stk_repeat_stage) rounds = stk_settings_int(dataset->settings, "count", -1);
  if (dataset->kind == &stk_interleave_stage && branch) rounds = dataset->inputs[0]->cardinality;
  return rounds < 0 ? ENDLESS : (uint64_t)rounds;
}

uint64_t stk_function_of(const stk_dataset *dataset, int branch) {
  return branch ? setting(dataset, "_function", 0) : 0;
}

/* ---- Reserving turns ---- */

typedef struct body {
  uint64_t function, entry;
  const struct body *outer;
} body;

/* What a dataset inherits from the datasets that read from it. */
typedef struct {
  stk_dataset *root;
  const stk_order *first;
  bool counts;
  uint64_t epoch, passes, offset;
  const body *body;
} context;

static context context_of(stk_dataset *dataset, const stk_order *orders, bool counts) {
  /* An infeed puts a prefetch on top, anew for each pass. */
  if (dataset->kind == &stk_prefetch_stage && !has(dataset, "_label")) dataset = dataset->inputs[0];
  return (context){dataset, orders, counts, .passes = 1, .offset = fork_offset};
}

static context context_below(context above, const stk_dataset *dataset, int branch) {
  above.passes = dataset->kind->freezes ? 1 : above.passes * stk_rounds_of(dataset, branch);
  /* Forked workers that each take a shard must see one order. */
  if (dataset->kind == &stk_select_stage && setting(dataset, "step", 1) > 1) above.offset = 0;
  return above;
}

static uint64_t latest_turn(const stk_dataset *dataset, stk_renewal kind) {
  uint64_t latest = dataset->draws && stk_renewal_of(dataset) == kind ? dataset->turns.next : 0;
  for (int i = 0; dataset->order_count && i < dataset->input_count; i++) {
    uint64_t turn = latest_turn(dataset->inputs[i], kind);
    if (turn > latest) latest = turn;
  }
  return latest;
}

static uint64_t offset_of(const stk_dataset *dataset, context at) {
  return is_unseeded(dataset) && !dataset->is_of_0_1 ? at.offset : 0;
}

static uint64_t turn_within_body(stk_dataset *dataset, const body *inside) {
  while (inside && inside->function != setting(dataset, "_made_in", 0)) inside = inside->outer;
  if (inside && dataset->turns.body_entry != inside->entry) {
    dataset->turns.body_entry = inside->entry;
    dataset->turns.next = setting(dataset, "_first_turn", 0);
  }
  return dataset->turns.next;
}

static uint64_t next_turn(stk_dataset *dataset, context at, const stk_order *order) {
  if (!at.counts) return setting(dataset, "_first_turn", 0);
  switch (stk_renewal_of(dataset)) {
    case STK_NEVER: return 0;
    case STK_EACH_EPOCH: return at.epoch;
    case STK_WITHIN_BODY: return turn_within_body(dataset, at.body);
    case STK_EACH_PIPELINE:
      if (!at.root->turns.pipeline)
        at.root->turns.pipeline = 1 + latest_turn(at.root, STK_EACH_PIPELINE);
      return (at.root->turns.pipeline << PLACE_BITS) + (uint64_t)(order - at.first) +
             offset_of(dataset, at);
    default: return dataset->turns.next + offset_of(dataset, at);
  }
}

static void use_up(stk_dataset *dataset, context at, stk_order order) {
  uint64_t turn = order.turn - (order.is_of_0_1 ? 0 : offset_of(dataset, at));
  stk_renewal kind = stk_renewal_of(dataset);
  dataset->turns.were_used = true;
  if (order.is_of_0_1 || kind == STK_EACH_EPOCH)
    dataset->turns.next = turn + 1;
  else if (kind == STK_EACH_PIPELINE)
    dataset->turns.next = at.root->turns.pipeline = turn >> PLACE_BITS;
  else
    dataset->turns.next = turn + (kind == STK_WITHIN_BODY ? ENDLESS * at.passes : at.passes);
}

static void freeze(stk_dataset *cache, const stk_order *orders) {
  memcpy(cache->turns.frozen, orders, (size_t)cache->order_count * sizeof *orders);
  cache->turns.were_used = true;
}

static void reserve(stk_dataset *dataset, context at, stk_order *orders) {
  if (!dataset->order_count) return;
  if (dataset->turns.frozen && dataset->turns.were_used) {
    memcpy(orders, dataset->turns.frozen, (size_t)dataset->order_count * sizeof *orders);
    return;
  }
  at.counts |= dataset->kind->freezes; /* what a trial leaves in a cache is served later */
  if (dataset->draws) {
    *orders = (stk_order){.entropy = dataset->turns.entropy,
                          .turn = next_turn(dataset, at, orders),
                          .is_of_0_1 = dataset->is_of_0_1};
    if (at.counts) use_up(dataset, at, *orders);
  }
  stk_order *next = orders + dataset->draws;
  for (int i = 0; i < dataset->input_count; next += dataset->inputs[i++]->order_count) {
    context below = context_below(at, dataset, i);
    body entered = {stk_function_of(dataset, i), ++bodies_entered, at.body};
    if (entered.function) below.body = &entered;
    reserve(dataset->inputs[i], below, next);
  }
  if (dataset->turns.frozen) freeze(dataset, orders);
}

static void note_next_turns(const stk_dataset *dataset, stk_order *orders) {
  if (dataset->draws) orders->next = dataset->turns.next;
  orders += dataset->draws;
  for (int i = 0; i < dataset->input_count; orders += dataset->inputs[i++]->order_count)
    if (dataset->inputs[i]->order_count) note_next_turns(dataset->inputs[i], orders);
}

void stk_orders_reserve(stk_dataset *dataset, bool counts, stk_order *orders) {
  if (!dataset->order_count) return;
  lock();
  context at = context_of(dataset, orders, counts);
  at.epoch = latest_turn(dataset, STK_EACH_EPOCH);
  reserve(dataset, at, orders);
  note_next_turns(dataset, orders);
  unlock();
}

static void adopt(stk_dataset *dataset, context at, const stk_order *orders) {
  if (!dataset->order_count) return;
  if (dataset->turns.frozen) freeze(dataset, orders);
  if (dataset->draws) {
    /* The processes of a job did not agree on the entropy of 0.1.0. */
    if (!orders->is_of_0_1 || !dataset->turns.are_agreed) dataset->turns.entropy = orders->entropy;
    use_up(dataset, at, *orders);
    dataset->turns.next = orders->next;
  }
  orders += dataset->draws;
  for (int i = 0; i < dataset->input_count; orders += dataset->inputs[i++]->order_count)
    adopt(dataset->inputs[i], context_below(at, dataset, i), orders);
}

void stk_orders_adopt(stk_dataset *dataset, const stk_order *orders) {
  if (!dataset->order_count) return;
  lock();
  adopt(dataset, context_of(dataset, orders, true), orders);
  unlock();
}

/* ---- Agreeing between processes ---- */

/* Seeded draws must stay as they are, since other datasets may depend on them, as the two halves
 * of a split do. A reshuffle under the global seed may change: nothing depends on it, and
 * scripts often set a different global seed in each process. */
static bool needs_common_entropy(const stk_dataset *dataset) {
  return is_unseeded(dataset) ||
         (has(dataset, "_global") && !dataset->function && stk_renewal_of(dataset) != STK_NEVER);
}

static stk_status agree(stk_dataset *dataset, uint64_t key) {
  if (dataset->turns.are_agreed || !dataset->order_count) return STK_OK;
  if (dataset->draws && needs_common_entropy(dataset)) {
    if (stk_renewal_of(dataset) == STK_NEVER && dataset->turns.were_used)
      return stk_fail(STK_FAILED_PRECONDITION,
                      "each process has already read its own order of a shuffle that does not "
                      "reshuffle, so they cannot share it out: give that shuffle a seed");
    dataset->turns.entropy = stk_random_bits(key, 0) >> 1;
  }
  for (int i = 0; i < dataset->input_count; i++)
    STK_TRY(agree(dataset->inputs[i], stk_random_bits(key, 1 + (uint64_t)i)));
  dataset->turns.next = setting(dataset, "_first_turn", 0);
  dataset->turns.were_used = false;
  dataset->turns.are_agreed = true;
  return STK_OK;
}

stk_status stk_orders_agree(stk_dataset *dataset, uint64_t number) {
  lock();
  stk_status status = agree(dataset, stk_random_bits(ENDLESS, number));
  unlock();
  return status;
}

static uint64_t mix_agreed(uint64_t hash, const stk_dataset *dataset) {
  if (dataset->kind->reshuffles && dataset->turns.are_agreed) {
    hash = stk_random_bits(hash, setting(dataset, "seed", (int64_t)dataset->turns.entropy));
    if (stk_renewal_of(dataset) == STK_EACH_PASS) hash = stk_random_bits(hash, dataset->turns.next);
  }
  for (int i = 0; dataset->order_count && i < dataset->input_count; i++)
    hash = mix_agreed(hash, dataset->inputs[i]);
  return hash;
}

uint64_t stk_orders_agreed_digest(const stk_dataset *dataset) {
  lock();
  uint64_t hash = mix_agreed(0, dataset);
  unlock();
  return hash;
}
