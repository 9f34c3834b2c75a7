/* Lines for the user, where there is no failure to return. Any thread may call. */
#ifndef STK_BASE_LOG_H
#define STK_BASE_LOG_H

/* Writes "stoker: ", the message and a newline to standard error. */
void stk_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

typedef struct {
  char text[1024]; /* a line for each warning; starts empty */
} stk_warnings;

/* As stk_log, unless this thread is collecting. */
void stk_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Diverts this thread's warnings, until a call with NULL. */
void stk_collect_warnings(stk_warnings *into);

#endif
