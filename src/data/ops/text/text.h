/* Reading text, whatever the host's locale. */
#ifndef STK_DATA_OPS_TEXT_TEXT_H
#define STK_DATA_OPS_TEXT_TEXT_H

#include "base/dtype.h"
#include "base/status.h"

static inline bool stk_is_space(unsigned char byte) {
  return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* Without white space at either end. */
stk_bytes stk_stripped(stk_bytes text);

/* As float32, float64, int32 or int64. White space may surround it. */
stk_status stk_read_number(stk_bytes text, stk_dtype dtype, void *to);

#endif
