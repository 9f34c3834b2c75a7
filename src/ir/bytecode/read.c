#include "ir/read.h"

#include <stdlib.h>

#include "ir/bytecode/sdy.h"
#include "ir/verify.h"

typedef struct stk_function {
  stk_bytes name;
  const stk_mlir_op *op;
  stk_region *region; /* NULL until it is first called */
  bool finished;
} function;

typedef struct {
  const stk_value *outer;
  stk_value *inner;
} import;

/* A region under translation. */
typedef struct stk_scope {
  stk_region *region;
  struct stk_scope *outer;    /* NULL in a function's body */
  struct stk_scope *siblings; /* the scopes of all the op's regions, this one among them */
  int sibling_count;
  stk_values *captures; /* the op's */
  STK_LIST(import) imports;
} scope;

/* What a value of the bytecode became. */
typedef struct stk_binding {
  const scope *home;
  stk_value *const *values;
  int count;
} binding;

static _Noreturn void malformed(stk_reader *reader, const char *problem) {
  stk_mlir_fail(&reader->mlir, stk_fail(STK_INVALID_ARGUMENT, "malformed program: %s", problem));
}

void stk_site_refuse(stk_op_site *site, stk_code code, const char *problem) {
  stk_mlir_fail(&site->reader->mlir, stk_fail(code, "%s", problem));
}

/* Tuples let a few bytes stand for many tensors. */
static void count_tensors(stk_reader *reader, int count) {
  reader->size += count;
  if (reader->size > STK_MAX_GRAPH_SIZE) malformed(reader, "it has too many values");
}

static const stk_flat_type *type_of(stk_reader *reader, const stk_mlir_value *value) {
  const stk_flat_type *type = stk_decode_type(&reader->mlir, value->type);
  count_tensors(reader, type->shapes.count);
  return type;
}

static void bind(stk_reader *reader, const scope *home, stk_mlir_value *value,
                 stk_value *const *values, int count) {
  binding bound = {
      home, stk_arena_copy(&reader->mlir.arena, values, (size_t)count, sizeof(stk_value *)), count};
  value->binding = stk_arena_copy(&reader->mlir.arena, &bound, 1, sizeof bound);
}

static stk_value *clone_constant(stk_graph *graph, stk_region *region, const stk_node *constant) {
  stk_node *clone =
      stk_region_add_node(graph, region, STK_OP_CONSTANT, NULL, 0, &constant->results[0].shape, 1);
  for (int i = 0; i < constant->attrs.count; i++)
    STK_PUSH(&graph->arena, clone->attrs, constant->attrs.items[i]);
  clone->location = constant->location;
  return clone->results;
}

/* What stands in `user` for a value of `home`, which is that scope or one around it. */
static stk_value *reach(stk_reader *reader, scope *user, const scope *home, stk_value *value) {
  if (user == home) return value;
  if (!user->outer) malformed(reader, "a function uses a value from outside");
  for (int i = 0; i < user->imports.count; i++)
    if (user->imports.items[i].outer == value) return user->imports.items[i].inner;
  stk_arena *scratch = &reader->mlir.arena;
  if (value->node && value->node->op == STK_OP_CONSTANT) {
    STK_PUSH(scratch, user->imports,
             (import){value, clone_constant(reader->graph, user->region, value->node)});
  } else {
    stk_value *captured = reach(reader, user->outer, home, value);
    STK_PUSH(scratch, *user->captures, captured);
    count_tensors(reader, user->sibling_count);
    for (scope *each = user->siblings; each < user->siblings + user->sibling_count; each++)
      STK_PUSH(scratch, each->imports,
               (import){value, stk_region_add_param(reader->graph, each->region, value->shape)});
  }
  return user->imports.items[user->imports.count - 1].inner;
}

static stk_values operands_of(stk_reader *reader, scope *user, const stk_mlir_op *op) {
  stk_values operands = {0};
  for (int i = 0; i < op->operand_count; i++) {
    const binding *bound = op->operands[i]->binding;
    if (!bound) malformed(reader, "a value is used before it is defined");
    count_tensors(reader, bound->count);
    for (int j = 0; j < bound->count; j++) {
      stk_value *operand = reach(reader, user, bound->home, bound->values[j]);
      STK_PUSH(&reader->mlir.arena, operands, operand);
    }
  }
  return operands;
}

stk_node *stk_site_add_node(stk_op_site *site, stk_opcode op, stk_values operands,
                            const stk_shape *result_shapes, int result_count) {
  stk_node *node = stk_region_add_node(site->reader->graph, site->region, op, operands.items,
                                       operands.count, result_shapes, result_count);
  node->location =
      stk_decode_location(&site->reader->mlir, site->op->location, &site->reader->graph->arena);
  return node;
}

