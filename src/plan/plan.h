/* What the compiler makes of a region, and the runtime runs: bands of steps over buffers.
 * docs/architecture.md explains the scheme. Everything lives in the graph's arena. */
#ifndef STK_PLAN_PLAN_H
#define STK_PLAN_PLAN_H

#include "ir/graph.h"
#include "kernels/kernels.h"
#include "kernels/scan.h"
#include "kernels/sort.h"

typedef enum {
  STK_IN_WORKSPACE,
  STK_IN_TILE, /* never whole: each tile holds only the chunk that it is working on */
  STK_IN_ARGUMENT,
  STK_IN_RESULT,
  STK_IN_PROGRAM, /* a constant */
  STK_IN_LOAN,    /* an infeed's tensor or a slice, whose address is at `offset` in the workspace */
} stk_home;

typedef struct {
  stk_home home;
  int64_t offset;      /* bytes into the workspace or a tile's memory, or an argument's number */
  int64_t strip_bytes; /* STK_IN_TILE: the size of one strip of its band */
  const void *data;    /* STK_IN_PROGRAM */
} stk_place;

typedef struct stk_buffer {
  stk_dtype dtype;
  int64_t elements;
  stk_place place;

  int id; /* its index in the plan */
  bool read_only;
  bool is_result;
  bool written_once;              /* its writers cover it without overlap */
  struct stk_buffer *replacement; /* the buffer that it was merged into */
} stk_buffer;

static inline int64_t stk_buffer_bytes(const stk_buffer *buffer) {
  return buffer->elements * (int64_t)stk_dtype_size(buffer->dtype);
}

/* Whether the plan finds the buffer its memory. */
static inline bool stk_in_own_memory(const stk_buffer *buffer) {
  return buffer->place.home == STK_IN_WORKSPACE || buffer->place.home == STK_IN_TILE;
}

/* ---- Fused loops ---- */

enum { STK_LOOP_RANK = 10 };

/* At index i, the element at offset + the sum of i[d] * strides[d]. */
typedef struct {
  stk_buffer *buffer;
  int64_t offset;
  int64_t strides[STK_LOOP_RANK];
} stk_access;

typedef enum {
  STK_CONSTANT,
  STK_INDEX, /* the position that `access` works out, as a number */
  STK_LOAD,
  STK_APPLY,
  STK_STORE,
  STK_FOLD, /* reduces into `access` over the axes where its stride is 0 */
} stk_instr_kind;

typedef struct {
  stk_instr_kind kind;
  stk_dtype dtype;
  stk_opcode op;             /* APPLY, FOLD */
  stk_comparison comparison; /* of a compare: EQ, NE, LT or LE */
  int arg_count;
  int args[3];           /* earlier instructions */
  uint64_t bits;         /* the CONSTANT, or the identity of the FOLD */
  stk_map_kernel kernel; /* APPLY, FOLD */
  stk_access access;     /* INDEX, LOAD, STORE, FOLD */
} stk_instr;

/* Straight-line code, run at every index of `dims` in any order. */
typedef struct {
  int rank;
  int64_t dims[STK_LOOP_RANK];
  STK_LIST(stk_instr) instrs;
  int result; /* while the loop is still an expression: the instruction that gives its value */
} stk_loop;

typedef struct {
  int64_t offset; /* of the instruction's block, in the step's scratch memory */
  int store;      /* the STORE into whose memory it may write directly, or -1 */
  bool reusable;  /* nothing else writes its block, which is good while its position is the same */
  bool must_copy; /* a LOAD of memory that the loop overwrites while the value is needed */
} stk_block_slot;

enum { STK_MOST_POINTERS = 64 };

/* A loop on kernels keeps this much scratch memory on the stack. The plan thus reserves none for
 * the loops that get machine code later, which needs none. */
enum { STK_STACK_SCRATCH_BYTES = 40 << 10 };

/* Runs a block, given where each of the loop's `pointers` is at its corner. May change them. */
typedef void (*stk_block_code)(uintptr_t *pointers, int64_t rows, int64_t cols);

/* A loop runs on blocks of its last two axes: as machine code if it has any, and otherwise as one
 * kernel call an instruction. */
typedef struct {
  stk_loop loop;
  int split_axis; /* or -1 if it must run whole */
  int minor_axis; /* or -1. The extent is then this axis within the split one, and never the last */
  int64_t block_rows, block_cols;
  stk_block_slot *slots;
  stk_block_code code;
  STK_LIST(int) pointers; /* the instructions whose addresses the code takes */
} stk_loop_step;

