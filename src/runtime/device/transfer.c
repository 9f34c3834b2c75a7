#include "runtime/device/transfer.h"

#include "base/util.h"

enum {
  BLOCK = 32, /* the side of a square of elements whose cache lines all stay in L1 */
  BYTES_PER_PART = 256 << 10,
};

typedef struct {
  int64_t size, to, from;
} axis;

/* The last two axes form the plane that the inner loops cover. */
typedef struct {
  axis axes[STK_MAX_RANK + 2];
  int rank, split_axis, parts;
  int64_t element;
  char *to;
  const char *from;
} copy_plan;

static void dense_byte_strides(stk_shape shape, int64_t *strides) {
  stk_dense_strides(shape.dims, shape.rank, strides);
  for (int i = 0; i < shape.rank; i++) strides[i] *= (int64_t)stk_dtype_size(shape.dtype);
}

bool stk_strides_are_dense(stk_shape shape, const int64_t *strides) {
  int64_t dense[STK_MAX_RANK];
  dense_byte_strides(shape, dense);
  for (int i = 0; strides && i < shape.rank; i++)
    if (shape.dims[i] > 1 && strides[i] != dense[i]) return false;
  return true;
}

static int64_t magnitude(int64_t x) { return x < 0 ? -x : x; }

/* Orders the axes as the destination does, and joins those that both sides step through as one. */
static void plan_axes(copy_plan *plan, stk_shape shape, const int64_t *to, const int64_t *from) {
  axis sorted[STK_MAX_RANK];
  int count = 0;
  for (int i = 0; i < shape.rank; i++) {
    if (shape.dims[i] == 1) continue;
    int at = count++;
    for (; at > 0 && magnitude(sorted[at - 1].to) < magnitude(to[i]); at--)
      sorted[at] = sorted[at - 1];
    sorted[at] = (axis){shape.dims[i], to[i], from[i]};
  }
  plan->axes[0] = plan->axes[1] = (axis){1, 0, 0};
  plan->rank = 2;
  for (int i = 0; i < count; i++) {
    axis next = sorted[i];
    axis *last = &plan->axes[plan->rank - 1];
    if (last->size == 1 || (last->to == next.to * next.size && last->from == next.from * next.size))
      *last = (axis){last->size * next.size, next.to, next.from};
    else
      plan->axes[plan->rank++] = next;
  }
}

static bool is_contiguous(axis row, int64_t element) {
  return row.to == element && row.from == element;
}

/* Brings the source's fastest axis into the plane, so that both sides use whole cache lines. */
static void choose_plane(copy_plan *plan) {
  axis *rows = &plan->axes[plan->rank - 2];
  if (is_contiguous(rows[1], plan->element)) return;
  for (axis *other = plan->axes + 1; other < rows; other++) {
    if (magnitude(other->from) >= magnitude(rows->from)) continue;
    axis faster = *other;
    *other = *rows;
    *rows = faster;
  }
}

static inline __attribute__((always_inline)) void copy_blocks(char *to, const char *from, axis rows,
                                                              axis columns, size_t element) {
  for (int64_t top = 0; top < rows.size; top += BLOCK)
    for (int64_t left = 0; left < columns.size; left += BLOCK) {
      int64_t right = stk_min(left + BLOCK, columns.size);
      for (int64_t r = top; r < stk_min(top + BLOCK, rows.size); r++)
        for (int64_t c = left; c < right; c++)
          memcpy(to + r * rows.to + c * columns.to, from + r * rows.from + c * columns.from,
                 element);
    }
}

static void copy_plane(char *to, const char *from, axis rows, axis columns, int64_t element) {
  if (is_contiguous(columns, element)) {
    for (int64_t r = 0; r < rows.size; r++)
      memcpy(to + r * rows.to, from + r * rows.from, (size_t)(columns.size * element));
    return;
  }
  switch (element) { /* a constant size makes each memcpy one move */
    case 1: copy_blocks(to, from, rows, columns, 1); break;
    case 2: copy_blocks(to, from, rows, columns, 2); break;
    case 4: copy_blocks(to, from, rows, columns, 4); break;
    case 8: copy_blocks(to, from, rows, columns, 8); break;
    default: copy_blocks(to, from, rows, columns, (size_t)element);
  }
}

static void copy_axes(char *to, const char *from, const axis *axes, int rank, int64_t element) {
  if (rank <= 2) {
    copy_plane(to, from, axes[0], axes[1], element);
    return;
  }
  for (int64_t i = 0; i < axes->size; i++)
    copy_axes(to + i * axes->to, from + i * axes->from, axes + 1, rank - 1, element);
}

static void copy_part(void *context, int part) {
  copy_plan plan = *(const copy_plan *)context;
  axis *split = &plan.axes[plan.split_axis];
  int64_t first = split->size * part / plan.parts;
  split->size = split->size * (part + 1) / plan.parts - first;
  copy_axes(plan.to + first * split->to, plan.from + first * split->from, plan.axes, plan.rank,
            plan.element);
}

void stk_transfer(stk_pool *pool, stk_shape shape, void *to, const int64_t *to_strides,
                  const void *from, const int64_t *from_strides) {
  int64_t bytes = stk_shape_bytes(shape);
  if (!bytes) return;
  int64_t dense[STK_MAX_RANK];
  dense_byte_strides(shape, dense);
  copy_plan plan = {.element = (int64_t)stk_dtype_size(shape.dtype), .to = to, .from = from};
  plan_axes(&plan, shape, to_strides ? to_strides : dense, from_strides ? from_strides : dense);
  choose_plane(&plan);
  if (!pool) {
    copy_axes(to, from, plan.axes, plan.rank, plan.element);
    return;
  }
  plan.parts = (int)stk_clamp(bytes / BYTES_PER_PART, 1, stk_pool_tiles(pool));
  while (plan.split_axis < plan.rank - 1 &&
         plan.axes[plan.split_axis].size < INT64_C(4) * plan.parts)
    plan.split_axis++;
  stk_pool_parallel(pool, plan.parts, copy_part, &plan);
}
