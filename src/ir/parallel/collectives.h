/* The custom calls by which the members of a team work together. For a group of k:
 *
 *   stoker.all_reduce(tensors...) -> the same, each folded over the group in its order
 *   stoker.all_reduce_start(tensors...), which the compiler puts before an all_reduce between
 *     processes. That has the option "started", and takes the oldest such sum
 *   stoker.all_gather([...]) -> [k, ...]
 *   stoker.reduce_scatter([k, ...]...) -> row i of each, folded, for the group's member i
 *   stoker.all_to_all([k, ...]) -> [k, ...], whose row j is member j's row i
 *   stoker.collective_permute(x) -> the source's x, or zeros; replica_groups has the pairs
 *   stoker.member() -> the caller's number in its team, as a uint32
 *
 * Their options are a reducer (an op's name, or "first") and these:
 *
 *   size=K       Groups of K: the rows of replica_groups, which -1 may pad, or else consecutive
 *                members. Without it the group is the whole team.
 *   replicas=N   The program runs N times in this process. The queues' calls may have it too.
 *   processes=N  The replicas of N processes are numbered in turn, and groups may span them. */
#ifndef STK_IR_PARALLEL_COLLECTIVES_H
#define STK_IR_PARALLEL_COLLECTIVES_H

#include "ir/graph.h"

enum { STK_MOST_STARTED_SUMS = 16 };

/* The reducer "first" is STK_OP_CALL, and a missing one is STK_OP_COUNT. */
stk_opcode stk_reducer_of(const stk_node *node);

/* The whole number after "name=" among a custom call's options; 0 if absent, -1 if malformed. */
int stk_target_number(const stk_node *node, const char *name);

bool stk_is_target(const stk_node *node, const char *name);

/* How often a program runs. Both are 0 if no call says. */
typedef struct {
  int replicas, processes;
} stk_replication;

/* Fails if the program's calls disagree. */
stk_status stk_find_replication(const stk_region *region, stk_replication *out);

/* A hash of a call's target, options and operand types, which those that meet must share. */
uint64_t stk_collective_signature(const stk_node *node);

#endif
