/* What a running program may ask of the world outside it. Any callback may be NULL. */
#ifndef STK_RUNTIME_HOST_H
#define STK_RUNTIME_HOST_H

#include "base/status.h"

typedef struct stk_host {
  /* Called now and then in loops. A failure ends the run. */
  stk_status (*poll)(struct stk_host *host);
} stk_host;

#endif
