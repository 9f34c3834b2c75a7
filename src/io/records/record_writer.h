/* Writes TFRecord files. A writer belongs to one thread at a time. After a failure it repeats that
 * to all further calls but a retraction, so a file with a gap is never published. */
#ifndef STK_IO_RECORDS_RECORD_WRITER_H
#define STK_IO_RECORDS_RECORD_WRITER_H

#include <stdbool.h>

#include "io/compression/compression.h"

typedef struct stk_record_writer stk_record_writer;

stk_status stk_record_writer_create(const char *path, stk_record_writer **out);

/* Before the first record. */
stk_status stk_record_writer_compress(stk_record_writer *writer,
                                      const stk_deflate_options *options);

/* Discards the file unless it was published. */
void stk_record_writer_destroy(stk_record_writer *writer);

stk_status stk_record_writer_add(stk_record_writer *writer, stk_bytes record);

/* To build a record in place: begin gives room for exactly `size` bytes, and end frames them. */
stk_status stk_record_writer_begin(stk_record_writer *writer, size_t size, unsigned char **out);
void stk_record_writer_end(stk_record_writer *writer);

/* Makes the records so far visible under the file's name. None may follow the `last` time. */
stk_status stk_record_writer_publish(stk_record_writer *writer, bool last);

/* As a stk_sink's. */
stk_status stk_record_writer_seal(stk_record_writer *writer);
stk_status stk_record_writer_retract(stk_record_writer *writer);

#endif
