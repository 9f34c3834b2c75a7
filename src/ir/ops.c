#include "ir/ops.h"

#define AS_INFO(id, name, arity, traits, rule) [STK_OP_##id] = {name, arity, traits},
const stk_op_info stk_ops[STK_OP_COUNT] = {STK_OPS(AS_INFO)};

#define AS_NAME(id, name) [STK_ATTR_##id] = (name),
const char *const stk_attr_names[STK_ATTR_COUNT] = {STK_ATTRS(AS_NAME)};