/* What the runtime keeps for each instruction, at the start of the step's scratch memory. */
typedef struct {
  char *origin;
  int64_t size, start, outer_position;
  const void *value;
  int64_t held_position, held_rows, held_cols;
} stk_block_state;

/* ---- Sums of products: matrix multiplications and convolutions ---- */

enum { STK_LHS, STK_RHS, STK_OUT };
typedef enum { STK_BATCH, STK_ROWS, STK_COLS, STK_DEPTH } stk_axis_role;

typedef struct {
  int rank;
  int64_t size; /* the product of dims */
  int64_t dims[STK_LOOP_RANK];
  int64_t strides[3][STK_LOOP_RANK];
} stk_axes;

typedef enum {
  STK_RHS_PACKED_IN_STEP,
  STK_RHS_PACKED_BEFORE, /* by a STK_STEP_PACK, one panel after another */
  STK_RHS_IN_PLACE,
  STK_RHS_BY_LANE,  /* the columns run through both operands, as in a depthwise convolution */
  STK_RHS_BY_ROW,   /* a few rows: the right operand passes once, in the order of its memory */
  STK_RHS_BY_DEPTH, /* a few columns, one after another: vectors run along the depth */
} stk_rhs_form;

enum {
  STK_MOST_BLOCK_DEPTH = 768,
  STK_MOST_BLOCK_ROWS = 384,
  STK_SLICE_ROWS = 48, /* between two lists of what to fetch */
  STK_CELL_COLS = STK_MOST_PANEL_WIDTH,
};

/* out[batch, row, col] = the sum over depth of lhs[batch, row, depth] * rhs[batch, depth, col].
 * The columns are adjacent in `out`. The operands may be narrower than `dtype`, which is out's. */
typedef struct {
  stk_dtype dtype;
  stk_buffer *buffers[3];
  int64_t offsets[3];
  stk_axes axes[4]; /* by role */
  stk_rhs_form form;
  bool adds; /* to what `out` holds already */

  stk_reading_kernels reading[2]; /* for each operand */
  stk_block_kernel *by_panel;
  int64_t group; /* the elements of the depth that a lane takes at once, and a packed word holds */
  bool as_is[2]; /* by_panel can read the operand unpacked */

  /* A split of the columns is a grid: its extent is the batch, times the row groups, times the
   * cells of STK_CELL_COLS. */
  stk_axis_role split;
  int64_t row_groups;

  int64_t block_depth, block_cols, block_rows;
  bool keeps_rhs;   /* its block serves all the rows; otherwise the left's serves all the columns */
  bool packs_lhs;   /* in the scratch memory, with rows `packed_lhs_step` apart */
  bool streams_rhs; /* it is too large for the cache, and is fetched a cell ahead of its use */
  int64_t packed_lhs_step, slots, slot_elements; /* a slot holds a cell of the right operand */
} stk_product_step;

static inline int64_t stk_depth_words(const stk_product_step *p, int64_t depth) {
  return (depth + p->group - 1) / p->group;
}

static inline bool stk_runs_by_panels(const stk_product_step *p) {
  return p->form == STK_RHS_PACKED_IN_STEP || p->form == STK_RHS_PACKED_BEFORE ||
         p->form == STK_RHS_IN_PLACE;
}

/* ---- 3x3 convolutions by Winograd's method ---- */

enum { STK_WINOGRAD_TERMS = 16, STK_WINOGRAD_TAPS = 9, STK_MOST_BLOCK_PATCHES = 192 };

/* Float32 images with adjacent channels, and the layout of their terms in the scratch memory. */
typedef struct {
  stk_buffer *buffer;
  int64_t offset, strides[3]; /* between images, rows and pixels */
  int64_t height, width, channels;
  int64_t low[2]; /* the zeros before the first row and the first column */
  int64_t term_step, term_plane;
} stk_images;

/* Makes `output` from `input` and the transformed weights, packed in panels for each term. As a
 * `gradient` it reads both images, and sums the weights' terms as [term][input][output].
 *
 * The method would turn an infinity into NaNs, and let rounding carry values through the zeros of a
 * mask. Such data is convolved directly instead, from `kernel`; a gradient then sums it as
 * [tap][input][output], after the terms. */
typedef struct {
  bool gradient;
  stk_images input, output;
  stk_buffer *weights;
  stk_access kernel;           /* its strides go by input, row, column and output */
  stk_buffer *kernel_is_unfit; /* one int32 */
  int64_t grid[3];             /* the images, and the rows and columns of 2x2 patches in each */
  int64_t block_patches;
  int64_t planes;         /* the terms that are held at once */
  int64_t spare_channels; /* the size of a stand-in for a pixel outside the image */
} stk_winograd_step;

/* ---- Fourier transforms ---- */

