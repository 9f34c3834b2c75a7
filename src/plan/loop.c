#include "plan/loop.h"

static bool has_access(const stk_instr *instr) {
  return instr->kind != STK_CONSTANT && instr->kind != STK_APPLY;
}

static stk_loop *copy_of(stk_arena *arena, const stk_loop *loop, int spare) {
  stk_loop *copy = stk_arena_copy(arena, loop, 1, sizeof *loop);
  copy->instrs.capacity = loop->instrs.count + spare;
  copy->instrs.items = STK_NEW(arena, stk_instr, copy->instrs.capacity);
  memcpy(copy->instrs.items, loop->instrs.items, (size_t)loop->instrs.count * sizeof(stk_instr));
  return copy;
}

static bool walks_as_one(const stk_loop *loop, int outer, int inner) {
  for (int i = 0; i < loop->instrs.count; i++) {
    const int64_t *strides = loop->instrs.items[i].access.strides;
    if (strides[outer] != strides[inner] * loop->dims[inner]) return false;
  }
  return true;
}

void stk_loop_collapse(stk_loop *loop) {
  int rank = 0;
  for (int d = 0; d < loop->rank; d++) {
    if (loop->dims[d] == 1) continue;
    if (rank > 0 && walks_as_one(loop, rank - 1, d))
      loop->dims[rank - 1] *= loop->dims[d];
    else
      loop->dims[rank++] = loop->dims[d];
    for (int i = 0; i < loop->instrs.count; i++) {
      int64_t *strides = loop->instrs.items[i].access.strides;
      strides[rank - 1] = strides[d];
    }
  }
  loop->rank = rank;
}

static stk_loop *single(stk_arena *arena, stk_instr leaf) {
  stk_loop *loop = STK_NEW(arena, stk_loop, 1);
  loop->instrs.items = stk_arena_copy(arena, &leaf, 1, sizeof leaf);
  loop->instrs.count = loop->instrs.capacity = 1;
  return loop;
}

stk_expr stk_expr_flat(stk_arena *arena, stk_instr leaf, int64_t elements) {
  leaf.access.strides[0] = has_access(&leaf);
  stk_loop *loop = single(arena, leaf);
  loop->rank = elements != 1;
  loop->dims[0] = elements;
  return loop;
}

static stk_instr load_of(stk_buffer *buffer, int64_t offset) {
  return (stk_instr){.kind = STK_LOAD, .dtype = buffer->dtype, .access = {buffer, offset, {0}}};
}

stk_expr stk_expr_buffer(stk_arena *arena, stk_buffer *buffer) {
  return stk_expr_flat(arena, load_of(buffer, 0), buffer->elements);
}

stk_expr stk_expr_strided(stk_arena *arena, stk_buffer *buffer, int64_t offset, int rank,
                          const int64_t *dims, const int64_t *strides) {
  stk_loop *loop = single(arena, load_of(buffer, offset));
  for (int d = 0; d < rank; d++) {
    if (dims[d] == 1) continue;
    if (loop->rank == STK_LOOP_RANK) return NULL;
    loop->instrs.items[0].access.strides[loop->rank] = strides[d];
    loop->dims[loop->rank++] = dims[d];
    stk_loop_collapse(loop);
  }
  return loop;
}

stk_buffer *stk_expr_as_buffer(stk_expr e) {
  const stk_instr *value = stk_expr_value(e);
  bool in_order = e->rank == 0 || (e->rank == 1 && value->access.strides[0] == 1);
  bool whole = value->kind == STK_LOAD && value->access.offset == 0 &&
               value->access.buffer->elements == stk_loop_elements(e);
  return in_order && whole ? value->access.buffer : NULL;
}

bool stk_expr_is_flat(stk_expr e) {
  for (int i = 0; e->rank == 1 && i < e->instrs.count; i++) {
    const stk_instr *instr = &e->instrs.items[i];
    const stk_access *access = &instr->access;
    if (has_access(instr) && (!access->buffer || access->offset != 0 || access->strides[0] != 1 ||
                              access->buffer->elements != e->dims[0]))
      return false;
  }
  return e->rank == 1;
}

/* Cuts the axes of `loop`, in place, wherever `dims` has a boundary. */
static bool refine(stk_loop *loop, const int64_t *dims, int rank) {
  int at = 0;
  for (int d = 0; d < rank; d++) {
    for (int64_t left = dims[d]; left > 1; left /= loop->dims[at++]) {
      if (left % loop->dims[at] == 0) continue;
      if (loop->dims[at] % left != 0 || loop->rank == STK_LOOP_RANK) return false;
      size_t moved = (size_t)(loop->rank++ - at) * sizeof(int64_t);
      memmove(loop->dims + at + 1, loop->dims + at, moved);
      loop->dims[at + 1] /= left;
      loop->dims[at] = left;
      for (int i = 0; i < loop->instrs.count; i++) {
        int64_t *strides = loop->instrs.items[i].access.strides;
        memmove(strides + at + 1, strides + at, moved);
        strides[at] *= loop->dims[at + 1];
      }
    }
  }
  return true;
}

