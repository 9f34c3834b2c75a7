/* Globs in a store, one level of folders at a time, so that only what can match is listed. */
#include <fnmatch.h>
#include <string.h>

#include "io/patience.h"
#include "io/remote/store.h"

#define SPECIAL "*?[\\"
enum { LONGEST_PATTERN = 2048 }; /* bounds the recursion; a key has at most 1024 bytes */

static stk_status list_keys(const stk_store *store, const char *start, stk_path_list *keys) {
  stk_text page = {0}, token = {0};
  stk_status status = STK_OK;
  do {
    stk_text next = {0};
    stk_store_call call = stk_store_call_of(store, STK_STORE_LIST, start);
    call.page_token = stk_text_of(&token);
    status = stk_patience_check();
    if (!status) status = stk_exchange_fetch(&call.exchange, &page);
    if (!status) status = stk_annotate(store->read_page(&page, keys, &next), "the listing");
    if (!status) status = stk_text_check(&next);
    if (!status && next.size && strcmp(next.data, call.page_token) == 0)
      status = stk_fail(STK_DATA_LOSS, "the listing repeats a page");
    stk_text_free(&token);
    token = next;
  } while (!status && token.size);
  stk_text_free(&token);
  stk_text_free(&page);
  return status;
}

typedef struct {
  const stk_store *store;
  stk_path_list *found;
} search;

static stk_status expand(const search *in, const char *folder, const char *pattern);

/* `name` is in `folder`, and has a slash if it is a folder itself. */
static stk_status visit(const search *in, const char *folder, const char *name,
                        const char *component, const char *rest) {
  size_t size = strcspn(name, "/");
  if (!size || (rest && !name[size])) return STK_OK;
  stk_text path = {0};
  stk_text_add(&path, "%s%.*s", folder, (int)size, name);
  stk_status status = stk_text_check(&path);
  if (!status && fnmatch(component, path.data + strlen(folder), 0) == 0) {
    if (rest) stk_text_append(&path, "/", 1);
    status = stk_text_check(&path);
    if (!status)
      status =
          rest && *rest ? expand(in, path.data, rest) : stk_path_list_add(in->found, path.data);
  }
  stk_text_free(&path);
  return status;
}

/* `folder` is a whole path that ends with a slash. */
static stk_status list_matches(const search *in, const char *folder, const char *component,
                               const char *rest) {
  stk_text start = {0};
  stk_path_list keys = {0};
  stk_object_name parent;
  STK_TRY(stk_object_name_parse(folder, &parent));
  stk_text_add(&start, "%s%.*s", folder, (int)strcspn(component, SPECIAL), component);
  stk_status status = stk_text_check(&start);
  if (!status) status = list_keys(in->store, start.data, &keys);
  size_t skip = strlen(parent.key);
  for (int i = 0; !status && i < keys.paths.count; i++)
    if (strncmp(keys.paths.items[i], parent.key, skip) == 0)
      status = visit(in, folder, keys.paths.items[i] + skip, component, rest);
  stk_arena_free(&keys.arena);
  stk_text_free(&start);
  return status;
}

static stk_status expand(const search *in, const char *folder, const char *pattern) {
  size_t plain = strcspn(pattern, SPECIAL);
  if (!pattern[plain] && plain && pattern[plain - 1] == '/') plain--;
  const char *slash = memrchr(pattern, '/', plain);
  const char *start = slash ? slash + 1 : pattern;
  size_t size = strcspn(start, "/");
  stk_text deeper = {0}, component = {0};
  stk_text_add(&deeper, "%s%.*s", folder, (int)(start - pattern), pattern);
  stk_text_append(&component, start, size);
  stk_status status = deeper.failed || component.failed
                          ? stk_out_of_memory()
                          : list_matches(in, stk_text_of(&deeper), stk_text_of(&component),
                                         start[size] ? start + size + 1 : NULL);
  stk_text_free(&component);
  stk_text_free(&deeper);
  return status;
}

stk_status stk_store_glob(const stk_store *store, const char *pattern, stk_path_list *list) {
  stk_object_name name = {.key = pattern};
  if (store->read_page) STK_TRY(stk_object_name_parse(pattern, &name));
  if (!*name.key) return STK_OK;
  if (!store->read_page || (!strpbrk(name.key, SPECIAL) && pattern[strlen(pattern) - 1] != '/')) {
    /* Reading needs no right to list, which public objects often come without. */
    stk_status status = stk_store_identify(store, pattern, &(stk_file_identity){0});
    if (!status) return stk_path_list_add(list, pattern);
    if (stk_status_code(status) != STK_NOT_FOUND) return status;
    stk_status_free(status);
    if (!store->read_page) return STK_OK;
  }
  if (strlen(name.key) > LONGEST_PATTERN)
    return stk_fail(STK_INVALID_ARGUMENT, "a pattern has at most %d bytes", LONGEST_PATTERN);
  stk_text bucket = {0};
  stk_text_append(&bucket, pattern, (size_t)(name.key - pattern));
  STK_TRY(stk_text_check(&bucket));
  stk_status status = expand(&(search){store, list}, stk_text_of(&bucket), name.key);
  stk_text_free(&bucket);
  return status;
}
