/* What an iterator leaves behind: its state, and a cache. */
#include <stdio.h>

#include "data/iterator/joined_states.h"
#include "pipelines.h"

enum { ELEMENTS = 24 };

/* The stored plans stages-0 to stages-9, between them, have every stage that keeps a position. */
static stk_dataset *plan_of(unsigned number) {
  char name[16];
  snprintf(name, sizeof name, "stages-%u", number % 10);
  return fuzz_stored_plan(name);
}

/* The plan's number, then the state. */
void fuzz_iterator_state(fuzz_input input) {
  unsigned plan = fuzz_choice(&input);
  fuzz_repair_last_crc(input);
  stk_dataset *dataset = plan_of(plan);
  stk_iterator *iterator = NULL;
  fuzz_put_examples();
  if (fuzz_opens(stk_iterator_restore(dataset, fuzz_bytes(input), stk_shared_pool(), &iterator))) {
    stk_chunk *state = NULL;
    fuzz_consume(iterator, ELEMENTS);
    FUZZ_CHECK_OK(stk_iterator_save(iterator, &state, &(int64_t){0}));
    stk_release(state);
  }
  stk_iterator_destroy(iterator);
  stk_release(dataset);
}

/* The size of one shard's state, that state, and another's. */
void fuzz_states_to_join(fuzz_input input) {
  size_t size = fuzz_choice(&input);
  if (size > input.size) return;
  fuzz_input parts[] = {{input.data, size}, {input.data + size, input.size - size}};
  for (int i = 0; i < 2; i++) fuzz_repair_last_crc(parts[i]);
  stk_chunk *joined = NULL;
  stk_bytes states[] = {fuzz_bytes(parts[0]), fuzz_bytes(parts[1])};
  fuzz_opens(stk_states_join(states, 2, &joined, &(int64_t){0}));
  stk_release(joined);
}

/* The cache of the stored plan "cached", which passes its elements through further stages. */
void fuzz_cache(fuzz_input input) {
  fuzz_repair_tfrecords(input);
  stk_dataset *dataset = fuzz_stored_plan("cached");
  stk_iterator *iterator = NULL;
  fuzz_put_file("*.stoker-cache", fuzz_bytes(input));
  FUZZ_CHECK_OK(stk_iterator_create(dataset, STK_TRIAL, stk_shared_pool(), &iterator));
  fuzz_consume(iterator, ELEMENTS);
  fuzz_was_refused |= fuzz_last_written().size != 0;
  stk_iterator_destroy(iterator);
  stk_release(dataset);
}
