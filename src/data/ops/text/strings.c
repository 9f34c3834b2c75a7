/* Ops on the bytes of strings. */
#include "data/ops/text/each_string.h"
#include "data/ops/text/text.h"
#include "io/files.h"
#include "io/records/example.h"

static stk_status measure(stk_map_run run, int64_t element, int64_t row, void *to) {
  *(int32_t *)to = (int32_t)stk_string_at(run, 0, element, row).size;
  return STK_OK;
}

static stk_status string_length(stk_map_run run) { return stk_each_string(run, STK_I32, measure); }

STK_DEFINE_RUN_OP(string_length, 1, 1, STK_NO_CONTROLS);

static int order(stk_bytes a, stk_bytes b) {
  size_t common = a.size < b.size ? a.size : b.size;
  int sign = common ? memcmp(a.data, b.data, common) : 0;
  return sign ? sign : (a.size > b.size) - (a.size < b.size);
}

static stk_status find(stk_map_run run, int64_t element, int64_t row, void *to) {
  const stk_bytes *words = stk_run_at(run, 1, element);
  stk_bytes wanted = stk_string_at(run, 0, element, row);
  *(int64_t *)to = -1;
  for (int64_t low = 0, high = stk_shape_elements(stk_run_shape(run, 1)); low < high;) {
    int64_t middle = (low + high) / 2;
    int sign = order(words[middle], wanted);
    if (!sign) *(int64_t *)to = middle;
    if (sign <= 0) low = middle + 1;
    if (sign >= 0) high = middle;
  }
  return STK_OK;
}

static stk_status find_strings(stk_map_run run) {
  STK_TRY(stk_run_expect(run, 1, STK_STRING));
  return stk_each_string(run, STK_I64, find);
}

/* The position of each string in operand 1, which is sorted; or -1. */
STK_DEFINE_RUN_OP(find_strings, 2, 1, STK_NO_CONTROLS);

/* Each operand is strings in the shape of the first, or one string. */
static stk_status expect_alike(stk_map_run run) {
  for (int i = 0; i < run.call->node->operand_count; i++) {
    stk_shape shape = stk_run_shape(run, i);
    STK_TRY(stk_run_expect(run, i, STK_STRING));
    if (shape.rank && !stk_shape_same_dims(shape, stk_run_shape(run, 0)))
      return STK_INVALID("%s differs from %s", STK_TEXT(shape), STK_TEXT(stk_run_shape(run, 0)));
  }
  return STK_OK;
}

static stk_status compare(stk_map_run run, int64_t element, int64_t row, void *to) {
  *(char *)to =
      (char)!order(stk_string_at(run, 0, element, row), stk_string_at(run, 1, element, row));
  return STK_OK;
}

static stk_status equal_strings(stk_map_run run) {
  STK_TRY(expect_alike(run));
  return stk_each_string(run, STK_BOOL, compare);
}

STK_DEFINE_RUN_OP(equal_strings, 2, 1, STK_NO_CONTROLS);

static unsigned char *put(unsigned char *at, stk_bytes text) {
  if (text.size) memcpy(at, text.data, text.size);
  return at + text.size;
}

static stk_status join(stk_map_run run, int64_t element, int64_t row, void *to) {
  size_t size = 0;
  for (int i = 0; i < run.call->node->operand_count; i++)
    size += stk_string_at(run, i, element, row).size;
  unsigned char *at = NULL;
  STK_TRY(stk_string_memory(run.call, (int64_t)size, &at));
  *(stk_bytes *)to = (stk_bytes){at, size};
  for (int i = 0; i < run.call->node->operand_count; i++)
    at = put(at, stk_string_at(run, i, element, row));
  return STK_OK;
}

static stk_status join_strings(stk_map_run run) {
  STK_TRY(expect_alike(run));
  return stk_each_string(run, STK_STRING, join);
}

STK_DEFINE_RUN_OP(join_strings, STK_ANY_COUNT, 1, STK_NO_CONTROLS);

typedef enum { STRIP, LOWER, UPPER } edit_kind;

static stk_status edit(stk_map_run run, int64_t element, int64_t row, void *to) {
  stk_bytes text = stk_string_at(run, 0, element, row);
  edit_kind kind = (edit_kind)stk_run_int(run, "kind", STRIP);
  *(stk_bytes *)to = stk_stripped(text);
  if (kind == STRIP) return STK_OK;
  unsigned char *at = NULL;
  STK_TRY(stk_string_memory(run.call, (int64_t)text.size, &at));
  unsigned first = kind == LOWER ? 'A' : 'a';
  for (size_t i = 0; i < text.size; i++)
    at[i] = text.data[i] ^ (text.data[i] - first < 26 ? 0x20 : 0);
  *(stk_bytes *)to = (stk_bytes){at, text.size};
  return STK_OK;
}

static stk_status edit_strings(stk_map_run run) { return stk_each_string(run, STK_STRING, edit); }

/* Settings: kind. */
STK_DEFINE_RUN_OP(edit_strings, 1, 1, STK_NO_CONTROLS);

