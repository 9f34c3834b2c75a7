/* AWS credentials, in the order of AWS's own tools: the environment, a web identity, the profile,
 * the container's service and the instance's. */
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/bytes.h"
#include "base/util.h"
#include "io/remote/identity.h"
#include "io/remote/store.h"

static const char *either(const char *first, const char *second) { return first ? first : second; }
static const char *variable(const char *name) { return either(stk_environment(name), ""); }

/* ---- The profile ---- */

typedef struct {
  const char *name;
  stk_text credentials, config;
  stk_text value; /* the last that was looked up */
} profile;

static stk_status read_if_there(const char *name, const char *in_home, stk_text *out) {
  stk_text path = {0};
  if (stk_environment(name))
    stk_text_add(&path, "%s", variable(name));
  else
    stk_text_add(&path, "%s/.aws/%s", variable("HOME"), in_home);
  stk_status status =
      path.failed ? stk_out_of_memory() : stk_text_read_file(stk_text_of(&path), out);
  stk_code code = stk_status_code(status);
  if (code == STK_NOT_FOUND || (code == STK_PERMISSION_DENIED && !stk_environment(name))) {
    stk_status_free(status);
    status = STK_OK;
  }
  status = stk_annotate(status, "%s", stk_text_of(&path));
  stk_text_free(&path);
  return status;
}

static stk_bytes trimmed(const char *start, const char *end) {
  while (start < end && (unsigned char)*start <= ' ') start++;
  while (start < end && (unsigned char)end[-1] <= ' ') end--;
  return (stk_bytes){(const unsigned char *)start, (size_t)(end - start)};
}

/* With no key, says whether the section is there. */
static bool find_in_ini(const char *ini, const char *section, const char *key, stk_text *value) {
  if (strncmp(ini, "\xef\xbb\xbf", 3) == 0) ini += 3;
  bool inside = false;
  for (const char *end = NULL; *ini; ini = end + (*end != 0)) {
    end = ini + strcspn(ini, "\r\n");
    const char *line = ini + strspn(ini, " \t");
    const char *mark = line + strcspn(line, *line == '[' ? "]\r\n" : "=\r\n");
    if (*line == '[') {
      bool has_lead = strncmp(line, "[profile ", 9) == 0;
      inside = stk_bytes_are(trimmed(line + (has_lead ? 9 : 1), mark), section);
      if (inside && !key) return true;
    } else if (inside && *mark == '=') {
      stk_bytes name = trimmed(line, mark), found = trimmed(mark + 1, end);
      if (name.size != strlen(key) || strncasecmp(line, key, name.size) != 0) continue;
      stk_text_append(value, found.data, found.size);
      return found.size > 0;
    }
  }
  return false;
}

/* Borrowed until the next look-up; NULL if it is not set. */
static const char *setting(profile *from, const char *key) {
  from->value.size = 0;
  bool found = find_in_ini(stk_text_of(&from->credentials), from->name, key, &from->value) ||
               find_in_ini(stk_text_of(&from->config), from->name, key, &from->value);
  return found ? stk_text_of(&from->value) : NULL;
}

static stk_status from_profile(profile *from, stk_identity *out) {
  static const char *const indirect[] = {"role_arn", "sso_session", "sso_start_url",
                                         "credential_process"};
  if (stk_environment("AWS_PROFILE") && strcmp(from->name, "default") != 0 && !setting(from, NULL))
    return stk_fail(STK_INVALID_ARGUMENT, "there is no profile \"%s\"", from->name);
  for (size_t i = 0; i < STK_COUNT_OF(indirect); i++)
    if (setting(from, indirect[i]) && (i == 0 || !setting(from, "aws_access_key_id")))
      return stk_fail(STK_UNIMPLEMENTED,
                      "profile \"%s\" uses %s, which Stoker does not follow; run "
                      "eval \"$(aws configure export-credentials --format env)\" first",
                      from->name, indirect[i]);
  STK_TRY(STK_IDENTITY_SET(out->key_id, either(setting(from, "aws_access_key_id"), "")));
  STK_TRY(STK_IDENTITY_SET(out->secret, either(setting(from, "aws_secret_access_key"), "")));
  return STK_IDENTITY_SET(out->token, either(setting(from, "aws_session_token"), ""));
}

/* ---- The other places. Each leaves the key empty if it does not apply. ---- */

