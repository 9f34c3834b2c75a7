/* Encodes x86-64 instructions. It knows their formats, and its callers know their opcodes. */
#ifndef STK_CODEGEN_X86_ASSEMBLER_H
#define STK_CODEGEN_X86_ASSEMBLER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15 };

/* Constants lie after the code, as vectors of this size. The first two are not splats. */
enum { X86_CONSTANT_BYTES = 64, X86_LANE_NUMBERS = 0, X86_ONES_THEN_ZEROS = 1 };

typedef struct {
  enum { X86_REGISTER, X86_MEMORY, X86_CONSTANT } kind;
  int base;         /* or the register itself, or the constant's number */
  int index, scale; /* a scale of 0 means no index */
  int32_t offset;
} x86_operand;

static inline x86_operand x86_register(int number) { return (x86_operand){.base = number}; }
static inline x86_operand x86_at(int base, int64_t offset) {
  return (x86_operand){X86_MEMORY, base, .offset = (int32_t)offset};
}
static inline bool x86_fits(int64_t offset) {
  return offset > INT32_MIN / 2 && offset < INT32_MAX / 2;
}

typedef struct {
  int position, end;
  int constant; /* or if negative, the complement of the position of a function that is called */
} x86_constant_use;

typedef struct {
  stk_arena *arena;
  STK_LIST(uint8_t) code;
  STK_LIST(uint64_t) splats;
  STK_LIST(x86_constant_use) constant_uses;
} x86_assembler;

void x86_byte(x86_assembler *a, int byte);
void x86_int32(x86_assembler *a, int64_t value);

/* An integer instruction on operands of `size` bytes. Two-byte opcodes are written 0x0fxx. `reg`
 * is the register field, which for some opcodes selects the operation. */
void x86_integer(x86_assembler *a, int size, int opcode, int reg, x86_operand rm);

enum {
  X86_ADD = 0x03,
  X86_OR = 0x0b,
  X86_AND = 0x23,
  X86_SUB = 0x2b,
  X86_XOR = 0x33,
  X86_CMP = 0x3b,
  X86_TEST = 0x85,
  X86_STORE = 0x89,
  X86_LOAD = 0x8b,
  X86_LEA = 0x8d,
  X86_IMUL = 0x0faf,
};

/* One of X86_ADD to X86_CMP with an immediate, on 64 bits. */
void x86_immediate(x86_assembler *a, int opcode, x86_operand rm, int64_t value);
void x86_set(x86_assembler *a, int reg, uint64_t value);
void x86_push(x86_assembler *a, int reg);
void x86_pop(x86_assembler *a, int reg);
void x86_return(x86_assembler *a);
void x86_call(x86_assembler *a, x86_operand function);
void x86_call_earlier(x86_assembler *a, int position);

/* Spares the code that follows, which may be plain SSE, a penalty. */
void x86_clear_upper_lanes(x86_assembler *a);
void x86_align(x86_assembler *a, int bytes);

typedef enum {
  X86_BELOW = 2,
  X86_NOT_BELOW,
  X86_EQUAL,
  X86_NOT_EQUAL,
  X86_NOT_ABOVE,
  X86_ABOVE,
  X86_NEGATIVE,
  X86_LESS = 12,
  X86_NOT_LESS,
  X86_NOT_GREATER,
  X86_GREATER,
  X86_ALWAYS,
} x86_condition;

void x86_jump_back(x86_assembler *a, x86_condition condition, int position);

/* Returns the jump, for x86_land to aim at the code that follows it. */
int x86_jump_ahead(x86_assembler *a, x86_condition condition);
void x86_land(x86_assembler *a, int jump);
void x86_aim(x86_assembler *a, int jump, int position);

/* A vector opcode: its map (1 for 0F, 2 for 0F38, 3 for 0F3A), its implied prefix (0 for none, 1
 * for 66, 2 for F3, 3 for F2) and its byte. X86_WIDE sets the W bit. */
#define X86_VECTOR(map, prefix, byte) ((map) << 12 | (prefix) << 8 | (byte))
enum { X86_WIDE = 1 << 16, X86_IMMEDIATE = 1 << 17 };

typedef struct {
  int opcode;
  int bytes;       /* 16 or 32 give the VEX form, and 64 the EVEX form */
  int reg, source; /* `source` is 0 where the instruction has none */
  x86_operand rm;
  int immediate; /* if the opcode has X86_IMMEDIATE */
  int mask;      /* EVEX: a mask register, or 0 */
  bool zeroing;
} x86_vector_instr;

void x86_vector(x86_assembler *a, x86_vector_instr v);

x86_operand x86_splat(x86_assembler *a, uint64_t bits);

/* Appends the constants and points the code at them. */
void x86_finish(x86_assembler *a);

#endif
