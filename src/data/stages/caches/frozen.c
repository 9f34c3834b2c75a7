#include "data/stages/caches/frozen.h"

#include "data/iterator/random_keys.h"
#include "data/plan/fingerprint.h"

stk_frozen_key stk_frozen_key_of(const stk_stage *stage) {
  const stk_block *argument = stage->dataset->reads_argument ? stage->scope.argument : NULL;
  return (stk_frozen_key){stk_stage_orders_digest(stage),
                          argument ? stk_element_fingerprint(0, argument) : 0};
}

stk_status stk_frozen_open(stk_stage *stage, stk_frozen_key key, stk_sources *sources,
                           stk_position position) {
  stk_scope scope = stage->scope;
  scope.sources = sources;
  scope.ignorer = NULL;
  return stk_stage_open(stage, 0, key.argument, scope, position, &stage->input);
}
