/* Opens boxes. A box is a string that stands for a row of a sparse or ragged tensor: a Feature as
 * its record holds it, or with the setting `sequences` a FeatureList. So such tensors pass through
 * every stage as strings do, and their values are decoded once, into their final place.
 * Settings: dtype, sequences, and key for messages. */
#include "data/ops/lists.h"

#include "data/ops/support.h"
#include "io/records/example.h"

/* Stores up to `room` values, and returns how many there are. What is not a list counts as empty:
 * whoever makes a box has checked it. */
static inline int64_t decode(stk_list_kind wanted, stk_bytes feature, void *to, int64_t room) {
  stk_bytes list;
  if (wanted == STK_LIST_FLOAT && stk_feature_floats(feature, &list)) {
    int64_t count = (int64_t)(list.size / sizeof(float));
    if (room) memcpy(to, list.data, (size_t)stk_min(count, room) * sizeof(float));
    return count;
  }
  stk_list_kind kind = STK_LIST_NONE;
  if (!stk_feature_open(feature, &kind, &list) || kind != wanted) return 0;
  return stk_max(stk_list_decode(kind, list, to, room), 0);
}

typedef struct {
  stk_dtype dtype;
  stk_list_kind kind;
  int64_t size; /* of a value */
  bool sequences;
  int64_t group; /* a list's length is a multiple of this, */
  bool exact;    /* or exactly this */
} opener;

/* The lists of one box. */
typedef struct {
  stk_wire steps;
  bool single, done;
} cursor;

/* A row that was unbatched keeps its batch's width in a prefix: a zero byte, which starts no
 * protobuf message, then the batch's largest number of lists in a box and of values in a list. */
enum { SHAPE_BYTES = 1 + 2 * sizeof(int64_t) };

static inline bool keeps_shape(stk_bytes box) { return box.size >= SHAPE_BYTES && !box.data[0]; }

static inline stk_bytes contents(stk_bytes box) {
  return keeps_shape(box) ? (stk_bytes){box.data + SHAPE_BYTES, box.size - SHAPE_BYTES} : box;
}

static inline cursor open_box(const opener *self, stk_bytes box) {
  return (cursor){stk_wire_of(contents(box)), !self->sequences, false};
}

static inline bool next_list(cursor *at, stk_bytes *feature) {
  if (!at->single) return stk_feature_list_next(&at->steps, feature);
  *feature = (stk_bytes){at->steps.at, (size_t)(at->steps.end - at->steps.at)};
  at->done = !at->done;
  return at->done;
}

typedef struct {
  int64_t lists, values;           /* in all */
  int64_t most_lists, most_values; /* in a box, and in a list */
} census;

static inline void count_kept_shape(const opener *self, stk_bytes box, census *out) {
  if (!keeps_shape(box)) return;
  int64_t most[2];
  memcpy(most, box.data + 1, sizeof most);
  if (self->sequences) out->most_lists = stk_max(out->most_lists, most[0]);
  out->most_values = stk_max(out->most_values, most[1]);
}

stk_status stk_boxes_keep_shape(stk_bytes *boxes, int64_t count, stk_dtype dtype, bool sequences,
                                stk_pins *pins) {
  opener self = {.kind = stk_list_kind_of(dtype), .sequences = sequences};
  if (!self.kind) return STK_INVALID("a list holds float32, int64 or string");
  census found = {0};
  int64_t bytes = 0;
  for (int64_t row = 0; row < count; row++) {
    stk_bytes feature;
    int64_t step = 0;
    for (cursor at = open_box(&self, boxes[row]); next_list(&at, &feature); step++)
      found.most_values = stk_max(found.most_values, decode(self.kind, feature, NULL, 0));
    found.most_lists = stk_max(found.most_lists, step);
    count_kept_shape(&self, boxes[row], &found);
    bytes += SHAPE_BYTES + (int64_t)contents(boxes[row]).size;
  }
  unsigned char *to = NULL;
  STK_TRY(stk_string_memory(&(stk_map_call){.pins = pins}, bytes, &to));
  for (int64_t row = 0; row < count; to += boxes[row++].size) {
    stk_bytes lists = contents(boxes[row]);
    to[0] = 0;
    memcpy(to + 1, (int64_t[]){found.most_lists, found.most_values}, SHAPE_BYTES - 1);
    if (lists.size) memcpy(to + SHAPE_BYTES, lists.data, lists.size);
    boxes[row] = (stk_bytes){to, SHAPE_BYTES + lists.size};
  }
  return STK_OK;
}

