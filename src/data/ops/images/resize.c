/* Resamples images, with pixel centres at half-integers: each row that is needed is resampled
 * across, and these are then mixed down. Operands: one image or several, and the new height and
 * width. Settings: method, antialias, and for the grids of TensorFlow 1, grid. Results are float32,
 * except from NEAREST. */
#include <math.h>

#include "base/arena.h"
#include "data/ops/support.h"
#include "kernels/kernels.h"

typedef enum { NEAREST, BILINEAR, BICUBIC, AREA, LANCZOS3, LANCZOS5, GAUSSIAN, MITCHELL } method;

typedef enum { CENTRES, TOP_LEFT, CORNERS } grid; /* what the old and the new pixels share */

/* For each new position: `width` weights, for the old positions from `starts` on. */
typedef struct {
  int64_t width;
  int64_t *starts;
  float *weights;
} taps;

static float radius_of(method kind) {
  static const float radii[] = {0, 1, 2, 0, 3, 5, 1.5F, 2};
  return radii[kind];
}

static float sinc(float x) { return x < 1e-3F ? 1 : sinf((float)M_PI * x) / ((float)M_PI * x); }

static float kernel(method kind, float x) {
  float radius = radius_of(kind);
  if (x >= radius) return 0;
  switch (kind) {
    case BILINEAR: return 1 - x;
    case BICUBIC:
      return x < 1 ? (1.5F * x - 2.5F) * x * x + 1 : ((2.5F - 0.5F * x) * x - 4) * x + 2;
    case GAUSSIAN: return expf(-2 * x * x);
    case MITCHELL:
      return (x < 1 ? (21 * x - 36) * x * x + 16 : ((36 - 7 * x) * x - 60) * x + 32) / 18;
    default: return sinc(x) * sinc(x / radius);
  }
}

typedef struct {
  stk_map_run run;
  stk_arena arena;
  method kind;
  grid grid;
  bool antialias;
  bool blends; /* two taps, as a + (b - a) * t, which leaves an even colour exactly as it is */
  int64_t images, from[2], to[2], channels;
  stk_dtype dtype;
  stk_map_kernel convert;
  taps down, across;
  float *source,
      *rows; /* one old row; and `down.width` resampled ones, by their number modulo that */
  int64_t *row_numbers;
  int64_t row_step;
  char *result;
  double *totals; /* of one row, where many go into it */
} resizer;

/* TensorFlow 1's bicubic is sharper, and repeats the edge. */
static void weigh_old_cubic(float centre, int64_t size, int64_t start, float *weights) {
  float phase = rintf((centre - floorf(centre)) * 1024) / 1024;
  for (int i = -1; i < 3; i++) {
    float x = fabsf((float)i - phase);
    weights[stk_clamp((int64_t)centre + i, 0, size - 1) - start] +=
        x <= 1 ? (1.25F * x - 2.25F) * x * x + 1 : ((3.75F - 0.75F * x) * x - 6) * x + 3;
  }
}

static void weigh(const resizer *self, int64_t at, float scale, int64_t size, taps *out) {
  float centre = ((float)at + 0.5F) * scale - 0.5F, stretch = self->antialias ? fmaxf(scale, 1) : 1;
  float *weights = out->weights + at * out->width;
  if (self->grid != CENTRES) centre = (float)at * scale;
  if (self->blends) {
    out->starts[at] = stk_clamp((int64_t)floorf(centre), 0, size - 1);
    weights[1] = centre < 0 || out->starts[at] == size - 1 ? 0 : centre - floorf(centre);
    return;
  }
  if (self->kind == BICUBIC && self->grid != CENTRES) {
    out->starts[at] = stk_clamp((int64_t)centre - 1, 0, size - out->width);
    weigh_old_cubic(centre, size, out->starts[at], weights);
    return;
  }
  if (self->kind == BICUBIC && !self->antialias) /* TensorFlow has a table of 1024 phases */
    centre = floorf(centre) + rintf((centre - floorf(centre)) * 1024) / 1024;
  float left = self->kind == AREA ? floorf((float)at * scale)
                                  : ceilf(centre - radius_of(self->kind) * stretch);
  out->starts[at] = stk_clamp((int64_t)left, 0, size - out->width);
  double total = 0;
  for (int64_t i = 0; i < out->width; i++) {
    float x = (float)(out->starts[at] + i);
    weights[i] = self->kind == AREA
                     ? fmaxf(0, fminf(x + 1, (float)(at + 1) * scale) - fmaxf(x, (float)at * scale))
                     : kernel(self->kind, fabsf(x - centre) / stretch);
    total += weights[i];
  }
  for (int64_t i = 0; total != 0 && i < out->width; i++) weights[i] = (float)(weights[i] / total);
}

