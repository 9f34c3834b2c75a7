/* A request that is made again, after a pause that grows, until it succeeds or is hopeless. */
#ifndef STK_IO_REMOTE_EXCHANGE_H
#define STK_IO_REMOTE_EXCHANGE_H

#include "io/remote/transfer.h"

/* Embed one, zeroed but for the first fields. */
typedef struct stk_exchange {
  /* Builds the request anew for each attempt, so that it has fresh credentials. */
  stk_status (*prepare)(const struct stk_exchange *exchange, stk_request *request);
  /* After a refusal: mends its cause if it can, and says whether it did. Optional. */
  bool (*recover)(const struct stk_exchange *exchange);
  /* Learns what it can from a refusal's body, and returns advice for the message, or NULL.
   * Optional. */
  const char *(*study)(struct stk_exchange *exchange, const char *refusal);

  stk_transfer *transfer; /* NULL between attempts */
  stk_reply reply;
  char error_code[48]; /* the word that a refusal's body gives for it, such as NoSuchBucket */
  stk_persistence persistence;
  uint64_t identity;
  const char *identity_origin;
  bool may_redirect, is_secure;
  int failures, recoveries, redirects;
  int64_t not_before_ns;
} stk_exchange;

/* Brings the exchange, through redirects if it may, to a reply of 2xx or 416 and sets *accepted;
 * the body is then read from the transfer. Without `wait` it goes only as far as it can at once. */
stk_status stk_exchange_advance(stk_exchange *exchange, int64_t capacity, bool wait,
                                bool *accepted);

/* Ends an attempt that has failed. Returns the failure, unless another attempt is to follow. */
stk_status stk_exchange_retry(stk_exchange *exchange, stk_status failure);

void stk_exchange_close(stk_exchange *exchange);

/* The whole of a reply of modest size. The caller frees `body`, also after a failure. */
stk_status stk_exchange_fetch(stk_exchange *exchange, stk_text *body);

/* The same for a request that is the same each time. Frees the request. `answer`, which may be
 * NULL, is set to the last attempt's status, or to 0 if it had none. */
stk_status stk_request_fetch(stk_request *request, stk_text *body, int *answer);

#endif