/* Both buffers fall into `batch` equal shares, each with so many lines. */
typedef struct {
  stk_dtype dtype; /* of a real part */
  stk_buffer *input, *output;
  int64_t batch, lines;
  stk_fft fft;
} stk_fft_step;

/* ---- Gathers and scatters ---- */

/* How tiles share a scatter, whose boxes may meet. */
typedef enum {
  STK_SCATTER_BY_SHARE, /* as `table_strips` says */
  STK_SCATTER_BY_ROWS,  /* each looks at every box, and moves those that fall in its rows */
  STK_SCATTER_BY_BOXES, /* each adds its boxes to totals that start at zero */
} stk_scatter_split;

/* Moves `count` boxes between `table`, where box i starts at offsets[i], and `boxes`, where they
 * lie one after another. A negative offset, which only a scatter has, skips its box. The offsets
 * are int32 or int64. */
typedef struct {
  stk_buffer *table, *offsets, *boxes;
  int64_t count;
  int split_axis; /* of the box, if there is only one and that is cut instead; else -1 */
  int64_t
      table_strips; /* if not 1: the table and the boxes both fall into this many equal shares */
  int rank;         /* at least 2 */
  int64_t dims[STK_LOOP_RANK], strides[STK_LOOP_RANK];
  bool whole_rows; /* a box is one run, and starts at a multiple of its length */
  stk_scatter_split split;
  stk_map_kernel combine; /* for a scatter; NULL replaces */
  stk_opcode op;          /* that `combine` applies */
} stk_indexed_step;

/* ---- Sorts, top-k and running totals ---- */

enum { STK_MOST_SORT_KEYS = 8 };

/* Works on each line of tensors of [outer][length][inner]. A sort moves its first inputs to its
 * outputs. Top-k ranks by its last input, and gives values and indices. A scan's second input is
 * the initial value. */
typedef struct {
  stk_buffer **inputs, **outputs;
  int input_count, output_count;
  int64_t outer, length, inner;
  stk_sort_key keys[STK_MOST_SORT_KEYS];
  int key_count;
  stk_scan_fn *scan;
  bool forward;
} stk_lines_step;

/* ---- Factorisations and solves of small matrices ---- */

typedef struct {
  stk_buffer *buffers[4]; /* the inputs, then the outputs */
  int input_count, count;
  int64_t batch;
  stk_small_matrices matrices;
} stk_matrices_step;

/* ---- Control flow, and nodes left to the host or the reference evaluator ---- */

typedef struct stk_plan stk_plan;

typedef struct stk_step stk_step;
typedef struct stk_band stk_band;

/* What the runtime does for a while loop's machine code. */
typedef struct stk_services {
  stk_status (*poll)(const struct stk_services *self);
  void (*run_step)(const struct stk_services *self, const stk_band *band, const stk_step *step,
                   const void *const *args, void *const *results, char *workspace);
} stk_services;

/* Runs all of a loop whose hoisted bands have run. Fails only if a poll does. */
typedef stk_status (*stk_while_code)(const void *const *state, const stk_services *services,
                                     void *scratch);

/* A while loop has only operands: its state, which it updates in place unless the result of the
 * same number is NULL. Its plans are the condition and the body. */
typedef struct {
  stk_buffer **operands, **results;
  int operand_count, result_count;
  stk_plan **plans;
  int64_t *plan_offsets;   /* of their workspaces in the step's scratch memory */
  bool borrows;            /* an infeed: its results are loans, with adjacent addresses */
  stk_buffer *effects;     /* written by every step with effects, which keeps them in order */
  int64_t trips;           /* of a while loop that needs no condition; else negative */
  const stk_loop **starts; /* of a while loop: for each operand, its value if constant, or NULL */
  stk_while_code code;     /* may be NULL */
  const struct stk_pipeline *pipeline; /* whose tasks the plans are, or NULL */
} stk_call_step;

/* ---- Steps and bands ---- */

typedef enum {
  STK_STEP_LOOP,
  STK_STEP_PRODUCT,
  STK_STEP_PACK,
  STK_STEP_WINOGRAD,
  STK_STEP_FFT,
  STK_STEP_GATHER,
  STK_STEP_SCATTER,
  STK_STEP_LEND,  /* `boxes` becomes the part of `table` that starts at the one offset */
  STK_STEP_MATCH, /* `boxes` gets the number of the first offset that equals each, or -1 */
  STK_STEP_SORT,
  STK_STEP_TOP_K,
  STK_STEP_SCAN,
  STK_STEP_MATRICES,
  STK_STEP_EVALUATE,
  STK_STEP_INVOKE, /* a queue, a collective, a callback: see STK_SERVED_TARGETS */
  STK_STEP_WHILE,
  STK_STEP_CASE,
  STK_STEP_PIPELINE,
} stk_step_kind;

