/* What a file holds: tells from its first bytes how it is stored, and undoes that. */
#ifndef STK_IO_RECORDS_CONTENTS_H
#define STK_IO_RECORDS_CONTENTS_H

#include "io/compression/compression.h"

/* How contents are divided into records. */
typedef enum { STK_TFRECORDS, STK_LINES, STK_FIXED_LENGTH } stk_framing;

/* The decompressed bytes from `offset` on; it is a failure if the file ends before that.
 * *compression comes as what the user stated, and leaves as what was found. A TFRecord file always
 * speaks for itself. Other files have no checksum to settle a doubt, so a statement binds. */
stk_status stk_contents_open(const char *path, stk_framing framing, int64_t offset,
                             stk_compression *compression, stk_source **out);

/* Refuses UTF-16, and gives the size of UTF-8's byte-order mark, or 0. */
stk_status stk_contents_check_text(stk_bytes start, size_t *mark);

/* Such as "a Git LFS pointer", for contents that start so; or NULL. */
const char *stk_contents_guess(stk_bytes start);

#endif
