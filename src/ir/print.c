#include "ir/print.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/minifloat.h"
#include "ir/verify.h"

enum { INDENT = 2, SHOWN_ELEMENTS = 8 };

static const char *comma(int64_t position) { return position ? ", " : ""; }

static double load_float(stk_dtype dtype, uint64_t bits) {
  double wide = 0;
  memcpy(&wide, &bits, sizeof wide);
  switch (dtype) {
    case STK_F16: return stk_f16_to_f32((uint16_t)bits);
    case STK_BF16: return stk_bf16_to_f32((uint16_t)bits);
    case STK_F32: return stk_f32_from_bits((uint32_t)bits);
    default: return stk_is_minifloat(dtype) ? stk_minifloat_value(dtype, (uint8_t)bits) : wide;
  }
}

static void print_real(FILE *out, stk_dtype dtype, const unsigned char *element) {
  uint64_t bits = 0;
  memcpy(&bits, element, stk_dtype_size(dtype));
  int unused = 64 - stk_dtype_bits(dtype);
  switch (stk_dtype_kind_of(dtype)) {
    case STK_KIND_BOOL: fputs(bits ? "true" : "false", out); break;
    case STK_KIND_SIGNED: fprintf(out, "%" PRId64, (int64_t)(bits << unused) >> unused); break;
    case STK_KIND_UNSIGNED: fprintf(out, "%" PRIu64, bits << unused >> unused); break;
    default: fprintf(out, "%.*g", dtype == STK_F64 ? 17 : 9, load_float(dtype, bits));
  }
}

/* A complex number is shown as its two parts. */
static void print_elements(FILE *out, stk_dtype dtype, stk_bytes value) {
  dtype = stk_real_dtype(dtype);
  size_t size = stk_dtype_size(dtype);
  int64_t count = size && dtype != STK_STRING ? (int64_t)(value.size / size) : 0;
  fputc('[', out);
  for (int64_t i = 0; i < count && i < SHOWN_ELEMENTS; i++) {
    fputs(comma(i), out);
    print_real(out, dtype, value.data + (size_t)i * size);
  }
  fputs(count > SHOWN_ELEMENTS ? ", ...]" : "]", out);
}

static void print_quoted(FILE *out, const unsigned char *text, size_t size) {
  fputc('"', out);
  for (size_t i = 0; i < size; i++) {
    if (iscntrl(text[i]) || text[i] == '"' || text[i] == '\\')
      fprintf(out, "\\%02x", text[i]);
    else
      fputc(text[i], out);
  }
  fputc('"', out);
}

static void print_attr(FILE *out, const stk_node *node, const stk_attr *attr) {
  if (!attr->bytes.data && !attr->ints.count) return;
  fprintf(out, " %s=", stk_attr_names[attr->key]);
  if (attr->key == STK_ATTR_VALUE && node->result_count) {
    print_elements(out, node->results[0].shape.dtype, attr->bytes);
  } else if (attr->bytes.data) {
    print_quoted(out, attr->bytes.data, attr->bytes.size);
  } else {
    for (int i = 0; i < attr->ints.count; i++)
      fprintf(out, "%s%" PRId64, i ? "," : "", attr->ints.items[i]);
  }
}

static void print_definition(FILE *out, const stk_value *value) {
  fprintf(out, "%s%%%d: %s", comma(value->index), value->id, stk_shape_format(value->shape).text);
}

static void print_uses(FILE *out, stk_value *const *values, int count) {
  fputc('(', out);
  for (int i = 0; i < count; i++) fprintf(out, "%s%%%d", comma(i), values[i]->id);
  fputc(')', out);
}

static void print_region(FILE *out, const stk_region *region, int depth);

static void print_node(FILE *out, const stk_node *node, int depth) {
  fprintf(out, "%*s", depth * INDENT, "");
  for (int i = 0; i < node->result_count; i++) print_definition(out, &node->results[i]);
  fprintf(out, "%s%s", node->result_count ? " = " : "", stk_ops[node->op].name);
  print_uses(out, node->operands, node->operand_count);
  for (int i = 0; i < node->attrs.count; i++) print_attr(out, node, &node->attrs.items[i]);
  if (node->location) {
    fputs(" at ", out);
    print_quoted(out, (const unsigned char *)node->location, strlen(node->location));
  }
  for (int i = 0; i < node->regions.count && depth < STK_MAX_NESTING; i++)
    print_region(out, node->regions.items[i], depth);
  fputc('\n', out);
}

static void print_region(FILE *out, const stk_region *region, int depth) {
  fputs(" (", out);
  for (int i = 0; i < region->params.count; i++) print_definition(out, region->params.items[i]);
  fputs(") {\n", out);
  for (int i = 0; i < region->nodes.count; i++) print_node(out, region->nodes.items[i], depth + 1);
  fprintf(out, "%*sreturn", (depth + 1) * INDENT, "");
  print_uses(out, region->results.items, region->results.count);
  fprintf(out, "\n%*s}", depth * INDENT, "");
}

void stk_graph_print(const stk_graph *graph, FILE *out) {
  print_quoted(out, (const unsigned char *)graph->name, strlen(graph->name));
  print_region(out, graph->main, 0);
  fputc('\n', out);
  for (int i = 0; graph->result_donors && i < graph->main->results.count; i++)
    if (graph->result_donors[i] >= 0)
      fprintf(out, "result %d replaces parameter %d\n", i, graph->result_donors[i]);
}
