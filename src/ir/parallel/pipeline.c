/* Reading and checking a pipeline's description. */
#include "ir/parallel/pipeline.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "ir/parallel/collectives.h"
#include "ir/rules/rules.h"
#include "ir/targets.h"

enum { VERSION = 1, MOST_TASKS = 1024 };

typedef struct {
  stk_arena *arena;
  const stk_node *node;
  const char *text;
  stk_pipeline *pipeline;
  bool *written; /* for each of the node's results */
} reader;

bool stk_is_pipeline(const stk_node *node) {
  if (node->op != STK_OP_CUSTOM_CALL) return false;
  const char *name = (const char *)stk_node_bytes(node, STK_ATTR_CALL_TARGET_NAME).data;
  return strcmp(name, "stoker.pipeline") == 0;
}

static stk_status read_number(reader *r, const char *what, int low, int high, int *out) {
  char *end = NULL;
  long long number = strtoll(r->text, &end, 10);
  STK_REQUIRE(end != r->text && number >= low && number <= high, "%s must be from %d to %d", what,
              low, high);
  r->text = end;
  *out = (int)number;
  return STK_OK;
}

static stk_status expect_shape(stk_shape given, stk_shape wanted) {
  STK_REQUIRE(stk_shape_equal(given, wanted), "%s stands where %s belongs",
              stk_shape_format(given).text, stk_shape_format(wanted).text);
  return STK_OK;
}

static stk_status expect_row(const reader *r, stk_shape row, stk_shape whole) {
  STK_REQUIRE(whole.rank > 0 && whole.dims[0] == r->pipeline->micro_batches,
              "%s has no row for each micro-batch", stk_shape_format(whole).text);
  return expect_shape(row, (stk_shape){whole.dtype, whole.rank - 1, whole.dims + 1});
}

static stk_status read_port(reader *r, stk_port_kind first, stk_port_kind last, stk_port *out) {
  int kind = 0;
  STK_TRY(read_number(r, "a port's kind", (int)first, (int)last, &kind));
  out->kind = (stk_port_kind)kind;
  int count = kind < STK_PORT_PASSED ? r->node->operand_count : r->node->result_count;
  return read_number(r, "a port's index", 0, kind == STK_PORT_PASSED ? INT_MAX : count - 1,
                     &out->index);
}

static stk_status read_param(reader *r, stk_shape shape, stk_port *port) {
  STK_TRY(read_port(r, STK_PORT_OPERAND, STK_PORT_KEPT, port));
  switch (port->kind) {
    case STK_PORT_OPERAND: return expect_shape(shape, stk_rule_in(r->node, port->index));
    case STK_PORT_OPERAND_ROW: return expect_row(r, shape, stk_rule_in(r->node, port->index));
    case STK_PORT_KEPT: return expect_shape(shape, stk_rule_out(r->node, port->index));
    default:
      STK_REQUIRE(port->index < r->pipeline->rings.count, "a value is used before it is made");
      return expect_shape(shape, r->pipeline->rings.items[port->index].shape);
  }
}

static stk_status read_result(reader *r, int task, stk_shape shape, stk_port *port) {
  STK_TRY(read_port(r, STK_PORT_PASSED, STK_PORT_RESULT_ROW, port));
  if (port->kind == STK_PORT_PASSED) {
    STK_REQUIRE(port->index == r->pipeline->rings.count, "a value is misnumbered");
    STK_PUSH(r->arena, r->pipeline->rings, (stk_ring){.shape = shape, .writer = task});
    return STK_OK;
  }
  STK_REQUIRE(!r->written[port->index], "result %d is written twice", port->index);
  r->written[port->index] = true;
  stk_shape whole = stk_rule_out(r->node, port->index);
  return port->kind == STK_PORT_KEPT ? expect_shape(shape, whole) : expect_row(r, shape, whole);
}

