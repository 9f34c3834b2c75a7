/* Splits UTF-8 into characters: a box (lists.c) for each string. Settings: codes, for numbers in
 * place of strings; errors; and replacement, the character for what is not UTF-8. */
#include "data/ops/lists.h"
#include "data/ops/text/each_string.h"

typedef enum { REPLACE, IGNORE, STRICT } error_rule;

/* Returns the bytes of the first character, or of as much as could have begun one, with code -1. */
static size_t decode(const unsigned char *at, size_t left, int64_t *code) {
  unsigned first = at[0];
  *code = first < 0x80 ? (int64_t)first : -1;
  if (first < 0xc2 || first > 0xf4) return 1;
  size_t size = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  unsigned low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
  unsigned high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
  int64_t value = first & (0x7fU >> size);
  for (size_t i = 1; i < size; i++, low = 0x80, high = 0xbf) {
    if (i == left || at[i] < low || at[i] > high) return i;
    value = value << 6 | (at[i] & 0x3f);
  }
  *code = value;
  return size;
}

static stk_status collect(stk_map_run run, stk_bytes text, stk_dtype dtype, void *values,
                          int64_t *count) {
  for (size_t at = 0, size = 0; at < text.size; at += size) {
    int64_t code = 0;
    size = decode(text.data + at, text.size - at, &code);
    stk_bytes piece = {text.data + at, size};
    if (code < 0) {
      int64_t errors = stk_run_int(run, "errors", REPLACE);
      if (errors == STRICT) return STK_INVALID("byte %zu is not UTF-8", at);
      if (errors == IGNORE) continue;
      piece = stk_text_setting(run.call->node->settings, "replacement");
      if (piece.size) decode(piece.data, piece.size, &code);
    }
    if (dtype == STK_I64)
      ((int64_t *)values)[(*count)++] = code;
    else
      ((stk_bytes *)values)[(*count)++] = piece;
  }
  return STK_OK;
}

static stk_status split(stk_map_run run, int64_t element, int64_t row, void *to) {
  stk_bytes text = stk_string_at(run, 0, element, row);
  stk_dtype dtype = stk_run_int(run, "codes", 0) ? STK_I64 : STK_STRING;
  void *values = stk_calloc(text.size + 1, stk_dtype_size(dtype));
  if (!values) return stk_out_of_memory();
  int64_t count = 0;
  stk_status status = collect(run, text, dtype, values, &count);
  if (!status) status = stk_box_make(run.call, dtype, values, count, to);
  stk_free(values);
  return status;
}

static stk_status split_characters(stk_map_run run) {
  return stk_each_string(run, STK_STRING, split);
}

STK_DEFINE_RUN_OP(split_characters, 1, 1, STK_NO_CONTROLS);