static bool op_is(const stk_mlir_op *op, const char *dialect, const char *name) {
  return stk_bytes_are(op->name->name, name) && stk_bytes_are(op->name->dialect, dialect);
}

static bool is_constraint(const stk_mlir_op *op) {
  return op_is(op, "sdy", "sharding_constraint") || op_is(op, "sdy", "reshard");
}

/* On one device these hand on their operands. Their types are not VHLO's, and are not read. */
static bool is_identity(const stk_mlir_op *op) {
  return op_is(op, "builtin", "unrealized_conversion_cast") || is_constraint(op) ||
         op_is(op, "sdy", "propagation_barrier");
}

/* Returns false if the op has no special meaning on several devices. */
static bool translate_sharded(stk_op_site *site) {
  const stk_mlir_op *op = site->op;
  if (is_constraint(op))
    stk_sdy_constraint(site);
  else if (op_is(op, "sdy", "manual_computation"))
    stk_sdy_manual_computation(site);
  else
    return false;
  if (site->results.count != op->result_count) malformed(site->reader, "a wrong number of results");
  for (int i = 0; i < op->result_count; i++)
    bind(site->reader, site->scope, &op->results[i], &site->results.items[i], 1);
  return true;
}

static void translate_op(stk_reader *reader, scope *home, const stk_mlir_op *op) {
  stk_op_site site = {.reader = reader, .scope = home, .region = home->region, .op = op};
  site.operands = operands_of(reader, home, op);
  if (reader->partitioning && translate_sharded(&site)) return;
  if (is_identity(op) && op->result_count == 1) {
    bind(reader, home, op->results, site.operands.items, site.operands.count);
    return;
  }
  if (!stk_vhlo_op_of(op)) stk_site_refuse(&site, STK_UNIMPLEMENTED, "this op is not supported");
  for (int i = 0; i < op->result_count; i++) {
    const stk_flat_type *type = type_of(reader, &op->results[i]);
    for (int j = 0; j < type->shapes.count; j++)
      STK_PUSH(&reader->mlir.arena, site.result_shapes, type->shapes.items[j]);
  }
  stk_vhlo_translate(&site);
  if (site.results.count != site.result_shapes.count)
    malformed(reader, "a wrong number of results");
  for (int i = 0; i < site.results.count; i++)
    if (!stk_shape_equal(site.results.items[i]->shape, site.result_shapes.items[i]))
      malformed(reader, "a result has the wrong type");
  for (int i = 0, first = 0; i < op->result_count; i++) {
    int count = stk_decode_type(&reader->mlir, op->results[i].type)->shapes.count;
    bind(reader, home, &op->results[i], count ? site.results.items + first : NULL, count);
    first += count;
  }
}

static void add_params(stk_reader *reader, const scope *home, const stk_mlir_region *source) {
  for (int i = 0; i < source->arg_count; i++) {
    const stk_flat_type *type = type_of(reader, &source->args[i]);
    stk_value **params = STK_NEW(&reader->mlir.arena, stk_value *, type->shapes.count);
    for (int j = 0; j < type->shapes.count; j++)
      params[j] = stk_region_add_param(reader->graph, home->region, type->shapes.items[j]);
    bind(reader, home, &source->args[i], params, type->shapes.count);
  }
}

static bool is_return(const stk_mlir_op *op) {
  return op_is(op, "vhlo", "return_v1") || op_is(op, "sdy", "return");
}

static void translate_body(stk_reader *reader, scope *home, const stk_mlir_region *source) {
  if (++reader->depth > STK_MAX_NESTING) stk_mlir_fail(&reader->mlir, stk_nesting_failure());
  if (!source->op_count || !is_return(&source->ops[source->op_count - 1]))
    malformed(reader, "a region does not end in a return");
  const stk_mlir_op *last = &source->ops[source->op_count - 1];
  const stk_mlir_op_name *outer_name = reader->op_name;
  const char *outer_location = reader->location;
  for (const stk_mlir_op *op = source->ops; op < last; op++) {
    const char *location = stk_decode_location(&reader->mlir, op->location, &reader->graph->arena);
    reader->op_name = op->name;
    reader->location = location ? location : outer_location;
    translate_op(reader, home, op);
  }
  reader->op_name = outer_name;
  reader->location = outer_location;
  stk_values results = operands_of(reader, home, last);
  for (int i = 0; i < results.count; i++)
    stk_region_add_result(reader->graph, home->region, results.items[i]);
  reader->depth--;
}

stk_region **stk_site_regions(stk_op_site *site, stk_values *captures) {
  stk_reader *reader = site->reader;
  int count = site->op->region_count;
  scope *scopes = STK_NEW(&reader->mlir.arena, scope, count);
  stk_region **regions = STK_NEW(&reader->mlir.arena, stk_region *, count);
  for (int i = 0; i < count; i++) {
    regions[i] = stk_region_new(reader->graph);
    scopes[i] = (scope){regions[i], site->scope, scopes, count, captures, {0}};
    add_params(reader, &scopes[i], &site->op->regions[i]);
  }
  for (int i = 0; i < count; i++) translate_body(reader, &scopes[i], &site->op->regions[i]);
  return regions;
}

