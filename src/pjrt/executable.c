/* Compiling and running. One object stands for both an executable and its loaded form. */
#include "runtime/executable/executable.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "ir/custom_call.h"
#include "pjrt/plugin.h"
#include "plan/plan.h"

typedef struct {
  atomic_int references;
  atomic_bool deleted;
  stk_mesh_program *mesh;           /* NULL on one device */
  const stk_executable *executable; /* the mesh's, if there is one */
  const stk_graph *graph;
  stk_device *devices[STK_MAX_MESH_DEVICES]; /* each is a pjrt_device */
  int device_count;
  stk_bytes options; /* as XLA serialised them */
  /* The results, in the forms that PJRT asks for. */
  stk_arena arena;
  int *types;
  STK_LIST(int64_t) dims;
  size_t *ranks;
  const char **memory_kinds;
  size_t *memory_kind_sizes;
  pjrt_named_value *_Atomic analysis; /* made when first asked for */
} loaded;

static void release(loaded *self) {
  if (!self || atomic_fetch_sub(&self->references, 1) > 1) return;
  if (self->mesh)
    stk_mesh_destroy(self->mesh);
  else
    stk_executable_destroy((stk_executable *)self->executable);
  stk_arena_free(&self->arena);
  stk_free(self->analysis);
  stk_free(self);
}

static size_t result_count(const loaded *self) { return (size_t)self->graph->main->results.count; }

static int region_count(const loaded *self) {
  return self->mesh ? stk_mesh_partitioning(self->mesh)->regions.count : 0;
}

/* These two give what one device holds. `dims` has room for any rank. */
static stk_shape param_shape(const loaded *self, int index, int64_t *dims) {
  stk_shape whole = self->graph->main->params.items[index]->shape;
  return self->mesh ? stk_shard_shape(stk_mesh_partitioning(self->mesh)->params[index], whole, dims)
                    : whole;
}

static stk_shape result_shape(const loaded *self, size_t index, int64_t *dims) {
  stk_shape whole = self->graph->main->results.items[index]->shape;
  return self->mesh
             ? stk_shard_shape(stk_mesh_partitioning(self->mesh)->results[index], whole, dims)
             : whole;
}

static stk_status describe_results(void *context) {
  loaded *self = context;
  self->graph = stk_program_graph(stk_executable_program(self->executable));
  self->options.data = stk_arena_copy(&self->arena, self->options.data, self->options.size, 1);
  size_t count = result_count(self);
  self->types = STK_NEW(&self->arena, int, count);
  self->ranks = STK_NEW(&self->arena, size_t, count);
  self->memory_kinds = STK_NEW(&self->arena, const char *, count);
  self->memory_kind_sizes = STK_NEW(&self->arena, size_t, count);
  for (size_t i = 0; i < count; i++) {
    int64_t dims[STK_MAX_RANK];
    stk_shape shape = result_shape(self, i, dims);
    self->types[i] = stk_pjrt_type_of(shape.dtype);
    self->ranks[i] = (size_t)shape.rank;
    for (int axis = 0; axis < shape.rank; axis++)
      STK_PUSH(&self->arena, self->dims, shape.dims[axis]);
    self->memory_kinds[i] = PJRT_MEMORY_KIND;
    self->memory_kind_sizes[i] = strlen(PJRT_MEMORY_KIND);
  }
  return STK_OK;
}

static stk_status find_devices(void *client, const pjrt_compile_options *options, loaded *self) {
  if (options->replicas > 1 || options->partitions > STK_MAX_MESH_DEVICES)
    return stk_fail(STK_UNIMPLEMENTED,
                    "a program must have one of XLA's replicas and up to %d partitions",
                    STK_MAX_MESH_DEVICES);
  self->device_count = options->partitions > 1 ? (int)options->partitions : 1;
  for (int i = 0; i < self->device_count; i++) {
    pjrt_device *device = NULL;
    STK_TRY(stk_pjrt_find_device(client, options->device_ids[i], &device));
    if (stk_ints_contain((stk_ints){options->device_ids, i}, options->device_ids[i]))
      return stk_fail(STK_INVALID_ARGUMENT, "%s is in the mesh twice", device->name);
    self->devices[i] = &device->device;
  }
  return STK_OK;
}

