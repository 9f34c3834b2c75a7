/* Encodes a function whose values have their homes. Its frame holds, from RSP up: the code's own
 * spare bytes, a kernel's operands, registers saved around a call, and the slots. */
#include "base/util.h"
#include "codegen/x86/scalar/code.h"

enum {
  REGISTERS = 16,
  SLOT_BYTES = 16,
  KERNEL_SLOTS = 4,
  FIRST_SLOT = KERNEL_SLOTS + 2 * REGISTERS
};
enum { TRIPS_BETWEEN_POLLS = 1024 };
enum { MOVZX8 = 0x0fb6, MOVSX8 = 0x0fbe, MOVSX32 = 0x63, CMOV = 0x0f40, SETCC = 0x0f90 };
enum { VMOVSS = X86_VECTOR(1, 2, 0x10), VMOVSD = X86_VECTOR(1, 3, 0x10) };

/* Code that seldom runs lies after the rest. */
typedef struct {
  scalar op;
  int jump, resume;
  uint32_t live;
} detour;

typedef struct {
  int jump, label;
} pending_jump;

typedef struct {
  x86_operand to, from;
  scalar value;
} transfer;

typedef struct {
  x86_assembler *a;
  const scalar_code *c;
  const scalar_home *homes;
  scalar now;
  scalar owners[2 * REGISTERS]; /* the general registers, then the vector ones */
  int *label_positions;         /* and last, that of the way out */
  STK_LIST(detour) detours;
  STK_LIST(pending_jump) jumps;
  STK_LIST(transfer) transfers;
} encoder;

/* ---- Operands ---- */

static x86_operand slot(const encoder *e, int number) {
  return x86_at(RSP, stk_round_up(e->c->stack_bytes, SLOT_BYTES) + (int64_t)number * SLOT_BYTES);
}

static bool is_real(const encoder *e, scalar v) { return scalar_at(e->c, v)->real; }
static int64_t constant(const encoder *e, scalar v) { return (int64_t)scalar_at(e->c, v)->bits; }
static bool is_register(x86_operand x, int reg) { return x.kind == X86_REGISTER && x.base == reg; }

static bool is_immediate(const encoder *e, scalar v, int size) {
  return scalar_is_constant(e->c, v) && (size == 4 || constant(e, v) == (int32_t)constant(e, v));
}

/* An integer constant has no place, and gets an operand that only `fetch` understands. */
static x86_operand home(const encoder *e, scalar v) {
  if (scalar_is_constant(e->c, v))
    return is_real(e, v) ? x86_splat(e->a, scalar_at(e->c, v)->bits)
                         : (x86_operand){.kind = X86_CONSTANT};
  const scalar_home *where = &e->homes[v];
  return where->reg != NO_REGISTER ? x86_register(where->reg) : slot(e, FIRST_SLOT + where->slot);
}

static void vector(const encoder *e, int opcode, int reg, int source, x86_operand rm,
                   int64_t immediate) {
  x86_vector(e->a, (x86_vector_instr){opcode, 16, reg, source, rm, .immediate = (int)immediate});
}

/* Leaves the flags as they are. */
static void fetch(const encoder *e, int reg, x86_operand from, scalar v) {
  if (is_register(from, reg)) return;
  if (is_real(e, v))
    vector(e, VMOVUPS, reg, 0, from, 0);
  else if (from.kind == X86_CONSTANT)
    x86_set(e->a, reg, (uint64_t)constant(e, v));
  else
    x86_integer(e->a, 8, X86_LOAD, reg, from);
}

static void put(const encoder *e, x86_operand to, int reg, bool real) {
  if (is_register(to, reg)) return;
  if (real)
    vector(e, VMOVUPS_STORE, reg, 0, to, 0);
  else
    x86_integer(e->a, 8, X86_STORE, reg, to);
}

static void load(const encoder *e, int reg, scalar v) { fetch(e, reg, home(e, v), v); }

static int in_register(const encoder *e, scalar v, int scratch) {
  if (e->homes[v].reg != NO_REGISTER) return e->homes[v].reg;
  load(e, scratch, v);
  return scratch;
}

