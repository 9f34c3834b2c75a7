/* One HTTP request and its reply. One thread, started at first use, runs all the transfers of the
 * process and keeps their connections; so they go on while their owners do something else. A
 * transfer belongs to one thread at a time. No message here quotes a URL, a header or a body. */
#ifndef STK_IO_REMOTE_TRANSFER_H
#define STK_IO_REMOTE_TRANSFER_H

#include <stdint.h>

#include "io/remote/text.h"
#include "stoker/dtype.h"

/* How long to keep at a request. A zero takes the option, or the usual. */
typedef struct {
  int64_t stall_ms;         /* the longest wait for a byte */
  int64_t first_pause_ms;   /* which then doubles */
  int64_t attempts;         /* in a row without progress */
  int64_t unheard_attempts; /* the same, where nothing answers */
} stk_persistence;

/* A zeroed request is a GET that follows no redirect. */
typedef struct {
  const char *method;
  stk_text url;
  stk_text headers;     /* each ends with a NUL */
  stk_text authorities; /* a file of those to trust, instead of the usual */
  stk_bytes body;       /* borrowed until the transfer is closed */
  bool has_bad_header;  /* one was left out for holding a control character */
  bool may_redirect;    /* only for a request without credentials in its headers */
  bool avoids_proxy;
  stk_persistence persistence;
  uint64_t identity;           /* the serial number of its credentials, */
  const char *identity_origin; /* and where they are from */
} stk_request;

void stk_request_header(stk_request *request, const char *name, const char *lead,
                        const char *value);
void stk_request_free(stk_request *request);

/* What tells one content of an object from another. Empty where the server does not say. */
typedef struct {
  char generation[32], etag[160], modified[48];
} stk_object_version;

typedef struct {
  int status;
  int64_t length, first, total; /* from Content-Length and Content-Range, or -1 */
  int64_t retry_after_s;
  stk_object_version version;
  char region[48];
  bool is_gzip;       /* its Content-Encoding */
  bool never_reached; /* no connection to this host has succeeded so far */
} stk_reply;

typedef struct stk_transfer stk_transfer;

/* Holds up to `capacity` bytes of the body, then waits for them to be read. */
stk_status stk_transfer_start(const stk_request *request, int64_t capacity, stk_transfer **out);

/* Accepts NULL. Waits only if the request has a body. */
void stk_transfer_close(stk_transfer *transfer);

/* Whether stk_transfer_reply would return at once. */
bool stk_transfer_is_answered(stk_transfer *transfer);

/* Failures that another try may cure are STK_UNAVAILABLE and STK_DEADLINE_EXCEEDED. */
stk_status stk_transfer_reply(stk_transfer *transfer, stk_reply *out);

/* Reads at least one byte of the body, or none at its end. `into` may be NULL. */
stk_status stk_transfer_read(stk_transfer *transfer, void *into, int64_t size, int64_t *got);

/* Once the body has been read: the whole URL that a redirect names, or "". Borrowed. */
const char *stk_transfer_location(stk_transfer *transfer);

#endif
