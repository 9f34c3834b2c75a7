/* What transfer.c needs of request.c. */
#ifndef STK_IO_REMOTE_REQUEST_H
#define STK_IO_REMOTE_REQUEST_H

#include "io/remote/libraries.h"
#include "io/remote/transfer.h"

/* A status line starts the reply afresh, as after 100 Continue. */
void stk_reply_note_header(stk_reply *reply, const char *header, size_t size);

#ifdef STK_HAVE_CURL
/* The caller frees *headers, also after a failure. */
stk_status stk_request_apply(const stk_request *request, CURL *easy, struct curl_slist **headers);

stk_status stk_curl_failure(CURLcode result);
#endif

#endif
