#include "io/remote/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static stk_status prepare(const stk_exchange *exchange, stk_request *request) {
  const stk_store_call *call = (const stk_store_call *)exchange;
  if (call->verb == STK_STORE_READ) {
    char range[48];
    int size = snprintf(range, sizeof range, "%" PRId64 "-", call->at);
    if (call->end < INT64_MAX)
      snprintf(range + size, sizeof range - size, "%" PRId64, call->end - 1);
    stk_request_header(request, "Range", "bytes=", range);
  } else if (call->verb == STK_STORE_WRITE) {
    request->body = call->body;
    stk_request_header(request, "Content-Type", "", "application/octet-stream");
  }
  return call->store->prepare(call, request);
}

stk_store_call stk_store_call_of(const stk_store *store, stk_store_verb verb, const char *path) {
  return (stk_store_call){.exchange = {.prepare = prepare, .recover = store->recover},
                          .store = store,
                          .verb = verb,
                          .path = path};
}

stk_status stk_object_name_parse(const char *path, stk_object_name *out) {
  const char *bucket = path + strcspn(path, ":") + strlen("://");
  size_t size = strcspn(bucket, "/");
  snprintf(out->bucket, sizeof out->bucket, "%.*s", (int)size, bucket);
  out->key = bucket + size + (bucket[size] == '/');
  if (size < sizeof out->bucket && *bucket != '.' && stk_is_plain_name(out->bucket, "-._"))
    return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT,
                  "a bucket's name has only letters, digits, '-', '.' and '_'");
}

void stk_url_add_endpoint(stk_text *url, const char *endpoint) {
  int size = (int)strlen(endpoint);
  while (size && endpoint[size - 1] == '/') size--;
  stk_text_add(url, "%s%.*s", strstr(endpoint, "://") ? "" : "http://", size, endpoint);
}

bool stk_store_may_block(const char *path) {
  (void)path;
  return true;
}
