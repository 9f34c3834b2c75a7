/* The report on a modelled chip. */
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "explain/model.h"

const char *stk_describe_tensor(stk_arena *arena, const stk_flow_tensor *tensor) {
  stk_shape_text shape = stk_shape_format(tensor->shape);
  if (!tensor->maker)
    return stk_arena_format(arena, "%s, argument %d", shape.text, tensor->argument);
  return stk_arena_format(arena, "%s from %s", shape.text, stk_ops[tensor->maker->node->op].name);
}

const char *stk_tensor_source(const stk_flow_tensor *tensor) {
  if (tensor->maker) return tensor->maker->node->location;
  return tensor->users.count ? tensor->users.items[0]->node->location : NULL;
}

const char *stk_memory_remedies(const stk_flow *flow) {
  const stk_chip *chip = &flow->chip;
  return stk_arena_format(
      flow->arena,
      "Use a smaller batch with gradient accumulation, 16-bit floats or jax.checkpoint; donate the "
      "state%s%s%s.",
      chip->is_tpu ? "; avoid padding, with sizes that are multiples of 128 and 8" : "",
      chip->io_tiles ? "; lower io_tiles.num_io_tiles" : "",
      chip->is_tpu || chip->has_remote_buffers
          ? ""
          : "; set device_connection.enable_remote_buffers to offload idle state");
}

static void write_memory(const stk_flow *flow, const stk_estimate *e, stk_sheet *sheet) {
  stk_sheet_begin(sheet, "memory", "Memory (estimates)", STK_ONE_RECORD);
  stk_sheet_flag(sheet, "estimated_to_fit", e->fits);
  if (!e->fits) stk_sheet_text(sheet, "remedies", stk_memory_remedies(flow));
  stk_sheet_count(sheet, flow->chip.is_tpu ? "capacity_bytes" : "bytes_per_tile",
                  flow->chip.tile_bytes);
  stk_sheet_count(sheet, flow->chip.is_tpu ? "estimated_peak_bytes" : "estimated_peak_tile_bytes",
                  e->peak_bytes);
  if (flow->chip.is_tpu) return;
  stk_sheet_count(sheet, "estimated_fullest_tile", e->peak_tile);
  stk_sheet_count(sheet, "compute_tiles", e->compute_tiles);
  stk_sheet_count(sheet, "io_tiles", e->io_tiles);
  stk_sheet_count(sheet, "estimated_io_tile_bytes", e->io_tile_bytes);
  stk_sheet_count(sheet, "estimated_remote_bytes", e->remote_bytes);
}

static void write_cycles(const stk_flow *flow, const stk_estimate *e, stk_sheet *sheet) {
  stk_sheet_begin(sheet, "cycles", "Cycles of one run (estimates)", STK_ONE_RECORD);
  stk_sheet_count(sheet, "estimated_compute", e->compute);
  stk_sheet_count(sheet, "estimated_exchange", e->exchange);
  stk_sheet_count(sheet, "estimated_host_transfer", e->host);
  stk_sheet_count(sheet, "estimated_total", e->total);
  stk_sheet_count(sheet, "estimated_nanoseconds", e->total / flow->chip.hertz * 1e9);
  stk_sheet_count(sheet, "loops_counted_as_one_trip", flow->unknown_loops);
}

static void write_live_tensors(const stk_flow *flow, const stk_estimate *e, stk_sheet *sheet) {
  stk_sheet_begin(sheet, "live_tensors", "Tensors alive at the peak, and their layouts (estimates)",
                  STK_TABLE);
  stk_flow_tensors live = stk_live_at_peak(flow, e);
  for (int i = 0; i < live.count; i++) {
    const stk_flow_tensor *tensor = live.items[i];
    stk_sheet_row(sheet);
    stk_sheet_count(sheet, "estimated_bytes", tensor->bytes);
    stk_sheet_text(sheet, "tensor", stk_describe_tensor(flow->arena, tensor));
    if (flow->chip.is_tpu) {
      stk_sheet_text(sheet, "padded",
                     stk_format_padded(flow->arena, tensor->shape, tensor->tiling));
    } else {
      stk_sheet_count(sheet, "first_tile", tensor->first_tile);
      stk_sheet_count(sheet, "tiles", tensor->tile_count);
    }
    stk_sheet_text(sheet, "source", stk_tensor_source(tensor));
  }
}

static double wasted_bytes(const stk_padding *p) {
  return stk_padded_bytes(p->shape, p->tiling) - (double)stk_shape_bytes(p->shape);
}

