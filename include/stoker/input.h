/* The input engine: TFRecord files in, batches of tensors out.
 *
 *   stk_input *input;
 *   stk_input_open((const char *[]){"train-*"}, 1, 8, 0, &input);
 *   stk_input_shuffle(input, 10000, 1);
 *   stk_input_batch(input, 128, false);
 *   stk_input_parse(input, &(stk_input_feature){"label", STK_I64, 1, NULL}, 1);
 *   const stk_input_tensor *tensors;
 *   while (!stk_input_next(input, &tensors) && tensors) use(tensors[0].data);
 *   stk_input_close(input);
 *
 * An input belongs to one thread at a time; its work runs on the library's own threads. */
#ifndef STOKER_INPUT_H
#define STOKER_INPUT_H

#include <stdbool.h>
#include <stdint.h>

#include "stoker/dtype.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct stk_input stk_input;

/* The records of the files that the patterns match, local or remote, compressed or not. A
 * wildcard that matches nothing is a failure. Files are sorted by name, and `parallel_reads` of
 * them give a record in turn. No record may exceed `max_record_bytes`; 0 stands for 1 GiB. */
STK_API stk_status stk_input_open(const char *const *patterns, int pattern_count,
                                  int parallel_reads, int64_t max_record_bytes, stk_input **out);

/* Accepts NULL. */
STK_API void stk_input_close(stk_input *input);

/* Steps, as in tf.data. Each acts on the elements of the one before, and all come before the first
 * stk_input_next. A step that fails changes nothing. */

/* Keeps elements index, index + count, and so on. */
STK_API stk_status stk_input_shard(stk_input *input, int64_t count, int64_t index);

/* The order depends on the seed and the epoch alone. */
STK_API stk_status stk_input_shuffle(stk_input *input, int64_t buffer_size, int64_t seed);

STK_API stk_status stk_input_batch(stk_input *input, int64_t batch_size, bool drop_remainder);

typedef struct {
  const char *key;
  stk_dtype dtype;      /* STK_F32, STK_I64 or STK_STRING */
  int64_t length;       /* the values in each record */
  const void *fallback; /* that many values, for a record without the key; or NULL */
} stk_input_feature;

/* Turns Examples into one tensor for each feature, in this order. It has the records' shape, and
 * then `length`. The features are copied. */
STK_API stk_status stk_input_parse(stk_input *input, const stk_input_feature *features, int count);

/* Dense and row-major. The values of STK_STRING, such as unparsed records, are stk_bytes. */
typedef struct {
  stk_dtype dtype;
  int rank;
  const int64_t *dims;
  const void *data;
} stk_input_tensor;

/* Waits for the next element. Its tensors, one unless it was parsed, are borrowed until the next
 * call. At the end of an epoch *tensors is NULL, and the call after that starts another. After a
 * failure the epoch goes on with what follows the bad record, batch or file. */
STK_API stk_status stk_input_next(stk_input *input, const stk_input_tensor **tensors);

/* The place after the last element, borrowed until the next call. */
STK_API stk_status stk_input_save(stk_input *input, stk_bytes *state);

/* Goes on from a saved place, in any process. The input must have been built by the same calls. */
STK_API stk_status stk_input_restore(stk_input *input, stk_bytes state);

#ifdef __cplusplus
}
#endif
#endif
