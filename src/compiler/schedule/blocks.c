/* Prepares a loop to run block by block: the block's shape, and a slot for each instruction. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/util.h"
#include "compiler/passes.h"

enum {
  SLOTS_BYTES = 20 << 10, /* all of a loop's slots, so that they stay in the level 1 cache */
  MOST_BLOCK = 2048,
  LEAST_BLOCK = 256,
  TRANSPOSED_SIDE = 32,
};

static void move_axis(stk_loop_step *step, int from, int to) {
  int order[STK_LOOP_RANK] = {0};
  for (int d = 0, next = 0; d < step->loop.rank; d++) {
    next += d != to && next == from;
    order[d] = d == to ? from : next++;
  }
  stk_loop_permute(&step->loop, order);
  for (int d = 0, split = step->split_axis, minor = step->minor_axis; d < step->loop.rank; d++) {
    if (order[d] == split) step->split_axis = d;
    if (order[d] == minor) step->minor_axis = d;
  }
}

/* An outer axis along which some access is contiguous while the innermost scatters it, or -1. */
static int transposed_axis(const stk_loop *loop) {
  enum { SHORT_AXIS = 4 };
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_access *access = &loop->instrs.items[i].access;
    if (!access->buffer || llabs(access->strides[loop->rank - 1]) <= 1) continue;
    for (int d = 0; d < loop->rank - 1; d++)
      if (access->strides[d] == 1 && loop->dims[d] >= SHORT_AXIS) return d;
  }
  return -1;
}

/* How much of an axis one call of the step covers. */
static int64_t reach_along(const stk_band *band, const stk_loop_step *step, int axis) {
  int64_t size = step->loop.dims[axis];
  return axis == step->split_axis ? stk_clamp(size / band->chunks, 1, size) : size;
}

/* Makes sure of two axes for the block, and returns whether it should be square. */
static bool choose_block_axes(const stk_band *band, stk_loop_step *step) {
  enum { SMALL_BLOCK = 128, TINY_BLOCK = 64 };
  stk_loop *loop = &step->loop;
  if (loop->rank == 1) {
    loop->dims[loop->rank++] = 1;
    for (int i = 0; i < loop->instrs.count; i++) loop->instrs.items[i].access.strides[1] = 0;
    move_axis(step, 1, 0);
    return false;
  }
  int rows = loop->rank - 2;
  int transposed = transposed_axis(loop);
  int chosen = transposed >= 0 ? transposed : rows;
  for (int d = rows - 1; transposed < 0 && d >= 0; d--)
    if (loop->dims[chosen] * loop->dims[rows + 1] < SMALL_BLOCK &&
        reach_along(band, step, d) > reach_along(band, step, chosen))
      chosen = d;
  int longest = 0;
  for (int d = 1; d < loop->rank; d++)
    if (reach_along(band, step, d) > reach_along(band, step, longest)) longest = d;
  if (loop->dims[chosen] * loop->dims[rows + 1] < TINY_BLOCK &&
      reach_along(band, step, longest) >= SMALL_BLOCK) {
    move_axis(step, longest, rows + 1); /* many tiny transposes are long strided copies */
    return false;
  }
  move_axis(step, chosen, rows);
  return transposed >= 0;
}

/* A buffer may later be given the memory of one that the loop loads, so no load may follow a store.
 */
static void move_stores_last(stk_arena *arena, stk_loop *loop) {
  const stk_instr *before = loop->instrs.items;
  stk_instr *after = STK_NEW(arena, stk_instr, loop->instrs.count);
  int *numbers = STK_NEW(arena, int, loop->instrs.count);
  int count = 0;
  for (int stores = 0; stores < 2; stores++) {
    for (int i = 0; i < loop->instrs.count; i++) {
      if ((before[i].kind == STK_STORE) != stores) continue;
      after[count] = before[i];
      for (int a = 0; a < before[i].arg_count; a++)
        after[count].args[a] = numbers[before[i].args[a]];
      numbers[i] = count++;
    }
  }
  loop->instrs.items = after;
  loop->instrs.capacity = count;
}

static void find_last_uses(const stk_loop *loop, int *last_use) {
  for (int i = 0; i < loop->instrs.count; i++)
    for (int a = 0; a < loop->instrs.items[i].arg_count; a++)
      last_use[loop->instrs.items[i].args[a]] = i;
}

