/* Moves boxes out of a table, or into it. */
#include "base/util.h"
#include "runtime/exec/steps/steps.h"

typedef struct {
  const stk_indexed_step *step;
  stk_copy_kernel copy;
  size_t size;
  int64_t rows, cols;
  stk_strides2 strides; /* in the table */
  size_t run_bytes;     /* if the plane is one run in the table; else 0 */
} plane;

static inline void gather_plane(const plane *p, char *table, char *box) {
  if (p->run_bytes == 4)
    memcpy(box, table, 4);
  else if (p->run_bytes)
    memcpy(box, table, p->run_bytes);
  else
    p->copy(p->size, p->rows, p->cols, table, p->strides, box, (stk_strides2){p->cols, 1});
}

static inline void replace_plane(const plane *p, char *table, char *box) {
  if (p->run_bytes)
    memcpy(table, box, p->run_bytes);
  else
    p->copy(p->size, p->rows, p->cols, box, (stk_strides2){p->cols, 1}, table, p->strides);
}

static inline void combine_plane(const plane *p, char *table, char *box) {
  if (p->run_bytes) {
    p->step->combine(p->cols, table, box, NULL, table);
    return;
  }
  int64_t size = (int64_t)p->size;
  int64_t run = p->strides.col == 1 ? p->cols : 1;
  for (int64_t r = 0; r < p->rows; r++) {
    for (int64_t c = 0; c < p->cols; c += run, box += run * size) {
      char *target = table + (r * p->strides.row + c * p->strides.col) * size;
      p->step->combine(run, target, box, NULL, target);
    }
  }
}

static inline int64_t offset_at(const stk_indexed_step *step, const char *offsets, int64_t i) {
  return step->offsets->dtype == STK_I32 ? ((const int32_t *)offsets)[i]
                                         : ((const int64_t *)offsets)[i];
}

static char *table_of(const stk_indexed_step *step, const stk_frame *frame) {
  return (step->split == STK_SCATTER_BY_BOXES ? stk_totals_address : stk_address)(frame,
                                                                                  step->table);
}

/* Returns whether the boxes are short rows, which the kernel has then moved. */
static bool move_rows(const stk_indexed_step *step, const stk_frame *frame, int64_t begin,
                      int64_t end, stk_row_kernel kernel) {
  enum { LONG_ROW_BYTES = 1024 };
  int64_t size = (int64_t)stk_dtype_size(step->table->dtype), cols = step->dims[1];
  if (!kernel || step->offsets->dtype != STK_I32 || step->split_axis >= 0 || step->rank > 2 ||
      step->dims[0] > 1 || step->strides[1] != 1 || cols * size >= LONG_ROW_BYTES)
    return false;
  kernel(size, end - begin, cols, (const int32_t *)stk_address(frame, step->offsets) + begin,
         table_of(step, frame), stk_address(frame, step->boxes) + begin * cols * size);
  return true;
}

static inline __attribute__((always_inline)) void move_boxes(
    const stk_indexed_step *step, const stk_frame *frame, int64_t begin, int64_t end,
    void (*move)(const plane *p, char *table, char *box)) {
  int64_t size = (int64_t)stk_dtype_size(step->table->dtype);
  int64_t box_bytes = stk_product(step->dims, step->rank) * size;
  char *table = table_of(step, frame);
  char *boxes = stk_address(frame, step->boxes);
  const char *offsets = stk_address(frame, step->offsets);
  int64_t dims[STK_LOOP_RANK], index[STK_LOOP_RANK] = {0};
  memcpy(dims, step->dims, sizeof dims);
  if (step->split_axis >= 0) { /* the range is a part of the one box */
    table += begin * step->strides[step->split_axis] * size;
    boxes += begin * (box_bytes / dims[step->split_axis]);
    dims[step->split_axis] = end - begin;
    begin = 0;
    end = 1;
  }
  int outer = step->rank - 2;
  const plane p = {
      step,
      frame->kernels->copy,
      (size_t)size,
      dims[outer],
      dims[outer + 1],
      {step->strides[outer], step->strides[outer + 1]},
      dims[outer] == 1 && step->strides[outer + 1] == 1 ? (size_t)(dims[outer + 1] * size) : 0};
  for (int64_t i = begin; outer == 0 && i < end; i++)
    if (offset_at(step, offsets, i) >= 0)
      move(&p, table + offset_at(step, offsets, i) * size, boxes + i * box_bytes);
  for (int64_t i = begin; outer > 0 && i < end; i++) {
    if (offset_at(step, offsets, i) < 0) continue;
    char *box = boxes + i * box_bytes;
    do {
      move(&p,
           table +
               (offset_at(step, offsets, i) + stk_strided_position(index, step->strides, outer)) *
                   size,
           box);
      box += p.rows * p.cols * size;
    } while (stk_next_index(index, dims, outer));
  }
}