static stk_status from_environment(profile *from, stk_identity *out) {
  (void)from;
  STK_TRY(STK_IDENTITY_SET(out->key_id, variable("AWS_ACCESS_KEY_ID")));
  if (!*out->key_id) return STK_OK;
  STK_TRY(STK_IDENTITY_SET(out->secret, variable("AWS_SECRET_ACCESS_KEY")));
  return STK_IDENTITY_SET(out->token, variable("AWS_SESSION_TOKEN"));
}

static double seconds_until(const char *utc) {
  struct tm parts = {0};
  if (!strptime(utc, "%Y-%m-%dT%H:%M:%S", &parts)) return 0;
  double left = difftime(timegm(&parts), time(NULL));
  return left > 1 ? left : 1;
}

static stk_status require_key(const stk_identity *identity) {
  return *identity->key_id ? STK_OK : stk_fail(STK_UNAUTHENTICATED, "the reply has no key");
}

static stk_status take_xml(const char *xml, stk_identity *out) {
  stk_text value = {0};
  stk_xml_find(xml, "AccessKeyId", &value);
  stk_status status = STK_IDENTITY_SET(out->key_id, stk_text_of(&value));
  stk_xml_find(xml, "SecretAccessKey", &value);
  if (!status) status = STK_IDENTITY_SET(out->secret, stk_text_of(&value));
  stk_xml_find(xml, "SessionToken", &value);
  if (!status) status = STK_IDENTITY_SET(out->token, stk_text_of(&value));
  stk_xml_find(xml, "Expiration", &value);
  out->lifetime_s = seconds_until(stk_text_of(&value));
  if (!status) status = stk_text_check(&value);
  stk_text_free(&value);
  return status ? status : require_key(out);
}

static stk_status fetch_json(stk_request *request, stk_identity *out) {
  stk_text reply = {0};
  stk_json *json = NULL;
  stk_status status = stk_request_fetch(request, 3, &reply);
  if (!status) status = stk_json_parse(&reply, &json);
  if (!status) status = STK_IDENTITY_SET(out->key_id, stk_json_text(json, "AccessKeyId"));
  if (!status) status = STK_IDENTITY_SET(out->secret, stk_json_text(json, "SecretAccessKey"));
  if (!status) status = STK_IDENTITY_SET(out->token, stk_json_text(json, "Token"));
  out->lifetime_s = seconds_until(stk_json_text(json, "Expiration"));
  stk_json_free(json);
  stk_text_free(&reply);
  return status ? status : require_key(out);
}

static stk_status read_token(const char *path, stk_text *token) {
  STK_TRY(stk_text_read_file(path, token));
  while (token->size && (unsigned char)token->data[token->size - 1] <= ' ')
    token->data[--token->size] = 0;
  return STK_OK;
}

