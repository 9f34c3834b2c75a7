/* A step of a few elements is written out. Any other becomes a call: of its vector loop if that can
 * run it in one go, or else of the runtime. */
#include "base/util.h"
#include "codegen/x86/scalar/trace.h"

typedef struct {
  tracer *t;
  scalar_code *c;
  const trace_scope *scope;
  const stk_band *band;
  const stk_step *step;
} site;

enum { MOST_COPIED_BYTES = 1024, MOST_BOX_ELEMENTS = 16 };

static tensor *tensor_of(const site *s, const stk_buffer *buffer) {
  return trace_tensor(s->t, s->scope, s->band, buffer);
}
static int64_t size_of(stk_dtype dtype) { return (int64_t)stk_dtype_size(dtype); }

/* ---- Which steps are written out ---- */

static bool has_plain_types(const stk_step *step) {
  for (int u = 0; u < step->uses.count; u++)
    if (step->uses.items[u].buffer->dtype > STK_F64) return false;
  for (int i = 0; step->kind == STK_STEP_LOOP && i < step->loop->loop.instrs.count; i++)
    if (step->loop->loop.instrs.items[i].dtype > STK_F64) return false;
  return true;
}

static bool is_one_run(const stk_indexed_step *indexed) {
  return indexed->rank == 2 && indexed->dims[0] == 1 && indexed->strides[1] == 1;
}

static bool can_copy(int64_t bytes) { return bytes % 4 == 0 && bytes <= MOST_COPIED_BYTES; }

/* About how many instructions it would take. */
static int64_t written_size(const stk_loop *loop) {
  enum { MANY = 1 << 20, POLYNOMIAL = 12 };
  int64_t size = 0;
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    int cost = instr->kind == STK_APPLY ? stk_instr_cost(instr) : instr->kind >= STK_LOAD;
    size += cost == POLYNOMIAL ? 2 * POLYNOMIAL : cost > POLYNOMIAL ? POLYNOMIAL : cost;
  }
  return size * stk_min(stk_loop_elements(loop), MANY);
}

bool x86_is_tiny(const stk_step *step) {
  enum { FEW_ELEMENTS = 4, MOST_COLUMNS = 12, MOST_INSTRUCTIONS = 320 };
  if (!has_plain_types(step)) return false;
  if (step->kind == STK_STEP_LOOP) {
    const stk_loop *loop = &step->loop->loop;
    return stk_loop_elements(loop) <= FEW_ELEMENTS ||
           (loop->dims[loop->rank - 1] <= MOST_COLUMNS && written_size(loop) <= MOST_INSTRUCTIONS);
  }
  if (step->kind == STK_STEP_LEND) return true;
  if (step->kind != STK_STEP_GATHER && step->kind != STK_STEP_SCATTER) return false;
  const stk_indexed_step *indexed = step->indexed;
  return indexed->boxes->elements <= MOST_BOX_ELEMENTS ||
         (indexed->count == 1 && is_one_run(indexed) &&
          (indexed->combine || can_copy(stk_buffer_bytes(indexed->boxes))));
}

/* ---- Loops ---- */

static void copy(const site *s, const tensor *to, int64_t at, scalar from, int64_t from_offset,
                 int64_t elements) {
  scalar_add(s->c, (scalar_op){SCALAR_COPY, .size = (int)(elements * size_of(to->dtype)),
                               .args = {trace_base(s->t, to), from}, .immediate = from_offset,
                               .offset = to->offset + at * size_of(to->dtype)});
  s->c->failed |= !x86_fits(from_offset);
}

static void copy_between(const site *s, const tensor *to, int64_t to_position, const tensor *from,
                         int64_t from_position, int64_t elements) {
  copy(s, to, to_position, trace_base(s->t, from),
       from->offset + from_position * size_of(from->dtype), elements);
}

static void fill(const site *s, const tensor *to, int64_t position, uint64_t bits,
                 int64_t elements) {
  copy(s, to, position, scalar_constant(s->c, size_of(to->dtype) == 8 ? STK_F64 : STK_F32, bits), 0,
       elements);
}