static bool repeats_across_rows(const stk_loop *loop, const stk_instr *instr) {
  if (instr->kind == STK_APPLY || stk_instr_writes(instr)) return false;
  const int64_t *strides = instr->access.strides + loop->rank - 2;
  return strides[0] == 0 && (loop->dims[loop->rank - 2] > 1 || strides[1] == 0);
}

/* Gives each slot an offset in bytes for one element, and returns their total. */
static int64_t assign_slots(stk_arena *arena, stk_loop_step *step) {
  const stk_loop *loop = &step->loop;
  const stk_instr *instrs = loop->instrs.items;
  int *last_use = STK_NEW(arena, int, loop->instrs.count);
  bool *spare = STK_NEW(arena, bool, loop->instrs.count); /* its slot waits for a new owner */
  find_last_uses(loop, last_use);
  int64_t total = 0;
  for (int i = 0; i < loop->instrs.count; i++) {
    for (int a = 0; a < instrs[i].arg_count; a++) {
      int arg = instrs[i].args[a];
      spare[arg] = last_use[arg] == i && !step->slots[arg].reusable;
    }
    stk_block_slot *slot = &step->slots[i];
    *slot = (stk_block_slot){total, -1, repeats_across_rows(loop, &instrs[i]), false};
    if (stk_instr_writes(&instrs[i])) continue;
    size_t size = stk_dtype_size(instrs[i].dtype);
    int owner = slot->reusable ? -1 : i - 1;
    while (owner >= 0 && !(spare[owner] && stk_dtype_size(instrs[owner].dtype) == size)) owner--;
    if (owner < 0) {
      total += (int64_t)size;
    } else {
      slot->offset = step->slots[owner].offset;
      spare[owner] = false;
    }
  }
  return total;
}

void stk_block_loop(stk_arena *arena, const stk_band *band, stk_step *step) {
  stk_loop_step *blocked = step->loop;
  const stk_loop *loop = &blocked->loop;
  bool square = choose_block_axes(band, blocked);
  move_stores_last(arena, &blocked->loop);
  blocked->slots = STK_NEW(arena, stk_block_slot, loop->instrs.count);
  int64_t element_bytes = assign_slots(arena, blocked);
  int64_t block = stk_clamp(SLOTS_BYTES / stk_max(element_bytes, 1), LEAST_BLOCK, MOST_BLOCK);
  block -= block % STK_CACHE_LINE;
  int64_t rows = loop->dims[loop->rank - 2], cols = loop->dims[loop->rank - 1];
  if (square) block = stk_max(block, (int64_t)TRANSPOSED_SIDE * TRANSPOSED_SIDE);
  int64_t widest = square ? block / stk_min(rows, TRANSPOSED_SIDE) / 16 * 16 : block;
  blocked->block_cols = stk_min(cols, widest);
  blocked->block_rows = stk_min(rows, square ? stk_max(16, block / blocked->block_cols / 16 * 16)
                                             : block / blocked->block_cols);

  int64_t elements = stk_round_up(blocked->block_rows * blocked->block_cols, STK_CACHE_LINE);
  int64_t states =
      stk_round_up(loop->instrs.count * (int64_t)sizeof(stk_block_state), STK_CACHE_LINE);
  for (int i = 0; i < loop->instrs.count; i++)
    blocked->slots[i].offset = states + blocked->slots[i].offset * elements;
  int64_t bytes = states + element_bytes * elements;
  step->scratch_bytes = bytes > STK_STACK_SCRATCH_BYTES ? bytes : 0;
}

static bool same_place(const stk_buffer *a, const stk_buffer *b) {
  return a->place.home == b->place.home && a->place.offset == b->place.offset;
}

/* An op may write straight to its store's memory once nothing needs what was there. */
void stk_guard_overwrites(stk_arena *arena, stk_step *step) {
  stk_loop *loop = &step->loop->loop;
  stk_instr *instrs = loop->instrs.items;
  stk_block_slot *slots = step->loop->slots;
  int *last_use = STK_NEW(arena, int, loop->instrs.count);
  find_last_uses(loop, last_use);
  for (int s = 0; s < loop->instrs.count; s++) {
    if (instrs[s].kind != STK_STORE) continue;
    int value = instrs[s].args[0];
    bool direct = instrs[value].kind == STK_APPLY && slots[value].store < 0;
    for (int i = 0; i < s; i++) {
      if (instrs[i].kind != STK_LOAD ||
          !same_place(instrs[i].access.buffer, instrs[s].access.buffer))
        continue;
      direct &= last_use[i] <= value;
      slots[i].must_copy |= last_use[i] > s;
    }
    if (direct) slots[value].store = s;
  }
}
