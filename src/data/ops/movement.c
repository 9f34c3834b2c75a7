/* Ops that only move values, of any type. Their sizes and positions may differ from element to
 * element, as in a random crop, which would cost a compiled program each. */
#include "data/ops/support.h"
#include "runtime/device/transfer.h"

/* Values of a run, by strides in bytes. Axis 0 counts the elements. */
typedef struct {
  char *data;
  int rank;
  int64_t dims[STK_MOST_SIZES + 1], strides[STK_MOST_SIZES + 1];
} view;

static void add_axis(view *self, int64_t size, int64_t stride) {
  self->dims[self->rank] = size;
  self->strides[self->rank++] = stride;
}

static view dense_view(const void *data, stk_shape shape, int64_t count, int64_t step) {
  view self = {(char *)data, shape.rank + 1, {count}, {step}};
  int64_t stride = (int64_t)stk_dtype_size(shape.dtype);
  for (int axis = shape.rank; axis > 0; stride *= self.dims[axis--]) {
    self.dims[axis] = shape.dims[axis - 1];
    self.strides[axis] = stride;
  }
  return self;
}

static view operand_view(stk_map_run run, int operand) {
  return dense_view(stk_run_at(run, operand, 0), stk_run_shape(run, operand), run.count,
                    stk_column_step(run.call->operands[operand], run.first));
}

/* With no axes yet but that of the elements. */
static view start_of(const view *whole) {
  return (view){whole->data, 1, {whole->dims[0]}, {whole->strides[0]}};
}

static stk_shape element_shape(stk_dtype dtype, const view *self) {
  return (stk_shape){dtype, self->rank - 1, self->dims + 1};
}

static stk_status add_results(stk_map_run run, stk_shape shape, view *out) {
  void *to = NULL;
  STK_TRY(stk_column_extend(run.call->results, shape, run.count, &to));
  *out = dense_view(to, shape, run.count, stk_shape_bytes(shape));
  return STK_OK;
}

static void copy(stk_dtype dtype, void *to, const int64_t *to_strides, const view *from) {
  stk_shape shape = {dtype, from->rank, from->dims};
  if (stk_shape_elements(shape))
    stk_transfer(NULL, shape, to, to_strides, from->data, from->strides);
}

/* For flips and turns of colour images, whose pixels are too short to be worth a call each. */
static inline __attribute__((always_inline)) void copy_pixels(char *to, const view *from,
                                                              size_t size) {
  int along = from->rank - 2;
  int64_t index[STK_MOST_SIZES + 1] = {0};
  for (int64_t rows = stk_product(from->dims, along); rows > 0; rows--) {
    const char *at = from->data;
    for (int axis = 0; axis < along; axis++) at += index[axis] * from->strides[axis];
    for (int64_t x = 0, step = from->strides[along], width = from->dims[along]; x < width;
         x++, to += size)
      memcpy(to, at + x * step, size);
    stk_next_index(index, from->dims, along);
  }
}

/* The bytes of a pixel, if the last axis has three channels and the one before jumps; else 0. */
static int64_t scattered_pixel(stk_dtype dtype, const view *from) {
  int64_t size = (int64_t)stk_dtype_size(dtype);
  int last = from->rank - 1;
  bool fits = last > 1 && from->dims[last] == 3 && from->strides[last] == size &&
              from->strides[last - 1] != 3 * size;
  return fits ? 3 * size : 0;
}

/* Whether they are all of the operand's values in order, or the first of a lone element's. */
static bool is_start_of_operand(stk_map_run run, stk_dtype dtype, const view *part) {
  int64_t bytes = (int64_t)stk_dtype_size(dtype);
  for (int axis = part->rank - 1; axis > 0; bytes *= part->dims[axis--])
    if (part->dims[axis] != 1 && part->strides[axis] != bytes) return false;
  return part->data == stk_run_at(run, 0, 0) && run.count == run.call->count &&
         (run.count == 1 || bytes == stk_shape_bytes(stk_run_shape(run, 0)));
}

