#include "codegen/x86/emit_lanes.h"

#include "base/util.h"
#include "plan/loop.h"

enum {
  VMASKMOVPS = X86_VECTOR(2, 1, 0x2c),
  VMASKMOVPS_STORE = X86_VECTOR(2, 1, 0x2e),
  VPBROADCASTB = X86_VECTOR(2, 1, 0x78),
  VPBROADCASTW = X86_VECTOR(2, 1, 0x79),
  VPBROADCASTD = X86_VECTOR(2, 1, 0x58),
  VPMOVSXBD = X86_VECTOR(2, 1, 0x21),
  VPMOVSXWD = X86_VECTOR(2, 1, 0x23),
  VPMOVZXBD = X86_VECTOR(2, 1, 0x31),
  VPMOVZXWD = X86_VECTOR(2, 1, 0x33),
  VPMOVDB = X86_VECTOR(2, 2, 0x31),
  VPMOVQD = X86_VECTOR(2, 2, 0x35),
  VPMOVDW = X86_VECTOR(2, 2, 0x33),
  VCVTPH2PS = X86_VECTOR(2, 1, 0x13),
  VCVTPS2PH = X86_VECTOR(3, 1, 0x1d) | X86_IMMEDIATE,
  VEXTRACTI128 = X86_VECTOR(3, 1, 0x39) | X86_IMMEDIATE,
  VPACKUSDW = X86_VECTOR(2, 1, 0x2b),
  VPACKUSWB = X86_VECTOR(1, 1, 0x67),
  VPMOVM2D = X86_VECTOR(2, 2, 0x38),
  VPMOVD2M = X86_VECTOR(2, 2, 0x39),
  VBLENDMPS = X86_VECTOR(2, 1, 0x65),
  VPBROADCASTQ = X86_VECTOR(2, 1, 0x59),
  VTESTPS = X86_VECTOR(2, 1, 0x0e),
  KORTESTW = X86_VECTOR(1, 0, 0x98),
  KMOVW_LOAD = X86_VECTOR(1, 0, 0x90),
  KMOVW_STORE = X86_VECTOR(1, 0, 0x91),
};

/* Vector registers 0 and 1 hold operands fetched from memory, for one operation only. */
enum { SCRATCH = 0, SECOND_SCRATCH = 1, SCRATCH_MASK = 1, NOWHERE = -1 };

typedef struct {
  int reg, slot;
  int last_use;
} location;

typedef struct {
  x86_assembler *a;
  lane_code *code;
  const lane_context *context;
  location *values;
  int now;
  int first_register, register_count;
  lane_value owners[32];
  uint64_t used_slots;
} emitter;

static void op3(emitter *e, int opcode, int reg, int source, x86_operand rm, int immediate) {
  x86_vector(e->a, (x86_vector_instr){opcode, e->code->vector_bytes, reg, source, rm,
                                      .immediate = immediate});
}

static void op2(emitter *e, int opcode, int reg, x86_operand rm) { op3(e, opcode, reg, 0, rm, 0); }

static void op_128(emitter *e, int opcode, int reg, int source, x86_operand rm) {
  x86_vector(e->a, (x86_vector_instr){opcode, 16, reg, source, .rm = rm});
}

static bool is_avx512(const emitter *e) { return e->code->vector_bytes == 64; }

/* Makes an AVX-512 opcode work on the code's lanes, if the W bit is all that it takes. */
static int lane_width(const emitter *e) { return e->code->wide && is_avx512(e) ? X86_WIDE : 0; }

static x86_operand slot_address(const emitter *e, int slot) {
  return x86_at(RSP, (int64_t)slot * e->code->vector_bytes);
}

static x86_operand operand(emitter *e, lane_value v) {
  if (e->code->ops.items[v].kind == LANE_CONSTANT)
    return x86_splat(e->a, e->code->ops.items[v].bits);
  const location *where = &e->values[v];
  return where->reg != NOWHERE ? x86_register(where->reg) : slot_address(e, where->slot);
}

static int in_register(emitter *e, lane_value v, int scratch) {
  if (e->values[v].reg != NOWHERE) return e->values[v].reg;
  op2(e, VMOVUPS, scratch, operand(e, v));
  return scratch;
}

