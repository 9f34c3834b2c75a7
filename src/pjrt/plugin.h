/* What the files of the plugin share. */
#ifndef STK_PJRT_PLUGIN_H
#define STK_PJRT_PLUGIN_H

#include "compiler/compile.h"
#include "pjrt/abi.h"
#include "runtime/executable/mesh/mesh.h"

/* Stands for a device, for its description and for its one memory. */
typedef struct pjrt_device {
  stk_device device;        /* first, so that a pointer to either is a pointer to both */
  struct pjrt_device *self; /* a list of one */
  char name[32];
} pjrt_device;

#define PJRT_MEMORY_KIND "device"

STK_API const pjrt_api *GetPjrtApi(void);

/* Each file enters its functions in the table. */
#define PJRT_SET(api, slot, function) ((api)->functions[slot] = (pjrt_function)(function))
void stk_pjrt_add_events(pjrt_api *api);
void stk_pjrt_add_profiler(pjrt_api *api); /* after the functions for errors */
void stk_pjrt_add_client(pjrt_api *api);
void stk_pjrt_add_buffers(pjrt_api *api);
void stk_pjrt_add_executables(pjrt_api *api);

static inline stk_status stk_pjrt_list(pjrt_list_args *args, const void *items, size_t count) {
  args->items = items;
  args->count = count;
  return STK_OK;
}

static inline stk_status stk_pjrt_text(pjrt_list_args *args, const char *text) {
  return stk_pjrt_list(args, text, strlen(text));
}

/* For a call that leaves us nothing to do. */
stk_status stk_pjrt_succeed(void *args);

stk_status stk_pjrt_unimplemented(void *args);

/* The event of work that is already done. */
void *stk_pjrt_ready_event(void);

/* An event that is ready once it is passed to stk_pjrt_finish_event. It is freed when it has been
 * both finished and destroyed. NULL if memory ran out. */
void *stk_pjrt_pending_event(void);
void stk_pjrt_finish_event(void *handle);
void stk_pjrt_destroy_event(void *handle);

stk_status stk_pjrt_find_device(void *client_handle, int64_t id, pjrt_device **out);

/* PJRT's number for an element type. */
int stk_pjrt_type_of(stk_dtype dtype);

typedef struct {
  int64_t replicas, partitions;
  int64_t device_ids[STK_MAX_MESH_DEVICES]; /* by partition */
  stk_bytes free_params, free_results;      /* as in stk_mesh_options */
} pjrt_compile_options;

/* Reads XLA's serialised CompileOptionsProto, and sets its compiler_options in `config`. */
stk_status stk_pjrt_read_options(stk_bytes proto, stk_config *config, pjrt_compile_options *out);

/* A program's cost and text, for stk_free to release; NULL if memory ran out. `mesh` may be NULL.
 */
enum { PJRT_ANALYSIS_PROPERTIES = 2 };
pjrt_named_value *stk_pjrt_analyse(const stk_program *program, const stk_mesh_program *mesh);

/* Answers a request for the optimised program, or for its size if there is no room for code. */
stk_status stk_pjrt_describe_shardings(const stk_partitioning *partitioning, const stk_region *main,
                                       pjrt_program *program);

#endif
