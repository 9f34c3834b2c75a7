/* Sliding windows, as convolutions and pooling place them over a padded and dilated input. */
#ifndef STK_RUNTIME_REFERENCE_OPS_WINDOW_H
#define STK_RUNTIME_REFERENCE_OPS_WINDOW_H

#include "base/util.h"

typedef struct {
  int64_t input_size, window_size, stride, low_padding, input_dilation, window_dilation;
} stk_window_axis;

/* The taps of one window that land on real elements. They are evenly spaced in both. */
typedef struct {
  int64_t count;
  int64_t first_tap, tap_step;
  int64_t first_input, input_step;
} stk_taps;

static inline stk_taps stk_window_taps(const stk_window_axis *axis, int64_t position) {
  int64_t spacing = axis->window_dilation, pitch = axis->input_dilation;
  int64_t origin = position * axis->stride - axis->low_padding;
  int64_t reach = (axis->input_size - 1) * pitch - origin;
  if (!axis->input_size || reach < 0) return (stk_taps){0};
  int64_t first = stk_ceil_div(stk_max(-origin, 0), spacing);
  int64_t last = stk_min(axis->window_size - 1, reach / spacing);
  while (first <= last && (origin + first * spacing) % pitch) /* skip to the next real element */
    first = stk_ceil_div(stk_round_up(origin + first * spacing, pitch) - origin, spacing);
  if (first > last) return (stk_taps){0};
  int64_t common = stk_gcd(spacing, pitch);
  stk_taps taps = {.count = (last - first) / (pitch / common) + 1,
                   .first_tap = first,
                   .first_input = (origin + first * spacing) / pitch};
  if (taps.count > 1) { /* a step that is never taken may be too large to scale by a stride */
    taps.tap_step = pitch / common;
    taps.input_step = spacing / common;
  }
  return taps;
}

#endif
