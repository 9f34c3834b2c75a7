/* Maps a flow's tensors to tiles, finds the fullest tile and counts cycles. */
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "explain/model.h"
#include "ir/cost.h"

enum { LEAST_SHARE_BYTES = 128, ALIGNMENT = 8 };

/* ---- Memory ---- */

static bool holds_memory(const stk_flow_tensor *tensor) {
  return tensor->stored && !tensor->home && tensor->bytes > 0;
}

static int arrival(const stk_flow_tensor *t) { return t->offloaded ? t->first_use : t->first; }
static int departure(const stk_flow_tensor *t) { return t->offloaded ? t->last_use : t->last; }

static int tiles_for(double bytes, int tiles) {
  return (int)fmax(1, fmin(tiles, ceil(bytes / LEAST_SHARE_BYTES)));
}

static double share_of(double bytes, int tiles) {
  return ALIGNMENT * ceil(bytes / tiles_for(bytes, tiles) / ALIGNMENT);
}

/* Each tensor starts on the tile after the last one's, so that small ones do not pile up. */
static stk_flow_tensors map_to_tiles(const stk_flow *flow, int tiles) {
  stk_flow_tensors mapped = {0};
  for (int i = 0, next = 0; i < flow->tensors.count; i++) {
    stk_flow_tensor *tensor = flow->tensors.items[i];
    tensor->offloaded = false;
    if (!holds_memory(tensor)) continue;
    tensor->first_tile = next;
    tensor->tile_count = tiles_for(tensor->bytes, tiles);
    next = (next + tensor->tile_count) % tiles;
    STK_PUSH(flow->arena, mapped, tensor);
  }
  return mapped;
}

typedef struct {
  int time; /* twice the op's number for an arrival, and one more for a departure */
  int order;
  const stk_flow_tensor *tensor;
} event;

static int by_time(const void *left, const void *right) {
  const event *a = left, *b = right;
  return a->time != b->time ? a->time - b->time : a->order - b->order;
}

static void find_peak(const stk_flow *flow, stk_flow_tensors mapped, stk_estimate *e) {
  event *events = STK_NEW(flow->arena, event, 2 * mapped.count);
  double *held = STK_NEW(flow->arena, double, e->compute_tiles);
  int count = 0;
  for (int i = 0; i < mapped.count; i++) {
    const stk_flow_tensor *tensor = mapped.items[i];
    if (arrival(tensor) < 0) continue;
    events[count++] = (event){2 * arrival(tensor), i, tensor};
    events[count++] = (event){2 * departure(tensor) + 1, i, tensor};
  }
  qsort(events, (size_t)count, sizeof *events, by_time);
  e->peak_bytes = 0;
  for (int i = 0; i < count; i++) {
    const stk_flow_tensor *tensor = events[i].tensor;
    double change = share_of(tensor->bytes, e->compute_tiles) * (events[i].time % 2 ? -1 : 1);
    for (int k = 0, tile = tensor->first_tile; k < tensor->tile_count; k++, tile++) {
      if (tile == e->compute_tiles) tile = 0;
      held[tile] += change;
      if (held[tile] <= e->peak_bytes) continue;
      e->peak_bytes = held[tile];
      e->peak_tile = tile;
      e->peak_op = events[i].time / 2;
    }
  }
  e->fits = e->peak_bytes <= flow->chip.tile_bytes;
}

/* Moves the arguments that lie idle at the peak to remote buffers. Returns whether there were any.
 */
static bool offload_idle(const stk_flow *flow, stk_flow_tensors mapped, stk_estimate *e) {
  double before = e->remote_bytes;
  for (int i = 0; i < mapped.count; i++) {
    stk_flow_tensor *t = mapped.items[i];
    bool is_idle = e->peak_op <= t->last && (e->peak_op < t->first_use || e->peak_op > t->last_use);
    if (t->maker || t->offloaded || !is_idle || t->bytes < flow->chip.least_remote_bytes) continue;
    t->offloaded = true;
    e->remote_bytes += t->bytes;
    double runs = t->first_use < 0 ? 0 : flow->ops.items[t->first_use]->runs;
    e->host += stk_host_cycles(&flow->chip, t->bytes * runs * (t->is_donated ? 2 : 1));
  }
  return e->remote_bytes > before;
}

