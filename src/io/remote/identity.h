/* Credentials, found once for all threads and renewed before they expire. No message quotes one. */
#ifndef STK_IO_REMOTE_IDENTITY_H
#define STK_IO_REMOTE_IDENTITY_H

#include <string.h>

#include "io/remote/exchange.h"

/* With no token and no key, requests are anonymous. */
typedef struct {
  char token[8192], key_id[256], secret[256];
  char region[48], endpoint[512];
  const char *origin; /* completes "a request with" */
  double lifetime_s;  /* 0 if it has none */
  uint64_t serial;
} stk_identity;

typedef struct {
  int slot;                     /* 0 or 1 */
  const char *const *variables; /* a change to one of these starts the search again; NULL ends */
  stk_status (*find)(stk_identity *out);
} stk_identity_source;

extern const stk_identity_source stk_google_identities, stk_aws_identities;

stk_status stk_identity_get(const stk_identity_source *source, stk_identity *out);

/* A server has refused it: the next request looks again, unless another already has. */
void stk_identity_doubt(const stk_identity_source *source, uint64_t serial);

static inline const char *stk_aws_domain(const char *region) {
  return strncmp(region, "cn-", 3) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
}

/* For those who find them: */

#define STK_IDENTITY_SET(field, value) stk_identity_set(field, sizeof(field), value)
stk_status stk_identity_set(char *field, size_t room, const char *value);

/* A request to the service on the machine's own link, which may well not be there. */
stk_request stk_metadata_request(const char *endpoint, const char *path);

/* Frees a failure that means only that there is no such service, and says whether it was one. */
bool stk_metadata_is_absent(stk_status failure);

/* POSTs a form, which it frees. */
stk_status stk_form_post(const char *url, stk_text *form, stk_text *reply);

#endif
