#include "ir/bytecode/decode.h"

#include <inttypes.h>

#include "base/util.h"
#include "ir/location.h"
#include "ir/verify.h"

/* An entry's kind joins its dialect and the code that its encoding starts with. */
enum { UNKNOWN_KIND = -1, VHLO = 0, BUILTIN = 64, CODES_PER_DIALECT = 64 };

enum {
  ATTR_ARRAY = VHLO + 1,
  ATTR_BOOLEAN = VHLO + 2,
  ATTR_COMPARISON_DIRECTION = VHLO + 3,
  ATTR_COMPARISON_TYPE = VHLO + 4,
  ATTR_DICTIONARY = VHLO + 6,
  ATTR_FFT_TYPE = VHLO + 7,
  ATTR_FLOAT = VHLO + 8,
  ATTR_INTEGER = VHLO + 9,
  ATTR_PRECISION = VHLO + 11,
  ATTR_RNG_ALGORITHM = VHLO + 12,
  ATTR_RNG_DISTRIBUTION = VHLO + 13,
  ATTR_STRING = VHLO + 14,
  ATTR_TENSOR = VHLO + 15,
  ATTR_TRANSPOSE = VHLO + 16,
  ATTR_AXIS_NAME = VHLO + 22,
  ATTR_GROUPS_ALONG_AXES = VHLO + 23,
  ATTR_BUILTIN_DICTIONARY = BUILTIN + 1,
  ATTR_BUILTIN_STRING = BUILTIN + 2,
  LOCATION_CALL_SITE = BUILTIN + 10,
  LOCATION_POINT = BUILTIN + 11,
  LOCATION_FUSED = BUILTIN + 12,
  LOCATION_FUSED_WITH_METADATA = BUILTIN + 13,
  LOCATION_NAMED = BUILTIN + 14,
  LOCATION_RANGE = BUILTIN + 22,
};

enum {
  TYPE_COMPLEX = VHLO + 1,
  TYPE_TENSOR = VHLO + 20,
  TYPE_BOUNDED_TENSOR = VHLO + 21,
  TYPE_TOKEN = VHLO + 22,
  TYPE_TUPLE = VHLO + 23,
  TYPE_UNRANKED_TENSOR = VHLO + 25,
};

/* A tuple within another is copied, so a few bytes could ask for any amount of memory. */
enum { MAX_TUPLE_TENSORS = 1 << 16, MAX_NESTED_TENSORS = 1 << 20 };
enum { MAX_LIST_LENGTH = 1024 };

static const struct {
  int kind;
  stk_dtype dtype;
} element_types[] = {
    {0, STK_BOOL},       {2, STK_BF16},        {3, STK_F16},         {4, STK_F32},
    {5, STK_F64},        {10, STK_I4},         {11, STK_I8},         {12, STK_I16},
    {13, STK_I32},       {14, STK_I64},        {15, STK_U4},         {16, STK_U8},
    {17, STK_U16},       {18, STK_U32},        {19, STK_U64},        {31, STK_I2},
    {32, STK_U2},        {7, STK_F8E5M2},      {35, STK_F8E4M3},     {36, STK_F8E3M4},
    {6, STK_F8E4M3FN},   {28, STK_F8E5M2FNUZ}, {27, STK_F8E4M3FNUZ}, {29, STK_F8E4M3B11FNUZ},
    {40, STK_F8E8M0FNU}, {39, STK_F6E3M2FN},   {38, STK_F6E2M3FN},   {37, STK_F4E2M1FN},
    {43, STK_F8E5M3FNU},
};

static const char *const unsupported_types[CODES_PER_DIALECT] = {
    [9] = "index", [24] = "quantized", [30] = "quantized", [34] = "tf32", [41] = "buffer",
};

/* An entry, with the cursor after its code. */
typedef struct {
  stk_mlir_entry *entry;
  stk_mlir_cursor cursor;
  int kind;
} opened;

static opened open_entry(stk_mlir *mlir, stk_mlir_entry *entries, int count, uint64_t index) {
  if (index >= (uint64_t)count)
    stk_mlir_fail(mlir, stk_fail(STK_INVALID_ARGUMENT,
                                 "malformed bytecode: an attribute or a type is missing"));
  stk_mlir_entry *entry = &entries[index];
  opened out = {entry, stk_mlir_open(mlir, entry->encoding), UNKNOWN_KIND};
  if (entry->dialect != STK_DIALECT_VHLO && entry->dialect != STK_DIALECT_BUILTIN) return out;
  uint64_t code = stk_mlir_varint(&out.cursor);
  if (code < CODES_PER_DIALECT)
    out.kind = (int)code + (entry->dialect == STK_DIALECT_VHLO ? VHLO : BUILTIN);
  return out;
}

