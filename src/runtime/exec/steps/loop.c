/* Runs a fused loop block by block: its machine code, or a kernel call for each instruction. */
#include "base/memory.h"
#include "base/util.h"
#include "runtime/exec/steps/steps.h"

typedef struct {
  const stk_kernels *kernels;
  const stk_loop_step *step;
  stk_block_state *states;
  char *scratch;
  int row_axis;
  int64_t row, col, rows, cols; /* the block's corner and shape */
} block;

static stk_strides2 block_strides(const block *b, const stk_instr *instr) {
  return (stk_strides2){instr->access.strides[b->row_axis], instr->access.strides[b->row_axis + 1]};
}

static int64_t block_position(const block *b, int i) {
  stk_strides2 strides = block_strides(b, &b->step->loop.instrs.items[i]);
  return b->states[i].outer_position + b->row * strides.row + b->col * strides.col;
}

static char *block_address(const block *b, int i) {
  return b->states[i].origin + block_position(b, i) * b->states[i].size;
}

static bool is_contiguous(const block *b, const stk_instr *instr) {
  stk_strides2 strides = block_strides(b, instr);
  return (b->cols == 1 || strides.col == 1) && (b->rows == 1 || strides.row == b->cols);
}

static void write_positions(const block *b, int i, void *slot) {
  const stk_instr *instr = &b->step->loop.instrs.items[i];
  stk_strides2 strides = block_strides(b, instr);
  for (int64_t r = 0; r < b->rows; r++) {
    int64_t first = block_position(b, i) + r * strides.row;
    if (b->states[i].size == sizeof(int32_t)) {
      for (int64_t c = 0; c < b->cols; c++)
        ((int32_t *)slot)[r * b->cols + c] = (int32_t)(first + c * strides.col);
    } else {
      for (int64_t c = 0; c < b->cols; c++)
        ((int64_t *)slot)[r * b->cols + c] = first + c * strides.col;
    }
  }
}

static const void *run_leaf(const block *b, int i) {
  const stk_instr *instr = &b->step->loop.instrs.items[i];
  const stk_block_slot *plan = &b->step->slots[i];
  stk_block_state *state = &b->states[i];
  if (instr->kind == STK_LOAD && !plan->must_copy && is_contiguous(b, instr))
    return block_address(b, i);
  char *slot = b->scratch + plan->offset;
  if (plan->reusable) {
    int64_t position = block_position(b, i);
    if (position == state->held_position && b->cols == state->held_cols &&
        b->rows <= state->held_rows)
      return slot;
    state->held_position = position;
    state->held_rows = b->rows;
    state->held_cols = b->cols;
  }
  if (instr->kind == STK_INDEX) {
    write_positions(b, i, slot);
  } else {
    const void *from = instr->kind == STK_LOAD ? block_address(b, i) : (const void *)&instr->bits;
    b->kernels->copy((size_t)state->size, b->rows, b->cols, from, block_strides(b, instr), slot,
                     (stk_strides2){b->cols, 1});
  }
  return slot;
}

static const void *run_apply(const block *b, int i) {
  const stk_instr *instrs = b->step->loop.instrs.items;
  const stk_block_slot *plan = &b->step->slots[i];
  bool direct = plan->store >= 0 && is_contiguous(b, &instrs[plan->store]);
  char *result = direct ? block_address(b, plan->store) : b->scratch + plan->offset;
  const int *args = instrs[i].args;
  instrs[i].kernel(b->rows * b->cols, b->states[args[0]].value, b->states[args[1]].value,
                   b->states[args[2]].value, result);
  return result;
}

static void run_store(const block *b, int i) {
  const stk_instr *instr = &b->step->loop.instrs.items[i];
  const void *value = b->states[instr->args[0]].value;
  char *target = block_address(b, i);
  if (value != target)
    b->kernels->copy((size_t)b->states[i].size, b->rows, b->cols, value, (stk_strides2){b->cols, 1},
                     target, block_strides(b, instr));
}

