/* Configuring the devices. docs/options.md lists the options.
 *
 *   stk_config *config = NULL;
 *   stk_status status = stk_config_create(&config);
 *   if (!status) status = stk_config_set(config, "io_tiles.num_io_tiles", "1");
 *   if (!status) status = stk_configure(config);
 *   stk_config_destroy(config);
 *
 * An option that a configuration does not set takes its value from the environment variable
 * STOKER_FLAGS, which is read once, or else its default. */
#ifndef STOKER_CONFIG_H
#define STOKER_CONFIG_H

#include <stdint.h>

#include "stoker/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Inert until it is applied. It belongs to one thread at a time. */
typedef struct stk_config stk_config;

STK_API stk_status stk_config_create(stk_config **out);
STK_API void stk_config_destroy(stk_config *config); /* accepts NULL */

/* The value is written as in STOKER_FLAGS: "true", "0.5", "1,2", "on_demand". NULL unsets the
 * option. A failure changes nothing. */
STK_API stk_status stk_config_set(stk_config *config, const char *name, const char *value);

/* The value, or the default if it is unset; NULL if there is neither. It is borrowed until the
 * option is set again. */
STK_API stk_status stk_config_get(const stk_config *config, const char *name, const char **out);

/* Sets options from text such as "--select_units=0 --log_cycle_count=0". A failure leaves the
 * earlier ones set. */
STK_API stk_status stk_config_set_flags(stk_config *config, const char *flags);

/* Applies a copy of `config`, or with NULL no options, once running programs have ended. Programs
 * that are compiled already keep the options that they were compiled with. After a failure the
 * previous configuration stands. Any thread may call, but not from inside a running program. */
STK_API stk_status stk_configure(const stk_config *config);

/* How many devices the configuration gives. It fails if STOKER_FLAGS cannot be applied. */
STK_API stk_status stk_device_count(int *out);

/* Restarts the random numbers of stochastic rounding. A process starts at seed 0. */
STK_API void stk_seed_rounding(uint64_t seed);

#ifdef __cplusplus
}
#endif
#endif
