#include "compiler/graph/float_behaviour.h"

#include <math.h>

#include "compiler/passes.h"

typedef enum { OVERFLOW_TO_INFINITY, OVERFLOW_TO_NAN, OVERFLOW_CLIPS } half_overflow;

/* What all the traps of a graph share. */
typedef struct {
  STK_LIST(unsigned char) text;
  int count;
  STK_LIST(stk_node *) traps;
} fault_origins;

/* A value of the old region, in the new. Its elements' codes of faults follow it through
 * elementwise ops, and are checked where anything else takes it. So a fault that a select throws
 * away is none: library functions often compute every branch. */
typedef struct {
  stk_value *value;
  stk_value *codes; /* NULL if none awaits its check */
} rewritten;

typedef struct {
  stk_graph *graph;
  fault_origins *origins;
  bool traps[STK_FAULT_DIVISION + 1], stochastic;
  half_overflow overflow;
  /* The region that is being written: */
  stk_region *out;
  const stk_node *node;
  stk_value *seed; /* drawn once for each run of the region */
  uint32_t roundings;
} rewriter;

/* ---- Building. New nodes have the location of the one that they serve. ---- */

static stk_value *add(rewriter *r, stk_opcode op, stk_shape shape, stk_value *const *operands,
                      int count) {
  stk_node *node = stk_region_add_node(r->graph, r->out, op, operands, count, &shape, 1);
  node->location = r->node->location;
  return node->results;
}

static stk_shape as(stk_dtype dtype, const stk_value *like) {
  return (stk_shape){dtype, like->shape.rank, like->shape.dims};
}

static stk_value *unary(rewriter *r, stk_opcode op, stk_dtype dtype, stk_value *x) {
  return add(r, op, as(dtype, x), &x, 1);
}

static stk_value *binary(rewriter *r, stk_opcode op, stk_value *a, stk_value *b) {
  return add(r, op, a->shape, (stk_value *[]){a, b}, 2);
}

static stk_value *convert(rewriter *r, stk_dtype dtype, stk_value *x) {
  return x->shape.dtype == dtype ? x : unary(r, STK_OP_CONVERT, dtype, x);
}

static stk_value *compare(rewriter *r, stk_comparison direction, stk_value *a, stk_value *b) {
  stk_value *out = add(r, STK_OP_COMPARE, as(STK_BOOL, a), (stk_value *[]){a, b}, 2);
  stk_node_set_int(r->graph, out->node, STK_ATTR_COMPARISON_DIRECTION, direction);
  return out;
}

static stk_value *choose(rewriter *r, stk_value *condition, stk_value *a, stk_value *b) {
  return add(r, STK_OP_SELECT, a->shape, (stk_value *[]){condition, a, b}, 3);
}

/* For types of up to 32 bits. */
static stk_value *filled(rewriter *r, stk_shape shape, uint32_t bits) {
  stk_value *out = add(r, STK_OP_CONSTANT, shape, NULL, 0);
  stk_node_set_bytes(r->graph, out->node, STK_ATTR_VALUE, &bits, stk_dtype_size(shape.dtype));
  return out;
}

static stk_value *with_bits(rewriter *r, stk_opcode op, stk_value *x, uint32_t bits) {
  return binary(r, op, x, filled(r, x->shape, bits));
}

static stk_value *number_like(rewriter *r, const stk_value *like, float number) {
  return convert(r, like->shape.dtype, filled(r, as(STK_F32, like), stk_f32_bits(number)));
}

static stk_value *spread(rewriter *r, stk_value *scalar, const stk_value *like) {
  return add(r, STK_OP_BROADCAST_IN_DIM, as(scalar->shape.dtype, like), &scalar, 1);
}

/* The greatest element of an int32 tensor, or 0. */
static stk_value *greatest(rewriter *r, stk_value *x) {
  const stk_shape scalar = {.dtype = STK_I32};
  if (x->shape.rank == 0) return x;
  stk_value *out = add(r, STK_OP_REDUCE, scalar, (stk_value *[]){x, filled(r, scalar, 0)}, 2);
  int64_t axes[STK_MAX_RANK];
  for (int i = 0; i < x->shape.rank; i++) axes[i] = i;
  stk_node_set_ints(r->graph, out->node, STK_ATTR_DIMENSIONS, axes, x->shape.rank);
  rewriter body = {.graph = r->graph, .out = stk_region_new(r->graph), .node = r->node};
  stk_value *a = stk_region_add_param(r->graph, body.out, scalar);
  stk_value *b = stk_region_add_param(r->graph, body.out, scalar);
  stk_region_add_result(r->graph, body.out, binary(&body, STK_OP_MAXIMUM, a, b));
  STK_PUSH(&r->graph->arena, out->node->regions, body.out);
  return out;
}

