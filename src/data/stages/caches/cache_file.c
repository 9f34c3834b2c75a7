#include "data/stages/caches/cache_file.h"

#include "base/util.h"
#include "io/files.h"
#include "io/wire.h"

static const char magic[8] = {'S', 'T', 'K', 'C', 'A', 'C', 'H', 'E'};
enum { HEAD_WORDS = 6, LONGEST_RUN = 1024, FRAME_BYTES = 16 };

stk_status stk_cache_write_head(stk_record_writer *writer, stk_cache_identity identity) {
  uint64_t words[HEAD_WORDS] = {0,
                                STK_CACHE_VERSION,
                                identity.fingerprint,
                                identity.entropy,
                                identity.writing,
                                identity.live};
  memcpy(words, magic, sizeof magic);
  return stk_record_writer_add(writer, (stk_bytes){(const unsigned char *)words, sizeof words});
}

int stk_cache_read_head(stk_bytes record, stk_cache_identity *out) {
  uint64_t words[HEAD_WORDS] = {0};
  if (record.size < sizeof magic || record.size > sizeof words) return 0;
  memcpy(words, record.data, record.size);
  *out = (stk_cache_identity){words[2], words[3], words[4], words[5]};
  bool fits = words[1] == 1 ? record.size == sizeof words - sizeof *words
                            : words[1] == STK_CACHE_VERSION && record.size == sizeof words;
  return fits && memcmp(words, magic, sizeof magic) == 0 ? (int)words[1] : 0;
}

/* Only counts while `data` is NULL. */
typedef struct {
  unsigned char *data;
  size_t size;
} output;

static void put(output *to, const void *data, size_t size) {
  if (to->data && size) memcpy(to->data + to->size, data, size);
  to->size += size;
}

static void put_word(output *to, int64_t word) { put(to, &word, sizeof word); }

static void put_run(output *to, const stk_column *column, int64_t first, int64_t count) {
  stk_shape shape = stk_column_shape(column, first);
  put_word(to, count);
  put(to, shape.dims, (size_t)shape.rank * sizeof *shape.dims);
  if (shape.dtype != STK_STRING) {
    put(to, stk_column_at(column, first), (size_t)stk_column_bytes(column, first, count));
    return;
  }
  const stk_bytes *strings = stk_column_at(column, first);
  for (int64_t i = 0; i < count * stk_shape_elements(shape); i++) {
    put_word(to, (int64_t)strings[i].size);
    put(to, strings[i].data, strings[i].size);
  }
}

static void put_block(output *to, const stk_block *block) {
  put_word(to, block->count);
  put_word(to, block->width);
  for (int i = 0; i < block->width; i++) {
    const stk_column *column = &block->columns[i];
    put_word(to, column->dtype);
    put_word(to, column->rank);
    for (int64_t first = 0, run = 0; first < block->count; first += run) {
      run = stk_column_run(column, first);
      int64_t step = run == block->count ? run : LONGEST_RUN;
      for (int64_t done = 0; done < run; done += step)
        put_run(to, column, first + done, stk_min(step, run - done));
    }
  }
}

stk_status stk_cache_write_block(stk_record_writer *writer, const stk_block *block) {
  output to = {0};
  put_block(&to, block);
  STK_TRY(stk_record_writer_begin(writer, to.size, &to.data));
  to.size = 0;
  put_block(&to, block);
  stk_record_writer_end(writer);
  return STK_OK;
}

static stk_status write_sources(stk_record_writer *writer, uint64_t writing, stk_sources *sources) {
  stk_chunk *list = NULL;
  int64_t size = 0;
  STK_TRY(stk_sources_encode(sources, &list, &size));
  stk_status status =
      stk_record_writer_add(writer, (stk_bytes){(const unsigned char *)list->data, (size_t)size});
  stk_release(list);
  STK_TRY(status);
  const uint64_t last[] = {(uint64_t)size, writing};
  return stk_record_writer_add(writer, (stk_bytes){(const unsigned char *)last, sizeof last});
}

stk_status stk_cache_write_end(stk_record_writer *writer, uint64_t writing, stk_sources *sources) {
  const int64_t none = 0;
  STK_TRY(stk_record_writer_add(writer, (stk_bytes){(const unsigned char *)&none, sizeof none}));
  if (sources) STK_TRY(write_sources(writer, writing, sources));
  return stk_record_writer_publish(writer, true);
}