static int by_size(const void *left, const void *right) {
  const stk_flow_tensor *a = *(stk_flow_tensor *const *)left, *b = *(stk_flow_tensor *const *)right;
  if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
  return a->first != b->first ? a->first - b->first : a->argument - b->argument;
}

stk_flow_tensors stk_live_at_peak(const stk_flow *flow, const stk_estimate *estimate) {
  stk_flow_tensors live = {0};
  for (int i = 0; i < flow->tensors.count; i++) {
    stk_flow_tensor *t = flow->tensors.items[i];
    if (holds_memory(t) && arrival(t) <= estimate->peak_op && estimate->peak_op <= departure(t))
      STK_PUSH(flow->arena, live, t);
  }
  if (live.count) qsort((void *)live.items, (size_t)live.count, sizeof *live.items, by_size);
  return live;
}

/* ---- Compute and exchange ---- */

static double flops_of(const stk_flow_op *op) {
  stk_node *node = (stk_node *)op->node;
  double flops = stk_count_flops(&(stk_region){.nodes = {&node, 1, 1}});
  /* The zeros of a dilated input are not multiplied. */
  stk_ints dilation = stk_node_ints(node, STK_ATTR_LHS_DILATION);
  for (int d = 0; d < dilation.count; d++) flops /= (double)dilation.items[d];
  return flops;
}

static double bytes_out(const stk_flow_op *op) {
  double bytes = 0;
  for (int i = 0; i < op->out.count; i++) bytes += op->out.items[i]->bytes;
  return bytes;
}

static bool is_free(const stk_flow_op *op) {
  return op->is_view || stk_flow_is_control(op) || stk_flow_is(op, STK_OP_CONSTANT) ||
         !op->out.count || !op->in.count;
}

/* An update in place moves only its last large operand. */
static double bytes_moved(const stk_flow_op *op) {
  if (stk_flow_is(op, STK_OP_DYNAMIC_UPDATE_SLICE)) return stk_flow_in(op, 1)->bytes;
  if (stk_flow_is(op, STK_OP_SCATTER)) return stk_flow_in(op, op->in.count - 1)->bytes;
  return bytes_out(op);
}

static double compute_cycles(const stk_chip *chip, const stk_flow_op *op, int tiles) {
  const stk_flow_tensor *in = stk_flow_in(op, 0);
  double size = (double)stk_dtype_size(in->shape.dtype);
  if (stk_flow_is_product(op))
    return flops_of(op) * op->padding / tiles / chip->matrix_flops[size > 2];
  double padding = in->bytes / fmax(1, (double)stk_shape_bytes(in->shape));
  double bytes = fmax(flops_of(op) * size * padding, bytes_moved(op));
  return share_of(bytes, tiles) / chip->vector_bytes;
}

/* The bytes that one tile of an IPU receives. */
static double ipu_traffic(const stk_flow_op *op, int tiles) {
  if (stk_flow_is_elementwise(op)) return 0;
  double moved = share_of(bytes_moved(op), tiles);
  if (!stk_flow_is_product(op)) return moved;
  /* A tile that computes a cube of the product needs two of its faces. */
  double face = pow(flops_of(op) / 2 / tiles, 2.0 / 3);
  return moved + fmax(2 * face * (double)stk_dtype_size(stk_flow_in(op, 0)->shape.dtype),
                      share_of(stk_flow_in(op, 0)->bytes + stk_flow_in(op, 1)->bytes, tiles));
}

/* The bytes that a TPU reads from its memory and writes to it. */
static double tpu_traffic(const stk_flow_op *op) {
  if (!stk_flow_is_elementwise(op) && !op->fusion->anchor) return 2 * bytes_moved(op);
  double bytes = stk_flow_out(op)->stored ? bytes_out(op) : 0;
  for (int i = 0; i < op->in.count; i++) {
    const stk_flow_tensor *in = stk_flow_in(op, i);
    while (!in->stored && in->maker->is_view && in->maker->in.count) in = stk_flow_in(in->maker, 0);
    if (in->stored) bytes += in->bytes;
  }
  return bytes;
}