static stk_node *call_target(rewriter *r, const char *target, stk_value *operand,
                             const stk_shape *result) {
  stk_node *node = stk_region_add_node(r->graph, r->out, STK_OP_CUSTOM_CALL, &operand,
                                       operand != NULL, result, result != NULL);
  node->location = r->node->location;
  stk_node_set_bytes(r->graph, node, STK_ATTR_CALL_TARGET_NAME, target, strlen(target));
  stk_node_set_int(r->graph, node, STK_ATTR_HAS_SIDE_EFFECT, 1);
  return node;
}

/* ---- Faults ---- */

static bool is_inexact(const stk_value *x) {
  stk_dtype_kind kind = stk_dtype_kind_of(x->shape.dtype);
  return kind == STK_KIND_FLOAT || kind == STK_KIND_COMPLEX;
}

static bool is_elementwise(const stk_node *node) {
  return stk_ops[node->op].traits & STK_ELEMENTWISE;
}

/* Whether the op can make a number that is not among its operands, signs and whole parts aside. */
static bool does_arithmetic(const stk_node *node) {
  switch (node->op) {
    case STK_OP_DOT_GENERAL:
    case STK_OP_CONVOLUTION:
    case STK_OP_REDUCE:
    case STK_OP_REDUCE_WINDOW:
    case STK_OP_SCATTER:
    case STK_OP_SELECT_AND_SCATTER: return true;
    case STK_OP_ABS:
    case STK_OP_CEIL:
    case STK_OP_CLAMP:
    case STK_OP_COMPLEX:
    case STK_OP_FLOOR:
    case STK_OP_IMAG:
    case STK_OP_MAXIMUM:
    case STK_OP_MINIMUM:
    case STK_OP_NEGATE:
    case STK_OP_REAL:
    case STK_OP_ROUND_NEAREST_AFZ:
    case STK_OP_ROUND_NEAREST_EVEN:
    case STK_OP_SELECT:
    case STK_OP_SIGN: return false;
    default: return is_elementwise(node);
  }
}

typedef stk_value *test_fn(rewriter *r, stk_value *x);

static stk_value *is_nan(rewriter *r, stk_value *x) { return compare(r, STK_NE, x, x); }

static stk_value *is_not_finite(rewriter *r, stk_value *x) {
  if (stk_dtype_kind_of(x->shape.dtype) == STK_KIND_FLOAT)
    return unary(r, STK_OP_NOT, STK_BOOL, unary(r, STK_OP_IS_FINITE, STK_BOOL, x));
  stk_dtype part = x->shape.dtype == STK_C64 ? STK_F32 : STK_F64;
  stk_value *real = is_not_finite(r, unary(r, STK_OP_REAL, part, x));
  return binary(r, STK_OP_OR, real, is_not_finite(r, unary(r, STK_OP_IMAG, part, x)));
}

/* Where `result` passes the test although the operands that it came from do not. Beyond
 * elementwise ops, every element of an operand counts. */
static stk_value *newly(rewriter *r, test_fn *test, stk_value *const *operands, stk_value *result) {
  stk_value *fresh = test(r, result);
  for (int i = 0; i < r->node->operand_count; i++) {
    if (!is_inexact(operands[i])) continue;
    stk_value *old = test(r, operands[i]);
    if (!is_elementwise(r->node))
      old = spread(r, convert(r, STK_BOOL, greatest(r, convert(r, STK_I32, old))), result);
    fresh = binary(r, STK_OP_AND, fresh, unary(r, STK_OP_NOT, STK_BOOL, old));
  }
  return fresh;
}

/* Where the exact result is infinite; NULL if the op has no such place. */
static stk_value *at_pole(rewriter *r, stk_value *const *operands) {
  stk_value *x = operands[r->node->op == STK_OP_DIVIDE];
  switch (r->node->op) {
    case STK_OP_DIVIDE:
    case STK_OP_LOG:
    case STK_OP_LOG2:
    case STK_OP_POWER:
    case STK_OP_RSQRT: return compare(r, STK_EQ, x, number_like(r, x, 0));
    case STK_OP_LOG_PLUS_ONE: return compare(r, STK_EQ, x, number_like(r, x, -1));
    default: return NULL;
  }
}