/* A loop that only copies or fills a run of memory. */
static bool move_run(const site *s) {
  const stk_loop *loop = &s->step->loop->loop;
  const stk_instr *source = loop->instrs.items, *store = source + 1;
  int64_t elements = loop->dims[loop->rank - 1];
  if (loop->instrs.count != 2 || store->kind != STK_STORE || elements != stk_loop_elements(loop) ||
      elements < 4 || store->access.strides[loop->rank - 1] != 1 ||
      !can_copy(elements * size_of(store->dtype)))
    return false;
  const tensor *to = tensor_of(s, store->access.buffer);
  if (to->values) return false;
  if (source->kind == STK_CONSTANT && size_of(store->dtype) >= 4) {
    fill(s, to, store->access.offset, source->bits, elements);
    return true;
  }
  if (source->kind != STK_LOAD || source->access.strides[loop->rank - 1] != 1) return false;
  const tensor *from = tensor_of(s, source->access.buffer);
  if (from->values && !from->unchanging) return false;
  copy_between(s, to, store->access.offset, from, source->access.offset, elements);
  return true;
}

static scalar combine(const site *s, stk_opcode op, stk_map_kernel kernel, stk_dtype dtype,
                      scalar a, scalar b) {
  const stk_instr instr = {STK_APPLY, dtype, op, .arg_count = 2, .kernel = kernel};
  return scalar_apply(s->c, &instr, dtype, (scalar[]){a, b, 0});
}

static void write_element(const site *s, const stk_loop *loop, const int64_t *index,
                          scalar *values) {
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    const stk_access *access = &instr->access;
    const tensor *x = access->buffer ? tensor_of(s, access->buffer) : NULL;
    int64_t position = access->offset + stk_strided_position(index, access->strides, loop->rank);
    scalar args[3] = {0};
    for (int k = 0; k < instr->arg_count; k++) args[k] = values[instr->args[k]];
    switch (instr->kind) {
      case STK_CONSTANT: values[i] = scalar_constant(s->c, instr->dtype, instr->bits); break;
      case STK_INDEX: values[i] = scalar_constant(s->c, instr->dtype, (uint64_t)position); break;
      case STK_LOAD: values[i] = trace_get(s->t, x, position); break;
      case STK_STORE: trace_set(s->t, x, position, args[0]); break;
      case STK_APPLY:
        values[i] = scalar_apply(s->c, instr,
                                 loop->instrs.items[instr->args[instr->arg_count - 1]].dtype, args);
        break;
      case STK_FOLD: {
        bool first = true;
        for (int d = 0; d < loop->rank; d++) first &= access->strides[d] || !index[d];
        /* Only a sum's identity can change its first term, which it does to -0. */
        scalar total = !first                    ? trace_get(s->t, x, position)
                       : instr->op == STK_OP_ADD ? scalar_constant(s->c, instr->dtype, 0)
                                                 : 0;
        trace_set(
            s->t, x, position,
            total ? combine(s, instr->op, instr->kernel, instr->dtype, total, args[0]) : args[0]);
      }
    }
  }
}

static void write_loop(const site *s) {
  const stk_loop *loop = &s->step->loop->loop;
  scalar *values = STK_NEW(s->c->arena, scalar, loop->instrs.count);
  int64_t index[STK_LOOP_RANK] = {0};
  do write_element(s, loop, index, values);
  while (stk_next_index(index, loop->dims, loop->rank));
}

/* ---- Calls ---- */

/* A negative position calls the last of the values, with the others. */
static void call(const site *s, int position, const scalar *values, int count) {
  static const int registers[] = {RDI, RSI, RDX, RCX, R8, R9, CALLEE_REGISTER};
  for (int i = 0; i < count; i++)
    scalar_add(s->c, (scalar_op){SCALAR_PASS, .args = {values[i]},
                                 .immediate = position < 0 && i == count - 1 ? CALLEE_REGISTER
                                                                             : registers[i]});
  scalar_add(s->c, (scalar_op){SCALAR_CALL, .immediate = position});
}

static void set_table_entry(const site *s, int64_t entry, scalar value) {
  scalar_store(s->c, STK_I64, s->t->stack, TABLES_OFFSET + entry * 8, value);
  s->c->stack_bytes = stk_max(s->c->stack_bytes, TABLES_OFFSET + entry * 8 + 8);
}

static scalar address_from(const site *s, scalar base, int64_t offset) {
  return trace_address(s->t, &(tensor){STK_U8, .base = base, .offset = offset}, 0);
}

