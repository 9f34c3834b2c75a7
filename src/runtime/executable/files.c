/* Executables as bytes, and the files that a compilation leaves: cache entries and dumps. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/util.h"
#include "io/crc32c.h"
#include "ir/custom_call.h"
#include "kernels/kernels.h"
#include "plan/dumps.h"
#include "runtime/executable/parts.h"

static bool is_saved(const stk_config *config, stk_option option) {
  return stk_options[option].traits == STK_SHAPES_PROGRAM && stk_option_is_set(config, option);
}

/* NULL if memory ran out. */
static char *format_options(const stk_config *config) {
  size_t size = 1;
  for (stk_option option = 0; option < STK_OPTION_COUNT; option++)
    size += strlen(stk_options[option].name) + strlen(stk_option_text(config, option)) + 2;
  char *text = stk_calloc(size, 1);
  for (stk_option option = 0; text && option < STK_OPTION_COUNT; option++)
    if (is_saved(config, option))
      snprintf(text + strlen(text), size - strlen(text), "%s=%s\n", stk_options[option].name,
               stk_option_text(config, option));
  return text;
}

stk_status stk_save_program(stk_bytes bytecode, const stk_config *config, const stk_section *extra,
                            int extra_count, stk_bytes *out) {
  *out = (stk_bytes){0};
  char *options = format_options(config);
  stk_section *sections = stk_calloc((size_t)extra_count + 2, sizeof *sections);
  stk_status status = options && sections ? STK_OK : stk_out_of_memory();
  if (!status) {
    sections[0] = (stk_section){STK_SECTION_PROGRAM, bytecode};
    sections[1] = (stk_section){STK_SECTION_OPTIONS, {(unsigned char *)options, strlen(options)}};
    for (int i = 0; i < extra_count; i++) sections[i + 2] = extra[i];
    status = stk_saved_encode(sections, extra_count + 2, out);
  }
  stk_free(sections);
  stk_free(options);
  return status;
}

static stk_status check_storable(const stk_executable *executable) {
  return stk_require_hashable(stk_program_graph(executable->program)->main);
}

stk_status stk_executable_serialize(const stk_executable *executable, const stk_section *extra,
                                    int extra_count, stk_bytes *out) {
  *out = (stk_bytes){0};
  STK_TRY(check_storable(executable));
  return stk_save_program(executable->bytecode, executable->config, extra, extra_count, out);
}

static bool can_run(const char *kernels) {
  for (int i = 0; stk_supported_kernels(i); i++)
    if (strcmp(kernels, stk_supported_kernels(i)->name) == 0) return true;
  return !*kernels;
}

/* A file may shape its program, but not make us write files or take cores. */
static stk_status set_saved_option(stk_config *config, char *line) {
  char *value = strchr(line, '=');
  if (value) *value++ = '\0';
  stk_option option = 0;
  STK_TRY(stk_option_find(line, STK_AS_PATH, &option));
  if (!value || stk_options[option].traits != STK_SHAPES_PROGRAM)
    return stk_fail(STK_INVALID_ARGUMENT, "%s does not belong in a saved executable", line);
  if (option != STK_OPTION_KERNELS || can_run(value))
    return stk_option_set_as(config, option, STK_AS_PATH, value);
  stk_warn("the program was saved for other kernels than this CPU has; going on with its own");
  return STK_OK;
}

stk_status stk_set_saved_options(stk_config *config, stk_bytes file) {
  stk_bytes options;
  stk_status_free(stk_saved_find(file, STK_SECTION_OPTIONS, &options));
  char *text = stk_calloc(options.size + 1, 1), *rest = text;
  if (!text) return stk_out_of_memory();
  if (options.size) memcpy(text, options.data, options.size);
  stk_status status = STK_OK;
  while (rest && !status) {
    char *line = strsep(&rest, "\n");
    if (*line) status = set_saved_option(config, line);
  }
  stk_free(text);
  return stk_annotate(status, "the saved options");
}

stk_status stk_executable_load(stk_device *device, stk_bytes file, stk_executable **out) {
  *out = NULL;
  stk_bytes bytecode;
  stk_config *config = NULL;
  STK_TRY(stk_saved_check(file));
  STK_TRY(stk_saved_find(file, STK_SECTION_PROGRAM, &bytecode));
  STK_TRY(stk_config_copy(stk_applied_config(), &config));
  stk_status status = stk_set_saved_options(config, file);
  if (!status)
    status = stk_executable_compile(device, bytecode, (stk_compile_options){.config = config}, out);
  stk_config_destroy(config);
  return status;
}

/* An executable as it is saved, and the name that its files start with. */
typedef struct {
  const stk_executable *executable;
  stk_bytes file;
  char stem[96];
} entry;