static stk_status wrong_length(const opener *self, stk_map_run run, int64_t step, int64_t found) {
  stk_bytes key = stk_text_setting(run.call->node->settings, "key");
  stk_status status = STK_INVALID("expected %s%" PRId64 " values, found %" PRId64,
                                  self->exact ? "" : "a multiple of ", self->group, found);
  if (self->sequences) status = stk_annotate(status, "step %" PRId64, step);
  return stk_annotate(status, "feature \"%.*s\"", (int)key.size, key.data);
}

static inline stk_status count_lists(const opener *self, stk_map_run run, int64_t element,
                                     census *out) {
  const stk_bytes *boxes = stk_run_at(run, 0, element);
  int64_t rows = stk_shape_elements(stk_run_shape(run, 0));
  *out = (census){0};
  for (int64_t row = 0; row < rows; row++) {
    stk_bytes feature;
    int64_t step = 0;
    for (cursor at = open_box(self, boxes[row]); next_list(&at, &feature); step++) {
      int64_t count = decode(self->kind, feature, NULL, 0);
      if (self->exact ? count != self->group : self->group != 1 && count % self->group) {
        *run.call->culprit = (stk_culprit){run.first + element, row, rows};
        return wrong_length(self, run, step, count);
      }
      out->values += count;
      out->most_values = stk_max(out->most_values, count);
    }
    out->lists += step;
    out->most_lists = stk_max(out->most_lists, step);
    if (self->group == 1 && !self->exact) count_kept_shape(self, boxes[row], out);
  }
  return STK_OK;
}

static stk_status make_opener(stk_map_run run, opener *out) {
  stk_dtype dtype = (stk_dtype)stk_run_int(run, "dtype", STK_BOOL);
  *out = (opener){dtype, stk_list_kind_of(dtype), 0, stk_run_int(run, "sequences", 0), 1, false};
  if (!out->kind) return STK_INVALID("a list holds float32, int64 or string");
  out->size = (int64_t)stk_dtype_size(dtype);
  return stk_run_expect(run, 0, STK_STRING);
}

static void fill_rows(const opener *self, const stk_bytes *boxes, int64_t rows, census found,
                      const void *padding, char *to) {
  int64_t width = found.most_values, size = self->size;
  for (int64_t row = 0; row < rows; row++) {
    stk_bytes feature;
    int64_t step = 0;
    for (cursor at = open_box(self, boxes[row]); next_list(&at, &feature);
         step++, to += width * size) {
      int64_t count = decode(self->kind, feature, to, width);
      if (count < width) stk_fill_copies(to + count * size, padding, size, width - count);
    }
    int64_t rest = (found.most_lists - step) * width;
    if (rest) stk_fill_copies(to, padding, size, rest);
    to += rest * size;
  }
}

