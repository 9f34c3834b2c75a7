#include "data/dataset.h"

#include "base/util.h"
#include "data/stage.h"

#define AS_ADDRESS(name) &stk_##name##_stage,
static const stk_stage_kind *const kinds[] = {STK_STAGES(AS_ADDRESS)};

static const stk_stage_kind *find_kind(const char *name) {
  for (size_t i = 0; i < STK_COUNT_OF(kinds); i++)
    if (strcmp(kinds[i]->name, name) == 0) return kinds[i];
  return NULL;
}

static void destroy_dataset(stk_ref *ref) {
  stk_dataset *dataset = (stk_dataset *)ref;
  for (int i = 0; i < dataset->input_count; i++) stk_release(dataset->inputs[i]);
  stk_release(dataset->settings);
  stk_release(dataset->function);
  stk_release(dataset->attachment);
  stk_free(dataset);
}

static bool takes(const stk_stage_kind *kind, int inputs) {
  if (kind->inputs == STK_OPTIONAL_INPUT) return inputs <= 1;
  return kind->inputs == STK_SOME_INPUTS ? inputs >= 1 : inputs == kind->inputs;
}

static bool names_argument(const stk_settings *settings) {
  static const char suffix[] = ".argument";
  const size_t size = sizeof suffix - 1;
  const stk_bytes *names = stk_column_at(&settings->columns[0], 0);
  for (int i = 0; i < settings->width - 1; i++)
    if (names[i].size > size && memcmp(names[i].data + names[i].size - size, suffix, size) == 0)
      return true;
  return false;
}

static stk_status check(stk_dataset *dataset) {
  const stk_stage_kind *kind = dataset->kind;
  if (!takes(kind, dataset->input_count))
    return stk_fail(STK_INVALID_ARGUMENT, "cannot take %d inputs", dataset->input_count);
  if (kind->has_function != (dataset->function != NULL))
    return stk_fail(STK_INVALID_ARGUMENT, "takes %s function", kind->has_function ? "a" : "no");
  if (dataset->depth > STK_DEEPEST_PLAN)
    return stk_fail(STK_INVALID_ARGUMENT, "a pipeline has at most %d stages in a row",
                    STK_DEEPEST_PLAN);
  return kind->plan ? kind->plan(dataset) : STK_OK;
}

stk_status stk_dataset_create(const char *kind, stk_dataset *const *inputs, int input_count,
                              stk_settings *settings, stk_map_fn *function, stk_dataset **out) {
  *out = NULL;
  if (!find_kind(kind)) return stk_fail(STK_INVALID_ARGUMENT, "there is no stage \"%s\"", kind);
  stk_dataset *dataset =
      stk_calloc(1, sizeof *dataset + (size_t)input_count * sizeof(stk_dataset *));
  if (!dataset) return stk_out_of_memory();
  stk_ref_init(&dataset->ref, destroy_dataset);
  dataset->kind = find_kind(kind);
  dataset->settings = stk_retain(settings);
  dataset->function = stk_retain(function);
  dataset->cardinality = STK_UNKNOWN_CARDINALITY;
  dataset->entropy = (uint64_t)stk_settings_int(settings, "_entropy", 0);
  dataset->reads_argument = names_argument(settings);
  dataset->input_count = input_count;
  for (int i = 0; i < input_count; i++) {
    dataset->inputs[i] = stk_retain(inputs[i]);
    dataset->depth = (int)stk_max(dataset->depth, inputs[i]->depth + 1);
    dataset->unrepeatable |= inputs[i]->unrepeatable;
    dataset->reads_argument |= inputs[i]->reads_argument;
    if (inputs[i]->thread_budget) dataset->thread_budget = inputs[i]->thread_budget;
    if (inputs[i]->memory_budget) dataset->memory_budget = inputs[i]->memory_budget;
  }
  stk_status status = check(dataset);
  if (status)
    stk_release(dataset);
  else
    *out = dataset;
  return stk_annotate(status, "%s", kind);
}

static uint64_t latest_epoch(const stk_dataset *dataset) {
  uint64_t latest = atomic_load(&dataset->next_epoch);
  for (int i = 0; i < dataset->input_count; i++) {
    uint64_t epoch = latest_epoch(dataset->inputs[i]);
    if (epoch > latest) latest = epoch;
  }
  return latest;
}

void stk_dataset_use_up_epoch(stk_dataset *dataset, uint64_t epoch) {
  bool draws = dataset->function && dataset->function->traits & STK_MAP_RANDOM;
  if (dataset->kind->reshuffles || draws) atomic_store(&dataset->next_epoch, epoch + 1);
  for (int i = 0; i < dataset->input_count; i++)
    stk_dataset_use_up_epoch(dataset->inputs[i], epoch);
}

uint64_t stk_dataset_draw_epoch(stk_dataset *dataset) {
  uint64_t epoch = latest_epoch(dataset);
  stk_dataset_use_up_epoch(dataset, epoch);
  return epoch;
}
