/* Reads and writes a serialised TensorProto. Settings, to read: dtype.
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

/* As content, strings are all their lengths and then all their bytes. */
static stk_status read_packed_strings(stk_bytes content, stk_shape shape, stk_column *results) {
  uint64_t count = (uint64_t)stk_shape_elements(shape), size = 0;
  stk_wire wire = stk_wire_of(content);
  stk_bytes *strings = NULL;
  bool fits = count <= content.size;
  if (fits) STK_TRY(stk_column_extend(results, shape, 1, (void **)&strings));
  for (uint64_t i = 0; fits && i < count; i++) {
    fits = stk_wire_varint(&wire, &size);
    strings[i].size = size;
  }
  for (uint64_t i = 0; fits && i < count; i++)
    fits = stk_wire_take(&wire, strings[i].size, &strings[i]);
  if (fits && wire.at == wire.end) return STK_OK;
  return STK_INVALID("%zu bytes of content do not make %s", content.size, STK_TEXT(shape));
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
  if (found.content.size && dtype == STK_STRING)
    return read_packed_strings(found.content, shape, run.call->results);
  if (found.content.size && (int64_t)found.content.size != bytes)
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

/* Only counts while `data` is NULL. */
typedef struct {
  unsigned char *data;
  size_t size;
} output;

static void put_field(output *to, uint64_t tag, uint64_t number) {
  if (to->data) stk_put_varint(stk_put_varint(to->data + to->size, tag), number);
  to->size += stk_varint_size(tag) + stk_varint_size(number);
}

static void put_bytes(output *to, int field, stk_bytes bytes) {
  put_field(to, DELIMITED(field), bytes.size);
  if (to->data && bytes.size) memcpy(to->data + to->size, bytes.data, bytes.size);
  to->size += bytes.size;
}

static void put_dims(output *to, stk_shape shape) {
  for (int axis = 0; axis < shape.rank; axis++) {
    uint64_t size = (uint64_t)shape.dims[axis];
    put_field(to, DELIMITED(2), size ? 1 + stk_varint_size(size) : 0);
    if (size) put_field(to, STK_WIRE_TAG(1, STK_WIRE_VARINT), size);
  }
}

static void put_tensor(output *to, stk_shape shape, const void *values) {
  output dims = {0};
  put_dims(&dims, shape);
  put_field(to, STK_WIRE_TAG(1, STK_WIRE_VARINT), types[shape.dtype].code);
  put_field(to, DELIMITED(2), dims.size);
  put_dims(to, shape);
  int64_t count = stk_shape_elements(shape);
  if (shape.dtype != STK_STRING && count)
    put_bytes(to, 4, (stk_bytes){values, (size_t)stk_shape_bytes(shape)});
  for (int64_t i = 0; shape.dtype == STK_STRING && i < count; i++)
    put_bytes(to, types[STK_STRING].field, ((const stk_bytes *)values)[i]);
}

static stk_status serialize_tensor(stk_map_run run) {
  stk_shape shape = stk_run_shape(run, 0);
  if (!types[shape.dtype].code) return STK_INVALID("cannot serialise %s", STK_TEXT(shape));
  output to = {0};
  stk_bytes *results = NULL;
  for (int64_t i = 0; i < run.count; i++) put_tensor(&to, shape, stk_run_at(run, 0, i));
  STK_TRY(stk_string_memory(run.call, (int64_t)to.size, &to.data));
  STK_TRY(stk_column_extend(run.call->results, (stk_shape){STK_STRING, 0, NULL}, run.count,
                            (void **)&results));
  for (int64_t i = 0; i < run.count; i++, to.data += to.size) {
    to.size = 0;
    put_tensor(&to, shape, stk_run_at(run, 0, i));
    results[i] = (stk_bytes){to.data, to.size};
  }
  return STK_OK;
}

STK_DEFINE_RUN_OP(serialize_tensor, 1, 1, STK_NO_CONTROLS);
