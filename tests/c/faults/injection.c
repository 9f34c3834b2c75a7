#include "faults/injection.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

static _Atomic fault_kind armed;
static _Atomic int64_t countdown;
static atomic_bool lasts;

void inject_fault(fault_kind kind, int64_t count, bool lasting) {
  countdown = count;
  lasts = lasting;
  armed = kind;
}

bool end_fault(void) { return atomic_exchange(&armed, NO_FAULT) != NO_FAULT && countdown < 0; }

/* Relaxed, so that ThreadSanitizer takes no order among the library's threads from these. */
static bool strikes(fault_kind kind, int error) {
  if (atomic_load_explicit(&armed, memory_order_relaxed) != kind) return false;
  int64_t left = atomic_fetch_sub_explicit(&countdown, 1, memory_order_relaxed);
  if (left > 0 || (left < 0 && !atomic_load_explicit(&lasts, memory_order_relaxed))) return false;
  errno = error;
  return true;
}

static bool disk_fails(int error) {
  if (strikes(SUDDEN_DEATH, 0)) raise(SIGKILL);
  return strikes(BROKEN_DISK, error);
}

/* Returns false for an interruption. */
static bool shorten(size_t *size) {
  static _Thread_local unsigned turn;
  if (!strikes(SHORT_COUNTS, EINTR)) return true;
  if (*size > ++turn % 23) *size = turn % 23;
  return turn % 23;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names */
#define WRAP(type, name, ...)      \
  type __real_##name(__VA_ARGS__); \
  type __wrap_##name(__VA_ARGS__)

WRAP(void *, stk_malloc, size_t size) {
  return strikes(NO_MEMORY, ENOMEM) ? NULL : __real_stk_malloc(size);
}

WRAP(void *, stk_malloc_aligned, size_t size) {
  return strikes(NO_MEMORY, ENOMEM) ? NULL : __real_stk_malloc_aligned(size);
}

WRAP(void *, stk_calloc, size_t count, size_t size) {
  return strikes(NO_MEMORY, ENOMEM) ? NULL : __real_stk_calloc(count, size);
}

WRAP(void *, stk_realloc, void *memory, size_t size) {
  return strikes(NO_MEMORY, ENOMEM) ? NULL : __real_stk_realloc(memory, size);
}

WRAP(char *, stk_strdup, const char *text) {
  return strikes(NO_MEMORY, ENOMEM) ? NULL : __real_stk_strdup(text);
}

WRAP(void *, mmap, void *at, size_t size, int protection, int flags, int fd, off_t offset) {
  if (strikes(NO_PAGES, ENOMEM)) return MAP_FAILED;
  return __real_mmap(at, size, protection, flags, fd, offset);
}

WRAP(int, mprotect, void *at, size_t size, int protection) {
  return strikes(NO_PAGES, EACCES) ? -1 : __real_mprotect(at, size, protection);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument) {
  if (strikes(NO_THREAD, EAGAIN)) return EAGAIN;
  return __real_pthread_create(thread, attributes, run, argument);
}

WRAP(int, open, const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
  va_end(rest);
  return disk_fails(EMFILE) ? -1 : __real_open(path, flags, mode);
}

WRAP(ssize_t, read, int fd, void *into, size_t size) {
  return disk_fails(EIO) || !shorten(&size) ? -1 : __real_read(fd, into, size);
}

WRAP(ssize_t, write, int fd, const void *data, size_t size) {
  static _Thread_local bool halves;
  fault_kind kind = atomic_load_explicit(&armed, memory_order_relaxed);
  halves = !halves && size > 1 && (kind == BROKEN_DISK || kind == SUDDEN_DEATH);
  if (halves) size /= 2;
  return disk_fails(ENOSPC) || !shorten(&size) ? -1 : __real_write(fd, data, size);
}

WRAP(int, rename, const char *from, const char *to) {
  return disk_fails(ENOSPC) ? -1 : __real_rename(from, to);
}
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */
