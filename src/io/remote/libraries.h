/* libcurl and libcrypto, loaded at first use: with what they need in turn they take longer to load
 * than the rest of Stoker, and local files need neither. */
#ifndef STK_IO_REMOTE_LIBRARIES_H
#define STK_IO_REMOTE_LIBRARIES_H

#include "io/remote/text.h"

#ifdef STK_HAVE_CURL
#include <curl/curl.h>

// clang-format off
#define STK_CURL_FUNCTIONS(X)                                                               \
  X(easy_cleanup) X(easy_getinfo) X(easy_init) X(easy_pause) X(easy_setopt) X(easy_strerror) \
  X(global_init) X(multi_add_handle) X(multi_info_read) X(multi_init) X(multi_perform)      \
  X(multi_poll) X(multi_remove_handle) X(multi_setopt) X(multi_wakeup) X(slist_append)      \
  X(slist_free_all)
// clang-format on

#undef curl_easy_getinfo
#undef curl_easy_setopt
#undef curl_multi_setopt

#define STK_AS_CURL_FIELD(name) __typeof__(curl_##name) *(name);
typedef struct {
  STK_CURL_FUNCTIONS(STK_AS_CURL_FIELD)
  const char *version;
  bool has_tls;
} stk_curl_functions;

/* Valid once stk_curl_load has succeeded. */
extern stk_curl_functions stk_curl;

/* A failure that names the version and the remedy. `flaw` is such as "is too old". */
stk_status stk_curl_cannot_serve(const char *flaw);
#endif

stk_status stk_curl_load(void);

/* RSASSA-PKCS1-v1_5 with SHA-256, by a private key in PEM. */
stk_status stk_rsa_sign(const char *key, const stk_text *message, stk_text *signature);

#endif
