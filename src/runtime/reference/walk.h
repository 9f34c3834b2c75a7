/* A loop nest of any depth that keeps its place in up to three tensors at once:
 *
 *   stk_walk walk;
 *   stk_walk_init(&walk);
 *   stk_walk_add(&walk, rows, 1, columns, 0);
 *   stk_walk_add(&walk, columns, rows, 1, 0);
 *   for (bool more = stk_walk_start(&walk, 0, 0, 0); more; more = stk_walk_next(&walk))
 *     transposed[walk.at[0]] = matrix[walk.at[1]];
 *
 * Offsets and strides count elements. */
#ifndef STK_RUNTIME_REFERENCE_WALK_H
#define STK_RUNTIME_REFERENCE_WALK_H

#include "base/shape.h"

enum { STK_WALK_TENSORS = 3 };

typedef struct {
  int64_t size, index;
  int64_t strides[STK_WALK_TENSORS];
} stk_walk_axis;

typedef struct {
  int rank;
  bool empty;
  int64_t at[STK_WALK_TENSORS];
  stk_walk_axis axes[STK_MAX_RANK];
} stk_walk;

static inline void stk_walk_init(stk_walk *walk) {
  walk->rank = 0;
  walk->empty = false;
}

/* Adds a loop inside the others. It merges with the one before where the strides allow. */
void stk_walk_add(stk_walk *walk, int64_t size, int64_t stride0, int64_t stride1, int64_t stride2);

/* Removes the innermost loop, for the caller to run. Without one, it is a single step. */
stk_walk_axis stk_walk_take_inner(stk_walk *walk);

/* Both return whether there is a place to visit. */
bool stk_walk_start(stk_walk *walk, int64_t at0, int64_t at1, int64_t at2);
bool stk_walk_next(stk_walk *walk);

/* Copies elements of `size` bytes from tensor 1 to tensor 0. `inner` was taken from the walk. */
void stk_walk_copy(stk_walk *walk, stk_walk_axis inner, size_t size, void *target,
                   int64_t target_at, const void *source, int64_t source_at);

/* Row-major strides. */
typedef struct {
  int64_t of[STK_MAX_RANK];
} stk_strides;

static inline stk_strides stk_strides_of(stk_shape shape) {
  stk_strides strides;
  stk_dense_strides(shape.dims, shape.rank, strides.of);
  return strides;
}

/* Axis i of `target` is axis permutation[i] of `source`. */
void stk_transpose(stk_shape shape, const void *source, const int64_t *permutation, void *target);

void stk_fill(stk_shape shape, void *target, const void *element);

#endif
