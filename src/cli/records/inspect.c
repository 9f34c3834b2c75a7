/* Counts records, infers their schema and writes a parse spec for it. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/util.h"
#include "cli/records/scan.h"
#include "cli/records/schema.h"

static const char *const type_names[] = {"none", "bytes", "float", "int64"};

static const char *type_of(const cli_feature *feature) {
  stk_list_kind kind = cli_feature_kind(feature);
  return !kind && feature->kinds > 1U << STK_LIST_NONE ? "mixed" : type_names[kind];
}

static bool has_sequences(const cli_schema *schema) {
  return schema->of_type[CLI_SEQUENCE_EXAMPLE] > 0;
}

/* ---- The spec. A JSON string is a Python string too. ---- */

static void print_request(FILE *to, const cli_schema *schema, const cli_feature *feature) {
  static const char *const dtypes[] = {"", "tf.string", "tf.float32", "tf.int64"};
  static const char *const zeroes[] = {"", "b\"\"", "0.0", "0"};
  stk_list_kind kind = cli_feature_kind(feature);
  if (!cli_feature_is_fixed(feature)) {
    fprintf(to, "tf.io.VarLenFeature(%s)", dtypes[kind]);
    return;
  }
  bool is_list = feature->field == CLI_FEATURE_LISTS;
  fprintf(to, "tf.io.FixedLen%sFeature([", is_list ? "Sequence" : "");
  if (feature->most > 1) fprintf(to, "%" PRId64, feature->most);
  fprintf(to, "], %s", dtypes[kind]);
  if (cli_feature_is_always_there(schema, feature))
    fputs(")", to);
  else if (is_list)
    fputs(", allow_missing=True)", to);
  else if (feature->most > 1)
    fprintf(to, ", default_value=[%s] * %" PRId64 ")", zeroes[kind], feature->most);
  else
    fprintf(to, ", default_value=%s)", zeroes[kind]);
}

static void print_dict(FILE *to, const cli_schema *schema, const char *name, unsigned field) {
  fprintf(to, "%s = {\n", name);
  for (int i = 0; i < schema->features.count; i++) {
    const cli_feature *feature = &schema->features.items[i];
    if (feature->field != field) continue;
    const char *obstacle = NULL;
    if (!cli_is_utf8(feature->key)) obstacle = "is not UTF-8";
    if (!cli_feature_kind(feature))
      obstacle = feature->kinds > 1U << STK_LIST_NONE ? "has several types" : "never has a value";
    fputs(obstacle ? "    # " : "    ", to);
    stk_print_json_text(to, feature->key);
    if (obstacle) {
      fprintf(to, " %s\n", obstacle);
      continue;
    }
    fputs(": ", to);
    print_request(to, schema, feature);
    fputs(",\n", to);
  }
  fputs("}\n", to);
}

static void print_spec(FILE *to, const cli_schema *schema) {
  print_dict(to, schema, has_sequences(schema) ? "context_features" : "features", CLI_FEATURES);
  if (has_sequences(schema)) print_dict(to, schema, "sequence_features", CLI_FEATURE_LISTS);
}

/* ---- The reports ---- */

static int print_span(int64_t least, int64_t most) {
  return least == most ? printf("%" PRId64, most) : printf("%" PRId64 " to %" PRId64, least, most);
}

static void print_row(const cli_feature *feature) {
  printf("%12" PRId64 "  %-7s", feature->records, type_of(feature));
  int width = 0;
  if (feature->field == CLI_FEATURE_LISTS) {
    width += print_span(feature->least_steps, feature->most_steps);
    width += printf(" steps of ");
  }
  width += print_span(feature->least, feature->most);
  printf("%*s", (int)stk_max(26 - width, 1), "");
  cli_print_text(stdout, feature->key);
  putchar('\n');
}

static void print_report(const cli_schema *schema, int files, bool is_whole) {
  printf("%s%" PRId64 " record%s in %d file%s, %s of data\n", is_whole ? "" : "The first ",
         schema->records, cli_plural(schema->records), files, cli_plural(files),
         cli_format_size((double)schema->bytes).text);
  if (schema->of_type[CLI_OTHER])
    printf("Neither Example nor SequenceExample: %" PRId64 "\n", schema->of_type[CLI_OTHER]);
  if (!schema->features.count) return;
  printf("\n%12s  %-7s%-26s%s\n", "records", "type", "values", "feature");
  for (int i = 0; i < schema->features.count; i++) print_row(&schema->features.items[i]);
  putchar('\n');
  print_spec(stdout, schema);
}

static void print_json_features(const cli_schema *schema, unsigned field) {
  const char *separator = "";
  for (int i = 0; i < schema->features.count; i++) {
    const cli_feature *feature = &schema->features.items[i];
    if (feature->field != field) continue;
    fputs(separator, stdout);
    separator = ", ";
    stk_print_json_text(stdout, feature->key);
    printf(": {\"type\": \"%s\", \"records\": %" PRId64 ", \"min_length\": %" PRId64
           ", \"max_length\": %" PRId64,
           type_of(feature), feature->records, feature->least, feature->most);
    if (field == CLI_FEATURE_LISTS)
      printf(", \"min_steps\": %" PRId64 ", \"max_steps\": %" PRId64, feature->least_steps,
             feature->most_steps);
    putchar('}');
  }
}

static stk_status print_json(const cli_schema *schema, int files, bool is_whole) {
  char *spec = NULL;
  size_t size = 0;
  FILE *memory = open_memstream(&spec, &size);
  if (!memory) return stk_out_of_memory();
  print_spec(memory, schema);
  bool failed = fclose(memory) != 0;
  if (!failed) {
    printf("{\"files\": %d, \"records\": %" PRId64 ", \"bytes\": %" PRId64
           ", \"complete\": %s, \"other_records\": %" PRId64 ", \"features\": {",
           files, schema->records, schema->bytes, is_whole ? "true" : "false",
           schema->of_type[CLI_OTHER]);
    print_json_features(schema, CLI_FEATURES);
    fputs("}, \"feature_lists\": {", stdout);
    print_json_features(schema, CLI_FEATURE_LISTS);
    fputs("}, \"spec\": ", stdout);
    stk_print_json_text(stdout, (stk_bytes){(const unsigned char *)spec, size});
    puts("}");
  }
  free(spec);
  return failed ? stk_out_of_memory() : STK_OK;
}

static int run(const cli_args *args) {
  stk_path_list files = {0};
  cli_schema schema = {0};
  cli_scan scan = {.args = args, .files = &files, .shows_progress = true};
  int64_t limit = cli_number(args, "records", INT64_MAX);
  stk_status status = cli_find_files(args, &files);
  if (!status) status = cli_scan_records(&scan, limit, cli_schema_add, &schema);
  cli_schema_sort(&schema);
  bool is_whole = schema.records < limit;
  if (!status && args->json)
    status = print_json(&schema, scan.opened, is_whole);
  else if (!status)
    print_report(&schema, scan.opened, is_whole);
  stk_arena_free(&schema.arena);
  stk_arena_free(&files.arena);
  return cli_report(status);
}

const cli_command cli_inspect_command = {
    .name = "inspect",
    .summary = "Count records, infer their schema and print a parse spec",
    .operands = "FILE...",
    .details = CLI_FILES_HELP,
    .options = {{"records", 'n', CLI_COUNT, "N", "look only at the first N records"},
                CLI_RECORD_LIMIT_OPTION},
    .run = run};
