/* Where the records of an uncompressed local file start, so that they can be read in any order.
 *
 * An index is kept in a file of little-endian 64-bit words:
 *
 *   "STKINDEX", the version, the stamp, the count of records, an offset for each and one for the
 *   end of the last; then the CRC-32C of all that, in four bytes */
#ifndef STK_IO_RECORDS_RECORD_INDEX_H
#define STK_IO_RECORDS_RECORD_INDEX_H

#include "io/records/record_reader.h"

/* Zero it first, and free `offsets` with stk_free, also after a failure. */
typedef struct {
  int64_t count;
  int64_t *offsets; /* one more than `count` */
} stk_record_index;

/* Reads the whole file. A record whose data fails its checksum has its place like any other; any
 * other fault is a failure. It heeds io/patience.h. */
stk_status stk_record_index_build(const char *path, const stk_record_options *options,
                                  stk_record_index *out);

/* `stamp` stands for the file's contents and the options. */
stk_status stk_record_index_write(const char *path, uint64_t stamp, const stk_record_index *index);

/* Fails if the index is absent, damaged, of another version or for another stamp. */
stk_status stk_record_index_read(const char *path, uint64_t stamp, stk_record_index *out);

/* Finds the record in the bytes between two neighbouring offsets, which it may rewrite. */
stk_status stk_record_unframe(const stk_record_options *options, unsigned char *data, int64_t size,
                              stk_bytes *out);

#endif
