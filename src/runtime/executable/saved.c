#include "runtime/executable/saved.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "base/util.h"
#include "io/crc32c.h"
#include "io/files.h"

#define MAGIC "STKEXEC"
enum { VERSION = 1, MAGIC_SIZE = 7, HEADER_SIZE = 12, SECTION_HEADER_SIZE = 12, CRC_SIZE = 4 };

static void put_number(unsigned char *at, uint64_t number, int size) {
  for (int i = 0; i < size; i++) at[i] = (unsigned char)(number >> 8 * i);
}

static uint64_t number_at(const unsigned char *at, int size) {
  uint64_t number = 0;
  for (int i = 0; i < size; i++) number |= (uint64_t)at[i] << 8 * i;
  return number;
}

static size_t start_of_bytes(size_t section, size_t name_size) {
  return (size_t)stk_round_up((int64_t)(section + SECTION_HEADER_SIZE + name_size), STK_CACHE_LINE);
}

stk_status stk_saved_encode(const stk_section *sections, int count, stk_bytes *out) {
  size_t size = HEADER_SIZE;
  for (int i = 0; i < count; i++)
    size = start_of_bytes(size, strlen(sections[i].name)) + sections[i].bytes.size;
  unsigned char *file = stk_calloc(size + CRC_SIZE, 1);
  *out = (stk_bytes){file, file ? size + CRC_SIZE : 0};
  if (!file) return stk_out_of_memory();
  memcpy(file, MAGIC, sizeof MAGIC);
  file[MAGIC_SIZE] = VERSION;
  put_number(file + MAGIC_SIZE + 1, (uint64_t)count, 4);
  size_t at = HEADER_SIZE;
  for (const stk_section *section = sections; section < sections + count; section++) {
    size_t name_size = strlen(section->name);
    put_number(file + at, name_size, 4);
    put_number(file + at + 4, section->bytes.size, 8);
    memcpy(file + at + SECTION_HEADER_SIZE, section->name, name_size);
    at = start_of_bytes(at, name_size);
    if (section->bytes.size) memcpy(file + at, section->bytes.data, section->bytes.size);
    at += section->bytes.size;
  }
  put_number(file + size, stk_crc32c(file, size), CRC_SIZE);
  return STK_OK;
}

void stk_saved_free(stk_bytes file) { stk_free((void *)file.data); }

/* Reads the section at *at and moves past it, if it lies within the file. */
static bool next_section(stk_bytes file, size_t *at, stk_bytes *name, stk_bytes *bytes) {
  if (*at + SECTION_HEADER_SIZE + CRC_SIZE > file.size) return false;
  size_t end = file.size - CRC_SIZE;
  *name = (stk_bytes){file.data + *at + SECTION_HEADER_SIZE, number_at(file.data + *at, 4)};
  size_t start = start_of_bytes(*at, name->size), size = number_at(file.data + *at + 4, 8);
  if (start > end || size > end - start) return false;
  *bytes = (stk_bytes){file.data + start, size};
  *at = start + size;
  return true;
}

static stk_status check_start(stk_bytes file) {
  if (file.size <= MAGIC_SIZE || memcmp(file.data, MAGIC, MAGIC_SIZE) != 0)
    return stk_fail(STK_DATA_LOSS, "this is not a saved executable");
  if (file.data[MAGIC_SIZE] == VERSION) return STK_OK;
  return stk_fail(STK_UNIMPLEMENTED,
                  "the saved executable has format %d, and this release of Stoker reads format %d",
                  file.data[MAGIC_SIZE], VERSION);
}

stk_status stk_saved_check(stk_bytes file) {
  STK_TRY(check_start(file));
  bool whole = file.size >= HEADER_SIZE + CRC_SIZE;
  size_t at = HEADER_SIZE;
  stk_bytes name, bytes;
  for (uint64_t left = whole ? number_at(file.data + MAGIC_SIZE + 1, 4) : 0; left && whole; left--)
    whole = next_section(file, &at, &name, &bytes);
  if (!whole) return stk_fail(STK_DATA_LOSS, "the saved executable is cut short or damaged");
  if (at + CRC_SIZE != file.size ||
      stk_crc32c(file.data, at) != number_at(file.data + at, CRC_SIZE))
    return stk_fail(STK_DATA_LOSS, "the saved executable is damaged: its checksum is wrong");
  return STK_OK;
}

stk_status stk_saved_find(stk_bytes file, const char *name, stk_bytes *out) {
  stk_bytes found;
  for (size_t at = HEADER_SIZE; next_section(file, &at, &found, out);)
    if (stk_bytes_are(found, name)) return STK_OK;
  *out = (stk_bytes){0};
  return stk_fail(STK_NOT_FOUND, "the saved executable has no section '%s'", name);
}

stk_status stk_saved_read(const char *path, stk_bytes *out) {
  stk_status status = stk_file_read(path, check_start, out);
  if (!status) status = stk_saved_check(*out);
  if (!status) return STK_OK;
  stk_saved_free(*out);
  *out = (stk_bytes){0};
  return stk_path_blame(status, path);
}

/* Creating the file reports whatever goes wrong here. */
static void make_folders(const char *path) {
  char folder[PATH_MAX];
  if (!*path || strstr(path, "://")) return;
  snprintf(folder, sizeof folder, "%s", path);
  for (char *slash = folder; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    mkdir(folder, 0777);
  }
}

stk_status stk_saved_write(const char *path, stk_bytes file) {
  make_folders(path);
  stk_sink *sink = NULL;
  stk_status status = stk_file_create(path, &sink);
  if (!status) {
    status = sink->write(sink, file.data, (int64_t)file.size);
    if (!status) status = sink->publish(sink, true);
    sink->close(sink);
  }
  return status ? stk_path_blame(status, path) : STK_OK;
}