static stk_status dense_lists(stk_map_run run) {
  opener self;
  stk_sizes inner, dims = {0};
  STK_TRY(make_opener(run, &self));
  STK_TRY(stk_run_setting(run, "shape", &inner));
  STK_TRY(stk_run_expect(run, 1, self.dtype));
  self.exact = self.sequences && stk_run_int(run, "exact", 0);
  if (stk_run_shape(run, 1).rank || inner.count > STK_ELEMENT_RANK ||
      !stk_shape_is_valid(stk_sizes_shape(self.dtype, &inner)))
    return STK_INVALID("needs a shape, and one value to pad with");
  self.group = stk_product(inner.items, inner.count);
  if (!self.group && !self.exact) return STK_INVALID("a step cannot be empty");
  stk_shape outer = stk_run_shape(run, 0);
  for (int64_t i = 0; i < run.count; i++) {
    census found;
    STK_TRY(count_lists(&self, run, i, &found));
    dims.count = 0;
    stk_sizes_add(&dims, outer.dims, outer.rank);
    if (self.sequences) dims.items[dims.count++] = found.most_lists;
    if (!self.exact)
      dims.items[dims.count++] =
          self.group == 1 ? found.most_values : found.most_values / self.group;
    stk_sizes_add(&dims, inner.items, inner.count);
    void *to = NULL;
    STK_TRY(stk_column_extend(run.call->results, stk_sizes_shape(self.dtype, &dims), 1, &to));
    fill_rows(&self, stk_run_at(run, 0, i), stk_shape_elements(outer), found, stk_run_at(run, 1, i),
              to);
  }
  return STK_OK;
}

/* Pads all lists to the longest. Operands: the boxes, and the padding. Settings: shape, of a group
 * of values, and exact if each list of a sequence is one such group. */
STK_DEFINE_RUN_OP(dense_lists, 2, 1, STK_NO_CONTROLS);

enum { VALUES, INDICES, DENSE_SHAPE, ROW_SPLITS, STEP_SPLITS, FLAT_RESULTS };

static void fill_flat(const opener *self, const stk_bytes *boxes, stk_shape outer, census found,
                      void *const *to) {
  int rank = outer.rank + self->sequences + 1;
  int64_t index[STK_MOST_SIZES] = {0};
  int64_t *indices = to[INDICES], *row_splits = to[ROW_SPLITS], *step_splits = to[STEP_SPLITS];
  int64_t values = 0, lists = 0;
  row_splits[0] = step_splits[0] = 0;
  for (int64_t row = 0; row < stk_shape_elements(outer); row++) {
    stk_bytes feature;
    index[outer.rank] = 0;
    for (cursor at = open_box(self, boxes[row]); next_list(&at, &feature); index[outer.rank]++) {
      int64_t count = decode(self->kind, feature, (char *)to[VALUES] + values * self->size,
                             found.values - values);
      for (index[rank - 1] = 0; index[rank - 1] < count; index[rank - 1]++)
        for (int axis = 0; axis < rank; axis++) *indices++ = index[axis];
      step_splits[++lists] = values += count;
    }
    row_splits[row + 1] = self->sequences ? lists : values;
    for (int axis = outer.rank - 1; axis >= 0 && ++index[axis] == outer.dims[axis]; axis--)
      index[axis] = 0;
  }
}

static stk_status flat_lists(stk_map_run run) {
  opener self;
  census found;
  STK_TRY(make_opener(run, &self));
  STK_TRY(count_lists(&self, run, 0, &found));
  stk_shape outer = stk_run_shape(run, 0);
  stk_sizes dense = {0};
  stk_sizes_add(&dense, outer.dims, outer.rank);
  stk_sizes_add(&dense, &found.most_lists, self.sequences);
  stk_sizes_add(&dense, &found.most_values, 1);
  int64_t dims[] = {found.values, dense.count, stk_shape_elements(outer) + 1, found.lists + 1};
  stk_shape shapes[] = {{self.dtype, 1, dims},
                        {STK_I64, 2, dims},
                        {STK_I64, 1, dims + 1},
                        {STK_I64, 1, dims + 2},
                        {STK_I64, 1, dims + 3}};
  void *to[FLAT_RESULTS];
  for (int i = 0; i < FLAT_RESULTS; i++)
    STK_TRY(stk_column_extend(&run.call->results[i], shapes[i], 1, &to[i]));
  memcpy(to[DENSE_SHAPE], dense.items, (size_t)dense.count * sizeof *dense.items);
  fill_flat(&self, stk_run_at(run, 0, 0), outer, found, to);
  return STK_OK;
}

/* The parts of a sparse and of a ragged tensor. */
STK_DEFINE_RUN_OP(flat_lists, 1, FLAT_RESULTS, STK_EACH_ELEMENT);
