/* What stores and token services answer, and files of credentials. Each input starts with a byte of
 * choices, and ends with a script for fake_transfers.c. */
#include <stdio.h>
#include <unistd.h>

#include "fuzz.h"
#include "io/files.h"
#include "io/remote/identity.h"

#define HOST "http://store.invalid"
#define SECRET "s3cret"

/* A new home makes the library forget the last input's credentials. */
static void set_variables(char *one, char *other) {
  static char home[32];
  static unsigned count;
  static char *variables[] = {NULL,
                              NULL,
                              home,
                              "STORAGE_EMULATOR_HOST=" HOST,
                              "GCE_METADATA_HOST=" HOST,
                              "AWS_ENDPOINT_URL=" HOST,
                              "AWS_EC2_METADATA_SERVICE_ENDPOINT=" HOST,
                              NULL};
  snprintf(home, sizeof home, "HOME=/nonexistent/%u", count++);
  variables[0] = one;
  variables[1] = other;
  environ = variables;
}

static bool accepts(stk_status status) {
  FUZZ_CHECK(!strstr(stk_status_message(status), SECRET));
  return fuzz_accepts(status);
}

static void start(fuzz_input script) {
  set_variables("AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=" SECRET);
  fuzz_script_replies(fuzz_bytes(script));
}

void fuzz_store_read(fuzz_input input) {
  static const char *const paths[] = {"gs://bucket/key", "s3://bucket/key", HOST "/key"};
  unsigned how = fuzz_choice(&input);
  start(input);
  stk_source *source = NULL;
  if (!accepts(stk_file_open(paths[(how & 3) % 3], how & 4 ? 5 : 0, &source))) return;
  size_t total = 0;
  for (int64_t got = 1; got; total += (size_t)got) {
    char part[7];
    if (!accepts(source->read(source, part, sizeof part, &got))) break;
    FUZZ_CHECK(source->progress(source) >= 0 && source->progress(source) <= 1);
    if (!total && how & 8) source->seek(source, how & 16 ? 3 : 3 << 20);
  }
  FUZZ_CHECK(total <= input.size || source->is_expanded);
  source->close(source);
}

void fuzz_store_list(fuzz_input input) {
  static const char *const patterns[] = {"gs://bucket/a*",   "s3://bucket/a*", "gs://bucket/*/b?",
                                         "s3://bucket/*/b?", "gs://bucket/a",  "s3://bucket/a/"};
  const char *pattern = patterns[fuzz_choice(&input) % STK_COUNT_OF(patterns)];
  start(input);
  stk_path_list found = {0};
  accepts(stk_file_glob(pattern, &found));
  for (int i = 0; i < found.paths.count; i++)
    FUZZ_CHECK(strncmp(found.paths.items[i], pattern, strlen("gs://bucket/")) == 0);
  stk_arena_free(&found.arena);
}

/* A file, a form feed and the script. */
void fuzz_credentials(fuzz_input input) {
  static const struct {
    const stk_identity_source *source;
    char *variable, *other;
  } places[] = {
      {&stk_google_identities, "GOOGLE_APPLICATION_CREDENTIALS=file", "NO_GCE_CHECK=1"},
      {&stk_google_identities, "GOOGLE_APPLICATION_CREDENTIALS=", "NO_GCE_CHECK="},
      {&stk_aws_identities, "AWS_SHARED_CREDENTIALS_FILE=file", "AWS_PROFILE="},
      {&stk_aws_identities, "AWS_CONFIG_FILE=file", "AWS_PROFILE=work"},
      {&stk_aws_identities, "AWS_WEB_IDENTITY_TOKEN_FILE=file", "AWS_ROLE_ARN=role"},
      {&stk_aws_identities, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=file",
       "AWS_CONTAINER_CREDENTIALS_FULL_URI=" HOST},
  };
  size_t place = fuzz_choice(&input) % STK_COUNT_OF(places);
  const unsigned char *end = memchr(input.data, '\f', input.size);
  stk_bytes file = {input.data, end ? (size_t)(end - input.data) : input.size};
  fuzz_put_file("file", file);
  if (end) fuzz_script_replies((stk_bytes){end + 1, input.size - file.size - 1});
  set_variables(places[place].variable, places[place].other);
  stk_identity identity;
  fuzz_accepts(stk_identity_get(places[place].source, &identity));
}
