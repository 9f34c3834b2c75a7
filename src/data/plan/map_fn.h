/* A traced function: a list of ops over numbered values. It knows no shapes, which come with the
 * data. Each op is given whole columns, that is, the same value for many elements at once; so a
 * function of one record costs no call, check or allocation per record.
 *
 * Immutable once finished, so any number of threads may run one. Give it back with stk_release. */
#ifndef STK_DATA_PLAN_MAP_FN_H
#define STK_DATA_PLAN_MAP_FN_H

#include "data/columns/settings.h"

/* Every op. `name` is defined, with its settings, as stk_name_op in a file under ops/. */
#define STK_MAP_OPS(X) \
  X(ask_for_program)   \
  X(axes)              \
  X(broadcast_to)      \
  X(call_host)         \
  X(check_shape)       \
  X(compute)           \
  X(concat)            \
  X(cond)              \
  X(constant)          \
  X(decode_csv)        \
  X(decode_image)      \
  X(decode_raw)        \
  X(decode_wav)        \
  X(decode_window)     \
  X(dense_lists)       \
  X(edit_strings)      \
  X(encode_image)      \
  X(equal_strings)     \
  X(find_strings)      \
  X(first_places)      \
  X(flat_lists)        \
  X(format_numbers)    \
  X(gather)            \
  X(hash_strings)      \
  X(join_rows)         \
  X(join_strings)      \
  X(make_lists)        \
  X(map_rows)          \
  X(nonzero)           \
  X(pad)               \
  X(parse_example)     \
  X(parse_tensor)      \
  X(random)            \
  X(range)             \
  X(read_file)         \
  X(regex)             \
  X(require)           \
  X(reshape)           \
  X(resize)            \
  X(sample_box)        \
  X(scatter)           \
  X(segment_sum)       \
  X(serialize_tensor)  \
  X(shape)             \
  X(slice)             \
  X(split_characters)  \
  X(split_strings)     \
  X(stablehlo)         \
  X(stateless_random)  \
  X(string_length)     \
  X(substring)         \
  X(tile)              \
  X(to_number)         \
  X(unwrap)            \
  X(warp)              \
  X(while_loop)        \
  X(wrap)

/* What a failure is about: one of an element's `rows` rows, or with no rows the whole element. */
typedef struct {
  int64_t element, row, rows;
} stk_culprit;

/* Where an element stands in its stream, which is all that random numbers depend on. */
typedef struct {
  uint64_t epoch; /* differs between the passes of one iterator */
  int64_t number;
  uint64_t entropy; /* for ops that have no seed of their own; it differs between iterators */
} stk_map_place;

typedef struct stk_map_node stk_map_node;
typedef struct stk_map_fn stk_map_fn;

/* One op applied to `count` elements, at least one. */
typedef struct {
  const stk_map_node *node;
  int64_t count;
  const stk_column *const *operands; /* their types and shapes are for the op to check */
  stk_column *results;               /* empty; to be built, or set to views */
  stk_pins *pins;       /* for the memory of new strings; those of operands and settings are safe */
  stk_culprit *culprit; /* to be set on failure; it starts as the whole of element 0 */
  stk_map_place place;  /* of the first element */
} stk_map_call;

/* Code of the host's, which builds the results of one element. */
typedef struct stk_map_callback {
  stk_ref ref;
  stk_status (*run)(struct stk_map_callback *self, const stk_map_call *call, int64_t element);
} stk_map_callback;

/* What a node holds that settings cannot. Any may be NULL. */
typedef struct {
  stk_map_fn *bodies[2];
  stk_map_callback *callback;
} stk_map_attachments;

/* A function has the traits of all its ops. */
enum {
  STK_MAP_RANDOM = 1,       /* results depend on the place */
  STK_MAP_BLOCKS = 2,       /* may wait for the network or a lock */
  STK_MAP_CALLS_HOST = 4,   /* may have state, so elements go in order unless the user says so */
  STK_MAP_REPEATS = 8,      /* of an op alone: its operands may be repeated columns */
  STK_MAP_READS_FILES = 16, /* of a function alone: it has a read_file */
  STK_MAP_NEEDS_HOST = 32,  /* calls the host, but for results that depend on the operands alone */
};

enum { STK_ANY_COUNT = -1 };

typedef struct {
  const char *name;
  int operands, results; /* or STK_ANY_COUNT */
  /* Checks the node's settings, and may set its state. Optional. */
  stk_status (*prepare)(stk_map_node *node);
  void (*free_state)(void *state); /* called if there is any, also after `prepare` has failed */
  stk_status (*run)(const stk_map_call *call);
  unsigned traits;
} stk_map_op;

#define STK_DECLARE_MAP_OP(name) extern const stk_map_op stk_##name##_op;
STK_MAP_OPS(STK_DECLARE_MAP_OP)

struct stk_map_node {
  const stk_map_op *op;
  stk_settings *settings;
  stk_map_attachments attached;
  void *state;
  int operand_count, result_count;
  int *operands;
  int first_result;
};

/* The parameters are values 0 and up; the results of each node follow in order. */
struct stk_map_fn {
  stk_ref ref;
  unsigned traits;
  int param_count, value_count, node_count, result_count;
  int most_operands;
  stk_map_node *nodes;
  int *results;
  int *last_users; /* for each value, the node after which it is dropped */
};

stk_status stk_map_fn_create(int param_count, stk_map_fn **out);

/* Retains the settings and attachments. After a failure the function is fit only to be released. */
stk_status stk_map_fn_add(stk_map_fn *function, const char *op, stk_settings *settings,
                          stk_map_attachments attached, const int *operands, int operand_count,
                          int result_count);
stk_status stk_map_fn_finish(stk_map_fn *function, const int *results, int result_count);

/* Applies it to elements [first, first + count) of a block. The results keep their origins. A
 * failure's culprit counts from `first`; elements before it may yet fail in a later op. */
stk_status stk_map_fn_run(stk_map_fn *function, stk_block *input, int64_t first, int64_t count,
                          stk_map_place place, stk_block **out, stk_culprit *culprit);

/* For ops with a body: runs it on call->count elements of call->operands, and sets call->results,
 * which may come to be repeated columns. call->node is not used. */
stk_status stk_map_fn_apply(const stk_map_fn *function, const stk_map_call *call);

#endif
