#include "runtime/exec/simulate.h"

#include <math.h>

#include "base/memory.h"
#include "base/util.h"
#include "plan/loop.h"

typedef struct stk_simulating {
  int tiles;
  stk_simulation sums;
  /* The least that each measurement has been in any run. The replay waits for the slowest chunk of
   * each band, and would magnify this machine's noise. */
  float *least;
  int64_t measurements;
} simulating;

enum { MOST_MEASUREMENTS = 1 << 20 };

static double seconds_since(simulating *s, int64_t start_ns) {
  float seconds = (float)(stk_now_ns() - start_ns) / 1e9F;
  if (s->measurements == MOST_MEASUREMENTS) return seconds;
  float *least = &s->least[s->measurements++];
  if (*least == 0 || seconds < *least) *least = seconds;
  return *least;
}

typedef struct {
  double free_at;
  int victim;
  bool running, done;
  stk_claim claim;
} tile;

/* Runs the chunks as one tile would, which keeps each chain in its order. Returns their seconds. */
static double time_chunks(const stk_band_job *job, char *states, double *seconds) {
  double all = 0;
  stk_claim claim;
  for (int victim = 0; stk_claim_chunk(job->band, states, 0, &victim, &claim);) {
    int64_t start = stk_now_ns();
    stk_run_chunk(job, 0, claim);
    all += seconds[claim.chunk] = seconds_since(job->run->simulation, start);
    stk_release_chain(job->band, states, claim);
  }
  return all;
}

/* Returns when the last tile would finish. */
static double replay(const stk_band *band, char *states, const double *seconds, tile *tiles) {
  for (int part = 0; part < band->parts; part++) tiles[part].victim = part;
  for (double end = 0;;) {
    tile *next = NULL;
    for (tile *t = tiles; t < tiles + band->parts; t++)
      if (!t->done && (!next || t->free_at < next->free_at)) next = t;
    if (!next) return end;
    end = next->free_at;
    if (next->running) stk_release_chain(band, states, next->claim);
    next->running = stk_claim_chunk(band, states, (int)(next - tiles), &next->victim, &next->claim);
    next->done = !next->running;
    if (next->running) next->free_at += seconds[next->claim.chunk];
  }
}

/* Each buffer that lies outside the tiles' own memory passes once, and once more if it is written.
 * Later chains' totals are written and read. */
static double traffic_bytes(const stk_band *band, unsigned char *counted) {
  double bytes = 2.0 * (double)band->totals_bytes * (band->parts * band->ways - 1);
  for (int s = 0; s < band->steps.count; s++) {
    const stk_step *step = band->steps.items[s];
    int64_t most = step->kind == STK_STEP_LOOP ? stk_loop_elements(&step->loop->loop) : INT64_MAX;
    if (step->kind == STK_STEP_GATHER || step->kind == STK_STEP_SCATTER)
      most = step->indexed->boxes->elements;
    for (const stk_use *use = step->uses.items; use != STK_END(step->uses); use++) {
      unsigned char way = use->writes ? 3 : 1, *seen = &counted[use->buffer->id];
      if (use->buffer->place.home == STK_IN_TILE || (*seen & way) == way) continue;
      bytes += (double)stk_min(most, use->buffer->elements) *
               (double)stk_dtype_size(use->buffer->dtype) * (1 + (use->reads && use->writes));
      *seen |= way;
    }
  }
  return bytes;
}

static int highest_id(const stk_band *band) {
  int highest = 0;
  for (int s = 0; s < band->steps.count; s++)
    for (int u = 0; u < band->steps.items[s]->uses.count; u++)
      highest = (int)stk_max(highest, band->steps.items[s]->uses.items[u].buffer->id);
  return highest;
}

static void account(stk_band_job *job, char *states, double *seconds, tile *tiles,
                    unsigned char *counted) {
  const stk_band *band = job->band;
  simulating *s = job->run->simulation;
  double work = time_chunks(job, states, seconds);
  memset(states, 0, (size_t)band->parts * STK_CACHE_LINE);
  double span = replay(band, states, seconds, tiles);
  int handovers = band->parts > 1;
  if (band->accumulators.count) {
    int64_t start = stk_now_ns();
    for (int part = 0; part < band->parts; part++) stk_combine_totals(job, part);
    double combining = seconds_since(s, start);
    work += combining;
    span += stk_has_many_totals(band) ? combining / band->parts : combining;
    handovers += stk_has_many_totals(band);
  }
  s->sums.working += work / s->tiles;
  s->sums.idle += span - work / s->tiles;
  if (band->parts == 1) return;
  double floor = traffic_bytes(band, counted) / (1e6 * STK_TILE_MB_PER_S * s->tiles);
  s->sums.memory += fmax(0, floor - span);
  int64_t claims = band->chunks / band->parts;
  s->sums.handovers += 1e-9 * (handovers * STK_HANDOVER_NS + (double)claims * STK_CLAIM_NS);
}

stk_status stk_simulate_band(stk_band_job *job) {
  const stk_band *band = job->band;
  char *states = stk_calloc((size_t)band->parts, STK_CACHE_LINE);
  double *seconds = stk_calloc((size_t)band->chunks, sizeof *seconds);
  tile *tiles = stk_calloc((size_t)band->parts, sizeof *tiles);
  unsigned char *counted = stk_calloc((size_t)highest_id(band) + 1, 1);
  bool ready = states && seconds && tiles && counted;
  if (ready) account(job, states, seconds, tiles, counted);
  stk_free(states);
  stk_free(seconds);
  stk_free(tiles);
  stk_free(counted);
  return ready ? STK_OK : stk_out_of_memory();
}

void stk_simulate_serial(simulating *s, int64_t start_ns) {
  double seconds = seconds_since(s, start_ns);
  s->sums.working += seconds / s->tiles;
  s->sums.idle += seconds * (s->tiles - 1) / s->tiles;
}

/* ---- A whole program ---- */

static stk_status check_plan(const stk_plan *plan) {
  for (int b = 0; b < plan->bands.count; b++) {
    const stk_steps *steps = &plan->bands.items[b].steps;
    const stk_step *step = steps->count ? steps->items[0] : NULL;
    if (!step) continue;
    if (step->kind == STK_STEP_INVOKE || step->kind == STK_STEP_PIPELINE ||
        (step->kind == STK_STEP_WHILE && step->call->trips < 0))
      return stk_node_blame(step->node,
                            stk_fail(STK_UNIMPLEMENTED,
                                     "queues, collectives, callbacks, pipelines and loops "
                                     "of unknown length cannot be simulated"));
    for (int r = 0; stk_step_has_plans(step) && r < step->node->regions.count; r++)
      STK_TRY(check_plan(step->call->plans[r]));
  }
  return STK_OK;
}

/* Integers are 0, and floats of any width an ordinary positive number. */
static void *make_up(stk_shape shape) {
  void *memory = stk_malloc_aligned((size_t)stk_shape_bytes(shape));
  int byte = stk_dtype_kind_of(shape.dtype) == STK_KIND_FLOAT ? 0x3c : 0;
  return memory ? memset(memory, byte, (size_t)stk_shape_bytes(shape)) : NULL;
}

static stk_status best_of_runs(const stk_program *program, int tiles, stk_run run,
                               stk_simulation *out) {
  enum { RUNS = 4 };
  float *least = stk_calloc(MOST_MEASUREMENTS, sizeof *least);
  stk_status status = least ? STK_OK : stk_out_of_memory();
  for (int i = 0; !status && i < RUNS; i++) {
    simulating s = {.tiles = tiles, .least = least};
    run.simulation = &s;
    status = stk_execute(program, &run);
    *out = s.sums;
  }
  stk_free(least);
  return status;
}

stk_status stk_simulate(const stk_program *program, int tiles, stk_simulation *out) {
  STK_TRY(check_plan(program->plan));
  const stk_region *main = program->graph->main;
  const int *donors = program->graph->result_donors;
  int params = main->params.count, count = params + main->results.count;
  void **tensors = (void **)stk_calloc((size_t)count, sizeof *tensors);
  if (!tensors) return stk_out_of_memory();
  stk_run run = {(const void *const *)tensors, tensors + params,
                 .workspace = stk_malloc_aligned((size_t)program->plan->workspace_bytes)};
  bool ready = run.workspace != NULL;
  for (int i = 0; ready && i < count; i++) {
    int donor = i >= params && donors ? donors[i - params] : -1;
    const stk_value *value = i < params ? main->params.items[i] : main->results.items[i - params];
    ready = (tensors[i] = donor >= 0 ? tensors[donor] : make_up(value->shape)) != NULL;
  }
  stk_status status = ready ? best_of_runs(program, tiles, run, out) : stk_out_of_memory();
  for (int i = 0; i < count; i++)
    if (i < params || !donors || donors[i - params] < 0) stk_free(tensors[i]);
  stk_free((void *)tensors);
  stk_free(run.workspace);
  return status;
}
