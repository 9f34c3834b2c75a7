/* MLIR's bytecode container, parsed into a tree of ops. Attributes and types stay encoded until
 * they are asked for by index, so those of dialects that we do not know cost nothing.
 *
 * Nothing in this folder returns a failure: it owns only arena memory, and leaves by longjmp. */
#ifndef STK_IR_BYTECODE_MLIR_H
#define STK_IR_BYTECODE_MLIR_H

#include "base/arena.h"
#include "base/bytes.h"
#include "base/dtype.h"

#define STK_MLIR_ABSENT UINT64_MAX /* in place of an attribute's index */

/* For "%.*s": enough of a name from the bytecode to recognise it. */
#define STK_MLIR_TEXT(bytes) \
  (int)((bytes).size < 200 ? (bytes).size : 200), (const char *)(bytes).data

typedef enum {
  STK_DIALECT_OTHER,
  STK_DIALECT_BUILTIN,
  STK_DIALECT_VHLO,
  STK_DIALECT_SDY
} stk_mlir_dialect;

typedef struct {
  stk_mlir_dialect dialect; /* OTHER also for an entry that is stored as text */
  stk_bytes encoding;
  const void *decoded; /* kept by whoever decodes the entry */
} stk_mlir_entry;

typedef struct {
  stk_bytes dialect, name;
  const struct stk_vhlo_op *meaning; /* kept by whoever looks it up */
} stk_mlir_op_name;

typedef struct {
  uint64_t type;
  const struct stk_binding *binding; /* kept by whoever translates the definition */
} stk_mlir_value;

typedef struct stk_mlir_op stk_mlir_op;

/* A region of at most one block. */
typedef struct {
  stk_mlir_value *args;
  stk_mlir_op *ops;
  int arg_count, op_count;
} stk_mlir_region;

struct stk_mlir_op {
  stk_mlir_op_name *name;
  uint64_t location, dictionary; /* attributes */
  stk_bytes properties;
  stk_mlir_value **operands;
  stk_mlir_value *results;
  stk_mlir_region *regions;
  int operand_count, result_count, region_count;
};

typedef struct {
  stk_arena arena;
  jmp_buf on_failure;
  stk_status failure;
  stk_bytes file;
  uint64_t version;
  STK_LIST(stk_bytes) strings, dialects, properties;
  STK_LIST(stk_mlir_op_name) op_names;
  STK_LIST(stk_mlir_entry) attrs, types;
  stk_mlir_region top;
  size_t tensors_in_tuples; /* kept by whoever decodes types */
} stk_mlir;

typedef struct {
  stk_mlir *mlir;
  const unsigned char *at, *end;
} stk_mlir_cursor;

/* Fills in the tables and the tree from mlir->file. */
void stk_mlir_parse(stk_mlir *mlir);

/* Both store the failure and jump to on_failure. */
_Noreturn void stk_mlir_fail(stk_mlir *mlir, stk_status failure);
_Noreturn void stk_mlir_malformed(const stk_mlir_cursor *cursor, const char *problem);

/* The bytes are part of the file. */
static inline stk_mlir_cursor stk_mlir_open(stk_mlir *mlir, stk_bytes bytes) {
  return (stk_mlir_cursor){mlir, bytes.data, bytes.data + bytes.size};
}

stk_bytes stk_mlir_bytes(stk_mlir_cursor *cursor, uint64_t size);
uint64_t stk_mlir_varint(stk_mlir_cursor *cursor);
int64_t stk_mlir_signed_varint(stk_mlir_cursor *cursor);
stk_bytes stk_mlir_string(stk_mlir_cursor *cursor);

/* The length of a list whose items follow, and so at most the number of bytes left. */
int stk_mlir_count(stk_mlir_cursor *cursor);

#endif
