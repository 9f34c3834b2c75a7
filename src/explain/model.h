/* A program as another chip would hold and run it. docs/explain.md gives the assumptions.
 * Everything here allocates from the graph's arena, under stk_arena_try. Sizes are doubles, since
 * padding and trip counts can carry them past 64 bits. */
#ifndef STK_EXPLAIN_MODEL_H
#define STK_EXPLAIN_MODEL_H

#include "compiler/passes.h"
#include "explain/sheet.h"

/* ---- chips.c ---- */

typedef struct {
  const char *name;
  bool is_tpu; /* one memory with padded layouts, which counts as a single tile */
  int tiles;
  double tile_bytes, hertz;
  /* For one tile and one cycle: */
  double matrix_flops[2]; /* on 16-bit operands, and on wider ones */
  double vector_bytes, exchange_bytes;
  double host_bytes_per_second; /* in one direction */
  double launch_cycles;         /* of each fusion */

  /* From the options: */
  int io_tiles;
  double io_proportion; /* 0 if streams may not use the I/O tiles */
  bool has_remote_buffers;
  double least_remote_bytes;
} stk_chip;

/* The chip that the options choose, or NULL. */
const char *stk_configured_chip(const stk_config *config);
stk_status stk_find_chip(const char *name, const stk_config *config, stk_chip *out);

/* ---- flow.c: the program as one list of ops, with the bodies of loops and branches in line ----
 */

typedef struct stk_flow_op stk_flow_op;

/* The axes that a TPU pads to 128 and to 8, or -1. */
typedef struct {
  int lane, sublane;
} stk_tiling;

typedef struct stk_flow_tensor {
  stk_shape shape;
  stk_flow_op *maker; /* NULL for an argument */
  STK_LIST(stk_flow_op *) users;
  int argument; /* its number, or -1 */
  bool is_result, is_donated;
  struct stk_flow_tensor *home; /* whose memory it takes over, or NULL */

  stk_tiling tiling;
  bool follows_convolution; /* so its tiling is settled */
  double bytes;             /* with padding */

  bool stored;                /* no fusion or view stands in for it */
  int first, last;            /* the ops between which it is alive */
  int first_use, last_use;    /* the same without idle time at the ends; -1 if nothing uses it */
  bool offloaded;             /* so it is on the chip only while in use */
  int first_tile, tile_count; /* it lies on these, counting round the end */
} stk_flow_tensor;

struct stk_flow_op {
  const stk_node *node; /* a while or a case has one op before its regions and one after */
  STK_LIST(stk_flow_tensor *) in, out;
  int index;
  double runs;                  /* in one run of the program */
  bool is_view;                 /* it moves no data */
  stk_flow_op *fusion;          /* the last op of its fusion */
  stk_flow_op *anchor;          /* in that op: the fusion's product or reduction, or NULL */
  double padding;               /* a product's arithmetic with padding, over that without */
  double cycles, fusion_cycles; /* over all its runs; the second only in a fusion's last op */
};

/* How a TPU holds one operand or result of a convolution, pool or matrix product. */
typedef struct {
  const stk_flow_op *op;
  const char *kind, *role;
  stk_shape shape;
  stk_tiling tiling;
} stk_padding;

typedef struct {
  stk_arena *arena;
  stk_chip chip;
  STK_LIST(stk_flow_op *) ops;
  STK_LIST(stk_flow_tensor *) tensors;
  int unknown_loops; /* whose trips are not constant, and count as one */
  int64_t batch;     /* the most common among the convolutions, or 0 */
  STK_LIST(stk_padding) paddings;
} stk_flow;

stk_status stk_trace_flow(const stk_program *program, stk_flow *flow);

