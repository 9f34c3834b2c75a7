/* The targets of `custom_call`. A row has the name, a type rule, stk_check_RULE in ir/rules/,
 * and a function. A target's options are the text of its
 * backend_config, and a call with has_side_effect keeps its place among the other effects. */
#ifndef STK_IR_TARGETS_H
#define STK_IR_TARGETS_H

#include "ir/graph.h"

/* These need the world outside the program, and stk_serve_FUNCTION in runtime/ runs them. */
#define STK_SERVED_TARGETS(X)                                            \
  X("stoker.infeed", infeed, infeed)                                     \
  X("stoker.infeed_continues", infeed_continues, infeed_continues)       \
  X("stoker.outfeed", outfeed, outfeed)                                  \
  X("stoker.infeed_taken", infeed_taken, infeed_taken)                   \
  X("stoker.all_reduce", all_reduce, all_reduce)                         \
  X("stoker.all_reduce_start", all_reduce_start, all_reduce_start)       \
  X("stoker.all_gather", all_gather, all_gather)                         \
  X("stoker.reduce_scatter", reduce_scatter, reduce_scatter)             \
  X("stoker.all_to_all", all_to_all, all_to_all)                         \
  X("stoker.collective_permute", collective_permute, collective_permute) \
  X("stoker.member", member, member)                                     \
  X("stoker.require", require, require)                                  \
  X("stoker.require_rows", require_rows, require_rows)                   \
  X("stoker.fresh_seed", fresh_seed, fresh_seed)                         \
  X("stoker.manual", manual, manual)                                     \
  X("stoker.callback", callback, callback)                               \
  X("stoker.custom_op", custom_op, custom_op)                            \
  X("stoker.table_lookup", table_lookup, table_lookup)                   \
  X("stoker.table_update", table_update, table_update)                   \
  X("stoker.trap", trap, trap)                                           \
  X("stoker.rounding_seed", rounding_seed, rounding_seed)                \
  X("stoker.pipeline", pipeline, pipeline)

/* These are arithmetic, which stk_eval_FUNCTION of the reference evaluator does. */
#define STK_EVALUATED_TARGETS(X)                                        \
  X("Qr", qr, qr)                                                       \
  X("ProductOfElementaryHouseholderReflectors", reflectors, reflectors) \
  X("LuDecomposition", lu, lu)                                          \
  X("Eigh", eigh, eigh)                                                 \
  X("stoker.pivoted_qr", pivoted_qr, pivoted_qr)                        \
  X("stoker.svd", svd, svd)                                             \
  X("stoker.eig", eig, eig)                                             \
  X("stoker.schur", schur, schur)                                       \
  X("stoker.hessenberg", hessenberg, hessenberg)                        \
  X("stoker.tridiagonal", tridiagonal, tridiagonal)                     \
  X("stoker.tridiagonal_solve", tridiagonal_solve, tridiagonal_solve)   \
  X("dce_sink", sink, nothing)

#define STK_TARGETS(X) STK_SERVED_TARGETS(X) STK_EVALUATED_TARGETS(X)

#define STK_DECLARE_TARGET_RULE(name, rule, function) \
  stk_status stk_check_##rule(const stk_node *node);
STK_TARGETS(STK_DECLARE_TARGET_RULE)

/* The row of a custom call's target, or -1. */
int stk_target_of(const stk_node *node);

/* Whether the node is a custom call to one of STK_SERVED_TARGETS. */
bool stk_is_served(const stk_node *node);

/* Whether `option` is among the comma-separated words of the call's backend_config. */
bool stk_target_has_option(const stk_node *node, const char *option);

/* The target's type rule. Fails if the target is unknown. */
stk_status stk_check_target(const stk_node *node);

#endif
