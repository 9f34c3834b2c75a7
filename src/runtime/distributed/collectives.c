/* The collectives of ir/parallel/collectives.h, between threads. Each member offers its in, and
 * reads the others' operands in place. */
#include "base/util.h"
#include "runtime/distributed/fold.h"
#include "runtime/distributed/spanning.h"
#include "runtime/host/float_mode.h"

static stk_status find_listed_group(const stk_host *host, stk_ints groups, int size,
                                    stk_group *out) {
  int self = stk_team_member(host), at = 0;
  while (at < groups.count && groups.items[at] != self) at++;
  if (at == groups.count) return stk_fail(STK_INVALID_ARGUMENT, "no group holds member %d", self);
  out->count = 0;
  for (int i = at - at % size, end = i + size; i < end; i++) {
    if (groups.items[i] >= stk_team_size(host))
      return stk_fail(STK_INVALID_ARGUMENT, "it needs more than %d devices", stk_team_size(host));
    if (i == at) out->position = out->count;
    if (groups.items[i] >= 0) out->members[out->count++] = (int)groups.items[i];
  }
  return STK_OK;
}

static stk_status meet_as(const stk_invocation *in, const stk_group *group, stk_meeting *meeting) {
  return stk_team_meet(in->host, group, stk_collective_signature(in->node), (void *)in, meeting);
}

static stk_status meet(const stk_invocation *in, stk_meeting *local, stk_meeting *spanning) {
  const stk_host *host = in->host;
  int team = stk_team_size(host), size = stk_target_number(in->node, "size");
  stk_ints groups = stk_node_ints(in->node, STK_ATTR_REPLICA_GROUPS);
  bool spans = stk_target_number(in->node, "processes") > 0;
  stk_group group = stk_team_block(host, team);
  if (groups.count)
    STK_TRY(find_listed_group(host, groups, size, &group));
  else if (spans ? team != stk_target_number(in->node, "replicas") : size && team % size)
    return stk_fail(STK_INVALID_ARGUMENT, "%d replicas cannot form groups of %d", team, size);
  else if (size && !spans)
    group = stk_team_block(host, size);
  return meet_as(in, &group, spans ? spanning : local);
}

typedef struct {
  const stk_invocation *const *steps;
  const stk_group *group;
  int tiles;
} reduction;

/* Each tile of each member folds one part of every tensor, for all. */
static void all_reduce_part(void *context, int tile) {
  const reduction *r = context;
  const stk_node *node = r->steps[r->group->position]->node;
  int count = r->group->count, part = r->group->position * r->tiles + tile;
  const char *sources[STK_MAX_UNITS];
  char *targets[STK_MAX_UNITS];
  stk_array_fold fold = {stk_reducer_of(node), STK_F32, sources, count, targets, count};
  uint64_t mode = stk_flush_subnormals();
  for (int t = 0; t < node->operand_count; t++) {
    stk_shape shape = node->operands[t]->shape;
    for (int i = 0; i < count; i++) {
      sources[i] = r->steps[i]->operands[t];
      targets[i] = r->steps[(r->group->position + i) % count]->results[t];
    }
    fold.dtype = shape.dtype;
    stk_fold_arrays(&fold, stk_part_start(shape, part, count * r->tiles),
                    stk_part_start(shape, part + 1, count * r->tiles));
  }
  stk_set_float_mode(mode);
}

/* The members must cut the tensors alike, so all go by the first one's tiles. */
static stk_status all_reduce(void *const *offers, const stk_group *group) {
  enum { BYTES_FOR_A_TILE = 1 << 16 };
  const stk_invocation *const *steps = (const stk_invocation *const *)offers;
  const stk_share *first = stk_team_share(steps[0]->host);
  int64_t bytes = 0;
  for (int t = 0; t < steps[0]->node->operand_count; t++)
    bytes += stk_shape_bytes(steps[0]->node->operands[t]->shape);
  int64_t tiles = first ? stk_pool_tiles(first->pool) : 1;
  reduction r = {steps, group, (int)stk_clamp(bytes / group->count / BYTES_FOR_A_TILE, 1, tiles)};
  if (r.tiles == 1)
    all_reduce_part(&r, 0);
  else
    stk_pool_parallel(stk_team_share(steps[group->position]->host)->pool, r.tiles, all_reduce_part,
                      &r);
  return STK_OK;
}

