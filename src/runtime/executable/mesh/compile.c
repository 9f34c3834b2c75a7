#include "base/memory.h"
#include "base/util.h"
#include "compiler/graph/propagation.h"
#include "ir/parallel/collectives.h"
#include "ir/read.h"
#include "ir/verify.h"
#include "runtime/executable/mesh/parts.h"

/* A graph in the making, for one manual region. */
typedef struct {
  const stk_mesh_program *program;
  const stk_graph *whole;
  stk_graph *graph;
  int index;
} outline;

static void close_unless_free(stk_sharding *shardings, int count, stk_bytes flags) {
  for (int i = 0; i < count; i++) {
    size_t at = flags.size == 1 ? 0 : (size_t)i;
    if (at < flags.size && flags.data[at]) continue;
    for (int axis = 0; axis < shardings[i].rank; axis++) shardings[i].splits[axis].open = false;
  }
}

static bool is_constraint(const stk_node *node) {
  return node && node->op == STK_OP_RESHAPE && stk_node_int(node, STK_ATTR_SHARDING);
}

static const stk_value *source_of(const stk_value *value) {
  while (is_constraint(value->node)) value = value->node->operands[0];
  return value;
}

/* The one node that does anything, or NULL. */
static const stk_node *only_call(const stk_region *main) {
  const stk_node *call = NULL;
  for (int i = 0; i < main->nodes.count; i++) {
    const stk_node *node = main->nodes.items[i];
    if (node->op == STK_OP_CONSTANT || is_constraint(node)) continue;
    if (call || !stk_is_target(node, STK_MANUAL_TARGET)) return NULL;
    call = node;
  }
  return call;
}

/* Whether each device holds just this part of the value without any exchange. */
static bool lies_as(const stk_partitioning *p, const stk_value *value, stk_sharding wanted) {
  value = source_of(value);
  if (value->node && value->node->op == STK_OP_CONSTANT) return stk_sharding_parts(wanted) == 1;
  return stk_shardings_agree(
      value->node ? p->regions.items->results[value->index].manual : p->params[value->index],
      wanted, p->devices);
}

static bool is_one_region(const stk_region *main, const stk_partitioning *p) {
  const stk_node *call = only_call(main);
  if (!call || p->regions.count != 1) return false;
  for (int i = 0; i < call->operand_count; i++)
    if (!lies_as(p, call->operands[i], p->regions.items->operands[i].manual)) return false;
  for (int i = 0; i < main->results.count; i++)
    if (!lies_as(p, main->results.items[i], p->results[i])) return false;
  return true;
}

static stk_value *shard_of(stk_graph *graph, const stk_node *call, const stk_value *value) {
  value = source_of(value);
  if (!value->node) return graph->main->params.items[value->index];
  if (value->node->op != STK_OP_CONSTANT) return &call->results[value->index];
  stk_node *copy =
      stk_region_add_node(graph, graph->main, STK_OP_CONSTANT, NULL, 0, &value->shape, 1);
  copy->attrs = value->node->attrs;
  return copy->results;
}

/* A donor whose shard differs in size from its result's cannot be updated in place. */
static void copy_donors(const stk_graph *whole, stk_graph *graph) {
  if (!whole->result_donors) return;
  graph->result_donors = STK_NEW(&graph->arena, int, graph->main->results.count);
  for (int i = 0; i < graph->main->results.count; i++) {
    int donor = whole->result_donors[i];
    bool fits = donor >= 0 && stk_shape_bytes(graph->main->params.items[donor]->shape) ==
                                  stk_shape_bytes(graph->main->results.items[i]->shape);
    graph->result_donors[i] = fits ? donor : -1;
  }
}

/* Calls the body from a function with the program's parameters and results, as shards. */
static void wrap_body(const outline *o, stk_region *body) {
  stk_graph *graph = o->graph;
  const stk_region *main = o->whole->main;
  for (int i = 0; i < main->params.count; i++) {
    int64_t dims[STK_MAX_RANK];
    stk_region_add_param(
        graph, graph->main,
        stk_shard_shape(o->program->partitioning.params[i], main->params.items[i]->shape, dims));
  }
  stk_value **operands = STK_NEW(&graph->arena, stk_value *, body->params.count);
  const stk_node *original = only_call(main);
  for (int i = 0; i < body->params.count; i++)
    operands[i] = shard_of(graph, original, original->operands[i]);
  stk_shape *shapes = STK_NEW(&graph->arena, stk_shape, body->results.count);
  for (int i = 0; i < body->results.count; i++) shapes[i] = body->results.items[i]->shape;
  stk_node *call = stk_region_add_node(graph, graph->main, STK_OP_CALL, operands,
                                       body->params.count, shapes, body->results.count);
  STK_PUSH(&graph->arena, call->regions, body);
  for (int i = 0; i < main->results.count; i++)
    stk_region_add_result(graph, graph->main, shard_of(graph, call, main->results.items[i]));
  copy_donors(o->whole, graph);
}

static stk_status fill_outline(void *context) {
  const outline *o = context;
  stk_region *body = o->program->partitioning.regions.items[o->index].body;
  o->graph->name = stk_arena_format(&o->graph->arena, "%s.region%d", o->whole->name, o->index);
  if (o->program->is_one_region)
    wrap_body(o, body);
  else
    o->graph->main = body;
  return STK_OK;
}

