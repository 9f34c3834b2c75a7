#include "data/plan/stamps.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>

#include "base/util.h"
#include "data/columns/random.h"
#include "data/plan/stage_kind.h"
#include "io/crc32c.h"
#include "io/files.h"

enum {
  CLOSELY_CHECKED = 4096,
  LATER_REMOTE_STEP = 1024,
  PIECE_BYTES = 4096,
  PIECES = 3,
  REMOTE_THREADS = 16,
};

static stk_status mix_piece(const char *path, int64_t offset, uint64_t *hash) {
  unsigned char piece[PIECE_BYTES];
  stk_source *source = NULL;
  STK_TRY(stk_file_open(path, offset, &source));
  stk_status status = STK_OK;
  int64_t size = 0;
  for (int64_t got = 1; !status && got && size < PIECE_BYTES; size += status ? 0 : got)
    status = source->read(source, piece + size, PIECE_BYTES - size, &got);
  source->close(source);
  *hash = stk_random_bits(*hash, stk_crc32c(piece, (size_t)size));
  return status;
}

static stk_status stamp_present(const char *path, bool reads, stk_stamp *out) {
  stk_file_identity identity;
  STK_TRY(stk_file_identify(path, &identity));
  uint64_t version = 0;
  for (const char *at = identity.version; *at; at++)
    version = stk_random_bits(version, (unsigned char)*at);
  bool is_remote = stk_file_is_remote(path);
  *out = (stk_stamp){STK_PRESENT, stk_random_bits(is_remote ? version : 0, (uint64_t)identity.size),
                     is_remote ? 0 : version};
  int64_t last = identity.size - PIECE_BYTES;
  for (int i = 0; reads && !is_remote && identity.size > 0 && i < (last > 0 ? PIECES : 1); i++)
    STK_TRY(mix_piece(path, i == PIECES - 1 ? last : last / (PIECES - 1) * i, &out->content));
  return STK_OK;
}

static stk_status stamp(const char *path, int64_t number, stk_stamp *out) {
  *out = (stk_stamp){STK_UNCHECKED, 0, 0};
  bool closely = number < CLOSELY_CHECKED;
  if (!closely && number % LATER_REMOTE_STEP && stk_file_is_remote(path)) return STK_OK;
  stk_status status = stamp_present(path, closely, out);
  if (!status || stk_status_code(status) == STK_RESOURCE_EXHAUSTED) return status;
  stk_status_free(status);
  *out = (stk_stamp){STK_ABSENT, 0, 0};
  return STK_OK;
}

typedef struct {
  const char *const *paths;
  int64_t first, count;
  stk_stamp *stamps;
  _Atomic int64_t next;
} stamping;

/* Returns a status. */
static void *stamp_some(void *context) {
  stamping *work = context;
  stk_status status = STK_OK;
  for (int64_t i = 0; !status && (i = work->next++) < work->count;)
    status = stamp(work->paths[i], work->first + i, &work->stamps[i]);
  return (void *)status;
}

