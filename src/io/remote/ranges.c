/* Reads an object as a window of ranges that are fetched at the same time. Each is resumed from its
 * last byte after a failure, and all must come from the version that the first reply named. */
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "base/options.h"
#include "base/util.h"
#include "io/compression/compression.h"
#include "io/remote/store.h"

enum {
  MOST_RANGES = 16,
  SMALLEST_RANGE = 256 << 10,
  FIRST_RANGE = 2 << 20,
  LARGEST_RANGE = 8 << 20,
  GLANCE_BYTES = 128 << 10, /* who reads less causes no reading ahead */
  AWAITING_BYTES = 1 << 20, /* a file that has given less is taken to await its turn */
  AWAITING_SHARES = 4,
};

typedef struct {
  stk_store_call call;
  int64_t capacity;
  int64_t surplus; /* bytes that come before the range, from a server that ignored it */
  bool accepted, has_given;
  stk_status failure; /* waits until the range is the first */
} range;

typedef struct {
  stk_source base;
  const stk_store *store;
  char *path;
  range ranges[MOST_RANGES]; /* a ring */
  int first, count;
  int64_t position, requested, held_bytes, given_bytes;
  int64_t size; /* INT64_MAX until it is known */
  stk_object_version version;
  bool size_is_bound; /* the server has said only that the object is no longer */
  bool pinned, ignores_ranges, in_use;
} remote_source;

/* All sources share one budget: half for those that await their turn, half for those in use. */
static _Atomic int64_t held_bytes[2], sources_in_use;

static range *range_at(remote_source *self, int index) {
  return &self->ranges[(self->first + index) % MOST_RANGES];
}

static void release_range(remote_source *self, range *part) {
  stk_exchange_close(&part->call.exchange);
  stk_status_free(part->failure);
  self->held_bytes -= part->capacity;
  held_bytes[self->in_use] -= part->capacity;
  self->count--;
}

static void keep_ranges(remote_source *self, int count) {
  while (self->count > count) release_range(self, range_at(self, self->count - 1));
}

static void add_range(remote_source *self, int64_t size) {
  range *part = range_at(self, self->count++);
  *part = (range){.call = stk_store_call_of(self->store, STK_STORE_READ, self->path),
                  .capacity = stk_min(size, self->size - self->requested)};
  part->call.version = &self->version;
  part->call.at = self->requested;
  part->call.end = self->requested += part->capacity;
  self->held_bytes += part->capacity;
  held_bytes[self->in_use] += part->capacity;
}

static void widen_window(remote_source *self) {
  if (!self->count && self->requested < self->size) add_range(self, FIRST_RANGE);
  if (self->given_bytes < GLANCE_BYTES || self->size == INT64_MAX) return;
  if (!self->in_use && self->given_bytes >= AWAITING_BYTES) {
    self->in_use = true;
    sources_in_use++;
    held_bytes[0] -= self->held_bytes;
    held_bytes[1] += self->held_bytes;
  }
  int64_t budget = stk_option_int(stk_applied_config(), STK_OPTION_STORE_READ_AHEAD) / 2;
  int64_t share = budget / (self->in_use ? sources_in_use : AWAITING_SHARES);
  int64_t size = LARGEST_RANGE;
  while (size > SMALLEST_RANGE && 4 * size > share) size /= 2;
  while (self->count < MOST_RANGES && self->requested < self->size) {
    int64_t next = stk_min(size, self->size - self->requested);
    bool fits =
        self->held_bytes + next <= share + FIRST_RANGE && held_bytes[self->in_use] + next <= budget;
    if (!fits && (self->count >= 2 || !self->in_use)) break;
    add_range(self, size);
  }
}

static stk_status replaced(void) {
  return stk_fail(STK_FAILED_PRECONDITION, "the object was replaced or deleted while it was read");
}

static bool is_same_version(const stk_object_version *a, const stk_object_version *b) {
  if (*a->generation && *b->generation) return strcmp(a->generation, b->generation) == 0;
  if (*a->etag && *b->etag) return strcmp(a->etag, b->etag) == 0;
  return !*a->modified || !*b->modified || strcmp(a->modified, b->modified) == 0;
}

/* The size of the object according to a reply, or -1. */
static int64_t size_in(const stk_store_call *call) {
  const stk_reply *reply = &call->exchange.reply;
  if (reply->status == 416) return reply->total >= 0 ? reply->total : call->at;
  return reply->status == 206 ? reply->total : reply->length;
}

/* A reply that is not what was asked for must not pass for an empty file. */
static stk_status check_reply(const stk_store_call *call) {
  const stk_reply *reply = &call->exchange.reply;
  if ((reply->status == 206 && reply->first != call->at) ||
      (reply->status == 416 && reply->total > call->at))
    return stk_fail(STK_DATA_LOSS, "the server sent another range than was asked for");
  if (reply->status == 200 || reply->status == 203 || reply->status == 206 || reply->status == 416)
    return STK_OK;
  return stk_fail(STK_FAILED_PRECONDITION, "the server answered %d, without the file",
                  reply->status);
}

static stk_status accept_reply(remote_source *self, int index) {
  range *part = range_at(self, index);
  const stk_reply *reply = &part->call.exchange.reply;
  STK_TRY(check_reply(&part->call));
  int64_t size = size_in(&part->call);
  if (self->size == INT64_MAX) self->size_is_bound = reply->status == 416 && reply->total < 0;
  if (!self->pinned) self->version = reply->version;
  self->pinned = true;
  if (self->size == INT64_MAX && size >= 0) self->size = size;
  if (!is_same_version(&self->version, &reply->version) || (size >= 0 && size != self->size))
    return replaced();
  bool is_whole = reply->status != 206 && reply->status != 416;
  part->surplus = is_whole ? part->call.at : 0;
  part->has_given = false;
  if (is_whole) {
    keep_ranges(self, index + 1);
    self->ignores_ranges = true;
    self->requested = part->call.end = self->size;
  }
  part->call.end = stk_min(part->call.end, self->size);
  return STK_OK;
}

