/* The entry point, and the calls that concern the plugin as a whole. */
#include "pjrt/plugin.h"

#include <pthread.h>

#include "base/util.h"
#include "ir/read.h"

stk_status stk_pjrt_succeed(void *args) {
  (void)args;
  return STK_OK;
}

stk_status stk_pjrt_unimplemented(void *args) {
  (void)args;
  return stk_fail(STK_UNIMPLEMENTED, "the stoker device does not offer this PJRT call");
}

static void error_destroy(pjrt_self_args *args) { stk_status_free(args->self); }

static void error_message(pjrt_list_args *args) {
  args->items = stk_status_message(args->self);
  args->count = strlen(args->items);
}

static stk_status error_code(pjrt_int_args *args) {
  args->answer = (int)stk_status_code(args->self);
  return STK_OK;
}

/* Without a version here, the bytecode would change with each release of jaxlib. */
static stk_status plugin_attributes(pjrt_plugin_attributes_args *args) {
  static const char name[] = "stablehlo_current_version";
  static const int64_t version[] = {STK_STABLEHLO_VERSION};
  static const pjrt_named_value attribute = {.header.struct_size = sizeof attribute,
                                             .name = name,
                                             .name_size = sizeof name - 1,
                                             .type = PJRT_VALUE_INT64_LIST,
                                             .value = version,
                                             .value_size = STK_COUNT_OF(version)};
  args->attributes = &attribute;
  args->count = 1;
  return STK_OK;
}

static pjrt_api table = {
    .header.struct_size = sizeof table,
    .version = {{sizeof table.version, NULL}, PJRT_MAJOR_VERSION, PJRT_MINOR_VERSION},
};

static void fill_table(void) {
  for (int slot = 0; slot < PJRT_SLOT_COUNT; slot++) PJRT_SET(&table, slot, stk_pjrt_unimplemented);
  PJRT_SET(&table, PJRT_Error_Destroy, error_destroy);
  PJRT_SET(&table, PJRT_Error_Message, error_message);
  PJRT_SET(&table, PJRT_Error_GetCode, error_code);
  PJRT_SET(&table, PJRT_Plugin_Initialize, stk_pjrt_succeed);
  PJRT_SET(&table, PJRT_Plugin_Attributes, plugin_attributes);
  stk_pjrt_add_events(&table);
  stk_pjrt_add_profiler(&table);
  stk_pjrt_add_client(&table);
  stk_pjrt_add_buffers(&table);
  stk_pjrt_add_executables(&table);
}

const pjrt_api *GetPjrtApi(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_table);
  return &table;
}
