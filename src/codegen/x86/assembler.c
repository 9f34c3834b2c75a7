#include "codegen/x86/assembler.h"

#include <string.h>

enum { FIRST_SPLAT = 2, LANES = X86_CONSTANT_BYTES / 4 };

void x86_byte(x86_assembler *a, int byte) { STK_PUSH(a->arena, a->code, (uint8_t)byte); }

void x86_int32(x86_assembler *a, int64_t value) {
  for (int shift = 0; shift < 32; shift += 8) x86_byte(a, (int)((uint64_t)value >> shift & 0xff));
}

static void patch(x86_assembler *a, int position, int32_t value) {
  memcpy(a->code.items + position, &value, sizeof value);
}

/* EVEX scales one-byte offsets by a size that depends on the opcode, so it does without them. */
static void encode_operands(x86_assembler *a, int reg, x86_operand rm, bool short_offsets,
                            int bytes_after) {
  int field = (reg & 7) << 3;
  if (rm.kind == X86_REGISTER) {
    x86_byte(a, 0xc0 | field | (rm.base & 7));
    return;
  }
  if (rm.kind == X86_CONSTANT) {
    x86_byte(a, field | 5);
    x86_constant_use use = {a->code.count, a->code.count + 4 + bytes_after, rm.base};
    STK_PUSH(a->arena, a->constant_uses, use);
    x86_int32(a, rm.offset);
    return;
  }
  int mode = rm.offset == 0 && (rm.base & 7) != RBP            ? 0x00
             : short_offsets && rm.offset == (int8_t)rm.offset ? 0x40
                                                               : 0x80;
  if (rm.scale || (rm.base & 7) == RSP) {
    x86_byte(a, mode | field | 4);
    int index = rm.scale ? __builtin_ctz((unsigned)rm.scale) << 6 | (rm.index & 7) << 3 : RSP << 3;
    x86_byte(a, index | (rm.base & 7));
  } else {
    x86_byte(a, mode | field | (rm.base & 7));
  }
  if (mode == 0x40) x86_byte(a, rm.offset);
  if (mode == 0x80) x86_int32(a, rm.offset);
}

/* The R, X and B bits that extend the register numbers. */
static int extension_bits(int reg, x86_operand rm) {
  int index = rm.kind == X86_REGISTER ? rm.base >> 4 : rm.scale ? rm.index >> 3 : 0;
  int base = rm.kind == X86_CONSTANT ? 0 : rm.base >> 3 & 1;
  return (reg >> 3 & 1) << 2 | index << 1 | base;
}

void x86_integer(x86_assembler *a, int size, int opcode, int reg, x86_operand rm) {
  if (size == 2) x86_byte(a, 0x66);
  int rex = (size == 8) << 3 | extension_bits(reg, rm);
  if (rex || (size == 1 && reg >= RSP)) x86_byte(a, 0x40 | rex);
  if (opcode > 0xff) x86_byte(a, opcode >> 8);
  x86_byte(a, size == 1 && opcode <= 0xff ? opcode - 1 : opcode);
  encode_operands(a, reg, rm, true, 0);
}

void x86_immediate(x86_assembler *a, int opcode, x86_operand rm, int64_t value) {
  bool small = value == (int8_t)value;
  x86_integer(a, 8, small ? 0x83 : 0x81, opcode >> 3, rm);
  if (small)
    x86_byte(a, (int)value);
  else
    x86_int32(a, value);
}

void x86_set(x86_assembler *a, int reg, uint64_t value) {
  bool wide = value > UINT32_MAX;
  if (wide || reg >= R8) x86_byte(a, 0x40 | wide << 3 | reg >> 3);
  x86_byte(a, 0xb8 | (reg & 7));
  x86_int32(a, (uint32_t)value);
  if (wide) x86_int32(a, (int64_t)(value >> 32));
}

static void with_register(x86_assembler *a, int opcode, int reg) {
  if (reg >= R8) x86_byte(a, 0x41);
  x86_byte(a, opcode | (reg & 7));
}