static x86_operand integer_operand(const encoder *e, scalar v, int scratch) {
  return scalar_is_constant(e->c, v) ? x86_register(in_register(e, v, scratch)) : home(e, v);
}

/* Register 0 of either kind stands in for a result that lives on the stack. */
static int result_register(const encoder *e) { return (int)stk_max(0, e->homes[e->now].reg); }
static void finish(const encoder *e, int reg) { put(e, home(e, e->now), reg, is_real(e, e->now)); }

static void load_typed(const encoder *e, int reg, stk_dtype dtype, x86_operand from) {
  int size = (int)stk_dtype_size(dtype);
  bool has_sign = stk_dtype_kind_of(dtype) == STK_KIND_SIGNED;
  if (scalar_is_real(dtype))
    vector(e, dtype == STK_F32 ? VMOVSS : VMOVSD, reg, 0, from, 0);
  else if (size < 4)
    x86_integer(e->a, 8, (has_sign ? MOVSX8 : MOVZX8) + size - 1, reg, from);
  else if (dtype == STK_I32)
    x86_integer(e->a, 8, MOVSX32, reg, from);
  else
    x86_integer(e->a, size, X86_LOAD, reg, from);
}

/* ---- Moves that happen at once ---- */

static bool same_place(x86_operand x, x86_operand y) {
  return x.kind == y.kind && x.base == y.base && x.offset == y.offset;
}

static void add_transfer(encoder *e, x86_operand to, x86_operand from, scalar v) {
  if (!same_place(to, from)) STK_PUSH(e->c->arena, e->transfers, (transfer){to, from, v});
}

static bool reads(const encoder *e, const transfer *t, x86_operand place, scalar v) {
  return same_place(t->from, place) &&
         (place.kind != X86_REGISTER || is_real(e, t->value) == is_real(e, v));
}

static void make_transfers(encoder *e) {
  transfer *all = e->transfers.items;
  while (e->transfers.count) {
    int before = e->transfers.count;
    for (int i = before - 1; i >= 0; i--) {
      const transfer t = all[i];
      bool blocked = false;
      for (int j = 0; j < e->transfers.count && !blocked; j++)
        blocked = reads(e, &all[j], t.to, t.value);
      if (blocked) continue;
      int between = is_real(e, t.value) ? 1 : RDX;
      int reg = t.to.kind == X86_REGISTER     ? t.to.base
                : t.from.kind == X86_REGISTER ? t.from.base
                                              : between;
      fetch(e, reg, t.from, t.value);
      put(e, t.to, reg, is_real(e, t.value));
      all[i] = all[--e->transfers.count];
    }
    if (e->transfers.count < before) continue;
    fetch(e, 0, all[0].from, all[0].value); /* only cycles are left, and this opens one */
    all[0].from = x86_register(0);
  }
}

/* Collects the moves or passes that stand before an operation. */
static void collect_transfers(encoder *e, scalar v) {
  for (v--;; v--) {
    const scalar_op *op = scalar_at(e->c, v);
    if (op->kind == SCALAR_CONSTANT) continue;
    if (op->kind != SCALAR_MOVE && op->kind != SCALAR_PASS) return;
    if (!e->homes[v].needed) continue;
    x86_operand to = op->kind == SCALAR_PASS
                         ? x86_register((int)op->immediate)
                         : home(e, e->c->labels.items[op->label] + 1 + (scalar)op->immediate);
    add_transfer(e, to, home(e, op->args[0]), op->args[0]);
  }
}

/* ---- Arithmetic ---- */

static void with_operand(const encoder *e, int size, int opcode, int reg, scalar v) {
  enum { WITH_IMMEDIATE = 0x81 };
  if (opcode == X86_IMUL || !is_immediate(e, v, size)) {
    x86_integer(e->a, size, opcode, reg, integer_operand(e, v, RDX));
  } else if (size == 8) {
    x86_immediate(e->a, opcode, x86_register(reg), constant(e, v));
  } else {
    x86_integer(e->a, size, WITH_IMMEDIATE, opcode >> 3, x86_register(reg));
    x86_int32(e->a, constant(e, v));
  }
}

