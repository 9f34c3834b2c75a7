#include "ir/parallel/collectives.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/util.h"
#include "ir/targets.h"

static const char *text_of(const stk_node *node, stk_attr_key key) {
  return (const char *)stk_node_bytes(node, key).data;
}

stk_opcode stk_reducer_of(const stk_node *node) {
  static const stk_opcode reducers[] = {STK_OP_ADD, STK_OP_MULTIPLY, STK_OP_MINIMUM, STK_OP_MAXIMUM,
                                        STK_OP_AND, STK_OP_OR,       STK_OP_XOR};
  for (size_t i = 0; i < STK_COUNT_OF(reducers); i++)
    if (stk_target_has_option(node, stk_ops[reducers[i]].name)) return reducers[i];
  return stk_target_has_option(node, "first") ? STK_OP_CALL : STK_OP_COUNT;
}

int stk_target_number(const stk_node *node, const char *name) {
  enum { MOST = 1 << 24 };
  const char *word = text_of(node, STK_ATTR_BACKEND_CONFIG);
  for (size_t size = 0, length = strlen(name); *word; word += size + (word[size] == ',')) {
    size = strcspn(word, ",");
    if (size <= length || word[length] != '=' || memcmp(word, name, length) != 0) continue;
    char *end = NULL;
    long number = strtol(word + length + 1, &end, 10);
    return end == word + size && number > 0 && number < MOST ? (int)number : -1;
  }
  return 0;
}

bool stk_is_target(const stk_node *node, const char *name) {
  return node->op == STK_OP_CUSTOM_CALL &&
         strcmp(text_of(node, STK_ATTR_CALL_TARGET_NAME), name) == 0;
}

static stk_status agree(const stk_node *node, const char *name, int *known) {
  int number = stk_target_number(node, name);
  if (!number) return STK_OK;
  if (number < 0 || (*known && number != *known))
    return stk_node_blame(
        node, stk_fail(STK_INVALID_ARGUMENT, "it was traced for %d %s, but an earlier op for %d",
                       number, name, *known));
  *known = number;
  return STK_OK;
}

static stk_status search(const stk_region *region, stk_replication *out) {
  for (int n = 0; n < region->nodes.count; n++) {
    const stk_node *node = region->nodes.items[n];
    for (int r = 0; r < node->regions.count; r++) STK_TRY(search(node->regions.items[r], out));
    if (node->op != STK_OP_CUSTOM_CALL || stk_is_target(node, "stoker.require")) continue;
    STK_TRY(agree(node, "replicas", &out->replicas));
    STK_TRY(agree(node, "processes", &out->processes));
  }
  return STK_OK;
}

stk_status stk_find_replication(const stk_region *region, stk_replication *out) {
  *out = (stk_replication){0};
  return search(region, out);
}

uint64_t stk_collective_signature(const stk_node *node) {
  uint64_t hash =
      stk_fnv_add_bytes(STK_FNV_START, stk_bytes_of(text_of(node, STK_ATTR_CALL_TARGET_NAME)));
  hash = stk_fnv_add_bytes(hash, stk_bytes_of(text_of(node, STK_ATTR_BACKEND_CONFIG)));
  stk_ints groups = stk_node_ints(node, STK_ATTR_REPLICA_GROUPS);
  for (int i = 0; i < groups.count; i++) hash = stk_fnv_add(hash, (uint64_t)groups.items[i]);
  for (int i = 0; i < node->operand_count; i++) {
    stk_shape shape = node->operands[i]->shape;
    hash = stk_fnv_add(stk_fnv_add(hash, shape.dtype), (uint64_t)stk_shape_elements(shape));
  }
  return hash;
}
