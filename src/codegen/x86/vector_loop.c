/* The code around a loop's lane operations: it walks the rows and columns of a block. */
#include "base/util.h"
#include "codegen/x86/emit_lanes.h"
#include "codegen/x86/x86.h"

enum { ROWS_REGISTER = RSI, COLUMNS_REGISTER = RDX, TAIL_REGISTER = R8 };

static const int pointer_registers[] = {R9, R10, R11, RBX, R12, R13, R14, R15};
enum { FIRST_CALLEE_SAVED = 3, POINTER_REGISTERS = STK_COUNT_OF(pointer_registers) };

/* Where a fold keeps its totals while the block runs. */
typedef enum { IN_MEMORY, FOR_EACH_ROW, FOR_THE_BLOCK, FOR_EACH_VECTOR } totals_place;

typedef struct {
  x86_assembler *a;
  stk_loop_step *step;
  const stk_loop *loop;
  lane_code code;
  lane_context context;
  lane_value *values;
  int *first_accumulators; /* by instruction */
  int lanes;
  int vectors; /* in a row, if its code is written out; 0 if it is a loop */
  int64_t cols;
} generator;

static stk_strides2 strides_of(const generator *g, int instr) {
  const int64_t *strides = g->loop->instrs.items[instr].access.strides + g->loop->rank - 2;
  return (stk_strides2){strides[0], strides[1]};
}

static int64_t element_bytes(const stk_instr *instr) {
  return instr->kind == STK_INDEX ? 1 : (int64_t)stk_dtype_size(instr->dtype);
}

static totals_place place_of(const generator *g, int instr) {
  stk_strides2 strides = strides_of(g, instr);
  if (g->loop->instrs.items[instr].kind != STK_FOLD) return IN_MEMORY;
  if (strides.col == 0) return strides.row ? FOR_EACH_ROW : FOR_THE_BLOCK;
  return strides.row == 0 && g->vectors ? FOR_EACH_VECTOR : IN_MEMORY;
}

/* Accesses that differ only in their offset share a pointer. */
static bool assign_pointers(generator *g) {
  stk_loop_step *step = g->step;
  const stk_instr *instrs = g->loop->instrs.items;
  lane_address *addresses = STK_NEW(g->code.arena, lane_address, g->loop->instrs.count);
  g->context.addresses = addresses;
  for (int i = 0; i < g->loop->instrs.count; i++) {
    if (instrs[i].kind == STK_CONSTANT || instrs[i].kind == STK_APPLY) continue;
    stk_strides2 strides = strides_of(g, i);
    if (strides.col < 0 || strides.col > 1 || !x86_fits(strides.row * 8)) return false;
    int p = 0;
    for (; p < step->pointers.count; p++) {
      if (instrs[i].kind == STK_FOLD) continue; /* the runtime clears each fold's totals */
      stk_access moved = instrs[step->pointers.items[p]].access;
      addresses[i].offset = instrs[i].access.offset - moved.offset;
      moved.offset = instrs[i].access.offset;
      if (stk_access_equal(&moved, &instrs[i].access, g->loop->rank) &&
          x86_fits(addresses[i].offset * 8))
        break;
    }
    if (p == step->pointers.count) {
      STK_PUSH(g->code.arena, step->pointers, i);
      addresses[i].offset = 0;
    }
    addresses[i].pointer = p;
    addresses[i].reg = p < POINTER_REGISTERS ? pointer_registers[p] : -1;
  }
  return step->pointers.count <= STK_MOST_POINTERS;
}

static bool assign_accumulators(generator *g) {
  g->context.accumulators = 0;
  for (int i = 0; i < g->loop->instrs.count; i++) {
    totals_place place = place_of(g, i);
    g->first_accumulators[i] = g->context.accumulators;
    g->context.accumulators += place == FOR_EACH_VECTOR ? g->vectors : place != IN_MEMORY;
  }
  return g->context.accumulators <= g->code.vector_bytes / 4;
}

static lane_value get(generator *g, int accumulator) {
  return lane_add(&g->code, (lane_op){LANE_GET, .immediate = accumulator});
}

