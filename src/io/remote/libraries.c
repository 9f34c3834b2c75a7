#include "io/remote/libraries.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

/* Sets the function pointer `field`, and clears `found` if the library lacks it. */
#define BIND(field, symbol) \
  found = found && ((field) = (__typeof__(field))dlsym(library, symbol)) != NULL;

#ifdef STK_HAVE_CURL

stk_curl_functions stk_curl;
static const char *curl_flaw;

static void load_curl(void) {
  void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  if (!library) library = dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_LOCAL);
  bool found = library != NULL;
  __typeof__(curl_version_info) *describe = NULL;
  BIND(describe, "curl_version_info")
  curl_flaw = "cannot be loaded";
  if (!found) return;
  const curl_version_info_data *facts = describe(CURLVERSION_FIRST);
  stk_curl.version = facts->version;
  stk_curl.has_tls = facts->features & CURL_VERSION_SSL;
#define BIND_CURL(name) BIND(stk_curl.name, "curl_" #name)
  STK_CURL_FUNCTIONS(BIND_CURL)
  if (!found)
    curl_flaw = "is too old";
  else
    curl_flaw = stk_curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? NULL : "fails to start";
}

stk_status stk_curl_cannot_serve(const char *flaw) {
  return stk_fail(STK_UNIMPLEMENTED,
                  "libcurl%s%s %s; remote files need 7.75 or later, with TLS: install libcurl4, or "
                  "put the folder of another libcurl.so.4 first in LD_LIBRARY_PATH",
                  stk_curl.version ? " " : "", stk_either(stk_curl.version, ""), flaw);
}

stk_status stk_curl_load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_curl);
  return curl_flaw ? stk_curl_cannot_serve(curl_flaw) : STK_OK;
}

#else

stk_status stk_curl_load(void) {
  return stk_fail(STK_UNIMPLEMENTED,
                  "Stoker was built without libcurl; install libcurl4-openssl-dev and rebuild it");
}

#endif

#ifdef STK_HAVE_OPENSSL

#include <openssl/evp.h>
#include <openssl/pem.h>

// clang-format off
#define CRYPTO_FUNCTIONS(X)                                                                \
  X(BIO_free) X(BIO_new_mem_buf) X(EVP_DigestSign) X(EVP_DigestSignInit) X(EVP_MD_CTX_free) \
  X(EVP_MD_CTX_new) X(EVP_PKEY_free) X(EVP_sha256) X(PEM_read_bio_PrivateKey)
// clang-format on

#define AS_FIELD(name) __typeof__(name) *(name);
static struct {
  CRYPTO_FUNCTIONS(AS_FIELD)
  bool loaded;
} crypto;

static void load_crypto(void) {
  void *library = dlopen("libcrypto.so.3", RTLD_NOW | RTLD_LOCAL);
  if (!library) library = dlopen("libcrypto.so.1.1", RTLD_NOW | RTLD_LOCAL);
  bool found = library != NULL;
#define BIND_CRYPTO(name) BIND(crypto.name, #name)
  CRYPTO_FUNCTIONS(BIND_CRYPTO)
  crypto.loaded = found;
}

stk_status stk_rsa_sign(const char *key, const stk_text *message, stk_text *signature) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_crypto);
  if (!crypto.loaded)
    return stk_fail(STK_UNIMPLEMENTED, "a service account's key needs OpenSSL; install libssl3");
  unsigned char bytes[2048];
  size_t size = sizeof bytes;
  BIO *pem = crypto.BIO_new_mem_buf(key, (int)strlen(key));
  /* An empty password keeps OpenSSL from asking the terminal for one. */
  EVP_PKEY *parsed = pem ? crypto.PEM_read_bio_PrivateKey(pem, NULL, NULL, "") : NULL;
  EVP_MD_CTX *context = parsed ? crypto.EVP_MD_CTX_new() : NULL;
  bool done = context &&
              crypto.EVP_DigestSignInit(context, NULL, crypto.EVP_sha256(), NULL, parsed) == 1 &&
              crypto.EVP_DigestSign(context, bytes, &size, (const unsigned char *)message->data,
                                    message->size) == 1;
  crypto.EVP_MD_CTX_free(context);
  crypto.EVP_PKEY_free(parsed);
  crypto.BIO_free(pem);
  if (!done) return stk_fail(STK_UNAUTHENTICATED, "its private_key is not an RSA key in PEM");
  stk_text_append(signature, bytes, size);
  return stk_text_check(signature);
}

#else

stk_status stk_rsa_sign(const char *key, const stk_text *message, stk_text *signature) {
  (void)key, (void)message, (void)signature;
  return stk_fail(STK_UNIMPLEMENTED,
                  "Stoker was built without OpenSSL; install libssl-dev and rebuild it");
}

#endif