/* A queue deals its elements out to replicas, which a mesh's devices are not. */
static stk_status refuse_queues(const stk_region *region) {
  for (int n = 0; n < region->nodes.count; n++) {
    const stk_node *node = region->nodes.items[n];
    for (int r = 0; r < node->regions.count; r++) STK_TRY(refuse_queues(node->regions.items[r]));
    if (stk_is_target(node, "stoker.infeed") || stk_is_target(node, "stoker.outfeed"))
      return stk_node_blame(
          node, stk_fail(STK_UNIMPLEMENTED, "a queue cannot be used inside shard_map or pmap"));
  }
  return STK_OK;
}

static stk_status refuse_replicas(const stk_region *region) {
  stk_replication replication;
  STK_TRY(stk_find_replication(region, &replication));
  if (!replication.replicas && !replication.processes) return STK_OK;
  return stk_fail(STK_UNIMPLEMENTED, "a program cannot have both replicas and several devices");
}

static stk_status outline_region(const stk_mesh_program *self, const stk_graph *whole, int index,
                                 stk_graph **out) {
  STK_TRY(stk_graph_create(out));
  STK_TRY(stk_arena_try(&(*out)->arena, fill_outline, &(outline){self, whole, *out, index}));
  STK_TRY(stk_verify(*out));
  STK_TRY(refuse_queues((*out)->main));
  return refuse_replicas((*out)->main);
}

static stk_compile_options options_for(const stk_config *config, int64_t tiles) {
  return (stk_compile_options){.config = config,
                               .tiles = stk_option_int(config, STK_OPTION_TILES) ? 0 : (int)tiles};
}

/* The devices share a region's program, so it is cut for the one with the fewest tiles. */
static stk_status compile_regions(stk_mesh_program *self, const stk_graph *whole,
                                  const stk_config *config) {
  int64_t tiles = INT32_MAX;
  for (int i = 0; i < self->partitioning.devices; i++)
    tiles = stk_min(tiles, stk_pool_tiles(stk_device_pool(self->devices[i])));
  self->regions = stk_calloc((size_t)self->partitioning.regions.count + 1, sizeof(void *));
  if (!self->regions) return stk_out_of_memory();
  for (int i = 0; i < self->partitioning.regions.count; i++) {
    stk_graph *graph = NULL;
    stk_status status = outline_region(self, whole, i, &graph);
    if (status) {
      stk_graph_destroy(graph);
      return status;
    }
    STK_TRY(stk_executable_compile_graph(self->devices[0], graph, (stk_bytes){0},
                                         options_for(config, tiles), &self->regions[i]));
  }
  return STK_OK;
}

static stk_status partition(stk_mesh_program *self, const stk_graph *graph,
                            const stk_mesh_options *options) {
  stk_partitioning *p = &self->partitioning;
  STK_TRY(refuse_replicas(graph->main));
  close_unless_free(p->params, graph->main->params.count, options->free_params);
  close_unless_free(p->results, graph->main->results.count, options->free_results);
  STK_TRY(stk_propagate_shardings(graph, p));
  self->is_one_region = is_one_region(graph->main, p);
  return compile_regions(self, graph, options->config);
}

static stk_status build(stk_mesh_program *self, stk_bytes bytecode,
                        const stk_mesh_options *options) {
  stk_pool *pool = NULL;
  stk_graph *graph = NULL;
  STK_TRY(stk_joint_pool(options->devices, options->device_count, &pool));
  STK_TRY(stk_read_partitioned(bytecode, options->device_count, &graph, &self->partitioning));
  for (int i = 0; i < options->device_count; i++) self->devices[i] = options->devices[i];
  stk_status status = partition(self, graph, options);
  if (status) {
    stk_graph_destroy(graph);
    return status;
  }
  return stk_executable_compile_graph(self->devices[0], graph, bytecode,
                                      options_for(options->config, stk_pool_tiles(pool)),
                                      &self->whole);
}

stk_status stk_mesh_compile(stk_bytes bytecode, const stk_mesh_options *options,
                            stk_mesh_program **out) {
  *out = NULL;
  stk_mesh_program *self = stk_calloc(1, sizeof *self);
  if (!self) return stk_out_of_memory();
  stk_status status = build(self, bytecode, options);
  if (status)
    stk_mesh_destroy(self);
  else
    *out = self;
  return status;
}

void stk_mesh_destroy(stk_mesh_program *program) {
  if (!program) return;
  for (int i = 0; program->regions && program->regions[i]; i++)
    stk_executable_destroy(program->regions[i]);
  stk_free((void *)program->regions);
  stk_executable_destroy(program->whole);
  stk_free(program);
}

const stk_executable *stk_mesh_whole(const stk_mesh_program *program) { return program->whole; }

const stk_partitioning *stk_mesh_partitioning(const stk_mesh_program *program) {
  return &program->partitioning;
}

const stk_program *stk_mesh_region(const stk_mesh_program *program, int index) {
  return stk_executable_program(program->regions[index]);
}
