#include "runtime/queues/options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

/* The bits of STK_OPTION_SYNTHETIC_CATEGORIES. */
enum { INFEED = 1, SEED = 4, HOST_EMBEDDING = 8, PARAMETERS = 16 };

static void warn_of_idle_categories(int64_t categories, bool has_initializer) {
  if (categories & SEED)
    stk_warn("the synthetic data category seed has no effect: seeds are never transferred");
  if (categories & HOST_EMBEDDING)
    stk_warn(
        "the synthetic data category hostembedding has no effect: programs read and update the "
        "table in place");
  if (categories && has_initializer && !(categories & (INFEED | PARAMETERS)))
    stk_warn("synthetic_data_initializer has no effect without the category infeed or parameters");
}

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
  warn_of_idle_categories(stk_option_int(config, STK_OPTION_SYNTHETIC_CATEGORIES), *initializer);
  return STK_OK;
}
