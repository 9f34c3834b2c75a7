#include "runtime/queues/options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_initializer(const char *text) {
  if (!strcmp(text, "random") || !strcmp(text, "uniform") || !strcmp(text, "normal")) return true;
  char *end = NULL;
  return isfinite(strtod(text, &end)) && !*end && !strpbrk(text, "xX");
}

stk_status stk_check_feed_options(const stk_config *config) {
  bool all = stk_option_on(config, STK_OPTION_SYNTHETIC_DATA);
  bool some = stk_option_on(config, STK_OPTION_SYNTHETIC_CATEGORIES);
  const char *initializer = stk_option_text(config, STK_OPTION_SYNTHETIC_INITIALIZER);
  if (all && some)
    return stk_fail(STK_INVALID_ARGUMENT,
                    "give use_synthetic_data or synthetic_data_categories, not both");
  if (*initializer && !all && !some)
    return stk_fail(STK_INVALID_ARGUMENT,
                    "synthetic_data_initializer needs use_synthetic_data or "
                    "synthetic_data_categories");
  if (!is_initializer(initializer))
    return stk_fail(STK_INVALID_ARGUMENT,
                    "synthetic_data_initializer must be a number, random, uniform or normal, not "
                    "\"%.100s\"",
                    initializer);
  if (stk_option_int(config, STK_OPTION_INFEED_THREADS) == 0)
    return stk_fail(STK_INVALID_ARGUMENT, "max_infeed_threads must be positive, or -1");
  if (stk_option_on(config, STK_OPTION_USE_IO_TILES) && !stk_option_on(config, STK_OPTION_IO_TILES))
    return stk_fail(STK_INVALID_ARGUMENT,
                    "io_tiles.place_ops_on_io_tiles needs io_tiles.num_io_tiles above 0");
  return STK_OK;
}
