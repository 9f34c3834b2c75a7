/* The recipe of a dataset, as a saved step holds it: decoded, and then run. */
#include "data/plan/plan_format.h"
#include "pipelines.h"

static void check_round_trip(const stk_dataset *dataset) {
  stk_chunk *bytes = NULL;
  int64_t size = 0;
  stk_dataset *again = NULL;
  if (!fuzz_accepts(stk_plan_encode(dataset, &bytes, &size))) return;
  stk_status status =
      stk_plan_decode((stk_bytes){(unsigned char *)bytes->data, (size_t)size}, NULL, 0, &again);
  if (stk_status_code(status) != STK_RESOURCE_EXHAUSTED) FUZZ_CHECK_OK(status);
  stk_status_free(status);
  stk_release(again);
  stk_release(bytes);
}

static void run_and_resume(stk_dataset *dataset) {
  enum { BEFORE = 3, AFTER = 8 };
  stk_iterator *first = NULL, *second = NULL;
  stk_chunk *state = NULL;
  int64_t size = 0;
  if (!fuzz_accepts(stk_iterator_create(dataset, STK_TRIAL, stk_shared_pool(), &first))) return;
  fuzz_consume(first, BEFORE);
  bool saved = fuzz_accepts(stk_iterator_save(first, &state, &size));
  stk_iterator_destroy(first);
  if (!saved) return;
  stk_bytes bytes = {(unsigned char *)state->data, (size_t)size};
  if (fuzz_accepts(stk_iterator_restore(dataset, bytes, stk_shared_pool(), &second)))
    fuzz_consume(second, AFTER);
  stk_iterator_destroy(second);
  stk_release(state);
}

void fuzz_plan(fuzz_input input) {
  static const char *const files[] = {"one", "two"};
  stk_dataset *dataset = NULL;
  fuzz_allow_greed();
  fuzz_accepts(stk_plan_decode(fuzz_bytes(input), files, STK_COUNT_OF(files), &dataset));
  stk_release(dataset);
  if (!fuzz_opens(stk_plan_decode(fuzz_bytes(input), NULL, 0, &dataset))) return;
  check_round_trip(dataset);
  fuzz_put_examples();
  run_and_resume(dataset);
  stk_release(dataset);
}
