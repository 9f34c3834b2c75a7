/* The few fields of XLA's compile options that concern us. */
#include <inttypes.h>

#include "base/memory.h"
#include "io/wire.h"
#include "pjrt/plugin.h"

/* Field numbers, by message. */
enum { OPTIONS_BUILD = 3, OPTIONS_OVERRIDE = 7 };
enum { BUILD_REPLICAS = 4, BUILD_PARTITIONS = 5, BUILD_ASSIGNMENT = 9 };
enum { BUILD_FREE_RESULTS = 12, BUILD_FREE_PARAMS = 18 };
enum { ASSIGNMENT_PARTITION = 3, PARTITION_DEVICE_IDS = 1 };
enum { OVERRIDE_NAME = 1, OVERRIDE_VALUE = 2 };
enum { VALUE_TEXT = 1, VALUE_BOOL = 2, VALUE_INT = 3, VALUE_REAL = 4 };

typedef struct {
  stk_bytes rest;
  bool *damaged; /* set by any failure, after which the message seems to end */
} message;

typedef struct {
  uint64_t number, value; /* number 0 marks the end */
  message content;
} field;

static uint64_t first_varint(message in) {
  stk_wire wire = stk_wire_of(in.rest);
  uint64_t value = 0;
  if (!stk_wire_varint(&wire, &value)) *in.damaged = true;
  return value;
}

static field next_field(message *from) {
  field next = {.content.damaged = from->damaged};
  if (!from->rest.size) return next;
  stk_wire wire = stk_wire_of(from->rest);
  uint64_t tag = 0;
  stk_bytes bytes = {0};
  if (!stk_wire_field(&wire, &tag, &bytes)) *from->damaged = true;
  if (*from->damaged) return next;
  from->rest = (stk_bytes){wire.at, (size_t)(wire.end - wire.at)};
  next.number = tag >> 3;
  if ((tag & 7) == STK_WIRE_VARINT)
    next.value = first_varint((message){bytes, from->damaged});
  else
    next.content.rest = bytes;
  return next;
}

/* An absent field is zero or empty. */
static field find_field(message in, uint64_t number) {
  field each = next_field(&in);
  while (each.number && each.number != number) each = next_field(&in);
  return each;
}

static stk_status check_type(stk_option option, uint64_t given) {
  stk_option_type type = stk_options[option].type;
  const char *wanted = NULL;
  if (type == STK_TAKES_BOOL && given != VALUE_BOOL) wanted = "True or False";
  if (type == STK_TAKES_INTEGER && given != VALUE_INT) wanted = "an integer";
  if ((type == STK_TAKES_TEXT || type == STK_TAKES_PATH) && given != VALUE_TEXT) wanted = "text";
  if (!wanted) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "%s must be %s",
                  stk_option_spell(option, STK_AS_COMPILE_OPTION).text, wanted);
}

/* The value as a flag would have it, or NULL if memory ran out. A real has no decimal point, which
 * the locale might change. */
static char *as_text(field value) {
  enum { ROOM = 64 };
  stk_bytes bytes = value.content.rest;
  char *text = stk_calloc(bytes.size + ROOM, 1);
  double real = 0;
  if (!text) return NULL;
  if (value.number == VALUE_BOOL) {
    snprintf(text, ROOM, "%s", value.value ? "true" : "false");
  } else if (value.number == VALUE_INT) {
    snprintf(text, ROOM, "%" PRId64, (int64_t)value.value);
  } else if (value.number == VALUE_REAL && bytes.size == sizeof real) {
    memcpy(&real, bytes.data, sizeof real);
    snprintf(text, ROOM, "%.0fe-15", real * 1e15);
  } else if (bytes.size) {
    memcpy(text, bytes.data, bytes.size);
  }
  return text;
}

/* One entry of the compiler_options that jax.jit was given. */
static stk_status read_override(message entry, stk_config *config) {
  stk_bytes given = find_field(entry, OVERRIDE_NAME).content.rest;
  message content = find_field(entry, OVERRIDE_VALUE).content;
  field value = next_field(&content);
  stk_option_name name;
  snprintf(name.text, sizeof name.text, "%.*s", (int)given.size,
           given.data ? (const char *)given.data : "");
  stk_option option = 0;
  STK_TRY(stk_option_find(name.text, STK_AS_COMPILE_OPTION, &option));
  STK_TRY(check_type(option, value.number));
  char *text = as_text(value);
  if (!text) return stk_out_of_memory();
  stk_status status = stk_option_set_as(config, option, STK_AS_COMPILE_OPTION, text);
  stk_free(text);
  return status;
}

/* Without an assignment, partitions take the devices in order. */
static void read_device_ids(message assignment, int64_t *out) {
  for (int i = 0; i < STK_MAX_MESH_DEVICES; i++) {
    field partition = next_field(&assignment);
    while (partition.number && partition.number != ASSIGNMENT_PARTITION)
      partition = next_field(&assignment);
    message ids = find_field(partition.content, PARTITION_DEVICE_IDS).content;
    out[i] = ids.rest.size ? (int64_t)first_varint(ids) : i;
  }
}

stk_status stk_pjrt_read_options(stk_bytes proto, stk_config *config, pjrt_compile_options *out) {
  bool damaged = false;
  message options = {proto, &damaged};
  message build = find_field(options, OPTIONS_BUILD).content;
  message assignment = find_field(build, BUILD_ASSIGNMENT).content;
  *out = (pjrt_compile_options){.replicas = (int64_t)find_field(build, BUILD_REPLICAS).value,
                                .partitions = (int64_t)find_field(build, BUILD_PARTITIONS).value,
                                .free_params = find_field(build, BUILD_FREE_PARAMS).content.rest,
                                .free_results = find_field(build, BUILD_FREE_RESULTS).content.rest};
  read_device_ids(assignment, out->device_ids);
  for (field each = next_field(&options); each.number; each = next_field(&options))
    if (each.number == OPTIONS_OVERRIDE) STK_TRY(read_override(each.content, config));
  return damaged ? stk_fail(STK_INVALID_ARGUMENT, "the compile options are malformed") : STK_OK;
}
