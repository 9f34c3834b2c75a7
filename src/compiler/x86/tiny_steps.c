/* Scalar code for steps with a few elements, and for while loops made only of such steps. Each
 * instruction's value has a slot on the stack; rare ops call their kernel on one element. */
#include "base/util.h"
#include "compiler/x86/x86.h"

enum { ARGS = RBX, RESULTS = R12, WORKSPACE = R13, TRIPS = R14, BASE = R9 };
enum { MOST_INSTRS = 256, CONDITION_SLOT = MOST_INSTRS, FRAME_BYTES = 8 * (MOST_INSTRS + 1) };
enum {
  MOVZX8 = 0x0fb6,
  MOVZX16,
  MOVSX8 = 0x0fbe,
  MOVSX16,
  MOVSX32 = 0x63,
  CMOV = 0x0f40,
  SETCC = 0x0f90
};
enum { UNARY = 0xf7, NOT = 2, NEG = 3, DIV = 6, IDIV = 7, SHIFT = 0xc1, SHL = 4, SHR = 5, SAR = 7 };

/* They keep recent values, which spares a trip through the stack. */
static const int holding_registers[] = {RSI, RDI, R8, R10, R11};
enum { HOLDING_REGISTERS = STK_COUNT_OF(holding_registers) };

typedef struct {
  x86_assembler *a;
  const stk_band *band;
  int64_t workspace_offset;
  bool is_condition; /* its one result goes to CONDITION_SLOT */
  bool failed;
  const stk_loop_step *step;
  const stk_instr *instrs;
  int64_t index[STK_LOOP_RANK];
  int held[HOLDING_REGISTERS]; /* one more than the instruction whose value each has, or 0 */
  int next_holder;
} scalar_code;

static x86_operand slot(int instr) { return x86_at(RSP, (int64_t)instr * 8); }
static int size_of(stk_dtype dtype) { return (int)stk_dtype_size(dtype); }
static bool is_signed(stk_dtype dtype) { return stk_dtype_kind_of(dtype) == STK_KIND_SIGNED; }
static bool is_integer(stk_dtype dtype) { return dtype <= STK_U64; }
static bool is_real(stk_dtype dtype) { return dtype == STK_F32 || dtype == STK_F64; }

/* May load BASE, so the operand must be used before the next one is located. */
static x86_operand locate(scalar_code *s, const stk_buffer *buffer, int64_t position) {
  const stk_place *place = &buffer->place;
  int64_t offset = position * size_of(buffer->dtype);
  if (place->home == STK_IN_RESULT && s->is_condition) return slot(CONDITION_SLOT);
  if (place->home <= STK_IN_TILE)
    offset +=
        s->workspace_offset + place->offset + (place->home == STK_IN_TILE ? s->band->offset : 0);
  else if (place->home == STK_IN_LOAN)
    x86_integer(s->a, 8, X86_LOAD, BASE, x86_at(WORKSPACE, s->workspace_offset + place->offset));
  else if (place->home == STK_IN_PROGRAM)
    x86_set(s->a, BASE, (uintptr_t)place->data);
  else
    x86_integer(s->a, 8, X86_LOAD, BASE,
                x86_at(place->home == STK_IN_ARGUMENT ? ARGS : RESULTS, place->offset * 8));
  s->failed |= !x86_fits(offset);
  return x86_at(place->home <= STK_IN_TILE ? WORKSPACE : BASE, offset);
}

static int64_t position_of(const scalar_code *s, int instr) {
  const stk_access *access = &s->instrs[instr].access;
  int64_t position = access->offset;
  for (int d = 0; d < s->step->loop.rank; d++) position += s->index[d] * access->strides[d];
  return position;
}

static x86_operand accessed(scalar_code *s, int instr) {
  return locate(s, s->instrs[instr].access.buffer, position_of(s, instr));
}

static bool is_known(const scalar_code *s, int instr) { return s->instrs[instr].kind <= STK_INDEX; }

