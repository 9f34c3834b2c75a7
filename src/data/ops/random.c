/* Random tensors. Each value follows from a key and its position alone.
 * Operands: the shape, and for stateless_random two integers. Settings: distribution, dtype, and
 * key, which is the user's seed if `seeded`. Otherwise _rank counts the function's unseeded ops,
 * and the key tells apart those of 0.1.0. A call outside a dataset has its `number`. */
#include "data/columns/random.h"

#include <math.h>

#include "data/iterator/release_0_1.h"
#include "data/ops/support.h"

/* The first three are float32 or float64, and the others int64. */
typedef enum { UNIFORM, NORMAL, TRUNCATED_NORMAL, NATURAL, PERMUTATION } distribution;

static double unit(uint64_t bits) { return (double)(bits >> 11) * 0x1p-53; }

/* Marsaglia's polar method, with a key for each value since it takes any number of draws. */
static double normal(uint64_t key, double bound) {
  for (uint64_t draw = 0;; draw += 2) {
    double x = 2 * unit(stk_random_bits(key, draw)) - 1;
    double y = 2 * unit(stk_random_bits(key, draw + 1)) - 1;
    double square = x * x + y * y;
    if (square >= 1 || square == 0) continue;
    double value = x * sqrt(-2 * log(square) / square);
    if (fabs(value) < bound) return value;
  }
}

static void draw_floats(distribution kind, stk_dtype dtype, uint64_t key, int64_t count, void *to) {
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits = stk_random_bits(key, (uint64_t)i);
    /* A uniform float32 gets 23 bits, so that it stays below 1. */
    double value = kind != UNIFORM ? normal(bits, kind == NORMAL ? INFINITY : 2)
                                   : unit(dtype == STK_F32 ? bits >> 41 << 41 : bits);
    if (dtype == STK_F32)
      ((float *)to)[i] = (float)value;
    else
      ((double *)to)[i] = value;
  }
}

static void draw_integers(distribution kind, uint64_t key, int64_t count, int64_t *to) {
  for (int64_t i = 0; i < count; i++) {
    if (kind == NATURAL) {
      to[i] = (int64_t)(stk_random_bits(key, (uint64_t)i) >> 1);
    } else {
      int64_t other = stk_random_below(key, (uint64_t)i, i + 1);
      if (other != i) to[i] = to[other];
      to[other] = i;
    }
  }
}

/* Element i of the run has the key that `key` and `number` + i * `step` give. */
static stk_status draw(stk_map_run run, uint64_t key, uint64_t number, uint64_t step) {
  stk_sizes dims;
  STK_TRY(stk_run_sizes(run, 0, &dims));
  distribution kind = (distribution)stk_run_int(run, "distribution", UNIFORM);
  stk_dtype dtype = stk_run_int(run, "dtype", STK_F32) == STK_F64 ? STK_F64 : STK_F32;
  stk_shape shape = stk_sizes_shape(kind >= NATURAL ? STK_I64 : dtype, &dims);
  void *to = NULL;
  STK_TRY(stk_column_extend(run.call->results, shape, run.count, &to));
  for (int64_t i = 0; i < run.count; i++, number += step) {
    void *values = (char *)to + i * stk_shape_bytes(shape);
    if (kind >= NATURAL)
      draw_integers(kind, stk_random_bits(key, number), stk_shape_elements(shape), values);
    else
      draw_floats(kind, dtype, stk_random_bits(key, number), stk_shape_elements(shape), values);
  }
  return STK_OK;
}

static stk_status draw_by_place(stk_map_run run) {
  stk_map_place place = run.call->place;
  uint64_t key = (uint64_t)stk_run_int(run, "key", 0);
  if (place.entropy & STK_AFTER_0_1) key = (uint64_t)stk_run_int(run, "_rank", (int64_t)key);
  if (!stk_run_int(run, "seeded", 0)) key = stk_random_bits(place.entropy, key);
  uint64_t number = (uint64_t)stk_run_int(run, "number", 0) + (uint64_t)(place.number + run.first);
  return draw(run, stk_random_bits(key, place.epoch), number, 1);
}

static stk_status run_random(const stk_map_call *call) {
  return stk_map_each_run(call, 0, draw_by_place);
}

const stk_map_op stk_random_op = {
    "random", 1, 1, NULL, NULL, run_random, STK_MAP_REPEATS | STK_MAP_RANDOM};

static stk_status stateless_random(stk_map_run run) {
  stk_sizes seed;
  STK_TRY(stk_run_sizes(run, 1, &seed));
  if (seed.count != 2) return STK_INVALID("a seed has two integers, not %d", seed.count);
  return draw(run, stk_random_bits((uint64_t)seed.items[0], 0), (uint64_t)seed.items[1], 0);
}

STK_DEFINE_RUN_OP(stateless_random, 2, 1, 0);
