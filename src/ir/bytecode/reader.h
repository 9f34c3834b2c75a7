/* What the parts of the translation share: read.c follows functions, regions and values,
 * vhlo_ops.c knows what each op means, and expansions.c spells out those that the IR lacks. */
#ifndef STK_IR_BYTECODE_READER_H
#define STK_IR_BYTECODE_READER_H

#include "ir/bytecode/decode.h"
#include "ir/parallel/sharding.h"

typedef STK_LIST(stk_value *) stk_values;

typedef struct {
  stk_mlir mlir;
  stk_graph *graph;
  STK_LIST(struct stk_function) functions;
  int depth;                       /* of regions and calls */
  int64_t size;                    /* the tensors that ops have used and defined */
  const stk_mlir_op_name *op_name; /* the op in hand and its place, for a failure's message */
  const char *location;
  stk_partitioning *partitioning; /* NULL on one device */
  bool in_manual_region;
} stk_reader;

/* One op on its way into a region. Tuples are flattened into their tensors. */
typedef struct {
  stk_reader *reader;
  struct stk_scope *scope;
  stk_region *region;
  const stk_mlir_op *op;
  stk_values operands;
  STK_LIST(stk_shape) result_shapes;
  stk_values results; /* for the translation to fill */
} stk_op_site;

/* One version of an op. */
typedef struct stk_vhlo_op {
  const char *name;
  stk_opcode opcode;
  const char *attrs; /* all of them, sorted by name as they are stored, with spaces between */
  void (*translate)(stk_op_site *site); /* NULL: one node, with the attributes that the IR has */
} stk_vhlo_op;

/* NULL for an op that we do not support. */
const stk_vhlo_op *stk_vhlo_op_of(const stk_mlir_op *op);

/* The index of a supported op's attribute, or STK_MLIR_ABSENT. */
uint64_t stk_vhlo_attr(stk_mlir *mlir, const stk_mlir_op *op, const char *name);

/* Translates an op that stk_vhlo_op_of knows. */
void stk_vhlo_translate(stk_op_site *site);

/* Adds a node that has the site's location. */
stk_node *stk_site_add_node(stk_op_site *site, stk_opcode op, stk_values operands,
                            const stk_shape *result_shapes, int result_count);

/* Translates the op's regions. Each gets a parameter for every outer value that any of them uses,
 * constants aside; those values are added to `captures`. */
stk_region **stk_site_regions(stk_op_site *site, stk_values *captures);

/* Translates the op's one region, which uses no outer value. It has a parameter for each operand,
 * of these shapes. */
stk_region *stk_site_closed_region(stk_op_site *site, const stk_shape *shapes);

/* The region of the function that a string attribute names. */
stk_region *stk_site_callee(stk_op_site *site, uint64_t name);

_Noreturn void stk_site_refuse(stk_op_site *site, stk_code code, const char *problem);

uint64_t stk_site_attr(const stk_op_site *site, const char *name);
void stk_site_expect(stk_op_site *site, int operands, int results);
void stk_site_append(stk_op_site *site, stk_values *list, stk_value *value);
void stk_site_attach(stk_op_site *site, stk_node *node, stk_region *const *regions, int count);

/* Converts the operands of a reduction or a scatter to the types that its body works in. */
void stk_expand_promotions(stk_op_site *site, const stk_region *body);

/* If the dot or convolution just added is complex, replaces it with four real ones, which have
 * fast kernels. */
void stk_expand_complex_product(stk_op_site *site, const stk_node *node);

typedef void stk_expansion(stk_op_site *site);
stk_expansion stk_expand_batch_norm_inference, stk_expand_batch_norm_training,
    stk_expand_batch_norm_grad, stk_expand_approximate_top_k;

/* collectives.c */
stk_expansion stk_expand_all_reduce, stk_expand_all_gather, stk_expand_reduce_scatter,
    stk_expand_all_to_all, stk_expand_collective_broadcast, stk_expand_collective_permute,
    stk_expand_process_id;

/* Joins the `x` of each group of `size` members along an axis. */
stk_value *stk_site_all_gather(stk_op_site *site, stk_value *x, stk_ints groups, int size, int axis,
                               stk_shape joined);

#endif