/* Extended to 64 bits. */
static int64_t known_value(const scalar_code *s, int instr) {
  const stk_instr *known = &s->instrs[instr];
  if (known->kind == STK_INDEX) return position_of(s, instr);
  int spare = is_signed(known->dtype) ? 64 - 8 * size_of(known->dtype) : 0;
  return (int64_t)(known->bits << spare) >> spare;
}

static x86_operand in_memory(scalar_code *s, int instr) {
  if (s->instrs[instr].kind == STK_LOAD && !s->step->slots[instr].must_copy)
    return accessed(s, instr);
  if (is_known(s, instr)) {
    x86_set(s->a, BASE, (uint64_t)known_value(s, instr));
    x86_integer(s->a, 8, X86_STORE, BASE, slot(instr));
  }
  return slot(instr);
}

static void load_extended(scalar_code *s, int reg, stk_dtype dtype, x86_operand from) {
  int size = size_of(dtype);
  if (size < 4)
    x86_integer(s->a, 8, (is_signed(dtype) ? MOVSX8 : MOVZX8) + size - 1, reg, from);
  else if (dtype == STK_I32)
    x86_integer(s->a, 8, MOVSX32, reg, from);
  else
    x86_integer(s->a, size, X86_LOAD, reg, from);
}

static void load(scalar_code *s, int reg, int instr) {
  int holder = 0;
  while (holder < HOLDING_REGISTERS && s->held[holder] != instr + 1) holder++;
  stk_dtype dtype = s->instrs[instr].dtype;
  if (is_known(s, instr))
    x86_set(s->a, reg, (uint64_t)known_value(s, instr));
  else if (holder == HOLDING_REGISTERS)
    load_extended(s, reg, dtype, in_memory(s, instr));
  else /* a bool in a register is 0 or 1 throughout */
    load_extended(s, reg, dtype == STK_BOOL ? STK_U64 : dtype,
                  x86_register(holding_registers[holder]));
}

static void hold_rax(scalar_code *s, int instr) {
  x86_integer(s->a, 8, X86_LOAD, holding_registers[s->next_holder], x86_register(RAX));
  s->held[s->next_holder] = instr + 1;
  s->next_holder = (s->next_holder + 1) % HOLDING_REGISTERS;
}

static void forget_held(scalar_code *s) { memset(s->held, 0, sizeof s->held); }

/* Puts the first operand in RAX, the second in RCX and the third in RDX. */
static void load_operands(scalar_code *s, const stk_instr *instr) {
  for (int i = instr->arg_count - 1; i >= 0; i--) load(s, RAX + i, instr->args[i]);
}

static void on_rax(scalar_code *s, int opcode, int reg) {
  x86_integer(s->a, 8, opcode, RAX, x86_register(reg));
}

static void shift(scalar_code *s, int how, int reg, int count) {
  x86_integer(s->a, 8, SHIFT, how, x86_register(reg));
  x86_byte(s->a, count);
}

static void set_if(scalar_code *s, x86_condition condition) {
  x86_integer(s->a, 4, SETCC + (int)condition, 0, x86_register(RAX));
  x86_integer(s->a, 4, MOVZX8, RAX, x86_register(RAX));
}

static bool divide_by_constant(scalar_code *s, const stk_instr *instr) {
  enum { CQO = 0x99 };
  int64_t divisor = is_known(s, instr->args[1]) ? known_value(s, instr->args[1]) : 0;
  if (divisor < 2 || divisor > INT32_MAX) return false;
  bool has_sign = is_signed(instr->dtype), wants_rest = instr->op == STK_OP_REMAINDER;
  x86_set(s->a, RDX, 0);
  if (has_sign) {
    x86_byte(s->a, 0x48);
    x86_byte(s->a, CQO);
  }
  if (divisor & (divisor - 1)) {
    x86_integer(s->a, 8, UNARY, has_sign ? IDIV : DIV, x86_register(RCX));
    if (wants_rest) on_rax(s, X86_LOAD, RDX);
    return true;
  }
  /* A negative number is first raised by divisor - 1, so that the shift rounds toward zero. */
  x86_immediate(s->a, X86_AND, x86_register(RDX), divisor - 1);
  on_rax(s, X86_ADD, RDX);
  if (wants_rest) {
    x86_immediate(s->a, X86_AND, x86_register(RAX), divisor - 1);
    on_rax(s, X86_SUB, RDX);
  } else {
    shift(s, has_sign ? SAR : SHR, RAX, __builtin_ctzll((uint64_t)divisor));
  }
  return true;
}

