/* gs://, through the JSON API of Google Cloud Storage. */
#include <string.h>

#include "base/options.h"
#include "io/remote/identity.h"
#include "io/remote/store.h"
#include "io/remote/url.h"

static stk_status authorize(stk_request *request) {
  stk_identity identity;
  STK_TRY(stk_identity_get(&stk_google_identities, &identity));
  if (*identity.token) stk_request_header(request, "Authorization", "Bearer ", identity.token);
  if (*identity.token && *identity.quota_project)
    stk_request_header(request, "x-goog-user-project", "", identity.quota_project);
  request->identity = identity.serial;
  request->identity_origin = identity.origin;
  return STK_OK;
}

static stk_status prepare(const stk_store_call *call, stk_request *request) {
  stk_object_name name;
  STK_TRY(stk_object_name_parse(call->path, &name));
  if (!*name.key && call->verb != STK_STORE_LIST)
    return stk_fail(STK_INVALID_ARGUMENT, "this is a bucket, not an object");
  const char *emulator = stk_environment("STORAGE_EMULATOR_HOST");
  stk_text *url = &request->url;
  const stk_config *config = stk_applied_config();
  if (emulator)
    stk_url_add_endpoint(url, "http://", emulator);
  else
    stk_url_add_private_endpoint(url, stk_option_text(config, STK_OPTION_GCS_ENDPOINT));
  if (call->verb == STK_STORE_READ) {
    stk_text_add(url, "/download/storage/v1/b/%s", name.bucket);
    stk_text_add_encoded(url, "/o/", name.key, "");
    stk_text_add(url, "?alt=media");
    if (*call->version->generation)
      stk_text_add_encoded(url, "&ifGenerationMatch=", call->version->generation, "");
    /* Otherwise an object with a Content-Encoding comes decompressed, and without ranges. */
    stk_request_header(request, "Accept-Encoding", "", "gzip");
  } else if (call->verb == STK_STORE_WRITE) {
    request->method = "POST";
    stk_text_add(url, "/upload/storage/v1/b/%s/o?uploadType=media", name.bucket);
    stk_text_add_encoded(url, "&name=", name.key, "");
    if (call->is_gzip) stk_text_add(url, "&contentEncoding=gzip");
  } else if (call->verb == STK_STORE_DELETE) {
    stk_text_add(url, "/storage/v1/b/%s", name.bucket);
    stk_text_add_encoded(url, "/o/", name.key, "");
  } else {
    stk_text_add(url, "/storage/v1/b/%s/o?delimiter=%%2F", name.bucket);
    stk_text_add_encoded(url, "&fields=", "items(name),prefixes,nextPageToken", "");
    stk_text_add_encoded(url, "&prefix=", name.key, "");
    if (*call->page_token) stk_text_add_encoded(url, "&pageToken=", call->page_token, "");
  }
  const char *payer = stk_option_text(config, STK_OPTION_GCS_USER_PROJECT);
  const char *lead = call->verb == STK_STORE_DELETE ? "?userProject=" : "&userProject=";
  if (*payer) stk_text_add_encoded(url, lead, payer, "");
  return emulator ? STK_OK : authorize(request);
}

static const char *study(stk_exchange *exchange, const char *refusal) {
  if (exchange->reply.status != 400 || !strcasestr(refusal, "requester pays")) return NULL;
  return "this is a Requester Pays bucket: name the project to bill in the flag gcs_user_project";
}

static bool recover(const stk_exchange *exchange) {
  if (exchange->reply.status != 401 || exchange->recoveries > 1) return false;
  stk_identity_doubt(&stk_google_identities, exchange->identity);
  return true;
}

static stk_status read_page(const stk_text *page, stk_path_list *keys, stk_text *next_token) {
  stk_json *json = NULL;
  stk_status status = stk_json_parse(page, &json);
  const stk_json *item = stk_json_first(stk_json_member(json, "items"));
  for (; !status && item; item = stk_json_next(item))
    status = stk_path_list_add(keys, stk_json_text(item, "name"));
  item = stk_json_first(stk_json_member(json, "prefixes"));
  for (; !status && item; item = stk_json_next(item))
    status = stk_path_list_add(keys, stk_json_string(item));
  stk_text_add(next_token, "%s", stk_json_text(json, "nextPageToken"));
  stk_json_free(json);
  return status;
}

static const stk_store gcs = {.prepare = prepare,
                              .recover = recover,
                              .study = study,
                              .read_page = read_page,
                              .largest_upload = INT64_C(5) << 40,
                              .expands = true};

static stk_status open_object(const char *path, int64_t offset, stk_source **out) {
  return stk_store_open(&gcs, path, offset, out);
}

static stk_status create(const char *path, stk_sink **out) {
  return stk_store_create(&gcs, path, out);
}

static stk_status glob(const char *pattern, stk_path_list *list) {
  return stk_store_glob(&gcs, pattern, list);
}

static stk_status identify(const char *path, stk_file_identity *out) {
  return stk_store_identify(&gcs, path, out);
}

const stk_file_system stk_gcs_files = {
    "gs://", stk_store_may_block, open_object, create, glob, identify, NULL};
