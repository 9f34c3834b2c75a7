/* A traced function: a list of ops over numbered values. It knows no shapes, which come with the
 * data. Each op is given whole columns, that is, the same value for many elements at once; so a
 * function of one record costs no call, check or allocation per record.
 *
 * Immutable once finished, so any number of threads may run one. Give it back with stk_release. */
#ifndef STK_DATA_MAP_FN_H
#define STK_DATA_MAP_FN_H

#include "data/settings.h"

/* Every op. `name` is defined, with its settings, as stk_name_op in a file under ops/. */
#define STK_MAP_OPS(X) \
  X(constant)          \
  X(decode_raw)        \
  X(parse_example)     \
  X(reshape)           \
  X(shape)             \
  X(stack)             \
  X(take_row)

/* What a failure is about: one of an element's `rows` rows, or with no rows the whole element. */
typedef struct {
  int64_t element, row, rows;
} stk_culprit;

typedef struct stk_map_node stk_map_node;

/* One op applied to `count` elements, at least one. */
typedef struct {
  const stk_map_node *node;
  int64_t count;
  const stk_column *const *operands; /* their types and shapes are for the op to check */
  stk_column *results;               /* empty; to be built, or set to views */
  stk_pins *pins;       /* for the memory of new strings; those of operands and settings are safe */
  stk_culprit *culprit; /* to be set on failure; it starts as the whole of element 0 */
} stk_map_call;

enum { STK_ANY_COUNT = -1 };

typedef struct {
  const char *name;
  int operands, results; /* or STK_ANY_COUNT */
  /* Checks the node's settings, and may set its state. Optional. */
  stk_status (*prepare)(stk_map_node *node);
  void (*free_state)(void *state); /* called if there is any, also after `prepare` has failed */
  stk_status (*run)(const stk_map_call *call);
} stk_map_op;

#define STK_DECLARE_MAP_OP(name) extern const stk_map_op stk_##name##_op;
STK_MAP_OPS(STK_DECLARE_MAP_OP)

struct stk_map_node {
  const stk_map_op *op;
  stk_settings *settings;
  void *state;
  int operand_count, result_count;
  int *operands;
  int first_result;
};

/* The parameters are values 0 and up; the results of each node follow in order. */
typedef struct {
  stk_ref ref;
  int param_count, value_count, node_count, result_count;
  int most_operands;
  stk_map_node *nodes;
  int *results;
} stk_map_fn;

stk_status stk_map_fn_create(int param_count, stk_map_fn **out);

/* Retains the settings. After a failure the function is fit only to be released. */
stk_status stk_map_fn_add(stk_map_fn *function, const char *op, stk_settings *settings,
                          const int *operands, int operand_count, int result_count);
stk_status stk_map_fn_finish(stk_map_fn *function, const int *results, int result_count);

/* Applies it to elements [first, first + count) of a block. The results keep their origins. A
 * failure's culprit counts from `first`; elements before it may yet fail in a later op. */
stk_status stk_map_fn_run(stk_map_fn *function, stk_block *input, int64_t first, int64_t count,
                          stk_block **out, stk_culprit *culprit);

#endif