static void set(generator *g, int accumulator, lane_value value) {
  lane_add(&g->code, (lane_op){LANE_SET, 0, accumulator, 1, .args = {value}});
}

static void fold_into_memory(generator *g, int instr, lane_value value) {
  lane_value totals = lane_add(&g->code, (lane_op){LANE_LOAD, .instr = instr});
  lane_store(&g->code, g->loop, instr,
             lane_fold(&g->code, &g->loop->instrs.items[instr], totals, value));
}

static void fold(generator *g, int instr, int vector) {
  const stk_instr *fold = &g->loop->instrs.items[instr];
  lane_value value = g->values[fold->args[0]];
  totals_place place = place_of(g, instr);
  if (place == IN_MEMORY) {
    fold_into_memory(g, instr, value);
    return;
  }
  if (g->context.tail && place != FOR_EACH_VECTOR)
    value = lane_add(&g->code, (lane_op){LANE_TAIL, .arg_count = 2,
                                         .args = {value, lane_identity(&g->code, fold)}});
  int accumulator = g->first_accumulators[instr] + (place == FOR_EACH_VECTOR ? vector : 0);
  set(g, accumulator, lane_fold(&g->code, fold, get(g, accumulator), value));
}

static void translate_body(generator *g, int vector) {
  for (int i = 0; i < g->loop->instrs.count; i++) {
    const stk_instr *instr = &g->loop->instrs.items[i];
    if (instr->kind == STK_FOLD)
      fold(g, i, vector);
    else if (instr->kind == STK_STORE)
      lane_store(&g->code, g->loop, i, g->values[instr->args[0]]);
    else
      g->values[i] = lane_translate(&g->code, g->loop, i, g->values);
  }
}

static void go_to_vector(generator *g, int vector) {
  g->context.column = (int64_t)vector * g->lanes;
  g->context.tail = g->context.column + g->lanes > g->cols;
}

static void emit_body(generator *g, int vector) {
  translate_body(g, vector);
  emit_lanes(g->a, &g->code, &g->context);
}

static void start_totals(generator *g, bool for_row) {
  for (int i = 0; i < g->loop->instrs.count; i++) {
    totals_place place = place_of(g, i);
    if (place == IN_MEMORY || (place == FOR_EACH_ROW) != for_row) continue;
    for (int v = 0; v < (place == FOR_EACH_VECTOR ? g->vectors : 1); v++)
      set(g, g->first_accumulators[i] + v, lane_identity(&g->code, &g->loop->instrs.items[i]));
  }
  emit_lanes(g->a, &g->code, &g->context);
}

static void finish_totals(generator *g, bool for_row) {
  for (int i = 0; i < g->loop->instrs.count; i++) {
    totals_place place = place_of(g, i);
    if (place == IN_MEMORY || (place == FOR_EACH_ROW) != for_row) continue;
    for (int v = 0; v < (place == FOR_EACH_VECTOR ? g->vectors : 1); v++) {
      lane_value totals = get(g, g->first_accumulators[i] + v);
      if (place != FOR_EACH_VECTOR)
        totals = lane_fold_across(&g->code, &g->loop->instrs.items[i], totals, g->cols);
      go_to_vector(g, v);
      fold_into_memory(g, i, totals);
      emit_lanes(g->a, &g->code, &g->context);
    }
  }
}

/* Keeps as many of the bits as TAIL_REGISTER says, if `to_tail`. */
static void set_mask(x86_assembler *a, int mask, uint32_t bits, bool to_tail) {
  enum { BZHI = X86_VECTOR(2, 0, 0xf5), KMOVW = X86_VECTOR(1, 0, 0x92) };
  x86_set(a, RAX, bits);
  if (to_tail)
    x86_vector(a, (x86_vector_instr){BZHI, 16, RAX, TAIL_REGISTER, .rm = x86_register(RAX)});
  x86_vector(a, (x86_vector_instr){KMOVW, 16, mask, .rm = x86_register(RAX)});
}

