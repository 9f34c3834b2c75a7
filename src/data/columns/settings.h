/* The named constants of a stage or an op. They are a block of one element, whose first tensor
 * lists the names of the others; so numbers, texts, lists and whole arrays all take one form. */
#ifndef STK_DATA_COLUMNS_SETTINGS_H
#define STK_DATA_COLUMNS_SETTINGS_H

#include "data/columns/block.h"

typedef stk_block stk_settings;

typedef struct {
  const char *name;
  stk_shape shape;
  const void *values;
} stk_setting;

#define STK_INT_SETTING(name, value) ((stk_setting){name, {STK_I64, 0, NULL}, &(int64_t){value}})

/* Copies everything. Give the result back with stk_release. */
stk_status stk_settings_create(const stk_setting *items, int count, stk_settings **out);

/* A column of one element, or NULL if there is no such setting. */
const stk_column *stk_settings_find(const stk_settings *settings, const char *name);

/* The same for the setting "name.index". */
const stk_column *stk_settings_find_nth(const stk_settings *settings, const char *name, int index);

/* `fallback` unless the setting is there and is one int64. */
int64_t stk_settings_int(const stk_settings *settings, const char *name, int64_t fallback);

/* The values of a setting that `find` returned, flat; NULL and 0 unless they are of `dtype`. */
const void *stk_setting_values(const stk_column *setting, stk_dtype dtype, int64_t *count);

#endif
