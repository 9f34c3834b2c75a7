/* The cost analysis of a program. PJRT's call for a program's text must answer in XLA's own
 * formats, so our text travels as one more property here. */
#include <stdlib.h>

#include "base/memory.h"
#include "ir/cost.h"
#include "ir/print.h"
#include "pjrt/plugin.h"
#include "plan/print.h"

struct pjrt_analysis {
  pjrt_named_value properties[PJRT_ANALYSIS_PROPERTIES];
  char text[];
};

static pjrt_named_value property(const char *name, int type, const void *value, size_t size) {
  return (pjrt_named_value){
      {sizeof(pjrt_named_value), NULL}, name, strlen(name), type, value, size};
}

/* Gives the program's flops. */
static double print(const stk_program *program, FILE *out) {
  stk_graph_print(program->graph, out);
  if (program->plan) stk_print_program(program, out);
  return (double)stk_count_flops(program->graph->main);
}

pjrt_named_value *stk_pjrt_analyse(const stk_program *program, const stk_mesh_program *mesh) {
  char *text = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&text, &size);
  if (!out) return NULL;
  float flops = (float)print(program, out);
  for (int i = 0; mesh && i < stk_mesh_partitioning(mesh)->regions.count; i++)
    flops += (float)print(stk_mesh_region(mesh, i), out);
  bool whole = !ferror(out);
  whole &= fclose(out) == 0;
  struct pjrt_analysis *analysis = whole ? stk_malloc(sizeof *analysis + size) : NULL;
  if (analysis) {
    memcpy(analysis->text, text, size);
    analysis->properties[0] = property("text", PJRT_VALUE_STRING, analysis->text, size);
    analysis->properties[1] = property("flops", PJRT_VALUE_FLOAT, NULL, 1);
    memcpy((void *)&analysis->properties[1].value, &flops, sizeof flops); /* a union in PJRT */
  }
  free(text);
  return analysis ? analysis->properties : NULL;
}