/* Leaves the number of columns in whole vectors, and a mask of the rest in 32-bit lanes. */
static void split_columns(generator *g) {
  enum { IMUL_IMMEDIATE = 0x6b };
  x86_assembler *a = g->a;
  x86_integer(a, 8, X86_LOAD, TAIL_REGISTER, x86_register(COLUMNS_REGISTER));
  x86_immediate(a, X86_AND, x86_register(TAIL_REGISTER), g->lanes - 1);
  x86_integer(a, 8, X86_SUB, COLUMNS_REGISTER, x86_register(TAIL_REGISTER));
  if (g->code.lane_bytes == 8 && g->code.vector_bytes == 64) {
    set_mask(a, PACKED_MASK, UINT8_MAX, false);
    set_mask(a, PACKED_TAIL_MASK, UINT8_MAX, true);
  }
  if (g->code.lane_bytes == 8)
    x86_integer(a, 8, X86_ADD, TAIL_REGISTER, x86_register(TAIL_REGISTER));
  if (g->code.vector_bytes == 64) {
    set_mask(a, TAIL_MASK, UINT16_MAX, true);
    return;
  }
  x86_integer(a, 8, X86_LEA, RAX, (x86_operand){X86_CONSTANT, .base = X86_ONES_THEN_ZEROS});
  x86_integer(a, 8, IMUL_IMMEDIATE, RCX, x86_register(TAIL_REGISTER));
  x86_byte(a, -4);
  x86_vector(a, (x86_vector_instr){VMOVUPS, 32, TAIL_VECTOR, .rm = {X86_MEMORY, RAX, RCX, 1, 32}});
}

static void emit_column_loop(generator *g, bool may_have_tail) {
  x86_assembler *a = g->a;
  g->context.column = 0;
  g->context.indexed = true;
  g->context.tail = false;
  x86_set(a, COLUMN_REGISTER, 0);
  x86_integer(a, 8, X86_TEST, COLUMNS_REGISTER, x86_register(COLUMNS_REGISTER));
  int no_vectors = x86_jump_ahead(a, X86_EQUAL);
  int top = a->code.count;
  emit_body(g, 0);
  x86_immediate(a, X86_ADD, x86_register(COLUMN_REGISTER), g->lanes);
  x86_integer(a, 8, X86_CMP, COLUMN_REGISTER, x86_register(COLUMNS_REGISTER));
  x86_jump_back(a, X86_LESS, top);
  x86_land(a, no_vectors);
  if (may_have_tail) {
    x86_integer(a, 8, X86_TEST, TAIL_REGISTER, x86_register(TAIL_REGISTER));
    int no_tail = x86_jump_ahead(a, X86_EQUAL);
    g->context.tail = true;
    emit_body(g, 0);
    x86_land(a, no_tail);
  }
  g->context.indexed = false;
}

static void advance_pointers(generator *g) {
  for (int p = 0; p < g->step->pointers.count; p++) {
    int instr = g->step->pointers.items[p];
    int64_t bytes = strides_of(g, instr).row * element_bytes(&g->loop->instrs.items[instr]);
    x86_operand pointer = p < POINTER_REGISTERS ? x86_register(pointer_registers[p])
                                                : x86_at(POINTERS_REGISTER, (int64_t)p * 8);
    if (bytes) x86_immediate(g->a, X86_ADD, pointer, bytes);
  }
}

static void emit_function(generator *g, bool may_have_tail) {
  x86_assembler *a = g->a;
  int held = (int)stk_min(g->step->pointers.count, POINTER_REGISTERS);
  for (int p = FIRST_CALLEE_SAVED; p < held; p++) x86_push(a, pointer_registers[p]);
  x86_push(a, RBP);
  x86_integer(a, 8, X86_LOAD, RBP, x86_register(RSP));
  x86_immediate(a, X86_SUB, x86_register(RSP), (int64_t)SPILL_SLOTS * g->code.vector_bytes);
  x86_immediate(a, X86_AND, x86_register(RSP), -g->code.vector_bytes);
  for (int p = 0; p < held; p++)
    x86_integer(a, 8, X86_LOAD, pointer_registers[p], x86_at(POINTERS_REGISTER, (int64_t)p * 8));
  split_columns(g);

  start_totals(g, false);
  int next_row = a->code.count;
  start_totals(g, true);
  if (!g->vectors) emit_column_loop(g, may_have_tail);
  for (int v = 0; v < g->vectors; v++) {
    go_to_vector(g, v);
    emit_body(g, v);
  }
  finish_totals(g, true);
  advance_pointers(g);
  x86_immediate(a, X86_SUB, x86_register(ROWS_REGISTER), 1);
  x86_jump_back(a, X86_NOT_EQUAL, next_row);
  finish_totals(g, false);

  x86_integer(a, 8, X86_LOAD, RSP, x86_register(RBP));
  x86_pop(a, RBP);
  for (int p = POINTER_REGISTERS - 1; p >= FIRST_CALLEE_SAVED; p--)
    if (p < held) x86_pop(a, pointer_registers[p]);
  x86_clear_upper_lanes(a);
  x86_return(a);
}