static opened open_attr(stk_mlir *mlir, uint64_t index) {
  return open_entry(mlir, mlir->attrs.items, mlir->attrs.count, index);
}

static opened open_type(stk_mlir *mlir, uint64_t index) {
  return open_entry(mlir, mlir->types.items, mlir->types.count, index);
}

static _Noreturn void refuse_type(const opened *type) {
  const char *name =
      type->kind >= VHLO && type->kind < BUILTIN ? unsupported_types[type->kind] : NULL;
  stk_mlir_fail(type->cursor.mlir,
                name ? stk_fail(STK_UNIMPLEMENTED, "the type %s is not supported", name)
                     : stk_fail(STK_UNIMPLEMENTED, "a type is not one of StableHLO's tensors"));
}

static stk_dtype real_dtype(const opened *type) {
  for (size_t i = 0; i < STK_COUNT_OF(element_types); i++)
    if (element_types[i].kind == type->kind) return element_types[i].dtype;
  refuse_type(type);
}

static stk_dtype read_dtype(stk_mlir_cursor *cursor) {
  opened type = open_type(cursor->mlir, stk_mlir_varint(cursor));
  if (type.kind != TYPE_COMPLEX) return real_dtype(&type);
  opened part = open_type(cursor->mlir, stk_mlir_varint(&type.cursor));
  stk_dtype dtype = real_dtype(&part);
  if (dtype != STK_F32 && dtype != STK_F64) refuse_type(&type);
  return dtype == STK_F32 ? STK_C64 : STK_C128;
}

static _Noreturn void refuse_dynamic_shape(stk_mlir *mlir) {
  stk_mlir_fail(mlir, stk_fail(STK_UNIMPLEMENTED, "dynamic shapes are not supported"));
}

/* tensor := rank size* element-type */
static stk_shape decode_shape(opened *type) {
  stk_mlir *mlir = type->cursor.mlir;
  if (type->kind == TYPE_TOKEN) return (stk_shape){.dtype = STK_TOKEN};
  if (type->kind == TYPE_BOUNDED_TENSOR || type->kind == TYPE_UNRANKED_TENSOR)
    refuse_dynamic_shape(mlir);
  if (type->kind != TYPE_TENSOR) refuse_type(type);
  int rank = stk_mlir_count(&type->cursor);
  int64_t *dims = STK_NEW(&mlir->arena, int64_t, rank);
  for (int i = 0; i < rank; i++) {
    dims[i] = stk_mlir_signed_varint(&type->cursor);
    if (dims[i] == INT64_MIN) refuse_dynamic_shape(mlir);
  }
  stk_shape shape = {read_dtype(&type->cursor), rank, dims};
  if (!stk_shape_is_valid(shape))
    stk_mlir_fail(mlir, stk_fail(STK_INVALID_ARGUMENT, "the shape %s is negative or too large",
                                 stk_shape_format(shape).text));
  return shape;
}

static const stk_flat_type *decode_type(stk_mlir *mlir, uint64_t index, int depth) {
  opened type = open_type(mlir, index);
  if (type.entry->decoded) return type.entry->decoded;
  if (depth > STK_MAX_NESTING) stk_mlir_malformed(&type.cursor, "tuples nest too deeply");
  stk_flat_type *flat = STK_NEW(&mlir->arena, stk_flat_type, 1);
  if (type.kind != TYPE_TUPLE) STK_PUSH(&mlir->arena, flat->shapes, decode_shape(&type));
  for (int left = type.kind == TYPE_TUPLE ? stk_mlir_count(&type.cursor) : 0; left > 0; left--) {
    const stk_flat_type *member = decode_type(mlir, stk_mlir_varint(&type.cursor), depth + 1);
    STK_PUSH(&mlir->arena, flat->members, member);
    mlir->tensors_in_tuples += (size_t)member->shapes.count;
    if (flat->shapes.count + member->shapes.count > MAX_TUPLE_TENSORS ||
        mlir->tensors_in_tuples > MAX_NESTED_TENSORS + mlir->file.size)
      stk_mlir_malformed(&type.cursor, "its tuples hold too many tensors");
    for (int i = 0; i < member->shapes.count; i++)
      STK_PUSH(&mlir->arena, flat->shapes, member->shapes.items[i]);
  }
  type.entry->decoded = flat;
  return flat;
}

const stk_flat_type *stk_decode_type(stk_mlir *mlir, uint64_t type) {
  return decode_type(mlir, type, 0);
}

