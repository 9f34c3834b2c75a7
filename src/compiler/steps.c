/* What the later passes need to know about a step: what it touches, how it splits, what it costs.
 */
#include "base/memory.h"
#include "base/util.h"
#include "compiler/passes.h"

stk_buffer *stk_new_buffer(stk_draft *draft, stk_dtype dtype, int64_t elements) {
  stk_buffer *buffer = STK_NEW(draft->arena, stk_buffer, 1);
  *buffer = (stk_buffer){.dtype = dtype, .elements = elements, .id = draft->plan->buffers.count};
  STK_PUSH(draft->arena, draft->plan->buffers, buffer);
  return buffer;
}

static void add_use(const stk_draft *draft, stk_step *step, stk_buffer **buffer, stk_use use) {
  use.buffer = *buffer = stk_current_buffer(*buffer);
  /* Calls can have thousands of operands, and lose nothing by naming a buffer twice. */
  for (int i = 0; !stk_step_is_call(step) && i < step->uses.count; i++) {
    stk_use *earlier = &step->uses.items[i];
    if (earlier->buffer != use.buffer) continue;
    earlier->reads |= use.reads;
    earlier->writes |= use.writes;
    if (use.reach > earlier->reach) earlier->reach = use.reach;
    return;
  }
  STK_PUSH(draft->arena, step->uses, use);
}

static stk_reach sliced_if(bool sliced) { return sliced ? STK_SLICED : STK_WHOLE; }

static bool stays_in_share(const stk_buffer *buffer, stk_span s, int64_t size, int64_t stride) {
  if (size == 1) return true;
  return size * stride == buffer->elements && s.lowest >= 0 && s.highest < stride;
}

/* ---- Loops ---- */

/* Splitting an axis that a fold reduces gives each tile totals of its own, which must be few. */
static bool may_split(const stk_loop *loop, int axis, int tiles) {
  enum { LEAST_REDUCTION = 4 };
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    if (instr->kind != STK_FOLD || instr->access.strides[axis]) continue;
    int64_t totals = instr->access.buffer->elements;
    if (totals != stk_access_elements(loop, &instr->access)) return false;
    if (totals > 1 && totals * tiles * LEAST_REDUCTION > stk_loop_elements(loop)) return false;
  }
  return true;
}

/* Whether the next axis can be split within this one: every fold must reduce both or neither. */
static bool may_split_next_too(const stk_loop *loop, int axis, int tiles) {
  if (axis + 2 >= loop->rank || !may_split(loop, axis + 1, tiles)) return false;
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    const int64_t *strides = instr->access.strides;
    if (instr->kind == STK_FOLD && !strides[axis] != !strides[axis + 1]) return false;
  }
  return true;
}

/* The outermost axis is the one that neighbouring steps can share, so it has the preference. The
 * innermost counts only in runs that are long enough to read well. */
static void choose_split_axes(stk_loop_step *step, int tiles) {
  enum { SMALL_LOOP = 4096, RUN = 64 };
  const stk_loop *loop = &step->loop;
  step->split_axis = step->minor_axis = -1;
  for (int64_t d = 0, most = -1; d < loop->rank; d++) {
    if (!may_split(loop, (int)d, tiles)) continue;
    int64_t pieces = d > 0 && d == loop->rank - 1 ? loop->dims[d] / RUN : loop->dims[d];
    bool enough = (pieces && pieces % tiles == 0) || pieces >= 4L * tiles ||
                  stk_loop_elements(loop) < SMALL_LOOP;
    bool pair = !enough && may_split_next_too(loop, (int)d, tiles);
    if (pair) pieces *= loop->dims[d + 1];
    if (!enough && pieces <= most) continue;
    most = pieces;
    step->split_axis = (int)d;
    step->minor_axis = pair ? (int)d + 1 : -1;
    if (enough || (pair && pieces >= tiles)) return;
  }
}

stk_step *stk_new_loop_step(stk_draft *draft, stk_loop *loop, const stk_node *node) {
  stk_step *step = STK_NEW(draft->arena, stk_step, 1);
  *step = (stk_step){STK_STEP_LOOP, node, .loop = STK_NEW(draft->arena, stk_loop_step, 1)};
  stk_loop_drop_unused(draft->arena, loop);
  stk_loop_collapse(loop);
  if (loop->rank == 0) loop->dims[loop->rank++] = 1;
  step->loop->loop = *loop;
  choose_split_axes(step->loop, draft->compiler->machine.tiles);
  stk_describe_step(draft, step);
  return step;
}

