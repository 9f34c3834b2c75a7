/* A loop's instructions as operations on vectors of 32-bit lanes, each close to one machine
 * instruction that AVX2 and AVX-512 share. In a lane, a narrow integer is extended, a 16-bit float
 * is a float32, and a bool is all ones or all zeros.
 *
 * A loop with any 64-bit type has lanes of 64 bits. Its `wide` operations work on those, and the
 * others as ever, on values that fill both halves of a lane. */
#ifndef STK_CODEGEN_X86_LANES_H
#define STK_CODEGEN_X86_LANES_H

#include "codegen/x86/assembler.h"
#include "plan/plan.h"

enum {
  VMOVUPS = X86_VECTOR(1, 0, 0x10),
  VSQRTPS = X86_VECTOR(1, 0, 0x51),
  VADDPS = X86_VECTOR(1, 0, 0x58),
  VMULPS = X86_VECTOR(1, 0, 0x59),
  VSUBPS = X86_VECTOR(1, 0, 0x5c),
  VMINPS = X86_VECTOR(1, 0, 0x5d), /* these two give their second operand for a NaN or a tie */
  VMAXPS = X86_VECTOR(1, 0, 0x5f),
  VDIVPS = X86_VECTOR(1, 0, 0x5e),
  VROUNDPS = X86_VECTOR(3, 1, 0x08) | X86_IMMEDIATE,
  VCVTDQ2PS = X86_VECTOR(1, 0, 0x5b),
  VCVTTPS2DQ = X86_VECTOR(1, 2, 0x5b),
  VCMPPS = X86_VECTOR(1, 0, 0xc2) | X86_IMMEDIATE,
  VPCMPEQD = X86_VECTOR(1, 1, 0x76),
  VPCMPGTD = X86_VECTOR(1, 1, 0x66),
  VPADDD = X86_VECTOR(1, 1, 0xfe),
  VPSUBD = X86_VECTOR(1, 1, 0xfa),
  VPMULLD = X86_VECTOR(2, 1, 0x40),
  VPMINSD = X86_VECTOR(2, 1, 0x39),
  VPMINUD = X86_VECTOR(2, 1, 0x3b),
  VPMAXSD = X86_VECTOR(2, 1, 0x3d),
  VPMAXUD = X86_VECTOR(2, 1, 0x3f),
  VPABSD = X86_VECTOR(2, 1, 0x1e),
  VPAND = X86_VECTOR(1, 1, 0xdb),
  VPOR = X86_VECTOR(1, 1, 0xeb),
  VPXOR = X86_VECTOR(1, 1, 0xef),
  VPSRLVD = X86_VECTOR(2, 1, 0x45),
  VPSRAVD = X86_VECTOR(2, 1, 0x46),
  VPSLLVD = X86_VECTOR(2, 1, 0x47),
  VPERMILPS = X86_VECTOR(3, 1, 0x04) | X86_IMMEDIATE,
  VPERM2F128 = X86_VECTOR(3, 1, 0x06) | X86_IMMEDIATE,
  VSHUFF32X4 = X86_VECTOR(3, 1, 0x23) | X86_IMMEDIATE,
  VMOVUPS_STORE = X86_VECTOR(1, 0, 0x11),
  VMOVSS_STORE = X86_VECTOR(1, 2, 0x11),
  VMOVQ_STORE = X86_VECTOR(1, 1, 0xd6),
  VMOVD = X86_VECTOR(1, 1, 0x6e),
  VBLENDVPS = X86_VECTOR(3, 1, 0x4a) | X86_IMMEDIATE,
  VPMOVZXDQ = X86_VECTOR(2, 1, 0x35),
  VFMADD132PS = X86_VECTOR(2, 1, 0x98),
  VFMADD213PS = X86_VECTOR(2, 1, 0xa8),
  VFMADD231PS = X86_VECTOR(2, 1, 0xb8),
};

/* For VPERMILPS. */
enum { LOW_HALVES_TWICE = 0xa0 };