/* Booleans come a bit each, or a byte each, or as one byte of all ones or all zeros. */
static stk_bytes unpack_booleans(stk_mlir *mlir, stk_bytes stored, size_t count) {
  bool fills = stored.size == 1 && (stored.data[0] == 0xff || stored.data[0] == 0);
  bool packed = !fills && stored.size == (count + 7) / 8 && stored.size != count;
  size_t size = packed ? count : stored.size;
  unsigned char *bytes = STK_NEW(&mlir->arena, unsigned char, size);
  for (size_t i = 0; i < size; i++)
    bytes[i] = packed ? stored.data[i / 8] >> i % 8 & 1 : stored.data[i] != 0;
  return (stk_bytes){bytes, size};
}

/* tensor := type size data */
stk_bytes stk_decode_tensor(stk_mlir *mlir, uint64_t attr, stk_shape *shape) {
  opened tensor = open_attr(mlir, attr);
  if (tensor.kind != ATTR_TENSOR) stk_mlir_malformed(&tensor.cursor, "expected a tensor");
  opened type = open_type(mlir, stk_mlir_varint(&tensor.cursor));
  *shape = decode_shape(&type);
  stk_bytes data = stk_mlir_bytes(&tensor.cursor, stk_mlir_varint(&tensor.cursor));
  if (shape->dtype == STK_BOOL)
    data = unpack_booleans(mlir, data, (size_t)stk_shape_elements(*shape));
  if (data.size != stk_dtype_size(shape->dtype) && data.size != (size_t)stk_shape_bytes(*shape))
    stk_mlir_malformed(&tensor.cursor, "a tensor's data does not fit its shape");
  return data;
}

int64_t stk_decode_int(stk_mlir *mlir, uint64_t attr) {
  opened number = open_attr(mlir, attr);
  switch (number.kind) {
    case ATTR_BOOLEAN:
    case ATTR_COMPARISON_DIRECTION:
    case ATTR_COMPARISON_TYPE:
    case ATTR_FFT_TYPE:
    case ATTR_PRECISION:
    case ATTR_RNG_ALGORITHM:
    case ATTR_RNG_DISTRIBUTION:
    case ATTR_TRANSPOSE: return (int64_t)stk_mlir_varint(&number.cursor);
    case ATTR_INTEGER:
      if (stk_dtype_size(read_dtype(&number.cursor)) > 1)
        return stk_mlir_signed_varint(&number.cursor);
      return *stk_mlir_bytes(&number.cursor, 1).data;
    default: stk_mlir_malformed(&number.cursor, "expected an integer");
  }
}

/* float := type bits */
float stk_decode_float(stk_mlir *mlir, uint64_t attr) {
  opened number = open_attr(mlir, attr);
  if (number.kind != ATTR_FLOAT || read_dtype(&number.cursor) != STK_F32)
    stk_mlir_malformed(&number.cursor, "expected a float32");
  return stk_f32_from_bits((uint32_t)stk_mlir_signed_varint(&number.cursor));
}

stk_ints stk_decode_ints(stk_mlir *mlir, uint64_t attr) {
  opened list = open_attr(mlir, attr);
  if (list.kind != ATTR_TENSOR) {
    int64_t number = stk_decode_int(mlir, attr);
    return (stk_ints){stk_arena_copy(&mlir->arena, &number, 1, sizeof number), 1};
  }
  stk_shape shape;
  stk_bytes data = stk_decode_tensor(mlir, attr, &shape);
  int64_t count = stk_shape_elements(shape);
  if ((shape.dtype != STK_I64 && shape.dtype != STK_BOOL) || count > MAX_LIST_LENGTH)
    stk_mlir_malformed(&list.cursor, "expected a short list of integers");
  size_t size = stk_dtype_size(shape.dtype);
  int64_t *items = STK_NEW(&mlir->arena, int64_t, count);
  for (size_t i = 0; i < (size_t)count; i++)
    memcpy(&items[i], data.data + (data.size == size ? 0 : i * size), size);
  return (stk_ints){items, (int)count};
}

bool stk_attr_is_string(stk_mlir *mlir, uint64_t attr) {
  int kind = open_attr(mlir, attr).kind;
  return kind == ATTR_STRING || kind == ATTR_BUILTIN_STRING;
}

stk_bytes stk_decode_string(stk_mlir *mlir, uint64_t attr) {
  opened text = open_attr(mlir, attr);
  if (!stk_attr_is_string(mlir, attr)) stk_mlir_malformed(&text.cursor, "expected a string");
  return stk_mlir_string(&text.cursor);
}