/* FNV-1a, beside the CRC. A hit is confirmed byte for byte, so a collision cannot mislead. */
static void name_entry(entry *e) {
  uint64_t hash = stk_fnv_add_bytes(STK_FNV_START, e->file);
  snprintf(e->stem, sizeof e->stem, "%.64s-%016" PRIx64 "%08" PRIx32,
           stk_program_graph(e->executable->program)->name, hash,
           stk_crc32c(e->executable->bytecode.data, e->executable->bytecode.size));
  for (char *at = e->stem; *at; at++)
    if (!(isascii(*at) && isalnum(*at)) && (*at != '-' || at == e->stem)) *at = '_';
}

static const char *folder_of(const entry *e, stk_option option) {
  return stk_option_text(e->executable->config, option);
}

static stk_status path_of(const entry *e, stk_option folder, const char *suffix,
                          char path[PATH_MAX]) {
  if (snprintf(path, PATH_MAX, "%s/%s.%s", folder_of(e, folder), e->stem, suffix) < PATH_MAX)
    return STK_OK;
  return stk_fail_errno(ENAMETOOLONG, "%s", stk_options[folder].name);
}

/* Processes that race write the same bytes, and each rename is atomic, so they need no lock. */
static stk_status keep(const entry *e, stk_option folder) {
  char path[PATH_MAX];
  if (!*folder_of(e, folder)) return STK_OK;
  STK_TRY(check_storable(e->executable));
  if (!e->executable->bytecode.size) return STK_OK; /* it is stored as part of another */
  STK_TRY(path_of(e, folder, "stoker", path));
  stk_bytes found;
  stk_status status = stk_saved_read(path, &found);
  bool hit = !status && found.size == e->file.size && !memcmp(found.data, e->file.data, found.size);
  if (stk_status_code(status) == STK_DATA_LOSS)
    stk_warn("%s; writing it again", stk_status_message(status));
  stk_status_free(status);
  stk_saved_free(found);
  return hit ? STK_OK : stk_saved_write(path, e->file);
}

/* Training goes on without its cache, unless filling the cache is the whole point. */
static stk_status keep_in_cache(const entry *e) {
  stk_status status = keep(e, STK_OPTION_CACHE_PATH);
  if (!status ||
      stk_option_int(e->executable->config, STK_OPTION_CONNECTION_TYPE) == STK_PRE_COMPILE)
    return status;
  stk_warn("the executable cache is not written: %s", stk_status_message(status));
  stk_status_free(status);
  return STK_OK;
}

static const struct {
  stk_option folder;
  const char *suffix;
  stk_dump_fn *print;
} dumps[] = {
    {STK_OPTION_VERTEX_GRAPH, "dot", stk_dump_vertex_graph},
    {STK_OPTION_TENSOR_MAP, "tensor_map.json", stk_dump_tensor_map},
    {STK_OPTION_INTERVALS, "intervals.csv", stk_dump_intervals},
};

static stk_status write_dump(const entry *e, size_t index) {
  char path[PATH_MAX], *text = NULL;
  size_t size = 0;
  if (!*folder_of(e, dumps[index].folder)) return STK_OK;
  STK_TRY(path_of(e, dumps[index].folder, dumps[index].suffix, path));
  FILE *stream = open_memstream(&text, &size);
  if (!stream) return stk_out_of_memory();
  stk_status status = dumps[index].print(e->executable->program, stream);
  if (fclose(stream) != 0 && !status) status = stk_out_of_memory();
  if (!status) status = stk_saved_write(path, (stk_bytes){(unsigned char *)text, size});
  free(text);
  return status;
}

stk_status stk_executable_store(const stk_executable *executable) {
  entry e = {.executable = executable};
  if (stk_option_on(executable->config, STK_OPTION_SCHEDULE_DOT))
    STK_TRY(stk_dump_schedule(executable->program, stderr));
  bool wanted = *folder_of(&e, STK_OPTION_CACHE_PATH) || *folder_of(&e, STK_OPTION_SAVE_FOLDER);
  for (size_t i = 0; i < STK_COUNT_OF(dumps); i++) wanted |= *folder_of(&e, dumps[i].folder) != 0;
  if (!wanted) return STK_OK;
  STK_TRY(stk_save_program(executable->bytecode, executable->config, NULL, 0, &e.file));
  name_entry(&e);
  stk_status status = keep_in_cache(&e);
  if (!status) status = keep(&e, STK_OPTION_SAVE_FOLDER);
  for (size_t i = 0; !status && i < STK_COUNT_OF(dumps); i++) status = write_dump(&e, i);
  stk_saved_free(e.file);
  return status;
}
