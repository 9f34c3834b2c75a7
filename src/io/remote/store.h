/* A store knows how to word a request and how to read a listing. Reading, writing and globbing are
 * the same for all. */
#ifndef STK_IO_REMOTE_STORE_H
#define STK_IO_REMOTE_STORE_H

#include "io/files.h"
#include "io/remote/exchange.h"

typedef enum { STK_STORE_READ, STK_STORE_WRITE, STK_STORE_DELETE, STK_STORE_LIST } stk_store_verb;

typedef struct stk_store stk_store;

/* All that it points to is borrowed. */
typedef struct {
  stk_exchange exchange;
  const stk_store *store;
  stk_store_verb verb;
  const char *path;                  /* whole; for a listing, the start of the names to list */
  int64_t at, end;                   /* the bytes to read */
  const stk_object_version *version; /* to insist on */
  const char *page_token;            /* "" for the first page */
  stk_bytes body;
  bool is_gzip; /* the Content-Encoding to store */
} stk_store_call;

struct stk_store {
  stk_status (*prepare)(const stk_store_call *call, stk_request *request);
  /* These two are as stk_exchange's. */
  bool (*recover)(const stk_exchange *exchange);
  const char *(*study)(stk_exchange *exchange, const char *refusal);
  /* Adds a page's keys, those of folders with their slash. Leaves the token empty on the last. */
  stk_status (*read_page)(const stk_text *page, stk_path_list *keys, stk_text *next_token);
  int64_t largest_upload;
  bool expands; /* its own clients undo a Content-Encoding of gzip */
};

stk_store_call stk_store_call_of(const stk_store *store, stk_store_verb verb, const char *path);

/* Of scheme://bucket/key. */
typedef struct {
  char bucket[256];
  const char *key;
} stk_object_name;

stk_status stk_object_name_parse(const char *path, stk_object_name *out);

stk_status stk_store_open(const stk_store *store, const char *path, int64_t offset,
                          stk_source **out);
/* From the start, and never expanded. */
stk_status stk_store_open_as_stored(const stk_store *store, const char *path, bool *is_gzip,
                                    stk_source **out);
stk_status stk_store_create(const stk_store *store, const char *path, stk_sink **out);
stk_status stk_store_glob(const stk_store *store, const char *pattern, stk_path_list *list);
stk_status stk_store_identify(const stk_store *store, const char *path, stk_file_identity *out);

/* A store's may_block. */
bool stk_store_may_block(const char *path);

#endif
