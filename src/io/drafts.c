#include "io/drafts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/util.h"
#include "io/files.h"

typedef struct {
  stk_sink base;
  int fd;
  char *path;
  char *draft;    /* the file's name until it is published, then NULL */
  char *replaced; /* a name of the older file, while it may be put back */
  bool is_direct, is_sealed;
  pid_t maker; /* a forked child leaves those names alone */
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

static int folder_size(const local_sink *file) { return (int)(basename(file->path) - file->path); }

/* A new name beside the file, or NULL. */
static char *name_beside(const local_sink *file) {
  enum { ROOM_FOR_NAME = 80 };
  static atomic_uint count;
  size_t size = (size_t)folder_size(file) + ROOM_FOR_NAME;
  char *name = stk_malloc(size);
  if (name)
    snprintf(name, size, "%.*s" STK_DRAFT_PREFIX "%d-%x-%" PRIx64, folder_size(file), file->path,
             (int)getpid(), count++, stk_now_ns());
  return name;
}

static void forget(char **name) {
  stk_free(*name);
  *name = NULL;
}

/* Pipes, devices and some file systems have nothing to sync. */
static stk_status sync_to_disk(int fd) {
  if (fsync(fd) == 0 || errno == EINVAL || errno == ENOTSUP || errno == ENOSYS) return STK_OK;
  return stk_fail_errno(errno, "cannot write");
}

/* A name survives a power cut only with its folder. One that we may not read cannot be synced. */
static stk_status sync_folder(const local_sink *file) {
  char folder[PATH_MAX];
  snprintf(folder, sizeof folder, "%.*s.", folder_size(file), file->path);
  int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0) return errno == EACCES ? STK_OK : stk_fail_errno(errno, "cannot open its folder");
  stk_status status = sync_to_disk(fd);
  close(fd);
  return status;
}

static stk_status end_writing(local_sink *file) {
  if (file->fd < 0) return STK_OK;
  STK_TRY(sync_to_disk(file->fd));
  int fd = file->fd;
  file->fd = -1;
  return close(fd) < 0 ? stk_fail_errno(errno, "cannot write") : STK_OK;
}

static stk_status seal_file(stk_sink *sink) {
  ((local_sink *)sink)->is_sealed = true;
  return end_writing((local_sink *)sink);
}

/* Where there are no hard links, the name is vacant for a moment. */
static stk_status keep_replaced(local_sink *file) {
  struct stat info;
  if (lstat(file->path, &info) < 0 || S_ISDIR(info.st_mode)) return STK_OK;
  /* A power cut must not lose both the file that is replaced and this one. */
  if (file->fd >= 0) STK_TRY(sync_to_disk(file->fd));
  if (!(file->replaced = name_beside(file))) return stk_out_of_memory();
  if (link(file->path, file->replaced) == 0 || rename(file->path, file->replaced) == 0)
    return STK_OK;
  stk_status status = stk_fail_errno(errno, "cannot replace the file");
  forget(&file->replaced);
  return status;
}

static stk_status publish_file(stk_sink *sink, bool last) {
  local_sink *file = (local_sink *)sink;
  if (last) STK_TRY(end_writing(file));
  if (file->draft && !last) STK_TRY(keep_replaced(file));
  if (file->draft && rename(file->draft, file->path) < 0)
    return stk_fail_errno(errno, "cannot give the file its name");
  forget(&file->draft);
  return last && !file->is_direct ? sync_folder(file) : STK_OK;
}

static stk_status retract_file(stk_sink *sink) {
  local_sink *file = (local_sink *)sink;
  stk_status status = STK_OK;
  if (file->replaced && rename(file->replaced, file->path) < 0) {
    status = stk_fail_errno(errno, "the older file is now %s", file->replaced);
    forget(&file->replaced);
  } else if (!file->replaced && file->is_sealed && !file->draft && !file->is_direct &&
             unlink(file->path) < 0) {
    status = stk_fail_errno(errno, "cannot remove it");
  }
  return status;
}

static void close_sink(stk_sink *sink) {
  local_sink *file = (local_sink *)sink;
  if (file->fd >= 0) close(file->fd);
  if (file->draft && file->maker == getpid()) unlink(file->draft);
  if (file->replaced && file->maker == getpid()) unlink(file->replaced);
  stk_free(file->replaced);
  stk_free(file->draft);
  stk_free(file->path);
  stk_free(file);
}

static stk_status open_draft(local_sink *file) {
  if (!(file->draft = name_beside(file))) return stk_out_of_memory();
  file->fd = open(file->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file->fd >= 0) return STK_OK;
  stk_status status = stk_fail_errno(errno, "cannot create");
  forget(&file->draft);
  return status;
}

/* The program may change its working folder before the file is published. */
static stk_status make_absolute(local_sink *file) {
  char here[PATH_MAX];
  if (*file->path == '/' || !*file->path || !getcwd(here, sizeof here)) return STK_OK;
  size_t size = strlen(here) + strlen(file->path) + 2;
  char *whole = stk_malloc(size);
  if (!whole) return stk_out_of_memory();
  snprintf(whole, size, "%s/%s", here, file->path);
  stk_free(file->path);
  file->path = whole;
  return STK_OK;
}

/* Moves the path to the end of its links, so that the draft replaces the file and they stay. Those
 * in /proc, where /dev/stdout leads, stand for open descriptors and are not followed. */
static stk_status follow_links(local_sink *file) {
  enum { MOST_LINKS = 40 };
  char target[PATH_MAX], folder[PATH_MAX];
  for (int i = 0; i < MOST_LINKS; i++) {
    ssize_t size = readlink(file->path, target, sizeof target);
    if (size <= 0) break;
    int length = folder_size(file);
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
  STK_TRY(make_absolute(file));
  STK_TRY(follow_links(file));
  bool exists = lstat(file->path, &info) == 0;
  file->is_direct = exists && !S_ISREG(info.st_mode);
  if (file->is_direct) {
    file->fd = open(file->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return file->fd < 0 ? stk_fail_errno(errno, "cannot create") : STK_OK;
  }
  if (exists && faccessat(AT_FDCWD, file->path, W_OK, AT_EACCESS) < 0)
    return stk_fail_errno(errno, "cannot replace the file");
  STK_TRY(open_draft(file));
  if (exists && fchmod(file->fd, info.st_mode & 0777) < 0)
    return stk_fail_errno(errno, "cannot keep the file's permissions");
  return STK_OK;
}

stk_status stk_draft_create(const char *path, stk_sink **out) {
  local_sink *file = stk_malloc(sizeof *file);
  if (!file) return stk_out_of_memory();
  *file = (local_sink){.base = {write_file, publish_file, close_sink, seal_file, retract_file},
                       .fd = -1,
                       .path = stk_strdup(path),
                       .maker = getpid()};
  stk_status status = file->path ? open_for_writing(file) : stk_out_of_memory();
  if (status)
    close_sink(&file->base);
  else
    *out = &file->base;
  return status;
}
