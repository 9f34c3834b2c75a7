#include "data/frozen.h"

#include "data/fingerprint.h"
#include "data/random.h"

static uint64_t mix_entropy(stk_pipeline *pipeline, const stk_dataset *dataset, uint64_t hash) {
  if (stk_settings_find(dataset->settings, "_entropy")) {
    const stk_stage_counters *counters = stk_pipeline_counters(pipeline, dataset);
    if (counters) hash = stk_random_bits(hash, counters->entropy);
  }
  for (int i = 0; i < dataset->input_count; i++)
    hash = mix_entropy(pipeline, dataset->inputs[i], hash);
  return hash;
}

stk_frozen_key stk_frozen_key_of(const stk_stage *stage) {
  const stk_block *argument = stage->dataset->reads_argument ? stage->scope.argument : NULL;
  return (stk_frozen_key){mix_entropy(stage->scope.pipeline, stage->dataset, 0),
                          argument ? stk_element_fingerprint(0, argument) : 0};
}

stk_status stk_frozen_open(stk_stage *stage, stk_frozen_key key, stk_position position) {
  stk_scope scope = stage->scope;
  scope.epoch = key.argument;
  scope.ignorer = NULL;
  return stk_stage_open(stage, stage->dataset->inputs[0], scope, position, &stage->input);
}
