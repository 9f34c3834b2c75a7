/* AWS credentials, in the order of AWS's own tools: the environment, a web identity, the profile,
 * the container's service and the instance's. */
#include <strings.h>
#include <time.h>

#include "base/util.h"
#include "io/remote/aws/endpoints.h"
#include "io/remote/url.h"

#define ECS_HOST "169.254.170.2"

static const char *variable(const char *name) { return stk_either(stk_environment(name), ""); }

/* Each place leaves the key empty if it does not apply. */

static stk_status take_keys(stk_identity *out, const char *id, const char *secret,
                            const char *token) {
  if (!id) return STK_OK;
  STK_TRY(STK_IDENTITY_SET(out->key_id, id));
  STK_TRY(STK_IDENTITY_SET(out->secret, stk_either(secret, "")));
  return STK_IDENTITY_SET(out->token, stk_either(token, ""));
}

static stk_status from_environment(const stk_aws_profile *profile, stk_identity *out) {
  (void)profile;
  return take_keys(
      out, stk_environment("AWS_ACCESS_KEY_ID"), stk_environment("AWS_SECRET_ACCESS_KEY"),
      stk_either(stk_environment("AWS_SECURITY_TOKEN"), stk_environment("AWS_SESSION_TOKEN")));
}

/* ---- The profile ---- */

/* Passing over it would sign as somebody else. */
static stk_status refuse(const stk_aws_profile *profile, const char *key) {
  if (!stk_aws_setting(profile, NULL, key)) return STK_OK;
  return stk_fail(STK_UNIMPLEMENTED,
                  "profile \"%s\" uses %s, which Stoker does not follow; run "
                  "eval \"$(aws configure export-credentials --format env)\" first",
                  profile->name, key);
}

static stk_status from_assumed_role(const stk_aws_profile *profile, stk_identity *out) {
  (void)out;
  if (stk_aws_setting(profile, NULL, "web_identity_token_file")) return STK_OK;
  return refuse(profile, "role_arn");
}

static stk_status from_file(const stk_aws_profile *profile, stk_aws_file file, stk_identity *out) {
  return take_keys(out, stk_aws_setting_in(profile, file, "aws_access_key_id"),
                   stk_aws_setting_in(profile, file, "aws_secret_access_key"),
                   stk_either(stk_aws_setting_in(profile, file, "aws_security_token"),
                              stk_aws_setting_in(profile, file, "aws_session_token")));
}

static stk_status from_profile(const stk_aws_profile *profile, stk_identity *out) {
  STK_TRY(refuse(profile, "sso_role_name"));
  STK_TRY(from_file(profile, STK_AWS_CREDENTIALS_FILE, out));
  if (*out->key_id) return STK_OK;
  STK_TRY(refuse(profile, "login_session"));
  STK_TRY(refuse(profile, "credential_process"));
  STK_TRY(from_file(profile, STK_AWS_CONFIG_FILE, out));
  if (*out->key_id) return STK_OK;
  STK_TRY(refuse(profile, "sso_session"));
  return refuse(profile, "sso_start_url");
}

/* ---- Services that lend a role ---- */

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
  stk_status status = stk_request_fetch(request, &reply, NULL);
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

