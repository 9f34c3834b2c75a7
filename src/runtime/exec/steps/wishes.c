#include "runtime/exec/steps/wishes.h"

#include "base/memory.h"
#include "base/util.h"

/* The cycles from one fetch to the next: at the most that memory gives, and at a rate that leaves
 * the kernel's own loads alone. */
enum { HURRIED_CYCLES = 24, EASY_CYCLES = 64 };

/* Returns the bytes of the fetch. */
static int64_t locate(const stk_frame *frame, const stk_fetch *fetch, const char **start) {
  int64_t bytes = stk_buffer_bytes(fetch->buffer);
  *start = stk_address(frame, fetch->buffer);
  if (!fetch->sliced) return bytes;
  int64_t strips = frame->band->strips, count = frame->end_strip - frame->first_strip;
  bool moves = fetch->of_next_chunk && fetch->buffer->place.home != STK_IN_TILE;
  int64_t first = moves ? frame->end_strip : frame->first_strip;
  *start += first * (bytes / strips);
  return stk_min(count, strips - first) * (bytes / strips);
}

void stk_start_wishes(stk_wishes *w, const stk_step *step, const stk_frame *frame, double cycles) {
  w->step = step;
  w->frame = frame;
  w->cycles_left = cycles;
  w->lines_left = w->fetch = 0;
  for (int i = 0; i < step->fetches.count; i++)
    w->lines_left += locate(frame, &step->fetches.items[i], &w->line) / STK_CACHE_LINE;
  w->line = w->end = NULL;
}

void stk_clear_wishes(stk_wishes *w, double cycles) {
  w->count = 0;
  w->room = (int)stk_min(STK_MOST_WISHES, (int64_t)cycles / HURRIED_CYCLES);
  w->cycles_left -= cycles;
}

void stk_wish_run(stk_wishes *w, const char *start, int64_t bytes) {
  int64_t count = stk_min(bytes / STK_CACHE_LINE, w->room - w->count);
  const char **lines = w->lines + w->count;
  for (int64_t i = 0; i < count; i++) lines[i] = start + i * STK_CACHE_LINE;
  w->count += (int)count;
}

static inline __attribute__((always_inline)) void list_grid(
    const char **restrict lines, const char *base, int64_t size, const int64_t *outer, int64_t count,
    const int64_t *offsets, int64_t across) {
  for (int64_t i = 0; i < count; i++, lines += across) {
    const char *row = base + outer[i] * size;
#pragma GCC unroll 4
    for (int64_t j = 0; j < across; j++) lines[j] = row + offsets[j];
  }
}

void stk_wish_grid(stk_wishes *w, const char *base, int64_t size, const int64_t *outer,
                   int64_t outer_count, const int64_t *inner, int64_t inner_count) {
  int64_t offsets[STK_MOST_BLOCK_DEPTH / 8 + 1], across = 0;
  if (outer_count < 1 || inner_count < 1) return;
  for (int64_t j = 0; j < inner_count; j += STK_CACHE_LINE / size)
    offsets[across++] = inner[j] * size;
  if ((uintptr_t)(base + (outer[outer_count - 1] + inner[0]) * size) % STK_CACHE_LINE)
    offsets[across++] = inner[inner_count - 1] * size;
  const char **lines = w->lines + w->count;
  outer_count = stk_min(outer_count, (w->room - w->count) / across);
  if (across == 4) /* a cell of float32 */
    list_grid(lines, base, size, outer, outer_count, offsets, 4);
  else
    list_grid(lines, base, size, outer, outer_count, offsets, across);
  w->count += (int)(outer_count * across);
}

void stk_grant_wishes(stk_wishes *w, stk_block_product *block) {
  int64_t due =
      stk_min(w->lines_left - (int64_t)(w->cycles_left / EASY_CYCLES), w->room - w->count);
  for (due = stk_min(due, w->lines_left); due > 0;) {
    if (w->line == w->end) {
      int64_t bytes = locate(w->frame, &w->step->fetches.items[w->fetch++], &w->line);
      w->end = w->line + bytes / STK_CACHE_LINE * STK_CACHE_LINE;
    }
    int64_t count = stk_min(due, (w->end - w->line) / STK_CACHE_LINE);
    stk_wish_run(w, w->line, count * STK_CACHE_LINE);
    w->line += count * STK_CACHE_LINE;
    w->lines_left -= count;
    due -= count;
  }
  block->wishes = w->lines;
  block->wish_count = w->count;
}