static bool shift_by_constant(scalar_code *s, const stk_instr *instr, int how) {
  int64_t count = is_known(s, instr->args[1]) ? known_value(s, instr->args[1]) : -1;
  bool extended_rightly =
      how == SHL || size_of(instr->dtype) == 8 || (how == SAR) == is_signed(instr->dtype);
  if (count < 0 || count >= stk_dtype_bits(instr->dtype) || !extended_rightly) return false;
  shift(s, how, RAX, (int)count);
  return true;
}

/* Works on operands of `dtype` in RAX and RCX, and leaves the result in RAX. */
static bool integer_op(scalar_code *s, const stk_instr *instr, stk_dtype dtype) {
  x86_condition less = is_signed(dtype) ? X86_LESS : X86_BELOW;
  x86_condition at_most = is_signed(dtype) ? X86_NOT_GREATER : X86_NOT_ABOVE;
  switch (instr->op) {
    case STK_OP_ADD: on_rax(s, dtype == STK_BOOL ? X86_OR : X86_ADD, RCX); return true;
    case STK_OP_SUBTRACT: on_rax(s, X86_SUB, RCX); return true;
    case STK_OP_MULTIPLY: on_rax(s, X86_IMUL, RCX); return true;
    case STK_OP_AND: on_rax(s, X86_AND, RCX); return true;
    case STK_OP_OR: on_rax(s, X86_OR, RCX); return true;
    case STK_OP_XOR: on_rax(s, X86_XOR, RCX); return true;
    case STK_OP_NOT:
      x86_immediate(s->a, X86_XOR, x86_register(RAX), dtype == STK_BOOL ? 1 : -1);
      return true;
    case STK_OP_NEGATE: x86_integer(s->a, 8, UNARY, NEG, x86_register(RAX)); return true;
    case STK_OP_SHIFT_LEFT: return shift_by_constant(s, instr, SHL);
    case STK_OP_SHIFT_RIGHT_LOGICAL: return shift_by_constant(s, instr, SHR);
    case STK_OP_SHIFT_RIGHT_ARITHMETIC: return shift_by_constant(s, instr, SAR);
    case STK_OP_DIVIDE:
    case STK_OP_REMAINDER: return divide_by_constant(s, instr);
    case STK_OP_MAXIMUM:
    case STK_OP_MINIMUM:
      on_rax(s, X86_CMP, RCX);
      on_rax(s, CMOV + ((int)less ^ (instr->op == STK_OP_MINIMUM)), RCX);
      return true;
    case STK_OP_COMPARE:
      on_rax(s, X86_CMP, RCX);
      set_if(s, instr->comparison == STK_EQ   ? X86_EQUAL
                : instr->comparison == STK_NE ? X86_NOT_EQUAL
                : instr->comparison == STK_LT ? less
                                              : at_most);
      return true;
    case STK_OP_SIGN:
      x86_integer(s->a, 8, X86_LOAD, RCX, x86_register(RAX));
      shift(s, SAR, RCX, 63);
      on_rax(s, X86_TEST, RAX);
      set_if(s, X86_NOT_EQUAL);
      on_rax(s, X86_OR, RCX);
      return true;
    case STK_OP_CONVERT:
      if (instr->dtype != STK_BOOL) return is_integer(instr->dtype);
      on_rax(s, X86_TEST, RAX);
      set_if(s, X86_NOT_EQUAL);
      return true;
    default: return false;
  }
}

enum { SSE_LOAD = 0x10, SSE_STORE = 0x11, SSE_FROM_INTEGER = 0x2a, SSE_RESIZE = 0x5a };

/* On vector register 0. */
static void real_op(scalar_code *s, stk_dtype dtype, int byte, x86_operand rm) {
  int opcode =
      X86_VECTOR(1, dtype == STK_F32 ? 2 : 3, byte) | (byte == SSE_FROM_INTEGER ? X86_WIDE : 0);
  x86_vector(s->a, (x86_vector_instr){opcode, 16, .rm = rm});
}

static int real_opcode(stk_opcode op) {
  return op == STK_OP_ADD        ? 0x58
         : op == STK_OP_MULTIPLY ? 0x59
         : op == STK_OP_SUBTRACT ? 0x5c
         : op == STK_OP_DIVIDE   ? 0x5e
         : op == STK_OP_SQRT     ? 0x51
                                 : 0;
}

static void compare_reals(scalar_code *s, const stk_instr *instr, stk_dtype dtype) {
  static const int predicates[] = {[STK_EQ] = 0, [STK_NE] = 4, [STK_LT] = 17, [STK_LE] = 18};
  int opcode = X86_VECTOR(1, dtype == STK_F32 ? 2 : 3, 0xc2) | X86_IMMEDIATE;
  real_op(s, dtype, SSE_LOAD, in_memory(s, instr->args[0]));
  x86_operand second = in_memory(s, instr->args[1]);
  x86_vector(s->a, (x86_vector_instr){opcode, 16, .rm = second,
                                      .immediate = predicates[instr->comparison]});
  x86_vector(s->a, (x86_vector_instr){X86_VECTOR(1, 1, 0x7e), 16, .rm = x86_register(RAX)});
  x86_immediate(s->a, X86_AND, x86_register(RAX), 1);
}

static bool apply_in_rax(scalar_code *s, const stk_instr *instr, stk_dtype from) {
  bool flips_sign = is_real(from) && (instr->op == STK_OP_NEGATE || instr->op == STK_OP_ABS);
  if (is_real(from) && instr->op == STK_OP_COMPARE) {
    compare_reals(s, instr, from);
    return true;
  }
  if (!is_integer(from) && !flips_sign && instr->op != STK_OP_BITCAST_CONVERT) return false;
  load_operands(s, instr);
  if (instr->op == STK_OP_SELECT) {
    on_rax(s, X86_TEST, RAX);
    x86_integer(s->a, 8, CMOV + X86_EQUAL, RCX, x86_register(RDX));
    on_rax(s, X86_LOAD, RCX);
  } else if (flips_sign) {
    uint64_t sign = UINT64_C(1) << (stk_dtype_bits(from) - 1);
    x86_set(s->a, RCX, instr->op == STK_OP_ABS ? sign - 1 : sign);
    on_rax(s, instr->op == STK_OP_ABS ? X86_AND : X86_XOR, RCX);
  } else if (instr->op != STK_OP_BITCAST_CONVERT) {
    return integer_op(s, instr, from);
  }
  return true;
}

static bool apply_in_vector(scalar_code *s, const stk_instr *instr, stk_dtype from) {
  if (!is_real(instr->dtype)) return false;
  if (instr->op == STK_OP_CONVERT && is_integer(from) && from != STK_U64) {
    load(s, RAX, instr->args[0]);
    x86_vector(s->a, (x86_vector_instr){X86_VECTOR(1, 0, 0x57), 16, .rm = x86_register(0)});
    real_op(s, instr->dtype, SSE_FROM_INTEGER, x86_register(RAX));
    return true;
  }
  int opcode = instr->op == STK_OP_CONVERT ? SSE_RESIZE : real_opcode(instr->op);
  if (!is_real(from) || !opcode) return false;
  real_op(s, from, SSE_LOAD, in_memory(s, instr->args[0]));
  real_op(s, from, opcode, instr->arg_count > 1 ? in_memory(s, instr->args[1]) : x86_register(0));
  return true;
}

/* The operands' addresses are in RSI, RDX and RCX, and the result's in R8. */
static void call_kernel(scalar_code *s, stk_map_kernel kernel) {
  enum { INDIRECT = 0xff, CALL = 2 };
  x86_set(s->a, RDI, 1);
  x86_set(s->a, RAX, (uintptr_t)kernel);
  x86_integer(s->a, 4, INDIRECT, CALL, x86_register(RAX));
  forget_held(s);
}