/* The value needed furthest ahead goes to the stack. */
static int spill(emitter *e) {
  int victim = e->first_register;
  for (int reg = victim; reg < e->register_count; reg++)
    if (e->values[e->owners[reg]].last_use > e->values[e->owners[victim]].last_use) victim = reg;
  e->code->failed |= e->used_slots == UINT64_MAX;
  int slot = e->code->failed ? 0 : __builtin_ctzll(~e->used_slots);
  e->used_slots |= UINT64_C(1) << slot;
  op2(e, VMOVUPS_STORE, victim, slot_address(e, slot));
  e->values[e->owners[victim]].reg = NOWHERE;
  e->values[e->owners[victim]].slot = slot;
  return victim;
}

/* For the current operation's result. It may be that of an operand that is not needed again. */
static int take_register(emitter *e) {
  int reg = e->first_register;
  while (reg < e->register_count && e->owners[reg] != NOWHERE &&
         e->values[e->owners[reg]].last_use > e->now)
    reg++;
  if (reg == e->register_count) reg = spill(e);
  e->owners[reg] = e->now;
  return e->values[e->now].reg = reg;
}

/* ---- Memory ---- */

static const stk_instr *instr_of(const emitter *e, const lane_op *op) {
  return &e->context->loop->instrs.items[op->instr];
}

static bool walks_columns(const emitter *e, const lane_op *op) {
  return instr_of(e, op)->access.strides[e->context->loop->rank - 1] != 0;
}

static x86_operand address(emitter *e, const lane_op *op, int size) {
  const lane_address *where = &e->context->addresses[op->instr];
  if (where->reg < 0)
    x86_integer(e->a, 8, X86_LOAD, RAX, x86_at(POINTERS_REGISTER, (int64_t)where->pointer * 8));
  x86_operand rm = x86_at(where->reg < 0 ? RAX : where->reg, where->offset * size);
  if (!walks_columns(e, op)) return rm;
  rm.offset += (int32_t)(e->context->column * size);
  rm.index = COLUMN_REGISTER;
  rm.scale = e->context->indexed ? size : 0;
  return rm;
}

static int widening_opcode(stk_dtype dtype) {
  switch (dtype) {
    case STK_I8: return VPMOVSXBD;
    case STK_I16: return VPMOVSXWD;
    case STK_F16: return VCVTPH2PS;
    default: break;
  }
  size_t size = stk_dtype_size(dtype);
  return size == 1 ? VPMOVZXBD : size == 2 ? VPMOVZXWD : VMOVUPS;
}

/* With much arithmetic between its loads, the CPU does not get far enough ahead in a large tensor
 * by itself. A loop that skips most of the tensor would fetch what it never reads. */
static void prefetch_beyond(emitter *e, const lane_op *op, x86_operand rm) {
  enum { PREFETCH = 0x0f18, ALL_LEVELS = 1, AHEAD = 8192, LARGE_BYTES = 1 << 20, SPARSEST = 4 };
  const stk_access *access = &instr_of(e, op)->access;
  if (!walks_columns(e, op) || access->buffer->place.home == STK_IN_TILE ||
      stk_buffer_bytes(access->buffer) < LARGE_BYTES || !x86_fits((int64_t)rm.offset + AHEAD) ||
      stk_access_elements(e->context->loop, access) < access->buffer->elements / SPARSEST)
    return;
  rm.offset += AHEAD;
  x86_integer(e->a, 4, PREFETCH, ALL_LEVELS, rm);
}

/* Whether the elements lie closer together than their lanes. */
static bool is_packed(emitter *e, const lane_op *op, int size) {
  bool packed = walks_columns(e, op) && size < 8 && e->code->lane_bytes == 8;
  e->code->failed |= packed && !is_avx512(e);
  return packed;
}

static int packed_mask(const emitter *e) {
  return e->context->tail ? PACKED_TAIL_MASK : PACKED_MASK;
}

static void unpack(emitter *e, int reg, x86_operand packed) {
  op2(e, VPMOVZXDQ, reg, packed);
  op3(e, VPERMILPS, reg, 0, x86_register(reg), LOW_HALVES_TWICE);
}

