/* Reads a serialised TensorProto. Settings: dtype.
 *
 *   TensorProto { dtype = 1; shape = 2 { repeated dim = 2 { size = 1 } }; bytes content = 4; ... }
 *
 * Without content the values are in a field for their type, and the last fills what is left. */
#include "data/ops/support.h"
#include "io/wire.h"

#define DELIMITED(field) STK_WIRE_TAG(field, STK_WIRE_DELIMITED)

/* TensorFlow's number for each type, the field of its values, and whether these are varints. */
static const struct {
  uint8_t code, field;
  bool varints;
} types[STK_STRING + 1] = {
    [STK_BOOL] = {10, 11, true},  [STK_I8] = {6, 7, true},     [STK_I16] = {5, 7, true},
    [STK_I32] = {3, 7, true},     [STK_I64] = {9, 10, true},   [STK_U8] = {4, 7, true},
    [STK_U16] = {17, 7, true},    [STK_U32] = {22, 16, true},  [STK_U64] = {23, 17, true},
    [STK_F16] = {19, 13, true},   [STK_BF16] = {14, 13, true}, [STK_F32] = {1, 5, false},
    [STK_F64] = {2, 6, false},    [STK_C64] = {8, 9, false},   [STK_C128] = {18, 12, false},
    [STK_STRING] = {7, 8, false},
};

typedef struct {
  uint64_t code;
  stk_sizes dims;
  stk_bytes content;
} header;

static uint64_t number_of(stk_bytes varint) {
  uint64_t number = 0;
  stk_wire wire = stk_wire_of(varint);
  return stk_wire_varint(&wire, &number) ? number : 0;
}

static bool read_dims(stk_bytes shape, stk_sizes *dims) {
  uint64_t tag = 0;
  stk_bytes dim, part;
  for (stk_wire wire = stk_wire_of(shape); wire.at != wire.end;) {
    if (!stk_wire_field(&wire, &tag, &dim)) return false;
    if (tag != DELIMITED(2)) continue;
    if (dims->count == STK_MOST_SIZES) return false;
    int64_t *size = &dims->items[dims->count++];
    for (stk_wire inner = stk_wire_of(dim); inner.at != inner.end;) {
      if (!stk_wire_field(&inner, &tag, &part)) return false;
      if (tag == STK_WIRE_TAG(1, STK_WIRE_VARINT)) *size = (int64_t)number_of(part);
    }
  }
  return true;
}

static bool read_header(stk_bytes message, header *out) {
  *out = (header){0};
  for (stk_wire wire = stk_wire_of(message); wire.at != wire.end;) {
    uint64_t tag = 0;
    stk_bytes part;
    if (!stk_wire_field(&wire, &tag, &part)) return false;
    if (tag == STK_WIRE_TAG(1, STK_WIRE_VARINT)) out->code = number_of(part);
    if (tag == DELIMITED(2) && !read_dims(part, &out->dims)) return false;
    if (tag == DELIMITED(4)) out->content = part;
  }
  return true;
}

typedef struct {
  char *at, *end;
} room;

static void store(room *to, const void *data, size_t size) {
  size = (size_t)stk_min((int64_t)size, to->end - to->at);
  if (size) memcpy(to->at, data, size);
  to->at += size;
}

/* The header has been read, so the fields are sound. */
static bool read_values(stk_bytes message, stk_dtype dtype, room *to) {
  uint64_t tag = 0, number = 0;
  stk_bytes part;
  for (stk_wire wire = stk_wire_of(message); stk_wire_field(&wire, &tag, &part);) {
    if (tag >> 3 != types[dtype].field) continue;
    if (dtype == STK_STRING) {
      store(to, &part, sizeof part);
    } else if (!types[dtype].varints) {
      store(to, part.data, part.size);
    } else {
      for (stk_wire run = stk_wire_of(part); run.at != run.end;
           store(to, &number, stk_dtype_size(dtype)))
        if (!stk_wire_varint(&run, &number)) return false;
    }
  }
  return true;
}

static stk_status wrong_type(stk_dtype wanted, uint64_t code) {
  const char *found = "another type";
  for (int dtype = 0; dtype <= STK_STRING; dtype++)
    if (types[dtype].code == code) found = stk_dtype_name((stk_dtype)dtype);
  return STK_INVALID("expected a tensor of %s, found %s", stk_dtype_name(wanted), found);
}

static stk_status parse_tensor(stk_map_run run) {
  STK_TRY(stk_run_expect(run, 0, STK_STRING));
  stk_dtype dtype = (stk_dtype)stk_clamp(stk_run_int(run, "dtype", 0), 0, STK_STRING);
  if (stk_run_shape(run, 0).rank)
    return STK_INVALID("takes one string, not %s", STK_TEXT(stk_run_shape(run, 0)));
  stk_bytes message = *(const stk_bytes *)stk_run_at(run, 0, 0);
  header found;
  if (!read_header(message, &found) || !found.code ||
      !stk_shape_is_valid(stk_sizes_shape(dtype, &found.dims)))
    return STK_INVALID("the string is not a serialised tensor");
  if (found.code != types[dtype].code) return wrong_type(dtype, found.code);
  stk_shape shape = stk_sizes_shape(dtype, &found.dims);
  int64_t bytes = stk_shape_bytes(shape), size = (int64_t)stk_dtype_size(dtype);
  if (found.content.size && (dtype == STK_STRING || (int64_t)found.content.size != bytes))
    return STK_INVALID("%zu bytes of content do not make %s", found.content.size, STK_TEXT(shape));
  if (!found.content.size && bytes > INT32_MAX)
    return STK_INVALID("%s is too large for a list of values", STK_TEXT(shape));
  void *values = NULL;
  STK_TRY(stk_column_extend(run.call->results, shape, 1, &values));
  room to = {values, (char *)values + bytes};
  store(&to, found.content.data, found.content.size);
  if (!read_values(message, dtype, &to) || (to.end - to.at) % size)
    return STK_INVALID("the tensor's values are malformed");
  if (to.at == values)
    memset(values, 0, (size_t)bytes);
  else
    stk_fill_copies(to.at, to.at - size, size, (to.end - to.at) / size);
  for (int64_t i = 0; dtype == STK_BOOL && i < bytes; i++)
    ((char *)values)[i] = (char)(((char *)values)[i] != 0);
  return STK_OK;
}

STK_DEFINE_RUN_OP(parse_tensor, 1, 1, STK_EACH_ELEMENT);