static void advance(remote_source *self, int index, bool wait) {
  range *part = range_at(self, index);
  if (part->accepted || part->failure) return;
  stk_exchange *exchange = &part->call.exchange;
  part->failure = stk_exchange_advance(exchange, part->capacity, wait, &part->accepted);
  if (part->accepted) part->failure = accept_reply(self, index);
  if (part->failure && self->pinned &&
      (exchange->reply.status == 404 || exchange->reply.status == 412)) {
    stk_status_free(part->failure);
    part->failure = replaced();
  }
}

/* May read nothing, if it has only skipped or has to try again. */
static void read_range(remote_source *self, range *part, void *into, int64_t size, int64_t *got) {
  stk_store_call *call = &part->call;
  int64_t wanted = part->surplus ? part->surplus : stk_min(size, call->end - call->at);
  int64_t count = 0;
  stk_status status =
      stk_transfer_read(call->exchange.transfer, part->surplus ? NULL : into, wanted, &count);
  if (count && part->surplus) {
    part->surplus -= count;
  } else if (count) {
    self->given_bytes += *got = count;
    self->position = call->at += count;
    call->exchange.failures = call->exchange.recoveries = 0;
    part->has_given = true;
  } else if (!status && self->size == INT64_MAX && call->exchange.reply.status != 206) {
    self->size = call->end = call->at;
  } else if (!status && part->has_given) { /* a server may send less than was asked for */
    part->accepted = false;
    stk_exchange_close(&call->exchange);
  } else {
    part->accepted = false;
    part->failure = stk_exchange_retry(
        &call->exchange, status ? status : stk_fail(STK_UNAVAILABLE, "the reply is cut short"));
  }
}

static stk_status read_object(stk_source *source, void *into, int64_t size, int64_t *got) {
  remote_source *self = (remote_source *)source;
  for (*got = 0;;) {
    widen_window(self);
    if (self->position >= self->size) return STK_OK;
    for (int i = 0; i < self->count; i++) advance(self, i, false);
    if (*got) return STK_OK;
    advance(self, 0, true);
    range *part = range_at(self, 0);
    if (part->failure) return stk_status_clone(part->failure);
    if (part->call.at < part->call.end) read_range(self, part, into, size, got);
    if (part->call.at < part->call.end) continue;
    /* Lets the transfer end by itself, which keeps its connection. */
    int64_t beyond = 0;
    stk_status_free(stk_transfer_read(part->call.exchange.transfer, NULL, 1, &beyond));
    release_range(self, part);
    self->first = (self->first + 1) % MOST_RANGES;
  }
}

static bool seek_object(stk_source *source, int64_t offset) {
  remote_source *self = (remote_source *)source;
  bool is_on_its_way = offset >= self->position && offset < self->requested;
  if (is_on_its_way || (self->ignores_ranges && offset >= self->position)) return false;
  keep_ranges(self, 0);
  if (self->size_is_bound) self->size = INT64_MAX;
  self->position = self->requested = offset;
  return true;
}

static double progress_of(stk_source *source) {
  const remote_source *self = (remote_source *)source;
  return self->position < self->size ? (double)self->position / (double)self->size : 1;
}

static void close_source(stk_source *source) {
  remote_source *self = (remote_source *)source;
  keep_ranges(self, 0);
  if (self->in_use) sources_in_use--;
  stk_free(self->path);
  stk_free(self);
}

/* `first` is set to the first reply. */
static stk_status open_stored(const stk_store *store, const char *path, int64_t offset,
                              stk_reply *first, stk_source **out) {
  remote_source *self = stk_calloc(1, sizeof *self);
  if (!self) return stk_out_of_memory();
  self->base = (stk_source){
      .read = read_object, .close = close_source, .seek = seek_object, .progress = progress_of};
  self->store = store;
  self->path = stk_strdup(path);
  self->position = self->requested = offset;
  self->size = INT64_MAX;
  stk_status status = self->path ? STK_OK : stk_out_of_memory();
  if (!status) {
    add_range(self, FIRST_RANGE);
    advance(self, 0, true);
    status = range_at(self, 0)->failure;
    range_at(self, 0)->failure = STK_OK;
    *first = range_at(self, 0)->call.exchange.reply;
  }
  if (status)
    close_source(&self->base);
  else
    *out = &self->base;
  return status;
}

stk_status stk_store_open_as_stored(const stk_store *store, const char *path, bool *is_gzip,
                                    stk_source **out) {
  stk_reply first = {0};
  stk_status status = open_stored(store, path, 0, &first, out);
  *is_gzip = store->expands && first.is_gzip;
  return status;
}

stk_status stk_store_open(const stk_store *store, const char *path, int64_t offset,
                          stk_source **out) {
  /* Only the start tells whether an offset is one in the stored bytes. */
  stk_reply first = {0};
  stk_source *source = NULL;
  STK_TRY(open_stored(store, path, store->expands ? 0 : offset, &first, &source));
  stk_status status = STK_OK;
  if (store->expands && first.is_gzip) {
    status = stk_decompress(STK_GZIP, (stk_bytes){0}, &source);
    source->is_expanded = true;
  }
  if (!status && store->expands && offset) status = stk_source_move(source, 0, offset);
  if (status)
    source->close(source);
  else
    *out = source;
  return status;
}
