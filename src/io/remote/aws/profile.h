/* The settings that AWS's own tools share: the environment, and a profile in two INI files. */
#ifndef STK_IO_REMOTE_AWS_PROFILE_H
#define STK_IO_REMOTE_AWS_PROFILE_H

#include "base/arena.h"
#include "io/remote/text.h"

typedef enum { STK_AWS_CREDENTIALS_FILE, STK_AWS_CONFIG_FILE, STK_AWS_FILES } stk_aws_file;

/* `parent` is the key that an indented one stands under, or "". */
typedef struct {
  stk_aws_file file;
  const char *kind, *section; /* such as "profile" and "work" */
  const char *parent, *key, *value;
} stk_aws_entry;

/* Zero it first, and free it with stk_arena_free, also after a failure. */
typedef struct {
  stk_arena arena;
  const char *name;
  STK_LIST(stk_aws_entry) entries; /* a section's first has no key */
} stk_aws_profile;

stk_status stk_aws_profile_read(stk_aws_profile *profile);

/* All of these give NULL for what is unset or empty. */

/* The variable, which may be NULL; or else the profile's key, in either file. */
const char *stk_aws_setting(const stk_aws_profile *profile, const char *variable, const char *key);
bool stk_aws_setting_is_on(const stk_aws_profile *profile, const char *variable, const char *key);

const char *stk_aws_setting_in(const stk_aws_profile *profile, stk_aws_file file, const char *key);

/* What is indented under `s3 =`. */
const char *stk_aws_s3_setting(const stk_aws_profile *profile, const char *key);

/* The endpoint_url that the profile gives for "s3" or "sts". */
const char *stk_aws_profile_endpoint(const stk_aws_profile *profile, const char *service);

#endif
