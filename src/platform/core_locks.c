#include "platform/core_locks.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* POSIX locks name their holder, and a forked child does not keep them alive. But closing any
 * descriptor of a file drops its lock, so a held file is never opened again. */
typedef struct {
  pid_t owner; /* 0 for a free slot */
  int core, file;
  dev_t device;
  ino_t inode;
} held_lock;

/* A core is held in two folders for a moment, when the folder changes. */
enum { SLOTS = 2 * CPU_SETSIZE };
static held_lock held[SLOTS];

typedef struct {
  char text[PATH_MAX];
} lock_path;

static lock_path path_of(const char *folder, int core) {
  lock_path path;
  snprintf(path.text, sizeof path.text, "%s/core-%d", folder, core);
  return path;
}

static held_lock *find_held(const char *folder, int core) {
  struct stat file;
  if (lstat(path_of(folder, core).text, &file) != 0) return NULL;
  pid_t self = getpid();
  for (held_lock *lock = held; lock < held + SLOTS; lock++)
    if (lock->owner == self && lock->device == file.st_dev && lock->inode == file.st_ino)
      return lock;
  return NULL;
}

static void release(held_lock *lock) {
  close(lock->file);
  lock->owner = 0;
}

static int holder_of(int file) {
  struct flock query = {.l_type = F_WRLCK};
  if (fcntl(file, F_GETLK, &query) != 0 || query.l_type == F_UNLCK) return 0;
  return query.l_pid > 0 ? query.l_pid : -1;
}

/* Every user of the machine locks the same files. O_CREAT alone is refused on another's file in a
 * sticky folder. */
static int open_shared(const char *folder, const char *path) {
  if (mkdir(folder, 0777) == 0) chmod(folder, 01777);
  int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file >= 0) fchmod(file, 0666);
  if (file >= 0 || errno != EEXIST) return file;
  return open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static stk_status lock_core(const char *folder, int core) {
  lock_path path = path_of(folder, core);
  held_lock *slot = held;
  while (slot < held + SLOTS - 1 && slot->owner) slot++;
  int file = open_shared(folder, path.text);
  if (file < 0) return stk_fail_errno(errno, "cannot open the lock file %s", path.text);
  struct stat about;
  if (fstat(file, &about) == 0 && fcntl(file, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0) {
    *slot = (held_lock){getpid(), core, file, about.st_dev, about.st_ino};
    return STK_OK;
  }
  int error = errno, holder = holder_of(file);
  close(file);
  if (error != EAGAIN && error != EACCES) return stk_fail_errno(error, "cannot lock %s", path.text);
  if (holder <= 0) return stk_fail(STK_UNAVAILABLE, "another process holds core %d", core);
  return stk_fail(STK_UNAVAILABLE, "process %d holds core %d", holder, core);
}

stk_status stk_lock_cores(const char *folder, const cpu_set_t *cores) {
  cpu_set_t added;
  CPU_ZERO(&added);
  stk_status status = STK_OK;
  for (int core = 0; core < CPU_SETSIZE && !status; core++) {
    if (!CPU_ISSET(core, cores) || find_held(folder, core)) continue;
    status = lock_core(folder, core);
    CPU_SET(core, &added);
  }
  for (int core = 0; status && core < CPU_SETSIZE; core++) {
    held_lock *lock = CPU_ISSET(core, &added) ? find_held(folder, core) : NULL;
    if (lock) release(lock);
  }
  return status;
}

void stk_unlock_other_cores(const char *folder, const cpu_set_t *kept) {
  for (held_lock *lock = held; lock < held + SLOTS; lock++)
    if (lock->owner && !(CPU_ISSET(lock->core, kept) && find_held(folder, lock->core) == lock))
      release(lock);
}

int stk_core_holder(const char *folder, int core) {
  if (find_held(folder, core)) return getpid();
  int file = open(path_of(folder, core).text, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return 0;
  int holder = holder_of(file);
  close(file);
  return holder;
}
