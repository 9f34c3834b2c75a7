#include "runtime/exec/replicas.h"

#include "base/memory.h"
#include "base/util.h"
#include "runtime/device/storage.h"
#include "runtime/device/transfer.h"
#include "runtime/distributed/team.h"
#include "runtime/processes/processes.h"

typedef struct {
  const stk_program *program;
  const stk_graph *graph;
  const stk_run *run; /* the first replica's */
  bool meets_first;
  uint64_t rounding[STK_MAX_UNITS]; /* all alike, or the replicas' weights would drift apart */
} replicated_run;

stk_status stk_replica_shares(const stk_device *device, int replicas, stk_share *out) {
  stk_device_layout layout;
  bool attached = false;
  STK_TRY(stk_device_describe(device, &layout, &attached));
  if (layout.unit_count % replicas)
    return stk_fail(STK_INVALID_ARGUMENT,
                    "the program was traced for %d replicas, but device %d has %d units", replicas,
                    device->id, layout.unit_count);
  int units = layout.unit_count / replicas;
  for (int i = 0; i < replicas; i++) STK_TRY(stk_device_share(device, i * units, units, &out[i]));
  return STK_OK;
}

static int64_t in_lines(int64_t bytes) { return stk_round_up(bytes, STK_CACHE_LINE); }

static int64_t table_bytes(const stk_region *main) {
  return in_lines((main->params.count + main->results.count) * (int64_t)sizeof(void *));
}

/* A further replica's memory is a table of addresses, its results and its workspace. */
static int64_t memory_bytes(const replicated_run *r) {
  const stk_region *main = r->graph->main;
  int64_t bytes = table_bytes(main) + stk_program_workspace_bytes(r->program);
  for (int i = 0; i < main->results.count; i++)
    bytes += in_lines(stk_shape_bytes(main->results.items[i]->shape));
  return bytes;
}

/* It shares the arguments, except those that are updated in place. */
static void lay_out(const replicated_run *r, char *memory, stk_run *run) {
  const stk_region *main = r->graph->main;
  void **args = (void **)memory, **results = args + main->params.count;
  for (int i = 0; i < main->params.count; i++) args[i] = (void *)r->run->args[i];
  memory += table_bytes(main);
  for (int i = 0; i < main->results.count; i++) {
    stk_shape shape = main->results.items[i]->shape;
    int donor = r->graph->result_donors ? r->graph->result_donors[i] : -1;
    results[i] = memory;
    memory += in_lines(stk_shape_bytes(shape));
    if (donor < 0) continue;
    stk_transfer(run->pool, shape, results[i], NULL, args[donor], NULL);
    args[donor] = results[i];
  }
  run->args = (const void *const *)args;
  run->results = results;
  run->workspace = memory;
}

static stk_status only_meet(void *const *offers, const stk_group *group) {
  (void)offers;
  (void)group;
  return STK_OK;
}

static void release_storage(void *storage) { stk_storage_release(storage); }

static stk_status run_replica(void *context, stk_host *host) {
  replicated_run *r = context;
  stk_run run = *r->run;
  run.pool = stk_team_share(host)->pool;
  run.host = host;
  host->is_replica = true;
  if (host->member) {
    host->rounding = &r->rounding[host->member];
    stk_storage *memory = NULL;
    STK_TRY(stk_storage_create((size_t)memory_bytes(r), &memory));
    STK_TRY(stk_host_hold(host, (stk_hold){r, memory, release_storage}));
    lay_out(r, stk_storage_data(memory), &run);
  }
  stk_group all = stk_team_block(host, stk_team_size(host));
  if (r->meets_first) STK_TRY(stk_team_meet(host, &all, 0, NULL, only_meet));
  return stk_execute(r->program, &run);
}

stk_status stk_execute_replicas(const stk_program *program, stk_replication replication,
                                const stk_device *device, bool together, const stk_run *run) {
  const stk_graph *graph = stk_program_graph(program);
  /* The first replica must not update a donated argument before the others have their copies. */
  replicated_run r = {
      program, graph, run, together || graph->result_donors, {stk_rounding_position()}};
  for (int i = 1; i < replication.replicas && i < STK_MAX_UNITS; i++) r.rounding[i] = r.rounding[0];
  stk_share shares[STK_MAX_UNITS];
  stk_team_job job = {replication.replicas, shares, "replica", run_replica, &r};
  STK_TRY(stk_replica_shares(device, job.size, shares));
  if (!replication.processes) return stk_team_run(&job, run->host);
  STK_TRY(stk_processes_begin_run(replication.processes, together, run->host));
  return stk_processes_end_run(stk_team_run(&job, run->host), run->host);
}