stk_step *stk_new_copy_step(stk_draft *draft, stk_buffer *from, stk_buffer *to) {
  int load = 0;
  stk_expr source = stk_expr_buffer(draft->arena, from);
  stk_loop *loop = stk_loop_join(draft->arena, &source, 1, &load);
  stk_instr store = {STK_STORE, from->dtype, .arg_count = 1, .args = {load},
                     .access = {to, 0, {1}}};
  STK_PUSH(draft->arena, loop->instrs, store);
  return stk_new_loop_step(draft, loop, NULL);
}

static void describe_loop(const stk_draft *draft, stk_step *step) {
  enum { CALL_CYCLES = 20, VECTOR_BYTES = 64 };
  stk_loop *loop = &step->loop->loop;
  int axis = step->loop->split_axis;
  step->extent = step->strips = axis < 0 ? 1 : loop->dims[axis];
  if (step->loop->minor_axis >= 0) step->extent *= loop->dims[step->loop->minor_axis];
  step->cycles = 0;
  for (int i = 0; i < loop->instrs.count; i++) {
    stk_instr *instr = &loop->instrs.items[i];
    int64_t bytes = stk_loop_elements(loop) * stk_max(4, (int64_t)stk_dtype_size(instr->dtype));
    step->cycles += CALL_CYCLES + bytes / VECTOR_BYTES * stk_instr_cost(instr);
    stk_access *access = &instr->access;
    if (!access->buffer) continue;
    if (stk_buffer_bytes(access->buffer) > draft->compiler->machine.cache_bytes / 4)
      step->cycles += (int64_t)stk_fetch_cycles((double)stk_access_elements(loop, access) *
                                                (double)stk_dtype_size(instr->dtype)) /
                      2;
    stk_span s = {access->offset, access->offset};
    stk_widen_span(&s, loop->rank, loop->dims, access->strides, axis);
    int64_t stride = axis < 0 ? 0 : access->strides[axis];
    stk_reach reach = instr->kind == STK_FOLD && step->extent > 1 && stride == 0
                          ? STK_ACCUMULATED
                          : sliced_if(stays_in_share(access->buffer, s, step->strips, stride));
    bool writes = stk_instr_writes(instr);
    add_use(draft, step, &access->buffer, (stk_use){NULL, reach, !writes, writes, .op = instr->op});
  }
}

/* ---- Products ---- */

static bool is_sliced(const stk_product_step *product, int operand, stk_axis_role role) {
  stk_span s = {product->offsets[operand], product->offsets[operand]};
  for (stk_axis_role other = STK_BATCH; other <= STK_DEPTH; other++) {
    const stk_axes *axes = &product->axes[other];
    stk_widen_span(&s, axes->rank, axes->dims, axes->strides[operand], other == role ? 0 : -1);
  }
  const stk_axes *axes = &product->axes[role];
  return stays_in_share(product->buffers[operand], s, axes->dims[0], axes->strides[operand][0]);
}

static void describe_product(const stk_draft *draft, stk_step *step) {
  stk_product_step *p = step->product;
  stk_cost_product(draft, step);
  for (int operand = STK_LHS; operand <= STK_OUT; operand++) {
    bool out = operand == STK_OUT;
    bool packed = operand == STK_RHS && p->form == STK_RHS_PACKED_BEFORE;
    stk_reach reach = out && p->split == STK_DEPTH ? STK_ACCUMULATED
                                                   : sliced_if(p->split != STK_COLS && !packed &&
                                                               is_sliced(p, operand, p->split));
    add_use(draft, step, &p->buffers[operand],
            (stk_use){NULL, reach, !out || p->adds, out, .op = STK_OP_ADD});
  }
}

static void describe_pack(const stk_draft *draft, stk_step *step) {
  stk_product_step *p = step->product;
  stk_cost_product(draft, step);
  add_use(draft, step, &p->buffers[STK_RHS], (stk_use){.reach = STK_WHOLE, .reads = true});
  add_use(draft, step, &p->buffers[STK_OUT], (stk_use){.reach = STK_WHOLE, .writes = true});
}

static bool images_are_sliced(const stk_images *images, int64_t count) {
  stk_span s = {images->offset, images->offset + images->channels - 1};
  stk_widen_span(&s, 2, (int64_t[]){images->height, images->width}, images->strides + 1, -1);
  return stays_in_share(images->buffer, s, count, images->strides[0]);
}

