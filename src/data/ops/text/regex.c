/* Regular expressions on UTF-8, through PCRE2. Settings: pattern; then rewrite, in which \N stands
 * for a group, and global. Without a rewrite, the result says whether the whole string matches. */
#include "data/ops/text/each_string.h"

#ifdef STK_HAVE_PCRE2

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { GROUPS = 10, MOST_STEPS = 10000000, MOST_HEAP_KIB = 64 << 10 };

typedef struct {
  pcre2_code *code;
  pcre2_match_context *limits;
  bool replaces, global;
  stk_bytes rewrite;
} program;

static stk_status failure(const char *what, int code) {
  if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED) return stk_out_of_memory();
  unsigned char message[160];
  pcre2_get_error_message(code, message, sizeof message);
  return STK_INVALID("%s: %s", what, message);
}

static stk_status check_rewrite(const program *self) {
  uint32_t groups = 0;
  pcre2_pattern_info(self->code, PCRE2_INFO_CAPTURECOUNT, &groups);
  for (size_t i = 0; i < self->rewrite.size; i++) {
    if (self->rewrite.data[i] != '\\') continue;
    unsigned next = ++i < self->rewrite.size ? self->rewrite.data[i] : 0;
    if (next != '\\' && (next - '0' >= GROUPS || next - '0' > groups))
      return STK_INVALID("in a rewrite, \\ must come before \\ or one of the pattern's %u groups",
                         groups);
  }
  return STK_OK;
}

static stk_status prepare(stk_map_node *node) {
  program *self = node->state = stk_calloc(1, sizeof *self);
  if (!self) return stk_out_of_memory();
  self->replaces = stk_settings_find(node->settings, "rewrite") != NULL;
  self->rewrite = stk_text_setting(node->settings, "rewrite");
  self->global = stk_settings_int(node->settings, "global", 1);
  stk_bytes pattern = stk_text_setting(node->settings, "pattern");
  uint32_t options = PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_DOLLAR_ENDONLY |
                     PCRE2_NEVER_BACKSLASH_C |
                     (self->replaces ? 0 : PCRE2_ANCHORED | PCRE2_ENDANCHORED);
  int error = 0;
  size_t offset = 0;
  self->code = pcre2_compile(pattern.size ? pattern.data : (PCRE2_SPTR) "", pattern.size, options,
                             &error, &offset, NULL);
  if (!self->code) return stk_annotate(failure("bad pattern", error), "at byte %zu", offset);
  pcre2_jit_compile(self->code, PCRE2_JIT_COMPLETE); /* or else it is interpreted */
  self->limits = pcre2_match_context_create(NULL);
  if (!self->limits) return stk_out_of_memory();
  pcre2_set_match_limit(self->limits, MOST_STEPS);
  pcre2_set_heap_limit(self->limits, MOST_HEAP_KIB);
  return check_rewrite(self);
}

static void free_program(void *state) {
  program *self = state;
  pcre2_code_free(self->code);
  pcre2_match_context_free(self->limits);
  stk_free(self);
}

typedef struct {
  const program *program;
  pcre2_match_data *match;
  stk_column bytes; /* of the string that is being made */
} matcher;

/* Sets *groups to how many groups have bounds, or to 0 if nothing matches from `from` on. */
static stk_status find(matcher *self, stk_bytes text, size_t from, int *groups) {
  const program *p = self->program;
  int found = pcre2_match(p->code, text.data, text.size, from, 0, self->match, p->limits);
  if (found == PCRE2_ERROR_JIT_STACKLIMIT)
    found = pcre2_match(p->code, text.data, text.size, from, PCRE2_NO_JIT, self->match, p->limits);
  *groups = found < 0 ? 0 : found ? found : GROUPS;
  return found >= PCRE2_ERROR_NOMATCH ? STK_OK
                                      : failure("the pattern is too costly on this string", found);
}

static stk_status emit(matcher *self, const unsigned char *data, size_t size) {
  void *to = NULL;
  if (size)
    STK_TRY(stk_column_extend(&self->bytes, (stk_shape){STK_U8, 0, NULL}, (int64_t)size, &to));
  if (size) memcpy(to, data, size);
  return STK_OK;
}

static stk_status emit_rewrite(matcher *self, stk_bytes text, int groups) {
  stk_bytes rewrite = self->program->rewrite;
  const size_t *bounds = pcre2_get_ovector_pointer(self->match);
  for (size_t i = 0; i < rewrite.size; i++) {
    if (rewrite.data[i] != '\\' || rewrite.data[++i] == '\\') {
      STK_TRY(emit(self, rewrite.data + i, 1));
      continue;
    }
    size_t group = (size_t)(rewrite.data[i] - '0');
    if (group < (size_t)groups && bounds[2 * group] < bounds[2 * group + 1])
      STK_TRY(emit(self, text.data + bounds[2 * group], bounds[2 * group + 1] - bounds[2 * group]));
  }
  return STK_OK;
}

/* As in RE2, an empty match right after another match does not count. */
static stk_status replace(matcher *self, stk_bytes text) {
  size_t copied = 0, last_end = SIZE_MAX;
  for (size_t from = 0; from <= text.size;) {
    int groups = 0;
    STK_TRY(find(self, text, from, &groups));
    const size_t *bounds = pcre2_get_ovector_pointer(self->match);
    if (!groups || bounds[0] < copied || bounds[1] < bounds[0]) break;
    if (bounds[1] == last_end) {
      for (from++; from < text.size && (text.data[from] & 0xc0) == 0x80;) from++;
      continue;
    }
    STK_TRY(emit(self, text.data + copied, bounds[0] - copied));
    STK_TRY(emit_rewrite(self, text, groups));
    from = copied = last_end = bounds[1];
    if (!self->program->global) break;
  }
  return emit(self, text.data + copied, text.size - copied);
}

static stk_status apply(stk_map_run run, int64_t element, int64_t row, void *to) {
  stk_bytes text = stk_string_at(run, 0, element, row);
  if (!text.size) text.data = (const unsigned char *)"";
  matcher self = {run.call->node->state,
                  pcre2_match_data_create(GROUPS, NULL),
                  {.expected = (int64_t)text.size}};
  if (!self.match) return stk_out_of_memory();
  int groups = 0;
  stk_status status = self.program->replaces ? replace(&self, text) : find(&self, text, 0, &groups);
  const size_t *bounds = pcre2_get_ovector_pointer(self.match);
  if (!self.program->replaces)
    *(bool *)to = groups && !bounds[0] && bounds[1] == text.size;
  else if (!status)
    status = stk_string_copy(run.call, self.bytes.data, (size_t)self.bytes.count, to);
  stk_column_free(&self.bytes);
  pcre2_match_data_free(self.match);
  return status;
}

static stk_status apply_to_run(stk_map_run run) {
  const program *self = run.call->node->state;
  return stk_each_string(run, self->replaces ? STK_STRING : STK_BOOL, apply);
}

static stk_status run_regex(const stk_map_call *call) {
  return stk_map_each_run(call, STK_NO_CONTROLS, apply_to_run);
}

const stk_map_op stk_regex_op = {"regex", 1, 1, prepare, free_program, run_regex, STK_MAP_REPEATS};

#else

static stk_status refuse(stk_map_node *node) {
  (void)node;
  return stk_fail(STK_UNIMPLEMENTED,
                  "this build has no regular expressions: install libpcre2-dev, and build again");
}

const stk_map_op stk_regex_op = {"regex", 1, 1, refuse, NULL, NULL, 0};

#endif
