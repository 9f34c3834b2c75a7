#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local stk_warnings *collected;

static void write_line(stk_warnings *into, const char *format, va_list args) {
  char line[sizeof into->text / 2];
  vsnprintf(line, sizeof line, format, args);
  if (into)
    snprintf(into->text + strlen(into->text), sizeof into->text - strlen(into->text), "%s\n", line);
  else
    fprintf(stderr, "stoker: %s\n", line);
}

void stk_log(const char *format, ...) {
  va_list args;
  va_start(args, format);
  write_line(NULL, format, args);
  va_end(args);
}

void stk_warn(const char *format, ...) {
  va_list args;
  va_start(args, format);
  write_line(collected, format, args);
  va_end(args);
}

void stk_collect_warnings(stk_warnings *into) { collected = into; }
