/* s3://, on Amazon S3 and the stores that copy its API. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/options.h"
#include "io/remote/aws/endpoints.h"
#include "io/remote/aws/signature.h"
#include "io/remote/store.h"

/* The buckets that turned out to be in another region, newest first. Entries never change. */
typedef struct bucket_home {
  stk_object_name name;
  char region[48];
  struct bucket_home *next;
} bucket_home;

static _Atomic(bucket_home *) homes;

static const char *region_of(const char *bucket, const char *fallback) {
  for (const bucket_home *home = homes; home; home = home->next)
    if (strcmp(home->name.bucket, bucket) == 0) return home->region;
  return fallback;
}

static bool move_to_region(const stk_store_call *call) {
  const char *region = call->exchange.reply.region;
  bucket_home *home = stk_calloc(1, sizeof *home);
  if (!home) return false;
  stk_status_free(stk_object_name_parse(call->path, &home->name));
  if (strcmp(region_of(home->name.bucket, ""), region) == 0) {
    stk_free(home);
    return true;
  }
  snprintf(home->region, sizeof home->region, "%s", region);
  while (!atomic_compare_exchange_weak(&homes, &home->next, home)) continue;
  return true;
}

static bool requester_pays(void) {
  return stk_option_on(stk_applied_config(), STK_OPTION_S3_REQUESTER_PAYS);
}

static const char *study(stk_exchange *exchange, const char *refusal) {
  stk_reply *reply = &exchange->reply;
  stk_text region = {0};
  if (!*reply->region && stk_xml_find(refusal, "Region", &region))
    snprintf(reply->region, sizeof reply->region, "%s", stk_text_of(&region));
  stk_text_free(&region);
  if (strcmp(exchange->error_code, "AccessDenied") != 0 || requester_pays()) return NULL;
  return "a Requester Pays bucket needs the flag s3_requester_pays";
}

static bool recover(const stk_exchange *exchange) {
  int status = exchange->reply.status;
  bool may_be_stale = status == 403 || strstr(exchange->error_code, "Token");
  if (may_be_stale) {
    stk_identity_doubt(&stk_aws_identities, exchange->identity);
    return exchange->recoveries == 1;
  }
  return (status == 301 || status == 307 || status == 400) &&
         stk_is_plain_name(exchange->reply.region, "-") &&
         move_to_region((const stk_store_call *)exchange);
}

static stk_status prepare(const stk_store_call *call, stk_request *request) {
  stk_object_name name;
  stk_identity identity;
  STK_TRY(stk_object_name_parse(call->path, &name));
  if (!*name.key && call->verb != STK_STORE_LIST)
    return stk_fail(STK_INVALID_ARGUMENT, "this is a bucket, not an object");
  STK_TRY(stk_identity_get(&stk_aws_identities, &identity));
  const char *region = region_of(name.bucket, identity.route.region);
  stk_text *url = &request->url;
  stk_aws_add_bucket(url, &identity.route, name.bucket, region);
  if (call->verb == STK_STORE_LIST) {
    stk_text_add(url, "/?");
    if (*call->page_token) stk_text_add_encoded(url, "continuation-token=", call->page_token, "");
    stk_text_add(url, "%sdelimiter=%%2F&encoding-type=url&list-type=2",
                 *call->page_token ? "&" : "");
    stk_text_add_encoded(url, "&prefix=", name.key, "");
  } else {
    stk_text_add_encoded(url, "/", name.key, "/");
  }
  if (call->verb == STK_STORE_WRITE) request->method = "PUT";
  if (call->verb == STK_STORE_READ && *call->version->etag == '"')
    stk_request_header(request, "If-Match", "", call->version->etag);
  stk_text_add(&request->authorities, "%s", identity.route.authorities);
  request->identity = identity.serial;
  request->identity_origin = identity.origin;
  if (*identity.key_id) stk_s3_sign(request, &identity, region, requester_pays());
  return STK_OK;
}

/* The content of the first `tag` in each `group`. */
static stk_status add_keys(const char *xml, const char *group, const char *tag, bool is_encoded,
                           stk_path_list *keys) {
  stk_text key = {0};
  stk_status status = STK_OK;
  for (xml = strstr(xml, group); xml && !status; xml = strstr(xml, group)) {
    xml = stk_xml_find(xml, tag, &key);
    if (!xml) break;
    if (is_encoded) stk_text_decode(&key);
    status = key.failed ? stk_out_of_memory() : stk_path_list_add(keys, stk_text_of(&key));
  }
  stk_text_free(&key);
  return status;
}

static stk_status read_page(const stk_text *page, stk_path_list *keys, stk_text *next_token) {
  const char *xml = stk_text_of(page);
  if (!strstr(xml, "</ListBucketResult>")) return stk_fail(STK_DATA_LOSS, "not a ListBucketResult");
  bool is_encoded = strstr(xml, "<EncodingType>url<") != NULL;
  STK_TRY(add_keys(xml, "<Contents>", "Key", is_encoded, keys));
  STK_TRY(add_keys(xml, "<CommonPrefixes>", "Prefix", is_encoded, keys));
  if (!strstr(xml, "<IsTruncated>true<")) return STK_OK;
  stk_xml_find(xml, "NextContinuationToken", next_token);
  if (next_token->size || next_token->failed) return STK_OK;
  return stk_fail(STK_DATA_LOSS, "a page is missing its continuation token");
}

static const stk_store s3 = {.prepare = prepare,
                             .recover = recover,
                             .study = study,
                             .read_page = read_page,
                             .largest_upload = INT64_C(5) << 30};

static stk_status open_object(const char *path, int64_t offset, stk_source **out) {
  return stk_store_open(&s3, path, offset, out);
}

static stk_status create(const char *path, stk_sink **out) {
  return stk_store_create(&s3, path, out);
}

static stk_status glob(const char *pattern, stk_path_list *list) {
  return stk_store_glob(&s3, pattern, list);
}

static stk_status identify(const char *path, stk_file_identity *out) {
  return stk_store_identify(&s3, path, out);
}

const stk_file_system stk_s3_files = {
    "s3://", stk_store_may_block, open_object, create, glob, identify, NULL};
