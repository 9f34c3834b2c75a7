#include "runtime/reference/walk.h"

void stk_walk_add(stk_walk *walk, int64_t size, int64_t stride0, int64_t stride1, int64_t stride2) {
  if (size <= 0) walk->empty = true;
  if (size <= 1) return;
  stk_walk_axis axis = {size, 0, {stride0, stride1, stride2}};
  bool merges = walk->rank > 0;
  for (int t = 0; t < STK_WALK_TENSORS && merges; t++)
    merges = walk->axes[walk->rank - 1].strides[t] == size * axis.strides[t];
  if (merges) axis.size *= walk->axes[--walk->rank].size;
  walk->axes[walk->rank++] = axis;
}

stk_walk_axis stk_walk_take_inner(stk_walk *walk) {
  return walk->rank ? walk->axes[--walk->rank] : (stk_walk_axis){.size = 1};
}

bool stk_walk_start(stk_walk *walk, int64_t at0, int64_t at1, int64_t at2) {
  walk->at[0] = at0;
  walk->at[1] = at1;
  walk->at[2] = at2;
  for (int i = 0; i < walk->rank; i++) walk->axes[i].index = 0;
  return !walk->empty;
}

bool stk_walk_next(stk_walk *walk) {
  for (int i = walk->rank - 1; i >= 0; i--) {
    stk_walk_axis *axis = &walk->axes[i];
    int64_t steps = axis->index + 1 < axis->size ? 1 : -axis->index;
    axis->index += steps;
    for (int t = 0; t < STK_WALK_TENSORS; t++) walk->at[t] += steps * axis->strides[t];
    if (steps == 1) return true;
  }
  return false;
}

static inline void copy_strided(char *target, const char *source, stk_walk_axis run, int64_t size) {
  for (int64_t i = 0; i < run.size; i++)
    memcpy(target + i * run.strides[0] * size, source + i * run.strides[1] * size, (size_t)size);
}

/* Given a constant size, the compiler turns each element's memcpy into one move. */
static void copy_run(char *target, const char *source, stk_walk_axis run, int64_t size) {
  if (run.strides[0] == 1 && run.strides[1] == 1) {
    memcpy(target, source, (size_t)(run.size * size));
    return;
  }
  switch (size) {
    case 1: copy_strided(target, source, run, 1); break;
    case 2: copy_strided(target, source, run, 2); break;
    case 4: copy_strided(target, source, run, 4); break;
    case 8: copy_strided(target, source, run, 8); break;
    default: copy_strided(target, source, run, size); break;
  }
}

void stk_walk_copy(stk_walk *walk, stk_walk_axis inner, size_t size, void *target,
                   int64_t target_at, const void *source, int64_t source_at) {
  int64_t bytes = (int64_t)size;
  for (bool more = stk_walk_start(walk, target_at, source_at, 0); more; more = stk_walk_next(walk))
    copy_run((char *)target + walk->at[0] * bytes, (const char *)source + walk->at[1] * bytes,
             inner, bytes);
}

void stk_transpose(stk_shape shape, const void *source, const int64_t *permutation, void *target) {
  stk_strides from = stk_strides_of(shape), to;
  int64_t dims[STK_MAX_RANK];
  for (int i = 0; i < shape.rank; i++) dims[i] = shape.dims[permutation[i]];
  stk_walk walk;
  stk_walk_init(&walk);
  if (shape.rank > 0) stk_dense_strides(dims, shape.rank, to.of);
  for (int i = 0; i < shape.rank; i++)
    stk_walk_add(&walk, dims[i], to.of[i], from.of[permutation[i]], 0);
  stk_walk_axis inner = stk_walk_take_inner(&walk);
  stk_walk_copy(&walk, inner, stk_dtype_size(shape.dtype), target, 0, source, 0);
}

void stk_fill(stk_shape shape, void *target, const void *element) {
  stk_walk once;
  stk_walk_init(&once);
  stk_walk_axis run = {.size = stk_shape_elements(shape), .strides = {1, 0}};
  stk_walk_copy(&once, run, stk_dtype_size(shape.dtype), target, 0, element, 0);
}
