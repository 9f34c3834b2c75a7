/* Google's Application Default Credentials: a named file, gcloud's file, the metadata server. */
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "base/bytes.h"
#include "io/remote/identity.h"
#include "io/remote/libraries.h"

#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define SCOPE "https://www.googleapis.com/auth/devstorage.read_write"

static stk_status take_token(const stk_text *reply, stk_identity *out) {
  stk_json *json = NULL;
  STK_TRY(stk_annotate(stk_json_parse(reply, &json), "the reply"));
  stk_status status = STK_IDENTITY_SET(out->token, stk_json_text(json, "access_token"));
  out->lifetime_s = stk_json_number(stk_json_member(json, "expires_in"));
  stk_json_free(json);
  if (!status && !*out->token) status = stk_fail(STK_UNAUTHENTICATED, "the reply has no token");
  return status;
}

static void add_base64url(stk_text *to, const char *data, size_t size) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
  for (size_t bit = 0; bit < 8 * size; bit += 6) {
    size_t at = bit / 8;
    unsigned pair =
        (unsigned char)data[at] << 8 | (at + 1 < size ? (unsigned char)data[at + 1] : 0);
    stk_text_append(to, &digits[pair >> (10 - bit % 8) & 63], 1);
  }
}

/* A signed JSON Web Token (RFC 7523). */
static stk_status add_assertion(stk_text *form, const stk_json *file, const char *url) {
  const char *email = stk_json_text(file, "client_email");
  const char *key_id = stk_json_text(file, "private_key_id");
  if (!*email || strpbrk(email, "\"\\") || strpbrk(key_id, "\"\\") || strpbrk(url, "\"\\"))
    return stk_fail(STK_INVALID_ARGUMENT,
                    "its client_email, private_key_id or token_uri is not valid");
  stk_text header = {0}, claims = {0}, token = {0}, signature = {0};
  stk_text_add(&header, "{\"alg\":\"RS256\",\"typ\":\"JWT\"");
  if (*key_id) stk_text_add(&header, ",\"kid\":\"%s\"", key_id);
  stk_text_add(&header, "}");
  long long now = time(NULL);
  stk_text_add(&claims,
               "{\"iss\":\"%s\",\"scope\":\"" SCOPE "\",\"aud\":\"%s\",\"iat\":%lld,\"exp\":%lld}",
               email, url, now, now + 3600);
  add_base64url(&token, header.data, header.size);
  stk_text_append(&token, ".", 1);
  add_base64url(&token, claims.data, claims.size);
  stk_status status = header.failed || claims.failed || token.failed
                          ? stk_out_of_memory()
                          : stk_rsa_sign(stk_json_text(file, "private_key"), &token, &signature);
  stk_text_add_encoded(form, "grant_type=", "urn:ietf:params:oauth:grant-type:jwt-bearer", "");
  stk_text_add(form, "&assertion=%s.", stk_text_of(&token));
  add_base64url(form, signature.data, signature.size);
  stk_text_free(&signature);
  stk_text_free(&token);
  stk_text_free(&claims);
  stk_text_free(&header);
  return status;
}

static stk_status fill_form(stk_text *form, const stk_json *file, const char *url) {
  const char *type = stk_json_text(file, "type");
  if (strcmp(type, "service_account") == 0) return add_assertion(form, file, url);
  if (strcmp(type, "authorized_user") != 0)
    return stk_fail(STK_UNIMPLEMENTED, "its type must be service_account or authorized_user");
  stk_text_add(form, "grant_type=refresh_token");
  stk_text_add_encoded(form, "&client_id=", stk_json_text(file, "client_id"), "");
  stk_text_add_encoded(form, "&client_secret=", stk_json_text(file, "client_secret"), "");
  stk_text_add_encoded(form, "&refresh_token=", stk_json_text(file, "refresh_token"), "");
  return STK_OK;
}

