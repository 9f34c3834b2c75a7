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
  } else if (call->verb == STK_STORE_DELETE) {
    request->method = "DELETE";
  }
  return call->store->prepare(call, request);
}

stk_store_call stk_store_call_of(const stk_store *store, stk_store_verb verb, const char *path) {
  return (stk_store_call){
      .exchange = {.prepare = prepare, .recover = store->recover, .study = store->study},
      .store = store,
      .verb = verb,
      .path = path};
}

/* Asks for the first byte, since a signed URL allows no HEAD. */
stk_status stk_store_identify(const stk_store *store, const char *path, stk_file_identity *out) {
  stk_store_call call = stk_store_call_of(store, STK_STORE_READ, path);
  call.version = &(stk_object_version){0};
  call.end = 1;
  bool accepted = false;
  stk_status status = stk_exchange_advance(&call.exchange, 0, true, &accepted);
  const stk_reply *reply = &call.exchange.reply;
  if (!status && reply->status == 206) { /* a transfer that ends by itself keeps its connection */
    int64_t got = 0;
    stk_status_free(stk_transfer_read(call.exchange.transfer, NULL, 2, &got));
  }
  stk_exchange_close(&call.exchange);
  if (status) return status;
  const stk_object_version *version = &reply->version;
  const char *tag = *version->etag ? version->etag : version->modified;
  snprintf(out->version, sizeof out->version, "%s",
           *version->generation ? version->generation : tag);
  out->size = reply->status == 416 ? 0 : reply->status == 206 ? reply->total : reply->length;
  return STK_OK;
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

bool stk_store_may_block(const char *path) {
  (void)path;
  return true;
}