/* Its extent is the rows of patches. Images that are too few to share out are cut between those. */
static void describe_winograd(const stk_draft *draft, stk_step *step) {
  stk_winograd_step *w = step->winograd;
  int64_t tiles = draft->compiler->machine.tiles, images = w->grid[0];
  bool by_image = images % tiles == 0 || images >= 4 * tiles;
  step->extent = images * w->grid[1];
  step->strips = by_image ? images : step->extent;
  int64_t patches = step->extent * w->grid[2];
  int64_t lines = w->input.channels * w->output.channels; /* of the sixteen terms' weights */
  bool streams = 2 * lines * STK_CACHE_LINE > draft->compiler->machine.cache_bytes;
  step->chunk_cycles = lines * (streams ? STK_HIDDEN_CYCLES + 2 : 2) * (w->gradient ? 2 : 1);
  double cycles = (double)patches * (double)w->input.channels * (double)w->output.channels;
  step->cycles = (int64_t)(cycles < 1e13 ? cycles : 1e13);
  for (int side = 0; side < 2; side++) {
    stk_images *one = side ? &w->output : &w->input;
    bool writes = side && !w->gradient;
    add_use(draft, step, &one->buffer,
            (stk_use){NULL, sliced_if(by_image && images_are_sliced(one, images)), .reads = !writes,
                      .writes = writes});
  }
  add_use(draft, step, &w->weights,
          (stk_use){NULL, w->gradient ? STK_ACCUMULATED : STK_WHOLE, !w->gradient, w->gradient,
                    .op = STK_OP_ADD});
  if (w->gradient) return;
  add_use(draft, step, &w->kernel.buffer, (stk_use){.reach = STK_WHOLE, .reads = true});
  add_use(draft, step, &w->kernel_is_unfit, (stk_use){.reach = STK_WHOLE, .reads = true});
}

/* ---- The rest ---- */

static void describe_fft(const stk_draft *draft, stk_step *step) {
  enum { CYCLES_FOR_A_POINT = 30 };
  stk_fft_step *f = step->fft;
  step->extent = step->strips =
      f->batch * stk_ceil_div(f->lines, draft->compiler->kernels->fft[f->dtype]->lanes);
  step->cycles = step->extent * f->fft.padded * CYCLES_FOR_A_POINT;
  add_use(draft, step, &f->input, (stk_use){.reach = STK_WHOLE, .reads = true});
  add_use(draft, step, &f->output, (stk_use){.reach = STK_WHOLE, .writes = true});
}

enum { BOX_CYCLES = 10 };

static void describe_shared_scatter(const stk_draft *draft, stk_step *step) {
  stk_indexed_step *s = step->indexed;
  bool by_rows = s->split == STK_SCATTER_BY_ROWS;
  step->extent = step->strips = by_rows ? s->table->elements / s->dims[1] : s->count;
  step->cycles = s->count * BOX_CYCLES * (by_rows ? 4 : 1) + s->boxes->elements / 2;
  step->chunk_cycles = by_rows ? s->count * 2 : 0;
  add_use(draft, step, &s->offsets, (stk_use){.reach = sliced_if(!by_rows), .reads = true});
  add_use(draft, step, &s->boxes, (stk_use){.reach = sliced_if(!by_rows), .reads = true});
  add_use(draft, step, &s->table,
          (stk_use){NULL, by_rows ? STK_SLICED : STK_ACCUMULATED, by_rows, true, .op = s->op});
}

static void describe_match(const stk_draft *draft, stk_step *step) {
  stk_indexed_step *s = step->indexed;
  step->extent = step->strips = 1;
  step->cycles = s->count * 2 * BOX_CYCLES;
  step->scratch_bytes = 4 * s->count * (int64_t)sizeof(int32_t);
  add_use(draft, step, &s->offsets, (stk_use){.reach = STK_SLICED, .reads = true});
  add_use(draft, step, &s->boxes, (stk_use){.reach = STK_SLICED, .writes = true});
}

static void describe_indexed(const stk_draft *draft, stk_step *step) {
  stk_indexed_step *indexed = step->indexed;
  bool scatters = step->kind == STK_STEP_SCATTER;
  bool shares = indexed->table_strips > 1;
  /* Scattered boxes may collide, unless they go to different shares of the table. */
  step->extent = scatters ? indexed->table_strips : indexed->count;
  step->strips = shares ? indexed->table_strips : step->extent;
  bool one_box = indexed->split_axis >= 0;
  if (one_box) step->extent = step->strips = indexed->dims[indexed->split_axis];
  step->cycles = indexed->count * BOX_CYCLES + indexed->boxes->elements / 4;
  add_use(draft, step, &indexed->offsets, (stk_use){.reach = sliced_if(!one_box), .reads = true});
  add_use(draft, step, &indexed->boxes,
          (stk_use){.reach = STK_SLICED, .reads = scatters, .writes = !scatters});
  add_use(draft, step, &indexed->table,
          (stk_use){
              .reach = sliced_if(shares || step->extent == 1), .reads = true, .writes = scatters});
}