static int encode_integer(const encoder *e, const scalar_op *op) {
  int reg = result_register(e);
  scalar a = op->args[0], b = op->args[1];
  if (e->homes[b].reg == reg && op->opcode != X86_SUB) {
    b = a;
    a = op->args[1];
  }
  int first = e->homes[a].reg, second = e->homes[b].reg;
  if (op->opcode == X86_ADD && first != reg && first != NO_REGISTER &&
      (second != NO_REGISTER || is_immediate(e, b, op->size))) {
    x86_operand sum = second == NO_REGISTER ? x86_at(first, constant(e, b))
                                            : (x86_operand){X86_MEMORY, first, second, 1, 0};
    x86_integer(e->a, op->size, X86_LEA, reg, sum);
    return reg;
  }
  if (second == reg && a != b) reg = RAX;
  load(e, reg, a);
  with_operand(e, op->size, op->opcode, reg, b);
  return reg;
}

static void encode_shift(const encoder *e, const scalar_op *op, int reg) {
  enum { SHIFT = 0xc1, RORX = X86_VECTOR(3, 3, 0xf0) | X86_IMMEDIATE };
  int width = op->size == 8 ? X86_WIDE : 0;
  int64_t count = constant(e, op->args[1]) & 63;
  if (op->opcode == ROTATE_LEFT) {
    vector(e, RORX | width, reg, 0, integer_operand(e, op->args[0], RAX), 8 * op->size - count);
  } else if (scalar_is_constant(e->c, op->args[1])) {
    load(e, reg, op->args[0]);
    x86_integer(e->a, op->size, SHIFT, op->opcode, x86_register(reg));
    x86_byte(e->a, (int)count);
  } else {
    int prefix = op->opcode == SHIFT_LEFT ? 1 : op->opcode == SHIFT_SIGNED ? 2 : 3;
    int by = in_register(e, op->args[1], RDX);
    vector(e, X86_VECTOR(2, prefix, 0xf7) | width, reg, by, integer_operand(e, op->args[0], RAX),
           0);
  }
}

static void encode_double_width(const encoder *e, const scalar_op *op) {
  enum { UNARY = 0xf7, REX_W = 0x48, CQO = 0x99 };
  x86_operand second = integer_operand(e, op->args[1], RDX);
  if (is_register(second, RDX) && op->opcode != UNSIGNED_PRODUCT)
    put(e, second = slot(e, 0), RDX, false);
  load(e, RAX, op->args[0]);
  if (op->opcode == UNSIGNED_DIVISION) x86_set(e->a, RDX, 0);
  if (op->opcode == SIGNED_DIVISION) {
    x86_byte(e->a, REX_W);
    x86_byte(e->a, CQO);
  }
  x86_integer(e->a, 8, UNARY, op->opcode, second);
}

static void set_flags(const encoder *e, const scalar_op *op) {
  with_operand(e, 8, X86_CMP, in_register(e, op->args[0], RAX), op->args[1]);
}

static void encode_select(const encoder *e, const scalar_op *op, int reg) {
  bool holds_first = e->homes[op->args[2]].reg == reg;
  set_flags(e, op);
  load(e, reg, op->args[3 - holds_first]);
  x86_integer(e->a, 8, CMOV + (op->opcode ^ holds_first), reg,
              integer_operand(e, op->args[2 + holds_first], RDX));
}

/* The instruction overwrites one of its operands. */
static void encode_multiply_add(const encoder *e, const scalar_op *op, int reg) {
  bool onto_addend = e->homes[op->args[2]].reg == reg;
  bool onto_second = e->homes[op->args[1]].reg == reg;
  scalar factor = op->args[onto_second], other = op->args[!onto_second];
  if (!onto_addend) load(e, reg, factor);
  int source = in_register(e, onto_addend ? factor : other, 1);
  vector(e, onto_addend ? VFMADD231PS : VFMADD213PS, reg, source,
         home(e, onto_addend ? other : op->args[2]), 0);
}

static void encode_from_integer(const encoder *e, const scalar_op *op, int reg) {
  /* A conversion keeps the upper lanes of a source, and would wait for whatever that held. */
  if (op->opcode != (VMOVD | X86_WIDE)) vector(e, VPXOR, 0, 0, x86_register(0), 0);
  vector(e, op->opcode, reg, 0, integer_operand(e, op->args[0], RAX), 0);
}

