/* Credentials, found once for all threads and renewed before they expire. No message quotes one. */
#ifndef STK_IO_REMOTE_IDENTITY_H
#define STK_IO_REMOTE_IDENTITY_H

#include <string.h>

#include "io/remote/exchange.h"

/* How S3 is reached. */
typedef struct {
  char region[48], endpoint[512], authorities[1024];
  bool prefers_hosts; /* a bucket's name goes in the host, where it can */
  bool is_fips, is_dual_stack;
} stk_aws_route;

/* With no token and no key, requests are anonymous. */
typedef struct {
  char token[8192], key_id[256], secret[256];
  char quota_project[128]; /* Google's */
  stk_aws_route route;
  const char *origin; /* completes "a request with" */
  double lifetime_s;  /* 0 if it has none */
  uint64_t serial;
} stk_identity;

typedef struct {
  int slot; /* 0 or 1 */
  /* A change to a variable that starts like one of these starts the search again. NULL ends. */
  const char *const *variables;
  stk_status (*find)(stk_identity *out);
} stk_identity_source;

extern const stk_identity_source stk_google_identities, stk_aws_identities;

stk_status stk_identity_get(const stk_identity_source *source, stk_identity *out);

/* A server has refused it: the next request looks again, unless another already has. */
void stk_identity_doubt(const stk_identity_source *source, uint64_t serial);

/* For those who find them: */

#define STK_IDENTITY_SET(field, value) stk_identity_set(field, sizeof(field), value)
stk_status stk_identity_set(char *field, size_t room, const char *value);

/* A request to the service on the machine's own link, which may well not be there. */
stk_request stk_metadata_request(const char *endpoint, const char *path, stk_persistence limits);

/* Frees a failure that means only that there is no such service, or that it has no credentials, and
 * says whether it was one. `answer` is as stk_request_fetch gave it. */
bool stk_metadata_is_absent(stk_status failure, int answer);

/* POSTs a form. Frees it and the request. */
stk_status stk_form_post(stk_request *request, stk_text *form, stk_text *reply);

#endif