/* An int32 stk_fault for each element. A sum that overflows both ways ends as NaN. */
static stk_value *find_faults(rewriter *r, stk_value *const *operands, stk_value *result) {
  stk_shape shape = as(STK_I32, result);
  stk_value *cause = filled(r, shape, STK_FAULT_OVERFLOW);
  stk_value *pole = at_pole(r, operands);
  if (pole) cause = choose(r, pole, filled(r, shape, STK_FAULT_DIVISION), cause);
  stk_value *faults =
      choose(r, newly(r, is_not_finite, operands, result), cause, filled(r, shape, STK_FAULT_NONE));
  if (!is_elementwise(r->node) && !r->traps[STK_FAULT_INVALID]) return faults;
  return choose(r, newly(r, is_nan, operands, result), filled(r, shape, STK_FAULT_INVALID), faults);
}

static stk_value *has_fault(rewriter *r, stk_value *faults, stk_fault fault) {
  return compare(r, STK_EQ, faults, filled(r, faults->shape, fault));
}

static uint32_t add_origin(rewriter *r) {
  stk_arena *arena = &r->graph->arena;
  const char *place = r->node->location;
  const char *text = stk_arena_format(arena, "%s%s%s", stk_ops[r->node->op].name,
                                      place ? " at " : "", place ? place : "");
  do STK_PUSH(arena, r->origins->text, (unsigned char)*text);
  while (*text++);
  return STK_FAULT_KINDS * (uint32_t)(STK_MOST_ORIGINS - r->origins->count++);
}

/* The codes of those faults that trap. */
static stk_value *encode(rewriter *r, stk_value *faults) {
  uint32_t origin = add_origin(r);
  stk_value *codes = filled(r, faults->shape, 0);
  for (stk_fault fault = STK_FAULT_INVALID; fault <= STK_FAULT_DIVISION; fault++)
    if (r->traps[fault])
      codes =
          choose(r, has_fault(r, faults, fault), filled(r, faults->shape, origin + fault), codes);
  return codes;
}

static stk_value *earliest(rewriter *r, stk_value *a, stk_value *b) {
  return a && b ? binary(r, STK_OP_MAXIMUM, a, b) : a ? a : b;
}

static void check(rewriter *r, rewritten *x) {
  if (!x->codes) return;
  stk_node *trap = call_target(r, STK_TRAP_TARGET, greatest(r, x->codes), NULL);
  trap->location = NULL; /* the message has the origin's */
  STK_PUSH(&r->graph->arena, r->origins->traps, trap);
  x->codes = NULL;
}

/* The codes that the node's result takes over from its operands. */
static stk_value *inherit_codes(rewriter *r, rewritten *values) {
  stk_value *const *operands = r->node->operands, *codes = NULL;
  if (r->node->op == STK_OP_SELECT) {
    const rewritten *condition = &values[operands[0]->id];
    stk_value *a = values[operands[1]->id].codes, *b = values[operands[2]->id].codes;
    if (!a && !b) return condition->codes;
    stk_value *none = filled(r, as(STK_I32, condition->value), 0);
    return earliest(r, condition->codes, choose(r, condition->value, a ? a : none, b ? b : none));
  }
  for (int i = 0; i < r->node->operand_count; i++) {
    if (!is_elementwise(r->node)) check(r, &values[operands[i]->id]);
    codes = earliest(r, codes, values[operands[i]->id].codes);
  }
  return codes;
}

static stk_value *settle_overflow(rewriter *r, stk_value *faults, stk_value *result) {
  const float largest = 65504;
  stk_value *other = number_like(r, result, r->overflow == OVERFLOW_TO_NAN ? NAN : largest);
  if (r->overflow == OVERFLOW_CLIPS)
    other = binary(r, STK_OP_MULTIPLY, other, unary(r, STK_OP_SIGN, STK_F16, result));
  return choose(r, has_fault(r, faults, STK_FAULT_OVERFLOW), other, result);
}

/* ---- Stochastic rounding ---- */

static bool is_half(stk_dtype dtype) { return dtype == STK_F16 || dtype == STK_BF16; }

static stk_value *scramble(rewriter *r, stk_value *x) {
  static const uint32_t odd[] = {0x85ebca6b, 0xc2b2ae35}; /* MurmurHash3's */
  for (int i = 0; i < 2; i++) {
    x = binary(r, STK_OP_XOR, x, with_bits(r, STK_OP_SHIFT_RIGHT_LOGICAL, x, i ? 13 : 16));
    x = with_bits(r, STK_OP_MULTIPLY, x, odd[i]);
  }
  return x;
}

