/* Times the engine on the user's files: reading alone, then reading and parsing. */
#include <inttypes.h>

#include "base/util.h"
#include "cli/records/scan.h"
#include "cli/records/schema.h"
#include "platform/pool.h"
#include "stoker/input.h"

enum { BATCH = 1024, PARALLEL_READS = 8, EPOCHS = 3, MOST = 1 << 20 };

typedef struct {
  const cli_args *args;
  stk_path_list files;
  cli_schema schema;
  stk_input_feature *features;
  int feature_count;
  cli_progress bar;
  int64_t records, planned_records; /* of all timed epochs */
} benchmark;

/* Those with one type and one length; the C API parses no others. */
static stk_status choose_features(void *context) {
  static const stk_dtype dtypes[] = {
      [STK_LIST_BYTES] = STK_STRING, [STK_LIST_FLOAT] = STK_F32, [STK_LIST_INT64] = STK_I64};
  benchmark *bench = context;
  cli_schema *schema = &bench->schema;
  bench->features = STK_NEW(&schema->arena, stk_input_feature, schema->features.count);
  for (int i = 0; i < schema->features.count && !schema->of_type[CLI_OTHER]; i++) {
    const cli_feature *feature = &schema->features.items[i];
    const char *key = (const char *)feature->key.data;
    if (feature->field != CLI_FEATURES || !cli_feature_kind(feature) ||
        !cli_feature_is_fixed(feature) || strlen(key) != feature->key.size)
      continue;
    const void *zeroes = STK_NEW(&schema->arena, stk_bytes, feature->most);
    bench->features[bench->feature_count++] =
        (stk_input_feature){key, dtypes[cli_feature_kind(feature)], feature->most, zeroes};
  }
  return STK_OK;
}

static stk_status open_input(const benchmark *bench, bool parses, stk_input **input) {
  const cli_args *args = bench->args;
  int64_t shuffle = cli_number(args, "shuffle", 0);
  STK_TRY(stk_input_open(bench->files.paths.items, bench->files.paths.count,
                         (int)cli_number(args, "parallel-reads", PARALLEL_READS),
                         cli_number(args, "max-record-bytes", 0), input));
  if (shuffle) STK_TRY(stk_input_shuffle(*input, shuffle, 0));
  STK_TRY(stk_input_batch(*input, cli_number(args, "batch", BATCH), false));
  return parses ? stk_input_parse(*input, bench->features, bench->feature_count) : STK_OK;
}

static stk_status run_epoch(benchmark *bench, stk_input *input) {
  for (;;) {
    const stk_input_tensor *batch = NULL;
    STK_TRY(stk_input_next(input, &batch));
    if (!batch) return STK_OK;
    bench->records += batch[0].dims[0];
    cli_progress_show(&bench->bar, (double)bench->records / (double)bench->planned_records,
                      bench->records);
  }
}

/* The mean time of an epoch. */
static stk_status measure(benchmark *bench, bool parses, double *seconds) {
  stk_input *input = NULL;
  int64_t epochs = cli_number(bench->args, "epochs", EPOCHS);
  stk_status status = open_input(bench, parses, &input);
  int64_t start = stk_now_ns();
  for (int64_t i = 0; !status && i < epochs; i++) status = run_epoch(bench, input);
  *seconds = (double)(stk_now_ns() - start + 1) * 1e-9 / (double)epochs;
  stk_input_close(input);
  return status;
}

static void print_rate(const benchmark *bench, const char *name, double seconds) {
  double records = (double)bench->schema.records / seconds,
         bytes = (double)bench->schema.bytes / seconds;
  if (bench->args->json)
    printf(", \"%s\": {\"records_per_s\": %.0f, \"bytes_per_s\": %.0f}", name, records, bytes);
  else
    printf("%-6s%12.0f records/s %10s/s\n", name, records, cli_format_size(bytes).text);
}

static void print_report(const benchmark *bench, double reading, double parsing) {
  const cli_schema *schema = &bench->schema;
  int threads = stk_pool_tiles(stk_shared_pool());
  if (bench->args->json)
    printf("{\"records\": %" PRId64 ", \"bytes\": %" PRId64
           ", \"threads\": %d, \"features\": %d, \"parsed_features\": %d",
           schema->records, schema->bytes, threads, schema->features.count, bench->feature_count);
  else
    printf("%" PRId64 " record%s, %s of data, on %d thread%s; parsing %d of %d features\n",
           schema->records, cli_plural(schema->records),
           cli_format_size((double)schema->bytes).text, threads, cli_plural(threads),
           bench->feature_count, schema->features.count);
  print_rate(bench, "read", reading);
  if (bench->feature_count) print_rate(bench, "parse", parsing);
  if (bench->args->json) puts("}");
}

static stk_status run_benchmark(benchmark *bench) {
  STK_TRY(cli_find_files(bench->args, &bench->files));
  for (int i = 0; i < bench->files.paths.count; i++) {
    const char *path = bench->files.paths.items[i];
    if (stk_file_may_block(path) && !stk_file_is_remote(path))
      return stk_path_blame(stk_fail(STK_INVALID_ARGUMENT, "only a regular file can be timed"),
                            path);
  }
  cli_scan scan = {.args = bench->args, .files = &bench->files, .shows_progress = true};
  STK_TRY(cli_scan_records(&scan, INT64_MAX, cli_schema_add, &bench->schema));
  if (!bench->schema.records) return stk_fail(STK_INVALID_ARGUMENT, "there are no records to time");
  STK_TRY(stk_arena_try(&bench->schema.arena, choose_features, bench));
  bench->planned_records = bench->schema.records * cli_number(bench->args, "epochs", EPOCHS) *
                           (bench->feature_count ? 2 : 1);
  double reading = 0, parsing = 0;
  stk_status status = measure(bench, false, &reading);
  if (!status && bench->feature_count) status = measure(bench, true, &parsing);
  cli_progress_clear(&bench->bar);
  if (!status) print_report(bench, reading, parsing);
  return status;
}

static int run(const cli_args *args) {
  static const char *const counts[] = {"batch", "parallel-reads", "epochs"};
  for (size_t i = 0; i < STK_COUNT_OF(counts); i++)
    if (cli_number(args, counts[i], 1) < 1 || cli_number(args, counts[i], 1) > MOST)
      return cli_misuse(args->command, "--%s must be 1 to %d", counts[i], MOST);
  benchmark bench = {.args = args};
  stk_status status = run_benchmark(&bench);
  stk_arena_free(&bench.schema.arena);
  stk_arena_free(&bench.files.arena);
  return cli_report(status);
}

const cli_command cli_bench_command = {
    .name = "bench",
    .summary = "Time reading and parsing these files",
    .operands = "FILE...",
    .details =
        "A first pass infers the schema and warms the page cache. Epochs of reading and batching\n"
        "follow, then epochs that also parse every feature of fixed length. Rates count the\n"
        "records' bytes after decompression. A FILE may be a URL or a quoted pattern.",
    .options = {{"batch", 'b', CLI_COUNT, "N", "records a batch (default: 1024)"},
                {"shuffle", 0, CLI_COUNT, "N", "records in a shuffle buffer (default: none)"},
                {"parallel-reads", 0, CLI_COUNT, "N", "files read at once (default: 8)"},
                {"epochs", 0, CLI_COUNT, "N", "epochs to time (default: 3)"},
                CLI_RECORD_LIMIT_OPTION},
    .run = run};