typedef struct {
  const char *name;
  size_t details_bytes;
  bool is_call;   /* it has a stk_call_step and a band to itself, and may fail */
  bool has_plans; /* one for each region of its node */
} stk_step_traits;
extern const stk_step_traits stk_step_kinds[];

typedef enum {
  STK_SLICED,      /* the i-th strip of the step touches only the i-th share of the buffer */
  STK_WHOLE,       /* any strip may touch any element, though no two write the same one */
  STK_ACCUMULATED, /* every strip adds to every element */
} stk_reach;

typedef struct {
  stk_buffer *buffer;
  stk_reach reach;
  bool reads, writes;
  stk_opcode op;          /* how an accumulated buffer's totals combine */
  int64_t partial_offset; /* of a band's accumulator: where it lies in a later chain's totals */
} stk_use;

typedef void (*stk_step_code)(const void *const *args, void *const *results, void *workspace);

struct stk_step {
  stk_step_kind kind;
  const stk_node *node; /* for messages, and for the evaluator */
  union {
    stk_loop_step *loop;
    stk_product_step *product;
    stk_winograd_step *winograd;
    stk_fft_step *fft;
    stk_indexed_step *indexed;
    stk_lines_step *lines;
    stk_matrices_step *matrices;
    stk_call_step *call;
    void *details;
  };
  STK_LIST(stk_use) uses;
  int64_t extent;       /* the step can run any range of [0, extent) by itself */
  int64_t strips;       /* divides extent: the shares that STK_SLICED speaks of */
  int64_t cycles;       /* on one tile, by plan/cost.h */
  int64_t chunk_cycles; /* and again for each range that it runs */
  int64_t scratch_bytes;
  bool repeated;      /* recomputes something, so it must not run much earlier than it stands */
  bool hoisted;       /* the same in every iteration of the loop around it */
  stk_step_code code; /* if not NULL, it runs the whole step */
};

static inline const char *stk_step_name(const stk_step *step) {
  return stk_step_kinds[step->kind].name;
}
static inline bool stk_step_is_call(const stk_step *step) {
  return stk_step_kinds[step->kind].is_call;
}
static inline bool stk_step_has_plans(const stk_step *step) {
  return stk_step_kinds[step->kind].has_plans;
}

typedef STK_LIST(stk_step *) stk_steps;

/* Steps that are cut alike, so that what they pass on stays in a tile's cache. For
 *
 *   y = relu(x @ w)      x and y are sliced, w is whole
 *   g = x.T @ y          g is accumulated
 *
 * with 1,024 rows, a strip is a row. Cut into 8 chunks for 2 parts, a tile runs both steps on 128
 * rows before the next 128, and y never exists whole. Chunks 0 to 3 are the first part's and 4 to 7
 * the second's; a tile that has run out of its own takes from the other's.
 *
 * Each part has `ways` chains. A chain's chunks add to its own totals, in order, whichever tile
 * runs them, and the chains' totals are added in order. So the bits are the same on every run. */
struct stk_band {
  stk_steps steps;
  int64_t strips, chunks;
  int64_t granule;      /* chunks start at multiples of this */
  int64_t chunk_strips; /* of the largest */
  int parts, ways;
  STK_LIST(stk_use) accumulators;
  /* Its memory in the workspace: each part's, the later chains' totals, and the chains' states. */
  int64_t offset, bytes, part_bytes, totals_bytes;
  int64_t scratch_offset; /* of the steps' scratch memory, within a part's */
  uint64_t site;          /* the profiler's, which sets it at any time */
};

static inline bool stk_band_runs_whole(const stk_band *band) { return band->chunks == 1; }

/* Whether its totals are worth adding up on all its tiles. */
static inline bool stk_has_many_totals(const stk_band *band) {
  return band->totals_bytes * band->parts > 32768;
}

struct stk_plan {
  STK_LIST(stk_band) bands;
  int hoisted_bands; /* the first so many need to run only once for a whole while loop */
  STK_LIST(stk_buffer *) buffers;
  int loans; /* their addresses start the workspace */
  int64_t workspace_bytes;
};

typedef struct stk_program {
  stk_graph *graph;
  const stk_kernels *kernels;
  stk_region *simplified; /* that the plan was made from, or NULL */
  const stk_plan *plan;   /* NULL leaves the graph to the reference evaluator */
  char *code;             /* all of its machine code */
  size_t code_bytes;
  uint64_t site; /* as a band's */
} stk_program;

#endif