static void run_fold(const block *b, int i) {
  const stk_instr *instr = &b->step->loop.instrs.items[i];
  const stk_fold_kernels *fold = &b->kernels->fold[instr->op][instr->dtype];
  const char *value = b->states[instr->args[0]].value;
  char *totals = block_address(b, i);
  stk_strides2 strides = block_strides(b, instr);
  int64_t size = b->states[i].size;
  if (strides.col == 0 && strides.row == 0) {
    fold->each_row(1, b->rows * b->cols, value, totals, 0);
  } else if (strides.col == 0) {
    fold->each_row(b->rows, b->cols, value, totals, strides.row);
  } else if (strides.col == 1 && strides.row == 0) {
    fold->each_column(b->rows, b->cols, value, totals);
  } else {
    for (int64_t r = 0; r < b->rows; r++, value += b->cols * size, totals += strides.row * size) {
      if (strides.col == 1)
        fold->each_column(1, b->cols, value, totals);
      else
        fold->each_row(b->cols, 1, value, totals, strides.col);
    }
  }
}

static void run_block(const block *b) {
  const stk_loop *loop = &b->step->loop;
  for (int i = 0; i < loop->instrs.count; i++) {
    switch (loop->instrs.items[i].kind) {
      case STK_APPLY: b->states[i].value = run_apply(b, i); break;
      case STK_STORE: run_store(b, i); break;
      case STK_FOLD: run_fold(b, i); break;
      default: b->states[i].value = run_leaf(b, i); break;
    }
  }
}

/* The range of a loop that one call runs. */
typedef struct {
  const stk_step *step;
  const stk_frame *frame;
  int64_t begin, minor_begin;
  bool continues; /* a range of the same chunk has run before it */
  int64_t dims[STK_LOOP_RANK];
} loop_range;

static void clear_totals(const loop_range *range, const stk_instr *fold, char *totals) {
  const int64_t *strides = fold->access.strides;
  int rank = range->step->loop->loop.rank;
  size_t size = stk_dtype_size(fold->dtype);
  int64_t kept[STK_LOOP_RANK] = {0}, index[STK_LOOP_RANK] = {0};
  for (int d = 0; d < rank; d++) kept[d] = strides[d] ? range->dims[d] : 1;
  do {
    range->frame->kernels->copy(
        size, kept[rank - 2], kept[rank - 1], &fold->bits, (stk_strides2){0, 0},
        totals + stk_strided_position(index, strides, rank - 2) * (int64_t)size,
        (stk_strides2){strides[rank - 2], strides[rank - 1]});
  } while (stk_next_index(index, kept, rank - 2));
}

static int64_t split_stride(const loop_range *range, const stk_instr *instr) {
  int axis = range->step->loop->split_axis;
  return axis < 0 ? 0 : instr->access.strides[axis];
}

static int64_t first_position(const loop_range *range, const stk_instr *instr) {
  int minor = range->step->loop->minor_axis;
  return instr->access.offset + range->begin * split_stride(range, instr) +
         (minor < 0 ? 0 : range->minor_begin * instr->access.strides[minor]);
}

/* The address of an access's buffer. A fold's totals are cleared if this call is their first. */
static char *open_access(const loop_range *range, const stk_instr *instr) {
  const stk_frame *frame = range->frame;
  if (instr->kind != STK_FOLD) return stk_address(frame, instr->access.buffer);
  bool shared = range->step->extent > 1 && split_stride(range, instr) == 0;
  char *origin = (shared ? stk_totals_address : stk_address)(frame, instr->access.buffer);
  if (!shared || (frame->first_chunk && !range->continues))
    clear_totals(range, instr,
                 origin + first_position(range, instr) * (int64_t)stk_dtype_size(instr->dtype));
  return origin;
}