stk_region *stk_site_closed_region(stk_op_site *site, const stk_shape *shapes) {
  stk_reader *reader = site->reader;
  const stk_mlir_region *source = site->op->regions;
  if (site->op->region_count != 1 || source->arg_count != site->operands.count)
    malformed(reader, "a region does not take its op's operands");
  scope *body = STK_NEW(&reader->mlir.arena, scope, 1);
  body->region = stk_region_new(reader->graph);
  for (int i = 0; i < source->arg_count; i++) {
    stk_value *param = stk_region_add_param(reader->graph, body->region, shapes[i]);
    bind(reader, body, &source->args[i], &param, 1);
  }
  translate_body(reader, body, source);
  return body->region;
}

static int compare_names(const void *left, const void *right) {
  stk_bytes a = ((const function *)left)->name;
  stk_bytes b = ((const function *)right)->name;
  if (a.size != b.size) return a.size < b.size ? -1 : 1;
  return memcmp(a.data, b.data, a.size);
}

static function *find_function(stk_reader *reader, stk_bytes name) {
  function key = {.name = name};
  function *found = reader->functions.count
                        ? bsearch(&key, reader->functions.items, (size_t)reader->functions.count,
                                  sizeof key, compare_names)
                        : NULL;
  if (!found)
    stk_mlir_fail(&reader->mlir, stk_fail(STK_INVALID_ARGUMENT, "the program has no function %.*s",
                                          STK_MLIR_TEXT(name)));
  return found;
}

static void translate_function(stk_reader *reader, function *callee, stk_region *region) {
  if (callee->op->region_count != 1) malformed(reader, "a function has no body");
  scope *body = STK_NEW(&reader->mlir.arena, scope, 1);
  body->region = callee->region = region;
  add_params(reader, body, callee->op->regions);
  translate_body(reader, body, callee->op->regions);
  callee->finished = true;
}

stk_region *stk_site_callee(stk_op_site *site, uint64_t name) {
  stk_reader *reader = site->reader;
  function *callee = find_function(reader, stk_decode_string(&reader->mlir, name));
  if (!callee->region) translate_function(reader, callee, stk_region_new(reader->graph));
  if (!callee->finished) stk_site_refuse(site, STK_UNIMPLEMENTED, "recursion is not supported");
  return callee->region;
}

static void index_functions(stk_reader *reader, const stk_mlir_region *module) {
  stk_mlir *mlir = &reader->mlir;
  for (const stk_mlir_op *op = module->ops; op < module->ops + module->op_count; op++) {
    if (op_is(op, "func", "func"))
      stk_mlir_fail(mlir,
                    stk_fail(STK_INVALID_ARGUMENT,
                             "the bytecode is not a portable artifact: its ops are not VHLO's"));
    if (!op_is(op, "vhlo", "func_v1")) continue;
    stk_bytes name = stk_decode_string(mlir, stk_vhlo_attr(mlir, op, "sym_name"));
    STK_PUSH(&mlir->arena, reader->functions, (function){.name = name, .op = op});
  }
  if (reader->functions.count)
    qsort(reader->functions.items, (size_t)reader->functions.count, sizeof(function),
          compare_names);
}

/* A module's properties start with its name, flagged as present or not. */
static void read_module_name(stk_reader *reader, const stk_mlir_op *module) {
  stk_mlir *mlir = &reader->mlir;
  uint64_t attr = stk_decode_entry(mlir, module->dictionary, "sym_name");
  if (module->properties.size) {
    stk_mlir_cursor cursor = stk_mlir_open(mlir, module->properties);
    uint64_t flagged = stk_mlir_varint(&cursor);
    if (flagged & 1) attr = flagged >> 1;
  }
  if (attr == STK_MLIR_ABSENT) return;
  stk_bytes name = stk_decode_string(mlir, attr);
  reader->graph->name = stk_arena_format(&reader->graph->arena, "%.*s", STK_MLIR_TEXT(name));
}

/* A result of the same shape is the likeliest to be the parameter's next value. */
static void donate_to_any_result(stk_graph *graph, int param) {
  stk_shape given = graph->main->params.items[param]->shape;
  int chosen = -1;
  for (int i = 0; i < graph->main->results.count; i++) {
    stk_shape wanted = graph->main->results.items[i]->shape;
    if (graph->result_donors[i] >= 0 || stk_shape_bytes(wanted) != stk_shape_bytes(given) ||
        stk_dtype_size(wanted.dtype) != stk_dtype_size(given.dtype))
      continue;
    bool same = stk_shape_equal(wanted, given);
    if (same || chosen < 0) chosen = i;
    if (same) break;
  }
  if (chosen >= 0) graph->result_donors[chosen] = param;
}

