#include "io/remote/transfer.h"

#include "io/remote/request.h"

#ifdef STK_HAVE_CURL

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "io/crc32c.h"
#include "io/memory/chunk.h"
#include "io/patience.h"
#include "io/remote/url.h"

enum { KEPT_CONNECTIONS = 64, BUSY_POLL_MS = 50, IDLE_POLL_MS = 60000, HOST_SLOTS = 4096 };

struct stk_transfer {
  stk_ref ref; /* its owner's, and the network thread's until it is done */
  CURL *easy;
  struct curl_slist *headers;
  stk_chunk *buffer;
  int64_t stall_ns;
  unsigned forks, host;
  bool has_body;
  /* The network thread's: */
  stk_transfer *next;
  bool added;
  int64_t moved_ns;
  curl_off_t sent;
  /* Under the lock. The reply is the network thread's until it is answered. Bytes before `filled`
   * are the owner's and those after it the network thread's, so both copy without the lock. */
  stk_reply reply;
  int64_t taken, filled, wanted;
  bool answered, paused, may_resume, closed, done;
  CURLcode result;
  pthread_cond_t changed;
};

static struct {
  pthread_mutex_t lock;
  pthread_t thread;
  CURLM *multi; /* NULL until the thread runs */
  stk_transfer *arrivals;
  bool exiting;
  unsigned forks;
  bool reached[HOST_SLOTS]; /* by a hash of the host */
} network = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock(void) { pthread_mutex_lock(&network.lock); }
static void unlock(void) { pthread_mutex_unlock(&network.lock); }

static void destroy(stk_ref *ref) {
  stk_transfer *transfer = (stk_transfer *)ref;
  if (transfer->easy) stk_curl.easy_cleanup(transfer->easy);
  stk_curl.slist_free_all(transfer->headers);
  stk_release(transfer->buffer);
  pthread_cond_destroy(&transfer->changed);
  stk_free(transfer);
}

/* ---- The network thread ---- */

static size_t on_header(char *line, size_t one, size_t size, void *context) {
  stk_transfer *transfer = context;
  transfer->moved_ns = stk_now_ns();
  if (!transfer->answered) stk_reply_note_header(&transfer->reply, line, one * size);
  return size;
}

static size_t on_data(char *data, size_t one, size_t size, void *context) {
  stk_transfer *transfer = context;
  transfer->moved_ns = stk_now_ns();
  lock();
  int64_t at = transfer->filled;
  bool fits = at + (int64_t)size <= transfer->buffer->capacity;
  unlock();
  if (fits) memcpy(transfer->buffer->data + at, data, one * size);
  lock();
  if (fits) transfer->filled += (int64_t)size;
  transfer->paused = !fits;
  if (!fits || !transfer->answered || transfer->filled - transfer->taken >= transfer->wanted)
    pthread_cond_signal(&transfer->changed);
  transfer->answered = true;
  unlock();
  return fits ? size : CURL_WRITEFUNC_PAUSE;
}

static void finish(stk_transfer *transfer, CURLcode result) {
  if (transfer->added) stk_curl.multi_remove_handle(network.multi, transfer->easy);
  lock();
  if (transfer->reply.status) network.reached[transfer->host] = true;
  transfer->result = result;
  transfer->done = true;
  pthread_cond_signal(&transfer->changed);
  unlock();
}

static bool has_stalled(stk_transfer *transfer) {
  curl_off_t sent = 0;
  if (transfer->has_body) stk_curl.easy_getinfo(transfer->easy, CURLINFO_SIZE_UPLOAD_T, &sent);
  if (sent != transfer->sent) transfer->moved_ns = stk_now_ns();
  transfer->sent = sent;
  return stk_now_ns() - transfer->moved_ns > transfer->stall_ns;
}

/* Acts on what the owner has asked for, and on the clock. */
static void tend(stk_transfer *transfer) {
  lock();
  bool closed = transfer->closed, resume = transfer->may_resume, paused = transfer->paused;
  transfer->may_resume = false;
  unlock();
  if (resume || !transfer->added) transfer->moved_ns = stk_now_ns();
  CURLcode result = CURLE_OK;
  if (closed) {
    result = CURLE_ABORTED_BY_CALLBACK;
  } else if (!transfer->added) {
    transfer->added = stk_curl.multi_add_handle(network.multi, transfer->easy) == CURLM_OK;
    if (!transfer->added) result = CURLE_OUT_OF_MEMORY;
  } else if (resume) {
    result = stk_curl.easy_pause(transfer->easy, CURLPAUSE_CONT);
  } else if (!paused && has_stalled(transfer)) {
    result = CURLE_OPERATION_TIMEDOUT;
  }
  if (result) finish(transfer, result);
}

