#include "data/stages/caches/cache_lookup.h"

#include "data/iterator/release_0_1.h"
#include "data/plan/stamps.h"

static bool has_head(const stk_cache_query *query, const char *path, int version,
                     uint64_t fingerprint, stk_cache_identity *found) {
  stk_record_reader *reader = NULL;
  stk_record_run run = {0};
  stk_record_options options = {.max_record_bytes = INT64_MAX};
  stk_status status = stk_record_reader_create(path, &options, &reader);
  if (!status) status = stk_record_reader_next(reader, &run);
  bool fits = !status && run.count && stk_cache_read_head(run.records[0], found) == version &&
              found->fingerprint == fingerprint &&
              (!query->needs_entropy || found->entropy == query->entropy);
  stk_status_free(status);
  stk_record_reader_destroy(reader);
  return fits;
}

static stk_status check_sources(const stk_cache_query *query, uint64_t writing, bool *is_fresh) {
  stk_record_reader *reader = NULL;
  stk_bytes list = {0};
  stk_status status = stk_cache_read_sources(query->path, writing, &reader, &list);
  *is_fresh = false;
  if (!status) status = stk_sources_check(list, query->outer, is_fresh);
  stk_record_reader_destroy(reader);
  if (stk_status_code(status) == STK_RESOURCE_EXHAUSTED) return status;
  stk_status_free(status);
  return STK_OK;
}

static stk_status try_own(const stk_cache_query *query, stk_cache_answer *out) {
  stk_cache_identity found;
  if (!has_head(query, query->path, STK_CACHE_VERSION, query->identity.fingerprint, &found))
    return STK_OK;
  bool is_trusted = found.writing == query->trusted_writing;
  bool is_fresh = is_trusted || found.live == query->identity.live;
  if (is_fresh && !is_trusted && query->dataset->reads_files)
    STK_TRY(check_sources(query, found.writing, &is_fresh));
  if (is_fresh) *out = (stk_cache_answer){query->path, found, false};
  return STK_OK;
}

static stk_status try_0_1(const stk_cache_query *query, stk_cache_answer *out) {
  stk_cache_identity found;
  out->has_fallback = has_head(query, query->path_of_0_1, 1, query->fingerprint_of_0_1, &found);
  if (!out->has_fallback) return STK_OK;
  bool serves = query->prefers_0_1 || found.writing == query->trusted_writing ||
                stk_0_1_cache_is_fresh(query->dataset);
  if (!serves) STK_TRY(stk_files_are_partly_gone(query->dataset, &serves));
  if (!serves) return STK_OK;
  if (query->dataset->reads_files) stk_sources_give_up(query->outer);
  *out = (stk_cache_answer){query->path_of_0_1, found, false};
  return STK_OK;
}

stk_status stk_cache_look_up(const stk_cache_query *query, stk_cache_answer *out) {
  *out = (stk_cache_answer){0};
  if (query->prefers_0_1) STK_TRY(try_0_1(query, out));
  if (!out->path) STK_TRY(try_own(query, out));
  return out->path || query->prefers_0_1 ? STK_OK : try_0_1(query, out);
}
