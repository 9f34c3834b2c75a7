/* The few fields of XLA's compile options that concern us. */
#include "pjrt/plugin.h"

/* Field numbers, by message. */
enum { OPTIONS_BUILD = 3, OPTIONS_OVERRIDE = 7 };
enum { BUILD_REPLICAS = 4, BUILD_PARTITIONS = 5, BUILD_ASSIGNMENT = 9 };
enum { ASSIGNMENT_PARTITION = 3, PARTITION_DEVICE_IDS = 1 };
enum { OVERRIDE_NAME = 1, OVERRIDE_VALUE = 2, VALUE_BOOL = 2, VALUE_INT = 3 };

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };
enum { MAX_TILES = 1024 };

typedef struct {
  stk_bytes rest;
  bool *damaged; /* set by any failure, after which the message seems to end */
} message;

typedef struct {
  uint64_t number, value; /* number 0 marks the end */
  message content;
} field;

static stk_bytes take(message *from, uint64_t size) {
  if (size > from->rest.size) *from->damaged = true;
  if (*from->damaged || !size) return (stk_bytes){0};
  stk_bytes taken = {from->rest.data, size};
  from->rest = (stk_bytes){taken.data + size, from->rest.size - size};
  return taken;
}

static uint64_t take_varint(message *from) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    stk_bytes byte = take(from, 1);
    if (!byte.size) break;
    value |= (uint64_t)(*byte.data & 0x7f) << shift;
    if (*byte.data < 0x80) return value;
  }
  *from->damaged = true;
  return 0;
}

static field next_field(message *from) {
  field next = {.content.damaged = from->damaged};
  if (!from->rest.size) return next;
  uint64_t tag = take_varint(from);
  switch (tag & 7) {
    case WIRE_VARINT: next.value = take_varint(from); break;
    case WIRE_BYTES: next.content.rest = take(from, take_varint(from)); break;
    case WIRE_FIXED64: take(from, 8); break;
    case WIRE_FIXED32: take(from, 4); break;
    default: *from->damaged = true;
  }
  if (!*from->damaged) next.number = tag >> 3;
  return next;
}

/* An absent field is zero or empty. */
static field find_field(message in, uint64_t number) {
  field each = next_field(&in);
  while (each.number && each.number != number) each = next_field(&in);
  return each;
}

static bool is_named(stk_bytes name, const char *text) {
  return name.size == strlen(text) && name.data && memcmp(name.data, text, name.size) == 0;
}

static stk_status choose_kernels(stk_bytes name, stk_compile_options *options) {
  for (int i = 0; (options->kernels = stk_supported_kernels(i)); i++)
    if (is_named(name, options->kernels->name)) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT,
                  "stoker_kernels must name kernels that this CPU can run, such as '%s'",
                  stk_supported_kernels(0)->name);
}

/* One entry of the compiler_options that jax.jit was given. */
static stk_status read_override(message entry, stk_compile_options *options) {
  stk_bytes name = find_field(entry, OVERRIDE_NAME).content.rest;
  message content = find_field(entry, OVERRIDE_VALUE).content;
  field value = next_field(&content);
  if (is_named(name, "stoker_tiles")) {
    if (value.number != VALUE_INT || value.value < 1 || value.value > MAX_TILES)
      return stk_fail(STK_INVALID_ARGUMENT, "stoker_tiles must be an integer from 1 to %d",
                      MAX_TILES);
    options->tiles = (int)value.value;
  } else if (is_named(name, "stoker_reference")) {
    if (value.number != VALUE_BOOL)
      return stk_fail(STK_INVALID_ARGUMENT, "stoker_reference must be True or False");
    options->reference = value.value != 0;
  } else if (is_named(name, "stoker_print_plan")) {
    if (value.number != VALUE_BOOL)
      return stk_fail(STK_INVALID_ARGUMENT, "stoker_print_plan must be True or False");
    options->print_plan = value.value != 0;
  } else if (is_named(name, "stoker_kernels")) {
    return choose_kernels(value.content.rest, options);
  } else {
    return stk_fail(STK_INVALID_ARGUMENT,
                    "No such compile option: '%.*s'; the stoker device has stoker_tiles, "
                    "stoker_reference, stoker_kernels and stoker_print_plan",
                    (int)name.size, name.data ? (const char *)name.data : "");
  }
  return STK_OK;
}

stk_status stk_pjrt_read_options(stk_bytes proto, pjrt_compile_options *out) {
  bool damaged = false;
  message options = {proto, &damaged};
  message build = find_field(options, OPTIONS_BUILD).content;
  message assignment = find_field(build, BUILD_ASSIGNMENT).content;
  message partition = find_field(assignment, ASSIGNMENT_PARTITION).content;
  message ids = find_field(partition, PARTITION_DEVICE_IDS).content;
  *out = (pjrt_compile_options){.replicas = (int64_t)find_field(build, BUILD_REPLICAS).value,
                                .partitions = (int64_t)find_field(build, BUILD_PARTITIONS).value,
                                .device_id = ids.rest.size ? (int64_t)take_varint(&ids) : 0};
  for (field each = next_field(&options); each.number; each = next_field(&options))
    if (each.number == OPTIONS_OVERRIDE) STK_TRY(read_override(each.content, &out->compiler));
  return damaged ? stk_fail(STK_INVALID_ARGUMENT, "the compile options are malformed") : STK_OK;
}
