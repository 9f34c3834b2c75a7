/* The two ends of a transfer: the request's parts, and what the reply's headers say. */
#include "io/remote/request.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/remote/url.h"

void stk_request_header(stk_request *request, const char *name, const char *lead,
                        const char *value) {
  for (const char *at = value; *at; at++) request->has_bad_header |= (unsigned char)*at < ' ';
  if (request->has_bad_header) return;
  stk_text_add(&request->headers, "%s: %s%s", name, lead, value);
  stk_text_append(&request->headers, "", 1);
}

void stk_request_free(stk_request *request) {
  stk_text_free(&request->url);
  stk_text_free(&request->headers);
  stk_text_free(&request->authorities);
  *request = (stk_request){0};
}

/* -1 unless the text starts with a number that leaves room for sums. */
static int64_t number_at(const char *text) {
  size_t digits = strspn(text, "0123456789");
  return digits && digits <= 18 ? strtoll(text, NULL, 10) : -1;
}

static const char *value_of(const char *line, const char *name) {
  size_t size = strlen(name);
  if (strncasecmp(line, name, size) != 0 || line[size] != ':') return NULL;
  return line + size + 1 + strspn(line + size + 1, " \t");
}

static void copy_value(const char *line, const char *name, char *to, size_t room) {
  const char *value = value_of(line, name);
  if (value && strlen(value) < room) memcpy(to, value, strlen(value) + 1);
}

void stk_reply_note_header(stk_reply *reply, const char *header, size_t size) {
  char line[256] = "";
  while (size && (unsigned char)header[size - 1] <= ' ') size--;
  memcpy(line, header, size < sizeof line ? size : sizeof line - 1);
  const char *value = strchr(line, ' ');
  if (value && strncmp(line, "HTTP/", 5) == 0) {
    int status = (int)(number_at(value + 1) % 1000);
    *reply = (stk_reply){.status = status, .length = -1, .first = -1, .total = -1};
  }
  if ((value = value_of(line, "content-length"))) reply->length = number_at(value);
  if ((value = value_of(line, "retry-after"))) reply->retry_after_s = number_at(value);
  if ((value = value_of(line, "content-encoding"))) reply->is_gzip = strcasecmp(value, "gzip") == 0;
  value = value_of(line, "content-range");
  if (value && strncasecmp(value, "bytes ", 6) == 0) {
    const char *slash = strchr(value, '/');
    reply->first = number_at(value + 6);
    reply->total = slash ? number_at(slash + 1) : -1;
  }
  stk_object_version *version = &reply->version;
  copy_value(line, "x-goog-generation", version->generation, sizeof version->generation);
  copy_value(line, "etag", version->etag, sizeof version->etag);
  copy_value(line, "last-modified", version->modified, sizeof version->modified);
  copy_value(line, "x-amz-bucket-region", reply->region, sizeof reply->region);
}

#ifdef STK_HAVE_CURL

static int close_on_exec(void *unused, curl_socket_t socket, curlsocktype purpose) {
  (void)unused, (void)purpose;
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  return CURL_SOCKOPT_OK;
}

static stk_status list_headers(const stk_text *lines, struct curl_slist **list) {
  for (size_t at = 0; at < lines->size; at += strlen(lines->data + at) + 1) {
    struct curl_slist *longer = stk_curl.slist_append(*list, lines->data + at);
    if (!longer) return stk_out_of_memory();
    *list = longer;
  }
  return STK_OK;
}

static const char *authorities_of(const stk_request *request) {
  if (request->authorities.size) return request->authorities.data;
  return stk_either(stk_environment("CURL_CA_BUNDLE"), stk_environment("SSL_CERT_FILE"));
}

#define SET(option, value) result = result ? result : stk_curl.easy_setopt(easy, option, value)

static CURLcode set_protocols(CURL *easy, const stk_request *request) {
  CURLcode result = CURLE_OK;
  /* HTTP/2 would put parallel ranges on one connection, and buffer what a paused one is sent. */
  SET(CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
  if (authorities_of(request) && stk_curl.has_tls) SET(CURLOPT_CAINFO, authorities_of(request));
  if (request->avoids_proxy) SET(CURLOPT_NOPROXY, "*");
  return result;
}

static stk_status check(const stk_request *request) {
  if (request->url.failed || request->headers.failed || request->authorities.failed)
    return stk_out_of_memory();
  if (request->has_bad_header)
    return stk_fail(STK_INVALID_ARGUMENT, "a credential holds a control character");
  stk_url url = stk_url_split(stk_text_of(&request->url));
  if (stk_url_has_scheme(url, "https://"))
    return stk_curl.has_tls ? STK_OK : stk_curl_cannot_serve("was built without TLS");
  if (stk_url_has_scheme(url, "http://")) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "a server's address must start with http:// or https://");
}

stk_status stk_request_apply(const stk_request *request, CURL *easy, struct curl_slist **headers) {
  STK_TRY(check(request));
  STK_TRY(list_headers(&request->headers, headers));
  CURLcode result = set_protocols(easy, request);
  SET(CURLOPT_URL, stk_text_of(&request->url));
  SET(CURLOPT_PATH_AS_IS, (long)!request->may_redirect); /* ".." is a fine part of a key */
  SET(CURLOPT_HTTPHEADER, *headers);
  SET(CURLOPT_USERAGENT, "stoker/" STK_VERSION);
  SET(CURLOPT_NOSIGNAL, 1L);
  SET(CURLOPT_BUFFERSIZE, 256L << 10);
  SET(CURLOPT_SOCKOPTFUNCTION, close_on_exec);
  if (request->method) {
    SET(CURLOPT_CUSTOMREQUEST, request->method);
    SET(CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
    SET(CURLOPT_POSTFIELDS, request->body.size ? (const char *)request->body.data : "");
  }
  return result ? stk_curl_failure(result) : STK_OK;
}

static stk_code code_of(CURLcode result) {
  switch (result) {
    case CURLE_OUT_OF_MEMORY: return STK_RESOURCE_EXHAUSTED;
    case CURLE_URL_MALFORMAT: return STK_INVALID_ARGUMENT;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE: return STK_FAILED_PRECONDITION;
    case CURLE_OPERATION_TIMEDOUT: return STK_DEADLINE_EXCEEDED;
    default: return STK_UNAVAILABLE;
  }
}

stk_status stk_curl_failure(CURLcode result) {
  if (result == CURLE_NOT_BUILT_IN || result == CURLE_UNKNOWN_OPTION ||
      result == CURLE_BAD_FUNCTION_ARGUMENT)
    return stk_curl_cannot_serve("lacks a feature that Stoker uses");
  if (result == CURLE_PEER_FAILED_VERIFICATION)
    return stk_fail(code_of(result),
                    "the server's TLS certificate cannot be verified; CURL_CA_BUNDLE, or for S3 "
                    "AWS_CA_BUNDLE, may name a file of authorities to trust");
  if (result == CURLE_UNSUPPORTED_PROTOCOL)
    return stk_fail(code_of(result), "the server does not speak HTTP");
  return stk_fail(code_of(result), "%s", stk_curl.easy_strerror(result));
}

#endif
