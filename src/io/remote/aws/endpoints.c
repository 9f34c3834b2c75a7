#include "io/remote/aws/endpoints.h"

#include "io/remote/url.h"

static bool ignores_endpoints(const stk_aws_profile *profile) {
  return stk_aws_setting_is_on(profile, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
                               "ignore_configured_endpoint_urls");
}

static const char *endpoint_variable(const char *of_service) {
  return stk_either(stk_environment(of_service), stk_environment("AWS_ENDPOINT_URL"));
}

/* S3_ENDPOINT and S3_USE_HTTPS are TensorFlow's. */
static void add_s3_endpoint(stk_text *url, const stk_aws_profile *profile) {
  if (ignores_endpoints(profile)) return;
  const char *endpoint = endpoint_variable("AWS_ENDPOINT_URL_S3");
  const char *tensorflows = endpoint ? NULL : stk_environment("S3_ENDPOINT");
  if (!endpoint) endpoint = stk_aws_profile_endpoint(profile, "s3");
  if (tensorflows) {
    bool is_plain = *stk_either(stk_environment("S3_USE_HTTPS"), "1") == '0';
    stk_url_add_endpoint(url, is_plain ? "http://" : "https://", tensorflows);
  } else if (endpoint) {
    stk_url_add_private_endpoint(url, endpoint);
  }
}

stk_status stk_aws_route_read(const stk_aws_profile *profile, stk_aws_route *out) {
  const char *region = stk_either(stk_environment("AWS_REGION"),
                                  stk_aws_setting(profile, "AWS_DEFAULT_REGION", "region"));
  STK_TRY(STK_IDENTITY_SET(out->region, stk_either(region, "us-east-1")));
  if (!stk_is_plain_name(out->region, "-"))
    return stk_fail(STK_INVALID_ARGUMENT, "\"%s\" is not an AWS region", out->region);
  const char *style = stk_either(stk_aws_s3_setting(profile, "addressing_style"), "auto");
  if (strcmp(style, "auto") != 0 && strcmp(style, "path") != 0 && strcmp(style, "virtual") != 0)
    return stk_fail(STK_INVALID_ARGUMENT,
                    "AWS's addressing_style must be auto, path or virtual, not \"%s\"", style);
  out->is_fips = stk_aws_setting_is_on(profile, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint");
  out->is_dual_stack =
      stk_aws_setting_is_on(profile, "AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint");
  STK_TRY(STK_IDENTITY_SET(out->authorities,
                           stk_either(stk_aws_setting(profile, "AWS_CA_BUNDLE", "ca_bundle"), "")));
  stk_text url = {0};
  add_s3_endpoint(&url, profile);
  stk_status status =
      url.failed ? stk_out_of_memory() : STK_IDENTITY_SET(out->endpoint, stk_text_of(&url));
  stk_text_free(&url);
  out->prefers_hosts =
      strcmp(style, "virtual") == 0 || (strcmp(style, "auto") == 0 && !*out->endpoint);
  return status;
}

static void add_amazon(stk_text *url, const stk_aws_route *route, const char *service,
                       const char *region) {
  stk_text_add(url, "%s%s%s.%s.amazonaws.com%s", service, route->is_fips ? "-fips" : "",
               route->is_dual_stack && strcmp(service, "s3") == 0 ? ".dualstack" : "", region,
               strncmp(region, "cn-", 3) == 0 ? ".cn" : "");
}

/* A certificate's wildcard covers no dot. */
static bool fits_a_host(const char *bucket, stk_url endpoint) {
  const char *allowed = ".abcdefghijklmnopqrstuvwxyz0123456789-";
  size_t size = strspn(bucket, allowed + !stk_url_has_scheme(endpoint, "http://"));
  return !bucket[size] && size >= 3 && size <= 63 && !stk_url_host_is_address(endpoint);
}

void stk_aws_add_bucket(stk_text *url, const stk_aws_route *route, const char *bucket,
                        const char *region) {
  stk_url endpoint = stk_url_split(*route->endpoint ? route->endpoint : "https://");
  bool is_in_host = route->prefers_hosts && fits_a_host(bucket, endpoint);
  stk_text_append(url, endpoint.scheme.data, endpoint.scheme.size);
  if (is_in_host) stk_text_add(url, "%s.", bucket);
  if (*route->endpoint)
    stk_text_add(url, "%s", endpoint.authority.data);
  else
    add_amazon(url, route, "s3", region);
  if (!is_in_host) stk_text_add(url, "/%s", bucket);
}

void stk_aws_add_sts(stk_text *url, const stk_aws_profile *profile, const stk_aws_route *route) {
  const char *endpoint = stk_either(endpoint_variable("AWS_ENDPOINT_URL_STS"),
                                    stk_aws_profile_endpoint(profile, "sts"));
  if (endpoint && !ignores_endpoints(profile)) {
    stk_url_add_private_endpoint(url, endpoint);
  } else {
    stk_text_add(url, "https://");
    add_amazon(url, route, "sts", route->region);
  }
}