static stk_status find_donors(const stk_pipeline_task *task) {
  int count = task->region->results.count;
  for (int i = 0; i < count; i++) task->donors[i] = -1;
  for (int p = 0; p < task->region->params.count; p++) {
    if (task->params[p].kind != STK_PORT_KEPT) continue;
    int i = 0;
    while (i < count && (task->results[i].kind != STK_PORT_KEPT ||
                         task->results[i].index != task->params[p].index))
      i++;
    STK_REQUIRE(i < count && task->donors[i] < 0, "only its writer may read a result, and once");
    task->donors[i] = p;
  }
  return STK_OK;
}

static stk_status read_task(reader *r, int index) {
  stk_pipeline_task *task = &r->pipeline->tasks[index];
  const stk_region *region = task->region = r->node->regions.items[index];
  stk_replication together;
  STK_TRY(stk_find_replication(region, &together));
  STK_REQUIRE(together.replicas <= 1 && together.processes <= 1,
              "with several replicas, a stage can use neither collectives nor queues");
  int backward = 0;
  STK_TRY(read_number(r, "its stage", 0, MOST_TASKS, &task->stage));
  STK_TRY(read_number(r, "its direction", 0, 1, &backward));
  STK_TRY(read_number(r, "its unit", 0, r->pipeline->units - 1, &task->unit));
  task->backward = backward;
  task->params = STK_NEW(r->arena, stk_port, region->params.count);
  task->results = STK_NEW(r->arena, stk_port, region->results.count);
  task->donors = STK_NEW(r->arena, int, region->results.count);
  for (int i = 0; i < region->params.count; i++)
    STK_TRY(read_param(r, region->params.items[i]->shape, &task->params[i]));
  for (int i = 0; i < region->results.count; i++)
    STK_TRY(read_result(r, index, region->results.items[i]->shape, &task->results[i]));
  return find_donors(task);
}

static stk_status read_header(reader *r) {
  stk_pipeline *p = r->pipeline;
  int version = 0, schedule = 0;
  STK_TRY(read_number(r, "the version", VERSION, VERSION, &version));
  STK_TRY(read_number(r, "the schedule", STK_GROUPED, STK_SEQUENTIAL, &schedule));
  p->schedule = (stk_pipeline_schedule)schedule;
  STK_TRY(read_number(r, "the number of micro-batches", 1, INT_MAX, &p->micro_batches));
  STK_TRY(read_number(r, "the number of units", 1, STK_MAX_UNITS, &p->units));
  p->starts = STK_NEW(r->arena, int, r->node->result_count);
  for (int i = 0; i < r->node->result_count; i++) {
    STK_TRY(read_number(r, "a result's start", -1, r->node->operand_count - 1, &p->starts[i]));
    if (p->starts[i] >= 0)
      STK_TRY(expect_shape(stk_rule_in(r->node, p->starts[i]), stk_rule_out(r->node, i)));
  }
  return STK_OK;
}

stk_status stk_read_pipeline(stk_arena *arena, const stk_node *node, stk_pipeline **out) {
  STK_REQUIRE(node->regions.count <= MOST_TASKS, "it has more than %d tasks", MOST_TASKS);
  stk_pipeline *p = *out = STK_NEW(arena, stk_pipeline, 1);
  p->task_count = node->regions.count;
  p->tasks = STK_NEW(arena, stk_pipeline_task, p->task_count);
  reader r = {arena, node, (const char *)stk_node_bytes(node, STK_ATTR_BACKEND_CONFIG).data, p,
              STK_NEW(arena, bool, node->result_count)};
  STK_TRY(read_header(&r));
  for (int t = 0; t < p->task_count; t++) STK_TRY(stk_annotate(read_task(&r, t), "task %d", t));
  STK_REQUIRE(!*r.text, "its description is too long");
  for (int i = 0; i < node->result_count; i++)
    STK_REQUIRE(r.written[i], "no task writes result %d", i);
  return stk_schedule_pipeline(arena, p);
}

static stk_status check(void *context) {
  reader *r = context;
  return stk_read_pipeline(r->arena, r->node, &r->pipeline);
}

stk_status stk_check_pipeline(const stk_node *node) {
  stk_arena arena = {0};
  stk_status status = stk_arena_try(&arena, check, &(reader){.arena = &arena, .node = node});
  stk_arena_free(&arena);
  return status;
}
