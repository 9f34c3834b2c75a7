/* A function on scalars, as operations that each give one value and are close to one machine
 * instruction. An integer, a bool, an address or the bits of a 16-bit float fill a general
 * register, extended as their type is. A float32 or float64 is the first lane of a vector register.
 *
 * Control flow is structured. Values cross a jump as moves to the parameters of its label. */
#ifndef STK_CODEGEN_X86_SCALAR_CODE_H
#define STK_CODEGEN_X86_SCALAR_CODE_H

#include "codegen/x86/lanes.h"

/* The number of the operation that gives it, or 0 for none. */
typedef int scalar;

typedef enum {
  SCALAR_CONSTANT,
  SCALAR_INTEGER,      /* `opcode` on a and b; a `size` of 4 clears the upper half */
  SCALAR_SHIFT,        /* likewise, with a scalar_shift_kind */
  SCALAR_SCALED_SUM,   /* a + b * immediate */
  SCALAR_DOUBLE_WIDTH, /* an unsigned product or a division; `immediate` is RAX or RDX */
  SCALAR_EXTEND,       /* from `dtype` */
  SCALAR_COMPARE,      /* whether a and b meet the x86_condition in `opcode` */
  SCALAR_SELECT,       /* if they do c, or else d */
  SCALAR_UNARY,        /* these four are on vector registers */
  SCALAR_BINARY,
  SCALAR_MULTIPLY_ADD,
  SCALAR_BLEND, /* c ? a : b */
  SCALAR_FROM_INTEGER,
  SCALAR_TO_INTEGER,
  SCALAR_KERNEL, /* `bits` is a kernel, and `dtype` its result's type */
  SCALAR_RARELY, /* b, unless the mask c is set: then what the kernel makes of a */
  SCALAR_STACK,  /* from here on no two are the same; the address of the frame's spare bytes */
  SCALAR_GIVEN,  /* the function's argument in the register `immediate` */
  SCALAR_LOAD,   /* of `dtype`, at a + offset */
  SCALAR_PARAM,
  SCALAR_MOVE,  /* a to parameter `immediate` of `label`, at the next jump or branch */
  SCALAR_STORE, /* from here on they have effects; b, at a + offset */
  SCALAR_COPY,  /* `size` bytes to a + offset, from b + immediate or of the real constant b */
  SCALAR_PASS,  /* a in the register `immediate`, to the next call */
  SCALAR_CALL,  /* of CALLEE_REGISTER if `immediate` is negative, or else of the code there */
  SCALAR_POLL,  /* now and then calls the stk_services a, and returns if that fails */
  SCALAR_LABEL, /* its parameters follow it */
  SCALAR_JUMP,
  SCALAR_BRANCH, /* if a and b meet the condition */
} scalar_kind;

typedef enum {
  ROTATE_LEFT = 0,
  SHIFT_LEFT = 4,
  SHIFT_RIGHT = 5,
  SHIFT_SIGNED = 7
} scalar_shift_kind;
enum { UNSIGNED_PRODUCT = 4, UNSIGNED_DIVISION = 6, SIGNED_DIVISION = 7 };
enum { CALLEE_REGISTER = R11 };

typedef struct {
  int64_t lowest, highest;
} scalar_range;

typedef struct {
  scalar_kind kind;
  int opcode, size, label;
  stk_dtype dtype;
  scalar args[4];
  int64_t immediate, offset;
  uint64_t bits;
  bool real;
  bool hidden;        /* it lies in a loop or a branch that has ended */
  scalar_range range; /* of an integer, taken as signed */
  scalar same_hash;
} scalar_op;

enum { SCALAR_BUCKETS = 256 };

typedef struct {
  stk_arena *arena;
  int vector_bytes;
  bool failed;
  STK_LIST(scalar_op) ops;
  STK_LIST(scalar) labels;
  int64_t stack_bytes; /* at SCALAR_STACK */
  lane_code lanes;     /* reused */
  scalar buckets[SCALAR_BUCKETS];
} scalar_code;

static inline bool scalar_is_real(stk_dtype dtype) { return dtype == STK_F32 || dtype == STK_F64; }
static inline scalar_op *scalar_at(const scalar_code *c, scalar v) { return &c->ops.items[v]; }
static inline bool scalar_is_constant(const scalar_code *c, scalar v) {
  return scalar_at(c, v)->kind == SCALAR_CONSTANT;
}

/* ---- code.c ---- */

/* Gives an earlier operation instead if that is the same. */
scalar scalar_add(scalar_code *c, scalar_op op);
scalar scalar_number(scalar_code *c, int64_t value);
scalar scalar_constant(scalar_code *c, stk_dtype dtype, uint64_t bits);

/* Forgets the operations from `first` on. */
void scalar_truncate(scalar_code *c, scalar first);

/* Keeps later operations from reusing those from `first` on, which may not have run. */
void scalar_hide(scalar_code *c, scalar first);

scalar_range scalar_range_of_type(stk_dtype dtype);
scalar scalar_load(scalar_code *c, stk_dtype dtype, scalar base, int64_t offset);
void scalar_store(scalar_code *c, stk_dtype dtype, scalar base, int64_t offset, scalar value);

int scalar_new_label(scalar_code *c);
void scalar_place_label(scalar_code *c, int label);
scalar scalar_param(scalar_code *c, stk_dtype dtype);
void scalar_move(scalar_code *c, int label, int param, scalar value);
void scalar_jump(scalar_code *c, int label);

/* ---- integers.c: these simplify as far as their operands' ranges allow ---- */

scalar scalar_integer(scalar_code *c, int opcode, scalar a, scalar b);
scalar scalar_wrap(scalar_code *c, scalar x, stk_dtype dtype);
scalar scalar_compare(scalar_code *c, x86_condition condition, scalar a, scalar b);
scalar scalar_select(scalar_code *c, scalar condition, scalar a, scalar b);
void scalar_branch_unless(scalar_code *c, scalar condition, int label);

/* Narrows the ranges of the parameters from `first` on, in code that runs only if `condition`. */
void scalar_assume(scalar_code *c, scalar condition, scalar first);

/* The result of an op on integers or bools of `dtype`, or 0 if that is left to its kernel. */
scalar scalar_integer_op(scalar_code *c, const stk_instr *instr, stk_dtype dtype, scalar a,
                         scalar b);

/* ---- apply.c ---- */

/* Any op that a loop can have, on operands of which the last is of type `from`. */
scalar scalar_apply(scalar_code *c, const stk_instr *instr, stk_dtype from, const scalar *args);

/* ---- registers.c and encode.c ---- */

enum { FUEL_REGISTER = R15, NO_REGISTER = -1 };

/* Where a value is for all of its life. RAX, RDX and the first two vector registers hold none. */
typedef struct {
  bool needed;
  int reg, slot;
  scalar last_use;
} scalar_home;

static inline bool scalar_survives_calls(int reg) { return reg == RBX || reg == RBP || reg >= R12; }

/* Returns a home for each operation. */
scalar_home *scalar_assign_homes(const scalar_code *c, int *slot_count);

/* Appends the function, which returns a stk_status. */
bool scalar_encode(x86_assembler *a, const scalar_code *c);

#endif