static int widest_element(const stk_loop *loop) {
  int64_t bytes = 0;
  for (int i = 0; i < loop->instrs.count; i++)
    bytes = stk_max(bytes, (int64_t)stk_dtype_size(loop->instrs.items[i].dtype));
  return (int)bytes;
}

/* The kernels walk a dense block as one run, so short rows fill their vectors but not ours. */
static bool kernels_fill_more_lanes(const generator *g) {
  enum { MANY_ROWS = 128 };
  if (8 * g->cols > 3 * (int64_t)g->lanes || g->loop->dims[g->loop->rank - 2] < MANY_ROWS)
    return false;
  for (int i = 0; i < g->loop->instrs.count; i++) {
    stk_strides2 strides = strides_of(g, i);
    bool dense = strides.col == 1 && strides.row == g->cols;
    if (g->loop->instrs.items[i].kind == STK_FOLD || (strides.row && !dense)) return false;
  }
  return true;
}

bool x86_vector_loop(x86_assembler *a, const stk_codegen *codegen, stk_loop_step *step,
                     bool runs_whole) {
  /* A fold's lanes are added to its totals after so many elements, which bounds the rounding error.
   */
  enum { MOST_WRITTEN_OUT = 256, MOST_VECTORS = 8, FOLDED_ELEMENTS = 16384 };
  const stk_loop *loop = &step->loop;
  stk_arena *arena = codegen->arena;
  int vector_bytes = codegen->kernels->isa == STK_ISA_AVX512 ? 64 : 32;
  int lane_bytes = widest_element(loop);
  if (lane_bytes < 4 || lane_bytes > 8)
    return false; /* narrow types alone are faster in the kernels' full vectors */
  generator g = {a,
                 step,
                 loop,
                 {arena, vector_bytes, lane_bytes, .fast_math = codegen->fast_math},
                 .context = {.loop = loop},
                 .values = STK_NEW(arena, lane_value, loop->instrs.count),
                 .first_accumulators = STK_NEW(arena, int, loop->instrs.count),
                 .lanes = vector_bytes / lane_bytes,
                 .cols = loop->dims[loop->rank - 1]};
  if (kernels_fill_more_lanes(&g) || !assign_pointers(&g)) return false;
  translate_body(&g, 0);
  int64_t body_size = g.code.ops.count;
  g.code.ops.count = 0;

  bool fixed_cols = runs_whole || step->split_axis != loop->rank - 1;
  int64_t vectors = stk_ceil_div(g.cols, g.lanes);
  if (fixed_cols &&
      (vectors == 1 || (vectors <= MOST_VECTORS && vectors * body_size <= MOST_WRITTEN_OUT)))
    g.vectors = (int)vectors;
  if (!assign_accumulators(&g)) g.vectors = 0;
  if (g.code.failed || !assign_accumulators(&g)) return false;
  emit_function(&g, !fixed_cols || g.cols % g.lanes);
  if (g.code.failed) return false;
  step->block_cols = g.context.accumulators ? stk_min(g.cols, FOLDED_ELEMENTS) : g.cols;
  step->block_rows =
      g.context.accumulators ? FOLDED_ELEMENTS / step->block_cols : loop->dims[loop->rank - 2];
  return true;
}
