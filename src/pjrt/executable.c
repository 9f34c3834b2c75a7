/* Compiling and running. One object stands for both an executable and its loaded form. */
#include "runtime/executable.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "pjrt/plugin.h"

typedef struct {
  atomic_int references;
  atomic_bool deleted;
  stk_executable *executable;
  const stk_graph *graph;
  pjrt_device *device;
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
  stk_executable_destroy(self->executable);
  stk_arena_free(&self->arena);
  stk_free(self->analysis);
  stk_free(self);
}

static size_t result_count(const loaded *self) { return (size_t)self->graph->main->results.count; }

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
    stk_shape shape = self->graph->main->results.items[i]->shape;
    self->types[i] = stk_pjrt_type_of(shape.dtype);
    self->ranks[i] = (size_t)shape.rank;
    for (int axis = 0; axis < shape.rank; axis++)
      STK_PUSH(&self->arena, self->dims, shape.dims[axis]);
    self->memory_kinds[i] = PJRT_MEMORY_KIND;
    self->memory_kind_sizes[i] = strlen(PJRT_MEMORY_KIND);
  }
  return STK_OK;
}

static stk_status compile_with(void *client, stk_bytes bytecode, stk_config *config, loaded *self) {
  pjrt_compile_options options;
  STK_TRY(stk_pjrt_read_options(self->options, config, &options));
  if (options.replicas > 1 || options.partitions > 1)
    return stk_fail(STK_UNIMPLEMENTED, "a program must run on a single stoker device");
  STK_TRY(stk_pjrt_find_device(client, options.device_id, &self->device));
  STK_TRY(stk_executable_compile(&self->device->device, bytecode,
                                 (stk_compile_options){.config = config}, &self->executable));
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
static stk_status return_deleted_results(const loaded *self, stk_buffer **results) {
  stk_status status = STK_OK;
  for (size_t i = 0; !status && i < result_count(self); i++)
    status = stk_buffer_create(&self->device->device, self->graph->main->results.items[i]->shape,
                               NULL, &results[i]);
  for (size_t i = 0; status && i < result_count(self); i++) stk_buffer_destroy(results[i]);
  return status;
}

static stk_status execute(pjrt_execute_args *args) {
  loaded *self = args->self;
  if (atomic_load(&self->deleted))
    return stk_fail(STK_FAILED_PRECONDITION, "%s has been deleted", self->graph->name);
  if (args->device_count != 1 || (args->device && args->device != self->device))
    return stk_fail(STK_INVALID_ARGUMENT, "%s was compiled for %s alone", self->graph->name,
                    self->device->name);
  stk_host host = stk_interruptible_host();
  stk_call call = {
      .host = &host,
      .args = args->args[0],
      .arg_count = args->arg_count,
      .kept = {args->options->non_donatable_args, (int)args->options->non_donatable_count},
      .results = args->results[0],
  };
  stk_status status = stk_executable_run(self->executable, &call);
  stk_host_finish(&host);
  if (host.interrupted) {
    stk_status_free(status);
    status = return_deleted_results(self, call.results);
  }
  STK_TRY(status);
  if (args->events) args->events[0] = stk_pjrt_ready_event();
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
  return stk_pjrt_list(args, &((const loaded *)args->self)->device, 1);
}

static stk_status name(pjrt_list_args *args) {
  return stk_pjrt_text(args, ((const loaded *)args->self)->graph->name);
}

static stk_status one(pjrt_size_args *args) {
  args->answer = 1;
  return STK_OK;
}

/* Programs call the library's kernels: no machine code is generated. */
static stk_status code_size(pjrt_size_args *args) {
  args->answer = 0;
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
  args->device.temporary = stk_program_workspace_bytes(stk_executable_program(self->executable));
  for (int i = 0; i < entry->params.count; i++)
    args->device.arguments += stk_shape_bytes(entry->params.items[i]->shape);
  for (int i = 0; i < entry->results.count; i++) {
    int64_t bytes = stk_shape_bytes(entry->results.items[i]->shape);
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
                     *made = stk_pjrt_analyse(stk_executable_program(self->executable));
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
  PJRT_SET(api, PJRT_Executable_NumPartitions, one);
  PJRT_SET(api, PJRT_Executable_NumOutputs, output_count);
  PJRT_SET(api, PJRT_Executable_SizeOfGeneratedCodeInBytes, code_size);
  PJRT_SET(api, PJRT_Executable_OutputElementTypes, output_types);
  PJRT_SET(api, PJRT_Executable_OutputDimensions, output_dimensions);
  PJRT_SET(api, PJRT_Executable_OutputMemoryKinds, output_memory_kinds);
  PJRT_SET(api, PJRT_Executable_GetCostAnalysis, cost_analysis);
  PJRT_SET(api, PJRT_Executable_GetCompiledMemoryStats, compiled_memory);
}