/* A copy of `e` in which axis a of the shape is the loop's axes [first[a], first[a + 1]). */
static stk_loop *conform(stk_arena *arena, stk_expr e, stk_shape shape, int *first) {
  if (!e) return NULL;
  stk_loop *loop = copy_of(arena, e, 0);
  if (!refine(loop, shape.dims, shape.rank)) return NULL;
  int at = 0;
  for (int a = 0; a < shape.rank; a++) {
    first[a] = at;
    for (int64_t left = shape.dims[a]; left > 1;) left /= loop->dims[at++];
  }
  first[shape.rank] = at;
  return loop;
}

bool stk_expr_as_strided(stk_arena *arena, stk_expr e, stk_shape shape, int64_t *strides) {
  int first[STK_MAX_RANK + 1];
  if (!e || stk_expr_value(e)->kind != STK_LOAD) return false;
  const stk_loop *loop = conform(arena, e, shape, first);
  if (!loop) return false;
  for (int a = 0; a < shape.rank; a++) {
    if (first[a + 1] - first[a] > 1) return false;
    strides[a] = shape.dims[a] > 1 ? stk_expr_value(loop)->access.strides[first[a]] : 0;
  }
  return true;
}

void stk_view_add(stk_view *view, int64_t size, int axis, int64_t step) {
  view->dims[view->rank].size = size;
  view->dims[view->rank].axis = axis;
  view->dims[view->rank++].step = step;
}

static void move_to_starts(stk_loop *loop, int rank, const int *first, const int64_t *starts) {
  for (int a = 0; a < rank; a++) {
    int64_t start = starts[a];
    for (int d = first[a + 1] - 1; d >= first[a]; start /= loop->dims[d--]) {
      for (int i = 0; i < loop->instrs.count; i++) {
        stk_access *access = &loop->instrs.items[i].access;
        access->offset += start % loop->dims[d] * access->strides[d];
      }
    }
  }
}

/* Axis d gets the strides of the former axis sources[d], times steps[d]. */
static void restride(stk_loop *loop, int rank, const int *sources, const int64_t *steps) {
  for (int i = 0; i < loop->instrs.count; i++) {
    stk_access *access = &loop->instrs.items[i].access;
    const stk_access before = *access;
    for (int d = 0; d < rank; d++) access->strides[d] = before.strides[sources[d]] * steps[d];
  }
  loop->rank = rank;
}

stk_expr stk_expr_view(stk_arena *arena, stk_expr e, stk_shape shape, const stk_view *view) {
  int first[STK_MAX_RANK + 1];
  stk_loop *loop = conform(arena, e, shape, first);
  if (!loop) return NULL;
  move_to_starts(loop, shape.rank, first, view->starts);
  int sources[STK_LOOP_RANK];
  int64_t dims[STK_LOOP_RANK], steps[STK_LOOP_RANK];
  int rank = 0;
  for (int v = 0; v < view->rank; v++) {
    int64_t size = view->dims[v].size, step = view->dims[v].step;
    int axis = view->dims[v].axis;
    if (size == 1) continue;
    int pieces = step ? first[axis + 1] - first[axis] : 1;
    if (pieces > 1 && (step != 1 || size != shape.dims[axis])) return NULL;
    if (rank + pieces > STK_LOOP_RANK) return NULL;
    for (int piece = 0; piece < pieces; piece++, rank++) {
      sources[rank] = step ? first[axis] + piece : 0;
      steps[rank] = step;
      dims[rank] = pieces > 1 ? loop->dims[sources[rank]] : size;
    }
  }
  restride(loop, rank, sources, steps);
  memcpy(loop->dims, dims, (size_t)rank * sizeof *dims);
  stk_loop_collapse(loop);
  return loop;
}

void stk_loop_permute(stk_loop *loop, const int *order) {
  const stk_loop before = *loop;
  int64_t steps[STK_LOOP_RANK];
  for (int d = 0; d < loop->rank; d++) {
    loop->dims[d] = before.dims[order[d]];
    steps[d] = 1;
  }
  restride(loop, loop->rank, order, steps);
}

bool stk_access_equal(const stk_access *a, const stk_access *b, int rank) {
  return a->buffer == b->buffer && a->offset == b->offset &&
         memcmp(a->strides, b->strides, (size_t)rank * sizeof *a->strides) == 0;
}

static bool same_instr(const stk_instr *a, const stk_instr *b, int rank) {
  if (a->kind != b->kind || a->dtype != b->dtype || a->op != b->op || a->bits != b->bits ||
      a->comparison != b->comparison)
    return false;
  for (int i = 0; i < a->arg_count; i++)
    if (a->args[i] != b->args[i]) return false;
  return stk_access_equal(&a->access, &b->access, rank);
}

int stk_loop_add(stk_arena *arena, stk_loop *loop, stk_instr instr) {
  /* Newest first: a store hides what came before it, and a twin comes after its arguments. */
  int oldest = instr.arg_count ? instr.args[0] + 1 : 0;
  for (int i = loop->instrs.count - 1; i >= oldest; i--) {
    const stk_instr *earlier = &loop->instrs.items[i];
    if (earlier->kind == STK_STORE && earlier->access.buffer == instr.access.buffer &&
        stk_access_equal(&earlier->access, &instr.access, loop->rank)) {
      if (instr.kind == STK_LOAD) return earlier->args[0];
      break;
    }
    if (same_instr(earlier, &instr, loop->rank)) return i;
  }
  STK_PUSH(arena, loop->instrs, instr);
  return loop->instrs.count - 1;
}

