#include "io/remote/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/util.h"
#include "io/files.h"
#include "io/records/contents.h"

void stk_text_free(stk_text *text) {
  stk_free(text->data);
  *text = (stk_text){0};
}

static bool make_room(stk_text *text, size_t more) {
  if (!text->failed && text->size + more >= text->capacity) {
    size_t capacity = 2 * (text->size + more) + 64;
    char *data = stk_realloc(text->data, capacity);
    text->failed = !data;
    if (data) *text = (stk_text){data, text->size, capacity, false};
  }
  return !text->failed && text->data;
}

void stk_text_append(stk_text *text, const void *data, size_t size) {
  if (!make_room(text, size)) return;
  memcpy(text->data + text->size, data, size);
  text->data[text->size += size] = 0;
}

void stk_text_add(stk_text *text, const char *format, ...) {
  va_list values;
  va_start(values, format);
  int size = vsnprintf(NULL, 0, format, values);
  va_end(values);
  if (size < 0 || !make_room(text, (size_t)size)) return;
  va_start(values, format);
  text->size += (size_t)vsnprintf(text->data + text->size, (size_t)size + 1, format, values);
  va_end(values);
}

static bool is_alphanumeric(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

bool stk_is_plain_name(const char *text, const char *others) {
  for (const char *at = text; *at; at++)
    if (!is_alphanumeric(*at) && !strchr(others, *at)) return false;
  return *text != 0;
}

void stk_text_add_encoded(stk_text *text, const char *lead, const char *value, const char *keep) {
  stk_text_append(text, lead, strlen(lead));
  for (; *value; value++) {
    if (is_alphanumeric(*value) || strchr("-._~", *value) || strchr(keep, *value))
      stk_text_append(text, value, 1);
    else
      stk_text_add(text, "%%%02X", (unsigned char)*value);
  }
}

void stk_text_decode(stk_text *text) {
  if (!text->data) return;
  char *to = text->data;
  for (const char *at = text->data; *at; at++) {
    *to++ = *at == '+' ? ' ' : *at;
    if (*at != '%' || strspn(at + 1, "0123456789abcdefABCDEF") < 2) continue;
    to[-1] = (char)strtol((char[]){at[1], at[2], 0}, NULL, 16);
    at += 2;
  }
  *to = 0;
  text->size = (size_t)(to - text->data);
}

stk_status stk_text_read_file(const char *path, stk_text *out) {
  enum { LARGEST = 1 << 20 };
  stk_source *file = NULL;
  stk_status status = stk_local_files.open(path, 0, &file);
  for (int64_t got = 1; !status && got;) {
    char part[4096];
    status = file->read(file, part, sizeof part, &got);
    if (!status) stk_text_append(out, part, (size_t)got);
    if (!status && out->size > LARGEST) status = stk_fail(STK_INVALID_ARGUMENT, "is too large");
  }
  if (file) file->close(file);
  STK_TRY(status ? status : stk_text_check(out));
  stk_bytes content = {(const unsigned char *)stk_text_of(out), out->size};
  size_t mark = 0;
  STK_TRY(stk_contents_check_text(content, &mark));
  if (mark) memmove(out->data, out->data + mark, (out->size -= mark) + 1);
  return STK_OK;
}

/* Returns how much of the text the entity takes. Stores write no character beyond ASCII as one. */
static size_t add_entity(stk_text *out, const char *at) {
  static const char *const names[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&apos;"};
  for (size_t i = 0; i < STK_COUNT_OF(names); i++) {
    if (strncmp(at, names[i], strlen(names[i])) != 0) continue;
    stk_text_append(out, &"&<>\"'"[i], 1);
    return strlen(names[i]);
  }
  char *end = NULL;
  long code = at[1] == '#' ? strtol(at + 2 + (at[2] == 'x'), &end, at[2] == 'x' ? 16 : 10) : 0;
  bool known = code > 0 && code < 0x80 && *end == ';';
  stk_text_append(out, &(char){known ? (char)code : '&'}, 1);
  return known ? (size_t)(end + 1 - at) : 1;
}

const char *stk_xml_find(const char *xml, const char *tag, stk_text *out) {
  char opening[64];
  snprintf(opening, sizeof opening, "<%s>", tag);
  out->size = 0;
  stk_text_append(out, "", 0);
  const char *at = strstr(xml, opening);
  if (!at) return NULL;
  for (at += strlen(opening); *at && *at != '<';) {
    size_t plain = strcspn(at, "<&");
    stk_text_append(out, at, plain);
    at += plain ? plain : add_entity(out, at);
  }
  return *at ? at : NULL;
}

const char *stk_environment(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

int stk_small_count(const char *setting, int fallback) {
  long count = setting ? strtol(setting, NULL, 10) : 0;
  return count >= 1 && count <= 1000 ? (int)count : fallback;
}
