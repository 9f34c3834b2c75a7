#include "runtime/calls/custom_ops.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "runtime/host/float_mode.h"
#include "runtime/host/invocation.h"

typedef struct loaded_op {
  struct loaded_op *next;
  void *handle;
  uint64_t library;
  char name[STK_OP_NAME_BYTES];
  stk_op_kernel *kernel;
  stk_op_describer *describe;
} loaded_op;

/* The list only grows, at its head, so readers need no lock. */
static loaded_op *_Atomic loaded_ops;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static const loaded_op *find(uint64_t library, const char *name) {
  const loaded_op *op = atomic_load(&loaded_ops);
  while (op && (op->library != library || strcmp(op->name, name) != 0)) op = op->next;
  return op;
}

static stk_status hash_file(const char *path, uint64_t *out) {
  FILE *file = fopen(path, "rbe");
  if (!file) return stk_fail_errno(errno, "opening it");
  *out = STK_FNV_START;
  for (int byte = 0; (byte = getc_unlocked(file)) != EOF;) *out = stk_fnv_add(*out, (uint64_t)byte);
  stk_status status = ferror(file) ? stk_fail_errno(errno, "reading it") : STK_OK;
  fclose(file);
  return status;
}

static void *find_symbol(void *handle, const char *name, const char *suffix) {
  char symbol[2 * STK_OP_NAME_BYTES];
  snprintf(symbol, sizeof symbol, "%s%s", name, suffix);
  return dlsym(handle, symbol);
}

/* Does nothing if the library lacks the kernel. */
static stk_status add_op(void *handle, uint64_t library, const char *name, const char *suffix) {
  loaded_op op = {atomic_load(&loaded_ops), handle, library, .kernel = NULL};
  snprintf(op.name, sizeof op.name, "%s%s", name, suffix);
  op.kernel = find_symbol(handle, op.name, "");
  op.describe = find_symbol(handle, op.name, "_metadata");
  /* A copy of a library at another path is listed too, so that a change to it is noticed. */
  for (const loaded_op *old = op.next; old; old = old->next)
    if (old->handle == handle && strcmp(old->name, op.name) == 0) return STK_OK;
  if (!op.kernel) return STK_OK;
  loaded_op *kept = stk_malloc(sizeof *kept);
  if (!kept) return stk_out_of_memory();
  *kept = op;
  atomic_store(&loaded_ops, kept);
  return STK_OK;
}

static stk_status check_library(void *handle, uint64_t library, const char *name) {
  /* The loader hands out the old code for as long as a path stays loaded. */
  for (const loaded_op *op = atomic_load(&loaded_ops); op; op = op->next)
    if (op->handle == handle && op->library != library)
      return stk_fail(STK_FAILED_PRECONDITION,
                      "it has changed since this process loaded it: restart, or use a new path");
  const int32_t *level = dlsym(handle, "custom_op_api_level");
  if (!level)
    return stk_fail(STK_INVALID_ARGUMENT,
                    "it does not export custom_op_api_level: add STK_CUSTOM_OP_LIBRARY to it");
  if (*level != STK_CUSTOM_OP_API_LEVEL)
    return stk_fail(STK_INVALID_ARGUMENT, "its custom_op_api_level is %" PRId32 ", but must be %d",
                    *level, STK_CUSTOM_OP_API_LEVEL);
  return dlsym(handle, name) ? STK_OK : stk_fail(STK_NOT_FOUND, "it does not export %s", name);
}

static stk_status load(const char *path, const char *name, uint64_t *library) {
  STK_TRY(hash_file(path, library));
  void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!handle) return stk_fail(STK_INVALID_ARGUMENT, "%s", dlerror());
  stk_status status = check_library(handle, *library, name);
  if (status) {
    dlclose(handle);
    return status;
  }
  STK_TRY(add_op(handle, *library, name, "_grad"));
  return add_op(handle, *library, name, "");
}