static void collect_finished(void) {
  int count = 0;
  for (CURLMsg *message; (message = stk_curl.multi_info_read(network.multi, &count));) {
    char *transfer = NULL;
    stk_curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
    if (message->msg == CURLMSG_DONE) finish((stk_transfer *)transfer, message->data.result);
  }
}

static void *run_network(void *unused) {
  for (stk_transfer *active = NULL;;) {
    stk_transfer **end = &active;
    while (*end) end = &(*end)->next;
    lock();
    bool exiting = network.exiting;
    if (exiting) network.arrivals = active; /* keeps them reachable, for a leak checker */
    if (!exiting) *end = network.arrivals;
    if (!exiting) network.arrivals = NULL;
    unlock();
    if (exiting) return unused;
    int running = 0;
    stk_curl.multi_perform(network.multi, &running);
    collect_finished();
    for (stk_transfer **link = &active; *link;) {
      stk_transfer *transfer = *link;
      if (!transfer->done) tend(transfer);
      if (transfer->done) {
        *link = transfer->next;
        stk_release(transfer);
      } else {
        link = &transfer->next;
      }
    }
    stk_curl.multi_poll(network.multi, NULL, 0, active ? BUSY_POLL_MS : IDLE_POLL_MS, NULL);
  }
}

/* The TLS library tears itself down at exit, after this. */
static void stop_network(void) {
  lock();
  network.exiting = true;
  CURLM *multi = network.multi;
  unlock();
  if (!multi) return;
  stk_curl.multi_wakeup(multi);
  struct timespec limit;
  clock_gettime(CLOCK_REALTIME, &limit);
  limit.tv_sec += 1;
  pthread_timedjoin_np(network.thread, NULL, &limit);
}

/* The parent's connections are left alone: closing one would write to it. */
static void start_afresh(void) {
  network.multi = NULL;
  network.arrivals = NULL;
  network.forks++;
  unlock();
}

static void watch_process(void) {
  pthread_atfork(lock, unlock, start_afresh);
  atexit(stop_network);
}

