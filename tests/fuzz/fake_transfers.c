/* Transfers that a script answers. libcurl is never loaded, so nothing can reach a socket. */
#include "base/memory.h"
#include "fake.h"
#include "io/remote/request.h"

struct stk_transfer {
  stk_reply reply;
  stk_bytes body;
  bool breaks;
};

static stk_bytes replies;

void fuzz_script_replies(stk_bytes script) { replies = script; }

/* Takes off what comes before the next `end`, and that too. */
static stk_bytes take_until(stk_bytes *text, char end) {
  const unsigned char *found = text->size ? memchr(text->data, end, text->size) : NULL;
  stk_bytes part = {text->data, found ? (size_t)(found - text->data) : text->size};
  *text = found ? (stk_bytes){found + 1, text->size - part.size - 1} : (stk_bytes){0};
  return part;
}

FAKE(transfer_start);
stk_status fake_transfer_start(const stk_request *request, int64_t capacity, stk_transfer **out) {
  *out = NULL;
  FUZZ_CHECK(capacity >= 0);
  FUZZ_CHECK(!memchr(stk_text_of(&request->headers), '\n', request->headers.size));
  if (!replies.size) return stk_fail(STK_FAILED_PRECONDITION, "the script has ended");
  stk_transfer *self = *out = stk_calloc(1, sizeof *self);
  if (!self) return stk_out_of_memory();
  self->body = take_until(&replies, '\f');
  self->breaks = self->body.size && self->body.data[self->body.size - 1] == '!';
  self->body.size -= self->breaks;
  for (stk_bytes line; (line = take_until(&self->body, '\n')).size;)
    stk_reply_note_header(&self->reply, (const char *)line.data, line.size);
  return STK_OK;
}

FAKE(transfer_close);
void fake_transfer_close(stk_transfer *transfer) { stk_free(transfer); }

FAKE(transfer_is_answered);
bool fake_transfer_is_answered(stk_transfer *transfer) { return transfer != NULL; }

static stk_status outcome(const stk_transfer *transfer) {
  return transfer->breaks ? stk_fail(STK_UNAVAILABLE, "the connection broke") : STK_OK;
}

FAKE(transfer_reply);
stk_status fake_transfer_reply(stk_transfer *transfer, stk_reply *out) {
  stk_status status = transfer->body.size ? STK_OK : outcome(transfer);
  *out = status ? (stk_reply){0} : transfer->reply;
  return status;
}

FAKE(transfer_read);
stk_status fake_transfer_read(stk_transfer *transfer, void *into, int64_t size, int64_t *got) {
  FUZZ_CHECK(size > 0);
  *got = stk_min(size, (int64_t)transfer->body.size);
  if (!*got) return outcome(transfer);
  if (into) memcpy(into, transfer->body.data, (size_t)*got);
  transfer->body = (stk_bytes){transfer->body.data + *got, transfer->body.size - (size_t)*got};
  return STK_OK;
}

FAKE(transfer_location);
const char *fake_transfer_location(stk_transfer *transfer) {
  return transfer->reply.status == 302 ? "http://store.invalid/moved" : "";
}

FAKE(curl_load);
stk_status fake_curl_load(void) { return STK_OK; }

/* Keys are OpenSSL's to parse. */
FAKE(rsa_sign);
stk_status fake_rsa_sign(const char *key, const stk_text *message, stk_text *signature) {
  (void)message;
  stk_text_add(signature, "%s", key);
  return stk_text_check(signature);
}