static taps make_taps(resizer *self, int axis) {
  int64_t size = self->from[axis], count = self->to[axis];
  float scale = (float)size / (float)count;
  if (self->grid == CORNERS && count > 1) scale = (float)(size - 1) / (float)(count - 1);
  float reach = self->kind == AREA
                    ? scale
                    : 2 * radius_of(self->kind) * (self->antialias ? fmaxf(scale, 1) : 1);
  taps out = {.width = self->blends ? 2 : stk_min((int64_t)ceilf(reach) + 1, size),
              .starts = STK_NEW(&self->arena, int64_t, count)};
  out.weights = STK_NEW(&self->arena, float, count *out.width);
  for (int64_t at = 0; at < count; at++) {
    float place = ((float)at + (self->grid == CENTRES ? 0.5F : 0)) * scale;
    if (self->kind == NEAREST)
      out.starts[at] = stk_min((int64_t)(self->grid == CORNERS ? roundf(place) : place), size - 1);
    else
      weigh(self, at, scale, size, &out);
  }
  return out;
}

static void pick_nearest(const resizer *self, const char *image, char *to) {
  int64_t pixel = self->channels * (int64_t)stk_dtype_size(self->dtype);
  for (int64_t y = 0; y < self->to[0]; y++) {
    const char *row = image + self->down.starts[y] * self->from[1] * pixel;
    for (int64_t x = 0; x < self->to[1]; x++, to += pixel) {
      if (pixel == 3)
        memcpy(to, row + self->across.starts[x] * 3, 3);
      else
        memcpy(to, row + self->across.starts[x] * pixel, (size_t)pixel);
    }
  }
}

/* Channels go four at a time. Rows have room for what that reads and writes beyond their ends. */
typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

/* A sum of more taps than this drifts in float, and is kept in double. */
enum { MOST_FLOAT_TAPS = 64 };

static float long_sum(const float *from, int64_t step, const float *weights, int64_t width) {
  double total = 0;
  for (int64_t i = 0; i < width; i++) total += (double)from[i * step] * weights[i];
  return (float)total;
}

static void resample_across(const resizer *self, float *to) {
  int64_t channels = self->channels, width = self->across.width, count = self->to[1];
  const int64_t *starts = self->across.starts;
  const float *weights = self->across.weights, *source = self->source;
  for (int64_t x = 0; x < count && self->blends; x++, to += channels) {
    const float *from = source + starts[x] * channels;
    for (int64_t c = 0; c < channels; c += 4) {
      quad left = *(const quad *)(from + c), right = *(const quad *)(from + c + channels);
      *(quad *)(to + c) = left + (right - left) * weights[2 * x + 1];
    }
  }
  for (int64_t x = 0; x < count && !self->blends; x++, to += channels, weights += width) {
    for (int64_t c = 0; c < channels && width > MOST_FLOAT_TAPS; c++)
      to[c] = long_sum(source + starts[x] * channels + c, channels, weights, width);
    for (int64_t c = 0; c < channels && width <= MOST_FLOAT_TAPS; c += 4) {
      const float *from = source + starts[x] * channels + c;
      quad total = {0};
      for (int64_t i = 0; i < width; i++, from += channels)
        total += *(const quad *)from * weights[i];
      *(quad *)(to + c) = total;
    }
  }
}

static const float *resampled_row(const resizer *self, const char *image, int64_t y) {
  int64_t slot = y % self->down.width, values = self->from[1] * self->channels;
  float *row = self->rows + slot * self->row_step;
  if (self->row_numbers[slot] == y) return row;
  self->row_numbers[slot] = y;
  const char *from = image + y * values * (int64_t)stk_dtype_size(self->dtype);
  if (self->dtype == STK_F32)
    memcpy(self->source, from, (size_t)values * sizeof(float));
  else
    self->convert(values, from, NULL, NULL, self->source);
  resample_across(self, row);
  return row;
}

static void blend(const float *a, const float *b, float share, int64_t count, float *to) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4)
    *(quad *)(to + i) =
        *(const quad *)(a + i) + (*(const quad *)(b + i) - *(const quad *)(a + i)) * share;
  for (; i < count; i++) to[i] = a[i] + (b[i] - a[i]) * share;
}

static void add_scaled(const float *row, float weight, int64_t count, float *to) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) *(quad *)(to + i) += *(const quad *)(row + i) * weight;
  for (; i < count; i++) to[i] += row[i] * weight;
}

