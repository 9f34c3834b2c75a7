/* Projective transforms. Operands: a batch of images; eight float32 for each or for all, which take
 * a new pixel to its old place; the new height and width; and the value beyond the edges.
 * Settings: edges, and bilinear, which takes float32 images. */
#include <math.h>

#include "data/ops/support.h"

typedef enum { CONSTANT, NEAREST, REFLECT, WRAP } edge_rule;

typedef struct {
  const char *image, *blank; /* the second is one pixel */
  int64_t height, width, channels, pixel_bytes;
  edge_rule edges;
  bool bilinear;
} sampler;

static float folded(float at, int64_t size, edge_rule edges) {
  float length = (float)size, last = length - 1;
  if (edges == CONSTANT || (at >= 0 && at <= last)) return at;
  if (edges == REFLECT) {
    at = fmodf(at, 2 * length);
    if (at < 0)
      at = at < -length ? at + 2 * length : -at - 1;
    else if (at >= length)
      at = 2 * length - at - 1;
  } else if (edges == WRAP && size > 1) {
    at += length * (at < 0 ? truncf(-at / last) + 1 : -truncf(at / last));
  }
  return fminf(fmaxf(at, 0), last);
}

static const void *pixel(const sampler *self, float y, float x) {
  if (!(y >= 0 && y < (float)self->height && x >= 0 && x < (float)self->width)) return self->blank;
  return self->image + ((int64_t)y * self->width + (int64_t)x) * self->pixel_bytes;
}

static void sample(const sampler *self, float y, float x, char *to) {
  if (!self->bilinear) {
    memcpy(to, pixel(self, roundf(y), roundf(x)), (size_t)self->pixel_bytes);
    return;
  }
  float top = floorf(y), left = floorf(x);
  const float *a = pixel(self, top, left), *b = pixel(self, top, left + 1);
  const float *c = pixel(self, top + 1, left), *d = pixel(self, top + 1, left + 1);
  for (int64_t i = 0; i < self->channels; i++) {
    float upper = (left + 1 - x) * a[i] + (x - left) * b[i];
    float lower = (left + 1 - x) * c[i] + (x - left) * d[i];
    ((float *)to)[i] = (top + 1 - y) * upper + (y - top) * lower;
  }
}

static char *warp_image(const sampler *self, const float *t, const int64_t *size, char *to) {
  for (int64_t row = 0; row < size[0]; row++) {
    for (int64_t column = 0; column < size[1]; column++, to += self->pixel_bytes) {
      float x = (float)column, y = (float)row, depth = t[6] * x + t[7] * y + 1;
      if (depth == 0)
        memcpy(to, self->blank, (size_t)self->pixel_bytes);
      else
        sample(self, folded((t[3] * x + t[4] * y + t[5]) / depth, self->height, self->edges),
               folded((t[0] * x + t[1] * y + t[2]) / depth, self->width, self->edges), to);
    }
  }
  return to;
}

static stk_status warp(stk_map_run run) {
  stk_shape from = stk_run_shape(run, 0), transforms = stk_run_shape(run, 1);
  bool bilinear = stk_run_int(run, "bilinear", 0);
  stk_sizes size;
  STK_TRY(stk_run_sizes(run, 2, &size));
  STK_TRY(stk_run_expect(run, 0, bilinear ? STK_F32 : from.dtype));
  STK_TRY(stk_run_expect(run, 1, STK_F32));
  STK_TRY(stk_run_expect(run, 3, from.dtype));
  if (from.rank != 4 || transforms.rank != 2 || transforms.dims[1] != 8 ||
      (transforms.dims[0] != 1 && transforms.dims[0] != from.dims[0]))
    return STK_INVALID(
        "expected a batch of images, and eight numbers for each or for all; found "
        "%s and %s",
        STK_TEXT(from), STK_TEXT(transforms));
  if (size.count != 2 || stk_min(size.items[0], size.items[1]) < 1 || stk_run_shape(run, 3).rank)
    return STK_INVALID("needs a positive height and width, and one value to fill with");
  stk_shape shape = {from.dtype, 4,
                     (int64_t[]){from.dims[0], size.items[0], size.items[1], from.dims[3]}};
  void *to = NULL;
  STK_TRY(stk_column_extend(run.call->results, shape, 1, &to));
  if (!stk_shape_elements(shape)) return STK_OK;
  int64_t value_bytes = (int64_t)stk_dtype_size(from.dtype);
  char *blank = stk_malloc((size_t)(from.dims[3] * value_bytes));
  if (!blank) return stk_out_of_memory();
  stk_fill_copies(blank, stk_run_at(run, 3, 0), value_bytes, from.dims[3]);
  sampler self = {stk_run_at(run, 0, 0),
                  blank,
                  from.dims[1],
                  from.dims[2],
                  from.dims[3],
                  from.dims[3] * value_bytes,
                  (edge_rule)stk_clamp(stk_run_int(run, "edges", CONSTANT), CONSTANT, WRAP),
                  bilinear};
  for (int64_t i = 0; i < from.dims[0]; i++, self.image += stk_shape_bytes(from) / from.dims[0])
    to = warp_image(&self, (const float *)stk_run_at(run, 1, 0) + i % transforms.dims[0] * 8,
                    size.items, to);
  stk_free(blank);
  return STK_OK;
}

STK_DEFINE_RUN_OP(warp, 4, 1, STK_EACH_ELEMENT);
