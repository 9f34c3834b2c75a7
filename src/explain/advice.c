/* Collects findings, and ranks them by cost. */
#include <stdlib.h>

#include "explain/model.h"

static bool same_source(const char *a, const char *b) {
  return a == b || (a && b && strcmp(a, b) == 0);
}

void stk_advise(stk_advice *advice, const stk_pattern *pattern, const stk_node *node,
                const char *subject, double cycles) {
  const char *source = node ? node->location : NULL;
  int at = 0;
  while (at < advice->findings.count && (advice->findings.items[at].pattern != pattern ||
                                         !same_source(advice->findings.items[at].source, source)))
    at++;
  if (at == advice->findings.count)
    STK_PUSH(advice->arena, advice->findings,
             (stk_finding){.pattern = pattern, .source = source, .order = at});
  stk_finding *finding = &advice->findings.items[at];
  finding->count++;
  finding->cycles += cycles;
  if (cycles < finding->most_cycles) return;
  finding->most_cycles = cycles;
  finding->subject = stk_arena_format(advice->arena, "%s", subject);
}

static int by_cost(const void *left, const void *right) {
  const stk_finding *a = left, *b = right;
  return a->cycles == b->cycles ? a->order - b->order : a->cycles > b->cycles ? -1 : 1;
}

void stk_write_advice(stk_advice *advice, stk_sheet *sheet) {
  if (advice->findings.count)
    qsort(advice->findings.items, (size_t)advice->findings.count, sizeof(stk_finding), by_cost);
  stk_sheet_begin(sheet, "advice", "Advice, costliest first", STK_RECORDS);
  for (int i = 0; i < advice->findings.count; i++) {
    const stk_finding *finding = &advice->findings.items[i];
    stk_sheet_row(sheet);
    stk_sheet_text(sheet, "pattern", finding->pattern->name);
    stk_sheet_text(sheet, "source", finding->source);
    stk_sheet_text(sheet, "subject", finding->subject);
    stk_sheet_count(sheet, "occurrences", finding->count);
    stk_sheet_count(sheet, "estimated_cycles", finding->cycles);
    stk_sheet_text(sheet, "problem", finding->pattern->problem);
    stk_sheet_text(sheet, "remedy", finding->pattern->remedy);
  }
}
