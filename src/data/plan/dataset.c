#include "data/plan/dataset.h"

#include "base/util.h"
#include "data/columns/random.h"
#include "data/plan/orders.h"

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
  stk_free(dataset->turns.frozen);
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
  if (dataset->size > STK_LARGEST_PLAN)
    return stk_fail(STK_INVALID_ARGUMENT, "a pipeline has at most %d stages", STK_LARGEST_PLAN);
  if (kind->freezes && dataset->order_count) {
    dataset->turns.frozen = stk_calloc((size_t)dataset->order_count, sizeof(stk_order));
    if (!dataset->turns.frozen) return stk_out_of_memory();
  }
  return kind->plan ? kind->plan(dataset) : STK_OK;
}

static void describe_own(stk_dataset *dataset) {
  const stk_settings *settings = dataset->settings;
  unsigned traits = dataset->function ? dataset->function->traits : 0;
  dataset->draws = dataset->kind->reshuffles || traits & STK_MAP_RANDOM ||
                   stk_settings_find(settings, "_entropy");
  if (dataset->draws) stk_orders_prepare(dataset);
  dataset->size = 1;
  dataset->order_count = dataset->draws;
  dataset->seeding = (uint64_t)stk_settings_int(settings, "_global", 0) +
                     (stk_settings_find(settings, "_agreement") != NULL);
  dataset->unrepeatable = dataset->kind == &stk_generator_stage;
  dataset->calls_host = dataset->unrepeatable || traits & (STK_MAP_CALLS_HOST | STK_MAP_NEEDS_HOST);
  dataset->reads_files = dataset->kind == &stk_records_stage ||
                         dataset->kind == &stk_global_shuffle_stage || traits & STK_MAP_READS_FILES;
  dataset->reads_argument = names_argument(settings);
}

static void inherit(stk_dataset *dataset, const stk_dataset *input) {
  dataset->depth = (int)stk_max(dataset->depth, input->depth + 1);
  dataset->size += input->size;
  dataset->order_count += input->order_count;
  /* Stages that have no seeding of their own pass it on as it is. */
  if (input->seeding)
    dataset->seeding =
        dataset->seeding ? stk_random_bits(dataset->seeding, input->seeding) : input->seeding;
  dataset->unrepeatable |= input->unrepeatable;
  dataset->calls_host |= input->calls_host;
  dataset->reads_files |= input->reads_files;
  dataset->reads_argument |= input->reads_argument;
  if (input->thread_budget) dataset->thread_budget = input->thread_budget;
  if (input->memory_budget) dataset->memory_budget = input->memory_budget;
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
  dataset->input_count = input_count;
  describe_own(dataset);
  for (int i = 0; i < input_count; i++) {
    dataset->inputs[i] = stk_retain(inputs[i]);
    inherit(dataset, inputs[i]);
  }
  stk_status status = check(dataset);
  if (status)
    stk_release(dataset);
  else
    *out = dataset;
  return stk_annotate(status, "%s", kind);
}
