/* Writes an object: to a nameless temporary file first, and from there in one request, which the
 * store applies whole or not at all. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "io/remote/libraries.h"
#include "io/remote/store.h"

typedef struct {
  stk_sink base;
  const stk_store *store;
  char *path;
  int fd;
  int64_t size;
} remote_sink;

static stk_status write_spool(stk_sink *sink, const void *data, int64_t size) {
  remote_sink *self = (remote_sink *)sink;
  if (size > self->store->largest_upload - self->size)
    return stk_fail(STK_RESOURCE_EXHAUSTED,
                    "an object written here has at most %d GiB; use more shards",
                    (int)(self->store->largest_upload >> 30));
  self->size += size;
  return stk_annotate(stk_write_fully(self->fd, data, size), "its temporary file");
}

static stk_status upload(stk_sink *sink, bool last) {
  (void)last;
  remote_sink *self = (remote_sink *)sink;
  size_t size = (size_t)self->size;
  void *data = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, self->fd, 0) : NULL;
  if (data == MAP_FAILED) return stk_fail_errno(errno, "cannot map its temporary file");
  stk_store_call call = stk_store_call_of(self->store, STK_STORE_WRITE, self->path);
  call.body = (stk_bytes){data, size};
  stk_text reply = {0};
  stk_status status = stk_exchange_fetch(&call.exchange, &reply);
  stk_text_free(&reply);
  if (data) munmap(data, size);
  return status;
}

static void close_sink(stk_sink *sink) {
  remote_sink *self = (remote_sink *)sink;
  if (self->fd >= 0) close(self->fd);
  stk_free(self->path);
  stk_free(self);
}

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

stk_status stk_store_create(const stk_store *store, const char *path, stk_sink **out) {
  stk_object_name name;
  STK_TRY(stk_curl_load());
  STK_TRY(stk_object_name_parse(path, &name));
  remote_sink *self = stk_malloc(sizeof *self);
  if (!self) return stk_out_of_memory();
  *self = (remote_sink){{write_spool, upload, close_sink}, store, stk_strdup(path), -1, 0};
  stk_status status = self->path ? open_spool(&self->fd) : stk_out_of_memory();
  if (status)
    close_sink(&self->base);
  else
    *out = &self->base;
  return status;
}