static stk_status compile_with(void *client, stk_bytes bytecode, stk_config *config, loaded *self) {
  pjrt_compile_options options;
  STK_TRY(stk_pjrt_read_options(self->options, config, &options));
  STK_TRY(find_devices(client, &options, self));
  if (self->device_count > 1) {
    stk_mesh_options mesh = {self->devices, self->device_count, options.free_params,
                             options.free_results, config};
    STK_TRY(stk_mesh_compile(bytecode, &mesh, &self->mesh));
    self->executable = stk_mesh_whole(self->mesh);
  } else {
    stk_executable *executable = NULL;
    STK_TRY(stk_executable_compile(self->devices[0], bytecode,
                                   (stk_compile_options){.config = config}, &executable));
    self->executable = executable;
  }
  return stk_arena_try(&self->arena, describe_results, self);
}

static stk_status load(void *client, stk_bytes bytecode, stk_bytes options, void **out) {
  loaded *self = stk_malloc(sizeof *self);
  if (!self) return stk_out_of_memory();
  *self = (loaded){.references = 1, .options = options};
  stk_config *config = NULL;
  stk_status status = stk_config_copy(stk_applied_config(), &config);
  if (!status) status = compile_with(client, bytecode, config, self);
  stk_config_destroy(config);
  if (status)
    release(self);
  else
    *out = self;
  return status;
}

static stk_status compile(pjrt_compile_args *args) {
  const pjrt_program *program = args->program;
  if (program->format_size != 4 || memcmp(program->format, "mlir", 4) != 0)
    return stk_fail(STK_UNIMPLEMENTED, "the stoker device compiles StableHLO, not '%.*s'",
                    (int)program->format_size, program->format);
  return load(args->self, (stk_bytes){program->code, program->code_size},
              (stk_bytes){args->options, args->options_size}, &args->executable);
}

#define SECTION_XLA_OPTIONS "xla_options"

static stk_status serialize(pjrt_serialize_args *args) {
  const loaded *self = args->self;
  for (int i = 0; i < region_count(self); i++)
    STK_TRY(stk_require_hashable(stk_program_graph(stk_mesh_region(self->mesh, i))->main));
  stk_bytes file;
  STK_TRY(stk_executable_serialize(self->executable,
                                   &(stk_section){SECTION_XLA_OPTIONS, self->options}, 1, &file));
  args->bytes = file.data;
  args->size = file.size;
  args->owner = (void *)file.data;
  args->release = stk_free;
  return STK_OK;
}

/* The key of JAX's cache covers compiler_options but not our configuration. So that a hit acts
 * as a miss would, the configuration is the one applied now, not the one in the file. */
static stk_status deserialize(pjrt_deserialize_args *args) {
  stk_bytes file = {args->bytes, args->size}, bytecode, options;
  STK_TRY(stk_saved_check(file));
  STK_TRY(stk_saved_find(file, STK_SECTION_PROGRAM, &bytecode));
  stk_status_free(stk_saved_find(file, SECTION_XLA_OPTIONS, &options));
  if (args->header.struct_size >= sizeof *args && args->options_size)
    options = (stk_bytes){args->options, args->options_size};
  return load(args->self, bytecode, options, &args->executable);
}

/* The interrupt's own exception is on its way to the caller, and a failure would take its place. */
static stk_status return_deleted_results(const loaded *self, stk_device_buffer **const *results) {
  stk_status status = STK_OK;
  int64_t dims[STK_MAX_RANK];
  for (int d = 0; d < self->device_count; d++)
    for (size_t i = 0; i < result_count(self); i++) {
      results[d][i] = NULL;
      if (!status)
        status =
            stk_buffer_create(self->devices[d], result_shape(self, i, dims), NULL, &results[d][i]);
    }
  for (int d = 0; status && d < self->device_count; d++)
    for (size_t i = 0; i < result_count(self); i++) stk_buffer_destroy(results[d][i]);
  return status;
}

