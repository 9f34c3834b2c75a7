/* Runs a region node by node, and holds each value from its node to its last use. */
#include <limits.h>

#include "base/memory.h"
#include "base/util.h"
#include "runtime/reference/evaluation.h"
#include "runtime/reference/reference.h"
#include "runtime/reference/scalar.h"

enum { WORK_PER_NODE = 32 };

typedef struct {
  const void *data;
  void *heap; /* owned; NULL if the value is borrowed or small */
  int64_t bytes;
  int last_use;  /* a node's position */
  bool borrowed; /* the memory is an argument's */
  bool writable; /* the memory may be overwritten after the last use */
  stk_scalar small;
} value_slot;

struct stk_scope {
  const stk_region *region;
  stk_evaluator *evaluator;
  value_slot *slots;     /* by value id */
  stk_scope **children;  /* for the regions of each node in turn */
  const void **operands; /* of the node being run */
  void **results;
  const void **args; /* lent to the caller */
  void **scalars;
};

static void find_lifetimes(const stk_region *region, value_slot *slots) {
  for (int i = 0; i < region->params.count; i++)
    slots[region->params.items[i]->id].bytes = stk_shape_bytes(region->params.items[i]->shape);
  for (int n = 0; n < region->nodes.count; n++) {
    const stk_node *node = region->nodes.items[n];
    for (int i = 0; i < node->operand_count; i++) slots[node->operands[i]->id].last_use = n;
    for (int i = 0; i < node->result_count; i++)
      slots[node->results[i].id] =
          (value_slot){.bytes = stk_shape_bytes(node->results[i].shape), .last_use = n};
  }
  for (int i = 0; i < region->results.count; i++)
    slots[region->results.items[i]->id].last_use = INT_MAX;
}

static stk_status lay_out_scope(void *context) {
  stk_scope *scope = context;
  const stk_region *region = scope->region;
  stk_arena *arena = &scope->evaluator->arena;
  int64_t children = 0, most_operands = 0, most_results = 0;
  for (int n = 0; n < region->nodes.count; n++) {
    const stk_node *node = region->nodes.items[n];
    children += node->regions.count;
    most_operands = stk_max(most_operands, node->operand_count);
    most_results = stk_max(most_results, node->result_count);
  }
  scope->slots = STK_NEW(arena, value_slot, region->value_count);
  scope->children = STK_NEW(arena, stk_scope *, children);
  scope->operands = STK_NEW(arena, const void *, most_operands);
  scope->results = STK_NEW(arena, void *, most_results);
  scope->args = STK_NEW(arena, const void *, region->params.count);
  scope->scalars = STK_NEW(arena, void *, region->results.count);
  for (int i = 0; i < region->results.count; i++) scope->scalars[i] = STK_NEW(arena, stk_scalar, 1);
  find_lifetimes(region, scope->slots);
  return STK_OK;
}

static stk_status create_scope(stk_evaluator *evaluator, const stk_region *region,
                               stk_scope **out) {
  stk_scope *scope = stk_arena_alloc(&evaluator->arena, 1, sizeof *scope);
  if (!scope) return stk_out_of_memory();
  *scope = (stk_scope){.region = region, .evaluator = evaluator};
  STK_TRY(stk_arena_try(&evaluator->arena, lay_out_scope, scope));
  *out = scope;
  return STK_OK;
}

stk_status stk_evaluation_scope(const stk_evaluation *eval, int region, stk_scope **out) {
  stk_scope **scope = &eval->scopes[region];
  if (!*scope) STK_TRY(create_scope(eval->evaluator, eval->node->regions.items[region], scope));
  *out = *scope;
  return STK_OK;
}

const void **stk_scope_args(stk_scope *scope) { return scope->args; }

void *const *stk_scope_scalars(stk_scope *scope) { return scope->scalars; }

/* NULL if memory ran out. */
static void *acquire(value_slot *slot) {
  void *memory = &slot->small;
  if (slot->bytes > (int64_t)sizeof slot->small)
    memory = slot->heap = stk_malloc_aligned((size_t)slot->bytes);
  slot->data = memory;
  slot->borrowed = false;
  slot->writable = slot->heap != NULL;
  return memory;
}

/* Hands a result the memory of an operand that is never used again, so that a loop which fills an
 * array does not copy it on every trip. NULL if there is none. */
static void *inherit(stk_scope *scope, int position, const stk_value *result) {
  const stk_node *node = result->node;
  bool any = node->op == STK_OP_CALL || node->op == STK_OP_WHILE;
  int candidates = any ? node->operand_count : node->op == STK_OP_DYNAMIC_UPDATE_SLICE;
  for (int i = 0; i < candidates; i++) {
    value_slot *donor = &scope->slots[node->operands[i]->id], *heir = &scope->slots[result->id];
    if (!donor->writable || donor->last_use != position ||
        !stk_shape_equal(node->operands[i]->shape, result->shape) ||
        (node->op == STK_OP_WHILE && i != result->index))
      continue;
    int uses = 0;
    for (int j = 0; j < node->operand_count; j++) uses += node->operands[j] == node->operands[i];
    if (uses > 1) continue;
    *heir = (value_slot){donor->data,    donor->heap,     heir->bytes,
                         heir->last_use, donor->borrowed, .writable = true};
    donor->heap = NULL;
    donor->writable = false;
    return (void *)heir->data;
  }
  return NULL;
}

