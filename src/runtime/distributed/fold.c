#include "runtime/distributed/fold.h"

#include "base/memory.h"
#include "base/util.h"
#include "kernels/kernels.h"
#include "runtime/reference/scalar.h"

enum { BLOCK_BYTES = 8192 };

/* A float total stays in double precision until it is stored. */
static void fold_plainly(const stk_array_fold *fold, int64_t first, int64_t end) {
  stk_scalar_type type = stk_scalar_type_of(fold->dtype);
  for (int64_t at = first; at < end; at++) {
    stk_scalar total = stk_scalar_load(type.dtype, fold->sources[0], at);
    for (int i = 1; i < fold->source_count; i++)
      total = stk_scalar_apply(fold->reducer, &type, total,
                               stk_scalar_load(type.dtype, fold->sources[i], at));
    stk_scalar_store(type.dtype, fold->targets[0], at, total);
  }
}

/* Narrow floats are widened first, so that the total is rounded once. */
static void fold_widened(const stk_array_fold *fold, const stk_kernels *kernels, int64_t first,
                         int64_t count) {
  float total[BLOCK_BYTES / 2], next[BLOCK_BYTES / 2];
  for (int i = 0; i < fold->source_count; i++) {
    kernels->convert[fold->dtype][STK_F32](count, fold->sources[i] + 2 * first, NULL, NULL,
                                           i ? next : total);
    if (i) kernels->map[fold->reducer][STK_F32](count, total, next, NULL, total);
  }
  kernels->convert[STK_F32][fold->dtype](count, total, NULL, NULL, fold->targets[0] + 2 * first);
}

void stk_fold_arrays(const stk_array_fold *fold, int64_t first, int64_t end) {
  const stk_kernels *kernels = stk_supported_kernels(0);
  bool copies = fold->reducer == STK_OP_CALL || fold->source_count == 1;
  stk_map_kernel kernel = copies ? NULL : kernels->map[fold->reducer][fold->dtype];
  int64_t size = (int64_t)stk_dtype_size(fold->dtype);
  for (int64_t count = 0; first < end; first += count) {
    count = stk_min(end - first, BLOCK_BYTES / size);
    int64_t offset = first * size;
    const char *total = fold->sources[0] + offset;
    char *target = fold->targets[0] + offset;
    if (copies)
      memcpy(target, total, (size_t)(count * size));
    else if (fold->dtype == STK_F16 || fold->dtype == STK_BF16)
      fold_widened(fold, kernels, first, count);
    else if (!kernel)
      fold_plainly(fold, first, first + count);
    else
      for (int i = 1; i < fold->source_count; i++, total = target)
        kernel(count, total, fold->sources[i] + offset, NULL, target);
    for (int i = 1; i < fold->target_count; i++)
      memcpy(fold->targets[i] + offset, target, (size_t)(count * size));
  }
}

int64_t stk_part_start(stk_shape shape, int index, int parts) {
  int64_t elements = stk_shape_elements(shape);
  int64_t line = STK_CACHE_LINE / (int64_t)stk_dtype_size(shape.dtype);
  return stk_min(elements, index * stk_round_up(stk_ceil_div(elements, parts), line));
}
