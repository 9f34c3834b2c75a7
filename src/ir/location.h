/* Where an op comes from: "file:line:column", then " in " and its layer if it has one. A line of an
 * installed package, such as Keras's wrapper of the op, gives way to the layer alone. */
#ifndef STK_IR_LOCATION_H
#define STK_IR_LOCATION_H

#include <stdbool.h>

#include "base/arena.h"
#include "base/bytes.h"

/* Whether it leads a user to their own code or layer. Accepts NULL. */
bool stk_is_users_location(const char *location);

/* Adds the layer that a framework's path of an op names, if it names one. */
const char *stk_location_with_layer(stk_arena *arena, const char *location, stk_bytes path);

#endif
