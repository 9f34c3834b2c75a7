#include "io/remote/exchange.h"

#include <stdio.h>
#include <string.h>

#include "base/options.h"
#include "base/util.h"
#include "io/patience.h"

enum {
  FIRST_PAUSE_MS = 100,
  LONGEST_PAUSE_MS = 20000,
  ATTEMPTS_AT_STRANGERS = 4, /* a host that has never answered is likelier mistyped than down */
  MOST_RECOVERIES = 2,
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

/* A refusal may quote the request, credentials and all, so only one plain word is taken from it. */
static void note_error_code(stk_exchange *exchange) {
  stk_text body = {0}, xml_code = {0};
  stk_json *json = NULL;
  stk_status_free(read_body(exchange->transfer, LARGEST_REFUSAL, &body));
  if (!stk_xml_find(stk_text_of(&body), "Code", &xml_code))
    stk_status_free(stk_json_parse(&body, &json));
  const stk_json *errors = stk_json_member(stk_json_member(json, "error"), "errors");
  const char *code = stk_text_of(&xml_code);
  if (!*code) code = stk_json_text(json, "error");
  if (!*code) code = stk_json_text(stk_json_first(errors), "reason");
  if (stk_is_plain_name(code, "_") && !strpbrk(code, "0123456789"))
    snprintf(exchange->error_code, sizeof exchange->error_code, "%s", code);
  stk_json_free(json);
  stk_text_free(&xml_code);
  stk_text_free(&body);
}

static stk_code code_of(const stk_exchange *exchange) {
  int status = exchange->reply.status;
  if (status == 408 || status == 429 || (status >= 500 && status != 501) ||
      strcmp(exchange->error_code, "RequestTimeout") == 0)
    return STK_UNAVAILABLE;
  if (status == 401) return STK_UNAUTHENTICATED;
  if (status == 403) return STK_PERMISSION_DENIED;
  if (status == 404 || status == 410) return STK_NOT_FOUND;
  return status == 400 ? STK_INVALID_ARGUMENT : STK_FAILED_PRECONDITION;
}

static stk_status refusal(stk_exchange *exchange) {
  note_error_code(exchange);
  int status = exchange->reply.status;
  bool names_identity = (status == 401 || status == 403) && exchange->identity_origin;
  return stk_fail(code_of(exchange), "the server answered %d%s%s%s%s%s", status,
                  *exchange->error_code ? " " : "", exchange->error_code,
                  names_identity ? " to a request with " : "",
                  names_identity ? exchange->identity_origin : "",
                  status / 100 == 3 ? ", a redirect, which is not followed for a store" : "");
}

/* Half of it is random, so that many readers do not come back together. */
static int64_t pause_ns(const stk_exchange *exchange) {
  int64_t ms = (int64_t)FIRST_PAUSE_MS << stk_min(exchange->failures - 1, 16);
  int64_t half = stk_min(ms, LONGEST_PAUSE_MS) * 500000;
  int64_t jitter = (int64_t)((uint64_t)stk_now_ns() * 0x9e3779b97f4a7c15U >> 1) % half;
  int64_t asked_s = stk_clamp(exchange->reply.retry_after_s, 0, LONGEST_PAUSE_MS / 1000);
  return stk_max(half + jitter, asked_s * 1000000000);
}

stk_status stk_exchange_retry(stk_exchange *exchange, stk_status failure) {
  stk_exchange_close(exchange);
  stk_code code = stk_status_code(failure);
  if (code == STK_UNAVAILABLE || code == STK_DEADLINE_EXCEEDED) {
    int64_t attempts = exchange->attempts;
    if (!attempts) attempts = stk_option_int(stk_applied_config(), STK_OPTION_STORE_ATTEMPTS);
    if (exchange->reply.never_reached) attempts = stk_min(attempts, ATTEMPTS_AT_STRANGERS);
    if (++exchange->failures >= attempts)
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

static stk_status start(stk_exchange *exchange, int64_t capacity) {
  stk_request request = {0};
  exchange->reply = (stk_reply){0};
  exchange->error_code[0] = 0;
  stk_status status = exchange->prepare(exchange, &request);
  if (!request.stall_ms)
    request.stall_ms = stk_option_int(stk_applied_config(), STK_OPTION_STORE_TIMEOUT);
  exchange->identity = request.identity;
  exchange->identity_origin = request.identity_origin;
  if (!status) status = stk_transfer_start(&request, capacity, &exchange->transfer);
  stk_request_free(&request);
  return status;
}

stk_status stk_exchange_advance(stk_exchange *exchange, int64_t capacity, bool wait,
                                bool *accepted) {
  for (;;) {
    if (!exchange->transfer) {
      if (!wait && stk_now_ns() < exchange->not_before_ns) return STK_OK;
      STK_TRY(stk_patience_sleep(exchange->not_before_ns));
      STK_TRY(start(exchange, capacity));
    }
    if (!wait && !stk_transfer_is_answered(exchange->transfer)) return STK_OK;
    stk_status status = stk_transfer_reply(exchange->transfer, &exchange->reply);
    *accepted = !status && (exchange->reply.status / 100 == 2 || exchange->reply.status == 416);
    if (*accepted) return STK_OK;
    STK_TRY(stk_exchange_retry(exchange, status ? status : refusal(exchange)));
  }
}

stk_status stk_exchange_fetch(stk_exchange *exchange, stk_text *body) {
  stk_status status = STK_OK;
  for (bool done = false; !status && !done;) {
    status = stk_exchange_advance(exchange, BUFFER_BYTES, true, &done);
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
  request->url = request->headers = request->aws_scope = request->aws_key = (stk_text){0};
  copy_text(&request->url, &original->url);
  copy_text(&request->headers, &original->headers);
  return STK_OK;
}

stk_status stk_request_fetch(stk_request *request, int attempts, stk_text *body) {
  fixed_exchange exchange = {{.prepare = copy_request, .attempts = attempts}, request};
  stk_status status = stk_exchange_fetch(&exchange.base, body);
  stk_request_free(request);
  return status;
}