static void emit_load(emitter *e, const lane_op *op) {
  stk_dtype dtype = instr_of(e, op)->dtype;
  int size = (int)stk_dtype_size(dtype);
  int reg = take_register(e);
  x86_operand rm = address(e, op, size);
  prefetch_beyond(e, op, rm);
  if (is_packed(e, op, size)) {
    x86_vector(e->a,
               (x86_vector_instr){widening_opcode(dtype), 64, reg, 0, rm, 0, packed_mask(e), true});
    unpack(e, reg, x86_register(reg));
  } else if (!walks_columns(e, op) && size == 8) {
    op2(e, VPBROADCASTQ | (is_avx512(e) ? X86_WIDE : 0), reg, rm);
  } else if (!walks_columns(e, op)) {
    op2(e, size == 1 ? VPBROADCASTB : size == 2 ? VPBROADCASTW : VPBROADCASTD, reg, rm);
    if (size < 4) op2(e, widening_opcode(dtype), reg, x86_register(reg));
  } else if (!e->context->tail) {
    op2(e, widening_opcode(dtype), reg, rm);
  } else if (is_avx512(e)) {
    x86_vector(e->a,
               (x86_vector_instr){widening_opcode(dtype), 64, reg, 0, rm, 0, TAIL_MASK, true});
  } else {
    e->code->failed |= size < 4;
    op3(e, VMASKMOVPS, reg, TAIL_VECTOR, rm, 0);
  }
}

static void store_narrowed(emitter *e, int reg, int size, x86_operand rm) {
  op3(e, VEXTRACTI128, reg, 0, x86_register(SECOND_SCRATCH), 1);
  op_128(e, VPACKUSDW, SCRATCH, reg, x86_register(SECOND_SCRATCH));
  if (size == 1) op_128(e, VPACKUSWB, SCRATCH, SCRATCH, x86_register(SCRATCH));
  op_128(e, size == 1 ? VMOVQ_STORE : VMOVUPS_STORE, SCRATCH, 0, rm);
}

static void emit_store(emitter *e, const lane_op *op) {
  stk_dtype dtype = instr_of(e, op)->dtype;
  int size = (int)stk_dtype_size(dtype);
  int reg = in_register(e, op->args[0], SCRATCH);
  x86_operand rm = address(e, op, size);
  prefetch_beyond(e, op, rm);
  int opcode = dtype == STK_F16 ? VCVTPS2PH
               : size == 1      ? VPMOVDB
               : size == 2      ? VPMOVDW
                                : VMOVUPS_STORE;
  bool tail = e->context->tail;
  if (is_packed(e, op, size)) {
    op2(e, VPMOVQD, reg, x86_register(SCRATCH));
    x86_vector(e->a, (x86_vector_instr){opcode, 64, SCRATCH, 0, rm, .mask = packed_mask(e)});
  } else if (!walks_columns(e, op)) {
    e->code->failed |= size < 4;
    op2(e, VMOVUPS, SCRATCH, x86_register(reg)); /* the VEX form reaches only 16 registers */
    op_128(e, size == 8 ? VMOVQ_STORE : VMOVSS_STORE, SCRATCH, 0, rm);
  } else if (is_avx512(e)) {
    x86_vector(e->a, (x86_vector_instr){opcode, 64, reg, 0, rm, .mask = tail ? TAIL_MASK : 0});
  } else if (tail) {
    e->code->failed |= size < 4;
    op3(e, VMASKMOVPS_STORE, reg, TAIL_VECTOR, rm, 0);
  } else if (size >= 4 || dtype == STK_F16) {
    op2(e, opcode, reg, rm);
  } else {
    store_narrowed(e, reg, size, rm);
  }
}

static void emit_index(emitter *e, const lane_op *op) {
  int reg = take_register(e);
  x86_integer(e->a, 4, X86_LEA, RAX, address(e, op, 1));
  op_128(e, VMOVD, SCRATCH, 0, x86_register(RAX));
  op2(e, VPBROADCASTD, reg, x86_register(SCRATCH));
  x86_operand numbers = {X86_CONSTANT, .base = X86_LANE_NUMBERS};
  if (is_packed(e, op, 4)) {
    unpack(e, SCRATCH, numbers);
    numbers = x86_register(SCRATCH);
  }
  if (walks_columns(e, op)) op3(e, VPADDD, reg, reg, numbers, 0);
}

/* ---- Arithmetic ---- */

/* Compares into the scratch mask register. */
static void compare_to_mask(emitter *e, const lane_op *op, const lane_value *args) {
  int first = in_register(e, args[0], SCRATCH);
  op3(e, lane_opcode(e->code, op->opcode), SCRATCH_MASK, first, operand(e, args[1]), op->immediate);
}

static void emit_binary(emitter *e, const lane_op *op) {
  int first = in_register(e, op->args[0], SCRATCH);
  x86_operand second = operand(e, op->args[1]);
  op3(e, lane_opcode(e->code, op->opcode), take_register(e), first, second, op->immediate);
}

