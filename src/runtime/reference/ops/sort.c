/* Stable sorts of each line's offsets, which then move the elements of every operand. */
#include "base/memory.h"
#include "base/util.h"
#include "runtime/reference/body.h"
#include "runtime/reference/sort_keys.h"
#include "runtime/reference/walk.h"

static stk_status merge(const stk_comparator *before, const stk_sort_item *from, stk_sort_item *to,
                        int64_t start, int64_t middle, int64_t end) {
  for (int64_t at = start, left = start, right = middle; at < end; at++) {
    bool take_right = left == middle;
    if (left < middle && right < end)
      STK_TRY(stk_comparator_test(before, from[right].at, from[left].at, &take_right));
    to[at] = take_right ? from[right++] : from[left++];
  }
  return STK_OK;
}

static stk_status merge_sort(const stk_step *step, stk_sort_item *items, stk_sort_item *spare,
                             int64_t count) {
  stk_comparator before;
  STK_TRY(stk_comparator_init(&before, step, 0));
  for (int64_t width = 1; width < count; width *= 2) {
    for (int64_t start = 0; start < count; start += 2 * width)
      STK_TRY(merge(&before, items, spare, start, stk_min(start + width, count),
                    stk_min(start + 2 * width, count)));
    memcpy(items, spare, (size_t)count * sizeof *items);
  }
  return STK_OK;
}

/* Copies the items' elements of operand `k` to a line of result `k`. */
static void move_elements(const stk_step *step, int k, const stk_sort_item *items, int64_t count,
                          int64_t first, int64_t stride) {
  int64_t size = (int64_t)stk_dtype_size(stk_result_shape(step, k).dtype);
  const char *source = step->operands[k];
  char *target = step->results[k];
  for (int64_t i = 0, at = first; i < count; i++, at += stride)
    if (size == 4)
      memcpy(target + at * 4, source + items[i].at * 4, 4);
    else
      memcpy(target + at * size, source + items[i].at * size, (size_t)size);
}

/* `items` has room for two lines. */
static stk_status sort_lines(const stk_step *step, int axis, stk_sort_item *items) {
  stk_shape shape = stk_result_shape(step, 0);
  stk_strides strides = stk_strides_of(shape);
  int64_t length = shape.dims[axis], stride = strides.of[axis];
  stk_sort_key keys[STK_MOST_SORT_KEYS];
  int key_count = stk_find_sort_keys(step->node->regions.items[0], keys);
  stk_walk lines;
  stk_walk_init(&lines);
  for (int i = 0; i < shape.rank; i++)
    if (i != axis) stk_walk_add(&lines, shape.dims[i], strides.of[i], 0, 0);
  for (bool more = stk_walk_start(&lines, 0, 0, 0); more; more = stk_walk_next(&lines)) {
    for (int64_t i = 0; i < length; i++) items[i].at = lines.at[0] + i * stride;
    if (!key_count) STK_TRY(merge_sort(step, items, items + length, length));
    for (int k = key_count - 1; k >= 0; k--) {
      stk_rank_items(keys[k], step->operands[keys[k].operand], items, length);
      stk_sort_items(items, items + length, length);
    }
    for (int k = 0; k < step->node->result_count; k++)
      move_elements(step, k, items, length, lines.at[0], stride);
    STK_TRY(stk_step_progress(step, length));
  }
  return STK_OK;
}

stk_status stk_eval_sort(const stk_step *step) {
  int axis = (int)stk_node_int(step->node, STK_ATTR_DIMENSION);
  stk_sort_item *items =
      stk_calloc(2 * (size_t)stk_result_shape(step, 0).dims[axis], sizeof *items);
  stk_status status = items ? sort_lines(step, axis, items) : stk_out_of_memory();
  stk_free(items);
  return status;
}

enum { TOP_K_BLOCK = 32, SMALL_K = 64 };

/* Orders float32 bits as signed integers, in the total order. */
static inline int32_t ordered(int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); }

/* For float32 and a small k: keeps the best in order as it goes, and passes over whole blocks that
 * have nothing better than the last of them. */
static void select_few(const int32_t *line, int64_t first, int64_t length, int64_t k,
                       stk_sort_item *items) {
  enum { BLOCK = 16 };
  int32_t bar = INT32_MIN;
  for (int64_t start = 0, count = 0; start < length; start += BLOCK) {
    int beats = count < k || start + BLOCK > length;
    if (!beats)
      for (int i = 0; i < BLOCK; i++) beats |= ordered(line[start + i]) > bar;
    for (int64_t i = start; beats && i < stk_min(start + BLOCK, length); i++) {
      if (count == k && ordered(line[i]) <= bar) continue;
      stk_sort_item item = {(uint64_t)((int64_t)INT32_MAX - ordered(line[i])), first + i};
      int64_t at = count < k ? count++ : k - 1;
      for (; at > 0 && items[at - 1].rank > item.rank; at--) items[at] = items[at - 1];
      items[at] = item;
      bar = (int32_t)(INT32_MAX - (int64_t)items[count - 1].rank);
    }
  }
}

/* Gathers the elements that beat the k-th best so far, and sorts them in whenever there are as
 * many again. Leaves the best k first in `items`, which has room for 2 * (2 * k + TOP_K_BLOCK). */
static void select_best(const stk_step *step, int64_t first, int64_t length, int64_t k,
                        stk_sort_item *items) {
  stk_sort_key key = {0, stk_operand_shape(step, 0).dtype, .descending = true, .total_order = true};
  int64_t count = 0;
  bool has_bar = false;
  for (int64_t start = 0; start < length; start += TOP_K_BLOCK) {
    stk_sort_item block[TOP_K_BLOCK];
    int64_t size = stk_min(TOP_K_BLOCK, length - start);
    for (int64_t i = 0; i < size; i++) block[i].at = first + start + i;
    stk_rank_items(key, step->operands[0], block, size);
    for (int64_t i = 0; i < size; i++)
      if (!has_bar || block[i].rank < items[k - 1].rank) items[count++] = block[i];
    if (count < 2 * k && start + size < length) continue;
    stk_sort_items(items, items + count, count);
    count = k;
    has_bar = true;
  }
}

stk_status stk_eval_top_k(const stk_step *step) {
  stk_shape input = stk_operand_shape(step, 0);
  int64_t length = input.dims[input.rank - 1], k = stk_result_shape(step, 0).dims[input.rank - 1];
  stk_sort_item *items = stk_calloc(2 * (size_t)(2 * k + TOP_K_BLOCK), sizeof *items);
  if (!items) return stk_out_of_memory();
  int32_t *indices = step->results[1];
  for (int64_t line = 0, lines = stk_product(input.dims, input.rank - 1); line < lines; line++) {
    if (input.dtype == STK_F32 && k <= SMALL_K)
      select_few((const int32_t *)step->operands[0] + line * length, line * length, length, k,
                 items);
    else
      select_best(step, line * length, length, k, items);
    move_elements(step, 0, items, k, line * k, 1);
    for (int64_t i = 0; i < k; i++) *indices++ = (int32_t)(items[i].at - line * length);
  }
  stk_free(items);
  return STK_OK;
}
