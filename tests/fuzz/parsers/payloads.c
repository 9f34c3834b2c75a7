/* What records hold. Each kind has a stored plan, a zip of maps, whose functions all get it. */
#include <stdlib.h>

#include "cli/cli.h"
#include "io/records/example.h"
#include "pipelines.h"

static void apply_functions(stk_dataset **zip, const char *plan, fuzz_input input) {
  if (!*zip) *zip = fuzz_stored_plan(plan);
  stk_block *block = NULL;
  void *value = NULL;
  FUZZ_CHECK_OK(stk_block_create(1, 1, &block));
  FUZZ_CHECK_OK(stk_column_extend(block->columns, (stk_shape){.dtype = STK_STRING}, 1, &value));
  *(stk_bytes *)value = fuzz_bytes(input);
  FUZZ_CHECK_OK(stk_block_seal(&block, 1, STK_OK));
  for (int i = 0; i < (*zip)->input_count; i++) {
    stk_block *result = NULL;
    if (fuzz_accepts(stk_map_fn_run((*zip)->inputs[i]->function, block, 0, 1, (stk_map_place){0},
                                    &result, &(stk_culprit){0})))
      fuzz_touch(result, 0);
    stk_release(result);
  }
  stk_release(block);
}

/* Where a short way takes a feature, the long way must give the same. */
static void compare_ways(stk_bytes feature) {
  stk_list_kind kind = STK_LIST_NONE;
  stk_bytes list = {0}, floats = {0};
  bool opens = stk_feature_open(feature, &kind, &list);
  for (stk_list_kind wanted = STK_LIST_BYTES; wanted <= STK_LIST_INT64; wanted++) {
    stk_bytes quick = {0}, slow = {0};
    if (!stk_feature_scalar(feature, wanted, &quick)) continue;
    FUZZ_CHECK(opens && kind == wanted && stk_list_decode(kind, list, &slow, 1) == 1);
    FUZZ_CHECK(quick.data == slow.data && quick.size == slow.size);
  }
  if (stk_feature_floats(feature, &floats))
    FUZZ_CHECK(opens && kind == STK_LIST_FLOAT &&
               stk_list_decode(kind, list, NULL, 0) == (int64_t)(floats.size / sizeof(float)));
}

static void compare_ways_in(stk_bytes example) {
  stk_bytes names[] = {fuzz_bytes_of("i"), fuzz_bytes_of("f"), fuzz_bytes_of("b")};
  stk_bytes features[STK_COUNT_OF(names)];
  stk_feature_keys *keys = NULL;
  FUZZ_CHECK_OK(stk_feature_keys_create(names, STK_COUNT_OF(names), &keys));
  if (stk_example_locate(keys, example, 1, features))
    for (size_t i = 0; i < STK_COUNT_OF(names); i++) compare_ways(features[i]);
  stk_free(keys);
}

static void run_command(const cli_command *command, char **words) {
  cli_args args;
  FUZZ_CHECK(cli_parse(command, words, &args, &(int){0}));
  FUZZ_CHECK(command->run(&args) == CLI_SUCCESS);
}

/* The command walks Examples with code of its own. */
static void show(fuzz_input record) {
  fuzz_input file = {calloc(record.size + STK_RECORD_FRAMING, 1), record.size + STK_RECORD_FRAMING};
  FUZZ_CHECK(file.data);
  memcpy(file.data, &(uint64_t){record.size}, sizeof(uint64_t));
  memcpy(file.data + STK_RECORD_HEADER, record.data, record.size);
  fuzz_repair_tfrecords(file);
  fuzz_put_file("file", fuzz_bytes(file));
  run_command(&cli_head_command, (char *[]){"file", NULL});
  run_command(&cli_inspect_command, (char *[]){"file", record.size % 2 ? "--json" : NULL, NULL});
  free(file.data);
}

void fuzz_example(fuzz_input input) {
  static stk_dataset *parsers;
  compare_ways_in(fuzz_bytes(input));
  apply_functions(&parsers, "example-parsers", input);
  show(input);
}

void fuzz_csv(fuzz_input input) {
  static stk_dataset *parsers;
  apply_functions(&parsers, "text-parsers", input);
}

/* One value may stand for a whole tensor, up to a limit of the parser's. */
void fuzz_tensor(fuzz_input input) {
  static stk_dataset *parsers;
  fuzz_allow_greed();
  apply_functions(&parsers, "tensor-parsers", input);
}

/* A header may claim up to STK_MOST_IMAGE_BYTES. */
void fuzz_image(fuzz_input input) {
  static stk_dataset *parsers;
  fuzz_allow_greed();
  fuzz_repair_png(input);
  apply_functions(&parsers, "image-parsers", input);
}
