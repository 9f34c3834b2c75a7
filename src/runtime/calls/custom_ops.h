/* The custom ops that this process has loaded. A program can reach only these: it names no file, so
 * running a saved one never loads code. Any thread may call. */
#ifndef STK_RUNTIME_CALLS_CUSTOM_OPS_H
#define STK_RUNTIME_CALLS_CUSTOM_OPS_H

#include "ir/custom_call.h"

/* As stk_custom_op_load, and gives the hash by which programs name the library. */
stk_status stk_custom_op_open(const char *path, const char *name, uint64_t *library);

/* Asks a loaded op about a call with this many inputs. */
stk_status stk_custom_op_describe(uint64_t library, const char *name, uint32_t input_count,
                                  stk_op_metadata *out);

#endif