/* A hash of the seed, the op and the element's position. Its high bits are the good ones. */
static stk_value *random_bits(rewriter *r, const stk_value *like) {
  const stk_shape scalar = {.dtype = STK_U32};
  if (!r->seed) r->seed = call_target(r, STK_ROUNDING_SEED_TARGET, NULL, &scalar)->results;
  stk_value *key = scramble(r, with_bits(r, STK_OP_ADD, r->seed, r->roundings++));
  stk_value *bits = spread(r, key, like);
  uint32_t stride = 0x9e3779b9;
  for (int axis = like->shape.rank - 1; axis >= 0; axis--) {
    stk_value *index = add(r, STK_OP_IOTA, bits->shape, NULL, 0);
    stk_node_set_int(r->graph, index->node, STK_ATTR_IOTA_DIMENSION, axis);
    bits = binary(r, STK_OP_ADD, bits, with_bits(r, STK_OP_MULTIPLY, index, stride));
    stride *= (uint32_t)like->shape.dims[axis];
  }
  return scramble(r, bits);
}

/* Adds noise to the bits that will be dropped, then drops them. Float16's subnormals are as far
 * apart as its smallest normals, so they are lifted among those meanwhile. */
static stk_value *round_stochastically(rewriter *r, stk_value *x, stk_dtype dtype) {
  uint32_t dropped = dtype == STK_F16 ? 13 : 16;
  stk_value *size = unary(r, STK_OP_ABS, STK_F32, x);
  stk_value *least = number_like(r, x, dtype == STK_F16 ? 0x1p-14F : 0);
  stk_value *lift = choose(r, compare(r, STK_LT, size, least), least, number_like(r, x, 0));
  stk_value *bits = unary(r, STK_OP_BITCAST_CONVERT, STK_U32, binary(r, STK_OP_ADD, size, lift));
  stk_value *noise = with_bits(r, STK_OP_SHIFT_RIGHT_LOGICAL, random_bits(r, x), 32 - dropped);
  bits = with_bits(r, STK_OP_AND, binary(r, STK_OP_ADD, bits, noise), ~0U << dropped);
  size = binary(r, STK_OP_SUBTRACT, unary(r, STK_OP_BITCAST_CONVERT, STK_F32, bits), lift);
  stk_value *sign =
      with_bits(r, STK_OP_AND, unary(r, STK_OP_BITCAST_CONVERT, STK_U32, x), 1U << 31);
  bits = binary(r, STK_OP_OR, unary(r, STK_OP_BITCAST_CONVERT, STK_U32, size), sign);
  stk_value *rounded = unary(r, STK_OP_BITCAST_CONVERT, STK_F32, bits);
  return convert(r, dtype, choose(r, is_nan(r, x), x, rounded));
}

/* ---- The walk ---- */

static stk_region *rewrite_region(rewriter r, const stk_region *region);

static stk_node *copy_node(rewriter *r, stk_value *const *operands, const stk_shape *shapes) {
  const stk_node *node = r->node;
  stk_node *copy = stk_region_add_node(r->graph, r->out, node->op, operands, node->operand_count,
                                       shapes, node->result_count);
  copy->attrs = node->attrs;
  copy->location = node->location;
  bool nests = node->op == STK_OP_WHILE || node->op == STK_OP_CASE || node->op == STK_OP_CALL ||
               node->op == STK_OP_CUSTOM_CALL;
  for (int i = 0; i < node->regions.count; i++) {
    stk_region *region = node->regions.items[i];
    STK_PUSH(&r->graph->arena, copy->regions, nests ? rewrite_region(*r, region) : region);
  }
  return copy;
}

/* Computes an op with a 16-bit result in float32, and rounds that. */
static stk_value *compute_wide(rewriter *r, stk_value *const *operands) {
  const stk_value *narrow = r->node->results;
  stk_value **wide = STK_NEW(&r->graph->arena, stk_value *, r->node->operand_count);
  for (int i = 0; i < r->node->operand_count; i++) wide[i] = convert(r, STK_F32, operands[i]);
  stk_shape shape = as(STK_F32, narrow);
  stk_value *result = r->node->op == STK_OP_CONVERT ? wide[0] : copy_node(r, wide, &shape)->results;
  return round_stochastically(r, result, narrow->shape.dtype);
}

static bool rounds_stochastically(const rewriter *r) {
  const stk_node *node = r->node;
  return r->stochastic && does_arithmetic(node) && !node->regions.count &&
         node->op != STK_OP_REDUCE_PRECISION && is_half(node->results->shape.dtype) &&
         stk_shape_elements(node->results->shape) > 0;
}