static stk_status malformed(void) { return stk_fail(STK_DATA_LOSS, "a cached block is malformed"); }

/* The record of this size that ends at *end, which moves to its start. */
static stk_status read_backwards(const char *path, int64_t *end, uint64_t size,
                                 stk_record_reader **reader, stk_bytes *out) {
  if (*end <= FRAME_BYTES || size >= (uint64_t)(*end - FRAME_BYTES)) return malformed();
  *end -= FRAME_BYTES + (int64_t)size;
  stk_record_options options = {.max_record_bytes = INT64_MAX, .start = {1, *end}};
  stk_record_run run = {0};
  stk_record_reader_destroy(*reader);
  *reader = NULL;
  STK_TRY(stk_record_reader_create(path, &options, reader));
  STK_TRY(stk_record_reader_next(*reader, &run));
  if (!run.count || run.records[0].size != size) return malformed();
  *out = run.records[0];
  return STK_OK;
}

stk_status stk_cache_read_sources(const char *path, uint64_t writing, stk_record_reader **reader,
                                  stk_bytes *list) {
  stk_file_identity file;
  stk_bytes last = {0};
  STK_TRY(stk_file_identify(path, &file));
  STK_TRY(read_backwards(path, &file.size, 2 * sizeof writing, reader, &last));
  if (stk_load_u64(last.data + sizeof writing) != writing) return malformed();
  return read_backwards(path, &file.size, stk_load_u64(last.data), reader, list);
}

static const unsigned char *get(stk_bytes *from, int64_t size) {
  const unsigned char *data = from->data;
  from->data += size;
  from->size -= (size_t)size;
  return data;
}

static stk_status get_word(stk_bytes *from, uint64_t most, int64_t *out) {
  if (from->size < sizeof *out) return malformed();
  memcpy(out, get(from, sizeof *out), sizeof *out);
  return (uint64_t)*out <= most ? STK_OK : malformed();
}

static stk_status get_strings(stk_bytes *from, stk_bytes *strings, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    int64_t size = 0;
    STK_TRY(get_word(from, from->size - sizeof size, &size));
    strings[i] = (stk_bytes){get(from, size), (size_t)size};
  }
  return STK_OK;
}

static stk_status get_run(stk_bytes *from, stk_dtype dtype, int rank, int64_t left,
                          stk_column *column) {
  int64_t count = 0;
  int64_t dims[STK_ELEMENT_RANK] = {0};
  STK_TRY(get_word(from, (uint64_t)left, &count));
  for (int axis = 0; axis < rank; axis++) STK_TRY(get_word(from, INT64_MAX, &dims[axis]));
  stk_shape shape = {dtype, rank, dims};
  if (!count || !stk_shape_is_valid(shape)) return malformed();
  if (count > LONGEST_RUN && (column->count || count < left)) return malformed();
  int64_t least = dtype == STK_STRING ? stk_shape_elements(shape) * 8 : stk_shape_bytes(shape);
  if (least > (int64_t)from->size / count) return malformed();
  void *values = NULL;
  STK_TRY(stk_column_extend(column, shape, count, &values));
  if (dtype == STK_STRING) return get_strings(from, values, count * stk_shape_elements(shape));
  memcpy(values, get(from, count * least), (size_t)(count * least));
  return STK_OK;
}

static stk_status get_columns(stk_bytes from, int64_t count, void *owner, stk_block *block) {
  for (int i = 0; i < block->width; i++) {
    stk_column *column = &block->columns[i];
    int64_t dtype = 0;
    int64_t rank = 0;
    STK_TRY(get_word(&from, STK_STRING, &dtype));
    STK_TRY(get_word(&from, STK_ELEMENT_RANK, &rank));
    while (column->count < count)
      STK_TRY(get_run(&from, (stk_dtype)dtype, (int)rank, count - column->count, column));
  }
  return from.size ? malformed() : stk_block_pin_strings(block, owner);
}

stk_status stk_cache_read_block(stk_bytes record, void *owner, stk_block **out) {
  *out = NULL;
  int64_t count = 0;
  int64_t width = 0;
  STK_TRY(get_word(&record, INT64_C(1) << 48, &count));
  if (!count) return STK_OK;
  STK_TRY(get_word(&record, (uint64_t)stk_min((int64_t)record.size / 16, INT32_MAX / 2), &width));
  STK_TRY(stk_block_create((int)width, 0, out));
  return stk_block_seal(out, count, get_columns(record, count, owner, *out));
}
