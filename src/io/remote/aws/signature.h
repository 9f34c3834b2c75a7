/* Signature Version 4 for S3. libcurl can sign too, but only a few of its releases do so rightly.
 */
#ifndef STK_IO_REMOTE_AWS_SIGNATURE_H
#define STK_IO_REMOTE_AWS_SIGNATURE_H

#include "io/remote/identity.h"

/* Adds the headers of a signed request. Its URL is signed as it stands, so it must be canonical:
 * encoded, and with a sorted query. */
void stk_s3_sign(stk_request *request, const stk_identity *identity, const char *region,
                 bool requester_pays);

#endif