stk_status stk_custom_op_open(const char *path, const char *name, uint64_t *library) {
  if (!*name || strlen(name) + sizeof "_grad" > STK_OP_NAME_BYTES || strpbrk(name, " \n"))
    return stk_fail(STK_INVALID_ARGUMENT, "'%.200s' cannot be the name of a custom op", name);
  /* With a bare name the loader would search, and might find another file than the one hashed. */
  char *full_path = realpath(path, NULL);
  if (!full_path) return stk_fail_errno(errno, "the custom op library %s", path);
  pthread_mutex_lock(&loading);
  stk_status status = load(full_path, name, library);
  pthread_mutex_unlock(&loading);
  free(full_path);
  return stk_annotate(status, "the custom op library %s", path);
}

stk_status stk_custom_op_load(const char *library_path, const char *name) {
  uint64_t library = 0;
  return stk_custom_op_open(library_path, name, &library);
}

static stk_status not_loaded(const char *name) {
  return stk_fail(STK_NOT_FOUND,
                  "this process has not loaded the custom op %s from the library that the program "
                  "was made with",
                  name);
}

stk_status stk_custom_op_describe(uint64_t library, const char *name, uint32_t input_count,
                                  stk_op_metadata *out) {
  const loaded_op *op = find(library, name);
  if (!op) return not_loaded(name);
  *out = (stk_op_metadata){.num_inputs = input_count};
  for (int i = 0; i < STK_OP_MOST_TENSORS; i++) out->input_to_output_aliasing[i] = -1;
  if (op->describe) op->describe(out);
  return STK_OK;
}

/* ---- Calling ---- */

typedef struct {
  stk_op_tensor inputs[STK_OP_MOST_TENSORS], outputs[STK_OP_MOST_TENSORS];
  void *aligned_copies[STK_OP_MOST_TENSORS];
} arguments;

static stk_op_tensor tensor_of(stk_shape shape, const void *data) {
  return (stk_op_tensor){(void *)data, shape.dtype, shape.rank, shape.dims,
                         stk_shape_elements(shape)};
}

/* The compiler gives an aliased input its output's address; the reference evaluator does not. */
static stk_status place_input(const stk_invocation *in, const stk_custom_call *call, int i,
                              arguments *args) {
  stk_shape shape = in->node->operands[i]->shape;
  int output = call->aliases[i];
  void *data = output < 0 ? (void *)in->operands[i] : in->results[output];
  if (call->aligned[i] && (uintptr_t)data % STK_CACHE_LINE) {
    data = args->aligned_copies[i] = stk_malloc_aligned((size_t)stk_shape_bytes(shape));
    if (!data) return stk_out_of_memory();
  }
  stk_copy_tensor(shape, data, in->operands[i]);
  args->inputs[i] = tensor_of(shape, data);
  if (output >= 0) args->outputs[output].data = data;
  return STK_OK;
}

static stk_status run_kernel(const stk_invocation *in, const stk_custom_call *call,
                             arguments *args) {
  const stk_node *node = in->node;
  const loaded_op *op = find(call->library, call->name);
  if (!op) return not_loaded(call->name);
  for (int i = 0; i < node->result_count; i++)
    args->outputs[i] = tensor_of(in->node->results[i].shape, in->results[i]);
  for (int i = 0; i < node->operand_count; i++) STK_TRY(place_input(in, call, i, args));
  char message[STK_OP_MESSAGE_BYTES] = "it gave no cause";
  uint64_t mode = stk_float_mode();
  stk_set_float_mode(mode & ~(uint64_t)STK_FLUSH_BITS); /* the user's code keeps its subnormals */
  int code = op->kernel(&(stk_op_call){args->inputs, args->outputs, node->operand_count,
                                       node->result_count, call->attributes,
                                       call->forward_input_count, call->gradient_of, message});
  stk_set_float_mode(mode);
  if (code)
    return stk_fail(STK_INTERNAL, "the custom op %s failed: %.*s", call->name, (int)sizeof message,
                    message);
  for (int i = 0; i < node->result_count; i++)
    stk_copy_tensor(in->node->results[i].shape, in->results[i], args->outputs[i].data);
  return STK_OK;
}

stk_status stk_serve_custom_op(const stk_invocation *in) {
  stk_custom_call call;
  if (!stk_custom_call_read(in->node, &call)) return stk_check_custom_op(in->node);
  arguments args = {0};
  stk_status status = run_kernel(in, &call, &args);
  for (int i = 0; i < in->node->operand_count; i++) stk_free(args.aligned_copies[i]);
  return status;
}
