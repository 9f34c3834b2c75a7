/* Decodes the types and attributes of the VHLO and builtin dialects, given their indices. */
#ifndef STK_IR_BYTECODE_DECODE_H
#define STK_IR_BYTECODE_DECODE_H

#include "ir/bytecode/mlir.h"
#include "ir/graph.h"

/* A type as the tensors that it holds: one, unless it is a tuple. */
typedef struct stk_flat_type {
  STK_LIST(stk_shape) shapes;
  STK_LIST(const struct stk_flat_type *) members; /* of a tuple */
} stk_flat_type;

const stk_flat_type *stk_decode_type(stk_mlir *mlir, uint64_t type);

/* A number, flag or enum as a list of one, or the elements of a tensor of int64 or bool. */
stk_ints stk_decode_ints(stk_mlir *mlir, uint64_t attr);
int64_t stk_decode_int(stk_mlir *mlir, uint64_t attr);
float stk_decode_float(stk_mlir *mlir, uint64_t attr);

/* A tensor's dense bytes, or one element that fills it. */
stk_bytes stk_decode_tensor(stk_mlir *mlir, uint64_t attr, stk_shape *shape);

/* Whether a collective's groups are given as axes of a mesh. The axes' names are string attributes.
 */
bool stk_decode_axis_groups(stk_mlir *mlir, uint64_t attr, stk_bytes *mesh, stk_ints *axis_names);

bool stk_attr_is_string(stk_mlir *mlir, uint64_t attr);
stk_bytes stk_decode_string(stk_mlir *mlir, uint64_t attr);

/* The indices of an array's attributes. */
stk_ints stk_decode_array(stk_mlir *mlir, uint64_t attr);

/* The attribute under `key`, or STK_MLIR_ABSENT. The dictionary may be absent too. */
uint64_t stk_decode_entry(stk_mlir *mlir, uint64_t dictionary, const char *key);

/* A location as ir/location.h writes it, allocated in `arena`; or NULL. */
const char *stk_decode_location(stk_mlir *mlir, uint64_t attr, stk_arena *arena);

#endif