static stk_status from_web_identity(profile *from, stk_identity *out) {
  (void)from;
  const char *path = stk_environment("AWS_WEB_IDENTITY_TOKEN_FILE");
  if (!path) return STK_OK;
  stk_text token = {0}, url = {0}, form = {0}, reply = {0};
  const char *endpoint =
      either(stk_environment("AWS_ENDPOINT_URL_STS"), stk_environment("AWS_ENDPOINT_URL"));
  if (endpoint)
    stk_url_add_endpoint(&url, endpoint);
  else
    stk_text_add(&url, "https://sts.%s.%s", out->region, stk_aws_domain(out->region));
  stk_status status = url.failed ? stk_out_of_memory() : read_token(path, &token);
  stk_text_add(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15");
  stk_text_add_encoded(&form, "&RoleArn=", variable("AWS_ROLE_ARN"), "");
  stk_text_add_encoded(
      &form, "&RoleSessionName=", either(stk_environment("AWS_ROLE_SESSION_NAME"), "stoker"), "");
  stk_text_add_encoded(&form, "&WebIdentityToken=", stk_text_of(&token), "");
  if (!status) status = stk_form_post(stk_text_of(&url), &form, &reply);
  if (!status) status = take_xml(stk_text_of(&reply), out);
  stk_text_free(&reply);
  stk_text_free(&form);
  stk_text_free(&url);
  stk_text_free(&token);
  return status;
}

static stk_status from_container(profile *from, stk_identity *out) {
  (void)from;
  const char *relative = stk_environment("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  const char *full = stk_environment("AWS_CONTAINER_CREDENTIALS_FULL_URI");
  const char *path = stk_environment("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  if (!relative && !full) return STK_OK;
  stk_text token = {0};
  stk_status status = path ? read_token(path, &token) : STK_OK;
  if (!status) {
    stk_request request =
        stk_metadata_request(relative ? "169.254.170.2" : full, either(relative, ""));
    const char *secret = path ? stk_text_of(&token) : variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    if (*secret) stk_request_header(&request, "Authorization", "", secret);
    status = fetch_json(&request, out);
  }
  stk_text_free(&token);
  return status;
}

static stk_request role_request(const char *host, const stk_text *session, const char *role) {
  stk_request request = stk_metadata_request(host, "/latest/meta-data/iam/security-credentials/");
  stk_text_add_encoded(&request.url, "", role, "+=,@");
  stk_request_header(&request, "X-aws-ec2-metadata-token", "", stk_text_of(session));
  return request;
}

/* IMDSv2. */
static stk_status from_instance(profile *from, stk_identity *out) {
  (void)from;
  if (strcasecmp(variable("AWS_EC2_METADATA_DISABLED"), "true") == 0) return STK_OK;
  const char *host =
      either(stk_environment("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "169.254.169.254");
  stk_text session = {0}, role = {0};
  stk_request request = stk_metadata_request(host, "/latest/api/token");
  request.method = "PUT";
  stk_request_header(&request, "X-aws-ec2-metadata-token-ttl-seconds", "", "300");
  stk_status status = stk_request_fetch(&request, 2, &session);
  if (!status) {
    request = role_request(host, &session, "");
    status = stk_request_fetch(&request, 3, &role);
  }
  if (!status) {
    if (role.data) role.data[strcspn(role.data, "\r\n")] = 0;
    request = role_request(host, &session, stk_text_of(&role));
    status = fetch_json(&request, out);
  } else if (stk_metadata_is_absent(status)) {
    status = STK_OK;
  }
  stk_text_free(&role);
  stk_text_free(&session);
  return status;
}

static stk_status search(profile *from, stk_identity *out) {
  static const struct {
    const char *origin;
    stk_status (*find)(profile *from, stk_identity *out);
  } places[] = {{"the credentials in AWS_ACCESS_KEY_ID", from_environment},
                {"the credentials from AWS_WEB_IDENTITY_TOKEN_FILE", from_web_identity},
                {"the credentials of the AWS profile", from_profile},
                {"the credentials of the container", from_container},
                {"the credentials of the EC2 instance", from_instance}};
  const char *region = either(stk_environment("AWS_REGION"), stk_environment("AWS_DEFAULT_REGION"));
  STK_TRY(
      STK_IDENTITY_SET(out->region, either(region, either(setting(from, "region"), "us-east-1"))));
  if (!stk_is_plain_name(out->region, "-"))
    return stk_fail(STK_INVALID_ARGUMENT, "\"%s\" is not an AWS region", out->region);
  const char *endpoint =
      either(stk_environment("AWS_ENDPOINT_URL_S3"), stk_environment("AWS_ENDPOINT_URL"));
  STK_TRY(
      STK_IDENTITY_SET(out->endpoint, either(endpoint, either(setting(from, "endpoint_url"), ""))));
  for (size_t i = 0; i < STK_COUNT_OF(places); i++) {
    out->origin = places[i].origin;
    STK_TRY(stk_annotate(places[i].find(from, out), "%s", out->origin));
    if (*out->key_id && !*out->secret)
      return stk_fail(STK_UNAUTHENTICATED, "%s: the secret key is missing", out->origin);
    if (*out->key_id) return STK_OK;
  }
  out->origin = "no credentials; see `aws configure`";
  return STK_OK;
}

static stk_status find(stk_identity *out) {
  profile from = {.name = either(stk_environment("AWS_PROFILE"), "default")};
  stk_status status =
      read_if_there("AWS_SHARED_CREDENTIALS_FILE", "credentials", &from.credentials);
  if (!status) status = read_if_there("AWS_CONFIG_FILE", "config", &from.config);
  if (!status) status = search(&from, out);
  if (!status) status = stk_text_check(&from.value);
  stk_text_free(&from.value);
  stk_text_free(&from.config);
  stk_text_free(&from.credentials);
  return status;
}

// clang-format off
static const char *const variables[] = {
    "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE", "HOME",
    "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_REGION", "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_STS", "AWS_ROLE_ARN",
    "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_EC2_METADATA_DISABLED",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT", NULL};
// clang-format on

const stk_identity_source stk_aws_identities = {1, variables, find};
