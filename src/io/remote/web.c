/* http:// and https://, for reading. A URL has no wildcards: its ? starts a query. */
#include "io/remote/store.h"
#include "io/remote/url.h"

static stk_status prepare(const stk_store_call *call, stk_request *request) {
  stk_url_add_loose(&request->url, call->path);
  request->may_redirect = true;
  return STK_OK;
}

static const stk_store web = {.prepare = prepare};

static stk_status open_url(const char *path, int64_t offset, stk_source **out) {
  return stk_store_open(&web, path, offset, out);
}

static stk_status create(const char *path, stk_sink **out) {
  (void)path, (void)out;
  return stk_fail(STK_UNIMPLEMENTED, "a URL can only be read");
}

static stk_status glob(const char *pattern, stk_path_list *list) {
  return stk_store_glob(&web, pattern, list);
}

static stk_status identify(const char *path, stk_file_identity *out) {
  return stk_store_identify(&web, path, out);
}

const stk_file_system stk_http_files = {
    "http://", stk_store_may_block, open_url, create, glob, identify, NULL};
const stk_file_system stk_https_files = {
    "https://", stk_store_may_block, open_url, create, glob, identify, NULL};
