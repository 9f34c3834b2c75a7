/* Writing a local file: under another name, until it is published. */
#ifndef STK_IO_DRAFTS_H
#define STK_IO_DRAFTS_H

#include "io/stream.h"

/* Starts the names of drafts, and of the files that they have replaced and may yet put back. */
#define STK_DRAFT_PREFIX ".stoker-draft-"

stk_status stk_draft_create(const char *path, stk_sink **out);

#endif
