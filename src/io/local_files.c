#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/util.h"
#include "io/files.h"

#define PREFIX "file://"
#define DRAFT_PREFIX ".stoker-draft-"

static const char *without_prefix(const char *path) {
  return strncmp(path, PREFIX, strlen(PREFIX)) == 0 ? path + strlen(PREFIX) : path;
}

static const char *base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

/* Pipes and terminals wait for their other end. */
static bool may_block(const char *path) {
  struct stat info;
  return stat(without_prefix(path), &info) == 0 && !S_ISREG(info.st_mode);
}

typedef struct {
  stk_source base;
  int fd;
} local_source;

static stk_status read_file(stk_source *source, void *into, int64_t size, int64_t *got) {
  do {
    *got = read(((local_source *)source)->fd, into, (size_t)size);
  } while (*got < 0 && errno == EINTR);
  return *got < 0 ? stk_fail_errno(errno, "cannot read") : STK_OK;
}

static bool seek_file(stk_source *source, int64_t offset) {
  return lseek(((local_source *)source)->fd, offset, SEEK_SET) == offset;
}

static double progress_of(stk_source *source) {
  struct stat info;
  int fd = ((local_source *)source)->fd;
  off_t at = lseek(fd, 0, SEEK_CUR);
  if (at <= 0 || fstat(fd, &info) < 0 || info.st_size < at) return 0;
  return (double)at / (double)info.st_size;
}

static void close_source(stk_source *source) {
  int fd = ((local_source *)source)->fd;
  if (fd >= 0) close(fd);
  stk_free(source);
}

static stk_status open_file(const char *path, int64_t offset, stk_source **out) {
  local_source *file = stk_malloc(sizeof *file);
  if (!file) return stk_out_of_memory();
  *file = (local_source){{read_file, close_source, seek_file, progress_of},
                         open(without_prefix(path), O_RDONLY | O_CLOEXEC)};
  if (file->fd < 0 || (offset && lseek(file->fd, offset, SEEK_SET) < 0)) {
    stk_status status = stk_fail_errno(errno, "cannot open");
    close_source(&file->base);
    return status;
  }
  posix_fadvise(file->fd, 0, 0, POSIX_FADV_SEQUENTIAL); /* only advice */
  *out = &file->base;
  return STK_OK;
}

typedef struct {
  stk_sink base;
  int fd;
  char *path;
  char *draft; /* the file's name until it is published, then NULL */
} local_sink;

stk_status stk_write_fully(int fd, const void *data, int64_t size) {
  for (const char *at = data; size > 0;) {
    ssize_t written = write(fd, at, (size_t)size);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return stk_fail_errno(errno, "cannot write");
    at += written;
    size -= written;
  }
  return STK_OK;
}

static stk_status write_file(stk_sink *sink, const void *data, int64_t size) {
  return stk_write_fully(((local_sink *)sink)->fd, data, size);
}

static stk_status publish_file(stk_sink *sink, bool last) {
  local_sink *file = (local_sink *)sink;
  if (last) {
    int fd = file->fd;
    file->fd = -1;
    if (close(fd) < 0) return stk_fail_errno(errno, "cannot write");
  }
  if (file->draft && rename(file->draft, file->path) < 0)
    return stk_fail_errno(errno, "cannot give the file its name");
  stk_free(file->draft);
  file->draft = NULL;
  return STK_OK;
}

static void close_sink(stk_sink *sink) {
  local_sink *file = (local_sink *)sink;
  if (file->fd >= 0) close(file->fd);
  if (file->draft) unlink(file->draft);
  stk_free(file->draft);
  stk_free(file->path);
  stk_free(file);
}

static stk_status open_draft(local_sink *file) {
  enum { ROOM_FOR_NAME = 64 };
  int folder = (int)(base_name(file->path) - file->path);
  size_t size = (size_t)folder + ROOM_FOR_NAME;
  char *draft = stk_malloc(size);
  if (!draft) return stk_out_of_memory();
  do {
    snprintf(draft, size, "%.*s" DRAFT_PREFIX "%d-%" PRIx64, folder, file->path, (int)getpid(),
             stk_now_ns());
    file->fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (file->fd < 0 && errno == EEXIST);
  if (file->fd >= 0) {
    file->draft = draft;
    return STK_OK;
  }
  stk_status status = stk_fail_errno(errno, "cannot create");
  stk_free(draft);
  return status;
}

/* A link, pipe or device is written through, since renaming would replace it. */
static stk_status open_for_writing(local_sink *file) {
  struct stat info;
  bool exists = lstat(file->path, &info) == 0;
  if (exists && !S_ISREG(info.st_mode)) {
    file->fd = open(file->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return file->fd < 0 ? stk_fail_errno(errno, "cannot create") : STK_OK;
  }
  STK_TRY(open_draft(file));
  if (exists && fchmod(file->fd, info.st_mode & 0777) < 0)
    return stk_fail_errno(errno, "cannot keep the file's permissions");
  return STK_OK;
}

static stk_status create_file(const char *path, stk_sink **out) {
  local_sink *file = stk_malloc(sizeof *file);
  if (!file) return stk_out_of_memory();
  *file = (local_sink){
      {write_file, publish_file, close_sink}, -1, stk_strdup(without_prefix(path)), NULL};
  stk_status status = file->path ? open_for_writing(file) : stk_out_of_memory();
  if (status)
    close_sink(&file->base);
  else
    *out = &file->base;
  return status;
}

/* A wildcard must match names that start with a dot, but never "." or "..". */
static int dot_components(const char *path) {
  int count = 0;
  while (*path) {
    size_t length = strcspn(path, "/");
    count += length && length <= 2 && strspn(path, ".") == length;
    path += length + (path[length] == '/');
  }
  return count;
}

static stk_status glob_files(const char *pattern, stk_path_list *list) {
  glob_t found = {0};
  pattern = without_prefix(pattern);
  int result = glob(pattern, GLOB_NOSORT | GLOB_PERIOD, NULL, &found);
  stk_status status = result == GLOB_NOSPACE ? stk_out_of_memory() : STK_OK;
  for (size_t i = 0; !status && !result && i < found.gl_pathc; i++) {
    const char *path = found.gl_pathv[i];
    bool is_draft = strncmp(base_name(path), DRAFT_PREFIX, strlen(DRAFT_PREFIX)) == 0;
    if (!is_draft && dot_components(path) == dot_components(pattern))
      status = stk_path_list_add(list, path);
  }
  globfree(&found);
  return status;
}

const stk_file_system stk_local_files = {PREFIX, may_block, open_file, create_file, glob_files};