/* Predicates of VCMPPS. */
enum {
  CMP_EQ = 0,
  CMP_UNORDERED = 3,
  CMP_NE = 4,
  CMP_ORDERED = 7,
  CMP_LT = 17,
  CMP_LE = 18,
  CMP_GT = 30
};

typedef enum {
  LANE_CONSTANT,
  LANE_LOAD,  /* of `dtype`, extended; one element for all lanes if the column stride is 0 */
  LANE_INDEX, /* the position that the instruction's access has reached */
  LANE_GET,   /* the accumulator numbered `immediate` */
  LANE_UNARY,
  LANE_BINARY,
  LANE_COMPARE,
  LANE_MULTIPLY_ADD, /* a * b + c */
  LANE_SELECT,       /* c ? a : b */
  LANE_SELECT_WHERE, /* compare(c, d) ? a : b */
  LANE_TAIL,         /* a in the lanes that lie inside the row, and b in the others */
  LANE_ROUND_TO_HALF,
  LANE_PACK,   /* the low halves of 64-bit lanes, side by side */
  LANE_RARELY, /* a, unless compare(c, d) in some lane: then what `kernel` makes of b */
  LANE_SET,    /* from here on they have effects */
  LANE_STORE,
} lane_kind;

/* The number of the operation that gives it. */
typedef int lane_value;

typedef struct {
  lane_kind kind;
  int opcode, immediate;
  int arg_count;
  lane_value args[4];
  uint64_t bits; /* CONSTANT: repeats to fill a vector */
  stk_map_kernel kernel;
  bool wide;
  int instr; /* LOAD, INDEX, STORE: the loop's instruction whose access it uses */
} lane_op;

typedef struct {
  stk_arena *arena;
  int vector_bytes;
  int lane_bytes;
  bool wide; /* the operations that are being added */
  bool fast_math;
  bool failed;
  STK_LIST(lane_op) ops;
} lane_code;

lane_value lane_add(lane_code *code, lane_op op);
lane_value lane_bits(lane_code *code, uint64_t bits);
lane_value lane_float(lane_code *code, float value);
lane_value lane_unary(lane_code *code, int opcode, lane_value a, int immediate);
lane_value lane_binary(lane_code *code, int opcode, lane_value a, lane_value b);
lane_value lane_compare(lane_code *code, int opcode, int predicate, lane_value a, lane_value b);
lane_value lane_select(lane_code *code, lane_value condition, lane_value a, lane_value b);
lane_value lane_multiply_add(lane_code *code, lane_value a, lane_value b, lane_value addend);

/* The form for the code's lanes of an opcode that is named for float32. */
int lane_opcode(const lane_code *code, int opcode);

/* An op on one or two floats. */
lane_value lane_float_op(lane_code *code, const stk_instr *instr, lane_value a, lane_value b);

/* These have a 64-bit integer, or a conversion to or from 64 bits, and need AVX-512. */
lane_value lane_wide_integer_op(lane_code *code, const stk_instr *instr, stk_dtype from,
                                lane_value a, lane_value b);
lane_value lane_widen(lane_code *code, lane_value x, stk_dtype from, stk_dtype to);
lane_value lane_narrow(lane_code *code, lane_value x, stk_dtype from, stk_dtype to);

/* The value of any instruction that has one, given those before it. Sets `failed` if it cannot. */
lane_value lane_translate(lane_code *code, const stk_loop *loop, int instr,
                          const lane_value *values);
void lane_store(lane_code *code, const stk_loop *loop, int instr, lane_value x);

lane_value lane_identity(lane_code *code, const stk_instr *fold);

/* Takes one more value into a fold's totals. */
lane_value lane_fold(lane_code *code, const stk_instr *fold, lane_value totals, lane_value value);

/* Leaves in lane 0 the total of the first `count` lanes. The others must hold the identity. */
lane_value lane_fold_across(lane_code *code, const stk_instr *fold, lane_value x, int64_t count);

#endif