static rewritten guard(rewriter *r, stk_value *const *operands, rewritten result) {
  bool traps =
      r->traps[STK_FAULT_INVALID] || r->traps[STK_FAULT_OVERFLOW] || r->traps[STK_FAULT_DIVISION];
  bool settles = r->overflow != OVERFLOW_TO_INFINITY && result.value->shape.dtype == STK_F16;
  if (!(traps || settles) || !does_arithmetic(r->node) || !is_inexact(result.value)) return result;
  stk_value *faults = find_faults(r, operands, result.value);
  if (traps) result.codes = earliest(r, result.codes, encode(r, faults));
  if (settles) result.value = settle_overflow(r, faults, result.value);
  return result;
}

static void rewrite_node(rewriter *r, rewritten *values) {
  const stk_node *node = r->node;
  stk_value **operands = STK_NEW(&r->graph->arena, stk_value *, node->operand_count);
  stk_shape *shapes = STK_NEW(&r->graph->arena, stk_shape, node->result_count);
  for (int i = 0; i < node->operand_count; i++) operands[i] = values[node->operands[i]->id].value;
  for (int i = 0; i < node->result_count; i++) shapes[i] = node->results[i].shape;
  stk_value *codes = inherit_codes(r, values);
  stk_value *results = rounds_stochastically(r) ? compute_wide(r, operands)
                                                : copy_node(r, operands, shapes)->results;
  for (int i = 0; i < node->result_count; i++)
    values[node->results[i].id] = guard(r, operands, (rewritten){&results[i], codes});
}

static stk_region *rewrite_region(rewriter r, const stk_region *region) {
  r.out = stk_region_new(r.graph);
  r.seed = NULL;
  rewritten *values = STK_NEW(&r.graph->arena, rewritten, region->value_count);
  for (int i = 0; i < region->params.count; i++) {
    const stk_value *param = region->params.items[i];
    values[param->id].value = stk_region_add_param(r.graph, r.out, param->shape);
  }
  for (int i = 0; i < region->nodes.count; i++) {
    r.node = region->nodes.items[i];
    rewrite_node(&r, values);
  }
  for (int i = 0; i < region->results.count; i++) {
    rewritten *result = &values[region->results.items[i]->id];
    check(&r, result);
    stk_region_add_result(r.graph, r.out, result->value);
  }
  return r.out;
}

/* Unused work goes first, so that it cannot trap. */
static stk_status rewrite(void *context) {
  const rewriter *r = context;
  stk_region *needed = NULL;
  const stk_compiler plain = {.graph = r->graph, .arena = &r->graph->arena};
  STK_TRY(stk_simplify(&plain, r->graph->main, &needed));
  r->graph->main = rewrite_region(*r, needed);
  fault_origins *origins = r->origins;
  STK_PUSH(&r->graph->arena, origins->text, 0);
  stk_attr text = {STK_ATTR_BACKEND_CONFIG,
                   .bytes = {origins->text.items, (size_t)origins->text.count - 1}};
  for (int i = 0; i < origins->traps.count; i++)
    STK_PUSH(&r->graph->arena, origins->traps.items[i]->attrs, text);
  return STK_OK;
}

stk_status stk_apply_float_behaviour(stk_graph *graph, const stk_config *config) {
  bool all = stk_option_on(config, STK_OPTION_FLOAT_SET_ALL);
  rewriter r = {.graph = graph,
                .origins = &(fault_origins){.count = 0},
                .stochastic = all || stk_option_on(config, STK_OPTION_FLOAT_ESR)};
  r.traps[STK_FAULT_INVALID] = all || stk_option_on(config, STK_OPTION_FLOAT_INV);
  r.traps[STK_FAULT_OVERFLOW] = all || stk_option_on(config, STK_OPTION_FLOAT_OFLO);
  r.traps[STK_FAULT_DIVISION] = all || stk_option_on(config, STK_OPTION_FLOAT_DIV0);
  if (stk_option_is_set(config, STK_OPTION_FLOAT_NANOO)) r.overflow = OVERFLOW_CLIPS;
  if (all || stk_option_on(config, STK_OPTION_FLOAT_NANOO)) r.overflow = OVERFLOW_TO_NAN;
  bool wanted = r.stochastic || r.overflow != OVERFLOW_TO_INFINITY;
  for (int fault = STK_FAULT_INVALID; fault <= STK_FAULT_DIVISION; fault++)
    wanted |= r.traps[fault];
  return wanted ? stk_arena_try(&graph->arena, rewrite, &r) : STK_OK;
}
