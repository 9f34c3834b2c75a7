/* Writes tf.train.Examples from columns. */
#ifndef STK_IO_RECORDS_EXAMPLE_WRITER_H
#define STK_IO_RECORDS_EXAMPLE_WRITER_H

#include <stdint.h>

#include "io/records/record_writer.h"

typedef struct {
  stk_bytes key;
  stk_dtype dtype; /* STK_F32, STK_I64 or STK_STRING; or STK_U8, for one bytes value a row */
  int64_t width;   /* values a row */
  const void *values;
} stk_example_column;

/* One record for each of `rows` rows. */
stk_status stk_write_examples(stk_record_writer *writer, const stk_example_column *columns,
                              int column_count, int64_t rows);

#endif
