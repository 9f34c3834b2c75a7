/* Steps that work along one axis, a line at a time: sorts, top-k and running totals. */
#include "base/util.h"
#include "runtime/exec/steps/steps.h"

/* Copies the items' elements to a line of `to`. */
static void move_elements(const stk_frame *frame, const stk_buffer *from, const stk_buffer *to,
                          const stk_sort_item *items, int64_t count, int64_t first,
                          int64_t stride) {
  int64_t size = (int64_t)stk_dtype_size(to->dtype);
  const char *source = stk_address(frame, from);
  char *target = stk_address(frame, to);
  for (int64_t i = 0, at = first; i < count; i++, at += stride)
    if (size == 4)
      memcpy(target + at * 4, source + items[i].at * 4, 4);
    else
      memcpy(target + at * size, source + items[i].at * size, (size_t)size);
}

void stk_run_sort(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  const stk_lines_step *s = step->lines;
  stk_sort_item *items = (stk_sort_item *)frame->scratch;
  for (int64_t line = begin; line < end; line++) {
    int64_t first = line / s->inner * s->length * s->inner + line % s->inner;
    for (int64_t i = 0; i < s->length; i++) items[i].at = first + i * s->inner;
    for (const stk_sort_key *key = s->keys + s->key_count; key-- > s->keys;) {
      stk_rank_items(*key, stk_address(frame, s->inputs[key->operand]), items, s->length);
      stk_sort_items(items, items + s->length, s->length);
    }
    for (int k = 0; k < s->output_count; k++)
      move_elements(frame, s->inputs[k], s->outputs[k], items, s->length, first, s->inner);
  }
}

void stk_run_top_k(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  const stk_lines_step *s = step->lines;
  stk_sort_item *items = (stk_sort_item *)frame->scratch;
  const stk_buffer *ranked = s->inputs[s->input_count - 1];
  int64_t k = s->outputs[0]->elements / s->outer;
  int32_t *indices = (int32_t *)stk_address(frame, s->outputs[1]);
  for (int64_t line = begin; line < end; line++) {
    stk_select_greatest(ranked->dtype, stk_address(frame, ranked), line * s->length, s->length, k,
                        items);
    move_elements(frame, s->inputs[0], s->outputs[0], items, k, line * k, 1);
    for (int64_t i = 0; i < k; i++)
      indices[line * k + i] = (int32_t)(items[i].at - line * s->length);
  }
}

void stk_run_scan(const stk_step *step, const stk_frame *frame, int64_t begin, int64_t end) {
  const stk_lines_step *s = step->lines;
  int64_t size = (int64_t)stk_dtype_size(s->outputs[0]->dtype);
  for (int64_t line = begin, count; line < end; line += count) {
    int64_t column = line % s->inner;
    int64_t at = (line / s->inner * s->length * s->inner + column) * size;
    count = stk_min(end - line, s->inner - column);
    s->scan((stk_scan_shape){count, s->length, s->inner, s->forward},
            stk_address(frame, s->inputs[0]) + at, stk_address(frame, s->inputs[1]),
            stk_address(frame, s->outputs[0]) + at);
  }
}
