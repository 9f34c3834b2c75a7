/* Moves boxes out of a table, or into it. */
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

/* Returns whether the boxes are short rows, which the kernel has then moved. */
static bool move_rows(const stk_indexed_step *step, const stk_frame *frame, int64_t begin,
                      int64_t end, stk_row_kernel kernel) {
  enum { LONG_ROW_BYTES = 1024 };
  int64_t size = (int64_t)stk_dtype_size(step->table->dtype), cols = step->dims[1];
  if (!kernel || step->offsets->dtype != STK_I32 || step->split_axis >= 0 || step->rank > 2 ||
      step->dims[0] > 1 || step->strides[1] != 1 || cols * size >= LONG_ROW_BYTES)
    return false;
  kernel(size, end - begin, cols, (const int32_t *)stk_address(frame, step->offsets) + begin,
         stk_address(frame, step->table), stk_address(frame, step->boxes) + begin * cols * size);
  return true;
}

static inline __attribute__((always_inline)) void move_boxes(
    const stk_indexed_step *step, const stk_frame *frame, int64_t begin, int64_t end,
    void (*move)(const plane *p, char *table, char *box)) {
  int64_t size = (int64_t)stk_dtype_size(step->table->dtype);
  int64_t box_bytes = stk_product(step->dims, step->rank) * size;
  char *table = stk_address(frame, step->table);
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

void stk_run_scatter(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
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
