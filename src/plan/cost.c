#include "plan/cost.h"

#include <math.h>

#include "base/util.h"

enum {
  PART_CYCLES = 8000,     /* less work than this is not worth handing to another tile */
  HANDOVER_CYCLES = 3000, /* to start other tiles on a band, and to hear that they are done */
  BAND_CYCLES = 100,
  CHUNK_CYCLES = 1000, /* to claim a chunk, and for the cache that it loses if another tile does */
  STEP_CYCLES = 60,    /* to start a step on a chunk */
  MOST_TOTALS_BYTES = 128 << 20,
};

stk_grain stk_grain_of(const stk_step *step) {
  stk_grain g = {step->strips, step->extent, (double)step->cycles,
                 .chunk_cycles = (double)step->chunk_cycles + STEP_CYCLES};
  for (int u = 0; u < step->uses.count; u++) {
    const stk_use *use = &step->uses.items[u];
    double bytes = (double)stk_buffer_bytes(use->buffer);
    if (use->reach == STK_SLICED) g.largest_bytes = fmax(g.largest_bytes, bytes);
    if (use->reach == STK_ACCUMULATED) g.totals_bytes += bytes;
  }
  return g;
}

stk_grain stk_joined_grain(stk_grain a, stk_grain b, double passed_bytes) {
  return (stk_grain){.strips = stk_gcd(a.strips, b.strips),
                     .cycles = a.cycles + b.cycles,
                     .chunk_cycles = a.chunk_cycles + b.chunk_cycles,
                     .largest_bytes = fmax(a.largest_bytes, b.largest_bytes),
                     .passed_bytes = a.passed_bytes + b.passed_bytes + passed_bytes,
                     .totals_bytes = a.totals_bytes + b.totals_bytes};
}

bool stk_has_too_many_totals(const stk_machine *machine, stk_grain grain) {
  return grain.totals_bytes * (machine->tiles - 1) > MOST_TOTALS_BYTES;
}

/* The share of what steps pass on that leaves the cache. A chunk's largest buffer should fit four
 * times; and even a huge chunk gains a little, from the last cache. */
static double spilled(const stk_machine *machine, double chunk_bytes) {
  double quarters = 4 * chunk_bytes / (double)machine->cache_bytes;
  return quarters <= 1 ? 0 : 0.8 * (1 - 1 / quarters);
}

static double combining_cycles(const stk_grain *g, int parts, int ways) {
  return 2 * stk_fetch_cycles(g->totals_bytes) * (parts * ways - 1) / parts;
}

/* With a second set of totals a tile can leave half of its chunks to another. That is worth a
 * little, unless it pushes the totals out of the cache. */
static int choose_ways(const stk_machine *machine, const stk_grain *g, int parts, int64_t chunks) {
  double fill = g->totals_bytes / (double)machine->cache_bytes;
  bool cheap = 50 * stk_fetch_cycles(2 * g->totals_bytes) < g->cycles / parts &&
               2 * parts * g->totals_bytes <= MOST_TOTALS_BYTES;
  return parts > 1 && fill > 0 && (fill < 0.125 || fill > 1) && cheap && chunks >= 4L * parts ? 2
                                                                                              : 1;
}

static stk_cut cut_into(const stk_machine *machine, const stk_grain *g, int parts, int64_t chunks) {
  stk_cut cut = {parts, choose_ways(machine, g, parts, chunks), chunks, BAND_CYCLES};
  double work = g->cycles + stk_fetch_cycles(g->passed_bytes) *
                                spilled(machine, g->largest_bytes / (double)chunks);
  double turns = (double)stk_ceil_div(chunks, parts);
  cut.cycles += work * (double)stk_ceil_div(g->strips, parts) / (double)g->strips +
                turns * g->chunk_cycles + (turns - 1) * CHUNK_CYCLES;
  if (parts == 1) return cut;
  /* Tiles never run quite alike, and the others wait for the last chunk. */
  cut.cycles += HANDOVER_CYCLES + work / (double)chunks / 10 + combining_cycles(g, parts, 1);
  return cut;
}

stk_cut stk_best_cut(const stk_machine *machine, stk_grain grain) {
  if (grain.lone_strips) grain.strips = grain.lone_strips;
  stk_cut best = {.cycles = INFINITY};
  double wanted = fmin(grain.cycles / PART_CYCLES, machine->tiles);
  for (int parts = (int)stk_clamp((int64_t)wanted, 1, grain.strips); parts > 0; parts /= 2) {
    for (int64_t turns = 1, chunks = 0; chunks < grain.strips; turns += stk_max(1, turns / 3)) {
      chunks = stk_min(turns * parts, grain.strips);
      stk_cut cut = cut_into(machine, &grain, parts, chunks);
      if (cut.cycles < best.cycles)
        best = cut;
      else if (!grain.passed_bytes || !spilled(machine, grain.largest_bytes / (double)chunks))
        break;
    }
    if (!grain.totals_bytes) break; /* only totals make fewer tiles cheaper */
  }
  return best;
}