/* ---- Memory ---- */

static void encode_store(const encoder *e, const scalar_op *op) {
  x86_operand to = x86_at(in_register(e, op->args[0], RAX), op->offset);
  if (is_real(e, op->args[1]))
    vector(e, op->dtype == STK_F32 ? VMOVSS_STORE : VMOVQ_STORE, in_register(e, op->args[1], 0), 0,
           to, 0);
  else
    x86_integer(e->a, (int)stk_dtype_size(op->dtype), X86_STORE, in_register(e, op->args[1], RDX),
                to);
}

static void encode_copy(const encoder *e, const scalar_op *op) {
  bool fills = is_real(e, op->args[1]);
  x86_operand to = x86_at(in_register(e, op->args[0], RAX), op->offset);
  x86_operand from =
      fills ? home(e, op->args[1]) : x86_at(in_register(e, op->args[1], RDX), op->immediate);
  for (int left = op->size, bytes = e->c->vector_bytes; left > 0; left -= bytes) {
    while (bytes > left) bytes /= 2;
    int fetching = bytes == 4 ? VMOVSS : bytes == 8 ? VMOVSD : VMOVUPS;
    x86_vector(e->a, (x86_vector_instr){fetching, (int)stk_max(16, bytes), .rm = from});
    x86_vector(e->a, (x86_vector_instr){fetching + (VMOVUPS_STORE - VMOVUPS),
                                        (int)stk_max(16, bytes), .rm = to});
    to.offset += bytes;
    from.offset += fills ? 0 : bytes;
  }
}

/* ---- Calls and jumps ---- */

/* Those that a call would destroy. */
static uint32_t live_registers(const encoder *e) {
  uint32_t live = 0;
  for (int r = 0; r < 2 * REGISTERS; r++)
    if (e->homes[e->owners[r]].last_use > e->now && (r >= REGISTERS || !scalar_survives_calls(r)))
      live |= 1U << r;
  return live;
}

static void save(const encoder *e, uint32_t live) {
  for (int r = 0; r < 2 * REGISTERS; r++)
    if (live >> r & 1) put(e, slot(e, KERNEL_SLOTS + r), r % REGISTERS, r >= REGISTERS);
}

static void restore(const encoder *e, uint32_t live) {
  for (int r = 0; r < 2 * REGISTERS; r++)
    if (live >> r & 1)
      load_typed(e, r % REGISTERS, r < REGISTERS ? STK_I64 : STK_F64, slot(e, KERNEL_SLOTS + r));
}

static void call(const encoder *e, x86_operand function) {
  x86_clear_upper_lanes(e->a);
  x86_call(e->a, function);
}

static void call_kernel(const encoder *e, const scalar_op *op, uint32_t live) {
  static const int addresses[KERNEL_SLOTS] = {RSI, RDX, RCX, R8};
  save(e, live);
  for (int i = 0; i < (op->kind == SCALAR_RARELY ? 1 : 3) && op->args[i]; i++)
    put(e, slot(e, i), in_register(e, op->args[i], 0), is_real(e, op->args[i]));
  for (int i = 0; i < KERNEL_SLOTS; i++) x86_integer(e->a, 8, X86_LEA, addresses[i], slot(e, i));
  x86_set(e->a, RDI, 1);
  x86_set(e->a, RAX, op->bits);
  call(e, x86_register(RAX));
  restore(e, live);
  load_typed(e, result_register(e), op->dtype, slot(e, KERNEL_SLOTS - 1));
  finish(e, result_register(e));
}

static void encode_call(encoder *e, const scalar_op *op) {
  save(e, live_registers(e));
  collect_transfers(e, e->now);
  make_transfers(e);
  if (op->immediate < 0)
    call(e, x86_register(CALLEE_REGISTER));
  else
    x86_call_earlier(e->a, (int)op->immediate);
  restore(e, live_registers(e));
}

static void jump_to(encoder *e, x86_condition condition, int label) {
  STK_PUSH(e->c->arena, e->jumps, (pending_jump){x86_jump_ahead(e->a, condition), label});
}

