#include "runtime/exec/bands.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "base/util.h"
#include "runtime/host/float_mode.h"
#include "runtime/profile/timing.h"

static stk_step_runner *const runners[] = {
    [STK_STEP_LOOP] = stk_run_loop,         [STK_STEP_PRODUCT] = stk_run_product,
    [STK_STEP_PACK] = stk_run_pack,         [STK_STEP_GATHER] = stk_run_gather,
    [STK_STEP_SCATTER] = stk_run_scatter,   [STK_STEP_LEND] = stk_run_lend,
    [STK_STEP_WINOGRAD] = stk_run_winograd, [STK_STEP_FFT] = stk_run_fft,
    [STK_STEP_SORT] = stk_run_sort,         [STK_STEP_TOP_K] = stk_run_top_k,
    [STK_STEP_SCAN] = stk_run_scan,         [STK_STEP_MATCH] = stk_run_match,
    [STK_STEP_MATRICES] = stk_run_matrices,
};

stk_frame stk_frame_of_part(const stk_band_job *job, int part) {
  const stk_run *run = job->run;
  const stk_band *band = job->band;
  char *memory = (char *)run->workspace + band->offset + part * band->part_bytes;
  return (stk_frame){job->kernels,
                     run->args,
                     run->results,
                     run->workspace,
                     memory,
                     memory + band->scratch_offset,
                     band,
                     .end_strip = band->strips,
                     .first_chunk = true};
}

void stk_run_whole_step(const stk_step *step, const stk_frame *frame) {
  runners[step->kind](step, frame, 0, step->extent);
}

static void run_steps(const stk_band_job *job, const stk_frame *frame) {
  const stk_band *band = job->band;
  stk_stopwatch watch = stk_stopwatch_start(job->timed);
  for (int s = 0; s < band->steps.count; s++) {
    const stk_step *step = band->steps.items[s];
    int64_t scale = step->extent == band->strips ? 1 : step->extent / band->strips;
    if (step->code)
      step->code(frame->args, frame->results, frame->workspace);
    else
      runners[step->kind](step, frame, frame->first_strip * scale, frame->end_strip * scale);
    if (watch.start_ns) stk_step_timed(band, s, &watch);
  }
}

/* NULL for the first chain, which adds to the buffers themselves. */
static char *totals_of(const stk_band_job *job, int chain) {
  const stk_band *band = job->band;
  if (chain == 0) return NULL;
  return (char *)job->run->workspace + band->offset + band->parts * band->part_bytes +
         (chain - 1) * band->totals_bytes;
}

static int64_t start_of_chunk(const stk_band *band, int64_t chunk) {
  int64_t granules = stk_ceil_div(band->strips, band->granule);
  int64_t before = (int64_t)((__int128)granules * chunk / band->chunks);
  return stk_min(band->strips, before * band->granule);
}

void stk_run_chunk(const stk_band_job *job, int part, stk_claim claim) {
  stk_frame frame = stk_frame_of_part(job, part);
  frame.first_strip = start_of_chunk(job->band, claim.chunk);
  frame.end_strip = start_of_chunk(job->band, claim.chunk + 1);
  frame.totals = totals_of(job, claim.chain);
  frame.first_chunk = claim.first;
  run_steps(job, &frame);
}

/* ---- Dealing ---- */

static _Atomic int64_t *state_of(const stk_band *band, char *states, int chain) {
  return (_Atomic int64_t *)(states + (int64_t)(chain / band->ways) * STK_CACHE_LINE) +
         chain % band->ways;
}

/* The earliest of the part's chunks that is free to start. */
static bool claim_from(const stk_band *band, char *states, int part, stk_claim *out) {
  int64_t begin = band->chunks * part / band->parts, end = band->chunks * (part + 1) / band->parts;
  for (;;) {
    int64_t seen = 0;
    out->chunk = end;
    for (int way = 0, chain = part * band->ways; way < band->ways; way++, chain++) {
      int64_t state = atomic_load(state_of(band, states, chain));
      int64_t chunk = begin + way + state / 2 * band->ways;
      if (state % 2 || chunk >= out->chunk) continue;
      *out = (stk_claim){chain, chunk, state == 0};
      seen = state;
    }
    if (out->chunk == end) return false;
    if (atomic_compare_exchange_strong(state_of(band, states, out->chain), &seen,
                                       seen + (band->accumulators.count ? 3 : 2)))
      return true;
  }
}

