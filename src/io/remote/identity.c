#include "io/remote/identity.h"

#include <pthread.h>
#include <string.h>

#include "base/util.h"
#include "io/crc32c.h"
#include "io/remote/libraries.h"
#include "io/remote/store.h"

enum {
  METADATA_STALL_MS = 1000,
  RENEWAL_MARGIN_S = 300,
  RENEWAL_RETRY_S = 10,
  LONGEST_LIFE_S = 86400
};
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

static uint64_t fingerprint(const char *const *variables) {
  uint64_t hash = 0;
  for (; *variables; variables++) {
    const char *value = stk_environment(*variables);
    hash = hash * 0x100000001b3U +
           (value ? stk_crc32c((const unsigned char *)value, strlen(value)) : 1);
  }
  return hash;
}

static stk_status renew(struct cache *cache, const stk_identity_source *source) {
  stk_identity found = {.serial = cache->identity.serial + 1};
  stk_status status = source->find(&found);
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

stk_request stk_metadata_request(const char *endpoint, const char *path) {
  stk_request request = {.avoids_proxy = true, .stall_ms = METADATA_STALL_MS};
  stk_url_add_endpoint(&request.url, endpoint);
  stk_text_add(&request.url, "%s", path);
  return request;
}

bool stk_metadata_is_absent(stk_status failure) {
  stk_code code = stk_status_code(failure);
  bool is_absent = failure && code != STK_CANCELLED && code != STK_RESOURCE_EXHAUSTED;
  if (is_absent) stk_status_free(failure);
  return is_absent;
}

stk_status stk_form_post(const char *url, stk_text *form, stk_text *reply) {
  stk_status status = stk_text_check(form);
  if (!status) {
    stk_request request = {.method = "POST", .body = {(unsigned char *)form->data, form->size}};
    stk_text_add(&request.url, "%s", url);
    status = stk_request_fetch(&request, 0, reply);
  }
  stk_text_free(form);
  if (stk_status_code(status) != STK_INVALID_ARGUMENT) return status;
  stk_status refused = stk_fail(STK_UNAUTHENTICATED, "%s", stk_status_message(status));
  stk_status_free(status);
  return refused;
}
