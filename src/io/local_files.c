#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/util.h"
#include "io/drafts.h"
#include "io/files.h"

#define PREFIX "file://"

static const char *without_prefix(const char *path) {
  return strncmp(path, PREFIX, strlen(PREFIX)) == 0 ? path + strlen(PREFIX) : path;
}

/* Pipes and terminals wait for their other end. */
static bool may_block(const char *path) {
  struct stat info;
  return stat(without_prefix(path), &info) == 0 && !S_ISREG(info.st_mode);
}

typedef struct {
  stk_source base;
  int fd;
  struct stat seen; /* when it was last looked at */
  int64_t at;
  /* The last bytes that were read, and where they end: */
  unsigned char tail[512];
  int64_t tail_size, tail_end;
} local_source;

static bool still_has_tail(const local_source *file) {
  unsigned char now[sizeof file->tail];
  size_t size = (size_t)file->tail_size;
  return pread(file->fd, now, size, file->tail_end - file->tail_size) == file->tail_size &&
         memcmp(now, file->tail, size) == 0;
}

/* A file that is overwritten in place could seem to end between two records, or to go on with
 * another's. One that is appended to or touched is still the same. */
static stk_status check_unchanged(local_source *file) {
  struct stat now;
  if (!S_ISREG(file->seen.st_mode) || fstat(file->fd, &now) < 0) return STK_OK;
  if (now.st_size < file->seen.st_size)
    return stk_fail(STK_FAILED_PRECONDITION,
                    "the file shrank from %" PRId64 " to %" PRId64 " bytes while it was read",
                    (int64_t)file->seen.st_size, (int64_t)now.st_size);
  bool is_modified = now.st_size != file->seen.st_size ||
                     now.st_mtim.tv_sec != file->seen.st_mtim.tv_sec ||
                     now.st_mtim.tv_nsec != file->seen.st_mtim.tv_nsec;
  if (is_modified && !still_has_tail(file))
    return stk_fail(STK_FAILED_PRECONDITION, "the file was overwritten while it was read");
  file->seen = now;
  return STK_OK;
}

static stk_status read_file(stk_source *source, void *into, int64_t size, int64_t *got) {
  local_source *file = (local_source *)source;
  ssize_t count = 0;
  *got = 0;
  do {
    count = read(file->fd, into, (size_t)size);
  } while (count < 0 && errno == EINTR);
  if (count < 0) return stk_fail_errno(errno, "cannot read");
  if (!count || file->tail_size) STK_TRY(check_unchanged(file));
  if (!count) return STK_OK;
  file->tail_size = stk_min(count, sizeof file->tail);
  file->tail_end = file->at += *got = count;
  memcpy(file->tail, (char *)into + count - file->tail_size, (size_t)file->tail_size);
  return STK_OK;
}

static bool seek_file(stk_source *source, int64_t offset) {
  local_source *file = (local_source *)source;
  if (lseek(file->fd, offset, SEEK_SET) != offset) return false;
  file->at = offset;
  return true;
}

static double progress_of(stk_source *source) {
  const local_source *file = (local_source *)source;
  int64_t at = file->at, size = file->seen.st_size;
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
  *file = (local_source){.base = {.read = read_file,
                                  .close = close_source,
                                  .seek = seek_file,
                                  .progress = progress_of},
                         .fd = open(without_prefix(path), O_RDONLY | O_CLOEXEC)};
  if (file->fd < 0 || fstat(file->fd, &file->seen) < 0 ||
      (offset && !seek_file(&file->base, offset))) {
    stk_status status = stk_fail_errno(errno, "cannot open");
    close_source(&file->base);
    return status;
  }
  posix_fadvise(file->fd, 0, 0, POSIX_FADV_SEQUENTIAL); /* only advice */
  *out = &file->base;
  return STK_OK;
}

typedef struct {
  stk_scattered_file base;
  int fd;
} scattered_file;

static stk_status read_scattered(stk_scattered_file *file, int64_t offset, void *into, int64_t size,
                                 bool waits, bool *is_read) {
  int fd = ((scattered_file *)file)->fd;
  if (!waits) {
    ssize_t got = preadv2(fd, &(struct iovec){into, (size_t)size}, 1, offset, RWF_NOWAIT);
    *is_read = got == size;
    if (!*is_read) posix_fadvise(fd, offset, size, POSIX_FADV_WILLNEED);
    return STK_OK;
  }
  for (int64_t done = 0; done < size;) {
    ssize_t got = pread(fd, (char *)into + done, (size_t)(size - done), offset + done);
    if (got < 0 && errno != EINTR) return stk_fail_errno(errno, "cannot read");
    if (!got) return stk_fail(STK_FAILED_PRECONDITION, "the file shrank while it was read");
    done += stk_max(got, 0);
  }
  *is_read = true;
  return STK_OK;
}

static void close_scattered(stk_scattered_file *file) {
  int fd = ((scattered_file *)file)->fd;
  if (fd >= 0) close(fd);
  stk_free(file);
}

static stk_status open_scattered(const char *path, int64_t size, stk_scattered_file **out) {
  scattered_file *file = stk_malloc(sizeof *file);
  if (!file) return stk_out_of_memory();
  /* A pipe that has taken the file's place must not hold up a tile. */
  *file = (scattered_file){{read_scattered, close_scattered},
                           open(without_prefix(path), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat info;
  stk_status status = STK_OK;
  if (file->fd < 0 || fstat(file->fd, &info) < 0)
    status = stk_fail_errno(errno, "cannot open");
  else if (info.st_size != size)
    status =
        stk_fail(STK_FAILED_PRECONDITION,
                 "the file had %" PRId64 " bytes when the dataset was built, and now has %" PRId64,
                 size, (int64_t)info.st_size);
  if (status) {
    close_scattered(&file->base);
    return status;
  }
  posix_fadvise(file->fd, 0, 0, POSIX_FADV_RANDOM);
  *out = &file->base;
  return STK_OK;
}

static stk_status create_file(const char *path, stk_sink **out) {
  return stk_draft_create(without_prefix(path), out);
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
    bool is_draft = strncmp(basename(path), STK_DRAFT_PREFIX, strlen(STK_DRAFT_PREFIX)) == 0;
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

const stk_file_system stk_local_files = {PREFIX,     may_block,     open_file,     create_file,
                                         glob_files, identify_file, open_scattered};