static void count_cycles(const stk_flow *flow, stk_estimate *e) {
  const stk_chip *chip = &flow->chip;
  for (int i = 0; i < flow->ops.count; i++)
    flow->ops.items[i]->cycles = flow->ops.items[i]->fusion_cycles = 0;
  for (int i = 0; i < flow->ops.count; i++) {
    stk_flow_op *op = flow->ops.items[i];
    if (is_free(op)) continue;
    double compute = compute_cycles(chip, op, e->compute_tiles);
    if (op->fusion->fusion_cycles == 0) compute += chip->launch_cycles;
    double traffic = chip->is_tpu ? tpu_traffic(op) : ipu_traffic(op, e->compute_tiles);
    op->cycles = op->runs * (compute + traffic / chip->exchange_bytes);
    op->fusion->fusion_cycles += op->cycles;
    e->compute += op->runs * compute;
    e->exchange += op->runs * traffic / chip->exchange_bytes;
  }
}

/* ---- The host ---- */

double stk_host_cycles(const stk_chip *chip, double bytes) {
  return bytes / chip->host_bytes_per_second * chip->hertz;
}

/* How often in a run the tensor crosses to or from the host. Donated state stays on the chip. */
static double crossings(stk_flow_tensor *tensor) {
  double count = 0;
  if (!stk_flow_home(tensor)->is_donated) count += !tensor->maker + tensor->is_result;
  if (tensor->maker && stk_flow_calls(tensor->maker, "stoker.infeed")) count += tensor->maker->runs;
  for (int i = 0; i < tensor->users.count; i++) {
    const stk_flow_op *user = tensor->users.items[i];
    if (stk_flow_calls(user, "stoker.outfeed") && tensor != stk_flow_in(user, 0))
      count += user->runs;
  }
  return count;
}

/* Streams on I/O tiles overlap compute, at the price of an exchange that few tiles make slow. If
 * there are queues, only they use the I/O tiles. */
static void count_transfers(const stk_flow *flow, stk_estimate *e) {
  const stk_chip *chip = &flow->chip;
  double all = 0, element = 0, queued = 0, queued_element = 0;
  for (int i = 0; i < flow->tensors.count; i++) {
    stk_flow_tensor *tensor = flow->tensors.items[i];
    double count = tensor->offloaded ? 0 : crossings(tensor);
    if (count == 0) continue;
    all += count * tensor->bytes;
    element += tensor->bytes;
    if (!tensor->maker || tensor->is_result) continue;
    queued += count * tensor->bytes;
    queued_element += tensor->bytes;
  }
  double streamed = queued > 0 ? queued : all, hidden = 0;
  e->stream_bytes = queued > 0 ? queued_element : element;
  e->host += stk_host_cycles(chip, all);
  if (e->io_tiles && e->stream_bytes <= e->io_tiles * chip->tile_bytes * chip->io_proportion) {
    e->io_tile_bytes = ceil(e->stream_bytes / e->io_tiles);
    hidden = fmin(stk_host_cycles(chip, streamed), e->compute + e->exchange);
    e->exchange += streamed / e->io_tiles / chip->exchange_bytes;
  }
  e->total = e->compute + e->exchange + e->host - hidden;
}

stk_estimate stk_estimate_flow(stk_flow *flow, int io_tiles) {
  stk_estimate e = {.io_tiles = io_tiles, .compute_tiles = flow->chip.tiles - io_tiles};
  stk_flow_tensors mapped = map_to_tiles(flow, e.compute_tiles);
  do {
    find_peak(flow, mapped, &e);
  } while (!e.fits && flow->chip.has_remote_buffers && offload_idle(flow, mapped, &e));
  count_cycles(flow, &e);
  count_transfers(flow, &e);
  return e;
}
