/* Shardy's dialect, in which JAX says how a program spreads over several devices. */
#ifndef STK_IR_BYTECODE_SDY_H
#define STK_IR_BYTECODE_SDY_H

#include "ir/bytecode/reader.h"

/* The attribute at this position among the op's, which are sorted by name. */
uint64_t stk_sdy_attr(stk_mlir *mlir, const stk_mlir_op *op, int position);

/* With `only`, a list of manual axes, the sharding's other axes are left out. */
stk_sharding stk_sdy_sharding(stk_reader *reader, uint64_t attr, int rank, uint64_t only);

/* The attribute at `index` in a list of `count` shardings. */
uint64_t stk_sdy_listed(stk_mlir *mlir, uint64_t list, int index, int count);

/* The groups of devices that differ only along these axes of a mesh, one after another, and the
 * size of each. */
stk_ints stk_sdy_groups(stk_reader *reader, stk_bytes mesh_name, stk_ints axis_names, int *size);

/* Fills in the shardings of the partitioning's parameters and results. */
void stk_sdy_read_signature(stk_reader *reader, const stk_mlir_op *entry);

/* Translations, which give the site its results and do not read its types. */
stk_expansion stk_sdy_constraint, stk_sdy_manual_computation;

#endif
