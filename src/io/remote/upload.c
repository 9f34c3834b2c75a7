/* Writes an object: to a nameless temporary file first, and from there in one request, which the
 * store applies whole or not at all. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/memory/chunk.h"
#include "io/remote/libraries.h"
#include "io/remote/store.h"

/* Bytes that wait in a temporary file. */
typedef struct {
  int fd; /* -1 once there will be no more, so that many shards need few descriptors */
  int64_t size;
  stk_bytes mapped;
  bool is_gzip;
} spool;

typedef struct {
  stk_sink base;
  const stk_store *store;
  char *path;
  spool written;
  int64_t sent; /* the size of the last upload, or -1 */
  bool is_sealed;
  /* What was there before the first upload that may be retracted: */
  enum { UNASKED, NOTHING, KEPT, UNREADABLE } before;
  spool replaced;
} remote_sink;

static stk_status open_spool(int *fd) {
  const char *folder = stk_environment("TMPDIR") ? stk_environment("TMPDIR") : "/tmp";
  stk_text name = {0};
  stk_text_add(&name, "%s/stoker-XXXXXX", folder);
  STK_TRY(stk_text_check(&name));
  *fd = mkostemp(name.data, O_CLOEXEC);
  stk_status status =
      *fd < 0 ? stk_fail_errno(errno, "cannot create a file in %s", folder) : STK_OK;
  if (!status) unlink(name.data);
  stk_text_free(&name);
  return status;
}

static stk_status append(spool *to, const void *data, int64_t size) {
  to->size += size;
  return stk_annotate(stk_write_fully(to->fd, data, size), "its temporary file");
}

static void unmap(spool *self) {
  if (self->mapped.size) munmap((void *)self->mapped.data, self->mapped.size);
  self->mapped = (stk_bytes){0};
}

static stk_status map(spool *self, bool is_whole) {
  if (self->mapped.size != (size_t)self->size) {
    unmap(self);
    void *data = mmap(NULL, (size_t)self->size, PROT_READ, MAP_SHARED, self->fd, 0);
    if (data == MAP_FAILED) return stk_fail_errno(errno, "cannot map its temporary file");
    self->mapped = (stk_bytes){data, (size_t)self->size};
  }
  if (is_whole && self->fd >= 0) close(self->fd);
  if (is_whole) self->fd = -1;
  return STK_OK;
}

static void close_spool(spool *self) {
  unmap(self);
  if (self->fd >= 0) close(self->fd);
  *self = (spool){.fd = -1};
}

static stk_status write_object(stk_sink *sink, const void *data, int64_t size) {
  remote_sink *self = (remote_sink *)sink;
  if (size > self->store->largest_upload - self->written.size)
    return stk_fail(STK_RESOURCE_EXHAUSTED,
                    "an object written here has at most %d GiB; use more shards",
                    (int)(self->store->largest_upload >> 30));
  return append(&self->written, data, size);
}

/* With no content, deletes the object. */
static stk_status store_content(const remote_sink *self, const spool *content) {
  stk_store_call call =
      stk_store_call_of(self->store, content ? STK_STORE_WRITE : STK_STORE_DELETE, self->path);
  if (content) call.body = content->mapped;
  call.is_gzip = content && content->is_gzip;
  stk_text reply = {0};
  stk_status status = stk_exchange_fetch(&call.exchange, &reply);
  stk_text_free(&reply);
  return status;
}

static stk_status download(stk_source *source, spool *into) {
  stk_chunk *part = stk_chunk_new(1 << 20);
  stk_status status = part ? open_spool(&into->fd) : stk_out_of_memory();
  for (int64_t got = 1; !status && got;) {
    status = source->read(source, part->data, part->capacity, &got);
    if (!status) status = append(into, part->data, got);
  }
  stk_release(part);
  return status ? status : map(into, true);
}

/* A store cannot rename, so the only way back is to send the old bytes again. */
static stk_status keep_replaced(remote_sink *self) {
  stk_source *source = NULL;
  stk_status status =
      stk_store_open_as_stored(self->store, self->path, &self->replaced.is_gzip, &source);
  stk_code code = stk_status_code(status);
  if (code == STK_NOT_FOUND || code == STK_PERMISSION_DENIED) { /* some may only write */
    self->before = code == STK_NOT_FOUND ? NOTHING : UNREADABLE;
    stk_status_free(status);
    return STK_OK;
  }
  if (status) return status;
  status = download(source, &self->replaced);
  source->close(source);
  if (status)
    close_spool(&self->replaced);
  else
    self->before = KEPT;
  return status;
}

static stk_status seal(stk_sink *sink) {
  remote_sink *self = (remote_sink *)sink;
  self->is_sealed = true;
  return map(&self->written, true);
}

static stk_status publish(stk_sink *sink, bool last) {
  remote_sink *self = (remote_sink *)sink;
  if (self->sent == self->written.size) return STK_OK;
  STK_TRY(map(&self->written, last));
  if (!last && self->before == UNASKED) STK_TRY(keep_replaced(self));
  STK_TRY(store_content(self, &self->written));
  self->sent = self->written.size;
  return STK_OK;
}

/* An upload that seemed to fail may have arrived, unless it was refused. */
static stk_status retract(stk_sink *sink) {
  const remote_sink *self = (remote_sink *)sink;
  stk_status status = STK_OK;
  if (self->before == UNREADABLE && self->sent >= 0)
    return stk_fail(STK_PERMISSION_DENIED, "what was there before could not be read");
  if (self->before == KEPT) status = store_content(self, &self->replaced);
  if (self->before == NOTHING && self->is_sealed) status = store_content(self, NULL);
  stk_code code = stk_status_code(status);
  if (code != STK_NOT_FOUND && (code != STK_PERMISSION_DENIED || self->sent >= 0)) return status;
  stk_status_free(status);
  return STK_OK;
}

static void close_sink(stk_sink *sink) {
  remote_sink *self = (remote_sink *)sink;
  close_spool(&self->written);
  close_spool(&self->replaced);
  stk_free(self->path);
  stk_free(self);
}

stk_status stk_store_create(const stk_store *store, const char *path, stk_sink **out) {
  stk_object_name name;
  STK_TRY(stk_curl_load());
  STK_TRY(stk_object_name_parse(path, &name));
  remote_sink *self = stk_malloc(sizeof *self);
  if (!self) return stk_out_of_memory();
  *self = (remote_sink){.base = {write_object, publish, close_sink, seal, retract},
                        .store = store,
                        .path = stk_strdup(path),
                        .written.fd = -1,
                        .sent = -1,
                        .replaced.fd = -1};
  stk_status status = self->path ? open_spool(&self->written.fd) : stk_out_of_memory();
  if (status)
    close_sink(&self->base);
  else
    *out = &self->base;
  return status;
}
