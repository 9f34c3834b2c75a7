/* Runs a manual region in the middle of a program that works on whole tensors. */
#include "base/memory.h"
#include "base/util.h"
#include "runtime/device/transfer.h"
#include "runtime/exec/execute.h"
#include "runtime/executable/mesh/parts.h"
#include "runtime/host/invocation.h"

typedef struct {
  const stk_invocation *in;
  const stk_manual_region *region;
  const stk_program *program;
} region_run;

void stk_place_shard(stk_sharding sharding, stk_shape whole, int device, stk_shard_place *out) {
  out->shape = stk_shard_shape(sharding, whole, out->dims);
  out->offset = 0;
  int64_t stride = stk_shape_bytes(whole) ? (int64_t)stk_dtype_size(whole.dtype) : 0;
  for (int i = whole.rank - 1; i >= 0; stride *= whole.dims[i--]) {
    out->strides[i] = stride;
    out->offset += stride * out->dims[i] * stk_split_part_of(&sharding.splits[i], device);
  }
}

stk_status stk_mesh_each(const stk_mesh_program *program, stk_team_work *work, void *context,
                         stk_host *host) {
  stk_share shares[STK_MAX_MESH_DEVICES];
  stk_team_job job = {program->partitioning.devices, shares, "device", work, context};
  for (int i = 0; i < job.size; i++)
    STK_TRY(stk_device_share(program->devices[i], 0, 0, &shares[i]));
  return stk_team_run(&job, host);
}

/* Operands and results are numbered in one run. */
static stk_sharding find_port(const region_run *r, int port, int device, stk_shard_place *place) {
  int result = port - r->in->node->operand_count;
  stk_sharding sharding =
      (result < 0 ? r->region->operands[port] : r->region->results[result]).manual;
  stk_place_shard(
      sharding,
      result < 0 ? r->in->node->operands[port]->shape : r->in->node->results[result].shape, device,
      place);
  return sharding;
}

/* A shard that is one run of the whole tensor is used where it lies, unless another device writes
 * it. Gives the bytes that it needs otherwise. */
static int64_t room_for(const region_run *r, int port, int device, stk_shard_place *place) {
  stk_sharding sharding = find_port(r, port, device, place);
  bool is_ours = port < r->in->node->operand_count || stk_first_holder(sharding, device) == device;
  if (is_ours && stk_strides_are_dense(place->shape, place->strides)) return 0;
  return stk_round_up(stk_shape_bytes(place->shape), STK_CACHE_LINE);
}

static char *in_whole(const region_run *r, int port, const stk_shard_place *place) {
  int result = port - r->in->node->operand_count;
  char *whole = result < 0 ? (char *)r->in->operands[port] : r->in->results[result];
  return place->offset ? whole + place->offset : whole;
}

static int port_count(const region_run *r) {
  return r->in->node->operand_count + r->in->node->result_count;
}

static int64_t table_bytes(const region_run *r) {
  return stk_round_up(port_count(r) * (int64_t)sizeof(void *), STK_CACHE_LINE);
}

/* The memory holds a table of addresses, the shards that need room, and the workspace. */
static stk_status run_in(const region_run *r, stk_host *host, char *memory) {
  void **addresses = (void **)memory;
  int operands = r->in->node->operand_count, device = host->member;
  stk_pool *pool = stk_team_share(host)->pool;
  stk_shard_place place;
  memory += table_bytes(r);
  for (int i = 0; i < port_count(r); i++) {
    int64_t room = room_for(r, i, device, &place);
    addresses[i] = room ? memory : in_whole(r, i, &place);
    if (room && i < operands)
      stk_transfer(pool, place.shape, memory, NULL, in_whole(r, i, &place), place.strides);
    memory += room;
  }
  STK_TRY(stk_execute(r->program, &(stk_run){.args = (const void *const *)addresses,
                                             .results = addresses + operands,
                                             .workspace = memory,
                                             .pool = pool,
                                             .host = host}));
  for (int i = operands; i < port_count(r); i++)
    if (stk_first_holder(find_port(r, i, device, &place), device) == device &&
        addresses[i] != in_whole(r, i, &place))
      stk_transfer(pool, place.shape, in_whole(r, i, &place), place.strides, addresses[i], NULL);
  return STK_OK;
}

static stk_status run_instance(void *context, stk_host *host) {
  const region_run *r = context;
  stk_shard_place place;
  int64_t bytes = table_bytes(r) + stk_program_workspace_bytes(r->program);
  for (int i = 0; i < port_count(r); i++) bytes += room_for(r, i, host->member, &place);
  stk_storage *memory = NULL;
  STK_TRY(stk_storage_create((size_t)bytes, &memory));
  stk_status status = run_in(r, host, stk_storage_data(memory));
  stk_storage_release(memory);
  return status;
}

stk_status stk_serve_manual(const stk_invocation *in) {
  stk_host *host = in->host;
  if (!host || !host->mesh)
    return stk_fail(STK_FAILED_PRECONDITION, "a manual region runs only on its program's devices");
  int index = (int)stk_node_int(in->node, STK_ATTR_SHARDING) - 1;
  region_run r = {in, &host->mesh->partitioning.regions.items[index],
                  stk_mesh_region(host->mesh, index)};
  return stk_mesh_each(host->mesh, run_instance, &r, host);
}