static inline stk_flow_tensor *stk_flow_in(const stk_flow_op *op, int i) { return op->in.items[i]; }
static inline stk_flow_tensor *stk_flow_out(const stk_flow_op *op) { return op->out.items[0]; }
static inline bool stk_flow_is(const stk_flow_op *op, stk_opcode code) {
  return op && op->node->op == code;
}
static inline bool stk_flow_is_elementwise(const stk_flow_op *op) {
  return op && (stk_ops[op->node->op].traits & STK_ELEMENTWISE);
}
static inline bool stk_flow_is_product(const stk_flow_op *op) {
  return stk_flow_is(op, STK_OP_DOT_GENERAL) || stk_flow_is(op, STK_OP_CONVOLUTION);
}
static inline bool stk_flow_is_pool(const stk_flow_op *op) {
  return stk_flow_is(op, STK_OP_REDUCE_WINDOW) || stk_flow_is(op, STK_OP_SELECT_AND_SCATTER);
}
static inline bool stk_flow_is_control(const stk_flow_op *op) {
  return stk_flow_is(op, STK_OP_WHILE) || stk_flow_is(op, STK_OP_CASE);
}
static inline stk_flow_tensor *stk_flow_home(stk_flow_tensor *tensor) {
  while (tensor->home) tensor = tensor->home;
  return tensor;
}
bool stk_flow_calls(const stk_flow_op *op, const char *target);

/* ---- tilings.c ---- */

/* Gives every tensor its tiling and bytes. */
void stk_choose_tilings(stk_flow *flow);

/* 128, 8 or 1. */
int64_t stk_axis_multiple(stk_tiling tiling, int axis);
double stk_padded_bytes(stk_shape shape, stk_tiling tiling);
const char *stk_format_padded(stk_arena *arena, stk_shape shape, stk_tiling tiling);

/* ---- fusions.c ---- */

/* Finds the views and fusions, and from them what is stored and for how long. */
void stk_fuse_flow(stk_flow *flow);

/* ---- estimate.c ---- */

typedef struct {
  int io_tiles, compute_tiles;
  bool fits;
  double peak_bytes; /* on the fullest compute tile */
  int peak_tile, peak_op;
  double remote_bytes;
  double stream_bytes;  /* of one element of each stream */
  double io_tile_bytes; /* on each I/O tile; 0 if the streams are on the compute tiles */
  double compute, exchange, host, total; /* cycles */
} stk_estimate;

/* Also leaves the tensors' places and the ops' cycles in the flow. */
stk_estimate stk_estimate_flow(stk_flow *flow, int io_tiles);

typedef STK_LIST(stk_flow_tensor *) stk_flow_tensors;

/* Largest first. */
stk_flow_tensors stk_live_at_peak(const stk_flow *flow, const stk_estimate *estimate);

double stk_host_cycles(const stk_chip *chip, double bytes);

/* ---- advice.c, patterns.c ---- */

typedef struct {
  const char *name, *problem, *remedy;
} stk_pattern;

typedef struct {
  const stk_pattern *pattern;
  const char *source, *subject; /* the subject of the costliest of them */
  double cycles, most_cycles;
  int count, order;
} stk_finding;

typedef struct {
  stk_arena *arena;
  STK_LIST(stk_finding) findings;
} stk_advice;

/* Findings of one pattern at one place add up. `node` may be NULL. */
void stk_advise(stk_advice *advice, const stk_pattern *pattern, const stk_node *node,
                const char *subject, double cycles);
void stk_write_advice(stk_advice *advice, stk_sheet *sheet);

void stk_find_patterns(const stk_flow *flow, const stk_estimate *estimate, stk_advice *advice);

/* ---- The sections after "program": chip_sheet.c, cpu_sheet.c ---- */

void stk_write_chip(stk_flow *flow, bool sweep_io_tiles, stk_sheet *sheet);
void stk_write_cpu(const stk_program *program, int tiles, stk_sheet *sheet);

/* Such as "float32[8,8], argument 0". */
const char *stk_describe_tensor(stk_arena *arena, const stk_flow_tensor *tensor);
const char *stk_tensor_source(const stk_flow_tensor *tensor);
const char *stk_memory_remedies(const stk_flow *flow);

#endif