static __attribute__((noinline)) void run_on_kernels(const loop_range *range) {
  const stk_loop_step *blocked = range->step->loop;
  const stk_loop *loop = &blocked->loop;
  _Alignas(STK_CACHE_LINE) char on_stack[STK_STACK_SCRATCH_BYTES];
  char *scratch = range->step->scratch_bytes ? range->frame->scratch : on_stack;
  block b = {range->frame->kernels, blocked, (stk_block_state *)scratch, scratch,
             .row_axis = loop->rank - 2};
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    if (instr->kind == STK_APPLY) continue;
    b.states[i] =
        (stk_block_state){.origin = instr->access.buffer ? open_access(range, instr) : scratch,
                          .size = (int64_t)stk_dtype_size(instr->dtype),
                          .start = first_position(range, instr)};
  }
  int64_t rows = range->dims[b.row_axis], cols = range->dims[b.row_axis + 1];
  int64_t index[STK_LOOP_RANK] = {0};
  do {
    for (int i = 0; i < loop->instrs.count; i++)
      if (loop->instrs.items[i].kind != STK_APPLY)
        b.states[i].outer_position =
            b.states[i].start +
            stk_strided_position(index, loop->instrs.items[i].access.strides, b.row_axis);
    for (b.row = 0; b.row < rows; b.row += b.rows) {
      b.rows = stk_min(blocked->block_rows, rows - b.row);
      for (b.col = 0; b.col < cols; b.col += b.cols) {
        b.cols = stk_min(blocked->block_cols, cols - b.col);
        run_block(&b);
      }
    }
  } while (stk_next_index(index, range->dims, b.row_axis));
}

/* An index has a pointer too, which counts positions from address 0. */
static void run_machine_code(const loop_range *range) {
  const stk_loop_step *blocked = range->step->loop;
  int outer = blocked->loop.rank - 2, count = blocked->pointers.count;
  uintptr_t corners[STK_MOST_POINTERS], pointers[STK_MOST_POINTERS];
  int64_t steps[STK_LOOP_RANK][STK_MOST_POINTERS]; /* in bytes */
  for (int p = 0; p < count; p++) {
    const stk_instr *instr = &blocked->loop.instrs.items[blocked->pointers.items[p]];
    int64_t size = instr->kind == STK_INDEX ? 1 : (int64_t)stk_dtype_size(instr->dtype);
    corners[p] = (instr->kind == STK_INDEX ? 0 : (uintptr_t)open_access(range, instr)) +
                 (uintptr_t)(first_position(range, instr) * size);
    for (int d = 0; d < outer + 2; d++) steps[d][p] = instr->access.strides[d] * size;
  }
  int64_t index[STK_LOOP_RANK] = {0};
  int64_t rows = range->dims[outer], cols = range->dims[outer + 1];
  for (int d = 0; d >= 0;) {
    for (int64_t row = 0; row < rows; row += blocked->block_rows) {
      for (int64_t col = 0; col < cols; col += blocked->block_cols) {
        for (int p = 0; p < count; p++)
          pointers[p] = corners[p] + (uintptr_t)(row * steps[outer][p] + col * steps[outer + 1][p]);
        blocked->code(pointers, stk_min(blocked->block_rows, rows - row),
                      stk_min(blocked->block_cols, cols - col));
      }
    }
    for (d = outer - 1; d >= 0; d--) {
      int64_t move = index[d] + 1 < range->dims[d] ? 1 : -index[d];
      index[d] += move;
      for (int p = 0; p < count; p++) corners[p] += (uintptr_t)(move * steps[d][p]);
      if (move > 0) break;
    }
  }
}

void stk_run_loop(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  const stk_loop_step *blocked = step->loop;
  loop_range range = {step, frame, .begin = begin};
  memcpy(range.dims, blocked->loop.dims, sizeof range.dims);
  if (blocked->minor_axis < 0) {
    if (blocked->split_axis >= 0) range.dims[blocked->split_axis] = end - begin;
    (blocked->code ? run_machine_code : run_on_kernels)(&range);
    return;
  }
  /* The end of one line of the minor axis, whole lines, and the start of one. */
  for (int64_t line = blocked->loop.dims[blocked->minor_axis]; begin < end;
       range.continues = true) {
    range.begin = begin / line;
    range.minor_begin = begin % line;
    int64_t length = range.dims[blocked->minor_axis] =
        stk_min(line - range.minor_begin, end - begin);
    int64_t lines = range.dims[blocked->split_axis] = length < line ? 1 : (end - begin) / line;
    (blocked->code ? run_machine_code : run_on_kernels)(&range);
    begin += lines * length;
  }
}
