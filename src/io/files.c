#include "io/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/util.h"

static const stk_file_system *const file_systems[] = {
    &stk_local_files, &stk_gcs_files, &stk_s3_files, &stk_http_files, &stk_https_files};

enum { STORES = 3 }; /* the rest are URLs */

static bool serves(const stk_file_system *files, const char *path) {
  return strncmp(path, files->prefix, strlen(files->prefix)) == 0;
}

static stk_status choose(const char *path, const stk_file_system **out) {
  *out = &stk_local_files;
  size_t scheme = strspn(path, "abcdefghijklmnopqrstuvwxyz0123456789");
  if (!scheme || strncmp(path + scheme, "://", 3) != 0) return STK_OK;
  for (size_t i = 0; i < STK_COUNT_OF(file_systems); i++) {
    *out = file_systems[i];
    if (serves(*out, path)) return STK_OK;
  }
  return stk_fail(STK_UNIMPLEMENTED, "no file system serves %.*s://", (int)scheme, path);
}

/* A password may hold a slash, where nobody has encoded it. */
static const char *after_password(const char *user) {
  size_t size = strcspn(user, "/");
  const char *end = memrchr(user, '@', size), *colon = memchr(user, ':', size);
  bool is_port =
      !colon || *user == '[' || colon + 1 + strspn(colon + 1, "0123456789") == user + size;
  if (!end && !is_port) end = strchr(user, '@');
  return end ? end + 1 : user;
}

stk_shown_path stk_path_show(const char *path) {
  stk_shown_path shown;
  size_t scheme = strcspn(path, ":/");
  if (serves(&stk_local_files, path) || strncmp(path + scheme, "://", 3) != 0) {
    snprintf(shown.text, sizeof shown.text, "%s", path);
    return shown;
  }
  bool has_patterns = false; /* where '?' is a wildcard */
  for (size_t i = 0; i < STORES; i++) has_patterns |= serves(file_systems[i], path);
  const char *host = after_password(path + scheme + 3);
  int size = (int)strcspn(host, has_patterns ? "" : "?#");
  snprintf(shown.text, sizeof shown.text, "%.*s://%.*s%s", (int)scheme, path, size, host,
           host[size] ? "?..." : "");
  return shown;
}

stk_status stk_path_blame(stk_status status, const char *path) {
  return status ? stk_annotate(status, "%s", stk_path_show(path).text) : STK_OK;
}

bool stk_file_is_remote(const char *path) {
  for (size_t i = 1; i < STK_COUNT_OF(file_systems); i++)
    if (serves(file_systems[i], path)) return true;
  return false;
}

bool stk_file_may_block(const char *path) {
  const stk_file_system *files = NULL;
  stk_status status = choose(path, &files);
  bool known = !status;
  stk_status_free(status);
  return known && files->may_block(path);
}

stk_status stk_file_open(const char *path, int64_t offset, stk_source **out) {
  const stk_file_system *files = NULL;
  *out = NULL;
  STK_TRY(choose(path, &files));
  return files->open(path, offset, out);
}

stk_status stk_source_move(stk_source *source, int64_t from, int64_t to) {
  if (from == to || (source->seek && source->seek(source, to))) return STK_OK;
  if (to < from) return stk_fail(STK_FAILED_PRECONDITION, "cannot seek backwards");
  char unwanted[16 << 10];
  for (int64_t got = 1; got && from < to; from += got)
    STK_TRY(source->read(source, unwanted, stk_min(to - from, sizeof unwanted), &got));
  return STK_OK;
}

static stk_status read_to_end(stk_source *source, stk_status (*check_start)(stk_bytes start),
                              stk_bytes *out) {
  size_t capacity = 0;
  for (int64_t got = 1; got > 0; out->size += (size_t)got) {
    if (out->size == capacity) {
      if (capacity) STK_TRY(check_start(*out));
      capacity = capacity ? 2 * capacity : 1 << 16;
      const unsigned char *grown = stk_realloc((void *)out->data, capacity);
      if (!grown) return stk_out_of_memory();
      out->data = grown;
    }
    char *end = (char *)out->data + out->size;
    STK_TRY(source->read(source, end, (int64_t)(capacity - out->size), &got));
  }
  return check_start(*out);
}

stk_status stk_file_read(const char *path, stk_status (*check_start)(stk_bytes start),
                         stk_bytes *out) {
  *out = (stk_bytes){0};
  stk_source *source = NULL;
  STK_TRY(stk_file_open(path, 0, &source));
  stk_status status = read_to_end(source, check_start, out);
  source->close(source);
  return status;
}

stk_status stk_file_identify(const char *path, stk_file_identity *out) {
  const stk_file_system *files = NULL;
  *out = (stk_file_identity){.size = -1};
  STK_TRY(choose(path, &files));
  return files->identify(path, out);
}

stk_status stk_file_open_scattered(const char *path, int64_t size, stk_scattered_file **out) {
  const stk_file_system *files = NULL;
  *out = NULL;
  STK_TRY(choose(path, &files));
  return files->open_scattered ? files->open_scattered(path, size, out)
                               : stk_fail(STK_UNIMPLEMENTED, "it cannot be read out of order");
}

stk_status stk_file_create(const char *path, stk_sink **out) {
  const stk_file_system *files = NULL;
  *out = NULL;
  STK_TRY(choose(path, &files));
  return files->create(path, out);
}

static int compare_paths(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void stk_path_list_sort(stk_path_list *list, int first) {
  if (list->paths.count > first)
    qsort((void *)(list->paths.items + first), (size_t)(list->paths.count - first), sizeof(char *),
          compare_paths);
}

stk_status stk_file_glob(const char *pattern, stk_path_list *list) {
  const stk_file_system *files = NULL;
  int first = list->paths.count;
  stk_status status = choose(pattern, &files);
  if (!status) status = files->glob(pattern, list);
  stk_path_list_sort(list, first);
  return stk_path_blame(status, pattern);
}

stk_status stk_file_find(const char *pattern, stk_path_list *list) {
  bool is_url = stk_file_is_remote(pattern) && *pattern == 'h';
  if (is_url || !strpbrk(pattern, "*?[") || access(pattern, F_OK) == 0)
    return stk_path_list_add(list, pattern);
  int first = list->paths.count;
  STK_TRY(stk_file_glob(pattern, list));
  if (list->paths.count > first) return STK_OK;
  return stk_fail(STK_NOT_FOUND, "no files match %s", stk_path_show(pattern).text);
}

typedef struct {
  stk_path_list *list;
  const char *path;
} addition;

static stk_status add_path(void *context) {
  const addition *add = context;
  stk_arena *arena = &add->list->arena;
  STK_PUSH(arena, add->list->paths, stk_arena_format(arena, "%s", add->path));
  return STK_OK;
}

stk_status stk_path_list_add(stk_path_list *list, const char *path) {
  return stk_arena_try(&list->arena, add_path, &(addition){list, path});
}