void x86_push(x86_assembler *a, int reg) { with_register(a, 0x50, reg); }
void x86_pop(x86_assembler *a, int reg) { with_register(a, 0x58, reg); }
void x86_return(x86_assembler *a) { x86_byte(a, 0xc3); }

void x86_call(x86_assembler *a, x86_operand function) { x86_integer(a, 4, 0xff, 2, function); }

void x86_call_earlier(x86_assembler *a, int position) {
  x86_byte(a, 0xe8);
  x86_constant_use use = {a->code.count, a->code.count + 4, ~position};
  STK_PUSH(a->arena, a->constant_uses, use);
  x86_int32(a, 0);
}

void x86_clear_upper_lanes(x86_assembler *a) {
  enum { VZEROUPPER = 0x77f8c5 };
  for (int shift = 0; shift < 24; shift += 8) x86_byte(a, VZEROUPPER >> shift);
}

void x86_align(x86_assembler *a, int bytes) {
  while (a->code.count % bytes) x86_byte(a, 0x90);
}

int x86_jump_ahead(x86_assembler *a, x86_condition condition) {
  if (condition != X86_ALWAYS) x86_byte(a, 0x0f);
  x86_byte(a, condition == X86_ALWAYS ? 0xe9 : 0x80 | (int)condition);
  x86_int32(a, 0);
  return a->code.count;
}

void x86_aim(x86_assembler *a, int jump, int position) { patch(a, jump - 4, position - jump); }
void x86_land(x86_assembler *a, int jump) { x86_aim(a, jump, a->code.count); }

void x86_jump_back(x86_assembler *a, x86_condition condition, int position) {
  x86_aim(a, x86_jump_ahead(a, condition), position);
}

void x86_vector(x86_assembler *a, x86_vector_instr v) {
  int map = v.opcode >> 12 & 3;
  int extensions = (~extension_bits(v.reg, v.rm) & 7) << 5;
  int second = !!(v.opcode & X86_WIDE) << 7 | (~v.source & 15) << 3 | (v.opcode >> 8 & 3);
  if (v.bytes == 64) {
    x86_byte(a, 0x62);
    x86_byte(a, extensions | (~v.reg & 16) | map);
    x86_byte(a, second | 4);
    x86_byte(a, v.zeroing << 7 | 2 << 5 | (~v.source & 16) >> 1 | v.mask);
  } else {
    x86_byte(a, 0xc4);
    x86_byte(a, extensions | map);
    x86_byte(a, second | (v.bytes == 32) << 2);
  }
  x86_byte(a, v.opcode);
  int immediate_bytes = v.opcode & X86_IMMEDIATE ? 1 : 0;
  bool short_offsets = v.bytes != 64;
  encode_operands(a, v.reg, v.rm, short_offsets, immediate_bytes);
  if (immediate_bytes) x86_byte(a, v.immediate);
}

x86_operand x86_splat(x86_assembler *a, uint64_t bits) {
  enum { REMEMBERED = 128 };
  int at = a->splats.count - 1;
  int oldest = a->splats.count > REMEMBERED ? a->splats.count - REMEMBERED : 0;
  while (at >= oldest && a->splats.items[at] != bits) at--;
  if (at < oldest) {
    at = a->splats.count;
    STK_PUSH(a->arena, a->splats, bits);
  }
  return (x86_operand){X86_CONSTANT, .base = FIRST_SPLAT + at};
}

void x86_finish(x86_assembler *a) {
  x86_align(a, X86_CONSTANT_BYTES);
  int start = a->code.count;
  for (int lane = 0; lane < LANES; lane++) x86_int32(a, lane);
  for (int lane = 0; lane < LANES; lane++) x86_int32(a, lane < LANES / 2 ? -1 : 0);
  for (int i = 0; i < a->splats.count * LANES; i++)
    x86_int32(a, (uint32_t)(a->splats.items[i / LANES] >> i % 2 * 32));
  for (int i = 0; i < a->constant_uses.count; i++) {
    const x86_constant_use *use = &a->constant_uses.items[i];
    int target = use->constant < 0 ? ~use->constant : start + use->constant * X86_CONSTANT_BYTES;
    patch(a, use->position, target - use->end);
  }
}
