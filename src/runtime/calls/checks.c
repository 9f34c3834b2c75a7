/* The custom calls that fail a run. */
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/host/invocation.h"
#include "runtime/reference/scalar.h"

static const char *options_of(const stk_invocation *in) {
  return (const char *)stk_node_bytes(in->node, STK_ATTR_BACKEND_CONFIG).data;
}

stk_status stk_serve_require(const stk_invocation *in) {
  if (*(const uint8_t *)in->operands[0]) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "%.500s", options_of(in));
}

stk_status stk_serve_require_rows(const stk_invocation *in) {
  uint64_t rows = strtoull(options_of(in), NULL, 10);
  stk_shape ids = in->node->operands[0]->shape;
  for (int64_t i = 0, count = stk_shape_elements(ids); i < count; i++) {
    stk_scalar id = stk_scalar_load(ids.dtype, in->operands[0], i);
    if (id.u < rows) continue;
    bool negative = stk_dtype_kind_of(ids.dtype) == STK_KIND_SIGNED && id.i < 0;
    return stk_fail(STK_OUT_OF_RANGE,
                    "the id %s%" PRIu64 " is outside the table's %" PRIu64 " rows",
                    negative ? "-" : "", negative ? -id.u : id.u, rows);
  }
  return STK_OK;
}
