/* Amazon's own hosts, which no other test may name. Nothing here makes a request. */
#include "io/remote/aws/endpoints.h"

#include <stdlib.h>

#include "check.h"

static void assert_bucket_url(const char *variable, const char *value, const char *bucket,
                              const char *expected) {
  clearenv();
  setenv(variable, value, 1);
  stk_aws_route route = {0};
  stk_text url = {0};
  assert_ok(stk_aws_route_read(&(stk_aws_profile){.name = "default"}, &route));
  stk_aws_add_bucket(&url, &route, bucket, route.region);
  assert_string_equal(stk_text_of(&url), expected);
  stk_text_free(&url);
}

static void buckets_are_where_botocore_puts_them(void **state) {
  (void)state;
  assert_bucket_url("AWS_REGION", "eu-west-3", "data", "https://data.s3.eu-west-3.amazonaws.com");
  assert_bucket_url("AWS_REGION", "eu-west-3", "a.b", "https://s3.eu-west-3.amazonaws.com/a.b");
  assert_bucket_url("AWS_DEFAULT_REGION", "cn-north-1", "data",
                    "https://data.s3.cn-north-1.amazonaws.com.cn");
  assert_bucket_url("AWS_USE_FIPS_ENDPOINT", "true", "data",
                    "https://data.s3-fips.us-east-1.amazonaws.com");
  assert_bucket_url("AWS_USE_DUALSTACK_ENDPOINT", "True", "data",
                    "https://data.s3.dualstack.us-east-1.amazonaws.com");
}

static void a_bare_host_means_https_unless_it_is_this_machine(void **state) {
  (void)state;
  assert_bucket_url("AWS_ENDPOINT_URL", "store.invalid:9", "data", "https://store.invalid:9/data");
  assert_bucket_url("AWS_ENDPOINT_URL", "[::1]:9/", "data", "http://[::1]:9/data");
}

static void the_token_service_is_regional_unless_it_is_named(void **state) {
  (void)state;
  const stk_aws_profile profile = {.name = "default"};
  const stk_aws_route route = {.region = "eu-west-3"};
  stk_text urls = {0};
  setenv("AWS_ENDPOINT_URL_STS", "https://sts.invalid", 1);
  stk_aws_add_sts(&urls, &profile, &route);
  setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true", 1);
  stk_aws_add_sts(&urls, &profile, &route);
  assert_string_equal(stk_text_of(&urls), "https://sts.invalidhttps://sts.eu-west-3.amazonaws.com");
  stk_text_free(&urls);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(buckets_are_where_botocore_puts_them),
      cmocka_unit_test(a_bare_host_means_https_unless_it_is_this_machine),
      cmocka_unit_test(the_token_service_is_regional_unless_it_is_named)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
