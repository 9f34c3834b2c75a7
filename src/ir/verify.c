#include "ir/verify.h"

stk_status stk_nesting_failure(void) {
  return stk_fail(STK_INVALID_ARGUMENT, "regions and calls nest deeper than the limit of %d",
                  STK_MAX_NESTING);
}

static stk_status verify_region(const stk_region *region, int depth) {
  if (depth > STK_MAX_NESTING) return stk_nesting_failure();
  for (int i = 0; i < region->nodes.count; i++) {
    const stk_node *node = region->nodes.items[i];
    if (node->op == STK_OP_CUSTOM_CALL)
      return stk_node_blame(node, stk_fail(STK_UNIMPLEMENTED, "the target %s is not supported",
                                           stk_node_bytes(node, STK_ATTR_CALL_TARGET_NAME).data));
    for (int r = 0; r < node->regions.count; r++)
      STK_TRY(verify_region(node->regions.items[r], depth + 1));
  }
  return STK_OK;
}

stk_status stk_verify(const stk_graph *graph) { return verify_region(graph->main, 1); }