/* The results are the values of `from` in order, in `shape`. */
static stk_status emit(stk_map_run run, stk_shape shape, const view *from) {
  if (stk_shape_elements(shape) && is_start_of_operand(run, shape.dtype, from))
    return stk_run_pass(run, shape);
  void *to = NULL;
  STK_TRY(stk_column_extend(run.call->results, shape, run.count, &to));
  if (!stk_shape_elements(shape)) return STK_OK; /* its other axes may be of any length */
  switch (scattered_pixel(shape.dtype, from)) {
    case 3: copy_pixels(to, from, 3); break;
    case 12: copy_pixels(to, from, 12); break;
    default: copy(shape.dtype, to, NULL, from);
  }
  return STK_OK;
}

static stk_status axes(stk_map_run run) {
  stk_shape shape = stk_run_shape(run, 0);
  stk_sizes sources;
  STK_TRY(stk_run_setting(run, "sources", &sources));
  view whole = operand_view(run, 0);
  view result = start_of(&whole);
  bool in_order = true;
  unsigned used = 0;
  for (int i = 0; i < sources.count; i++) {
    int64_t axis = sources.items[i];
    if (axis < 0) {
      add_axis(&result, 1, 0);
      continue;
    }
    if (axis >= shape.rank || used >> axis & 1)
      return STK_INVALID("cannot take axis %" PRId64 " of %s", axis, STK_TEXT(shape));
    in_order &= used >> axis == 0;
    used |= 1U << axis;
    add_axis(&result, shape.dims[axis], whole.strides[axis + 1]);
  }
  for (int axis = 0; axis < shape.rank; axis++)
    if (!(used >> axis & 1) && shape.dims[axis] != 1)
      return STK_INVALID("cannot drop axis %d of %s", axis, STK_TEXT(shape));
  shape = element_shape(shape.dtype, &result);
  return in_order ? stk_run_pass(run, shape) : emit(run, shape, &result);
}

/* Transposes, and adds and drops axes of size 1.
 * Settings: sources, for each axis of the result the operand's, or -1 for a new one. */
STK_DEFINE_RUN_OP(axes, 1, 1, 1);

typedef enum { RANGE, INDEX, WINDOW, NEW_AXIS, ELLIPSIS } slice_kind;

/* As in Python: a negative bound counts from the end, and one outside moves to the edge. */
static int64_t range_bound(int64_t bound, int64_t size, int64_t step) {
  return stk_clamp(bound < 0 ? bound + size : bound, step < 0 ? -1 : 0, step < 0 ? size - 1 : size);
}

static stk_status slice_axis(view *part, slice_kind kind, const int64_t *bounds, int64_t step,
                             int64_t size, int64_t stride) {
  int64_t start = bounds[0];
  if (kind == INDEX) {
    if (start < -size || start >= size)
      return STK_INVALID("index %" PRId64 " is outside an axis of %" PRId64, start, size);
    start += start < 0 ? size : 0;
  } else if (kind == WINDOW) {
    if (start < 0 || start > size || bounds[1] < -1 || bounds[1] > size - start)
      return STK_INVALID("%" PRId64 " values from %" PRId64 " on are outside an axis of %" PRId64,
                         bounds[1], start, size);
    add_axis(part, bounds[1] < 0 ? size - start : bounds[1], stride);
  } else {
    step = stk_clamp(step, -size - 1, size + 1);
    if (!step) return STK_INVALID("a step cannot be 0");
    start = range_bound(start, size, step);
    int64_t span = range_bound(bounds[1], size, step) - start;
    int64_t length = stk_max(0, (span + step - (step > 0 ? 1 : -1)) / step);
    add_axis(part, length, length > 1 ? step * stride : 0);
    if (!length) start = 0;
  }
  part->data += start * stride;
  return STK_OK;
}

