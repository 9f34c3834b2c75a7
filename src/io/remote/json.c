#include "io/remote/text.h"

#ifdef STK_HAVE_CJSON

#include <cjson/cJSON.h>

stk_status stk_json_parse(const stk_text *text, stk_json **out) {
  *out = cJSON_Parse(stk_text_of(text));
  if (cJSON_IsObject(*out)) return STK_OK;
  cJSON_Delete(*out);
  *out = NULL;
  return stk_fail(STK_DATA_LOSS, "not a JSON object");
}

void stk_json_free(stk_json *json) { cJSON_Delete(json); }

const stk_json *stk_json_member(const stk_json *object, const char *key) {
  return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const stk_json *stk_json_first(const stk_json *array) {
  return array && cJSON_IsArray(array) ? array->child : NULL;
}

const stk_json *stk_json_next(const stk_json *item) { return item ? item->next : NULL; }

const char *stk_json_string(const stk_json *value) {
  return value && cJSON_IsString(value) ? value->valuestring : "";
}

double stk_json_number(const stk_json *value) {
  return value && cJSON_IsNumber(value) ? value->valuedouble : 0;
}

#else

/* Nothing parses, so every value is absent. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

stk_status stk_json_parse(const stk_text *text, stk_json **out) {
  *out = NULL;
  return stk_fail(STK_UNIMPLEMENTED,
                  "Stoker was built without cJSON; install libcjson-dev and rebuild it");
}

void stk_json_free(stk_json *json) {}
const stk_json *stk_json_member(const stk_json *object, const char *key) { return NULL; }
const stk_json *stk_json_first(const stk_json *array) { return NULL; }
const stk_json *stk_json_next(const stk_json *item) { return NULL; }
const char *stk_json_string(const stk_json *value) { return ""; }
double stk_json_number(const stk_json *value) { return 0; }

#endif