/* With the lock. */
static stk_status start_network(void) {
  static CURLM *spare; /* left by a start that failed */
  static unsigned spare_forks;
  if (network.exiting) return stk_fail(STK_CANCELLED, "the process is exiting");
  if (network.multi) return STK_OK;
  network.multi = spare && spare_forks == network.forks ? spare : stk_curl.multi_init();
  if (!network.multi) return stk_out_of_memory();
  stk_curl.multi_setopt(network.multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
  sigset_t all, before; /* SIGPIPE above all */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(&network.thread, NULL, run_network, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (!error) return STK_OK;
  spare = network.multi;
  spare_forks = network.forks;
  network.multi = NULL;
  return stk_fail_errno(error, "cannot start a thread");
}

/* ---- The owner ---- */

static unsigned host_slot(const char *url) {
  stk_bytes host = stk_url_split(url).authority;
  return stk_crc32c(host.data, host.size) % HOST_SLOTS;
}

static stk_status submit(stk_transfer *transfer, const stk_request *request) {
  CURL *easy = transfer->easy;
  if (!easy || !transfer->buffer) return stk_out_of_memory();
  STK_TRY(stk_request_apply(request, easy, &transfer->headers));
  stk_curl.easy_setopt(easy, CURLOPT_PRIVATE, transfer);
  stk_curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
  stk_curl.easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
  stk_curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
  stk_curl.easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
  lock();
  stk_status status = start_network();
  if (!status) {
    stk_transfer **end = &network.arrivals;
    while (*end) end = &(*end)->next;
    *end = stk_retain(transfer);
    transfer->forks = network.forks;
  }
  unlock();
  if (!status) stk_curl.multi_wakeup(network.multi);
  return status;
}

stk_status stk_transfer_start(const stk_request *request, int64_t capacity, stk_transfer **out) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  *out = NULL;
  STK_TRY(stk_curl_load());
  pthread_once(&once, watch_process);
  stk_transfer *transfer = stk_calloc(1, sizeof *transfer);
  if (!transfer) return stk_out_of_memory();
  stk_ref_init(&transfer->ref, destroy);
  pthread_cond_init(&transfer->changed, NULL);
  transfer->easy = stk_curl.easy_init();
  transfer->buffer = stk_chunk_new(stk_max(capacity, 2 * CURL_MAX_WRITE_SIZE));
  transfer->stall_ns = request->persistence.stall_ms * 1000000;
  transfer->host = host_slot(stk_text_of(&request->url));
  transfer->has_body = request->body.size > 0;
  stk_status status = submit(transfer, request);
  if (status)
    stk_release(transfer);
  else
    *out = transfer;
  return status;
}

void stk_transfer_close(stk_transfer *transfer) {
  if (!transfer || transfer->forks != network.forks) return;
  lock();
  transfer->closed = true;
  if (!transfer->done) stk_curl.multi_wakeup(network.multi);
  while (transfer->has_body && !transfer->done)
    pthread_cond_wait(&transfer->changed, &network.lock);
  unlock();
  stk_release(transfer);
}

/* With the lock, which it drops for a while. */
static stk_status wait_a_little(stk_transfer *transfer) {
  if (transfer->forks != network.forks)
    return stk_fail(STK_FAILED_PRECONDITION, "the file was opened before a fork");
  struct timespec limit;
  clock_gettime(CLOCK_REALTIME, &limit);
  limit.tv_nsec += STK_PATIENCE_NS;
  limit.tv_sec += limit.tv_nsec / 1000000000;
  limit.tv_nsec %= 1000000000;
  if (pthread_cond_timedwait(&transfer->changed, &network.lock, &limit) == 0) return STK_OK;
  unlock();
  stk_status status = stk_patience_check();
  lock();
  return status;
}

static stk_status outcome(const stk_transfer *transfer) {
  if (transfer->result == CURLE_OPERATION_TIMEDOUT)
    return stk_fail(STK_DEADLINE_EXCEEDED, "the server was silent for %" PRId64 " ms",
                    transfer->stall_ns / 1000000);
  return transfer->result ? stk_curl_failure(transfer->result) : STK_OK;
}

bool stk_transfer_is_answered(stk_transfer *transfer) {
  lock();
  bool answered = transfer->answered || transfer->done;
  unlock();
  return answered;
}

stk_status stk_transfer_reply(stk_transfer *transfer, stk_reply *out) {
  stk_status status = STK_OK;
  *out = (stk_reply){0};
  lock();
  while (!status && !transfer->answered && !transfer->done) status = wait_a_little(transfer);
  if (!status && !transfer->answered) status = outcome(transfer);
  if (!status) *out = transfer->reply;
  out->never_reached =
      !network.reached[transfer->host] &&
      (transfer->result == CURLE_COULDNT_RESOLVE_HOST || transfer->result == CURLE_COULDNT_CONNECT);
  unlock();
  return status;
}

/* Waits for `size` bytes, or for no more to be coming: a wake-up for each packet would cost more
 * than the copy. */
stk_status stk_transfer_read(stk_transfer *transfer, void *into, int64_t size, int64_t *got) {
  stk_status status = STK_OK;
  lock();
  transfer->wanted = size;
  while (!status && !transfer->done && transfer->filled - transfer->taken < size) {
    if (transfer->paused && transfer->filled > transfer->taken) break;
    if (transfer->paused && transfer->forks == network.forks) {
      transfer->filled = transfer->taken = 0;
      transfer->paused = false;
      transfer->may_resume = true;
      stk_curl.multi_wakeup(network.multi);
    }
    status = wait_a_little(transfer);
  }
  transfer->wanted = INT64_MAX;
  int64_t at = transfer->taken;
  *got = status ? 0 : stk_min(size, transfer->filled - at);
  transfer->taken += *got;
  if (!status && !*got) status = outcome(transfer);
  unlock();
  if (into && *got) memcpy(into, transfer->buffer->data + at, (size_t)*got);
  return status;
}

const char *stk_transfer_location(stk_transfer *transfer) {
  char *location = NULL;
  stk_curl.easy_getinfo(transfer->easy, CURLINFO_REDIRECT_URL, &location);
  return stk_either(location, "");
}

#else

/* No transfer starts, so nothing else is called with one. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

stk_status stk_transfer_start(const stk_request *request, int64_t capacity, stk_transfer **out) {
  *out = NULL;
  return stk_curl_load();
}

void stk_transfer_close(stk_transfer *transfer) {}
bool stk_transfer_is_answered(stk_transfer *transfer) { return true; }
const char *stk_transfer_location(stk_transfer *transfer) { return ""; }
stk_status stk_transfer_reply(stk_transfer *transfer, stk_reply *out) { return stk_curl_load(); }

stk_status stk_transfer_read(stk_transfer *transfer, void *into, int64_t size, int64_t *got) {
  return stk_curl_load();
}

#endif
