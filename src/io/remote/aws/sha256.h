/* SHA-256 (FIPS 180-4) and HMAC (RFC 2104), for the short texts of signatures. Not OpenSSL's, which
 * may be missing, and which tears itself down at exit under threads that are still reading. */
#ifndef STK_IO_REMOTE_AWS_SHA256_H
#define STK_IO_REMOTE_AWS_SHA256_H

#include "stoker/dtype.h"

typedef struct {
  unsigned char bytes[32];
} stk_sha256_digest;

stk_sha256_digest stk_sha256(stk_bytes message);
stk_sha256_digest stk_hmac_sha256(stk_bytes key, stk_bytes message);

#endif
