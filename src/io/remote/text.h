/* Building URLs and headers, and picking values out of the stores' replies. */
#ifndef STK_IO_REMOTE_TEXT_H
#define STK_IO_REMOTE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

/* A zeroed text is empty. A failed allocation is remembered, for one check after the building. */
typedef struct {
  char *data;
  size_t size, capacity;
  bool failed;
} stk_text;

void stk_text_free(stk_text *text);

static inline const char *stk_text_of(const stk_text *text) { return text->data ? text->data : ""; }
static inline stk_status stk_text_check(const stk_text *text) {
  return text->failed ? stk_out_of_memory() : STK_OK;
}

void stk_text_append(stk_text *text, const void *data, size_t size);
void stk_text_add(stk_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds `lead` as it is, then `value` percent-encoded but for the characters of `keep`. */
void stk_text_add_encoded(stk_text *text, const char *lead, const char *value, const char *keep);

/* Undoes form encoding, in which + is a space. */
void stk_text_decode(stk_text *text);

/* Of up to a megabyte, without its byte-order mark. */
stk_status stk_text_read_file(const char *path, stk_text *out);

/* Replaces `out` with the content of the next <tag> and returns what follows it, or NULL if there
 * is none. Enough for the stores' XML, whose values have no attributes and no children. */
const char *stk_xml_find(const char *xml, const char *tag, stk_text *out);

/* Every function accepts NULL for a value that is absent. */
typedef struct cJSON stk_json;
stk_status stk_json_parse(const stk_text *text, stk_json **out); /* must be an object */
void stk_json_free(stk_json *json);
const stk_json *stk_json_member(const stk_json *object, const char *key);
const stk_json *stk_json_first(const stk_json *array);
const stk_json *stk_json_next(const stk_json *item);
const char *stk_json_string(const stk_json *value); /* "" unless it is one */
double stk_json_number(const stk_json *value);      /* 0 unless it is one */

static inline const char *stk_json_text(const stk_json *object, const char *key) {
  return stk_json_string(stk_json_member(object, key));
}

/* The variable's value, or NULL if it is unset or empty. */
const char *stk_environment(const char *name);

/* The number in a setting, which may be NULL; `fallback` unless it is from 1 to 1000. */
int stk_small_count(const char *setting, int fallback);

static inline const char *stk_either(const char *first, const char *second) {
  return first ? first : second;
}

/* Whether the text is not empty, and only letters, digits and characters of `others`. */
bool stk_is_plain_name(const char *text, const char *others);

#endif