static stk_status slice(stk_map_run run) {
  stk_shape shape = stk_run_shape(run, 0);
  stk_sizes bounds, kinds, steps;
  STK_TRY(stk_run_sizes(run, 1, &bounds));
  STK_TRY(stk_run_setting(run, "kinds", &kinds));
  STK_TRY(stk_run_setting(run, "steps", &steps));
  if (bounds.count != 2 * kinds.count || steps.count != kinds.count)
    return STK_INVALID("needs two bounds and a step for each index");
  int spare = shape.rank;
  for (int i = 0; i < kinds.count; i++)
    spare -= kinds.items[i] != NEW_AXIS && kinds.items[i] != ELLIPSIS;
  if (spare < 0) return STK_INVALID("too many indices for %s", STK_TEXT(shape));
  view whole = operand_view(run, 0);
  view part = start_of(&whole);
  for (int64_t i = 0, axis = 1; i <= kinds.count; i++) {
    slice_kind kind = i < kinds.count ? (slice_kind)kinds.items[i] : ELLIPSIS;
    if (kind == ELLIPSIS) {
      for (; spare; spare--, axis++) add_axis(&part, whole.dims[axis], whole.strides[axis]);
    } else if (kind == NEW_AXIS) {
      add_axis(&part, 1, 0);
    } else {
      stk_status status = slice_axis(&part, kind, bounds.items + 2 * i, steps.items[i],
                                     whole.dims[axis], whole.strides[axis]);
      if (status) return stk_annotate(status, "%s", STK_TEXT(shape));
      axis++;
    }
  }
  return emit(run, element_shape(shape.dtype, &part), &part);
}

/* Operands: the tensor, and two bounds for each index. Settings: kinds and steps. */
STK_DEFINE_RUN_OP(slice, 2, 1, 1);

static stk_status broadcast_to(stk_map_run run) {
  stk_shape from = stk_run_shape(run, 0);
  stk_sizes dims;
  STK_TRY(stk_run_sizes(run, 1, &dims));
  stk_shape shape = stk_sizes_shape(from.dtype, &dims);
  view whole = operand_view(run, 0);
  view result = start_of(&whole);
  bool fits = from.rank <= shape.rank;
  for (int i = 0, axis = from.rank - shape.rank; i < shape.rank; i++, axis++) {
    bool stretches = axis < 0 || from.dims[axis] == 1;
    fits &= stretches || from.dims[axis] == shape.dims[i];
    add_axis(&result, shape.dims[i], stretches ? 0 : whole.strides[axis + 1]);
  }
  if (!fits) return STK_INVALID("%s cannot become %s", STK_TEXT(from), STK_TEXT(shape));
  return emit(run, shape, &result);
}

/* Operands: the tensor, and its new shape. */
STK_DEFINE_RUN_OP(broadcast_to, 2, 1, 1);

static stk_status tile(stk_map_run run) {
  stk_shape from = stk_run_shape(run, 0);
  stk_sizes dims;
  STK_TRY(stk_run_sizes(run, 1, &dims));
  if (dims.count != from.rank)
    return STK_INVALID("%s needs a multiple for each axis", STK_TEXT(from));
  view whole = operand_view(run, 0);
  view result = start_of(&whole);
  for (int axis = 0; axis < from.rank; axis++) {
    int64_t *size = &dims.items[axis];
    add_axis(&result, *size, 0);
    add_axis(&result, from.dims[axis], whole.strides[axis + 1]);
    if (*size < 0 || *size > INT32_MAX || __builtin_mul_overflow(*size, from.dims[axis], size))
      return STK_INVALID("cannot repeat axis %d of %s so often", axis, STK_TEXT(from));
  }
  return emit(run, stk_sizes_shape(from.dtype, &dims), &result);
}

/* Operands: the tensor, and the multiples. */
STK_DEFINE_RUN_OP(tile, 2, 1, 1);

static stk_status concat(stk_map_run run) {
  stk_shape first = stk_run_shape(run, 0);
  bool stacks = stk_run_int(run, "stack", 0);
  int axis = 0;
  STK_TRY(stk_resolve_axis(stk_run_int(run, "axis", 0), first.rank + stacks, &axis));
  stk_sizes dims = {0};
  stk_sizes_add(&dims, first.dims, axis);
  stk_sizes_add(&dims, &(int64_t){0}, 1);
  stk_sizes_add(&dims, first.dims + axis + !stacks, first.rank - axis - !stacks);
  for (int i = 0; i < run.call->node->operand_count; i++) {
    stk_shape shape = stk_run_shape(run, i);
    bool fits = shape.dtype == first.dtype && shape.rank == first.rank;
    for (int a = 0; fits && a < shape.rank; a++)
      fits = shape.dims[a] == first.dims[a] || (a == axis && !stacks);
    if (!fits)
      return STK_INVALID("cannot join %s to %s along axis %d", STK_TEXT(shape), STK_TEXT(first),
                         axis);
    dims.items[axis] += stacks ? 1 : shape.dims[axis];
  }
  view result;
  STK_TRY(add_results(run, stk_sizes_shape(first.dtype, &dims), &result));
  int64_t step = result.strides[axis + 1];
  for (int a = axis + 1; stacks && a <= first.rank; a++) result.strides[a] = result.strides[a + 1];
  for (int i = 0; i < run.call->node->operand_count; i++) {
    view part = operand_view(run, i);
    copy(first.dtype, result.data, result.strides, &part);
    result.data += step * (stacks ? 1 : part.dims[axis + 1]);
  }
  return STK_OK;
}

