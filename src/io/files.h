/* File systems, chosen by a path's scheme. All calls are safe from any thread. */
#ifndef STK_IO_FILES_H
#define STK_IO_FILES_H

#include "base/arena.h"
#include "io/stream.h"
#include "stoker/dtype.h"

/* A zeroed list is empty. Free it with stk_arena_free. */
typedef struct {
  stk_arena arena;
  STK_LIST(const char *) paths;
} stk_path_list;

stk_status stk_path_list_add(stk_path_list *list, const char *path);

/* Bytewise, from item `first` on. */
void stk_path_list_sort(stk_path_list *list, int first);

/* What tells one content of a file from another, without reading it. It has no padding and its
 * unused bytes are zero, so it may be hashed or compared whole. */
typedef struct {
  int64_t size; /* -1 for a pipe or a device, and where a server does not say */
  /* Of a local file, its modification time in ns; else the generation, the ETag or the date.
   * Empty if there is none. */
  char version[160];
} stk_file_identity;

/* Each function is given the whole path, scheme included. */
typedef struct {
  const char *prefix; /* such as "gs://" */
  bool (*may_block)(const char *path);
  stk_status (*open)(const char *path, int64_t offset, stk_source **out);
  stk_status (*create)(const char *path, stk_sink **out);
  stk_status (*glob)(const char *pattern, stk_path_list *list);
  stk_status (*identify)(const char *path, stk_file_identity *out);
  stk_status (*open_scattered)(const char *path, int64_t size,
                               stk_scattered_file **out); /* or NULL */
} stk_file_system;

extern const stk_file_system stk_local_files, stk_gcs_files, stk_s3_files, stk_http_files,
    stk_https_files;

/* Whether the path names a store or a URL. */
bool stk_file_is_remote(const char *path);

/* Whether opening or reading may wait for something slower than a disk, and so must stay off the
 * tiles. The answer itself comes at once. */
bool stk_file_may_block(const char *path);

/* A path for messages: a URL loses its password and its query, which may hold a signature. */
typedef struct {
  char text[1024];
} stk_shown_path;
stk_shown_path stk_path_show(const char *path);

/* Puts the path, as it is shown, before a failure's message. */
stk_status stk_path_blame(stk_status status, const char *path);

/* The file's bytes from `offset` on: as they are stored, but for an object of Google's that has a
 * Content-Encoding. */
stk_status stk_file_open(const char *path, int64_t offset, stk_source **out);

/* For a local file, which must have this size. */
stk_status stk_file_open_scattered(const char *path, int64_t size, stk_scattered_file **out);

/* A whole file, for the caller to stk_free, also after a failure. `check_start` sees what has come
 * so far, so that a foreign file is refused at its start, however long it is. */
stk_status stk_file_read(const char *path, stk_status (*check_start)(stk_bytes start),
                         stk_bytes *out);

/* A remote file costs one request, and may block. An absent file is STK_NOT_FOUND. */
stk_status stk_file_identify(const char *path, stk_file_identity *out);

stk_status stk_file_create(const char *path, stk_sink **out);

/* Adds what matches `*`, `?` and `[...]`, none of which matches a slash, sorted
 * bytewise. No match is no failure. */
stk_status stk_file_glob(const char *pattern, stk_path_list *list);

/* For what a user has typed: the path itself if it has no wildcard or is a file's very name, and
 * otherwise its matches, of which there must be one. */
stk_status stk_file_find(const char *pattern, stk_path_list *list);

stk_status stk_write_fully(int fd, const void *data, int64_t size);

#endif
