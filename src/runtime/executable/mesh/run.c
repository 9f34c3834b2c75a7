/* Runs a program on the shards that its devices hold. */
#include "base/memory.h"
#include "runtime/device/transfer.h"
#include "runtime/executable/mesh/parts.h"

typedef struct {
  const stk_mesh_program *program;
  const stk_mesh_call *call;
  const stk_graph *graph;
  int devices;
  stk_pool *pool;
  stk_device_buffer **args, **results; /* whole */
} mesh_run;

/* The argument that the caller gives up for this result, or -1. */
static int gift_for(const mesh_run *r, int result) {
  int donor = r->graph->result_donors ? r->graph->result_donors[result] : -1;
  return stk_ints_contain(r->call->kept, donor) ? -1 : donor;
}

static void delete_shards(const mesh_run *r, int arg) {
  for (int d = 0; d < r->devices; d++) stk_buffer_delete(r->call->args[d][arg]);
}

/* Before anything is donated or any device starts, so that a bad call loses nothing. */
static stk_status check_arg(const mesh_run *r, int arg) {
  int64_t dims[STK_MAX_RANK];
  stk_shape wanted = stk_shard_shape(r->program->partitioning.params[arg],
                                     r->graph->main->params.items[arg]->shape, dims);
  for (int d = 0; d < r->devices; d++) {
    stk_shape given = stk_buffer_shape(r->call->args[d][arg]);
    if (wanted.dtype != STK_TOKEN && !stk_shape_equal(wanted, given))
      return stk_fail(STK_INVALID_ARGUMENT, "a shard of argument %d is %s, not %s", arg,
                      stk_shape_format(given).text, stk_shape_format(wanted).text);
    if (stk_buffer_is_deleted(r->call->args[d][arg]))
      return stk_fail(STK_INVALID_ARGUMENT, "argument %d has been deleted or donated", arg);
  }
  return STK_OK;
}

static stk_status run_on_own_shards(void *context, stk_host *host) {
  const mesh_run *r = context;
  return stk_executable_run(r->program->regions[0],
                            &(stk_call){.args = r->call->args[host->member],
                                        .arg_count = r->call->arg_count,
                                        .kept = r->call->kept,
                                        .results = r->call->results[host->member],
                                        .host = host,
                                        .device = r->program->devices[host->member]});
}

static stk_status copy_shards_in(const mesh_run *r, int arg, char *whole) {
  stk_sharding sharding = r->program->partitioning.params[arg];
  for (int d = 0; d < r->devices; d++) {
    if (stk_first_holder(sharding, d) != d) continue;
    stk_shard_place place;
    stk_place_shard(sharding, r->graph->main->params.items[arg]->shape, d, &place);
    stk_storage *shard = NULL;
    STK_TRY(stk_buffer_acquire(r->call->args[d][arg], &shard));
    stk_transfer(r->pool, place.shape, whole + place.offset, place.strides, stk_storage_data(shard),
                 NULL);
    stk_storage_release(shard);
  }
  return STK_OK;
}

static bool is_replicated(const mesh_run *r, int arg) {
  return stk_sharding_parts(r->program->partitioning.params[arg]) == 1;
}

static stk_status gather(const mesh_run *r, int arg) {
  stk_shape shape = r->graph->main->params.items[arg]->shape;
  stk_storage *storage = NULL;
  stk_status status = STK_OK;
  if (is_replicated(r, arg)) {
    STK_TRY(stk_buffer_acquire(r->call->args[0][arg], &storage));
  } else {
    STK_TRY(stk_storage_create((size_t)stk_shape_bytes(shape), &storage));
    status = copy_shards_in(r, arg, stk_storage_data(storage));
  }
  if (!status) status = stk_buffer_create(r->program->devices[0], shape, storage, &r->args[arg]);
  stk_storage_release(storage);
  return status;
}

/* Devices that hold the same shard share its memory. */
static stk_status cut_shard(const mesh_run *r, int result, int device, const stk_shard_place *place,
                            stk_storage **out) {
  stk_sharding sharding = r->program->partitioning.results[result];
  int first = stk_first_holder(sharding, device);
  if (first != device) return stk_buffer_acquire(r->call->results[first][result], out);
  if (stk_sharding_parts(sharding) == 1) return stk_buffer_acquire(r->results[result], out);
  void *whole = NULL;
  STK_TRY(stk_buffer_address(r->results[result], &whole));
  STK_TRY(stk_storage_create((size_t)stk_shape_bytes(place->shape), out));
  stk_transfer(r->pool, place->shape, stk_storage_data(*out), NULL, (char *)whole + place->offset,
               place->strides);
  return STK_OK;
}

static stk_status scatter(const mesh_run *r, int result) {
  for (int d = 0; d < r->devices; d++) {
    stk_shard_place place;
    stk_place_shard(r->program->partitioning.results[result], stk_buffer_shape(r->results[result]),
                    d, &place);
    stk_storage *storage = NULL;
    STK_TRY(cut_shard(r, result, d, &place, &storage));
    stk_status status = stk_buffer_create(r->program->devices[d], place.shape, storage,
                                          &r->call->results[d][result]);
    stk_storage_release(storage);
    STK_TRY(status);
  }
  stk_buffer_delete(r->results[result]);
  return STK_OK;
}

/* If the program never started, the whole argument is still there. */
static void give_back(const mesh_run *r, int arg) {
  stk_storage *storage = NULL;
  stk_status_free(stk_buffer_acquire(r->args[arg], &storage));
  for (int d = 0; storage && d < r->devices; d++) stk_buffer_fill(r->call->args[d][arg], storage);
  stk_storage_release(storage);
}

/* A replicated donor can be updated in place only once all its devices have let go of it. */
static stk_status run_whole(const mesh_run *r) {
  const stk_region *main = r->graph->main;
  for (int i = 0; i < main->params.count; i++) STK_TRY(gather(r, i));
  for (int i = 0; i < main->results.count; i++)
    if (gift_for(r, i) >= 0 && is_replicated(r, gift_for(r, i))) delete_shards(r, gift_for(r, i));
  r->call->host->mesh = r->program;
  stk_status status =
      stk_executable_run(r->program->whole, &(stk_call){.args = r->args,
                                                        .arg_count = r->call->arg_count,
                                                        .kept = r->call->kept,
                                                        .results = r->results,
                                                        .host = r->call->host,
                                                        .pool = r->pool});
  r->call->host->mesh = NULL;
  for (int i = 0; status && i < main->results.count; i++)
    if (gift_for(r, i) >= 0 && is_replicated(r, gift_for(r, i))) give_back(r, gift_for(r, i));
  for (int i = 0; !status && i < main->results.count; i++) status = scatter(r, i);
  return status;
}

static stk_status gather_and_run(mesh_run *r) {
  STK_TRY(stk_joint_pool(r->program->devices, r->devices, &r->pool));
  size_t count = r->call->arg_count + (size_t)r->graph->main->results.count;
  r->args = stk_calloc(count + 1, sizeof(stk_device_buffer *));
  if (!r->args) return stk_out_of_memory();
  r->results = r->args + r->call->arg_count;
  stk_status status = run_whole(r);
  for (size_t i = 0; i < count; i++) stk_buffer_destroy(r->args[i]);
  stk_free((void *)r->args);
  return status;
}

static stk_status enter_and_run(mesh_run *r) {
  stk_attachment attachments[STK_MAX_MESH_DEVICES];
  stk_status status = STK_OK;
  int entered = 0;
  while (!status && entered < r->devices) {
    status = stk_device_enter(r->program->devices[entered], r->call->host, &attachments[entered]);
    entered += !status;
  }
  if (!status)
    status = r->program->is_one_region
                 ? stk_mesh_each(r->program, run_on_own_shards, r, r->call->host)
                 : gather_and_run(r);
  while (entered) stk_device_leave(&attachments[--entered]);
  return status;
}

stk_status stk_mesh_run(const stk_mesh_program *program, const stk_mesh_call *call) {
  const stk_graph *graph = stk_program_graph(stk_executable_program(program->whole));
  mesh_run r = {program, call, graph, .devices = program->partitioning.devices};
  int result_count = graph->main->results.count;
  if (call->arg_count != (size_t)graph->main->params.count)
    return stk_fail(STK_INVALID_ARGUMENT, "%s takes %d arguments, not %zu", graph->name,
                    graph->main->params.count, call->arg_count);
  for (int i = 0; i < graph->main->params.count; i++)
    STK_TRY(stk_annotate(check_arg(&r, i), "running %s", graph->name));
  for (int d = 0; d < r.devices; d++)
    for (int i = 0; i < result_count; i++) call->results[d][i] = NULL;
  stk_status status = enter_and_run(&r);
  for (int i = 0; i < result_count; i++) {
    if (!status && gift_for(&r, i) >= 0) delete_shards(&r, gift_for(&r, i));
    for (int d = 0; status && d < r.devices; d++) {
      stk_buffer_destroy(call->results[d][i]);
      call->results[d][i] = NULL;
    }
  }
  return status;
}
