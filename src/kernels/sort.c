#include "kernels/sort.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

static uint64_t rank_of_float(float x, bool total_order) {
  uint32_t bits = stk_f32_bits(x);
  if (!total_order) bits = isnan(x) ? INT32_MAX : x == 0 ? 0 : bits;
  return bits ^ (-(bits >> 31) | UINT32_C(1) << 31);
}

static uint64_t rank_of_double(double x, bool total_order) {
  uint64_t bits = 0;
  memcpy(&bits, &x, sizeof bits);
  if (!total_order) bits = isnan(x) ? INT64_MAX : x == 0 ? 0 : bits;
  return bits ^ (-(bits >> 63) | UINT64_C(1) << 63);
}

static uint64_t bits_at(const void *tensor, size_t size, int64_t at) {
  return size == 4   ? ((const uint32_t *)tensor)[at]
         : size == 8 ? ((const uint64_t *)tensor)[at]
         : size == 2 ? ((const uint16_t *)tensor)[at]
                     : ((const uint8_t *)tensor)[at];
}

void stk_rank_items(stk_sort_key key, const void *tensor, stk_sort_item *items, int64_t count) {
  size_t size = stk_dtype_size(key.dtype);
  uint64_t flip = key.descending ? UINT64_MAX : 0;
  if (stk_dtype_kind_of(key.dtype) == STK_KIND_SIGNED) flip ^= UINT64_C(1) << (8 * size - 1);
  for (stk_sort_item *item = items; item < items + count; item++)
    item->rank = flip ^ (key.dtype == STK_F32
                             ? rank_of_float(((const float *)tensor)[item->at], key.total_order)
                         : key.dtype == STK_F64
                             ? rank_of_double(((const double *)tensor)[item->at], key.total_order)
                             : bits_at(tensor, size, item->at));
}

static void insertion_sort(stk_sort_item *items, int64_t count) {
  for (int64_t i = 1; i < count; i++) {
    stk_sort_item item = items[i];
    int64_t at = i;
    for (; at > 0 && items[at - 1].rank > item.rank; at--) items[at] = items[at - 1];
    items[at] = item;
  }
}

/* Orders the items by the byte of their rank at `shift`. */
static void distribute(const stk_sort_item *from, stk_sort_item *to, int64_t count, int shift) {
  int64_t starts[256] = {0};
  for (int64_t i = 0; i < count; i++) starts[from[i].rank >> shift & 0xff]++;
  for (int64_t digit = 0, total = 0; digit < 256; digit++) {
    int64_t size = starts[digit];
    starts[digit] = total;
    total += size;
  }
  for (int64_t i = 0; i < count; i++) to[starts[from[i].rank >> shift & 0xff]++] = from[i];
}

void stk_sort_items(stk_sort_item *items, stk_sort_item *spare, int64_t count) {
  enum { FEW = 64 };
  if (count <= FEW) {
    insertion_sort(items, count);
    return;
  }
  uint64_t varying = 0;
  for (int64_t i = 1; i < count; i++) varying |= items[i].rank ^ items[0].rank;
  stk_sort_item *sorted = items;
  for (int shift = 0; shift < 64; shift += 8) {
    if (!(varying >> shift & 0xff)) continue;
    stk_sort_item *other = sorted == items ? spare : items;
    distribute(sorted, other, count, shift);
    sorted = other;
  }
  if (sorted != items) memcpy(items, sorted, (size_t)count * sizeof *items);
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
 * many again. */
static void select_best(stk_dtype dtype, const void *tensor, int64_t first, int64_t length,
                        int64_t k, stk_sort_item *items) {
  stk_sort_key key = {0, dtype, .descending = true, .total_order = true};
  int64_t count = 0;
  bool has_bar = false;
  for (int64_t start = 0; start < length; start += TOP_K_BLOCK) {
    stk_sort_item block[TOP_K_BLOCK];
    int64_t size = stk_min(TOP_K_BLOCK, length - start);
    for (int64_t i = 0; i < size; i++) block[i].at = first + start + i;
    stk_rank_items(key, tensor, block, size);
    for (int64_t i = 0; i < size; i++)
      if (!has_bar || block[i].rank < items[k - 1].rank) items[count++] = block[i];
    if (count < 2 * k && start + size < length) continue;
    stk_sort_items(items, items + count, count);
    count = k;
    has_bar = true;
  }
}

int64_t stk_selection_items(int64_t k) { return 2 * (2 * k + TOP_K_BLOCK); }

void stk_select_greatest(stk_dtype dtype, const void *tensor, int64_t first, int64_t length,
                         int64_t k, stk_sort_item *items) {
  if (dtype == STK_F32 && k <= SMALL_K)
    select_few((const int32_t *)tensor + first, first, length, k, items);
  else
    select_best(dtype, tensor, first, length, k, items);
}
