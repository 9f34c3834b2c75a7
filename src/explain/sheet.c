#include "explain/sheet.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

enum { JSON_FORMAT = 1, SHOWN_RECORDS = 10, SHOWN_LINES = 24, MOST_COLUMNS = 16 };

static stk_sheet_section *last_section(stk_sheet *sheet) {
  return &sheet->sections.items[sheet->sections.count - 1];
}

void stk_sheet_begin(stk_sheet *sheet, const char *key, const char *title, stk_sheet_form form) {
  STK_PUSH(sheet->arena, sheet->sections,
           (stk_sheet_section){.key = key, .title = title, .form = form});
  if (form == STK_ONE_RECORD) stk_sheet_row(sheet);
}

void stk_sheet_row(stk_sheet *sheet) {
  stk_sheet_section *section = last_section(sheet);
  STK_PUSH(sheet->arena, section->rows, (stk_row){0});
}

static void add_cell(stk_sheet *sheet, stk_cell cell) {
  stk_sheet_section *section = last_section(sheet);
  stk_row *row = &section->rows.items[section->rows.count - 1];
  STK_PUSH(sheet->arena, *row, cell);
}

void stk_sheet_text(stk_sheet *sheet, const char *key, const char *text) {
  add_cell(sheet, (stk_cell){key, text ? text : "-", text ? NULL : "null"});
}

const char *stk_format_count(stk_arena *arena, double count) {
  const char *digits = stk_arena_format(arena, "%.0f", count);
  size_t left = strlen(digits);
  char *text = STK_NEW(arena, char, 2 * left + 1);
  for (char *at = text; left; digits++) {
    *at++ = *digits;
    if (--left && left % 3 == 0) *at++ = ',';
  }
  return text;
}

void stk_sheet_count(stk_sheet *sheet, const char *key, double count) {
  add_cell(sheet, (stk_cell){key, stk_format_count(sheet->arena, count),
                             stk_arena_format(sheet->arena, "%.0f", count)});
}

/* In whole numbers, since the host's locale may write a decimal comma. */
void stk_sheet_ratio(stk_sheet *sheet, const char *key, double ratio) {
  long long hundredths = llround(fabs(ratio) * 100);
  const char *text = stk_arena_format(sheet->arena, "%s%lld.%02lld", ratio < 0 ? "-" : "",
                                      hundredths / 100, hundredths % 100);
  add_cell(sheet, (stk_cell){key, text, text});
}

void stk_sheet_flag(stk_sheet *sheet, const char *key, bool flag) {
  add_cell(sheet, (stk_cell){key, flag ? "yes" : "no", flag ? "true" : "false"});
}

static bool is_control(char c) { return (unsigned char)c < ' ' || c == '\x7f'; }

static void print_key(FILE *out, const char *key) {
  for (; *key; key++) fputc(*key == '_' ? ' ' : *key, out);
}

static void print_value(FILE *out, const char *text) {
  for (; *text; text++) fputc(is_control(*text) ? '?' : *text, out);
}

static void print_record(FILE *out, const stk_row *row) {
  int64_t width = 0;
  for (int c = 0; c < row->count; c++) width = stk_max(width, (int64_t)strlen(row->items[c].key));
  for (int c = 0; c < row->count; c++) {
    fputs("  ", out);
    print_key(out, row->items[c].key);
    fprintf(out, "%*s", (int)(width + 2 - (int64_t)strlen(row->items[c].key)), "");
    print_value(out, row->items[c].text);
    fputc('\n', out);
  }
}

static void print_line(FILE *out, const stk_row *row, const int64_t *widths, bool heads) {
  for (int c = 0; c < row->count; c++) {
    const stk_cell *cell = &row->items[c];
    const char *text = heads ? cell->key : cell->text;
    int gap = (int)(widths[c] - (int64_t)strlen(text));
    bool is_number = cell->json && *cell->json >= '0' && *cell->json <= '9';
    fprintf(out, "  %*s", is_number ? gap : 0, "");
    (heads ? print_key : print_value)(out, text);
    if (!is_number && c + 1 < row->count) fprintf(out, "%*s", gap, "");
  }
  fputc('\n', out);
}

static void print_table(FILE *out, const stk_row *rows, int count) {
  int64_t widths[MOST_COLUMNS] = {0};
  for (int r = 0; r < count; r++) {
    for (int c = 0; c < rows[r].count; c++) {
      const stk_cell *cell = &rows[r].items[c];
      widths[c] =
          stk_max(widths[c], stk_max((int64_t)strlen(cell->key), (int64_t)strlen(cell->text)));
    }
  }
  print_line(out, rows, widths, true);
  for (int r = 0; r < count; r++) print_line(out, &rows[r], widths, false);
}

void stk_sheet_print_text(const stk_sheet *sheet, FILE *out) {
  for (int s = 0; s < sheet->sections.count; s++) {
    const stk_sheet_section *section = &sheet->sections.items[s];
    bool is_table = section->form >= STK_TABLE;
    int shown = (int)stk_min(section->rows.count, is_table ? SHOWN_LINES : SHOWN_RECORDS);
    if (section->form == STK_WHOLE_TABLE) shown = section->rows.count;
    fprintf(out, "%s%s\n%s", s ? "\n" : "", section->title, shown ? "" : "  None\n");
    if (is_table && shown) print_table(out, section->rows.items, shown);
    for (int r = 0; !is_table && r < shown; r++) {
      if (r) fputc('\n', out);
      print_record(out, &section->rows.items[r]);
    }
    if (shown < section->rows.count)
      fprintf(out, "  ... and %d more, which the JSON holds\n", section->rows.count - shown);
  }
}

static void print_json_cell(FILE *out, const stk_cell *cell) {
  fprintf(out, "\"%s\": %s", cell->key, cell->json ? cell->json : "");
  if (!cell->json) stk_print_json_text(out, stk_bytes_of(cell->text));
}

void stk_sheet_print_json(const stk_sheet *sheet, FILE *out) {
  fprintf(out, "{\"format\": %d", JSON_FORMAT);
  for (int s = 0; s < sheet->sections.count; s++) {
    const stk_sheet_section *section = &sheet->sections.items[s];
    bool is_array = section->form != STK_ONE_RECORD;
    fprintf(out, ",\n \"%s\": %s", section->key, is_array ? "[" : "");
    for (int r = 0; r < section->rows.count; r++) {
      fprintf(out, "%s%s{", r ? "," : "", is_array ? "\n  " : "");
      for (int c = 0; c < section->rows.items[r].count; c++) {
        if (c) fputs(", ", out);
        print_json_cell(out, &section->rows.items[r].items[c]);
      }
      fputc('}', out);
    }
    if (is_array) fputc(']', out);
  }
  fputs("}\n", out);
}
