#include "io/records/example_writer.h"

#include "base/dtype.h"
#include "base/memory.h"
#include "io/records/example.h"

/* The sizes of one feature's nested messages. */
typedef struct {
  size_t packed, list, feature, entry;
} nesting;

static size_t field_size(size_t content) { return 1 + stk_varint_size(content) + content; }

static unsigned char *put_head(unsigned char *at, unsigned field, size_t content) {
  *at = (unsigned char)STK_WIRE_TAG(field, STK_WIRE_DELIMITED);
  return stk_put_varint(at + 1, content);
}

static unsigned char *put_bytes(unsigned char *at, stk_bytes bytes) {
  at = put_head(at, 1, bytes.size);
  if (bytes.size) memcpy(at, bytes.data, bytes.size);
  return at + bytes.size;
}

static const void *row_of(const stk_example_column *column, int64_t row) {
  return (const char *)column->values + row * column->width * stk_dtype_size(column->dtype);
}

static nesting measure(const stk_example_column *column, int64_t row) {
  nesting sizes = {0};
  if (column->dtype == STK_STRING) {
    const stk_bytes *values = row_of(column, row);
    for (int64_t i = 0; i < column->width; i++) sizes.list += field_size(values[i].size);
  } else if (column->dtype == STK_I64) {
    const uint64_t *values = row_of(column, row);
    for (int64_t i = 0; i < column->width; i++) sizes.packed += stk_varint_size(values[i]);
  } else {
    sizes.packed = (size_t)column->width * stk_dtype_size(column->dtype);
  }
  if (sizes.packed || column->dtype == STK_U8) sizes.list = field_size(sizes.packed);
  sizes.feature = field_size(sizes.list);
  sizes.entry = field_size(column->key.size) + field_size(sizes.feature);
  return sizes;
}

static unsigned char *put_entry(unsigned char *at, const stk_example_column *column, int64_t row,
                                nesting sizes) {
  stk_list_kind kind = column->dtype == STK_U8 ? STK_LIST_BYTES : stk_list_kind_of(column->dtype);
  at = put_bytes(put_head(at, 1, sizes.entry), column->key);
  at = put_head(put_head(at, 2, sizes.feature), kind, sizes.list);
  if (!sizes.list) return at;
  if (column->dtype == STK_STRING) {
    const stk_bytes *values = row_of(column, row);
    for (int64_t i = 0; i < column->width; i++) at = put_bytes(at, values[i]);
  } else if (column->dtype == STK_I64) {
    const uint64_t *values = row_of(column, row);
    at = put_head(at, 1, sizes.packed);
    for (int64_t i = 0; i < column->width; i++) at = stk_put_varint(at, values[i]);
  } else {
    at = put_bytes(at, (stk_bytes){row_of(column, row), sizes.packed});
  }
  return at;
}

static stk_status write_row(stk_record_writer *writer, const stk_example_column *columns,
                            int column_count, int64_t row, nesting *sizes) {
  size_t features = 0;
  for (int i = 0; i < column_count; i++) {
    sizes[i] = measure(&columns[i], row);
    features += field_size(sizes[i].entry);
  }
  unsigned char *at = NULL;
  STK_TRY(stk_record_writer_begin(writer, field_size(features), &at));
  at = put_head(at, 1, features);
  for (int i = 0; i < column_count; i++) at = put_entry(at, &columns[i], row, sizes[i]);
  stk_record_writer_end(writer);
  return STK_OK;
}

stk_status stk_write_examples(stk_record_writer *writer, const stk_example_column *columns,
                              int column_count, int64_t rows) {
  for (int i = 0; i < column_count; i++)
    if (columns[i].dtype != STK_U8 && !stk_list_kind_of(columns[i].dtype))
      return stk_fail(STK_INVALID_ARGUMENT, "an Example cannot hold %s",
                      stk_dtype_name(columns[i].dtype));
  nesting *sizes = stk_calloc((size_t)column_count, sizeof *sizes);
  if (!sizes) return stk_out_of_memory();
  stk_status status = STK_OK;
  for (int64_t row = 0; row < rows && !status; row++)
    status = write_row(writer, columns, column_count, row, sizes);
  stk_free(sizes);
  return status;
}