static void apply(scalar_code *s, int i) {
  static const int address_registers[] = {RSI, RDX, RCX};
  const stk_instr *instr = &s->instrs[i];
  stk_dtype from = s->instrs[instr->args[0]].dtype;
  if (apply_in_vector(s, instr, from)) {
    real_op(s, instr->dtype, SSE_STORE, slot(i));
  } else if (apply_in_rax(s, instr, from)) {
    x86_integer(s->a, (int)stk_max(4, size_of(instr->dtype)), X86_STORE, RAX, slot(i));
    hold_rax(s, i);
  } else {
    for (int k = 0; k < instr->arg_count && k < (int)STK_COUNT_OF(address_registers); k++)
      x86_integer(s->a, 8, X86_LEA, address_registers[k], in_memory(s, instr->args[k]));
    x86_integer(s->a, 8, X86_LEA, R8, slot(i));
    call_kernel(s, instr->kernel);
  }
}

static void combine(scalar_code *s, int i) {
  const stk_instr *fold = &s->instrs[i];
  bool first = true;
  for (int d = 0; d < s->step->loop.rank; d++) first &= fold->access.strides[d] || !s->index[d];
  if (is_real(fold->dtype) && real_opcode(fold->op)) {
    if (first) {
      x86_set(s->a, RCX, fold->bits);
      x86_integer(s->a, 8, X86_STORE, RCX, slot(i));
    }
    real_op(s, fold->dtype, SSE_LOAD, first ? slot(i) : accessed(s, i));
    real_op(s, fold->dtype, real_opcode(fold->op), in_memory(s, fold->args[0]));
    real_op(s, fold->dtype, SSE_STORE, accessed(s, i));
  } else if (first || is_integer(fold->dtype)) {
    load(s, RAX, fold->args[0]);
    if (!first) load_extended(s, RCX, fold->dtype, accessed(s, i));
    if (!first) integer_op(s, fold, fold->dtype);
    x86_integer(s->a, size_of(fold->dtype), X86_STORE, RAX, accessed(s, i));
  } else {
    x86_integer(s->a, 8, X86_LEA, RDX, in_memory(s, fold->args[0]));
    x86_integer(s->a, 8, X86_LEA, RSI, accessed(s, i));
    x86_integer(s->a, 8, X86_LOAD, R8, x86_register(RSI));
    call_kernel(s, fold->kernel);
  }
}

static void emit_element(scalar_code *s) {
  forget_held(s);
  for (int i = 0; i < s->step->loop.instrs.count; i++) {
    const stk_instr *instr = &s->instrs[i];
    if (instr->kind == STK_APPLY) apply(s, i);
    if (instr->kind == STK_FOLD) combine(s, i);
    if (instr->kind == STK_LOAD && s->step->slots[i].must_copy) {
      load_extended(s, RCX, instr->dtype, accessed(s, i));
      x86_integer(s->a, 8, X86_STORE, RCX, slot(i));
    }
    if (instr->kind == STK_STORE) {
      load(s, RAX, instr->args[0]);
      x86_integer(s->a, size_of(instr->dtype), X86_STORE, RAX, accessed(s, i));
    }
  }
}

static void emit_box(scalar_code *s, const stk_step *step) {
  const stk_indexed_step *indexed = step->indexed;
  stk_dtype dtype = indexed->table->dtype;
  int size = size_of(dtype);
  x86_integer(s->a, 8, X86_LOAD, RDX, locate(s, indexed->offsets, 0));
  x86_integer(s->a, 8, X86_TEST, RDX, x86_register(RDX));
  int skip = x86_jump_ahead(s->a, X86_NEGATIVE);
  x86_operand start = locate(s, indexed->table, 0);
  start.index = RDX;
  start.scale = size;
  x86_integer(s->a, 8, X86_LEA, RDX, start);
  int64_t index[STK_LOOP_RANK] = {0};
  int64_t element = 0;
  do {
    int64_t offset = stk_strided_position(index, indexed->strides, indexed->rank) * size;
    x86_operand ends[] = {x86_at(RDX, offset), locate(s, indexed->boxes, element++)};
    s->failed |= !x86_fits(offset);
    load_extended(s, RAX, dtype, ends[step->kind == STK_STEP_SCATTER]);
    x86_integer(s->a, size, X86_STORE, RAX, ends[step->kind == STK_STEP_GATHER]);
  } while (stk_next_index(index, indexed->dims, indexed->rank));
  x86_land(s->a, skip);
}

