/* Prints records as lines of JSON. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/records/scan.h"
#include "cli/records/walk.h"

enum { BRIEF_BYTES = 80 };

static void print_base64(stk_bytes bytes) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  for (size_t at = 0; at < bytes.size; at += 3) {
    unsigned group = 0;
    for (size_t i = 0; i < 3; i++)
      group = group << 8 | (at + i < bytes.size ? bytes.data[at + i] : 0);
    for (size_t i = 0; i < 4; i++)
      putchar(at + i <= bytes.size ? digits[group >> (18 - 6 * i) & 63] : '=');
  }
}

static void print_bytes(stk_bytes bytes, bool brief) {
  if (brief && bytes.size > BRIEF_BYTES) {
    printf("{\"bytes\": %zu}", bytes.size);
  } else if (cli_is_utf8(bytes)) {
    stk_print_json_text(stdout, bytes);
  } else {
    fputs("{\"base64\": \"", stdout);
    print_base64(bytes);
    fputs("\"}", stdout);
  }
}

/* With the fewest digits that give the value back. JSON has no number for the other three. */
static void print_float(float value) {
  if (!isfinite(value)) {
    fputs(isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"", stdout);
    return;
  }
  char text[32];
  for (int digits = 6; digits <= 9; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, value);
    if (strtof(text, NULL) == value) break;
  }
  printf("%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

static stk_status print_feature(stk_bytes feature, bool brief) {
  stk_list_kind kind = STK_LIST_NONE;
  stk_bytes list = {0};
  stk_feature_open(feature, &kind, &list);
  if (!kind) {
    fputs("null", stdout);
    return STK_OK;
  }
  int64_t count = stk_list_decode(kind, list, NULL, 0);
  void *values =
      stk_calloc((size_t)count, kind == STK_LIST_BYTES ? sizeof(stk_bytes) : sizeof(int64_t));
  if (!values) return stk_out_of_memory();
  stk_list_decode(kind, list, values, count);
  putchar('[');
  for (int64_t i = 0; i < count; i++) {
    if (i) fputs(", ", stdout);
    if (kind == STK_LIST_BYTES) print_bytes(((stk_bytes *)values)[i], brief);
    if (kind == STK_LIST_FLOAT) print_float(((float *)values)[i]);
    if (kind == STK_LIST_INT64) printf("%" PRId64, ((int64_t *)values)[i]);
  }
  putchar(']');
  stk_free(values);
  return STK_OK;
}

static stk_status print_steps(stk_bytes list, bool brief) {
  stk_bytes feature;
  const char *separator = "";
  putchar('[');
  for (stk_wire steps = stk_wire_of(list); cli_next_step(&steps, &feature); separator = ", ") {
    fputs(separator, stdout);
    STK_TRY(print_feature(feature, brief));
  }
  putchar(']');
  return STK_OK;
}

static stk_status print_map(stk_bytes record, unsigned field, bool brief) {
  cli_entries entries = cli_entries_of(record, field);
  const char *separator = "";
  putchar('{');
  for (stk_bytes key, value; cli_next_entry(&entries, &key, &value); separator = ", ") {
    fputs(separator, stdout);
    stk_print_json_text(stdout, key);
    fputs(": ", stdout);
    STK_TRY(field == CLI_FEATURES ? print_feature(value, brief) : print_steps(value, brief));
  }
  putchar('}');
  return STK_OK;
}

static stk_status print_record(void *context, stk_bytes record) {
  bool brief = *(bool *)context;
  switch (cli_record_type_of(record)) {
    case CLI_OTHER: print_bytes(record, brief); break;
    case CLI_EXAMPLE: STK_TRY(print_map(record, CLI_FEATURES, brief)); break;
    case CLI_SEQUENCE_EXAMPLE:
      fputs("{\"context\": ", stdout);
      STK_TRY(print_map(record, CLI_FEATURES, brief));
      fputs(", \"feature_lists\": ", stdout);
      STK_TRY(print_map(record, CLI_FEATURE_LISTS, brief));
      putchar('}');
      break;
  }
  putchar('\n');
  return STK_OK;
}

static int run(const cli_args *args) {
  if (cli_text(args, "all") && cli_text(args, "records"))
    return cli_misuse(args->command, "--all and --records exclude each other");
  stk_path_list files = {0};
  bool brief = cli_text(args, "brief");
  int64_t limit = cli_text(args, "all") ? INT64_MAX : cli_number(args, "records", 10);
  stk_status status = cli_find_files(args, &files);
  if (!status)
    status =
        cli_scan_records(&(cli_scan){.args = args, .files = &files}, limit, print_record, &brief);
  stk_arena_free(&files.arena);
  return cli_report(status);
}

const cli_command cli_head_command = {
    .name = "head",
    .summary = "Print the first records, as lines of JSON",
    .operands = "FILE...",
    .details = CLI_FILES_HELP
    "\n\nBytes are a string if they are UTF-8, and otherwise {\"base64\": ...}.\n"
    "The output is JSON with or without --json.",
    .options = {{"records", 'n', CLI_COUNT, "N", "how many, over all files (default: 10)"},
                {"all", 0, CLI_SWITCH, NULL, "print every record"},
                {"brief", 0, CLI_SWITCH, NULL, "give only the size of a value of over 80 bytes"},
                CLI_RECORD_LIMIT_OPTION},
    .run = run};