static void read_donations(stk_reader *reader, const stk_mlir_op *entry) {
  stk_mlir *mlir = &reader->mlir;
  stk_graph *graph = reader->graph;
  stk_ints params = stk_decode_array(mlir, stk_vhlo_attr(mlir, entry, "arg_attrs"));
  if (params.count != graph->main->params.count) return; /* no attributes, or tuples */
  int result_count = graph->main->results.count;
  graph->result_donors = STK_NEW(&graph->arena, int, result_count);
  for (int i = 0; i < result_count; i++) graph->result_donors[i] = -1;
  STK_LIST(int) unpaired = {0};
  for (int i = 0; i < params.count; i++) {
    uint64_t alias = stk_decode_entry(mlir, (uint64_t)params.items[i], "tf.aliasing_output");
    uint64_t donor = stk_decode_entry(mlir, (uint64_t)params.items[i], "jax.buffer_donor");
    if (alias != STK_MLIR_ABSENT) {
      int64_t result = stk_decode_int(mlir, alias);
      if (result < 0 || result >= result_count || graph->result_donors[result] >= 0)
        malformed(reader, "a parameter is donated to a result that is missing or taken");
      graph->result_donors[result] = i;
    } else if (donor != STK_MLIR_ABSENT && stk_decode_int(mlir, donor)) {
      STK_PUSH(&mlir->arena, unpaired, i);
    }
  }
  for (int i = 0; i < unpaired.count; i++) donate_to_any_result(graph, unpaired.items[i]);
  for (int i = 0; i < result_count; i++)
    if (graph->result_donors[i] >= 0) return;
  graph->result_donors = NULL;
}

static void translate_module(stk_reader *reader) {
  stk_mlir_parse(&reader->mlir);
  const stk_mlir_op *module = reader->mlir.top.ops;
  if (reader->mlir.top.op_count != 1 || !op_is(module, "builtin", "module") ||
      module->region_count != 1 || !module->regions->op_count)
    malformed(reader, "it is not one module with a function");
  read_module_name(reader, module);
  index_functions(reader, module->regions);
  function *entry = find_function(reader, (stk_bytes){(const unsigned char *)"main", 4});
  translate_function(reader, entry, reader->graph->main);
  read_donations(reader, entry->op);
  if (reader->partitioning) stk_sdy_read_signature(reader, entry->op);
}

/* Running out of either arena leaves by the same jump as any other failure. */
static stk_status try_to_translate(stk_reader *reader) {
  stk_mlir *mlir = &reader->mlir;
  mlir->failure = stk_out_of_memory();
  mlir->arena.on_exhaustion = reader->graph->arena.on_exhaustion = &mlir->on_failure;
  if (setjmp(reader->mlir.on_failure)) return reader->mlir.failure;
  translate_module(reader);
  return STK_OK;
}

static stk_status blame_op(const stk_reader *reader, stk_status status) {
  const stk_mlir_op_name *op = reader->op_name;
  if (!op) return status;
  return stk_annotate(status, "%.*s.%.*s%s%s", STK_MLIR_TEXT(op->dialect), STK_MLIR_TEXT(op->name),
                      reader->location ? " at " : "", reader->location ? reader->location : "");
}

static stk_status read_program(stk_bytes bytecode, stk_partitioning *partitioning,
                               stk_graph **out) {
  *out = NULL;
  if (!bytecode.size) return stk_fail(STK_INVALID_ARGUMENT, "the program is empty");
  stk_reader reader = {.mlir.file = bytecode, .partitioning = partitioning};
  STK_TRY(stk_graph_create(&reader.graph));
  stk_status status = try_to_translate(&reader);
  reader.graph->arena.on_exhaustion = NULL;
  status = status ? blame_op(&reader, status) : stk_verify(reader.graph);
  stk_arena_free(&reader.mlir.arena);
  if (status)
    stk_graph_destroy(reader.graph);
  else
    *out = reader.graph;
  return status;
}

stk_status stk_read_stablehlo(stk_bytes bytecode, stk_graph **out) {
  return read_program(bytecode, NULL, out);
}

stk_status stk_read_partitioned(stk_bytes bytecode, int devices, stk_graph **out,
                                stk_partitioning *partitioning) {
  *out = NULL;
  *partitioning = (stk_partitioning){.devices = devices};
  if (devices < 1 || devices > STK_MAX_MESH_DEVICES)
    return stk_fail(STK_INVALID_ARGUMENT, "a program runs on 1 to %d devices",
                    STK_MAX_MESH_DEVICES);
  return read_program(bytecode, partitioning, out);
}