static void start_detour(encoder *e, x86_condition condition) {
  int jump = x86_jump_ahead(e->a, condition);
  STK_PUSH(e->c->arena, e->detours, (detour){e->now, jump, jump, live_registers(e)});
}

static void encode_rarely(encoder *e, const scalar_op *op) {
  enum { VMOVD_OUT = X86_VECTOR(1, 1, 0x7e) };
  vector(e, VMOVD_OUT, in_register(e, op->args[2], 0), 0, x86_register(RAX), 0);
  x86_integer(e->a, 4, X86_TEST, RAX, x86_register(RAX));
  start_detour(e, X86_NOT_EQUAL);
  finish(e, in_register(e, op->args[1], 0));
  e->detours.items[e->detours.count - 1].resume = e->a->code.count;
}

static void encode_branch(encoder *e, const scalar_op *op) {
  set_flags(e, op);
  collect_transfers(e, e->now);
  if (e->transfers.count)
    start_detour(e, (x86_condition)op->opcode);
  else
    jump_to(e, (x86_condition)op->opcode, op->label);
  e->transfers.count = 0;
}

static void encode_jump(encoder *e, int label) {
  collect_transfers(e, e->now);
  make_transfers(e);
  if (e->c->labels.items[label] != e->now + 1 || scalar_at(e->c, e->now)->kind == SCALAR_BRANCH)
    jump_to(e, X86_ALWAYS, label);
}

static void encode_detour(encoder *e, const detour *d) {
  const scalar_op *op = scalar_at(e->c, e->now = d->op);
  x86_land(e->a, d->jump);
  if (op->kind == SCALAR_BRANCH) {
    encode_jump(e, op->label);
    return;
  }
  if (op->kind == SCALAR_RARELY) {
    call_kernel(e, op, d->live);
  } else {
    save(e, d->live);
    load(e, RDI, op->args[0]);
    call(e, x86_at(RDI, offsetof(stk_services, poll)));
    x86_integer(e->a, 8, X86_TEST, RAX, x86_register(RAX));
    jump_to(e, X86_NOT_EQUAL, e->c->labels.count);
    restore(e, d->live);
    x86_set(e->a, FUEL_REGISTER, TRIPS_BETWEEN_POLLS);
  }
  x86_jump_back(e->a, X86_ALWAYS, d->resume);
}

/* ---- The function ---- */

/* Returns the register that has the value, or NO_REGISTER if the operation is not of that kind. */
static int encode_value(const encoder *e, const scalar_op *op) {
  int reg = result_register(e);
  const scalar *args = op->args;
  switch (op->kind) {
    case SCALAR_INTEGER: return encode_integer(e, op);
    case SCALAR_SHIFT: encode_shift(e, op, reg); break;
    case SCALAR_SCALED_SUM: {
      int base = in_register(e, args[0], RAX), index = in_register(e, args[1], RDX);
      x86_integer(e->a, op->size, X86_LEA, reg,
                  (x86_operand){X86_MEMORY, base, index, (int)op->immediate, 0});
      break;
    }
    case SCALAR_DOUBLE_WIDTH: encode_double_width(e, op); return (int)op->immediate;
    case SCALAR_EXTEND: load_typed(e, reg, op->dtype, home(e, args[0])); break;
    case SCALAR_COMPARE:
      set_flags(e, op);
      x86_set(e->a, RAX, 0);
      x86_integer(e->a, 4, SETCC + op->opcode, 0, x86_register(RAX));
      return RAX;
    case SCALAR_SELECT: encode_select(e, op, reg); break;
    case SCALAR_UNARY: vector(e, op->opcode, reg, 0, home(e, args[0]), op->immediate); break;
    case SCALAR_BINARY: {
      bool swap = e->homes[args[0]].reg == NO_REGISTER && e->homes[args[1]].reg != NO_REGISTER &&
                  ((op->opcode & 0xf0ff) == VADDPS || (op->opcode & 0xf0ff) == VMULPS);
      int first = in_register(e, args[swap], 0);
      vector(e, op->opcode, reg, first, home(e, args[!swap]), op->immediate);
      break;
    }
    case SCALAR_MULTIPLY_ADD: encode_multiply_add(e, op, reg); break;
    case SCALAR_BLEND: {
      int otherwise = in_register(e, args[1], 0), mask = in_register(e, args[2], 1);
      vector(e, VBLENDVPS, reg, otherwise, home(e, args[0]), mask << 4);
      break;
    }
    case SCALAR_FROM_INTEGER: encode_from_integer(e, op, reg); break;
    case SCALAR_TO_INTEGER: {
      int source = in_register(e, args[0], 0);
      bool stores = (op->opcode & 0xff) == 0x7e; /* then its operands are the other way round */
      vector(e, op->opcode, stores ? source : reg, 0, x86_register(stores ? reg : source), 0);
      break;
    }
    case SCALAR_LOAD:
      load_typed(e, reg, op->dtype, x86_at(in_register(e, args[0], RAX), op->offset));
      break;
    default: return NO_REGISTER;
  }
  return reg;
}