/* `condition` is a mask register for AVX-512, and a vector for AVX2. */
static void blend(emitter *e, const lane_op *op, int condition) {
  int otherwise = in_register(e, op->args[1], SCRATCH);
  x86_operand chosen = operand(e, op->args[0]);
  int reg = take_register(e);
  int opcode = VBLENDMPS | (op->kind == LANE_SELECT_WHERE ? lane_width(e) : 0);
  if (is_avx512(e))
    x86_vector(e->a, (x86_vector_instr){opcode, 64, reg, otherwise, chosen, .mask = condition});
  else
    op3(e, VBLENDVPS, reg, otherwise, chosen, condition << 4);
}

static void emit_select(emitter *e, const lane_op *op) {
  int condition = in_register(e, op->args[2], SECOND_SCRATCH);
  if (is_avx512(e)) op2(e, VPMOVD2M, SCRATCH_MASK, x86_register(condition));
  blend(e, op, is_avx512(e) ? SCRATCH_MASK : condition);
}

/* The instruction overwrites one of its operands, preferably one that is not needed again. */
static void emit_multiply_add(emitter *e, const lane_op *op) {
  int victim = 0;
  while (victim < 3) {
    const location *where = &e->values[op->args[victim]];
    if (where->reg >= e->first_register && where->last_use == e->now) break;
    victim++;
  }
  bool copied = victim == 3;
  if (copied) victim = e->values[op->args[2]].reg == NOWHERE ? 2 : 0;
  int reg = copied ? SCRATCH : e->values[op->args[victim]].reg;
  if (copied) op2(e, VMOVUPS, reg, operand(e, op->args[victim]));
  lane_value held = op->args[victim == 0], loose = op->args[victim == 2 ? 1 : 2];
  int opcode = victim == 2 ? VFMADD231PS : VFMADD213PS;
  if (e->values[held].reg == NOWHERE) {
    lane_value other = held;
    held = loose;
    loose = other;
    if (victim != 2) opcode = VFMADD132PS;
  }
  int source = in_register(e, held, SECOND_SCRATCH);
  op3(e, opcode | (e->code->wide ? X86_WIDE : 0), reg, source, operand(e, loose), 0);
  if (copied) {
    op2(e, VMOVUPS, take_register(e), x86_register(reg));
  } else {
    e->owners[reg] = e->now;
    e->values[e->now].reg = reg;
  }
}

/* Moves what a call would destroy to the stack, above the call's one vector, or back. */
static void move_live_registers(emitter *e, bool saves) {
  static const int integers[] = {RCX, RDX, RSI, RDI, R8, R9, R10, R11};
  for (int reg = TAIL_VECTOR; reg < e->register_count; reg++)
    if (reg < e->first_register ||
        (e->owners[reg] != NOWHERE && e->values[e->owners[reg]].last_use > e->now))
      op2(e, saves ? VMOVUPS_STORE : VMOVUPS, reg, slot_address(e, reg));
  x86_operand place = slot_address(e, e->register_count);
  for (size_t i = 0; i < STK_COUNT_OF(integers); i++, place.offset += 8)
    x86_integer(e->a, 8, saves ? X86_STORE : X86_LOAD, integers[i], place);
  place = slot_address(e, 1);
  for (int mask = PACKED_MASK; is_avx512(e) && mask <= TAIL_MASK; mask++, place.offset += 8)
    op_128(e, saves ? KMOVW_STORE : KMOVW_LOAD, mask, 0, place);
}

