/* A local file system in memory. An input may name any path, and must not reach the real one. */
#include <fnmatch.h>
#include <stdlib.h>

#include "base/memory.h"
#include "fake.h"
#include "io/files.h"

enum { MOST_FILES = 8 };

static struct {
  const char *name;
  stk_bytes content;
} files[MOST_FILES];
static int file_count;
static int64_t longest_read;
static fuzz_input last_written;

void fuzz_put_file(const char *name, stk_bytes content) {
  FUZZ_CHECK(file_count < MOST_FILES);
  files[file_count].name = name;
  files[file_count++].content = content;
}

void fuzz_limit_reads(int64_t bytes) { longest_read = bytes; }

stk_bytes fuzz_last_written(void) { return fuzz_bytes(last_written); }

void fuzz_reset_files(void) {
  free(last_written.data);
  last_written = (fuzz_input){0};
  file_count = 0;
  longest_read = 0;
}

typedef struct {
  stk_source base;
  stk_bytes content;
  int64_t at;
} memory_source;

static stk_status read_file(stk_source *source, void *into, int64_t size, int64_t *got) {
  memory_source *self = (memory_source *)source;
  if (longest_read) size = stk_min(size, longest_read);
  *got = stk_clamp((int64_t)self->content.size - self->at, 0, size);
  if (*got) memcpy(into, self->content.data + self->at, (size_t)*got);
  self->at += *got;
  return STK_OK;
}

static bool seek_file(stk_source *source, int64_t offset) {
  if (offset >= 0) ((memory_source *)source)->at = offset;
  return offset >= 0;
}

static double progress_of(stk_source *source) {
  (void)source;
  return 0;
}

static void close_source(stk_source *source) { stk_free(source); }

static int index_of(const char *path) {
  int index = file_count - 1;
  while (index >= 0 && fnmatch(files[index].name, path, 0) != 0) index--;
  return index;
}

static stk_status open_file(const char *path, int64_t offset, stk_source **out) {
  int index = index_of(path);
  if (index < 0 || offset < 0) return stk_fail(STK_NOT_FOUND, "cannot open");
  memory_source *self = stk_malloc(sizeof *self);
  if (!self) return stk_out_of_memory();
  *self = (memory_source){
      {.read = read_file, .close = close_source, .seek = seek_file, .progress = progress_of},
      files[index].content,
      offset};
  *out = &self->base;
  return STK_OK;
}

typedef struct {
  stk_sink base;
  fuzz_input content;
} memory_sink;

static stk_status write_file(stk_sink *sink, const void *data, int64_t size) {
  fuzz_input *content = &((memory_sink *)sink)->content;
  unsigned char *longer = stk_realloc(content->data, content->size + (size_t)size);
  if (!longer) return stk_out_of_memory();
  if (size) memcpy(longer + content->size, data, (size_t)size);
  *content = (fuzz_input){longer, content->size + (size_t)size};
  return STK_OK;
}

static stk_status publish_file(stk_sink *sink, bool last) {
  (void)last;
  stk_bytes content = fuzz_bytes(((memory_sink *)sink)->content);
  free(last_written.data);
  last_written = (fuzz_input){(unsigned char *)fuzz_text(content), content.size};
  return STK_OK;
}

static void close_sink(stk_sink *sink) {
  stk_free(((memory_sink *)sink)->content.data);
  stk_free(sink);
}

static stk_status create_file(const char *path, stk_sink **out) {
  (void)path;
  memory_sink *self = stk_calloc(1, sizeof *self);
  if (!self) return stk_out_of_memory();
  self->base = (stk_sink){.write = write_file, .publish = publish_file, .close = close_sink};
  *out = &self->base;
  return STK_OK;
}

static stk_status glob_files(const char *pattern, stk_path_list *list) {
  return stk_path_list_add(list, pattern);
}

static stk_status identify_file(const char *path, stk_file_identity *out) {
  int index = index_of(path);
  if (index < 0) return stk_fail(STK_NOT_FOUND, "cannot open");
  out->size = (int64_t)files[index].content.size;
  out->version[0] = '1';
  return STK_OK;
}

FAKE(file_may_block);
bool fake_file_may_block(const char *path) {
  (void)path;
  return false;
}

FAKE(local_files);
const stk_file_system fake_local_files = {.prefix = "file://",
                                          .may_block = fake_file_may_block,
                                          .open = open_file,
                                          .create = create_file,
                                          .glob = glob_files,
                                          .identify = identify_file};
