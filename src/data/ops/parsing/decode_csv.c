/* Splits lines as RFC 4180 does, into a result for each wanted field.
 * Settings: delimiter, quotes, missing (a text that counts as empty), fields (the number of each
 * result's, ascending), all (no other field may be there), and default.i: one value of the result's
 * type, or none if the field is required. */
#include "data/ops/support.h"
#include "data/ops/text/text.h"
#include "io/wire.h"

typedef struct {
  const stk_column *fallback;
  char *to;
} target;

typedef struct {
  const stk_map_call *call;
  unsigned char delimiter;
  bool quotes, all;
  stk_bytes missing;
  const int64_t *fields;
  target *targets;
} reader;

/* Stops after the closing quote. A doubled one stands for itself. */
static stk_status unquote(const reader *self, stk_wire *line, stk_bytes *out) {
  const unsigned char *start = ++line->at;
  size_t doubled = 0;
  for (;; line->at++, doubled++) {
    line->at = memchr(line->at, '"', (size_t)(line->end - line->at));
    if (!line->at) return STK_INVALID("a quote is not closed");
    if (++line->at == line->end || *line->at != '"') break;
  }
  *out = (stk_bytes){start, (size_t)(line->at - 1 - start) - doubled};
  if (!doubled) return STK_OK;
  unsigned char *copy = NULL;
  STK_TRY(stk_string_memory(self->call, (int64_t)out->size, &copy));
  for (size_t i = 0; i < out->size; start += *start == '"' ? 2 : 1) copy[i++] = *start;
  out->data = copy;
  return STK_OK;
}

/* Stops at the delimiter or the end. */
static stk_status next_field(const reader *self, stk_wire *line, stk_bytes *out) {
  const unsigned char *start = line->at;
  if (self->quotes && start != line->end && *start == '"') {
    STK_TRY(unquote(self, line, out));
  } else {
    while (line->at != line->end && *line->at != self->delimiter && *line->at != '\n' &&
           *line->at != '\r' && !(self->quotes && *line->at == '"'))
      line->at++;
    *out = (stk_bytes){start, (size_t)(line->at - start)};
  }
  if (line->at == line->end || *line->at == self->delimiter) return STK_OK;
  return STK_INVALID("has a stray quote or line break");
}

static stk_status store(const reader *self, stk_bytes text, target *into) {
  stk_dtype dtype = into->fallback->dtype;
  void *to = into->to;
  into->to += stk_dtype_size(dtype);
  if (!text.size ||
      (text.size == self->missing.size && !memcmp(text.data, self->missing.data, text.size))) {
    if (!into->fallback->stride) return STK_INVALID("is empty, and has no default");
    memcpy(to, into->fallback->data, stk_dtype_size(dtype));
    return STK_OK;
  }
  if (dtype != STK_STRING) return stk_read_number(text, dtype, to);
  *(stk_bytes *)to = text;
  return STK_OK;
}

static stk_status read_line(const reader *self, stk_bytes text) {
  int wanted = self->call->node->result_count, done = 0;
  int64_t field = 0;
  if (!text.size) return STK_INVALID("the line is empty; filter such lines out before the map");
  for (stk_wire line = stk_wire_of(text);; line.at++) {
    stk_bytes value = {0};
    stk_status status = next_field(self, &line, &value);
    if (!status && done < wanted && self->fields[done] == field)
      status = store(self, value, &self->targets[done++]);
    if (status) return stk_annotate(status, "field %" PRId64, field);
    field++;
    if (line.at == line.end) break;
  }
  if (done == wanted && (!self->all || field == wanted)) return STK_OK;
  return STK_INVALID("expected %" PRId64 " fields, found %" PRId64, self->fields[wanted - 1] + 1,
                     field);
}

static stk_status suggest_separator(const reader *self, stk_bytes text, stk_status failure) {
  if (!failure || !text.size || memchr(text.data, self->delimiter, text.size)) return failure;
  for (const char *other = ";\t|,"; *other; other++)
    if (memchr(text.data, *other, text.size))
      return stk_annotate(failure, "the fields may be separated by '%s'; see field_delim",
                          *other == '\t' ? "\\t" : (char[]){*other, 0});
  return failure;
}

static stk_status read_lines(const reader *self, stk_map_run run) {
  stk_shape shape = stk_run_shape(run, 0);
  for (int i = 0; i < run.call->node->result_count; i++) {
    target *into = &self->targets[i];
    into->fallback = stk_settings_find_nth(run.call->node->settings, "default", i);
    if (!into->fallback) return STK_INVALID("needs a type for each result");
    shape.dtype = into->fallback->dtype;
    STK_TRY(stk_column_extend(&run.call->results[i], shape, run.count, (void **)&into->to));
  }
  for (int64_t element = 0, rows = stk_shape_elements(shape); element < run.count; element++) {
    for (int64_t row = 0; row < rows; row++) {
      *run.call->culprit = (stk_culprit){run.first + element, row, rows};
      stk_bytes line = ((const stk_bytes *)stk_run_at(run, 0, element))[row];
      STK_TRY(suggest_separator(self, line, read_line(self, line)));
    }
  }
  return STK_OK;
}

static stk_status decode_csv(stk_map_run run) {
  STK_TRY(stk_run_expect(run, 0, STK_STRING));
  const stk_settings *settings = run.call->node->settings;
  int64_t count = 0;
  reader self = {
      .call = run.call,
      .delimiter = (unsigned char)stk_run_int(run, "delimiter", ','),
      .quotes = stk_run_int(run, "quotes", 1),
      .all = stk_run_int(run, "all", 1),
      .missing = stk_text_setting(settings, "missing"),
      .fields = stk_setting_values(stk_settings_find(settings, "fields"), STK_I64, &count)};
  if (count != run.call->node->result_count) return STK_INVALID("needs a field for each result");
  self.targets = stk_calloc((size_t)count, sizeof *self.targets);
  stk_status status = self.targets ? read_lines(&self, run) : stk_out_of_memory();
  stk_free(self.targets);
  return status;
}

STK_DEFINE_RUN_OP(decode_csv, 1, STK_ANY_COUNT, STK_NO_CONTROLS);
