#include "io/remote/exchange.h"

#include <stdio.h>
#include <string.h>

#include "base/options.h"
#include "base/util.h"
#include "io/patience.h"
#include "io/remote/url.h"

enum {
  FIRST_PAUSE_MS = 100,
  LONGEST_PAUSE_MS = 20000,
  ATTEMPTS_AT_STRANGERS = 4, /* a host that has never answered is likelier mistyped than down */
  MOST_RECOVERIES = 2,
  MOST_REDIRECTS = 10,
  BUFFER_BYTES = 64 << 10,
  LARGEST_REPLY = 64 << 20,
  LARGEST_REFUSAL = 16 << 10,
};

void stk_exchange_close(stk_exchange *exchange) {
  stk_transfer_close(exchange->transfer);
  exchange->transfer = NULL;
}

static stk_status read_body(stk_transfer *transfer, size_t limit, stk_text *body) {
  body->size = 0;
  for (int64_t got = 1; got;) {
    char part[4096];
    STK_TRY(stk_transfer_read(transfer, part, sizeof part, &got));
    stk_text_append(body, part, (size_t)got);
    STK_TRY(stk_text_check(body));
    if (body->size > limit) return stk_fail(STK_RESOURCE_EXHAUSTED, "the reply is too large");
  }
  return STK_OK;
}

/* What botocore and google-auth try again, whatever the status. */
static bool is_passing(const char *code) {
  // clang-format off
  static const char *const codes[] = {
      "BandwidthLimitExceeded", "EC2ThrottledException", "IDPCommunicationError",
      "LimitExceededException", "PriorRequestNotComplete", "ProvisionedThroughputExceededException",
      "RequestLimitExceeded", "RequestThrottled", "RequestThrottledException", "RequestTimeout",
      "RequestTimeoutException", "SlowDown", "ThrottledException", "Throttling",
      "ThrottlingException", "TooManyRequestsException", "TransactionInProgressException",
      "internal_failure", "server_error", "temporarily_unavailable"};
  // clang-format on
  for (size_t i = 0; i < STK_COUNT_OF(codes); i++)
    if (strcmp(code, codes[i]) == 0) return true;
  return false;
}

/* A refusal may quote the request, credentials and all, so only one plain word is taken from it. */
static void note_error_code(stk_exchange *exchange, const stk_text *body) {
  stk_text xml_code = {0};
  stk_json *json = NULL;
  if (!stk_xml_find(stk_text_of(body), "Code", &xml_code))
    stk_status_free(stk_json_parse(body, &json));
  const stk_json *errors = stk_json_member(stk_json_member(json, "error"), "errors");
  const char *code = stk_text_of(&xml_code), *detail = stk_json_text(json, "error_description");
  if (!*code) code = is_passing(detail) ? detail : stk_json_text(json, "error");
  if (!*code) code = stk_json_text(stk_json_first(errors), "reason");
  if (is_passing(code) || (stk_is_plain_name(code, "_") && !strpbrk(code, "0123456789")))
    snprintf(exchange->error_code, sizeof exchange->error_code, "%s", code);
  stk_json_free(json);
  stk_text_free(&xml_code);
}

static stk_code code_of(const stk_exchange *exchange) {
  int status = exchange->reply.status;
  if (status == 408 || status == 429 || (status >= 500 && status != 501) ||
      is_passing(exchange->error_code))
    return STK_UNAVAILABLE;
  if (status == 401) return STK_UNAUTHENTICATED;
  if (status == 403) return STK_PERMISSION_DENIED;
  if (status == 404 || status == 410) return STK_NOT_FOUND;
  return status == 400 ? STK_INVALID_ARGUMENT : STK_FAILED_PRECONDITION;
}

static stk_status refusal(stk_exchange *exchange) {
  stk_text body = {0};
  stk_status_free(read_body(exchange->transfer, LARGEST_REFUSAL, &body));
  note_error_code(exchange, &body);
  const char *advice = exchange->study ? exchange->study(exchange, stk_text_of(&body)) : NULL;
  stk_text_free(&body);
  int status = exchange->reply.status;
  bool names_identity = (status == 401 || status == 403) && exchange->identity_origin;
  if (status / 100 == 3 && !exchange->may_redirect) advice = "a store's redirect is not followed";
  return stk_fail(code_of(exchange), "the server answered %d%s%s%s%s%s%s", status,
                  *exchange->error_code ? " " : "", exchange->error_code,
                  names_identity ? " to a request with " : "",
                  names_identity ? exchange->identity_origin : "", advice ? "; " : "",
                  stk_either(advice, ""));
}

/* Half of it is random, so that many readers do not come back together. */
static int64_t pause_ns(const stk_exchange *exchange) {
  int64_t ms = exchange->persistence.first_pause_ms << stk_min(exchange->failures - 1, 16);
  int64_t half = stk_min(ms, LONGEST_PAUSE_MS) * 500000;
  int64_t jitter = (int64_t)((uint64_t)stk_now_ns() * 0x9e3779b97f4a7c15U >> 1) % half;
  int64_t asked_s = stk_clamp(exchange->reply.retry_after_s, 0, LONGEST_PAUSE_MS / 1000);
  return stk_max(half + jitter, asked_s * 1000000000);
}

static int64_t most_attempts(const stk_exchange *exchange) {
  const stk_persistence *limits = &exchange->persistence;
  if (!exchange->reply.status && limits->unheard_attempts) return limits->unheard_attempts;
  return exchange->reply.never_reached ? stk_min(limits->attempts, ATTEMPTS_AT_STRANGERS)
                                       : limits->attempts;
}

