#include "io/remote/identity.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "io/remote/libraries.h"
#include "io/remote/url.h"

enum { RENEWAL_MARGIN_S = 300, RENEWAL_RETRY_S = 10, LONGEST_LIFE_S = 86400 };
static const int64_t second = 1000000000;

/* The lock is held during a search, so that many files cause one. */
static struct cache {
  pthread_mutex_t lock;
  stk_identity identity;
  uint64_t environment;
  int64_t renew_ns, expiry_ns;
} caches[] = {{.lock = PTHREAD_MUTEX_INITIALIZER}, {.lock = PTHREAD_MUTEX_INITIALIZER}};

static void forget_all(void) {
  for (size_t i = 0; i < STK_COUNT_OF(caches); i++)
    caches[i] = (struct cache){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_all); }

static uint64_t fingerprint(const char *const *starts) {
  uint64_t hash = STK_FNV_START;
  for (char **variable = environ; variable && *variable; variable++)
    for (const char *const *start = starts; *start; start++)
      if (strncmp(*variable, *start, strlen(*start)) == 0)
        hash = stk_fnv_add_bytes(hash, stk_bytes_of(*variable));
  return hash;
}

static stk_status unauthenticated_if(stk_code code, stk_status status) {
  if (stk_status_code(status) != code) return status;
  stk_status refused = stk_fail(STK_UNAUTHENTICATED, "%s", stk_status_message(status));
  stk_status_free(status);
  return refused;
}

static stk_status renew(struct cache *cache, const stk_identity_source *source) {
  stk_identity found = {.serial = cache->identity.serial + 1};
  /* A missing file of credentials must not pass for a missing object. */
  stk_status status = unauthenticated_if(STK_NOT_FOUND, source->find(&found));
  int64_t now = stk_now_ns();
  if ((status || !found.lifetime_s) && now < cache->expiry_ns) { /* the old one still serves */
    stk_status_free(status);
    cache->renew_ns = stk_min(now + RENEWAL_RETRY_S * second, cache->expiry_ns);
    return STK_OK;
  }
  if (status) return status;
  double life_s = found.lifetime_s < LONGEST_LIFE_S ? found.lifetime_s : LONGEST_LIFE_S;
  int64_t life = (int64_t)((life_s > 1 ? life_s : 1) * (double)second);
  cache->identity = found;
  cache->expiry_ns = found.lifetime_s ? now + life : 0;
  cache->renew_ns =
      found.lifetime_s ? now + life - stk_min(life / 2, RENEWAL_MARGIN_S * second) : INT64_MAX;
  return STK_OK;
}

stk_status stk_identity_get(const stk_identity_source *source, stk_identity *out) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  STK_TRY(stk_curl_load());
  struct cache *cache = &caches[source->slot];
  uint64_t environment = fingerprint(source->variables);
  pthread_mutex_lock(&cache->lock);
  if (cache->environment != environment) cache->renew_ns = cache->expiry_ns = 0;
  cache->environment = environment;
  stk_status status = stk_now_ns() < cache->renew_ns ? STK_OK : renew(cache, source);
  *out = cache->identity;
  pthread_mutex_unlock(&cache->lock);
  return status;
}

void stk_identity_doubt(const stk_identity_source *source, uint64_t serial) {
  struct cache *cache = &caches[source->slot];
  if (!serial) return;
  pthread_mutex_lock(&cache->lock);
  if (cache->identity.serial == serial) cache->renew_ns = cache->expiry_ns = 0;
  pthread_mutex_unlock(&cache->lock);
}

stk_status stk_identity_set(char *field, size_t room, const char *value) {
  size_t size = strlen(value);
  while (size && (unsigned char)value[size - 1] <= ' ') size--;
  if (size >= room) return stk_fail(STK_INVALID_ARGUMENT, "a value is too long");
  memcpy(field, value, size);
  field[size] = 0;
  return STK_OK;
}

stk_request stk_metadata_request(const char *endpoint, const char *path, stk_persistence limits) {
  stk_request request = {.avoids_proxy = true, .persistence = limits};
  stk_url_add_endpoint(&request.url, "http://", endpoint);
  stk_text_add(&request.url, "%s", path);
  return request;
}

bool stk_metadata_is_absent(stk_status failure, int answer) {
  stk_code code = stk_status_code(failure);
  bool is_overloaded = answer && code == STK_UNAVAILABLE;
  bool is_absent = failure && !is_overloaded && code != STK_CANCELLED &&
                   code != STK_RESOURCE_EXHAUSTED && code != STK_UNIMPLEMENTED;
  if (is_absent) stk_status_free(failure);
  return is_absent;
}

stk_status stk_form_post(stk_request *request, stk_text *form, stk_text *reply) {
  request->method = "POST";
  request->body = (stk_bytes){(unsigned char *)form->data, form->size};
  request->headers.failed |= form->failed;
  stk_status status = stk_request_fetch(request, reply, NULL);
  stk_text_free(form);
  return unauthenticated_if(STK_INVALID_ARGUMENT, status);
}