static void emit_rarely(emitter *e, const lane_op *op) {
  compare_to_mask(e, op, op->args + 2); /* for AVX2, into the vector of the same number */
  if (is_avx512(e))
    op_128(e, KORTESTW, SCRATCH_MASK, 0, x86_register(SCRATCH_MASK));
  else
    op2(e, VTESTPS, SECOND_SCRATCH, x86_register(SECOND_SCRATCH));
  op2(e, VMOVUPS, SECOND_SCRATCH, operand(e, op->args[0]));
  int usual = x86_jump_ahead(e->a, X86_EQUAL);
  int operand_register = in_register(e, op->args[1], SCRATCH);
  int64_t frame = slot_address(e, e->register_count + 2).offset;
  x86_immediate(e->a, X86_SUB, x86_register(RSP), frame);
  op2(e, VMOVUPS_STORE, operand_register, slot_address(e, 0));
  move_live_registers(e, true);
  x86_set(e->a, RDI, (uint64_t)e->code->vector_bytes / 4);
  x86_integer(e->a, 8, X86_LOAD, RSI, x86_register(RSP));
  x86_integer(e->a, 8, X86_LOAD, R8, x86_register(RSP));
  x86_set(e->a, RAX, (uintptr_t)op->kernel);
  x86_clear_upper_lanes(e->a);
  x86_call(e->a, x86_register(RAX));
  move_live_registers(e, false);
  op2(e, VMOVUPS, SECOND_SCRATCH, slot_address(e, 0));
  x86_immediate(e->a, X86_ADD, x86_register(RSP), frame);
  x86_land(e->a, usual);
  op2(e, VMOVUPS, take_register(e), x86_register(SECOND_SCRATCH));
}

static void emit_op(emitter *e, const lane_op *op) {
  e->code->wide = op->wide;
  switch (op->kind) {
    case LANE_CONSTANT: break;
    case LANE_PACK: {
      int source = in_register(e, op->args[0], SCRATCH);
      op2(e, VPMOVQD, source, x86_register(take_register(e)));
      break;
    }
    case LANE_LOAD: emit_load(e, op); break;
    case LANE_INDEX: emit_index(e, op); break;
    case LANE_STORE: emit_store(e, op); break;
    case LANE_GET: e->values[e->now].reg = FIRST_ACCUMULATOR + op->immediate; break;
    case LANE_SET:
      op2(e, VMOVUPS, FIRST_ACCUMULATOR + op->immediate, operand(e, op->args[0]));
      break;
    case LANE_BINARY: emit_binary(e, op); break;
    case LANE_MULTIPLY_ADD: emit_multiply_add(e, op); break;
    case LANE_RARELY: emit_rarely(e, op); break;
    case LANE_SELECT: emit_select(e, op); break;
    case LANE_TAIL: blend(e, op, is_avx512(e) ? TAIL_MASK : TAIL_VECTOR); break;
    case LANE_UNARY: {
      x86_operand rm = operand(e, op->args[0]);
      op3(e, lane_opcode(e->code, op->opcode), take_register(e), 0, rm, op->immediate);
      break;
    }
    case LANE_COMPARE:
      if (!is_avx512(e)) {
        emit_binary(e, op);
        break;
      }
      compare_to_mask(e, op, op->args);
      op2(e, VPMOVM2D | lane_width(e), take_register(e), x86_register(SCRATCH_MASK));
      break;
    case LANE_SELECT_WHERE:
      compare_to_mask(e, op, op->args + 2);
      blend(e, op, SCRATCH_MASK);
      break;
    case LANE_ROUND_TO_HALF:
      op2(e, VCVTPS2PH, in_register(e, op->args[0], SCRATCH), x86_register(SCRATCH));
      op2(e, VCVTPH2PS, take_register(e), x86_register(SCRATCH));
      break;
  }
}

static bool is_needed(const emitter *e, lane_value v) {
  return e->code->ops.items[v].kind >= LANE_SET || e->values[v].last_use > 0;
}

void emit_lanes(x86_assembler *a, lane_code *code, const lane_context *context) {
  emitter e = {a,
               code,
               context,
               STK_NEW(code->arena, location, code->ops.count),
               .first_register = FIRST_ACCUMULATOR + context->accumulators,
               .register_count = code->vector_bytes / 2};
  for (int reg = 0; reg < e.register_count; reg++) e.owners[reg] = NOWHERE;
  for (lane_value v = code->ops.count - 1; v >= 0; v--) {
    const lane_op *op = &code->ops.items[v];
    e.values[v].reg = e.values[v].slot = NOWHERE;
    for (int i = 0; is_needed(&e, v) && i < op->arg_count; i++)
      if (e.values[op->args[i]].last_use == 0) e.values[op->args[i]].last_use = v;
  }
  for (; e.now < code->ops.count && !code->failed; e.now++) {
    const lane_op *op = &code->ops.items[e.now];
    if (!is_needed(&e, e.now)) continue;
    emit_op(&e, op);
    for (int i = 0; i < op->arg_count; i++) {
      const location *where = &e.values[op->args[i]];
      if (where->last_use == e.now && where->slot != NOWHERE)
        e.used_slots &= ~(UINT64_C(1) << where->slot);
    }
  }
  code->ops.count = 0;
}
