#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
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
  int64_t first_size;
} local_source;

static int64_t size_of(int fd) {
  struct stat info;
  return fstat(fd, &info) == 0 && S_ISREG(info.st_mode) ? info.st_size : -1;
}

/* A file that is overwritten in place could seem to end, between two records. */
static stk_status check_end(const local_source *file) {
  int64_t size = size_of(file->fd);
  if (size < 0 || size >= file->first_size) return STK_OK;
  return stk_fail(STK_FAILED_PRECONDITION,
                  "the file shrank from %" PRId64 " to %" PRId64 " bytes while it was read",
                  file->first_size, size);
}

static stk_status read_file(stk_source *source, void *into, int64_t size, int64_t *got) {
  const local_source *file = (local_source *)source;
  do {
    *got = read(file->fd, into, (size_t)size);
  } while (*got < 0 && errno == EINTR);
  if (*got < 0) return stk_fail_errno(errno, "cannot read");
  return *got ? STK_OK : check_end(file);
}

static bool seek_file(stk_source *source, int64_t offset) {
  return lseek(((local_source *)source)->fd, offset, SEEK_SET) == offset;
}

static double progress_of(stk_source *source) {
  int fd = ((local_source *)source)->fd;
  int64_t at = lseek(fd, 0, SEEK_CUR), size = size_of(fd);
  return at <= 0 || size < at ? 0 : (double)at / (double)size;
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
                         open(without_prefix(path), O_RDONLY | O_CLOEXEC),
                         0};
  if (file->fd < 0 || (offset && lseek(file->fd, offset, SEEK_SET) < 0)) {
    stk_status status = stk_fail_errno(errno, "cannot open");
    close_source(&file->base);
    return status;
  }
  file->first_size = size_of(file->fd);
  posix_fadvise(file->fd, 0, 0, POSIX_FADV_SEQUENTIAL); /* only advice */
  *out = &file->base;
  return STK_OK;
}

typedef struct {
  stk_sink base;
  int fd;
  char *path;
  char *draft; /* the file's name until it is published, then NULL */
  pid_t maker; /* a forked child leaves the draft alone */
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
  /* A power cut must not lose both the file that is replaced and this one. */
  if (file->draft && access(file->path, F_OK) == 0 && fdatasync(file->fd) < 0 && errno != EINVAL)
    return stk_fail_errno(errno, "cannot write");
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
  if (file->draft && file->maker == getpid()) unlink(file->draft);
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

/* Moves the path to the end of its links, so that the draft replaces the file and they stay. Those
 * in /proc, where /dev/stdout leads, stand for open descriptors and are not followed. */
static stk_status follow_links(local_sink *file) {
  enum { MOST_LINKS = 40 };
  char target[PATH_MAX], folder[PATH_MAX];
  for (int i = 0; i < MOST_LINKS; i++) {
    ssize_t size = readlink(file->path, target, sizeof target);
    if (size <= 0) break;
    int length = (int)(base_name(file->path) - file->path);
    struct statfs system;
    snprintf(folder, sizeof folder, "%.*s.", length, file->path);
    if (statfs(folder, &system) < 0 || system.f_type == PROC_SUPER_MAGIC) break;
    if (*target == '/') length = 0;
    char *next = stk_calloc((size_t)(length + size) + 1, 1);
    if (!next) return stk_out_of_memory();
    memcpy(mempcpy(next, file->path, (size_t)length), target, (size_t)size);
    stk_free(file->path);
    file->path = next;
  }
  return STK_OK;
}

/* A pipe or device is written through, since renaming would replace it. */
static stk_status open_for_writing(local_sink *file) {
  struct stat info;
  STK_TRY(follow_links(file));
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
      {write_file, publish_file, close_sink}, -1, stk_strdup(without_prefix(path)), NULL, getpid()};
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

static _Thread_local int listing_error;

/* As in a shell, a folder that is absent or private has no matches. Any other failure would leave
 * files out unnoticed. */
static int stops_listing(const char *folder, int error) {
  (void)folder;
  listing_error = error;
  return error != ENOENT && error != ENOTDIR && error != EACCES && error != ELOOP;
}

static stk_status glob_files(const char *pattern, stk_path_list *list) {
  glob_t found = {0};
  pattern = without_prefix(pattern);
  int result = glob(pattern, GLOB_NOSORT | GLOB_PERIOD, stops_listing, &found);
  stk_status status = result == GLOB_NOSPACE ? stk_out_of_memory() : STK_OK;
  if (result == GLOB_ABORTED) status = stk_fail_errno(listing_error, "cannot list a folder");
  for (size_t i = 0; !status && !result && i < found.gl_pathc; i++) {
    const char *path = found.gl_pathv[i];
    bool is_draft = strncmp(base_name(path), DRAFT_PREFIX, strlen(DRAFT_PREFIX)) == 0;
    if (!is_draft && dot_components(path) == dot_components(pattern))
      status = stk_path_list_add(list, path);
  }
  globfree(&found);
  return status;
}

static stk_status identify_file(const char *path, stk_file_identity *out) {
  struct stat info;
  if (stat(without_prefix(path), &info) < 0) return stk_fail_errno(errno, "cannot open");
  if (!S_ISREG(info.st_mode)) return STK_OK;
  out->size = info.st_size;
  snprintf(out->version, sizeof out->version, "%lld%09ld", (long long)info.st_mtim.tv_sec,
           info.st_mtim.tv_nsec);
  return STK_OK;
}

const stk_file_system stk_local_files = {PREFIX,      may_block,  open_file,
                                         create_file, glob_files, identify_file};