static stk_status run(const loaded *self, const pjrt_execute_args *args, stk_host *host) {
  stk_ints kept = {args->options->non_donatable_args, (int)args->options->non_donatable_count};
  if (self->mesh)
    return stk_mesh_run(self->mesh,
                        &(stk_mesh_call){args->args, args->arg_count, kept, args->results, host});
  return stk_executable_run(self->executable, &(stk_call){.args = args->args[0],
                                                          .arg_count = args->arg_count,
                                                          .kept = kept,
                                                          .results = args->results[0],
                                                          .host = host});
}

static stk_status execute(pjrt_execute_args *args) {
  loaded *self = args->self;
  if (atomic_load(&self->deleted))
    return stk_fail(STK_FAILED_PRECONDITION, "%s has been deleted", self->graph->name);
  if (args->device_count != (size_t)self->device_count ||
      (args->device && args->device != self->devices[0]))
    return stk_fail(STK_INVALID_ARGUMENT, "%s was compiled for %s %s", self->graph->name,
                    ((const pjrt_device *)self->devices[0])->name,
                    self->mesh ? "and the rest of its mesh" : "alone");
  stk_host host = stk_interruptible_host();
  stk_status status = run(self, args, &host);
  stk_host_finish(&host);
  if (host.interrupted) {
    stk_status_free(status);
    status = return_deleted_results(self, args->results);
  }
  STK_TRY(status);
  for (int d = 0; args->events && d < self->device_count; d++)
    args->events[d] = stk_pjrt_ready_event();
  return STK_OK;
}

static stk_status destroy(pjrt_self_args *args) {
  release(args->self);
  return STK_OK;
}

static stk_status get_executable(pjrt_pointer_args *args) {
  loaded *self = args->self;
  atomic_fetch_add(&self->references, 1);
  args->answer = self;
  return STK_OK;
}

static stk_status mark_deleted(pjrt_self_args *args) {
  atomic_store(&((loaded *)args->self)->deleted, true);
  return STK_OK;
}

static stk_status is_deleted(pjrt_flag_args *args) {
  args->answer = atomic_load(&((loaded *)args->self)->deleted);
  return STK_OK;
}

static stk_status devices(pjrt_list_args *args) {
  const loaded *self = args->self;
  return stk_pjrt_list(args, self->devices, (size_t)self->device_count);
}

static stk_status partition_count(pjrt_size_args *args) {
  args->answer = (size_t)((const loaded *)args->self)->device_count;
  return STK_OK;
}

static stk_status optimized_program(pjrt_pointer_args *args) {
  const loaded *self = args->self;
  if (!self->mesh) return stk_fail(STK_UNIMPLEMENTED, "the program has no form in XLA's formats");
  return stk_pjrt_describe_shardings(stk_mesh_partitioning(self->mesh), self->graph->main,
                                     args->answer);
}

static stk_status name(pjrt_list_args *args) {
  return stk_pjrt_text(args, ((const loaded *)args->self)->graph->name);
}

static stk_status one(pjrt_size_args *args) {
  args->answer = 1;
  return STK_OK;
}

static size_t code_bytes(const loaded *self) {
  size_t bytes = stk_executable_program(self->executable)->code_bytes;
  for (int i = 0; i < region_count(self); i++) bytes += stk_mesh_region(self->mesh, i)->code_bytes;
  return bytes;
}

static stk_status code_size(pjrt_size_args *args) {
  args->answer = code_bytes(args->self);
  return STK_OK;
}

static stk_status output_count(pjrt_size_args *args) {
  args->answer = result_count(args->self);
  return STK_OK;
}

static stk_status output_types(pjrt_list_args *args) {
  const loaded *self = args->self;
  return stk_pjrt_list(args, self->types, result_count(self));
}

static stk_status per_output(pjrt_nested_list_args *args, const void *items, const size_t *sizes) {
  args->count = result_count(args->self);
  args->items = items;
  args->sizes = sizes;
  return STK_OK;
}

