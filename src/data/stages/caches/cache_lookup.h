/* Decides whether a stored cache may stand in for its dataset. It may block. */
#ifndef STK_DATA_STAGES_CACHES_CACHE_LOOKUP_H
#define STK_DATA_STAGES_CACHES_CACHE_LOOKUP_H

#include "data/plan/dataset.h"
#include "data/plan/sources.h"
#include "data/stages/caches/cache_file.h"

typedef struct {
  stk_dataset *dataset;
  const char *path, *path_of_0_1;
  stk_cache_identity identity; /* of a file that is written now */
  uint64_t fingerprint_of_0_1;
  bool needs_entropy; /* no other order will do than that of `entropy` */
  uint64_t entropy;
  uint64_t trusted_writing; /* of a file that the iterator has checked, or was reading; or 0 */
  bool prefers_0_1;         /* the pass began in that release, or the source has failed */
  stk_sources *outer;       /* of a file cache above, or NULL */
} stk_cache_query;

typedef struct {
  const char *path; /* one of the query's, or NULL if the cache must be written */
  stk_cache_identity identity;
  bool has_fallback; /* there is a file of 0.1.0, which may be stale */
} stk_cache_answer;

stk_status stk_cache_look_up(const stk_cache_query *query, stk_cache_answer *out);

#endif
