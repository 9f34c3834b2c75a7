#ifndef STK_DATA_STAGES_SOURCES_RECORDS_H
#define STK_DATA_STAGES_SOURCES_RECORDS_H

#include "data/columns/settings.h"

/* From the settings that records.c lists. */
stk_record_options stk_record_options_of(const stk_settings *settings);

#endif