static stk_status from_web_identity(const stk_aws_profile *profile, stk_identity *out) {
  const char *path =
      stk_aws_setting(profile, "AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file");
  const char *role = stk_aws_setting(profile, "AWS_ROLE_ARN", "role_arn");
  const char *session = stk_aws_setting(profile, "AWS_ROLE_SESSION_NAME", "role_session_name");
  if (!path) return STK_OK;
  if (!role) return stk_fail(STK_INVALID_ARGUMENT, "AWS_ROLE_ARN names no role for it");
  stk_text token = {0}, form = {0}, reply = {0};
  stk_status status = read_token(path, &token);
  if (!status) {
    stk_request request = {0};
    stk_aws_add_sts(&request.url, profile, &out->route);
    stk_text_add(&request.authorities, "%s", out->route.authorities);
    stk_text_add(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15");
    stk_text_add_encoded(&form, "&RoleArn=", role, "");
    stk_text_add_encoded(&form, "&RoleSessionName=", stk_either(session, "stoker"), "");
    stk_text_add_encoded(&form, "&WebIdentityToken=", stk_text_of(&token), "");
    status = stk_form_post(&request, &form, &reply);
  }
  if (!status) status = take_xml(stk_text_of(&reply), out);
  stk_text_free(&reply);
  stk_text_free(&token);
  return status;
}

/* Anywhere else, the token and the keys would cross a network in the clear. */
static bool may_lend_to_container(stk_url url) {
  return stk_url_has_scheme(url, "https://") || stk_url_is_loopback(url) ||
         stk_bytes_are(url.host, ECS_HOST) || stk_bytes_are(url.host, "169.254.170.23") ||
         stk_bytes_are(url.host, "fd00:ec2::23");
}

static stk_status from_container(const stk_aws_profile *profile, stk_identity *out) {
  (void)profile;
  const char *relative = stk_environment("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  const char *full = stk_environment("AWS_CONTAINER_CREDENTIALS_FULL_URI");
  const char *path = stk_environment("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  if (!relative && !full) return STK_OK;
  stk_request request = stk_metadata_request(relative ? ECS_HOST : full, stk_either(relative, ""),
                                             (stk_persistence){.stall_ms = 2000, .attempts = 5});
  stk_text token = {0};
  stk_status status = stk_text_check(&request.url);
  if (!status && !may_lend_to_container(stk_url_split(stk_text_of(&request.url))))
    status = stk_fail(STK_INVALID_ARGUMENT,
                      "their URI must use HTTPS, or name this machine or the agent of ECS or EKS");
  if (!status && path) status = read_token(path, &token);
  const char *secret = path ? stk_text_of(&token) : variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
  if (*secret) stk_request_header(&request, "Authorization", "", secret);
  if (!status) status = fetch_json(&request, out);
  stk_request_free(&request);
  stk_text_free(&token);
  return status;
}

static stk_request instance_request(const stk_aws_profile *profile, const char *path) {
  const char *mode = stk_aws_setting(profile, "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
                                     "ec2_metadata_service_endpoint_mode");
  const char *usual = mode && strcasecmp(mode, "ipv6") == 0 ? "[fd00:ec2::254]" : "169.254.169.254";
  const char *host = stk_aws_setting(profile, "AWS_EC2_METADATA_SERVICE_ENDPOINT",
                                     "ec2_metadata_service_endpoint");
  int seconds = stk_small_count(
      stk_aws_setting(profile, "AWS_METADATA_SERVICE_TIMEOUT", "metadata_service_timeout"), 1);
  int attempts = stk_small_count(stk_aws_setting(profile, "AWS_METADATA_SERVICE_NUM_ATTEMPTS",
                                                 "metadata_service_num_attempts"),
                                 1);
  return stk_metadata_request(stk_either(host, usual), path,
                              (stk_persistence){.stall_ms = seconds * INT64_C(1000),
                                                .attempts = stk_max(attempts, 3),
                                                .unheard_attempts = attempts});
}

static stk_request role_request(const stk_aws_profile *profile, const stk_text *session,
                                const char *role) {
  stk_request request = instance_request(profile, "/latest/meta-data/iam/security-credentials/");
  stk_text_add_encoded(&request.url, "", role, "+=,@");
  if (session->size) stk_request_header(&request, "X-aws-ec2-metadata-token", "", session->data);
  if (session->size || *role) request.persistence.unheard_attempts = 0; /* it is there */
  return request;
}

/* IMDSv2's token may not survive the extra hop into a container; IMDSv1 goes without. */
static stk_status from_instance(const stk_aws_profile *profile, stk_identity *out) {
  if (strcasecmp(variable("AWS_EC2_METADATA_DISABLED"), "true") == 0) return STK_OK;
  stk_text session = {0}, role = {0};
  stk_request request = instance_request(profile, "/latest/api/token");
  request.method = "PUT";
  stk_request_header(&request, "X-aws-ec2-metadata-token-ttl-seconds", "", "300");
  int answer = 0;
  stk_status status = stk_request_fetch(&request, &session, &answer);
  if (status) session.size = 0;
  if (!stk_aws_setting_is_on(profile, "AWS_EC2_METADATA_V1_DISABLED", "ec2_metadata_v1_disabled") &&
      stk_metadata_is_absent(status, 0))
    status = STK_OK;
  if (!status) {
    request = role_request(profile, &session, "");
    status = stk_request_fetch(&request, &role, &answer);
  }
  if (!status && role.size) {
    role.data[strcspn(role.data, "\r\n")] = 0;
    request = role_request(profile, &session, role.data);
    status = fetch_json(&request, out);
  } else if (stk_metadata_is_absent(status, answer)) {
    status = STK_OK;
  }
  stk_text_free(&role);
  stk_text_free(&session);
  return status;
}

/* ---- The search ---- */

static stk_status search(const stk_aws_profile *profile, stk_identity *out) {
  static const struct {
    const char *origin;
    stk_status (*find)(const stk_aws_profile *profile, stk_identity *out);
  } places[] = {{"the credentials in AWS_ACCESS_KEY_ID", from_environment},
                {"the credentials of the AWS profile", from_assumed_role},
                {"the credentials from AWS_WEB_IDENTITY_TOKEN_FILE", from_web_identity},
                {"the credentials of the AWS profile", from_profile},
                {"the credentials of the container", from_container},
                {"the credentials of the EC2 instance", from_instance}};
  for (size_t i = 0; i < STK_COUNT_OF(places); i++) {
    out->origin = places[i].origin;
    STK_TRY(stk_annotate(places[i].find(profile, out), "%s", out->origin));
    if (*out->key_id && !*out->secret)
      return stk_fail(STK_UNAUTHENTICATED, "%s: the secret key is missing", out->origin);
    if (*out->key_id) return STK_OK;
  }
  out->origin = "no credentials; see `aws configure`";
  return STK_OK;
}

static stk_status find(stk_identity *out) {
  stk_aws_profile profile = {0};
  stk_status status = stk_aws_profile_read(&profile);
  if (!status) status = stk_aws_route_read(&profile, &out->route);
  if (!status) status = search(&profile, out);
  stk_arena_free(&profile.arena);
  return status;
}

static const char *const variables[] = {"AWS_", "S3_", "HOME=", NULL};

const stk_identity_source stk_aws_identities = {1, variables, find};