stk_status stk_exchange_retry(stk_exchange *exchange, stk_status failure) {
  stk_exchange_close(exchange);
  stk_code code = stk_status_code(failure);
  if (code == STK_UNAVAILABLE || code == STK_DEADLINE_EXCEEDED) {
    if (++exchange->failures >= most_attempts(exchange))
      return stk_annotate(failure, "gave up after %d attempt%s", exchange->failures,
                          exchange->failures == 1 ? "" : "s");
    exchange->not_before_ns = stk_now_ns() + pause_ns(exchange);
  } else if (exchange->reply.status < 300 || !exchange->recover ||
             exchange->recoveries++ >= MOST_RECOVERIES || !exchange->recover(exchange)) {
    return failure;
  }
  stk_status_free(failure);
  return STK_OK;
}

static void fill_in(stk_persistence *limits) {
  const stk_config *config = stk_applied_config();
  if (!limits->stall_ms) limits->stall_ms = stk_option_int(config, STK_OPTION_STORE_TIMEOUT);
  if (!limits->attempts) limits->attempts = stk_option_int(config, STK_OPTION_STORE_ATTEMPTS);
  if (!limits->first_pause_ms) limits->first_pause_ms = FIRST_PAUSE_MS;
}

/* Each attempt starts with no `location`, since the one that a redirect gave may have expired. */
static stk_status start(stk_exchange *exchange, int64_t capacity, const char *location) {
  stk_request request = {0};
  exchange->reply = (stk_reply){0};
  exchange->error_code[0] = 0;
  exchange->redirects = location ? exchange->redirects + 1 : 0;
  stk_status status = exchange->prepare(exchange, &request);
  if (location) stk_url_redirect(&request.url, location);
  stk_exchange_close(exchange);
  fill_in(&request.persistence);
  exchange->persistence = request.persistence;
  exchange->identity = request.identity;
  exchange->identity_origin = request.identity_origin;
  exchange->may_redirect = request.may_redirect;
  exchange->is_secure = stk_url_has_scheme(stk_url_split(stk_text_of(&request.url)), "https://");
  if (!status) status = stk_transfer_start(&request, capacity, &exchange->transfer);
  stk_request_free(&request);
  return status;
}

/* libcurl before 7.83 would take a password along to another port. */
static stk_status follow_redirect(stk_exchange *exchange, int64_t capacity) {
  for (int64_t got = 1, total = 0; got; total += got) {
    if (total > LARGEST_REPLY) return stk_fail(STK_RESOURCE_EXHAUSTED, "the reply is too large");
    STK_TRY(stk_transfer_read(exchange->transfer, NULL, BUFFER_BYTES, &got));
  }
  const char *location = stk_transfer_location(exchange->transfer);
  if (!*location) return refusal(exchange);
  if (exchange->redirects == MOST_REDIRECTS)
    return stk_fail(STK_FAILED_PRECONDITION, "there are over %d redirects", MOST_REDIRECTS);
  stk_url to = stk_url_split(location);
  if (!stk_url_has_scheme(to, "https://") &&
      (exchange->is_secure || !stk_url_has_scheme(to, "http://")))
    return stk_fail(STK_FAILED_PRECONDITION, "the server redirects to a less secure protocol");
  return start(exchange, capacity, location);
}

stk_status stk_exchange_advance(stk_exchange *exchange, int64_t capacity, bool wait,
                                bool *accepted) {
  for (;;) {
    if (!exchange->transfer) {
      if (!wait && stk_now_ns() < exchange->not_before_ns) return STK_OK;
      STK_TRY(stk_patience_sleep(exchange->not_before_ns));
      STK_TRY(start(exchange, capacity, NULL));
    }
    if (!wait && !stk_transfer_is_answered(exchange->transfer)) return STK_OK;
    stk_status status = stk_transfer_reply(exchange->transfer, &exchange->reply);
    *accepted = !status && (exchange->reply.status / 100 == 2 || exchange->reply.status == 416);
    if (*accepted) return STK_OK;
    bool is_moved = exchange->may_redirect && exchange->reply.status / 100 == 3;
    if (!status) status = is_moved ? follow_redirect(exchange, capacity) : refusal(exchange);
    if (status) STK_TRY(stk_exchange_retry(exchange, status));
  }
}

stk_status stk_exchange_fetch(stk_exchange *exchange, stk_text *body) {
  stk_status status = STK_OK;
  for (bool done = false; !status && !done;) {
    status = stk_exchange_advance(exchange, BUFFER_BYTES, true, &done);
    if (!status && exchange->reply.status == 416) status = refusal(exchange);
    if (status) break;
    status = read_body(exchange->transfer, LARGEST_REPLY, body);
    done = !status;
    if (status) status = stk_exchange_retry(exchange, status);
  }
  stk_exchange_close(exchange);
  return status;
}

typedef struct {
  stk_exchange base;
  const stk_request *request;
} fixed_exchange;

static void copy_text(stk_text *to, const stk_text *from) {
  stk_text_append(to, stk_text_of(from), from->size);
  to->failed |= from->failed;
}

static stk_status copy_request(const stk_exchange *exchange, stk_request *request) {
  const stk_request *original = ((const fixed_exchange *)exchange)->request;
  *request = *original;
  request->url = request->headers = request->authorities = (stk_text){0};
  copy_text(&request->authorities, &original->authorities);
  copy_text(&request->url, &original->url);
  copy_text(&request->headers, &original->headers);
  return STK_OK;
}

stk_status stk_request_fetch(stk_request *request, stk_text *body, int *answer) {
  fixed_exchange exchange = {{.prepare = copy_request}, request};
  stk_status status = stk_exchange_fetch(&exchange.base, body);
  if (answer) *answer = exchange.base.reply.status;
  stk_request_free(request);
  return status;
}