stk_status stk_stamp_files(const char *const *paths, int64_t first, int64_t count, stk_stamp *out) {
  stamping work = {paths, first, count, out, 0};
  pthread_t threads[REMOTE_THREADS];
  int started = 0;
  if (count > 1 && stk_file_is_remote(paths[0])) {
    sigset_t all, previous; /* signals stay with the host's own threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    while (started < stk_min(count - 1, REMOTE_THREADS) &&
           !pthread_create(&threads[started], NULL, stamp_some, &work))
      started++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
  }
  stk_status status = stamp_some(&work);
  while (started) {
    void *other = NULL;
    pthread_join(threads[--started], &other);
    if (status)
      stk_status_free(other);
    else
      status = other;
  }
  return status;
}

/* ---- The files that a plan names ---- */

typedef struct {
  const stk_dataset *dataset;
  bool lone_lists_only; /* strings beside other tensors may be labels */
  stk_path_list files;
  stk_stamp *stamps;
} named_files;

static void add_names(stk_path_list *files, const stk_column *tensor) {
  int64_t count = 0;
  const stk_bytes *names = stk_setting_values(tensor, STK_STRING, &count);
  for (int64_t i = 0; i < count; i++)
    if (names[i].size && names[i].size < PATH_MAX && !memchr(names[i].data, 0, names[i].size))
      STK_PUSH(&files->arena, files->paths,
               stk_arena_format(&files->arena, "%.*s", (int)names[i].size, names[i].data));
}

static bool reads_records_of_argument(const stk_dataset *dataset) {
  bool reads = dataset->kind == &stk_records_stage;
  for (int i = 0; !reads && dataset->reads_argument && i < dataset->input_count; i++)
    reads = reads_records_of_argument(dataset->inputs[i]);
  return reads && dataset->reads_argument;
}

static void find_names(named_files *found, const stk_dataset *dataset, bool feeds_reader) {
  const stk_settings *settings = dataset->settings;
  if (feeds_reader && dataset->kind == &stk_slices_stage &&
      !(found->lone_lists_only && stk_settings_find_nth(settings, "tensor", 1)))
    for (int i = 0; stk_settings_find_nth(settings, "tensor", i); i++)
      add_names(&found->files, stk_settings_find_nth(settings, "tensor", i));
  bool reads =
      dataset->kind == &stk_records_stage || dataset->kind == &stk_global_shuffle_stage ||
      (dataset->kind == &stk_interleave_stage && reads_records_of_argument(dataset->inputs[1]));
  for (int i = 0; i < dataset->input_count; i++)
    find_names(found, dataset->inputs[i], feeds_reader || (reads && !i));
}

static stk_status list_and_stamp(void *context) {
  named_files *found = context;
  if (found->dataset->reads_files) find_names(found, found->dataset, false);
  int count = found->files.paths.count;
  if (!count) return STK_OK;
  found->stamps = STK_NEW(&found->files.arena, stk_stamp, count);
  return stk_stamp_files(found->files.paths.items, 0, count, found->stamps);
}

/* A group has a digest of which files are present in its low bits, and of their contents above. */
enum { PRESENCE_BITS = 16, CONTENT_BITS = 40 };

static stk_files_digest digest_of(const named_files *found) {
  int count = found->files.paths.count;
  stk_files_digest digest = {.count = (int)stk_min(count, STK_FILE_GROUPS)};
  for (int group = 0; group < digest.count; group++) {
    uint64_t presence = 0, content = 0;
    for (int i = group; i < count; i += STK_FILE_GROUPS) {
      presence = stk_random_bits(presence, found->stamps[i].presence);
      content = stk_random_bits(content, found->stamps[i].content);
    }
    digest.groups[group] =
        content >> (64 - CONTENT_BITS) << PRESENCE_BITS | presence >> (64 - PRESENCE_BITS);
  }
  return digest;
}

stk_status stk_digest_files(const stk_dataset *dataset, stk_files_digest *out) {
  return stk_check_files(dataset, &(stk_files_digest){0}, out);
}

stk_status stk_check_files(const stk_dataset *dataset, const stk_files_digest *saved,
                           stk_files_digest *now) {
  named_files found = {.dataset = dataset};
  stk_status status = stk_arena_try(&found.files.arena, list_and_stamp, &found);
  if (!status) *now = digest_of(&found);
  for (int i = 0; !status && i < stk_min(saved->count, now->count); i++) {
    uint64_t difference = saved->groups[i] ^ now->groups[i];
    if (!difference || difference % (1 << PRESENCE_BITS)) continue;
    status = stk_bad_mark_because(stk_fail(
        STK_FAILED_PRECONDITION, "%s%s has changed", stk_path_show(found.files.paths.items[i]).text,
        i + STK_FILE_GROUPS < found.files.paths.count ? " or a later file" : ""));
  }
  stk_arena_free(&found.files.arena);
  return status;
}

stk_status stk_files_are_partly_gone(const stk_dataset *dataset, bool *out) {
  named_files found = {.dataset = dataset, .lone_lists_only = true};
  stk_status status = stk_arena_try(&found.files.arena, list_and_stamp, &found);
  bool seen[STK_PRESENT + 1] = {0};
  for (int i = 0; !status && i < found.files.paths.count; i++)
    seen[found.stamps[i].presence] = true;
  *out = seen[STK_ABSENT] && seen[STK_PRESENT];
  stk_arena_free(&found.files.arena);
  return status;
}