/* A chain that is passed over because it is busy is carried on by the tile that runs it. */
bool stk_claim_chunk(const stk_band *band, char *states, int part, int *victim, stk_claim *out) {
  while (!claim_from(band, states, *victim, out)) {
    *victim = (*victim + 1) % band->parts;
    if (*victim == part) return false;
  }
  return true;
}

void stk_release_chain(const stk_band *band, char *states, stk_claim claim) {
  if (band->accumulators.count) atomic_fetch_sub(state_of(band, states, claim.chain), 1);
}

static char *states_of(const stk_band_job *job) {
  return (char *)job->run->workspace + job->band->offset + job->band->bytes -
         (int64_t)job->band->parts * STK_CACHE_LINE;
}

static void run_part(void *context, int part) {
  const stk_band_job *job = context;
  const stk_band *band = job->band;
  uint64_t mode = stk_flush_subnormals();
  stk_claim claim = {part, part, true};
  if (band->chunks == band->parts) stk_run_chunk(job, part, claim);
  for (int victim = part; band->chunks > band->parts &&
                          stk_claim_chunk(band, states_of(job), part, &victim, &claim);) {
    stk_run_chunk(job, part, claim);
    stk_release_chain(band, states_of(job), claim);
  }
  stk_set_float_mode(mode);
}

/* Each part adds up its own share of every total, always in the order of the chains. */
void stk_combine_totals(void *context, int part) {
  enum { GRANULE = 16, PIECE = 2048 };
  const stk_band_job *job = context;
  const stk_band *band = job->band;
  uint64_t mode = stk_flush_subnormals();
  stk_stopwatch watch = stk_stopwatch_start(job->timed);
  const stk_frame frame = stk_frame_of_part(job, 0);
  for (int i = 0; i < band->accumulators.count; i++) {
    const stk_use *use = &band->accumulators.items[i];
    const stk_buffer *buffer = use->buffer;
    int64_t share = stk_round_up(stk_ceil_div(buffer->elements, band->parts), GRANULE);
    int64_t end = stk_min((part + 1) * share, buffer->elements);
    for (int64_t at = part * share; at < end; at += PIECE) {
      int64_t offset = at * (int64_t)stk_dtype_size(buffer->dtype);
      char *totals = stk_address(&frame, buffer) + offset;
      for (int chain = 1; chain < band->parts * band->ways; chain++)
        job->kernels->map[use->op][buffer->dtype](
            stk_min(PIECE, end - at), totals, totals_of(job, chain) + use->partial_offset + offset,
            NULL, totals);
    }
  }
  if (watch.start_ns) stk_step_timed(band, band->steps.count, &watch);
  stk_set_float_mode(mode);
}

static void run_parts(stk_pool *pool, stk_band_job *job, void (*part)(void *context, int index)) {
  if (pool) stk_pool_parallel(pool, job->band->parts, part, job);
  for (int i = 0; !pool && i < job->band->parts; i++) part(job, i);
}

void stk_run_band(stk_band_job *job) {
  const stk_band *band = job->band;
  if (stk_band_runs_whole(band)) {
    stk_frame frame = stk_frame_of_part(job, 0);
    run_steps(job, &frame);
    return;
  }
  for (int chain = 0; band->chunks > band->parts && chain < band->parts * band->ways; chain++)
    atomic_init(state_of(band, states_of(job), chain), 0);
  run_parts(job->run->pool, job, run_part);
  if (band->accumulators.count)
    run_parts(stk_has_many_totals(band) ? job->run->pool : NULL, job, stk_combine_totals);
}