static stk_status cut(stk_map_run run, int64_t element, int64_t row, void *to) {
  stk_sizes bounds;
  STK_TRY(stk_run_sizes(run, 1, &bounds));
  if (bounds.count != 2) return STK_INVALID("needs one position and one length");
  stk_bytes text = stk_string_at(run, 0, element, row);
  int64_t size = (int64_t)text.size, start = bounds.items[0];
  if (start < -size || start > size)
    return STK_INVALID("position %" PRId64 " is outside a string of %" PRId64 " bytes", start,
                       size);
  start += start < 0 ? size : 0;
  int64_t length = bounds.items[1] < 0 ? size - start : stk_min(bounds.items[1], size - start);
  *(stk_bytes *)to = (stk_bytes){length ? text.data + start : NULL, (size_t)length};
  return STK_OK;
}

static stk_status substring(stk_map_run run) { return stk_each_string(run, STK_STRING, cut); }

/* Operands: the strings, and a position and length. */
STK_DEFINE_RUN_OP(substring, 2, 1, 1);

static stk_status convert(stk_map_run run, int64_t element, int64_t row, void *to) {
  return stk_read_number(stk_string_at(run, 0, element, row), run.call->results->dtype, to);
}

static stk_status to_number(stk_map_run run) {
  return stk_each_string(run, (stk_dtype)stk_clamp(stk_run_int(run, "dtype", STK_F32), 0, STK_C128),
                         convert);
}

/* Settings: dtype. */
STK_DEFINE_RUN_OP(to_number, 1, 1, STK_NO_CONTROLS);

typedef struct {
  stk_wire rest;
  stk_bytes separator; /* empty for any run of white space */
  int64_t splits;      /* that are left; negative for any number */
  bool done;
} splitter;

static bool next_piece(splitter *self, stk_bytes *piece) {
  stk_wire *rest = &self->rest;
  size_t gap = self->separator.size;
  while (!gap && rest->at != rest->end && stk_is_space(*rest->at)) rest->at++;
  if (self->done || (!gap && rest->at == rest->end)) return false;
  const unsigned char *stop = rest->end;
  if (self->splits-- && rest->at != rest->end) {
    if (gap)
      stop = memmem(rest->at, (size_t)(rest->end - rest->at), self->separator.data, gap);
    else
      for (stop = rest->at; stop != rest->end && !stk_is_space(*stop);) stop++;
  }
  if (!stop) stop = rest->end;
  *piece = (stk_bytes){rest->at, (size_t)(stop - rest->at)};
  self->done = stop == rest->end;
  if (!self->done) rest->at = stop + gap;
  return true;
}

static stk_status split(stk_map_run run, int64_t element, int64_t row, void *to) {
  splitter start = {stk_wire_of(stk_string_at(run, 0, element, row)),
                    stk_text_setting(run.call->node->settings, "separator"),
                    stk_max(stk_run_int(run, "most_splits", -1), -1), false};
  stk_bytes piece;
  size_t size = 0;
  for (splitter at = start; next_piece(&at, &piece);)
    size += 1 + stk_varint_size(piece.size) + piece.size;
  size_t whole = 1 + stk_varint_size(size) + size;
  unsigned char *box = NULL;
  STK_TRY(stk_string_memory(run.call, (int64_t)whole, &box));
  *(stk_bytes *)to = (stk_bytes){box, whole};
  *box = STK_WIRE_TAG(STK_LIST_BYTES, STK_WIRE_DELIMITED);
  box = stk_put_varint(box + 1, size);
  for (splitter at = start; next_piece(&at, &piece);) {
    *box = STK_WIRE_TAG(1, STK_WIRE_DELIMITED);
    box = put(stk_put_varint(box + 1, piece.size), piece);
  }
  return STK_OK;
}

static stk_status split_strings(stk_map_run run) { return stk_each_string(run, STK_STRING, split); }

/* A box (lists.c) of each string's pieces. Settings: separator, most_splits. */
STK_DEFINE_RUN_OP(split_strings, 1, 1, STK_NO_CONTROLS);

static stk_status read_all(stk_source *source, stk_column *bytes) {
  enum { STEP = 128 << 10 };
  for (int64_t got = 1; got;) {
    void *to = NULL;
    STK_TRY(stk_column_extend(bytes, (stk_shape){STK_U8, 0, NULL}, STEP, &to));
    STK_TRY(source->read(source, to, STEP, &got));
    bytes->count -= STEP - got;
  }
  return STK_OK;
}

static stk_status load(stk_map_run run, int64_t element, int64_t row, void *to) {
  stk_bytes name = stk_string_at(run, 0, element, row);
  if (name.size && memchr(name.data, 0, name.size))
    return STK_INVALID("a file name cannot hold a NUL");
  unsigned char *path = NULL;
  STK_TRY(stk_string_memory(run.call, (int64_t)name.size + 1, &path));
  *put(path, name) = 0;
  stk_source *source = NULL;
  stk_column bytes = {0};
  stk_status status = stk_file_open((char *)path, 0, &source);
  if (!status) {
    status = read_all(source, &bytes);
    source->close(source);
  }
  unsigned char *kept = NULL; /* no more than it needs, since a shuffle may hold many */
  if (!status) status = stk_string_memory(run.call, bytes.count, &kept);
  if (!status) put(kept, (stk_bytes){(unsigned char *)bytes.data, (size_t)bytes.count});
  *(stk_bytes *)to = (stk_bytes){kept, (size_t)bytes.count};
  stk_column_free(&bytes);
  return stk_path_blame(status, (const char *)path);
}

static stk_status read_file(stk_map_run run) { return stk_each_string(run, STK_STRING, load); }

STK_DEFINE_OP(read_file, 1, 1, STK_NO_CONTROLS, STK_MAP_BLOCKS);