void stk_run_gather(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  if (!move_rows(step->indexed, frame, begin, end, frame->kernels->rows->gather))
    move_boxes(step->indexed, frame, begin, end, gather_plane);
}

/* Picks out the boxes for a range of rows without a branch, and asks for those rows early. */
static void scatter_into_rows(const stk_indexed_step *step, const stk_frame *frame, int64_t begin,
                              int64_t end) {
  enum { BATCH = 256, AHEAD = 8 };
  int64_t size = (int64_t)stk_dtype_size(step->table->dtype), cols = step->dims[1];
  const char *offsets = stk_address(frame, step->offsets), *boxes = stk_address(frame, step->boxes);
  char *table = stk_address(frame, step->table);
  for (int64_t next = 0, picked[BATCH]; next < step->count;) {
    int count = 0;
    for (int64_t stop = stk_min(next + BATCH, step->count); next < stop; next++) {
      picked[count] = next;
      count += (uint64_t)(offset_at(step, offsets, next) - begin * cols) <
               (uint64_t)((end - begin) * cols);
    }
    for (int i = 0; i < count; i++) {
      __builtin_prefetch(
          table + offset_at(step, offsets, picked[stk_min(i + AHEAD, count - 1)]) * size, 1);
      char *row = table + offset_at(step, offsets, picked[i]) * size;
      if (step->combine)
        step->combine(cols, row, boxes + picked[i] * cols * size, NULL, row);
      else
        memcpy(row, boxes + picked[i] * cols * size, (size_t)(cols * size));
    }
  }
}

void stk_run_scatter(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  if (step->indexed->split == STK_SCATTER_BY_ROWS) {
    scatter_into_rows(step->indexed, frame, begin, end);
    return;
  }
  if (step->indexed->split == STK_SCATTER_BY_BOXES && frame->first_chunk)
    memset(table_of(step->indexed, frame), 0, (size_t)stk_buffer_bytes(step->indexed->table));
  int64_t share = step->indexed->split_axis < 0 ? step->indexed->count / step->extent : 1;
  const stk_row_kernels *rows = frame->kernels->rows;
  stk_row_kernel kernel = step->indexed->combine
                              ? rows->combine[step->indexed->op][step->indexed->table->dtype]
                              : rows->replace;
  if (move_rows(step->indexed, frame, begin * share, end * share, kernel)) return;
  if (step->indexed->combine)
    move_boxes(step->indexed, frame, begin * share, end * share, combine_plane);
  else
    move_boxes(step->indexed, frame, begin * share, end * share, replace_plane);
}

void stk_run_lend(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  (void)begin, (void)end;
  const stk_indexed_step *loan = step->indexed;
  int64_t offset = *(const int64_t *)stk_address(frame, loan->offsets);
  *(char **)(frame->workspace + loan->boxes->place.offset) =
      stk_address(frame, loan->table) + offset * (int64_t)stk_dtype_size(loan->table->dtype);
}

/* By an open-addressed table of the numbers of the offsets seen, each plus one. */
void stk_run_match(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  (void)begin, (void)end;
  const stk_indexed_step *s = step->indexed;
  const char *offsets = stk_address(frame, s->offsets);
  int32_t *first = (int32_t *)stk_address(frame, s->boxes), *seen = (int32_t *)frame->scratch;
  int shift = __builtin_clzll((uint64_t)s->count) - 1;
  uint64_t mask = UINT64_MAX >> shift;
  memset(seen, 0, (mask + 1) * sizeof *seen);
  for (int32_t i = 0; i < s->count; i++) {
    int64_t offset = offset_at(s, offsets, i);
    uint64_t at = (uint64_t)offset * UINT64_C(0x9e3779b97f4a7c15) >> shift;
    while (seen[at] && offset_at(s, offsets, seen[at] - 1) != offset) at = (at + 1) & mask;
    if (!seen[at]) seen[at] = i + 1;
    first[i] = offset < 0 ? -1 : seen[at] - 1;
  }
}
