/* Consecutive elements of a dataset, column by column: what stages hand to each other. Where one
 * block ends and the next begins depends on timing, so no result may depend on it.
 *
 * A block is built by one thread, then sealed; from then on it is immutable and may be shared. */
#ifndef STK_DATA_COLUMNS_BLOCK_H
#define STK_DATA_COLUMNS_BLOCK_H

#include "data/columns/column.h"
#include "io/records/record_reader.h"

/* References that are dropped together. A zeroed set is empty. */
typedef struct {
  stk_ref **items;
  int64_t count, capacity;
} stk_pins;

/* Retains an object that starts with a stk_ref. */
stk_status stk_pins_add(stk_pins *pins, void *object);
void stk_pins_free(stk_pins *pins);

/* Where a record was read. */
typedef struct {
  uint64_t file; /* from stk_file_names_add */
  stk_record_place place;
  int64_t ticket; /* from a global shuffle (plan/deal.h), or 0 */
} stk_origin;

typedef struct {
  stk_ref ref;
  int64_t count;
  int64_t bytes; /* of all values, those of strings included */
  stk_pins pins; /* own the bytes of the strings */
  int width;     /* the components of an element */
  /* One more than `width`. The last holds each element's origins, as a vector of bytes: one for a
   * record, one a row for a batch of them, or none. It travels with the rest. */
  stk_column columns[];
} stk_block;

/* Enough for a hand-over to cost little, and little enough to stay in a core's cache. */
enum { STK_BLOCK_BYTES = 384 << 10, STK_BLOCK_ELEMENTS = 1024 };

/* Empty, with room to come for `expected` elements. */
stk_status stk_block_create(int width, int64_t expected, stk_block **out);

/* Ends the building of *block, whose columns now hold `count` elements; the origins may have been
 * left out. Passes a failure of the building through. After any failure *block is released and
 * NULL. */
stk_status stk_block_seal(stk_block **block, int64_t count, stk_status building);

/* Copies values, and pins `from` if there are strings. */
stk_status stk_block_append(stk_block *block, stk_block *from, int64_t first, int64_t count);

/* Pins `owner` if the block has strings. */
stk_status stk_block_pin_strings(stk_block *block, void *owner);

/* Copies the bytes of the strings into memory of the block's own, and drops its pins. Its columns
 * must not be views. */
stk_status stk_block_own_strings(stk_block *block);

/* A sealed view. */
stk_status stk_block_slice(stk_block *block, int64_t first, int64_t count, stk_block **out);

/* A sealed view of some of the components: those listed, or if `columns` is NULL the first ones. */
stk_status stk_block_project(stk_block *block, const int64_t *columns, int64_t width,
                             stk_block **out);

/* How many elements like this block's make a block of the usual size. */
int64_t stk_block_quota(const stk_block *like);

static inline stk_shape stk_origins_shape(const int64_t *bytes) {
  return (stk_shape){STK_U8, 1, bytes};
}

/* The origin of one of an element's `rows` rows, or NULL if that is not known. */
const stk_origin *stk_block_origin(const stk_block *block, int64_t element, int64_t row,
                                   int64_t rows);

/* That of its last row, or NULL. */
const stk_origin *stk_block_last_origin(const stk_block *block, int64_t element);

#endif
