/* The inside of a configuration, for the options' own files. */
#ifndef STK_BASE_OPTIONS_VALUES_H
#define STK_BASE_OPTIONS_VALUES_H

#include "base/options.h"

typedef struct {
  char *text; /* NULL if the option is unset */
  int64_t integer;
  double real;
} stk_option_value;

struct stk_config {
  stk_option_value values[STK_OPTION_COUNT];
  const stk_config *replaced; /* the one that was applied before, which readers may still hold */
};

#endif
