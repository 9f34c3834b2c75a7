#include "ir/custom_call.h"

#include <stdlib.h>

static bool read_number(const char **at, long low, long high, int *out) {
  char *end = NULL;
  long number = strtol(*at, &end, 10);
  bool valid = end != *at && number >= low && number <= high;
  *out = valid ? (int)number : 0;
  *at = end;
  return valid;
}

static bool read_op(const char **at, stk_custom_call *out) {
  char *end = NULL;
  out->library = strtoull(*at, &end, 16);
  if (*end++ != ' ') return false;
  size_t size = strcspn(end, " \n");
  if (size >= sizeof out->name) return false;
  memcpy(out->name, end, size);
  out->name[size] = '\0';
  *at = end + size;
  return true;
}

bool stk_custom_call_read(const stk_node *node, stk_custom_call *out) {
  if (node->op != STK_OP_CUSTOM_CALL || node->operand_count > STK_OP_MOST_TENSORS ||
      node->result_count > STK_OP_MOST_TENSORS ||
      strcmp((const char *)stk_node_bytes(node, STK_ATTR_CALL_TARGET_NAME).data,
             "stoker.custom_op") != 0)
    return false;
  stk_bytes config = stk_node_bytes(node, STK_ATTR_BACKEND_CONFIG);
  const char *at = (const char *)config.data;
  int version = 0;
  bool valid = read_number(&at, 1, 1, &version) && read_op(&at, out) &&
               read_number(&at, 0, 1, &out->hashable) &&
               read_number(&at, 0, node->operand_count, &out->forward_input_count);
  for (int i = 0; valid && i < node->operand_count; i++)
    valid = read_number(&at, 0, 1, &out->aligned[i]) &&
            read_number(&at, -1, node->result_count - 1, &out->aliases[i]);
  for (int i = 0; valid && i < node->result_count; i++)
    valid = read_number(&at, -1, out->forward_input_count - 1, &out->gradient_of[i]);
  if (!valid || *at++ != '\n') return false;
  const unsigned char *rest = (const unsigned char *)at;
  out->attributes = (stk_bytes){rest, config.size - (size_t)(rest - config.data)};
  return true;
}

stk_status stk_require_hashable(const stk_region *region) {
  for (int i = 0; i < region->nodes.count; i++) {
    const stk_node *node = region->nodes.items[i];
    stk_custom_call call;
    if (stk_custom_call_read(node, &call) && !call.hashable)
      return stk_fail(STK_FAILED_PRECONDITION,
                      "the program cannot be stored, because the custom op %s is not hashable",
                      call.name);
    for (int k = 0; k < node->regions.count; k++)
      STK_TRY(stk_require_hashable(node->regions.items[k]));
  }
  return STK_OK;
}