/* Settings: axis, and stack if that is a new one. */
STK_DEFINE_RUN_OP(concat, STK_ANY_COUNT, 1, STK_NO_CONTROLS);

typedef enum { PAD_CONSTANT, PAD_SYMMETRIC, PAD_REFLECT } pad_mode;

/* Grows `filled` along an axis by mirror images of its edges, leaving out `skip` values. */
static void mirror(stk_dtype dtype, view *filled, int axis, const int64_t *amounts, int64_t skip) {
  int64_t stride = filled->strides[axis], size = filled->dims[axis];
  view edge = *filled;
  edge.strides[axis] = -stride;
  for (int side = 0; side < 2; side++) {
    if (!amounts[side]) continue;
    edge.dims[axis] = amounts[side];
    edge.data = filled->data + (side ? size - 1 - skip : amounts[0] - 1 + skip) * stride;
    copy(dtype, filled->data + (side ? size : -amounts[0]) * stride, filled->strides, &edge);
  }
  filled->data -= amounts[0] * stride;
  filled->dims[axis] += amounts[0] + amounts[1];
}

static stk_status pad(stk_map_run run) {
  stk_shape from = stk_run_shape(run, 0);
  pad_mode mode = (pad_mode)stk_run_int(run, "mode", PAD_CONSTANT);
  stk_sizes amounts, dims = {0};
  STK_TRY(stk_run_expect(run, 1, from.dtype));
  STK_TRY(stk_run_sizes(run, 2, &amounts));
  if (amounts.count != 2 * from.rank || stk_run_shape(run, 1).rank)
    return STK_INVALID("%s needs two amounts for each axis, and one value", STK_TEXT(from));
  stk_sizes_add(&dims, from.dims, from.rank);
  for (int i = 0; i < amounts.count; i++) {
    int64_t most = mode == PAD_CONSTANT ? INT32_MAX : from.dims[i / 2] - (mode == PAD_REFLECT);
    if (amounts.items[i] < 0 || amounts.items[i] > stk_max(most, 0))
      return STK_INVALID("cannot pad axis %d of %s by %" PRId64, i / 2, STK_TEXT(from),
                         amounts.items[i]);
    dims.items[i / 2] += amounts.items[i];
  }
  if (stk_shape_same_dims(from, stk_sizes_shape(from.dtype, &dims))) return stk_run_pass(run, from);
  view inner;
  STK_TRY(add_results(run, stk_sizes_shape(from.dtype, &dims), &inner));
  int64_t values = stk_product(dims.items, dims.count);
  if (!values) return STK_OK;
  if (mode == PAD_CONSTANT)
    stk_fill_copies(inner.data, stk_run_at(run, 1, 0), (int64_t)stk_dtype_size(from.dtype),
                    run.count * values);
  for (int64_t axis = 0; axis < from.rank; axis++) {
    inner.data += amounts.items[2 * axis] * inner.strides[axis + 1];
    inner.dims[axis + 1] = from.dims[axis];
  }
  view whole = operand_view(run, 0);
  copy(from.dtype, inner.data, inner.strides, &whole);
  for (int64_t axis = 0; mode != PAD_CONSTANT && axis < from.rank; axis++)
    mirror(from.dtype, &inner, (int)axis + 1, amounts.items + 2 * axis, mode == PAD_REFLECT);
  return STK_OK;
}

/* Operands: the tensor, a value, and the amounts before and after each axis. Settings: mode. */
STK_DEFINE_RUN_OP(pad, 3, 1, 1);
