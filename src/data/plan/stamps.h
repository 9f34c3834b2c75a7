/* What tells the files that a pipeline reads from the same names with other contents. All of this
 * may block, and is safe from any thread. */
#ifndef STK_DATA_PLAN_STAMPS_H
#define STK_DATA_PLAN_STAMPS_H

#include "data/plan/dataset.h"

typedef enum { STK_UNCHECKED, STK_ABSENT, STK_PRESENT } stk_presence;

/* Caches hold these, so they must not change their meaning. */
typedef struct {
  uint64_t presence; /* a file that cannot be reached is absent */
  uint64_t content;  /* its size, with some of its bytes or a store's generation: a copy keeps it */
  uint64_t time;     /* of a local file's last change */
} stk_stamp;

/* Stamps items `first` and on of some list of files. Far down a list it reads no bytes, and checks
 * only some of the remote files. It fails only for a lack of memory or descriptors. */
stk_status stk_stamp_files(const char *const *paths, int64_t first, int64_t count, stk_stamp *out);

/* Of the files whose names are constants of a plan. They are dealt into groups, so that one that is
 * gone hides changes only in its own. Saved state holds this. */
enum { STK_FILE_GROUPS = 8 };
typedef struct {
  int count;
  uint64_t groups[STK_FILE_GROUPS];
} stk_files_digest;

stk_status stk_digest_files(const stk_dataset *dataset, stk_files_digest *out);

/* Fails if a file has changed since `saved` was made. Sets *now. */
stk_status stk_check_files(const stk_dataset *dataset, const stk_files_digest *saved,
                           stk_files_digest *now);

/* Whether some of those files are there and some are not. */
stk_status stk_files_are_partly_gone(const stk_dataset *dataset, bool *out);

#endif
