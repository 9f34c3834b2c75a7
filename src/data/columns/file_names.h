/* The files that an iterator has read, so that a record's origin can carry a number for a name. The
 * number depends on the name alone, so it holds in any iterator and process. */
#ifndef STK_DATA_COLUMNS_FILE_NAMES_H
#define STK_DATA_COLUMNS_FILE_NAMES_H

#include "data/columns/block.h"

/* A zeroed table is empty. */
typedef struct {
  struct stk_file_name *slots;
  uint64_t count, capacity;
} stk_file_names;

void stk_file_names_free(stk_file_names *names);

/* *path is the name with a NUL after it, and lives as long as the table. */
stk_status stk_file_names_add(stk_file_names *names, stk_bytes name, uint64_t *file,
                              const char **path);

/* Puts the origin, which may be NULL, before a failure's message. */
stk_status stk_file_names_blame(const stk_file_names *names, const stk_origin *origin,
                                stk_status status);

#endif