static void release(value_slot *slot) {
  if (!slot->heap) return;
  stk_free(slot->heap);
  slot->heap = NULL;
}

static stk_status no_memory_for(const stk_value *value) {
  return stk_fail(STK_RESOURCE_EXHAUSTED, "out of memory for %s",
                  stk_shape_format(value->shape).text);
}

static stk_status run_node(stk_scope *scope, int position, stk_scope **children) {
  const stk_node *node = scope->region->nodes.items[position];
  int64_t work = WORK_PER_NODE;
  for (int i = 0; i < node->operand_count; i++)
    scope->operands[i] = scope->slots[node->operands[i]->id].data;
  for (int i = 0; i < node->result_count; i++) {
    value_slot *slot = &scope->slots[node->results[i].id];
    scope->results[i] = inherit(scope, position, &node->results[i]);
    if (!scope->results[i]) scope->results[i] = acquire(slot);
    if (!scope->results[i]) return stk_node_blame(node, no_memory_for(&node->results[i]));
    work += slot->bytes / 4;
  }
  stk_evaluation eval = {node, scope->operands, scope->results, scope->evaluator, children};
  STK_TRY(stk_evaluation_run(&eval));
  for (int i = 0; i < node->operand_count + node->result_count; i++) {
    const stk_value *value =
        i < node->operand_count ? node->operands[i] : &node->results[i - node->operand_count];
    if (scope->slots[value->id].last_use == position) release(&scope->slots[value->id]);
  }
  return stk_evaluation_progress(&eval, work);
}

/* A value that moves out of an argument is set aside first, as a result may overwrite it. */
static stk_status deliver(stk_scope *scope, void *const *results) {
  const stk_region *region = scope->region;
  for (int i = 0; i < region->results.count; i++) {
    const stk_value *value = region->results.items[i];
    value_slot *slot = &scope->slots[value->id];
    if (!slot->borrowed || slot->data == results[i]) continue;
    const void *source = slot->data;
    void *copy = acquire(slot);
    if (!copy) return no_memory_for(value);
    stk_copy_tensor(value->shape, copy, source);
  }
  for (int i = 0; i < region->results.count; i++) {
    const stk_value *value = region->results.items[i];
    stk_copy_tensor(value->shape, results[i], scope->slots[value->id].data);
  }
  for (int i = 0; i < region->results.count; i++)
    release(&scope->slots[region->results.items[i]->id]);
  return STK_OK;
}

/* Whether a result goes to this address, which only one argument has. */
static bool is_replaced(const stk_region *region, const void *const *args, void *const *results,
                        const void *address) {
  int readers = 0, writers = 0;
  for (int i = 0; i < region->results.count; i++) writers += results[i] == address;
  for (int i = 0; writers && i < region->params.count; i++) readers += args[i] == address;
  return readers == 1;
}

stk_status stk_scope_run(stk_scope *scope, const void *const *args, void *const *results) {
  const stk_region *region = scope->region;
  for (int i = 0; i < region->params.count; i++) {
    value_slot *slot = &scope->slots[region->params.items[i]->id];
    slot->data = args[i];
    slot->borrowed = true;
    slot->writable =
        slot->bytes > (int64_t)sizeof slot->small && is_replaced(region, args, results, args[i]);
  }
  stk_status status = STK_OK;
  stk_scope **children = scope->children;
  for (int n = 0; n < region->nodes.count && !status; n++) {
    status = run_node(scope, n, children);
    children += region->nodes.items[n]->regions.count;
  }
  if (!status) status = deliver(scope, results);
  if (status)
    for (int id = 0; id < region->value_count; id++) release(&scope->slots[id]);
  return status;
}

stk_status stk_evaluate_region(const stk_region *region, const void *const *args,
                               void *const *results, stk_host *host) {
  stk_evaluator evaluator = {.host = host};
  stk_scope *scope = NULL;
  stk_status status = create_scope(&evaluator, region, &scope);
  if (!status) status = stk_scope_run(scope, args, results);
  stk_arena_free(&evaluator.arena);
  return status;
}

stk_status stk_evaluate_node(const stk_node *node, const void *const *operands,
                             void *const *results, stk_host *host) {
  stk_evaluator evaluator = {.host = host};
  stk_evaluation eval = {node, operands, results, &evaluator, NULL};
  if (node->regions.count) {
    eval.scopes =
        stk_arena_alloc(&evaluator.arena, (size_t)node->regions.count, sizeof(stk_scope *));
    if (!eval.scopes) return stk_out_of_memory();
  }
  stk_status status = stk_evaluation_run(&eval);
  stk_arena_free(&evaluator.arena);
  return status;
}