bool x86_is_tiny(const stk_step *step) {
  enum { MOST_ELEMENTS = 16, MOST_OPERATIONS = 512 };
  for (int u = 0; u < step->uses.count; u++)
    if (step->uses.items[u].buffer->dtype > STK_F64) return false;
  if (step->kind == STK_STEP_GATHER || step->kind == STK_STEP_SCATTER)
    return step->indexed->count == 1 && !step->indexed->combine &&
           step->indexed->boxes->elements <= MOST_ELEMENTS;
  if (step->kind != STK_STEP_LOOP) return false;
  const stk_loop *loop = &step->loop->loop;
  return loop->dims[loop->rank - 1] <= MOST_ELEMENTS && loop->instrs.count <= MOST_INSTRS &&
         stk_loop_elements(loop) * loop->instrs.count <= MOST_OPERATIONS;
}

static void emit_step(scalar_code *s, const stk_step *step) {
  if (step->kind != STK_STEP_LOOP) {
    emit_box(s, step);
    return;
  }
  s->step = step->loop;
  s->instrs = step->loop->loop.instrs.items;
  do emit_element(s);
  while (stk_next_index(s->index, s->step->loop.dims, s->step->loop.rank));
}

static const int saved_registers[] = {ARGS, RESULTS, WORKSPACE, TRIPS};

static void enter(x86_assembler *a) {
  static const int given[] = {RDI, RSI, RDX, RCX};
  for (size_t i = 0; i < STK_COUNT_OF(saved_registers); i++) {
    x86_push(a, saved_registers[i]);
    x86_integer(a, 8, X86_LOAD, saved_registers[i], x86_register(given[i]));
  }
  x86_immediate(a, X86_SUB, x86_register(RSP), FRAME_BYTES);
}

static void leave(x86_assembler *a) {
  x86_immediate(a, X86_ADD, x86_register(RSP), FRAME_BYTES);
  for (int i = STK_COUNT_OF(saved_registers) - 1; i >= 0; i--) x86_pop(a, saved_registers[i]);
  x86_return(a);
}

bool x86_tiny_step(x86_assembler *a, const stk_band *band, const stk_step *step) {
  scalar_code s = {.a = a, .band = band};
  enter(a);
  emit_step(&s, step);
  leave(a);
  return !s.failed;
}

static bool emit_plan(x86_assembler *a, const stk_call_step *call, int which) {
  const stk_plan *plan = call->plans[which];
  scalar_code s = {
      .a = a, .workspace_offset = call->plan_offsets[which], .is_condition = which == 0};
  for (int b = plan->hoisted_bands; b < plan->bands.count; b++) {
    s.band = &plan->bands.items[b];
    for (int i = 0; i < s.band->steps.count; i++) {
      if (!stk_band_runs_whole(s.band) || !x86_is_tiny(s.band->steps.items[i])) return false;
      emit_step(&s, s.band->steps.items[i]);
    }
  }
  return !s.failed;
}

bool x86_tiny_while(x86_assembler *a, const stk_call_step *call) {
  enter(a);
  int top = a->code.count;
  if (!emit_plan(a, call, 1) || (call->trips < 0 && !emit_plan(a, call, 0))) return false;
  if (call->trips < 0)
    x86_integer(a, 4, MOVZX8, RAX, slot(CONDITION_SLOT));
  else
    x86_set(a, RAX, true);
  x86_integer(a, 4, X86_TEST, RAX, x86_register(RAX));
  int done = x86_jump_ahead(a, X86_EQUAL);
  x86_immediate(a, X86_SUB, x86_register(TRIPS), 1);
  x86_jump_back(a, X86_NOT_EQUAL, top);
  x86_land(a, done);
  leave(a);
  return true;
}
