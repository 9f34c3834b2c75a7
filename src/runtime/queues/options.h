/* The rules that span several of the options for feeds. */
#ifndef STK_RUNTIME_QUEUES_OPTIONS_H
#define STK_RUNTIME_QUEUES_OPTIONS_H

#include "base/options.h"

stk_status stk_check_feed_options(const stk_config *config);

#endif
