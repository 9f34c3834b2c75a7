/* Named values in sections, which print as text or as JSON. Adding needs stk_arena_try. Keys and
 * texts are borrowed. */
#ifndef STK_EXPLAIN_SHEET_H
#define STK_EXPLAIN_SHEET_H

#include <stdbool.h>
#include <stdio.h>

#include "base/arena.h"

typedef enum {
  STK_ONE_RECORD,  /* a JSON object */
  STK_RECORDS,     /* a JSON array, and in text a paragraph each */
  STK_TABLE,       /* a JSON array, and in text a line each; all have the same keys */
  STK_WHOLE_TABLE, /* the same, and never cut short */
} stk_sheet_form;

typedef struct {
  const char *key, *text, *json; /* without `json`, the text in quotes */
} stk_cell;

typedef STK_LIST(stk_cell) stk_row;

typedef struct {
  const char *key, *title;
  stk_sheet_form form;
  STK_LIST(stk_row) rows;
} stk_sheet_section;

typedef struct {
  stk_arena *arena;
  STK_LIST(stk_sheet_section) sections;
} stk_sheet;

/* A section of one record has its row already. */
void stk_sheet_begin(stk_sheet *sheet, const char *key, const char *title, stk_sheet_form form);
void stk_sheet_row(stk_sheet *sheet);

/* These add to the last row. */
void stk_sheet_text(stk_sheet *sheet, const char *key, const char *text); /* accepts NULL */
void stk_sheet_count(stk_sheet *sheet, const char *key, double count);
void stk_sheet_ratio(stk_sheet *sheet, const char *key, double ratio); /* to two decimals */
void stk_sheet_flag(stk_sheet *sheet, const char *key, bool flag);

/* Shows the first rows of long sections. */
void stk_sheet_print_text(const stk_sheet *sheet, FILE *out);
void stk_sheet_print_json(const stk_sheet *sheet, FILE *out);

/* Such as "1,048,576". */
const char *stk_format_count(stk_arena *arena, double count);

#endif