static void write_padding(const stk_flow *flow, stk_sheet *sheet) {
  double wasted = 0;
  for (int i = 0; i < flow->paddings.count; i++) wasted += wasted_bytes(&flow->paddings.items[i]);
  stk_sheet_begin(sheet, "padding_summary", "Padding (estimates)", STK_ONE_RECORD);
  stk_sheet_count(sheet, "convolution_batch", (double)flow->batch);
  stk_sheet_count(sheet, "estimated_wasted_bytes", wasted);
  stk_sheet_begin(sheet, "padding", "Padding of convolutions, matmuls and pools (estimates)",
                  STK_WHOLE_TABLE);
  for (int i = 0; i < flow->paddings.count; i++) {
    const stk_padding *p = &flow->paddings.items[i];
    stk_sheet_row(sheet);
    stk_sheet_text(sheet, "op", p->kind);
    stk_sheet_text(sheet, "role", p->role);
    stk_sheet_text(sheet, "shape", stk_format_padded(flow->arena, p->shape, (stk_tiling){-1, -1}));
    stk_sheet_text(sheet, "padded", stk_format_padded(flow->arena, p->shape, p->tiling));
    stk_sheet_count(sheet, "estimated_wasted_bytes", wasted_bytes(p));
    stk_sheet_text(sheet, "source", p->op->node->location);
  }
}

enum { NAMED_OPS = 8 };

typedef struct {
  const stk_flow_op *last;
  const char *names;
  int count;
} fusion;

static int by_cycles(const void *left, const void *right) {
  const stk_flow_op *a = ((const fusion *)left)->last, *b = ((const fusion *)right)->last;
  if (a->fusion_cycles == b->fusion_cycles) return a->index - b->index;
  return a->fusion_cycles > b->fusion_cycles ? -1 : 1;
}

static void write_fusions(const stk_flow *flow, stk_sheet *sheet) {
  fusion *fusions = STK_NEW(flow->arena, fusion, flow->ops.count);
  for (int i = 0; i < flow->ops.count; i++) {
    const stk_flow_op *op = flow->ops.items[i];
    fusions[i].last = op;
    fusion *f = &fusions[op->fusion->index];
    if (op->is_view || ++f->count > NAMED_OPS + 1) continue;
    const char *name = f->count > NAMED_OPS ? "..." : stk_ops[op->node->op].name;
    f->names = f->names ? stk_arena_format(flow->arena, "%s %s", f->names, name) : name;
  }
  qsort(fusions, (size_t)flow->ops.count, sizeof *fusions, by_cycles);
  stk_sheet_begin(sheet, "fusions", "Fusions, costliest first (estimates)", STK_TABLE);
  for (int i = 0; i < flow->ops.count && fusions[i].last->fusion_cycles > 0; i++) {
    const stk_flow_op *last = fusions[i].last;
    stk_sheet_row(sheet);
    stk_sheet_count(sheet, "estimated_cycles", last->fusion_cycles);
    stk_sheet_text(sheet, "ops", fusions[i].names);
    stk_sheet_text(sheet, "result",
                   stk_format_padded(flow->arena, stk_flow_out(last)->shape, (stk_tiling){-1, -1}));
    stk_sheet_text(sheet, "source", (last->anchor ? last->anchor : last)->node->location);
  }
}

/* None, and then doublings up to half of the chip. */
static void write_sweep(stk_flow *flow, stk_sheet *sheet) {
  STK_LIST(stk_estimate) tried = {0};
  double fastest = INFINITY;
  for (int tiles = 0; tiles <= flow->chip.tiles / 2; tiles = (int)stk_max(1, 2 * tiles)) {
    stk_estimate e = stk_estimate_flow(flow, tiles);
    STK_PUSH(flow->arena, tried, e);
    if (e.fits) fastest = fmin(fastest, e.total);
  }
  stk_sheet_begin(sheet, "io_tile_sweep", "Sweep of I/O tiles (estimates)", STK_TABLE);
  for (int i = 0; i < tried.count; i++) {
    const stk_estimate *e = &tried.items[i];
    stk_sheet_row(sheet);
    stk_sheet_count(sheet, "io_tiles", e->io_tiles);
    stk_sheet_flag(sheet, "overlaps", e->io_tile_bytes > 0);
    stk_sheet_count(sheet, "estimated_peak_tile_bytes", e->peak_bytes);
    stk_sheet_flag(sheet, "estimated_to_fit", e->fits);
    stk_sheet_count(sheet, "estimated_compute", e->compute);
    stk_sheet_count(sheet, "estimated_exchange", e->exchange);
    stk_sheet_count(sheet, "estimated_total", e->total);
    stk_sheet_flag(sheet, "fastest", e->fits && e->total == fastest);
  }
}

void stk_write_chip(stk_flow *flow, bool sweep_io_tiles, stk_sheet *sheet) {
  stk_estimate estimate = stk_estimate_flow(flow, flow->chip.io_tiles);
  stk_advice advice = {.arena = flow->arena};
  stk_find_patterns(flow, &estimate, &advice);
  write_memory(flow, &estimate, sheet);
  write_cycles(flow, &estimate, sheet);
  stk_write_advice(&advice, sheet);
  if (flow->chip.is_tpu) write_padding(flow, sheet);
  write_fusions(flow, sheet);
  write_live_tensors(flow, &estimate, sheet);
  if (sweep_io_tiles) write_sweep(flow, sheet);
}
