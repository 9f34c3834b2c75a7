/* The cost analysis of a program. PJRT's call for a program's text must answer in XLA's own
 * formats, so our text travels as one more property here. */
#include <stdlib.h>

#include "base/memory.h"
#include "compiler/passes.h"
#include "ir/cost.h"
#include "ir/print.h"
#include "pjrt/plugin.h"

struct pjrt_analysis {
  pjrt_named_value properties[PJRT_ANALYSIS_PROPERTIES];
  char text[];
};

static pjrt_named_value property(const char *name, int type, const void *value, size_t size) {
  return (pjrt_named_value){
      {sizeof(pjrt_named_value), NULL}, name, strlen(name), type, value, size};
}

pjrt_named_value *stk_pjrt_analyse(const stk_program *program) {
  char *text = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&text, &size);
  if (!out) return NULL;
  stk_graph_print(program->graph, out);
  if (program->plan) stk_print_program(program, out);
  bool whole = !ferror(out);
  whole &= fclose(out) == 0;
  struct pjrt_analysis *analysis = whole ? stk_malloc(sizeof *analysis + size) : NULL;
  if (analysis) {
    memcpy(analysis->text, text, size);
    analysis->properties[0] = property("text", PJRT_VALUE_STRING, analysis->text, size);
    analysis->properties[1] = property("flops", PJRT_VALUE_FLOAT, NULL, 1);
    float flops = (float)stk_count_flops(program->graph->main);
    memcpy((void *)&analysis->properties[1].value, &flops, sizeof flops); /* a union in PJRT */
  }
  free(text);
  return analysis ? analysis->properties : NULL;
}