static bool same_dims(const stk_loop *a, const stk_loop *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

stk_loop *stk_loop_join(stk_arena *arena, const stk_expr *loops, int count, int *results) {
  int spare = 1;
  for (int i = 0; i < count; i++) {
    if (!loops[i]) return NULL;
    if (i) spare += loops[i]->instrs.count;
  }
  stk_loop *joined = copy_of(arena, loops[0], spare);
  for (int i = 1; i < count; i++)
    if (!refine(joined, loops[i]->dims, loops[i]->rank)) return NULL;
  results[0] = joined->result;
  for (int i = 1; i < count; i++) {
    const stk_loop *other = loops[i];
    if (!same_dims(other, joined)) {
      stk_loop *cut = copy_of(arena, other, 0);
      refine(cut, joined->dims, joined->rank);
      other = cut;
    }
    int *renumbered = STK_NEW(arena, int, other->instrs.count);
    for (int k = 0; k < other->instrs.count; k++) {
      stk_instr instr = other->instrs.items[k];
      for (int a = 0; a < instr.arg_count; a++) instr.args[a] = renumbered[instr.args[a]];
      renumbered[k] = stk_loop_add(arena, joined, instr);
    }
    results[i] = other->result < 0 ? -1 : renumbered[other->result];
  }
  return joined;
}

void stk_loop_drop_unused(stk_arena *arena, stk_loop *loop) {
  stk_instr *instrs = loop->instrs.items;
  int *numbers = STK_NEW(arena, int, loop->instrs.count); /* first nonzero if needed */
  for (int i = loop->instrs.count - 1; i >= 0; i--) {
    numbers[i] |= stk_instr_writes(&instrs[i]);
    for (int a = 0; numbers[i] && a < instrs[i].arg_count; a++) numbers[instrs[i].args[a]] = 1;
  }
  int kept = 0;
  for (int i = 0; i < loop->instrs.count; i++) {
    if (!numbers[i]) continue;
    for (int a = 0; a < instrs[i].arg_count; a++) instrs[i].args[a] = numbers[instrs[i].args[a]];
    if (kept != i) instrs[kept] = instrs[i];
    numbers[i] = kept++;
  }
  loop->result = -1;
  loop->instrs.count = kept;
}

stk_expr stk_expr_argument(stk_arena *arena, stk_expr e, int which) {
  stk_loop *loop = copy_of(arena, e, 0);
  loop->instrs.items[e->result] =
      (stk_instr){STK_STORE, .arg_count = 1, .args = {stk_expr_value(e)->args[which]}};
  stk_loop_drop_unused(arena, loop);
  loop->result = loop->instrs.items[--loop->instrs.count].args[0];
  stk_loop_collapse(loop);
  return loop;
}

int64_t stk_access_elements(const stk_loop *loop, const stk_access *access) {
  int64_t elements = 1;
  for (int d = 0; d < loop->rank; d++) elements *= access->strides[d] ? loop->dims[d] : 1;
  return elements;
}

int stk_instr_cost(const stk_instr *instr) {
  enum { DIVISION = 3, POLYNOMIAL = 12 };
  if (instr->kind == STK_CONSTANT) return 0;
  if (instr->kind != STK_APPLY) return 2;
  switch (instr->op) {
    case STK_OP_DIVIDE:
    case STK_OP_REMAINDER:
      if (stk_dtype_kind_of(instr->dtype) != STK_KIND_FLOAT)
        return stk_dtype_size(instr->dtype) <= 4 ? 3 * DIVISION : STK_ONE_AT_A_TIME;
      return instr->op == STK_OP_DIVIDE ? DIVISION
             : instr->dtype == STK_F32  ? 2 * POLYNOMIAL
                                        : STK_ONE_AT_A_TIME;
    case STK_OP_SQRT:
    case STK_OP_RSQRT: return 2 * DIVISION;
    case STK_OP_EXPONENTIAL:
    case STK_OP_EXPONENTIAL_MINUS_ONE:
    case STK_OP_EXP2:
    case STK_OP_LOG:
    case STK_OP_LOG2:
    case STK_OP_LOG_PLUS_ONE:
    case STK_OP_TANH:
    case STK_OP_LOGISTIC:
    case STK_OP_SINE:
    case STK_OP_COSINE: return instr->dtype == STK_F32 ? POLYNOMIAL : 2 * POLYNOMIAL;
    case STK_OP_ERF: return instr->dtype == STK_F32 ? POLYNOMIAL : STK_ONE_AT_A_TIME;
    case STK_OP_POWER:
    case STK_OP_CBRT:
    case STK_OP_TAN:
    case STK_OP_ATAN2: return instr->dtype == STK_F32 ? 6 * POLYNOMIAL : STK_ONE_AT_A_TIME;
    default: return 1;
  }
}