static stk_status reduce_scatter(void *const *offers, const stk_group *group) {
  const stk_invocation *const *steps = (const stk_invocation *const *)offers,
                              *own = steps[group->position];
  for (int t = 0; t < own->node->operand_count; t++) {
    stk_shape row = own->node->results[t].shape;
    if (!stk_shape_bytes(row)) continue;
    const char *sources[STK_MAX_UNITS];
    for (int i = 0; i < group->count; i++)
      sources[i] = (const char *)steps[i]->operands[t] + group->position * stk_shape_bytes(row);
    stk_fold_arrays(&(stk_array_fold){stk_reducer_of(own->node), row.dtype, sources, group->count,
                                      (char *const *)&own->results[t], 1},
                    0, stk_shape_elements(row));
  }
  return STK_OK;
}

/* Row i of the result is row `row` of member i's operand. */
static stk_status collect_rows(void *const *offers, const stk_group *group, int row) {
  const stk_invocation *const *steps = (const stk_invocation *const *)offers,
                              *own = steps[group->position];
  int64_t bytes = stk_shape_bytes(own->node->results[0].shape) / group->count;
  for (int i = 0; bytes && i < group->count; i++)
    memcpy((char *)own->results[0] + i * bytes, (const char *)steps[i]->operands[0] + row * bytes,
           (size_t)bytes);
  return STK_OK;
}

static stk_status all_gather(void *const *offers, const stk_group *group) {
  return collect_rows(offers, group, 0);
}

static stk_status all_to_all(void *const *offers, const stk_group *group) {
  return collect_rows(offers, group, group->position);
}

static stk_status permute(void *const *offers, const stk_group *group) {
  const stk_invocation *const *steps = (const stk_invocation *const *)offers,
                              *own = steps[group->position];
  stk_shape shape = own->node->results[0].shape;
  stk_ints pairs = stk_node_ints(own->node, STK_ATTR_REPLICA_GROUPS);
  for (int i = 0; i < pairs.count; i++)
    if (pairs.items[i] >= group->count)
      return stk_fail(STK_INVALID_ARGUMENT, "it needs more than %d devices", group->count);
  for (int i = 0; i < pairs.count; i += 2) {
    if (pairs.items[i + 1] != group->position) continue;
    stk_copy_tensor(shape, own->results[0], steps[pairs.items[i]]->operands[0]);
    return STK_OK;
  }
  if (stk_shape_bytes(shape)) memset(own->results[0], 0, (size_t)stk_shape_bytes(shape));
  return STK_OK;
}

stk_status stk_serve_all_reduce(const stk_invocation *in) {
  bool started = stk_target_has_option(in->node, "started");
  return meet(in, all_reduce, started ? stk_spanning_finish_sum : stk_spanning_all_reduce);
}

stk_status stk_serve_all_reduce_start(const stk_invocation *in) {
  return meet(in, NULL, stk_spanning_start_sum);
}

stk_status stk_serve_all_gather(const stk_invocation *in) {
  return meet(in, all_gather, stk_spanning_all_gather);
}

stk_status stk_serve_reduce_scatter(const stk_invocation *in) {
  return meet(in, reduce_scatter, stk_spanning_reduce_scatter);
}

stk_status stk_serve_all_to_all(const stk_invocation *in) { return meet(in, all_to_all, NULL); }

stk_status stk_serve_collective_permute(const stk_invocation *in) {
  stk_group all = stk_team_block(in->host, stk_team_size(in->host));
  return meet_as(in, &all, permute);
}

stk_status stk_serve_member(const stk_invocation *in) {
  *(uint32_t *)in->results[0] = (uint32_t)stk_team_member(in->host);
  return STK_OK;
}
