/* PJRT has no call for the shardings that a compiler chose. The caller reads them off the optimised
 * program, so we write one that holds nothing else. */
#include <stdlib.h>

#include "pjrt/plugin.h"

/* In HLO's notation: the grid of tiles, and the devices that hold each in turn. */
static void print_sharding(FILE *out, stk_sharding sharding, int devices) {
  int tiles = stk_sharding_parts(sharding), printed = 0;
  if (tiles == 1) {
    fputs("{replicated}", out);
    return;
  }
  for (int i = 0; i < sharding.rank; i++)
    fprintf(out, "%s%d", i ? "," : "{devices=[", stk_split_parts(&sharding.splits[i]));
  if (tiles < devices) fprintf(out, ",%d", devices / tiles);
  for (int tile = 0; tile < tiles; tile++)
    for (int device = 0; device < devices; device++)
      if (stk_shard_of(sharding, device) == tile)
        fprintf(out, "%c%d", printed++ ? ',' : ']', device);
  fputs(tiles < devices ? " last_tile_dim_replicate}" : "}", out);
}

/* Only the ranks matter, for the layouts that the caller also reads here. */
static void print_types(FILE *out, const stk_sharding *shardings, int count, bool named) {
  for (int i = 0; i < count; i++) {
    if (i) fputs(", ", out);
    if (named) fprintf(out, "%%arg%d: ", i);
    fputs("tensor<", out);
    for (int axis = 0; axis < shardings[i].rank; axis++) fputs("1x", out);
    fputs("f32>", out);
  }
}

static void print_module(FILE *out, const stk_partitioning *p, int params, int results) {
  fputs("module attributes {mhlo.spmd_parameters_shardings = [", out);
  for (int i = 0; i < params; i++) {
    fputs(i ? ", \"" : "\"", out);
    print_sharding(out, p->params[i], p->devices);
    fputc('"', out);
  }
  fprintf(out, "], mhlo.spmd_output_sharding = \"%s", results == 1 ? "" : "{");
  if (!results) fputs("{replicated}", out); /* an empty tuple has one too */
  for (int i = 0; i < results; i++) {
    if (i) fputs(", ", out);
    print_sharding(out, p->results[i], p->devices);
  }
  fprintf(out, "%s\"} {\nfunc.func @main(", results == 1 ? "" : "}");
  print_types(out, p->params, params, true);
  fputs(") -> (", out);
  print_types(out, p->results, results, false);
  fputs(") {\n", out);
  for (int i = 0; i < results; i++) {
    fprintf(out, "%%%d = stablehlo.constant dense<0.0> : ", i);
    print_types(out, &p->results[i], 1, false);
    fputc('\n', out);
  }
  fputs("return", out);
  for (int i = 0; i < results; i++) fprintf(out, "%s %%%d", i ? "," : "", i);
  if (results) fputs(" : ", out);
  print_types(out, p->results, results, false);
  fputs("\n}\n}\n", out);
}

stk_status stk_pjrt_describe_shardings(const stk_partitioning *partitioning, const stk_region *main,
                                       pjrt_program *program) {
  char *text = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&text, &size);
  if (!out) return stk_out_of_memory();
  print_module(out, partitioning, main->params.count, main->results.count);
  bool whole = !ferror(out);
  whole &= fclose(out) == 0;
  stk_status status = whole ? STK_OK : stk_out_of_memory();
  if (!status && program->code && program->code_size < size)
    status = stk_fail(STK_INVALID_ARGUMENT, "the program needs %zu bytes", size);
  if (!status && program->code) memcpy((void *)program->code, text, size);
  program->code_size = size;
  program->format = "mlir";
  program->format_size = strlen(program->format);
  free(text);
  return status;
}
