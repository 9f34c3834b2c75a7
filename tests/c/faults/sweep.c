#include "faults/sweep.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/crc32c.h"
#include "io/records/example_writer.h"
#include "stoker/config.h"

static char folder[] = "/tmp/stoker faults é-XXXXXX";

static void write_records(const char *path, int first, bool packed) {
  enum { ROWS = 12, WIDTH = 4 };
  float x[ROWS * WIDTH];
  int64_t y[ROWS];
  for (int i = 0; i < ROWS * WIDTH; i++) x[i] = (float)((first + i) % 7) / 7;
  for (int i = 0; i < ROWS; i++) y[i] = first + i;
  stk_example_column columns[] = {{{(const unsigned char *)"x", 1}, STK_F32, WIDTH, x},
                                  {{(const unsigned char *)"y", 1}, STK_I64, 1, y}};
  stk_record_writer *writer = NULL;
  assert_ok(stk_record_writer_create(path, &writer));
  if (packed)
    assert_ok(stk_record_writer_compress(writer, &(stk_deflate_options){STK_GZIP, 1, 15, 8, 0}));
  assert_ok(stk_write_examples(writer, columns, 2, ROWS));
  assert_ok(stk_record_writer_publish(writer, true));
  stk_record_writer_destroy(writer);
}

int enter_folder(void **state __attribute__((unused))) {
  if (!mkdtemp(folder) || chdir(folder) != 0) return -1;
  write_records("plain", 0, false);
  write_records("packed", 100, true);
  FILE *lines = fopen("lines", "we");
  if (!lines) return -1;
  fputs("1,a b\n2,c a\n3,def\n", lines);
  return fclose(lines);
}

int remove_files(const char *pattern) {
  glob_t found = {0};
  int count = glob(pattern, 0, NULL, &found) == 0 ? (int)found.gl_pathc : 0;
  for (int i = 0; i < count; i++) assert_int_equal(remove(found.gl_pathv[i]), 0);
  globfree(&found);
  return count;
}

int leave_folder(void **state __attribute__((unused))) {
  remove_files("*/*");
  remove_files("*");
  return rmdir(folder);
}

stk_bytes read_sample(const char *name) {
  static unsigned char bytes[1 << 15];
  char path[sizeof STK_TESTS_DIR + 64];
  snprintf(path, sizeof path, "%s/faults/samples/%s", STK_TESTS_DIR, name);
  FILE *file = fopen(path, "rbe");
  size_t size = file ? fread(bytes, 1, sizeof bytes, file) : 0;
  if (file) fclose(file);
  assert_in_range(size, 1, sizeof bytes - 1);
  return (stk_bytes){bytes, size};
}

void fold_bytes(uint32_t *digest, const void *data, size_t size) {
  *digest = *digest * 1000003 + (size ? stk_crc32c(data, size) : 1);
}

void apply_flags(const char *flags) {
  stk_config *config = NULL;
  assert_ok(stk_config_create(&config));
  assert_ok(stk_config_set_flags(config, flags));
  assert_ok(stk_configure(config));
  stk_config_destroy(config);
}

static int open_descriptors(void) {
  int count = 0;
  for (int fd = 0; fd < 64; fd++) count += lseek(fd, 0, SEEK_CUR) >= 0;
  return count;
}

/* A job that blocks has its own thread, which may outlive its iterator for a moment. */
static void expect_descriptors(int count) {
  for (int naps = 0; open_descriptors() > count && naps < 60000; naps++) usleep(1000);
  assert_int_equal(open_descriptors(), count);
}

static bool tells_of(stk_status status, fault_kind kind) {
  static const char *const causes[][3] = {
      [NO_MEMORY] = {"out of memory"},
      [NO_THREAD] = {"thread"},
      [BROKEN_DISK] = {"Too many open files", "Input/output error", "No space left"},
      [SHORT_COUNTS] = {NULL}};
  stk_code code = stk_status_code(status);
  if (code != STK_RESOURCE_EXHAUSTED && code != STK_UNAVAILABLE) return false;
  for (int i = 0; i < 3 && causes[kind][i]; i++)
    if (strstr(stk_status_message(status), causes[kind][i])) return true;
  return false;
}

static bool try_fault(const workload *work, fault_kind kind, int count, bool lasting,
                      uint32_t sound) {
  uint32_t digest = 0;
  inject_fault(kind, count, lasting);
  stk_status status = work->run(work->context, &digest);
  bool struck = end_fault();
  if (status ? !struck || !tells_of(status, kind) : digest != sound)
    fail_msg("%s, fault %d in call %d%s: %s (code %d)", work->name, kind, count,
             lasting ? " and on" : "", status ? stk_status_message(status) : "a wrong result",
             stk_status_code(status));
  stk_status_free(status);
  return struck;
}

/* Most of what a lasting fault meets, a single one has met too. */
static int stride_of(fault_kind kind, bool lasting) {
  return kind == NO_MEMORY && lasting && !getenv("ALL_FAULTS") ? 13 : 1;
}

int sweep(const workload *work, fault_kind kind) {
  int descriptors = open_descriptors(), faults = 0;
  uint32_t sound = 0;
  assert_ok(work->run(work->context, &sound));
  if (work->review) work->review(work->context, sound);
  for (int lasting = kind == SHORT_COUNTS; lasting < 2; lasting++)
    for (int count = 0, struck = true; struck;
         count += stride_of(kind, lasting), faults += struck) {
      struck = try_fault(work, kind, count, lasting, sound);
      if (work->review) work->review(work->context, sound);
      expect_descriptors(descriptors);
      assert_int_equal(remove_files(".stoker-draft-*"), 0);
    }
  print_message("%s: %d faults\n", work->name, faults);
  return faults;
}