stk_ints stk_decode_array(stk_mlir *mlir, uint64_t attr) {
  opened array = open_attr(mlir, attr);
  if (array.kind != ATTR_ARRAY) stk_mlir_malformed(&array.cursor, "expected an array");
  int count = stk_mlir_count(&array.cursor);
  int64_t *items = STK_NEW(&mlir->arena, int64_t, count);
  for (int i = 0; i < count; i++) items[i] = (int64_t)stk_mlir_varint(&array.cursor);
  return (stk_ints){items, count};
}

uint64_t stk_decode_entry(stk_mlir *mlir, uint64_t dictionary, const char *key) {
  if (dictionary == STK_MLIR_ABSENT) return STK_MLIR_ABSENT;
  opened entries = open_attr(mlir, dictionary);
  if (entries.kind != ATTR_DICTIONARY && entries.kind != ATTR_BUILTIN_DICTIONARY)
    stk_mlir_malformed(&entries.cursor, "expected a dictionary");
  for (int left = stk_mlir_count(&entries.cursor); left > 0; left--) {
    stk_bytes name = stk_decode_string(mlir, stk_mlir_varint(&entries.cursor));
    uint64_t value = stk_mlir_varint(&entries.cursor);
    if (stk_bytes_are(name, key)) return value;
  }
  return STK_MLIR_ABSENT;
}

/* groups := mesh-name axes; axis := name has-part [part] */
bool stk_decode_axis_groups(stk_mlir *mlir, uint64_t attr, stk_bytes *mesh, stk_ints *axis_names) {
  opened groups = open_attr(mlir, attr);
  if (groups.kind != ATTR_GROUPS_ALONG_AXES) return false;
  *mesh = stk_decode_string(mlir, stk_mlir_varint(&groups.cursor));
  stk_ints axes = stk_decode_array(mlir, stk_mlir_varint(&groups.cursor));
  int64_t *names = STK_NEW(&mlir->arena, int64_t, axes.count);
  for (int i = 0; i < axes.count; i++) {
    opened axis = open_attr(mlir, (uint64_t)axes.items[i]);
    names[i] = (int64_t)stk_mlir_varint(&axis.cursor);
    if (axis.kind != ATTR_AXIS_NAME || stk_mlir_varint(&axis.cursor))
      stk_mlir_malformed(&axis.cursor, "expected a whole axis of a mesh");
  }
  *axis_names = (stk_ints){names, axes.count};
  return true;
}

/* point := file line column; range := file count [line [column ...]] */
static const char *format_position(opened *location, stk_arena *arena) {
  stk_mlir_cursor *cursor = &location->cursor;
  stk_bytes file = stk_decode_string(cursor->mlir, stk_mlir_varint(cursor));
  uint64_t numbers = location->kind == LOCATION_RANGE ? stk_mlir_varint(cursor) : 2;
  uint64_t line = numbers > 0 ? stk_mlir_varint(cursor) : 0;
  uint64_t column = numbers > 1 ? stk_mlir_varint(cursor) : 0;
  return stk_arena_format(arena, "%.*s:%" PRIu64 ":%" PRIu64,
                          (int)stk_min((int64_t)file.size, 4096), (const char *)file.data, line,
                          column);
}

/* Positions come innermost first. */
static const char *decode_location(stk_mlir *mlir, uint64_t attr, stk_arena *arena, int depth) {
  static const char nowhere[] = "";
  opened location = open_attr(mlir, attr);
  const char *text = location.entry->decoded;
  if (text || depth > STK_MAX_NESTING) return text == nowhere ? NULL : text;
  location.entry->decoded = nowhere; /* which also ends a cycle */
  int children = 0;
  stk_bytes path = {0};
  switch (location.kind) {
    case LOCATION_POINT:
    case LOCATION_RANGE: text = format_position(&location, arena); break;
    case LOCATION_CALL_SITE: /* the callee and the caller */ children = 2; break;
    case LOCATION_NAMED:
      path = stk_decode_string(mlir, stk_mlir_varint(&location.cursor));
      children = 1;
      break;
    case LOCATION_FUSED:
    case LOCATION_FUSED_WITH_METADATA: children = stk_mlir_count(&location.cursor); break;
    default: break;
  }
  for (; !stk_is_users_location(text) && children > 0; children--) {
    const char *child = decode_location(mlir, stk_mlir_varint(&location.cursor), arena, depth + 1);
    if (!text || stk_is_users_location(child)) text = child;
  }
  text = stk_location_with_layer(arena, text, path);
  if (text) location.entry->decoded = text;
  return text;
}

const char *stk_decode_location(stk_mlir *mlir, uint64_t attr, stk_arena *arena) {
  return decode_location(mlir, attr, arena, 0);
}
