/* Draws a crop as tf.image.sample_distorted_bounding_box does, and gives its top, left, height and
 * width. Operands: the image's shape; boxes, as fractions of it; float32 limits (below); and a key
 * for the draws. Settings: attempts, and whole_if_none for an image without boxes. */
#include <math.h>

#include "data/columns/random.h"
#include "data/ops/support.h"

enum { LEAST_COVERED, LEAST_ASPECT, MOST_ASPECT, LEAST_AREA, MOST_AREA, LIMITS };
enum { MOST_ATTEMPTS = 1 << 20 };

typedef struct {
  int64_t top, left, height, width;
} box;

static int64_t rounded(double value) { return llrint(fmin(value, 0x1p40)); }

/* The height is uniform among those that give an allowed area at the drawn aspect ratio. */
static bool attempt(box image, const float *limits, uint64_t key, box *out) {
  double share = (double)(stk_random_bits(key, 0) >> 11) * 0x1p-53;
  double aspect = limits[LEAST_ASPECT] + share * (limits[MOST_ASPECT] - limits[LEAST_ASPECT]);
  double whole = (double)image.height * (double)image.width;
  double least = whole * limits[LEAST_AREA], most = whole * limits[MOST_AREA];
  int64_t tallest = stk_min(rounded(sqrt(most / aspect)), image.height);
  tallest = stk_min(tallest, rounded(floor(((double)image.width + 0.4999) / aspect)));
  int64_t height = stk_min(rounded(sqrt(least / aspect)), tallest);
  height += stk_random_below(key, 1, tallest - height + 1);
  height += (double)height * rint((double)height * aspect) < least;
  height -= (double)height * rint((double)height * aspect) > most;
  int64_t width = rounded((double)height * aspect);
  double area = (double)height * (double)width;
  if (area < least || area > most || area < 1 || height > image.height || width > image.width)
    return false;
  *out = (box){stk_random_below(key, 2, image.height - height),
               stk_random_below(key, 3, image.width - width), height, width};
  return true;
}

static bool covers(box crop, box image, const float *corners, float least) {
  int64_t top = (int64_t)(corners[0] * (float)image.height);
  int64_t left = (int64_t)(corners[1] * (float)image.width);
  int64_t bottom = (int64_t)(corners[2] * (float)image.height);
  int64_t right = (int64_t)(corners[3] * (float)image.width);
  float area = (float)(bottom - top) * (float)(right - left);
  int64_t down = stk_min(bottom, crop.top + crop.height) - stk_max(top, crop.top);
  int64_t across = stk_min(right, crop.left + crop.width) - stk_max(left, crop.left);
  return area >= 1 && (float)stk_max(down, 0) * (float)stk_max(across, 0) / area >= least;
}

static stk_status check(stk_map_run run, const stk_sizes *size) {
  if (size->count != 3 || stk_min(size->items[0], size->items[1]) < 1 ||
      stk_max(size->items[0], size->items[1]) > INT32_MAX)
    return STK_INVALID("image_size must be a positive height and width, and the channels");
  STK_TRY(stk_run_expect(run, 1, STK_F32));
  STK_TRY(stk_run_expect(run, 2, STK_F32));
  STK_TRY(stk_run_expect(run, 3, STK_I64));
  stk_shape boxes = stk_run_shape(run, 1);
  if (stk_shape_elements(boxes) && (boxes.rank != 3 || boxes.dims[2] != 4))
    return STK_INVALID("bounding_boxes must have the shape [batch, N, 4], not %s", STK_TEXT(boxes));
  const float *corners = stk_run_at(run, 1, 0), *limits = stk_run_at(run, 2, 0);
  for (int64_t i = 0; i < stk_shape_elements(boxes); i++)
    if (!(corners[i] >= 0 && corners[i] <= 1))
      return STK_INVALID("the corners of a box must be in [0, 1], unlike %g", corners[i]);
  if (stk_shape_elements(stk_run_shape(run, 2)) != LIMITS || stk_run_shape(run, 3).rank)
    return STK_INVALID("needs %d limits and one key", LIMITS);
  for (int i = 0; i < LIMITS; i++)
    if (!isfinite(limits[i]) || limits[i] < 0 || (i != LEAST_COVERED && limits[i] == 0) ||
        (i >= LEAST_AREA && limits[i] > 1))
      return STK_INVALID(
          "min_object_covered cannot be negative, aspect ratios must be positive, "
          "and areas in (0, 1]");
  if (stk_shape_elements(boxes) || stk_run_int(run, "whole_if_none", 0)) return STK_OK;
  return STK_INVALID("there are no bounding boxes; set use_image_if_no_bounding_boxes");
}

static box choose(stk_map_run run, box image) {
  static const float everything[] = {0, 0, 1, 1};
  int64_t count = stk_shape_elements(stk_run_shape(run, 1)) / 4;
  const float *boxes = count ? stk_run_at(run, 1, 0) : everything, *limits = stk_run_at(run, 2, 0);
  uint64_t key = *(const uint64_t *)stk_run_at(run, 3, 0);
  int64_t attempts = stk_min(stk_run_int(run, "attempts", 1), MOST_ATTEMPTS);
  for (int64_t number = 0; number < attempts; number++) {
    box crop;
    if (!attempt(image, limits, stk_random_bits(key, (uint64_t)number), &crop)) continue;
    for (int64_t i = 0; i < stk_max(count, 1); i++)
      if (covers(crop, image, boxes + 4 * i, limits[LEAST_COVERED])) return crop;
  }
  return image;
}

static stk_status sample_box(stk_map_run run) {
  stk_sizes size;
  STK_TRY(stk_run_sizes(run, 0, &size));
  STK_TRY(check(run, &size));
  void *to = NULL;
  STK_TRY(stk_column_extend(run.call->results, (stk_shape){STK_I64, 1, &(int64_t){4}}, 1, &to));
  *(box *)to = choose(run, (box){0, 0, size.items[0], size.items[1]});
  return STK_OK;
}

STK_DEFINE_RUN_OP(sample_box, 4, 1, STK_EACH_ELEMENT);