static void describe_lend(const stk_draft *draft, stk_step *step) {
  stk_indexed_step *loan = step->indexed;
  step->extent = step->strips = 1;
  add_use(draft, step, &loan->offsets, (stk_use){.reach = STK_SLICED, .reads = true});
  add_use(draft, step, &loan->table, (stk_use){.reach = STK_WHOLE, .reads = true});
  add_use(draft, step, &loan->boxes, (stk_use){.reach = STK_WHOLE, .writes = true});
}

static void describe_lines(const stk_draft *draft, stk_step *step) {
  enum { SORT_CYCLES = 40, PASS_CYCLES = 2 };
  stk_lines_step *s = step->lines;
  step->extent = s->outer * s->inner;
  step->strips = s->outer > 1 ? s->outer : step->extent;
  step->cycles =
      step->extent * s->length * (step->kind == STK_STEP_SORT ? SORT_CYCLES : PASS_CYCLES);
  stk_reach reach = sliced_if(step->strips == s->outer);
  for (int i = 0; i < s->input_count; i++) {
    bool initial = step->kind == STK_STEP_SCAN && i == 1;
    add_use(draft, step, &s->inputs[i],
            (stk_use){.reach = initial ? STK_WHOLE : reach, .reads = true});
  }
  for (int i = 0; i < s->output_count; i++)
    add_use(draft, step, &s->outputs[i], (stk_use){.reach = reach, .writes = true});
}

static void describe_matrices(const stk_draft *draft, stk_step *step) {
  enum { MOVE_CYCLES = 3 };
  stk_matrices_step *s = step->matrices;
  int64_t n = s->matrices.n, elements = n * (n + s->matrices.cols);
  int64_t lanes = draft->compiler->kernels->matrices[s->buffers[0]->dtype]->lanes;
  step->extent = step->strips = s->batch;
  step->chunk_cycles = n * elements; /* a vector's arithmetic, however few lanes are filled */
  step->cycles = s->batch * elements * MOVE_CYCLES + stk_ceil_div(s->batch, lanes) * n * elements;
  for (int i = 0; i < s->count; i++)
    add_use(
        draft, step, &s->buffers[i],
        (stk_use){NULL, STK_SLICED, .reads = i < s->input_count, .writes = i >= s->input_count});
}

static void describe_call(const stk_draft *draft, stk_step *step) {
  stk_call_step *call = step->call;
  const stk_use read = {.reach = STK_WHOLE, .reads = true};
  const stk_use write = {.reach = STK_WHOLE, .writes = true};
  step->extent = step->strips = 1;
  for (int i = 0; i < call->operand_count; i++) add_use(draft, step, &call->operands[i], read);
  for (int i = 0; i < call->result_count; i++)
    if (call->results[i]) add_use(draft, step, &call->results[i], write);
  if (call->effects) add_use(draft, step, &call->effects, write);
}

void stk_describe_step(const stk_draft *draft, stk_step *step) {
  step->uses.count = 0;
  switch (step->kind) {
    case STK_STEP_LOOP: describe_loop(draft, step); break;
    case STK_STEP_PRODUCT: describe_product(draft, step); break;
    case STK_STEP_PACK: describe_pack(draft, step); break;
    case STK_STEP_WINOGRAD: describe_winograd(draft, step); break;
    case STK_STEP_FFT: describe_fft(draft, step); break;
    case STK_STEP_GATHER: describe_indexed(draft, step); break;
    case STK_STEP_SCATTER:
      (step->indexed->split == STK_SCATTER_BY_SHARE ? describe_indexed : describe_shared_scatter)(
          draft, step);
      break;
    case STK_STEP_MATCH: describe_match(draft, step); break;
    case STK_STEP_LEND: describe_lend(draft, step); break;
    case STK_STEP_SORT:
    case STK_STEP_TOP_K:
    case STK_STEP_SCAN: describe_lines(draft, step); break;
    case STK_STEP_MATRICES: describe_matrices(draft, step); break;
    case STK_STEP_EVALUATE:
    case STK_STEP_INVOKE:
    case STK_STEP_WHILE:
    case STK_STEP_CASE:
    case STK_STEP_PIPELINE: describe_call(draft, step); break;
  }
}
