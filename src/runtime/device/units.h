/* Which cores a configuration gives to which units and devices. */
#ifndef STK_RUNTIME_DEVICE_UNITS_H
#define STK_RUNTIME_DEVICE_UNITS_H

#include "base/options.h"
#include "platform/cores.h"

/* The values of STK_OPTION_CONNECTION_TYPE and STK_OPTION_SELECTION_ORDER. */
typedef enum { STK_ALWAYS, STK_ON_DEMAND, STK_PRE_COMPILE, STK_NEVER } stk_connection;
typedef enum { STK_ORDER_AUTO, STK_ZIGZAG, STK_SNAKE, STK_HOOF } stk_selection_order;

typedef struct {
  int unit_count;
  int units[STK_MAX_UNITS]; /* in the selection order */
  int compute_tiles, io_tiles;
  cpu_set_t compute_cores, io_cores;
} stk_device_layout;

typedef struct {
  bool pinned; /* and locked; if not, the cores only stand for shares of the machine */
  int device_count;
  stk_device_layout devices[STK_MAX_UNITS];
  cpu_set_t unit_cores[STK_MAX_UNITS];
} stk_layout;

/* `usable` is how many of the cores a quota lets the process keep busy. */
stk_status stk_lay_out(const stk_config *config, const stk_cores *cores, int usable,
                       stk_layout *out);

/* How many units explicit selection sees; the IDs go from 0 to twice that, less two. */
stk_status stk_machine_units(const stk_config *config, const stk_cores *cores, int *out);

/* Such as "0-3,8"; cut short if very long. */
typedef struct {
  char text[128];
} stk_cores_text;
stk_cores_text stk_format_cores(const cpu_set_t *cores);

#endif