static void encode_op(encoder *e, const scalar_op *op) {
  int reg = encode_value(e, op);
  if (reg != NO_REGISTER) finish(e, reg);
  switch (op->kind) {
    case SCALAR_KERNEL: call_kernel(e, op, live_registers(e)); break;
    case SCALAR_RARELY: encode_rarely(e, op); break;
    case SCALAR_STORE: encode_store(e, op); break;
    case SCALAR_COPY: encode_copy(e, op); break;
    case SCALAR_CALL: encode_call(e, op); break;
    case SCALAR_POLL:
      x86_immediate(e->a, X86_SUB, x86_register(FUEL_REGISTER), 1);
      start_detour(e, X86_EQUAL);
      break;
    case SCALAR_LABEL: e->label_positions[op->label] = e->a->code.count; break;
    case SCALAR_JUMP: encode_jump(e, op->label); break;
    case SCALAR_BRANCH: encode_branch(e, op); break;
    default: break;
  }
  int owned = e->homes[e->now].reg;
  if (owned != NO_REGISTER && owned != (op->real ? NO_REGISTER : RSP))
    e->owners[op->real * REGISTERS + owned] = e->now;
}

bool scalar_encode(x86_assembler *a, const scalar_code *c) {
  enum { MOST_FRAME_BYTES = 32 << 10, ALIGNING_BYTES = 8 };
  static const int kept[] = {RBX, RBP, R12, R13, R14, R15};
  int slot_count = 0;
  encoder e = {a, c, scalar_assign_homes(c, &slot_count),
               .label_positions = STK_NEW(c->arena, int, c->labels.count + 1)};
  int64_t frame_bytes = slot(&e, FIRST_SLOT + slot_count).offset + ALIGNING_BYTES;
  if (c->failed || frame_bytes > MOST_FRAME_BYTES) return false;
  for (size_t i = 0; i < STK_COUNT_OF(kept); i++) x86_push(a, kept[i]);
  x86_immediate(a, X86_SUB, x86_register(RSP), frame_bytes);
  x86_set(a, FUEL_REGISTER, TRIPS_BETWEEN_POLLS);
  for (scalar v = 1; scalar_at(c, v)->kind == SCALAR_GIVEN; v++)
    if (e.homes[v].needed)
      add_transfer(&e, home(&e, v), x86_register((int)scalar_at(c, v)->immediate), v);
  make_transfers(&e);

  for (e.now = 1; e.now < c->ops.count; e.now++)
    if (e.homes[e.now].needed) encode_op(&e, scalar_at(c, e.now));

  x86_set(a, RAX, 0);
  e.label_positions[c->labels.count] = a->code.count;
  x86_clear_upper_lanes(a);
  x86_immediate(a, X86_ADD, x86_register(RSP), frame_bytes);
  for (int i = STK_COUNT_OF(kept) - 1; i >= 0; i--) x86_pop(a, kept[i]);
  x86_return(a);
  for (int i = 0; i < e.detours.count; i++) encode_detour(&e, &e.detours.items[i]);
  for (int i = 0; i < e.jumps.count; i++)
    x86_aim(a, e.jumps.items[i].jump, e.label_positions[e.jumps.items[i].label]);
  return true;
}