static void call_runtime(const site *s) {
  const stk_use *uses = s->step->uses.items;
  int64_t arg_count = 0;
  for (int u = 0; u < s->step->uses.count; u++)
    if (uses[u].buffer->place.home == STK_IN_ARGUMENT)
      arg_count = stk_max(arg_count, uses[u].buffer->place.offset + 1);
  for (int u = 0; u < s->step->uses.count; u++) {
    const stk_place *place = &uses[u].buffer->place;
    if (place->home == STK_IN_ARGUMENT || place->home == STK_IN_RESULT)
      set_table_entry(s, place->offset + (place->home == STK_IN_RESULT ? arg_count : 0),
                      trace_address(s->t, tensor_of(s, uses[u].buffer), 0));
  }
  scalar values[7] = {s->t->services};
  values[1] = scalar_number(s->c, (intptr_t)s->band);
  values[2] = scalar_number(s->c, (intptr_t)s->step);
  values[3] = address_from(s, s->t->stack, TABLES_OFFSET);
  values[4] = address_from(s, s->t->stack, TABLES_OFFSET + arg_count * 8);
  values[5] = address_from(s, s->t->workspace, s->scope->workspace);
  values[6] = scalar_load(s->c, STK_I64, s->t->services, offsetof(stk_services, run_step));
  call(s, -1, values, STK_COUNT_OF(values));
}

/* How many totals a fold has, if they are one run that a few stores can clear; else 0. */
static int64_t clearable_totals(const stk_loop *loop, const stk_instr *fold) {
  int64_t span = 1;
  for (int d = 0; d < loop->rank; d++) span += (loop->dims[d] - 1) * fold->access.strides[d];
  return span == stk_access_elements(loop, &fold->access) && can_copy(span * size_of(fold->dtype))
             ? span
             : 0;
}

static bool call_block(const site *s, const x86_block *block) {
  const stk_loop *loop = &block->blocked.loop;
  int64_t rows = loop->dims[loop->rank - 2], cols = loop->dims[loop->rank - 1];
  if (rows * cols != stk_loop_elements(loop) || rows > block->blocked.block_rows ||
      cols > block->blocked.block_cols)
    return false;
  for (int i = 0; i < loop->instrs.count; i++)
    if (loop->instrs.items[i].kind == STK_FOLD && !clearable_totals(loop, &loop->instrs.items[i]))
      return false;
  for (int p = 0; p < block->blocked.pointers.count; p++) {
    const stk_instr *instr = &loop->instrs.items[block->blocked.pointers.items[p]];
    const stk_access *access = &instr->access;
    if (instr->kind == STK_FOLD)
      fill(s, tensor_of(s, access->buffer), access->offset, instr->bits,
           clearable_totals(loop, instr));
    set_table_entry(s, p,
                    instr->kind == STK_INDEX
                        ? scalar_number(s->c, access->offset)
                        : trace_address(s->t, tensor_of(s, access->buffer), access->offset));
  }
  scalar values[3] = {address_from(s, s->t->stack, TABLES_OFFSET)};
  values[1] = scalar_number(s->c, rows);
  values[2] = scalar_number(s->c, cols);
  call(s, block->position, values, STK_COUNT_OF(values));
  return true;
}

/* ---- Gathers and scatters ---- */

static void move_elements(const site *s, const tensor *table, int64_t start, int64_t box) {
  const stk_indexed_step *indexed = s->step->indexed;
  const tensor *boxes = tensor_of(s, indexed->boxes);
  int64_t element = box * stk_product(indexed->dims, indexed->rank), index[STK_LOOP_RANK] = {0};
  do {
    int64_t position = start + stk_strided_position(index, indexed->strides, indexed->rank);
    if (s->step->kind == STK_STEP_GATHER) {
      trace_set(s->t, boxes, element++, trace_get(s->t, table, position));
      continue;
    }
    scalar value = trace_get(s->t, boxes, element++);
    if (indexed->combine)
      value = combine(s, indexed->op, indexed->combine, table->dtype,
                      trace_get(s->t, table, position), value);
    trace_set(s->t, table, position, value);
  } while (stk_next_index(index, indexed->dims, indexed->rank));
}

