/* The index of one file, for a global shuffle. Safe from any thread; it may block. */
#ifndef STK_DATA_STAGES_INDEXED_FILE_INDEX_H
#define STK_DATA_STAGES_INDEXED_FILE_INDEX_H

#include "data/columns/settings.h"
#include "io/records/record_index.h"

typedef struct {
  stk_record_index index;
  int64_t size;       /* of the file */
  stk_status refusal; /* why a new index could not be kept */
} stk_file_index;

/* Reads the index at `kept` if that is sound and for the file as it is. Otherwise builds one, and
 * writes it there. The settings are those of the records stage. Free *out also after a failure. */
stk_status stk_file_index_find(const char *path, const char *kept, const stk_settings *settings,
                               stk_file_index *out);
void stk_file_index_free(stk_file_index *found);

#endif