static void add_many_rows(const resizer *self, const char *image, int64_t y, float *to) {
  int64_t values = self->to[1] * self->channels, width = self->down.width;
  memset(self->totals, 0, (size_t)values * sizeof *self->totals);
  for (int64_t i = 0; i < width; i++) {
    double weight = self->down.weights[y * width + i];
    if (weight == 0) continue;
    const float *row = resampled_row(self, image, self->down.starts[y] + i);
    for (int64_t j = 0; j < values; j++) self->totals[j] += row[j] * weight;
  }
  for (int64_t j = 0; j < values; j++) to[j] = (float)self->totals[j];
}

static void resample(const resizer *self, const char *image, float *to) {
  int64_t values = self->to[1] * self->channels, width = self->down.width;
  for (int64_t i = 0; i < width; i++) self->row_numbers[i] = -1;
  for (int64_t y = 0; y < self->to[0]; y++, to += values) {
    const float *weights = self->down.weights + y * width;
    int64_t start = self->down.starts[y];
    if (self->blends) {
      const float *top = resampled_row(self, image, start);
      blend(top, resampled_row(self, image, start + (weights[1] != 0)), weights[1], values, to);
      continue;
    }
    if (width > MOST_FLOAT_TAPS) {
      add_many_rows(self, image, y, to);
      continue;
    }
    memset(to, 0, (size_t)values * sizeof *to);
    for (int64_t i = 0; i < width; i++)
      if (weights[i] != 0)
        add_scaled(resampled_row(self, image, start + i), weights[i], values, to);
  }
}

static stk_status resize_all(void *context) {
  resizer *self = context;
  self->down = make_taps(self, 0);
  self->across = make_taps(self, 1);
  self->row_step = self->to[1] * self->channels + 4;
  self->source = STK_NEW(&self->arena, float, (self->from[1] + 1) * self->channels + 4);
  self->rows = STK_NEW(&self->arena, float, self->down.width * self->row_step);
  if (self->down.width > MOST_FLOAT_TAPS)
    self->totals = STK_NEW(&self->arena, double, self->row_step);
  self->row_numbers = STK_NEW(&self->arena, int64_t, self->down.width);
  int64_t size = (int64_t)stk_dtype_size(self->dtype),
          values = self->to[0] * self->to[1] * self->channels;
  for (int64_t i = 0; i < self->run.count * self->images; i++) {
    const char *image = (const char *)stk_run_at(self->run, 0, i / self->images) +
                        i % self->images * self->from[0] * self->from[1] * self->channels * size;
    if (self->kind == NEAREST)
      pick_nearest(self, image, self->result + i * values * size);
    else
      resample(self, image, (float *)self->result + i * values);
  }
  return STK_OK;
}

static stk_status resize(stk_map_run run) {
  stk_shape shape = stk_run_shape(run, 0);
  stk_sizes size, dims = {0};
  STK_TRY(stk_run_sizes(run, 1, &size));
  if (size.count != 2 || size.items[0] < 1 || size.items[1] < 1)
    return STK_INVALID("the new size must be two positive integers");
  int lead = shape.rank - 3;
  if (lead < 0 || !stk_product(shape.dims + lead, 3))
    return STK_INVALID("%s is not an image", STK_TEXT(shape));
  resizer self = {
      .run = run,
      .kind = (method)stk_clamp(stk_run_int(run, "method", BILINEAR), NEAREST, MITCHELL),
      .grid = (grid)stk_clamp(stk_run_int(run, "grid", CENTRES), CENTRES, CORNERS),
      .antialias = stk_run_int(run, "antialias", 0),
      .images = stk_product(shape.dims, lead),
      .from = {shape.dims[lead], shape.dims[lead + 1]},
      .to = {size.items[0], size.items[1]},
      .channels = shape.dims[lead + 2],
      .dtype = shape.dtype,
      .convert = stk_supported_kernels(0)->convert[shape.dtype][STK_F32]};
  self.blends = self.kind == BILINEAR && !self.antialias;
  if (self.kind != NEAREST && shape.dtype != STK_F32 && !self.convert)
    return STK_INVALID("cannot interpolate %s", STK_TEXT(shape));
  stk_sizes_add(&dims, shape.dims, lead);
  stk_sizes_add(&dims, self.to, 2);
  stk_sizes_add(&dims, &self.channels, 1);
  stk_dtype dtype = self.kind == NEAREST ? shape.dtype : STK_F32;
  STK_TRY(stk_column_extend(run.call->results, stk_sizes_shape(dtype, &dims), run.count,
                            (void **)&self.result));
  stk_status status = stk_arena_try(&self.arena, resize_all, &self);
  stk_arena_free(&self.arena);
  return status;
}

STK_DEFINE_RUN_OP(resize, 2, 1, 1);