static void move_box(const site *s, tensor *table, int64_t start, int64_t box) {
  const stk_indexed_step *indexed = s->step->indexed;
  tensor *boxes = tensor_of(s, indexed->boxes);
  bool gathers = s->step->kind == STK_STEP_GATHER;
  bool short_run = indexed->count == 1 && is_one_run(indexed) && !indexed->combine &&
                   !boxes->values && !table->values && boxes->elements >= 4 &&
                   can_copy(stk_buffer_bytes(indexed->boxes));
  if (boxes->elements <= MOST_BOX_ELEMENTS && !short_run) {
    move_elements(s, table, start, box);
    return;
  }
  trace_expose(s->t, boxes, gathers);
  trace_expose(s->t, table, !gathers);
  if (indexed->combine) {
    scalar values[6] = {scalar_number(s->c, boxes->elements)};
    values[1] = values[3] = values[4] = trace_address(s->t, table, start);
    values[2] = trace_address(s->t, boxes, 0);
    values[5] = scalar_number(s->c, (intptr_t)indexed->combine);
    call(s, -1, values, STK_COUNT_OF(values));
  } else if (gathers) {
    copy_between(s, boxes, 0, table, start, boxes->elements);
  } else {
    copy_between(s, table, start, boxes, 0, boxes->elements);
  }
}

static tensor moved_by(const site *s, const tensor *x, scalar elements) {
  scalar base = scalar_add(
      s->c, (scalar_op){SCALAR_SCALED_SUM, .size = 8, .args = {trace_base(s->t, x), elements},
                        .immediate = size_of(x->dtype)});
  return (tensor){x->dtype, .base = base, .offset = x->offset};
}

static void lend(const site *s) {
  const stk_indexed_step *loan = s->step->indexed;
  tensor run =
      moved_by(s, tensor_of(s, loan->table), trace_get(s->t, tensor_of(s, loan->offsets), 0));
  scalar_store(s->c, STK_I64, s->t->workspace, tensor_of(s, loan->boxes)->loan,
               trace_address(s->t, &run, 0));
}

static void write_box(const site *s, int64_t box) {
  scalar_code *c = s->c;
  tensor *table = tensor_of(s, s->step->indexed->table);
  scalar offset = trace_get(s->t, tensor_of(s, s->step->indexed->offsets), box);
  if (scalar_is_constant(c, offset)) {
    if (scalar_at(c, offset)->range.lowest >= 0)
      move_box(s, table, scalar_at(c, offset)->range.lowest, box);
    return;
  }
  bool scatters = s->step->kind == STK_STEP_SCATTER;
  trace_expose(s->t, table, scatters);
  scalar first = c->ops.count;
  bool may_skip = scatters && scalar_at(c, offset)->range.lowest < 0;
  int skip = may_skip ? scalar_new_label(c) : 0;
  if (may_skip)
    scalar_branch_unless(c, scalar_compare(c, X86_NOT_LESS, offset, scalar_number(c, 0)), skip);
  tensor moved = moved_by(s, table, offset);
  move_box(s, &moved, 0, box);
  if (!may_skip) return;
  scalar_hide(c, first);
  scalar_place_label(c, skip);
}

void trace_step(tracer *t, const trace_scope *scope, const stk_band *band, const stk_step *step) {
  enum { MOST_WITHOUT_VECTORS = 1536 };
  const site s = {t, &t->code, scope, band, step};
  bool tiny = x86_is_tiny(step), loops = step->kind == STK_STEP_LOOP && has_plain_types(step);
  if (tiny && !loops) {
    if (step->kind == STK_STEP_LEND) lend(&s);
    for (int64_t box = 0; step->kind != STK_STEP_LEND && box < step->indexed->count; box++)
      write_box(&s, box);
    return;
  }
  if (loops && move_run(&s)) return;
  const x86_block *block = NULL;
  for (int i = 0; !tiny && i < t->blocks->count; i++)
    if (t->blocks->items[i].step == step) block = &t->blocks->items[i];
  if (tiny || (loops && !block && written_size(&step->loop->loop) <= MOST_WITHOUT_VECTORS)) {
    write_loop(&s);
    return;
  }
  for (int u = 0; u < step->uses.count; u++)
    trace_expose(t, tensor_of(&s, step->uses.items[u].buffer), step->uses.items[u].writes);
  if (!block || !call_block(&s, block)) call_runtime(&s);
}