static stk_status output_dimensions(pjrt_nested_list_args *args) {
  const loaded *self = args->self;
  return per_output(args, self->dims.items, self->ranks);
}

static stk_status output_memory_kinds(pjrt_nested_list_args *args) {
  const loaded *self = args->self;
  return per_output(args, self->memory_kinds, self->memory_kind_sizes);
}

static stk_status compiled_memory(pjrt_compiled_memory_args *args) {
  const loaded *self = args->self;
  const stk_region *entry = self->graph->main;
  /* Later versions of the struct have more figures, which the caller does not clear. */
  memset(&args->device, 0, args->header.struct_size - offsetof(pjrt_compiled_memory_args, device));
  args->device.code = (int64_t)code_bytes(self);
  args->device.temporary = stk_program_workspace_bytes(stk_executable_program(self->executable));
  for (int i = 0; i < region_count(self); i++)
    args->device.temporary += stk_program_workspace_bytes(stk_mesh_region(self->mesh, i));
  int64_t dims[STK_MAX_RANK];
  for (int i = 0; i < entry->params.count; i++)
    args->device.arguments += stk_shape_bytes(param_shape(self, i, dims));
  for (int i = 0; i < entry->results.count; i++) {
    int64_t bytes = stk_shape_bytes(result_shape(self, (size_t)i, dims));
    args->device.outputs += bytes;
    if (self->graph->result_donors && self->graph->result_donors[i] >= 0)
      args->device.aliased += bytes;
  }
  return STK_OK;
}

static stk_status cost_analysis(pjrt_device_attributes_args *args) {
  loaded *self = args->self;
  if (!atomic_load(&self->analysis)) {
    pjrt_named_value *none = NULL,
                     *made = stk_pjrt_analyse(stk_executable_program(self->executable), self->mesh);
    if (!made) return stk_out_of_memory();
    if (!atomic_compare_exchange_strong(&self->analysis, &none, made)) stk_free(made);
  }
  args->attributes = atomic_load(&self->analysis);
  args->count = PJRT_ANALYSIS_PROPERTIES;
  return STK_OK;
}

void stk_pjrt_add_executables(pjrt_api *api) {
  PJRT_SET(api, PJRT_Client_Compile, compile);
  PJRT_SET(api, PJRT_Executable_Serialize, serialize);
  PJRT_SET(api, PJRT_Executable_DeserializeAndLoad, deserialize);
  PJRT_SET(api, PJRT_LoadedExecutable_Execute, execute);
  PJRT_SET(api, PJRT_LoadedExecutable_Destroy, destroy);
  PJRT_SET(api, PJRT_LoadedExecutable_GetExecutable, get_executable);
  PJRT_SET(api, PJRT_LoadedExecutable_AddressableDevices, devices);
  PJRT_SET(api, PJRT_LoadedExecutable_Delete, mark_deleted);
  PJRT_SET(api, PJRT_LoadedExecutable_IsDeleted, is_deleted);
  PJRT_SET(api, PJRT_Executable_Destroy, destroy);
  PJRT_SET(api, PJRT_Executable_Name, name);
  PJRT_SET(api, PJRT_Executable_NumReplicas, one);
  PJRT_SET(api, PJRT_Executable_NumPartitions, partition_count);
  PJRT_SET(api, PJRT_Executable_OptimizedProgram, optimized_program);
  PJRT_SET(api, PJRT_Executable_NumOutputs, output_count);
  PJRT_SET(api, PJRT_Executable_SizeOfGeneratedCodeInBytes, code_size);
  PJRT_SET(api, PJRT_Executable_OutputElementTypes, output_types);
  PJRT_SET(api, PJRT_Executable_OutputDimensions, output_dimensions);
  PJRT_SET(api, PJRT_Executable_OutputMemoryKinds, output_memory_kinds);
  PJRT_SET(api, PJRT_Executable_GetCostAnalysis, cost_analysis);
  PJRT_SET(api, PJRT_Executable_GetCompiledMemoryStats, compiled_memory);
}
