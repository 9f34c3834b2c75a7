/* What the fuzz targets share. A target is a folder of inputs/ and a few parsers; an input's first
 * byte is the letter of the parser that gets the rest. */
#ifndef STK_TESTS_FUZZ_H
#define STK_TESTS_FUZZ_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "stoker/dtype.h"

/* target, letter, parser */
#define FUZZ_PARSERS(X)             \
  X("records", 'r', records)        \
  X("records", 'z', compressed)     \
  X("records", 'i', record_index)   \
  X("payloads", 'e', example)       \
  X("payloads", 't', tensor)        \
  X("payloads", 'c', csv)           \
  X("payloads", 'i', image)         \
  X("bytecode", 'c', compile)       \
  X("bytecode", 'x', explain)       \
  X("bytecode", 'm', mesh)          \
  X("text", 'f', flags)             \
  X("text", 'c', command_line)      \
  X("text", 'p', profile)           \
  X("stores", 'r', store_read)      \
  X("stores", 'l', store_list)      \
  X("stores", 'c', credentials)     \
  X("plans", 'p', plan)             \
  X("saved", 's', iterator_state)   \
  X("saved", 'j', states_to_join)   \
  X("saved", 'c', cache)            \
  X("saved", 'x', saved_executable) \
  X("saved", 't', saved_step)       \
  X("saved", 'k', checkpoint)

/* A copy of an input, which a parser may repair in place. It ends where its allocation does. */
typedef struct {
  unsigned char *data;
  size_t size;
} fuzz_input;

#define FUZZ_DECLARE_PARSER(target, letter, parser) void fuzz_##parser(fuzz_input input);
FUZZ_PARSERS(FUZZ_DECLARE_PARSER)

static inline stk_bytes fuzz_bytes(fuzz_input input) { return (stk_bytes){input.data, input.size}; }

static inline stk_bytes fuzz_bytes_of(const char *text) {
  return (stk_bytes){(const unsigned char *)text, strlen(text)};
}

static inline bool fuzz_equal(stk_bytes a, stk_bytes b) {
  return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

/* Takes the first byte off, for a choice of the harness's own. 0 if there is none. */
static inline unsigned fuzz_choice(fuzz_input *input) {
  if (!input->size) return 0;
  input->size--;
  return *input->data++;
}

/* ---- targets.c ---- */

/* Chooses the target, empties the environment and silences stdout and stderr. */
void fuzz_start(const char *target);

int LLVMFuzzerInitialize(int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

_Noreturn void fuzz_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define FUZZ_CHECK(condition) \
  ((condition) ? (void)0 : fuzz_fail("%s:%d: not true: %s", __FILE__, __LINE__, #condition))

#define FUZZ_CHECK_OK(call)                                                               \
  do {                                                                                    \
    stk_status failure = (call);                                                          \
    if (failure) fuzz_fail("%s:%d: %s", __FILE__, __LINE__, stk_status_message(failure)); \
  } while (0)

/* Frees the status, after a check that a failure says something and is not an internal one. */
bool fuzz_accepts(stk_status status);

/* The same, for the call that all the rest depends on. A seed that it refuses is out of date, and
 * would leave the fuzzer little to find. */
bool fuzz_opens(stk_status status);
extern bool fuzz_was_refused;

/* With a NUL after it; free it. */
char *fuzz_text(stk_bytes bytes);

/* ---- inputs.c ---- */

/* Free its data. */
fuzz_input fuzz_read_file(const char *path);

/* inputs/NAME, without its letter. Free its data. */
fuzz_input fuzz_stored(const char *name);

/* Calls `visit` with the path of each file in inputs/TARGET, in order. */
void fuzz_each_stored(const char *target, void (*visit)(const char *path, void *context),
                      void *context);

/* ---- mutations.c ---- */

enum { FUZZ_MOST_GROWTH = 24 };

/* One random edit, which keeps the letter. The input has two bytes or more, and room to grow. */
void fuzz_edit(fuzz_input *input, uint64_t *state);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

/* ---- fake_system.c ---- */

/* An allocation of over 16 MiB is a fault, since inputs are small. Where an input may ask for any
 * size, as a program may, call this: until the input ends, large allocations only fail. */
void fuzz_allow_greed(void);
void fuzz_reset_memory(void);

/* ---- fake_files.c: local files are in memory, and are gone when the input ends ---- */

/* Borrows both. A name may have wildcards, and the latest that matches counts. */
void fuzz_put_file(const char *name, stk_bytes content);

/* The most that a read gives at once; 0 for no limit. */
void fuzz_limit_reads(int64_t bytes);

/* What was published last. */
stk_bytes fuzz_last_written(void);
void fuzz_reset_files(void);

/* ---- fake_transfers.c: requests go nowhere ---- */

/* The replies to the coming requests, with a form feed between them. Each has header lines, an
 * empty line and a body, and loses its connection after that if it ends with '!'. */
void fuzz_script_replies(stk_bytes script);

/* ---- checksums.c: each makes the checksums right, in place ---- */

void fuzz_repair_tfrecords(fuzz_input file);
void fuzz_repair_members(fuzz_input file); /* GZIP or ZLIB */
void fuzz_repair_png(fuzz_input file);
void fuzz_repair_last_crc(fuzz_input file); /* a CRC-32C of all before it */

#endif
