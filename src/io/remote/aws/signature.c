#include "io/remote/aws/signature.h"

#include <stdio.h>
#include <time.h>

#include "base/util.h"
#include "io/remote/aws/sha256.h"
#include "io/remote/url.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

typedef struct {
  char text[2 * sizeof(stk_sha256_digest) + 1];
} hex_digest;

static hex_digest in_hex(stk_sha256_digest digest) {
  hex_digest hex;
  for (size_t i = 0; i < sizeof digest; i++) snprintf(hex.text + 2 * i, 3, "%02x", digest.bytes[i]);
  return hex;
}

/* Without a port that goes without saying, which a proxy might drop. */
static void add_host(stk_text *host, stk_url url) {
  stk_text_append(host, url.authority.data, url.authority.size);
  char *port = host->data ? strrchr(host->data, ':') : NULL;
  if (port && strcmp(port, stk_url_has_scheme(url, "https://") ? ":443" : ":80") == 0) *port = 0;
}

/* The key is derived from the secret through each part of the scope in turn. */
static hex_digest sign(const char *secret, const char *scope, const char *message) {
  char first[sizeof "AWS4" + sizeof((stk_identity *)0)->secret];
  snprintf(first, sizeof first, "AWS4%s", secret);
  stk_bytes key = stk_bytes_of(first);
  stk_sha256_digest derived;
  for (size_t size = 0; *scope; scope += size + (scope[size] == '/')) {
    size = strcspn(scope, "/");
    derived = stk_hmac_sha256(key, (stk_bytes){(const unsigned char *)scope, size});
    key = (stk_bytes){derived.bytes, sizeof derived};
  }
  return in_hex(stk_hmac_sha256(key, stk_bytes_of(message)));
}

static void authorize(stk_request *request, const stk_identity *identity, const char *region,
                      const char *date, const char *names, const char *canonical) {
  char scope[96], message[256];
  snprintf(scope, sizeof scope, "%.8s/%s/s3/aws4_request", date, region);
  snprintf(message, sizeof message, ALGORITHM "\n%s\n%s\n%s", date, scope,
           in_hex(stk_sha256(stk_bytes_of(canonical))).text);
  stk_text value = {0};
  stk_text_add(&value, "Credential=%s/%s, SignedHeaders=%s, Signature=%s", identity->key_id, scope,
               names, sign(identity->secret, scope, message).text);
  stk_request_header(request, "Authorization", ALGORITHM " ", stk_text_of(&value));
  request->headers.failed |= value.failed;
  stk_text_free(&value);
}

void stk_s3_sign(stk_request *request, const stk_identity *identity, const char *region,
                 bool requester_pays) {
  char date[sizeof "20000101T000000Z"];
  strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
  hex_digest of_nothing = in_hex(stk_sha256((stk_bytes){0}));
  const char *payload = request->body.size ? "UNSIGNED-PAYLOAD" : of_nothing.text;
  stk_url url = stk_url_split(stk_text_of(&request->url));
  stk_text host = {0}, names = {0}, canonical = {0};
  add_host(&host, url);
  const char *const sorted_headers[][2] = {
      {"host", stk_text_of(&host)},
      {"x-amz-content-sha256", payload},
      {"x-amz-date", date},
      {"x-amz-request-payer", requester_pays ? "requester" : ""},
      {"x-amz-security-token", identity->token}};
  int path = (int)strcspn(url.rest, "?");
  stk_text_add(&canonical, "%s\n%.*s\n%s\n", request->method ? request->method : "GET", path,
               url.rest, url.rest + path + (url.rest[path] == '?'));
  for (size_t i = 0; i < STK_COUNT_OF(sorted_headers); i++) {
    const char *name = sorted_headers[i][0], *value = sorted_headers[i][1];
    if (!*value) continue;
    stk_request_header(request, name, "", value);
    stk_text_add(&canonical, "%s:%s\n", name, value);
    stk_text_add(&names, "%s%s", names.size ? ";" : "", name);
  }
  stk_text_add(&canonical, "\n%s\n%s", stk_text_of(&names), payload);
  authorize(request, identity, region, date, stk_text_of(&names), stk_text_of(&canonical));
  request->headers.failed |= host.failed || names.failed || canonical.failed;
  stk_text_free(&canonical);
  stk_text_free(&names);
  stk_text_free(&host);
}
