/* PJRT's profiler extension, which puts the recorder's spans in the traces of jax.profiler. They
 * travel as an XSpace protocol buffer with one plane. */
#include "base/memory.h"
#include "base/util.h"
#include "io/wire.h"
#include "pjrt/plugin.h"
#include "runtime/profile/profile.h"

/* ---- XSpace ---- */

enum { SPACE_PLANES = 1 };
enum { PLANE_NAME = 2, PLANE_LINES = 3, PLANE_EVENT_METADATA = 4, PLANE_STAT_METADATA = 5 };
enum { LINE_ID = 1, LINE_NAME = 2, LINE_TIMESTAMP_NS = 3, LINE_EVENTS = 4 };
enum { EVENT_METADATA_ID = 1, EVENT_OFFSET_PS = 2, EVENT_DURATION_PS = 3 };
enum { METADATA_ID = 1, METADATA_NAME = 2, METADATA_STATS = 5 };
enum { STAT_ID = 1, STAT_UINT = 3, STAT_TEXT = 5 };
enum { MAP_KEY = 1, MAP_VALUE = 2 };
enum { SOURCE = 1, FLOPS, BYTES, STAT_END };

/* What is written for a span, and at most for a site or a lane. */
enum { SPAN_BYTES = 48, SITE_BYTES = 384, LENGTH_BYTES = 4 };

static void put_number(unsigned char **at, int field, int64_t value) {
  *at = stk_put_varint(*at, STK_WIRE_TAG(field, STK_WIRE_VARINT));
  *at = stk_put_varint(*at, (uint64_t)value);
}

/* Leaves room for a length, which close_field writes with padding. */
static unsigned char *open_field(unsigned char **at, int field) {
  *at = stk_put_varint(*at, STK_WIRE_TAG(field, STK_WIRE_DELIMITED)) + LENGTH_BYTES;
  return *at;
}

