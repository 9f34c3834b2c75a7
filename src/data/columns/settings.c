#include "data/columns/settings.h"

#include <stdio.h>

static stk_status fill(stk_settings *settings, const stk_setting *items, int count) {
  void *values = NULL;
  stk_shape names = {STK_STRING, 1, &(int64_t){count}};
  STK_TRY(stk_column_extend(&settings->columns[0], names, 1, &values));
  for (int i = 0; i < count; i++)
    ((stk_bytes *)values)[i] =
        (stk_bytes){(const unsigned char *)items[i].name, strlen(items[i].name)};
  for (int i = 0; i < count; i++) {
    stk_column *column = &settings->columns[i + 1];
    STK_TRY(stk_column_extend(column, items[i].shape, 1, &values));
    if (column->stride) memcpy(values, items[i].values, (size_t)column->stride);
    column->chunk->served_again = true;
  }
  return stk_block_own_strings(settings);
}

stk_status stk_settings_create(const stk_setting *items, int count, stk_settings **out) {
  STK_TRY(stk_block_create(count + 1, 1, out));
  STK_TRY(stk_block_seal(out, 1, fill(*out, items, count)));
  (*out)->ref.footprint = 0; /* the dataset keeps them alive in any case */
  return STK_OK;
}

const stk_column *stk_settings_find(const stk_settings *settings, const char *name) {
  const stk_bytes *names = stk_column_at(&settings->columns[0], 0);
  size_t size = strlen(name);
  for (int i = 1; i < settings->width; i++)
    if (names[i - 1].size == size && memcmp(names[i - 1].data, name, size) == 0)
      return &settings->columns[i];
  return NULL;
}

const stk_column *stk_settings_find_nth(const stk_settings *settings, const char *name, int index) {
  char full[64];
  snprintf(full, sizeof full, "%s.%d", name, index);
  return stk_settings_find(settings, full);
}

const void *stk_setting_values(const stk_column *setting, stk_dtype dtype, int64_t *count) {
  bool fits = setting && setting->dtype == dtype;
  *count = fits ? stk_product(setting->dims, setting->rank) : 0;
  return fits ? setting->data : NULL;
}

int64_t stk_settings_int(const stk_settings *settings, const char *name, int64_t fallback) {
  int64_t count = 0;
  const int64_t *values = stk_setting_values(stk_settings_find(settings, name), STK_I64, &count);
  return count == 1 ? *values : fallback;
}