/* Messages give the origin, not the path: some put the key itself in the variable. */
static stk_status from_file(const char *path, const char *origin, stk_identity *out) {
  stk_text content = {0}, form = {0}, reply = {0};
  stk_json *file = NULL;
  stk_status status = stk_text_read_file(path, &content);
  if (!status) status = stk_json_parse(&content, &file);
  const char *url =
      *stk_json_text(file, "token_uri") ? stk_json_text(file, "token_uri") : TOKEN_URL;
  if (!status) status = fill_form(&form, file, url);
  stk_request request = {0};
  stk_text_add(&request.url, "%s", url);
  if (!status) status = stk_form_post(&request, &form, &reply);
  if (!status && strcmp(stk_json_text(file, "type"), "authorized_user") == 0)
    status = STK_IDENTITY_SET(out->quota_project, stk_json_text(file, "quota_project_id"));
  stk_request_free(&request);
  if (!status) status = take_token(&reply, out);
  stk_json_free(file);
  stk_text_free(&reply);
  stk_text_free(&form);
  stk_text_free(&content);
  out->origin = origin;
  return stk_annotate(status, "%s", origin);
}

static bool is_googles_machine(void) {
  stk_text name = {0};
  stk_status_free(stk_text_read_file("/sys/class/dmi/id/product_name", &name));
  bool found = stk_bytes_start_with(stk_bytes_of(stk_text_of(&name)), "Google");
  stk_text_free(&name);
  return found;
}

/* In a new pod the server takes seconds to start. Where none is expected, the wait is shorter. */
static stk_status from_metadata(stk_identity *out) {
  const char *host =
      stk_either(stk_environment("GCE_METADATA_HOST"), stk_environment("GCE_METADATA_ROOT"));
  stk_persistence limits = {
      .stall_ms = stk_small_count(stk_environment("GCE_METADATA_TIMEOUT"), 3) * INT64_C(1000),
      .first_pause_ms = 500,
      .attempts = 5,
      .unheard_attempts = host || is_googles_machine() ? 5 : 1};
  stk_request request =
      stk_metadata_request(stk_either(host, "metadata.google.internal"),
                           "/computeMetadata/v1/instance/service-accounts/default/token", limits);
  stk_request_header(&request, "Metadata-Flavor", "", "Google");
  stk_text reply = {0};
  int answer = 0;
  stk_status status = stk_request_fetch(&request, &reply, &answer);
  if (!status) status = take_token(&reply, out);
  stk_text_free(&reply);
  if (stk_metadata_is_absent(status, answer)) return STK_OK;
  out->origin = "the credentials of the metadata server";
  return stk_annotate(status, "%s", out->origin);
}

static stk_status search(stk_identity *out) {
  const char *named = stk_environment("GOOGLE_APPLICATION_CREDENTIALS");
  if (named) return from_file(named, "the credentials in GOOGLE_APPLICATION_CREDENTIALS", out);
  const char *config = stk_environment("CLOUDSDK_CONFIG"), *home = stk_environment("HOME");
  const char *skip = stk_environment("NO_GCE_CHECK");
  stk_text path = {0};
  if (config || home)
    stk_text_add(&path, "%s%s/application_default_credentials.json", config ? config : home,
                 config ? "" : "/.config/gcloud");
  STK_TRY(stk_text_check(&path));
  out->origin = "no credentials; see `gcloud auth application-default login`";
  stk_status status = STK_OK;
  if (access(stk_text_of(&path), F_OK) == 0)
    status = from_file(path.data, "gcloud's application default credentials", out);
  else if (!skip || (strcasecmp(skip, "true") != 0 && strcmp(skip, "1") != 0))
    status = from_metadata(out);
  stk_text_free(&path);
  return status;
}

static stk_status find(stk_identity *out) {
  STK_TRY(search(out));
  const char *project = stk_environment("GOOGLE_CLOUD_QUOTA_PROJECT");
  return project ? STK_IDENTITY_SET(out->quota_project, project) : STK_OK;
}

static const char *const variables[] = {
    "GOOGLE_", "GCE_", "CLOUDSDK_CONFIG=", "NO_GCE_CHECK=", "HOME=", NULL};

const stk_identity_source stk_google_identities = {0, variables, find};
