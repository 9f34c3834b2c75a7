#include "ir/targets.h"

#include "base/util.h"

typedef struct {
  const char *name;
  stk_status (*check)(const stk_node *node);
} target;

#define AS_ROW(name, rule, function) {name, stk_check_##rule},
static const target targets[] = {STK_TARGETS(AS_ROW)};

static const char *target_name(const stk_node *node) {
  return (const char *)stk_node_bytes(node, STK_ATTR_CALL_TARGET_NAME).data;
}

int stk_target_of(const stk_node *node) {
  const char *name = target_name(node);
  for (size_t row = 0; row < STK_COUNT_OF(targets); row++)
    if (strcmp(name, targets[row].name) == 0) return (int)row;
  return -1;
}

bool stk_is_served(const stk_node *node) {
  static const target served[] = {STK_SERVED_TARGETS(AS_ROW)};
  int row = node->op == STK_OP_CUSTOM_CALL ? stk_target_of(node) : -1;
  return row >= 0 && row < (int)STK_COUNT_OF(served);
}

bool stk_target_has_option(const stk_node *node, const char *option) {
  const char *word = (const char *)stk_node_bytes(node, STK_ATTR_BACKEND_CONFIG).data;
  for (size_t size = 0; *word; word += size + (word[size] == ',')) {
    size = strcspn(word, ",");
    if (size == strlen(option) && memcmp(word, option, size) == 0) return true;
  }
  return false;
}

stk_status stk_check_target(const stk_node *node) {
  int row = stk_target_of(node);
  if (row < 0)
    return stk_fail(STK_UNIMPLEMENTED, "the target %.200s is not supported", target_name(node));
  if (node->regions.count && targets[row].check != stk_check_pipeline)
    return stk_fail(STK_INVALID_ARGUMENT, "%s calls no computations", targets[row].name);
  return stk_annotate(targets[row].check(node), "%s", targets[row].name);
}