static void close_field(unsigned char *start, const unsigned char *end) {
  size_t size = (size_t)(end - start);
  for (int i = 0; i < LENGTH_BYTES; i++, size >>= 7)
    start[i - LENGTH_BYTES] = (unsigned char)((size & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
}

static void put_text(unsigned char **at, int field, const char *text) {
  unsigned char *start = open_field(at, field);
  for (; *text; text++) *(*at)++ = (unsigned char)*text;
  close_field(start, *at);
}

static void put_step_stats(unsigned char **at, const stk_site_info *step) {
  for (int stat = SOURCE; stat < STAT_END; stat++) {
    unsigned char *start = open_field(at, METADATA_STATS);
    put_number(at, STAT_ID, stat);
    if (stat == SOURCE)
      put_text(at, STAT_TEXT, step->detail);
    else
      put_number(at, STAT_UINT, stat == FLOPS ? step->flops : step->bytes);
    close_field(start, *at);
  }
}

static void put_metadata(unsigned char **at, int field, int id, const char *name,
                         const stk_site_info *step) {
  unsigned char *entry = open_field(at, field);
  put_number(at, MAP_KEY, id);
  unsigned char *value = open_field(at, MAP_VALUE);
  put_number(at, METADATA_ID, id);
  put_text(at, METADATA_NAME, name);
  if (step) put_step_stats(at, step);
  close_field(value, *at);
  close_field(entry, *at);
}

typedef struct {
  bool recording;
  int64_t start_ns, start_unix_ns;
  unsigned char *space;
  size_t size;
} profiler;

static void put_line(unsigned char **at, const profiler *self, const stk_trace *trace, int lane) {
  unsigned char *line = open_field(at, PLANE_LINES);
  put_number(at, LINE_ID, lane + 1);
  put_text(at, LINE_NAME, trace->lanes[lane].name);
  put_number(at, LINE_TIMESTAMP_NS, self->start_unix_ns);
  for (const stk_span *span = trace->spans; span < trace->spans + trace->span_count; span++) {
    int64_t offset_ns = trace->start_ns + span->start_ns - self->start_ns;
    if (span->lane != lane || offset_ns < 0 || trace->sites[span->site].kind == STK_SITE_QUEUE)
      continue;
    unsigned char *event = open_field(at, LINE_EVENTS);
    put_number(at, EVENT_METADATA_ID, span->site);
    put_number(at, EVENT_OFFSET_PS, offset_ns * 1000);
    put_number(at, EVENT_DURATION_PS, span->value * 1000);
    close_field(event, *at);
  }
  close_field(line, *at);
}

static stk_status encode(profiler *self, const stk_trace *trace) {
  static const char *const stats[] = {
      [SOURCE] = "source", [FLOPS] = "flops", [BYTES] = "bytes_accessed"};
  unsigned char *at = self->space =
      stk_malloc((size_t)trace->span_count * SPAN_BYTES +
                 (size_t)(trace->site_count + trace->lane_count + STAT_END) * SITE_BYTES);
  if (!at) return stk_out_of_memory();
  unsigned char *plane = open_field(&at, SPACE_PLANES);
  put_text(&at, PLANE_NAME, "/device:CUSTOM:stoker");
  for (int lane = 0; lane < trace->lane_count; lane++) put_line(&at, self, trace, lane);
  for (int i = 1; i < trace->site_count; i++) {
    const stk_site_info *site = &trace->sites[i];
    if (site->last_ns)
      put_metadata(&at, PLANE_EVENT_METADATA, i, site->name, stk_is_step(site) ? site : NULL);
  }
  for (int stat = SOURCE; stat < STAT_END; stat++)
    put_metadata(&at, PLANE_STAT_METADATA, stat, stats[stat], NULL);
  close_field(plane, at);
  self->size = (size_t)(at - self->space);
  return STK_OK;
}

/* ---- The extension ---- */

typedef struct {
  size_t struct_size;
  const char *options;
  size_t options_size;
  profiler *made;
} create_args;

/* Only collect_data's have the last two. */
typedef struct {
  size_t struct_size;
  profiler *self;
  unsigned char *buffer;
  size_t size;
} profiler_args;

static stk_status create(create_args *args) {
  args->made = stk_calloc(1, sizeof *args->made);
  return args->made ? STK_OK : stk_out_of_memory();
}

static stk_status start(profiler_args *args) {
  profiler *self = args->self;
  if (self->recording) return STK_OK;
  STK_TRY(stk_trace_join());
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  stk_free(self->space);
  *self = (profiler){.recording = true,
                     .start_ns = stk_now_ns(),
                     .start_unix_ns = (int64_t)now.tv_sec * 1000000000 + now.tv_nsec};
  return STK_OK;
}

static stk_status stop(profiler_args *args) {
  profiler *self = args->self;
  if (!self->recording) return STK_OK;
  stk_trace trace;
  stk_status status = stk_trace_copy(&trace);
  stk_trace_leave();
  self->recording = false;
  if (!status && trace.span_count) status = encode(self, &trace);
  stk_trace_free(&trace);
  return status;
}

static stk_status collect_data(profiler_args *args) {
  const profiler *self = args->self;
  if (!args->buffer)
    args->buffer = self->space;
  else if (self->size)
    memcpy(args->buffer, self->space, self->size);
  args->size = self->size;
  return STK_OK;
}

static stk_status destroy(profiler_args *args) {
  if (args->self->recording) stk_trace_leave();
  stk_free(args->self->space);
  stk_free(args->self);
  return STK_OK;
}

/* Its errors are laid out as PJRT's own, so the plugin's functions serve for them. */
void stk_pjrt_add_profiler(pjrt_api *api) {
  enum { PROFILER_EXTENSION = 1 };
  static struct {
    pjrt_header header;
    pjrt_function errors[3], calls[5], later_calls[32];
  } functions = {.calls = {(pjrt_function)create, (pjrt_function)destroy, (pjrt_function)start,
                           (pjrt_function)stop, (pjrt_function)collect_data}};
  static struct {
    size_t struct_size;
    int type;
    void *next, *functions;
    int64_t trace_context;
  } extension = {sizeof extension, PROFILER_EXTENSION, NULL, &functions, 0};
  if (stk_spare_profiler_calls < 0) return;
  int64_t unused = (int64_t)STK_COUNT_OF(functions.later_calls) - stk_spare_profiler_calls;
  functions.header.struct_size =
      sizeof functions - (size_t)stk_max(unused, 0) * sizeof(pjrt_function);
  for (size_t i = 0; i < STK_COUNT_OF(functions.later_calls); i++)
    functions.later_calls[i] = (pjrt_function)stk_pjrt_unimplemented;
  functions.errors[0] = api->functions[PJRT_Error_Destroy];
  functions.errors[1] = api->functions[PJRT_Error_Message];
  functions.errors[2] = api->functions[PJRT_Error_GetCode];
  extension.next = api->header.extensions;
  api->header.extensions = &extension;
}
