/* Runs a fused loop as one kernel call for each instruction and block. */
#include "base/util.h"
#include "runtime/steps/steps.h"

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
    if (instr->dtype == STK_I32) {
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

static void clear_totals(const stk_kernels *kernels, const stk_instr *fold,
                         const stk_block_state *state, const int64_t *dims, int rank) {
  const int64_t *strides = fold->access.strides;
  int64_t kept[STK_LOOP_RANK] = {0}, index[STK_LOOP_RANK] = {0};
  for (int d = 0; d < rank; d++) kept[d] = strides[d] ? dims[d] : 1;
  do {
    int64_t position = state->start + stk_position(index, strides, rank - 2);
    kernels->copy((size_t)state->size, kept[rank - 2], kept[rank - 1], &fold->bits,
                  (stk_strides2){0, 0}, state->origin + position * state->size,
                  (stk_strides2){strides[rank - 2], strides[rank - 1]});
  } while (stk_next_index(index, kept, rank - 2));
}

static void start_states(const stk_step *step, const stk_frame *frame, int64_t begin,
                         const int64_t *dims, stk_block_state *states) {
  const stk_loop *loop = &step->loop->loop;
  int axis = step->loop->split_axis;
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    const stk_access *access = &instr->access;
    int64_t stride = axis < 0 ? 0 : access->strides[axis];
    bool shared = instr->kind == STK_FOLD && step->extent > 1 && stride == 0;
    stk_block_state *state = &states[i];
    *state = (stk_block_state){.size = (int64_t)stk_dtype_size(instr->dtype),
                               .start = access->offset + begin * stride};
    state->origin = !access->buffer ? frame->scratch
                    : shared        ? stk_totals_address(frame, access->buffer)
                                    : stk_address(frame, access->buffer);
    if (instr->kind == STK_FOLD && (!shared || frame->first_chunk))
      clear_totals(frame->kernels, instr, state, dims, loop->rank);
  }
}

void stk_run_loop(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  const stk_loop_step *blocked = step->loop;
  const stk_loop *loop = &blocked->loop;
  int64_t dims[STK_LOOP_RANK], index[STK_LOOP_RANK] = {0};
  memcpy(dims, loop->dims, sizeof dims);
  if (blocked->split_axis >= 0) dims[blocked->split_axis] = end - begin;
  block b = {frame->kernels, blocked, (stk_block_state *)frame->scratch, frame->scratch,
             .row_axis = loop->rank - 2};
  start_states(step, frame, begin, dims, b.states);
  int64_t rows = dims[b.row_axis], cols = dims[b.row_axis + 1];
  do {
    for (int i = 0; i < loop->instrs.count; i++)
      b.states[i].outer_position =
          b.states[i].start + stk_position(index, loop->instrs.items[i].access.strides, b.row_axis);
    for (b.row = 0; b.row < rows; b.row += b.rows) {
      b.rows = stk_min(blocked->block_rows, rows - b.row);
      for (b.col = 0; b.col < cols; b.col += b.cols) {
        b.cols = stk_min(blocked->block_cols, cols - b.col);
        run_block(&b);
      }
    }
  } while (stk_next_index(index, dims, b.row_axis));
}
