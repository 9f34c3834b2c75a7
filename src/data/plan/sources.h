/* The files that were read to fill a file cache. The cache keeps the list, and is served for as
 * long as none of them has changed. Safe from any thread. Give one back with stk_release. */
#ifndef STK_DATA_PLAN_SOURCES_H
#define STK_DATA_PLAN_SOURCES_H

#include "data/columns/column.h"

typedef struct stk_sources stk_sources;

/* What is noted in it is noted in `outer` too, which may be NULL. NULL if memory ran out. */
stk_sources *stk_sources_new(stk_sources *outer);

/* Notes the names in a column of strings. It does not block. Accepts NULL. */
void stk_sources_note(stk_sources *sources, const stk_column *names);

/* Notes that some files are not known, so that the cache can never be shown fresh. */
void stk_sources_give_up(stk_sources *sources);

/* Where the ops that run on this thread note their files, or NULL. */
void stk_sources_set_current(stk_sources *sources);
stk_sources *stk_sources_current(void);

/* Whether stk_sources_stamp has work. This and the next two are for one thread at a time. */
bool stk_sources_await_stamps(stk_sources *sources);

/* Looks at the files that were noted since the last call. It may block. */
stk_status stk_sources_stamp(stk_sources *sources);

/* The stamped files are the first *size bytes of *out, which the caller releases. Little-endian:
 * a word that is 1 if the list is whole, then for each file its stk_stamp, its name and a NUL. */
stk_status stk_sources_encode(stk_sources *sources, stk_chunk **out, int64_t *size);

/* Whether no file of an encoded list has changed; it may have gone. If so, notes them in `outer`.
 * It may block. */
stk_status stk_sources_check(stk_bytes encoded, stk_sources *outer, bool *is_fresh);

#endif
